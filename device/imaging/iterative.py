"""Iterative reconstruction, with a forward model in which the sensor crops the frame and the PSF.

It starts from the Wiener reconstruction. Like the Wiener filter, it solves the luminance first, and
then the chrominance at a quarter of that resolution.
"""

from dataclasses import replace

import cv2
import numpy as np

from lensfr.arrays import Array, Floats, Spectrum
from lensfr.device.camera.binning import compute_binning_response
from lensfr.device.camera.frame import BayerSite
from lensfr.device.imaging import admm
from lensfr.device.imaging.fourier import (
    compute_frequencies,
    compute_irfft2,
    compute_rfft2,
    crop_spectrum,
    get_fast_fft_size,
)
from lensfr.device.imaging.reconstruction import (
    CHROMINANCE_SUBSAMPLING,
    Reconstruction,
    downsample_to_chrominance,
)
from lensfr.device.imaging.regularisation import (
    CHROMINANCE_REGULARISATION_FACTOR,
    SCENE_SPECTRUM_EXPONENT,
    RegularisationModel,
)

# The size of the FFT grid, relative to the binned frame.
_PADDING_FACTOR = 1.3
# This fraction of the Wiener fit's mismatch is calibration error. Cropping causes the rest.
_MISMATCH_FRACTION = 0.3
# The PSF's outermost pixels are discarded, because its truncation causes ringing there.
_RINGING_BORDER_PIXELS = 2
_EXTRAPOLATION_SCALES_PIXELS = (1, 2, 4, 8, 16, 32)


class IterativeSolver:
    """Refines the Wiener reconstructions of one camera with ADMM."""

    def __init__(
        self,
        otf: Spectrum,
        shape: tuple[int, int],
        centre: tuple[int, int],
        regularisation_floor: float,
    ) -> None:
        """`otf` is on the Wiener filter's grid, and `centre` is the PSF's (row, column)."""
        self._shape = self._grid = shape
        # A float, because NumPy 1 promotes float32 to float64 when combined with a large integer.
        self._wiener_pixel_count = otf.shape[1] * 2.0 * (otf.shape[2] - 1)
        # The grids are equal only for a periodic sensor, which crops nothing.
        if otf.shape[1] > shape[0]:
            rows, columns = (
                get_fast_fft_size(side * _PADDING_FACTOR, 4 * CHROMINANCE_SUBSAMPLING)
                for side in shape
            )
            self._grid = rows, columns
            psfs = (compute_irfft2(plane / self._wiener_pixel_count) for plane in otf)
            extended_psfs = (_extrapolate_psf(psf, shape, centre, self._grid) for psf in psfs)
            otf = np.stack([compute_rfft2(psf) for psf in extended_psfs])
        self._otf = otf
        self._regularisation_floor = regularisation_floor
        self._regularisation_model = RegularisationModel(
            abs(otf.mean(axis=0)) ** 2, *compute_frequencies(self._grid), regularisation_floor
        )

    def __call__(self, planes: Floats, wiener: Reconstruction) -> Reconstruction:
        """Return the iterative reconstruction of the binned `planes`, starting from `wiener`."""
        height, width = self._shape
        wiener_fit = wiener.measurement
        # A reconstruction is scaled by the pixel count of the Wiener filter's grid.
        initial_scene = np.zeros(self._grid, np.float32)
        initial_scene[:height, :width] = np.maximum(wiener.luminance, 0) / self._wiener_pixel_count
        problem = admm.InverseProblem(
            measurement=planes.sum(axis=0),
            otf=np.tensordot(wiener_fit.plane_fractions, self._otf, 1).astype(np.complex64),
            intensity_scale=(wiener_fit.scene_power / self._wiener_pixel_count) ** 0.5,
            noise=wiener_fit.noise,
            mismatch=self._regularisation_model.compute_regularisation(
                wiener_fit.mismatch * _MISMATCH_FRACTION, 0
            ),
        )
        scene = admm.solve_problem(problem, initial_scene, 0, np.inf)
        reconstruction = replace(
            wiener, luminance=scene[:height, :width] * self._wiener_pixel_count
        )
        if wiener.chrominance is None:
            return reconstruction
        chrominance = np.dstack(
            [
                _solve_chrominance_plane(
                    problem, scene, self._regularisation_floor, plane, otf, fraction
                )
                for plane, otf, fraction in zip(
                    planes, self._otf, wiener_fit.plane_fractions.tolist(), strict=True
                )
            ]
        )
        chrominance = chrominance[
            : height // CHROMINANCE_SUBSAMPLING, : width // CHROMINANCE_SUBSAMPLING
        ]
        return replace(
            reconstruction, chrominance=chrominance * (wiener.tint * self._wiener_pixel_count)
        )


