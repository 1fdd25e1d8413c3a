"""Separates the point spread function (PSF) from noise and stray light, and computes its OTF."""

import cv2
import numpy as np

from lensfr.arrays import Array, Floats, Spectrum
from lensfr.device.camera.binning import compute_binning_response
from lensfr.device.camera.frame import RawFormat
from lensfr.device.imaging.fourier import compute_dft_at

# The resolution at which the PSF's extent is found.
_BLOCKS_PER_LONGER_SIDE = 64
_CEPSTRUM_SIZE = 256


def compute_otf(
    psf: Floats,
    raw_format: RawFormat,
    centre: tuple[float, float],
    binning: int,
    fy: Array,
    fx: Array,
) -> Spectrum:
    """Return the optical transfer function from a scene to its binned frame, as planes × fy × fx.

    `fy` and `fx` are in cycles per raw pixel, and `centre` is the origin's (x, y). Each plane is
    normalised to 1 at zero frequency, and includes the response of binning by `binning`.
    """
    planes = []
    for plane in range(raw_format.plane_count):
        sites = [site for site in raw_format.sites if site.plane == plane]
        spectrum = np.zeros((len(fy), len(fx)), np.complex64)
        for site in sites:
            ys = np.arange(site.row, raw_format.height, site.step) - centre[1]
            xs = np.arange(site.column, raw_format.width, site.step) - centre[0]
            spectrum += compute_dft_at(site.select_pixels(psf), ys, xs, fy, fx)
        spectrum /= max(sum(float(site.select_pixels(psf).sum()) for site in sites), 1e-9)
        planes.append(spectrum * compute_binning_response(sites, binning, fy, fx))
    return np.stack(planes)


def compute_source_colour(psf: Floats, raw_format: RawFormat) -> Floats:
    """Return each colour plane's fraction of the point source's light."""
    site_energies = [float(site.select_pixels(psf).sum()) for site in raw_format.sites]
    plane_energies = np.bincount([site.plane for site in raw_format.sites], site_energies)
    return np.asarray(plane_energies / plane_energies.sum(), np.float32)


