"""Measures the PSF from frames of a point source, and rejects frames that are unsuitable."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from lensfr.arrays import Array, Floats
from lensfr.device.camera.frame import Frame, RawFormat
from lensfr.device.imaging import psf as psf_analysis
from lensfr.device.imaging.calibration import Calibration
from lensfr.device.imaging.hot_pixels import find_hot_pixels, repair_hot_pixels
from lensfr.device.imaging.regularisation import SCENE_SPECTRUM_EXPONENT
from lensfr.errors import CalibrationError

_MAX_CLIPPED_ENERGY_FRACTION = 0.05
_COMMON_WHITE_LEVELS = (1023, 4095, 16383)
_MIN_PEAK_NOISE_DEVIATIONS = 12
# Mask PSFs measure 0.3 or more, and extended scenes and photos less than 0.02.
_MIN_SQUARED_CONTRAST = 0.07
_MAX_GHOST_STRENGTH = 0.35
# The energy of the weakest Bayer site, divided by that of the strongest.
_MIN_COLOUR_RATIO = 0.03
# The minimum and maximum length of the binned frame's longer side.
_MIN_BINNED_SIDE_PIXELS = 300
_MAX_BINNED_SIDE_PIXELS = 680
# Where the PSF's power ÷ (cycles per frame)^2.4 is lower than this, a well-lit scene's detail is
# far below the shot noise.
_MIN_DETAIL_POWER = 1.5e-11


@dataclass(frozen=True)
class PsfMeasurement:
    """A calibration, and the metrics by which its quality is assessed."""

    calibration: Calibration
    frame_count: int
    # Radial frequencies, in cycles across the frame's longer side.
    cycles: Array
    # The mean |OTF|² at each of `cycles`, without noise. It is 1 for an ideal lens.
    signal_power: Array
    # The power that noise adds to |OTF|² at every frequency.
    noise_power: float
    # The brightest pixel as a fraction of the white level, or None for floating-point frames.
    peak_level: float | None
    # The fraction of the PSF's energy that lies in clipped pixels.
    clipped_fraction: float
    # The fraction of the frame's light that is not part of the PSF.
    stray_light_fraction: float
    # Whether the PSF extends beyond the sensor's edge.
    is_truncated: bool
    # The strength of a shifted copy of the PSF, from a second source or a reflection.
    ghost_strength: float


def measure_psf(
    frames: Sequence[Frame], dark_frames: Sequence[Frame] = (), rotate: int = 0
) -> PsfMeasurement:
    """Return the calibration measured from point-source `frames`, or raise `CalibrationError`.

    `rotate` is the clockwise rotation, in degrees, that makes reconstructions upright.
    """
    raw_format = frames[0].format
    unit = max(frame.unit for frame in frames) or 1.0
    lit = _average_frames(frames, raw_format, unit)
    dark = _average_frames(dark_frames, raw_format, unit) if dark_frames else None
    if dark is not None and dark.mean() > 2 * abs(lit.mean()) + 0.01 * raw_format.white_level:
        raise CalibrationError(
            "The dark frames are brighter than the lit ones. Check which are which, and save "
            "them all at one scale."
        )
    hot_pixels = find_hot_pixels(lit, dark, raw_format)
    intensity = repair_hot_pixels(lit if dark is None else lit - dark, hot_pixels)
    # Quantisation noise sets a lower bound, even where every pixel rounds to zero.
    quantisation_noise = 0.3 * _estimate_quantisation_step(frames[0]) / len(frames) ** 0.5
    noise = max(
        quantisation_noise,
        *(
            psf_analysis.estimate_noise_level(site.select_pixels(intensity))
            for site in raw_format.sites
        ),
    )
    window = psf_analysis.compute_psf_window(intensity, raw_format, noise)
    pattern = np.zeros_like(intensity)
    psf = np.zeros_like(intensity)
    for site in raw_format.sites:
        site_window = window[site.row :: site.step, site.column :: site.step]
        site.select_pixels(pattern)[:] = psf_analysis.subtract_stray_light(
            site.select_pixels(intensity), site_window
        )
        site.select_pixels(psf)[:] = psf_analysis.denoise_plane(site.select_pixels(pattern), noise)

    is_clipped = _find_clipped_pixels(frames, hot_pixels)
    psf_energy = float(psf.sum())
    _check_exposure(psf, noise, is_clipped)
    centre = psf_analysis.compute_centroid(psf, raw_format)
    cycles, power = _compute_radial_power(pattern, raw_format, centre)
    noise_power = noise**2 * float((window**2).sum()) * psf.size / window.size / psf_energy**2
    signal_power = np.maximum(power - noise_power, 1e-12)
    # Subtracting stray light that fills the frame inflates an extended scene's contrast, so the
    # check is given the power from before that subtraction.
    retained_fraction = min(1.0, psf_energy / max(float((intensity.T * window.T).sum()), 1e-9))
    power_correction = retained_fraction**2 if window.mean() > 0.6 else 1
    _check_pattern(psf, raw_format, cycles, signal_power * power_correction)
    ghost_strength = psf_analysis.measure_ghost_strength(psf, raw_format)
    if ghost_strength > _MAX_GHOST_STRENGTH:
        raise CalibrationError(
            "The pattern appears twice, which would double every picture. Switch off the second "
            "light, or cover what reflects the first."
        )
    binning = _choose_binning(raw_format, cycles, signal_power)
    peak = float(intensity.max()) / (raw_format.white_level - raw_format.black_level)
    return PsfMeasurement(
        Calibration(raw_format, psf, centre, binning, hot_pixels, rotate),
        len(frames),
        cycles,
        signal_power,
        noise_power,
        peak_level=None if frames[0].is_float else peak,
        clipped_fraction=float(psf[is_clipped].sum()) / psf_energy,
        stray_light_fraction=max(0.0, 1 - psf_energy / max(float(intensity.sum()), psf_energy)),
        is_truncated=_touches_edge(psf),
        ghost_strength=ghost_strength,
    )


def _average_frames(frames: Sequence[Frame], raw_format: RawFormat, unit: float) -> Floats:
    """Return the black-subtracted mean of `frames`, in counts of size `unit`."""
    total = np.zeros(frames[0].pixels.shape, np.float32)
    for frame in frames:
        if frame.format != raw_format:
            raise CalibrationError(
                f"The frames differ: one is {raw_format}, another {frame.format}. "
                "Capture them all in one sensor mode, and save them in one way."
            )
        total += frame.rescale_to_unit(unit).pixels
    total /= len(frames)
    total -= raw_format.black_level
    return total


def _estimate_quantisation_step(frame: Frame) -> float:
    """Return the difference between adjacent levels, in counts.

    Floating-point data that was converted from a sensor's counts keeps their quantisation.
    """
    if not frame.is_float:
        return 1.0
    steps = (np.diff(np.unique(site.select_pixels(frame.pixels))) for site in frame.format.sites)
    min_step = max(float(site_steps.min(initial=np.inf)) for site_steps in steps)
    # A synthetic binary mask has only two levels, whose difference is not a quantisation step.
    white_level = frame.format.white_level
    return max(min_step if min_step < white_level / 16 else 0, white_level / 65535)


def _find_clipped_pixels(frames: Sequence[Frame], hot_pixels: Array) -> Array:
    """Return a mask of the pixels that are clipped in any frame, excluding hot pixels."""
    if not (integer_frames := [frame.pixels for frame in frames if not frame.is_float]):
        return np.zeros(frames[0].pixels.shape, bool)
    pixel_maxima = repair_hot_pixels(np.max(integer_frames, axis=0), hot_pixels)
    # Data of a lower bit depth than stated clips at the white level of its true depth.
    max_count = int(pixel_maxima.max())
    clip_level = max_count if max_count in _COMMON_WHITE_LEVELS else frames[0].format.clip_level
    return pixel_maxima >= clip_level


def _check_exposure(psf: Floats, noise: float, is_clipped: Array) -> None:
    """Raise `CalibrationError` if the PSF is overexposed or does not exceed the noise."""
    psf_energy = float(psf.sum())
    has_clipped_energy = (
        psf_energy > 0 and float(psf[is_clipped].sum()) > _MAX_CLIPPED_ENERGY_FRACTION * psf_energy
    )
    if is_clipped.mean() > 0.02 or has_clipped_energy:
        raise CalibrationError(
            f"The point source is overexposed: {np.count_nonzero(is_clipped):,} pixels are "
            "clipped. Shorten the exposure or dim the source, and check --bit-depth."
        )
    if psf_energy <= 0 or np.count_nonzero(psf > _MIN_PEAK_NOISE_DEVIATIONS * noise) < 10:
        raise CalibrationError(
            "There is no point source in these frames: nothing sharp stands out from the noise, "
            "as in a dark frame or a scene. Aim one small, bright light at the camera in a dark "
            "room, and lengthen the exposure."
        )


def _check_pattern(psf: Floats, raw_format: RawFormat, cycles: Array, signal_power: Array) -> None:
    """Raise `CalibrationError` unless the source is both point-like and white."""
    # The mean squared contrast of fine detail, which any extended source blurs away.
    is_fine_detail = (cycles >= 24) & (cycles <= 128)
    if (
        np.sum((2 * np.pi * cycles * signal_power * np.gradient(cycles))[is_fine_detail])
        < _MIN_SQUARED_CONTRAST
    ):
        raise CalibrationError(
            "These frames show a scene or a broad light, not the sharp pattern of a point source. "
            "Darken the room, and use one light at most 1 mm wide, about 40 cm away."
        )
    site_energies = [float(site.select_pixels(psf).sum()) for site in raw_format.sites]
    if min(site_energies) < _MIN_COLOUR_RATIO * max(site_energies):
        raise CalibrationError(
            "The point source lacks one of red, green and blue. Use a white light."
        )


def _compute_radial_power(
    pattern: Floats, raw_format: RawFormat, centre: tuple[float, float]
) -> tuple[Array, Array]:
    """Return radial frequencies in cycles per frame, and the mean luminance |OTF|² at each."""
    longer_side = max(raw_format.width, raw_format.height)
    step = raw_format.sites[0].step
    max_cycles = min(_MAX_BINNED_SIDE_PIXELS // 2, longer_side // (2 * step))
    ky, kx = np.arange(-max_cycles, max_cycles, 2), np.arange(1, max_cycles, 2)
    spectra = psf_analysis.compute_otf(
        pattern, raw_format, centre, step, ky / longer_side, kx / longer_side
    )
    power = (
        abs(np.tensordot(psf_analysis.compute_source_colour(pattern, raw_format), spectra, 1)) ** 2
    )
    ring_indices = (np.hypot(ky[:, None], kx) // 4).astype(int).ravel()
    means = np.bincount(ring_indices, power.ravel()) / np.bincount(ring_indices)
    means = means[: max_cycles // 4]
    return 4 * np.arange(len(means)) + 2, means


def _choose_binning(raw_format: RawFormat, cycles: Array, signal_power: Array) -> int:
    """Return the largest binning factor that preserves all the detail that the mask transmits."""
    is_transmitted = signal_power / cycles**SCENE_SPECTRUM_EXPONENT > _MIN_DETAIL_POWER
    max_cycles = cycles[np.count_nonzero(is_transmitted) - 1]
    longer_side = max(raw_format.width, raw_format.height)
    step = raw_format.sites[0].step
    factors = np.arange(step, longer_side, step)
    required_side = np.clip(2.2 * max_cycles, _MIN_BINNED_SIDE_PIXELS, _MAX_BINNED_SIDE_PIXELS)
    allowed = factors[longer_side / factors <= _MAX_BINNED_SIDE_PIXELS]
    sufficient = allowed[longer_side / allowed >= required_side]
    return int(sufficient[-1] if len(sufficient) else allowed[0])


def _touches_edge(psf: Floats) -> bool:
    """Return whether over 4% of the PSF's energy lies at the sensor's border."""
    coarse = cv2.resize(psf, (32, 24), interpolation=cv2.INTER_AREA)
    return bool(coarse.sum() - coarse[1:-1, 1:-1].sum() > 0.04 * coarse.sum())