def _solve_chrominance_plane(
    luminance_problem: admm.InverseProblem,
    scene: Floats,
    regularisation_floor: float,
    plane: Floats,
    otf: Spectrum,
    fraction: float,
) -> Floats:
    """Return the difference between one plane's scene and the luminance `scene`, at coarse scale.

    The plane is first divided by `fraction`, its fraction of the total light.
    """
    height, width = plane.shape
    expected = (
        luminance_problem.measurement
        + admm.convolve_scene(scene, otf - luminance_problem.otf)[:height, :width]
    )
    luminance = np.maximum(downsample_to_chrominance(scene), 0)
    grid = len(luminance), luminance.shape[1]
    fy, fx = compute_frequencies(grid, CHROMINANCE_SUBSAMPLING)
    regularisation_factor = CHROMINANCE_REGULARISATION_FACTOR / fraction
    coarse_power_ratio = CHROMINANCE_SUBSAMPLING**SCENE_SPECTRUM_EXPONENT
    problem = admm.InverseProblem(
        measurement=downsample_to_chrominance(plane / fraction - expected),
        otf=crop_spectrum(otf, grid)
        * compute_binning_response([BayerSite(0, 0, 0, 1)], CHROMINANCE_SUBSAMPLING, fy, fx),
        intensity_scale=luminance_problem.intensity_scale
        * (coarse_power_ratio / CHROMINANCE_REGULARISATION_FACTOR) ** 0.5
        / CHROMINANCE_SUBSAMPLING,
        noise=luminance_problem.noise * regularisation_factor / coarse_power_ratio,
        # PSF error is common to all planes, whereas sensor shading differs between them.
        mismatch=crop_spectrum(luminance_problem.mismatch, grid)
        + np.float32(regularisation_floor * regularisation_factor),
    )
    # A plane holds between none and all of the light, so dark regions get no chrominance.
    return admm.solve_problem(
        problem, np.zeros_like(luminance), -luminance, luminance * (1 / fraction - 1)
    )


def _extrapolate_psf(
    psf: Floats, shape: tuple[int, int], centre: tuple[int, int], grid: tuple[int, int]
) -> Floats:
    """Return `psf` on the larger `grid`, extrapolated beyond the sensor with increasing blur.

    A PSF that ended abruptly at the sensor's edge would imprint that edge on every reconstruction.
    """
    measured = np.roll(psf, centre, (0, 1))[: shape[0], : shape[1]]
    interior = slice(_RINGING_BORDER_PIXELS, -_RINGING_BORDER_PIXELS)
    measured = measured[interior, interior]
    excesses = (
        size - measured_size for size, measured_size in zip(grid, measured.shape, strict=True)
    )
    margins = [(excess // 2, (excess + 1) // 2) for excess in excesses]
    extended: Array = np.pad(measured, margins, "edge")
    is_outside = np.pad(np.zeros(measured.shape, np.uint8), margins, constant_values=1)
    distance = cv2.distanceTransform(is_outside, cv2.DIST_L2, 3)
    blurred = extended
    for scale in _EXTRAPOLATION_SCALES_PIXELS:
        blurred = cv2.blur(blurred, (4 * scale + 1,) * 2)
        extended = extended + (blurred - extended) * np.clip(distance / scale - 1, 0, 1)
    origin = [
        _RINGING_BORDER_PIXELS - before - coordinate
        for (before, _), coordinate in zip(margins, centre, strict=True)
    ]
    return np.roll(extended, origin, (0, 1))