def measure_ghost_strength(psf: Floats, raw_format: RawFormat) -> float:
    """Return the strength of a shifted copy of the PSF: 0.5 for two equal sources, 0.15 for one.

    This is the peak of the cepstrum. A shifted copy of any PSF adds a ripple to its log spectrum.
    """
    longer_side = max(raw_format.width, raw_format.height)
    cycles = np.fft.fftfreq(_CEPSTRUM_SIZE, 1 / _CEPSTRUM_SIZE)
    fy = cycles / longer_side
    fx = abs(cycles[: _CEPSTRUM_SIZE // 2 + 1]) / longer_side
    spectra = compute_otf(psf, raw_format, (0, 0), raw_format.sites[0].step, fy, fx)
    mtf = abs(np.tensordot(compute_source_colour(psf, raw_format), spectra, 1))
    cepstrum = np.fft.irfft2(np.log(mtf + 1e-9))
    # Small shifts describe the spectrum's smooth envelope rather than a ghost.
    cepstrum[np.hypot(cycles[:, None], cycles) < 5] = 0
    # Sum over 2 × 2 samples, because the shift may fall between them.
    energy = cv2.boxFilter(np.maximum(cepstrum, 0) ** 2, -1, (2, 2), normalize=False)
    return float(energy.max() ** 0.5)


def estimate_noise_level(plane: Array) -> float:
    """Return the noise's standard deviation, from differences between diagonal neighbours."""
    differences = np.abs(plane[:-1:2, :-1:2] - plane[1::2, 1::2]).ravel()
    # The larger half of the pixel differences holds the PSF's detail, so it is dropped. For
    # Gaussian noise, the mean of the smaller half is 0.46 standard deviations.
    smaller_half = np.partition(differences, len(differences) // 2)[: len(differences) // 2]
    return float(smaller_half.mean() / 0.46)


def compute_psf_window(intensity: Floats, raw_format: RawFormat, noise: float) -> Floats:
    """Return a window that is 1 over the PSF and tapers to 0 well outside it.

    The PSF is located by its high-frequency detail, which stray light lacks. `noise` is the noise's
    standard deviation in counts.
    """
    block_size = max(2, max(raw_format.width, raw_format.height) // _BLOCKS_PER_LONGER_SIDE)
    shape = raw_format.width // block_size, raw_format.height // block_size
    detail_power = np.zeros(shape[::-1])
    for site in raw_format.sites:
        plane = np.ascontiguousarray(site.select_pixels(intensity))
        high_pass = plane - cv2.blur(plane, (block_size // site.step | 1,) * 2)
        block_power = cv2.resize(high_pass**2, shape, interpolation=cv2.INTER_AREA)
        detail_power += block_power / len(raw_format.sites)
    # The threshold is well above the noise, because stray light adds its own shot noise.
    threshold = max(4 * noise**2, 2e-4 * float(np.sort(detail_power, axis=None)[-4]))
    strength = np.where(detail_power > threshold, np.sqrt(detail_power), 0)
    vertical_window = _compute_axis_window(strength.sum(axis=1), raw_format.height)
    horizontal_window = _compute_axis_window(strength.sum(axis=0), raw_format.width)
    return np.outer(vertical_window, horizontal_window).astype(np.float32)


def _compute_axis_window(strength: Array, length: int) -> Array:
    """Return a tapered window of `length` pixels over the blocks that hold 99% of `strength`."""
    if not strength.any():
        return np.zeros(length)
    cumulative_fraction = np.cumsum(strength) / strength.sum()
    first, last = np.searchsorted(cumulative_fraction, [0.005, 0.995])
    start, end = np.array([first, last + 1]) * length / len(strength)
    taper_length = max(0.25 * (end - start), 0.05 * length)
    distance_outside = np.maximum(start - np.arange(length), np.arange(length) - end)
    window: Array = np.clip(2 - distance_outside / taper_length, 0, 1)
    return window


def subtract_stray_light(plane: Array, window: Array) -> Floats:
    """Return `plane` minus its smooth background, multiplied by `window`.

    The background is measured around the PSF, and interpolated beneath it.
    """
    shape = (32, 24)
    coarse = cv2.resize(np.ascontiguousarray(plane), shape, interpolation=cv2.INTER_AREA)
    is_psf = cv2.resize(np.ascontiguousarray(window), shape, interpolation=cv2.INTER_AREA) > 0.9
    if is_psf.mean() > 0.6:
        # Too little of the frame is outside the PSF to interpolate, so use its darkest level.
        background: Array = np.full_like(coarse, np.percentile(cv2.blur(plane, (5, 5)), 1))
    else:
        background = _inpaint_biharmonic(coarse, is_psf)
    upsampled_background = cv2.resize(
        background.astype(np.float32), plane.shape[::-1], interpolation=cv2.INTER_CUBIC
    )
    return np.asarray((plane - upsampled_background) * window, np.float32)


def _inpaint_biharmonic(image: Array, is_missing: Array) -> Array:
    """Return `image` with missing pixels filled at minimum curvature, within the known range."""

    def build_laplacian(size: int) -> Array:
        steps = np.diff(np.eye(size), axis=0)
        return np.asarray(steps.T @ steps)

    rows, columns = image.shape
    unknown = is_missing.ravel()
    vertical_laplacian = np.kron(build_laplacian(rows), np.eye(columns))
    laplacian = vertical_laplacian + np.kron(np.eye(rows), build_laplacian(columns))
    values = image.astype(float).ravel()
    equations = laplacian[unknown] @ laplacian
    known = values[~unknown]
    filled = np.linalg.solve(equations[:, unknown], -equations[:, ~unknown] @ known)
    values[unknown] = filled.clip(known.min(), known.max())
    return values.reshape(image.shape)


def denoise_plane(plane: Floats, noise: float) -> Floats:
    """Return `plane` smoothed wherever its local variance is mostly noise (a local Wiener filter).

    Noise that stayed in the PSF would appear as an artefact in every reconstruction.
    """
    low_pass: Array = cv2.GaussianBlur(plane, (0, 0), 3)
    high_pass: Array = plane - low_pass
    local_power: Array = cv2.GaussianBlur(high_pass**2, (0, 0), 2)
    gain = np.clip(1 - noise**2 / np.maximum(local_power, 1e-12), 0, 1)
    return np.asarray(low_pass + gain * high_pass, np.float32)


def compute_centroid(psf: Floats, raw_format: RawFormat) -> tuple[float, float]:
    """Return the (x, y) centroid of the PSF's fine detail, which stray light does not bias."""
    detail = np.zeros_like(psf)
    for site in raw_format.sites:
        plane = np.ascontiguousarray(site.select_pixels(psf))
        site.select_pixels(detail)[:] = (plane - cv2.blur(plane, (15, 15))) ** 2
    weights = (
        detail.reshape(raw_format.height, raw_format.width, -1).sum(axis=2, dtype=np.float64)
        + 1e-20
    )
    x, y = (
        np.average(np.arange(len(sums)), weights=sums) for sums in (weights.sum(0), weights.sum(1))
    )
    return float(x), float(y)
