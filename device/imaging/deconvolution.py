"""Reconstructs an image from a raw frame, by Wiener deconvolution or another method.

Luminance is the sum of the colour planes, and is solved at the binned resolution. Chrominance is
each plane's difference from it, and is solved at a quarter of that resolution, because finer colour
detail is below the noise.
"""

from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

import cv2
import numpy as np

from lensfr.arrays import Array, Floats, Spectrum
from lensfr.device.camera.binning import bin_frame, compute_binning_response
from lensfr.device.camera.frame import BayerSite, Frame
from lensfr.device.imaging.boundary_padding import BoundaryPadder
from lensfr.device.imaging.calibration import Calibration
from lensfr.device.imaging.fourier import (
    compute_frequencies,
    compute_irfft2,
    compute_rfft2,
    crop_spectrum,
    get_fast_fft_size,
)
from lensfr.device.imaging.hot_pixels import repair_binned_planes
from lensfr.device.imaging.iterative import IterativeSolver
from lensfr.device.imaging.methods import Method
from lensfr.device.imaging.off_axis import compute_flat_field_gain
from lensfr.device.imaging.psf import compute_otf, compute_source_colour
from lensfr.device.imaging.reconstruction import (
    CHROMINANCE_SUBSAMPLING,
    MeasurementSpectrum,
    Reconstruction,
    downsample_to_chrominance,
)
from lensfr.device.imaging.regularisation import (
    CHROMINANCE_REGULARISATION_FACTOR,
    REGULARISATION_FLOOR,
    RegularisationModel,
)

# The size of the FFT grid, relative to the binned frame.
_PADDING_FACTOR = 1.12
# Scales the least-squares optimal regularisation, because sharper faces are recognised better.
_REGULARISATION_SCALE = 0.7
# This multiple of the regularisation floor is added to the chrominance's regularisation, since
# sensor shading is mostly chromatic.
_CHROMINANCE_FLOOR_FACTOR = 2.5
# The planes' OTFs are mixed by fractions that are rounded to this step, so that the frames of a
# visit share one cached mixture.
_PLANE_FRACTION_STEP = 1 / 128
_MIXED_OTF_CACHE_SIZE = 4


class _MixedOtf(NamedTuple):
    """The luminance OTF for one colour of light."""

    conjugate: Spectrum
    power: Floats
    # The response of each plane's colour residual to the luminance.
    colour_leakage: Spectrum


class Deconvolver:
    """Reconstructs the frames of one camera, precomputing what depends only on its calibration."""

    def __init__(self, calibration: Calibration, periodic: bool = False) -> None:
        """With `periodic`, the convolution is circular, as if the sensor cropped nothing."""
        # Drop the PSF, which takes the memory of two raw frames. Only its OTF is needed from here.
        self.calibration = replace(calibration, psf=np.empty(0, np.float32))
        raw_format = calibration.format
        binning = calibration.binning
        rows, columns = (
            side // binning // CHROMINANCE_SUBSAMPLING
            for side in (raw_format.height, raw_format.width)
        )
        padding = 1 if periodic else _PADDING_FACTOR
        coarse_grid = get_fast_fft_size(rows * padding, 4), get_fast_fft_size(columns * padding, 4)
        self._shape = rows * CHROMINANCE_SUBSAMPLING, columns * CHROMINANCE_SUBSAMPLING
        self._grid = (
            coarse_grid[0] * CHROMINANCE_SUBSAMPLING,
            coarse_grid[1] * CHROMINANCE_SUBSAMPLING,
        )
        self._coarse_grid = coarse_grid

        fy, fx = compute_frequencies(self._grid)
        otf = compute_otf(
            calibration.psf, raw_format, calibration.centre, binning, fy / binning, fx / binning
        )
        # A greyscale PSF is used for all three colour planes.
        self._otf = np.ascontiguousarray(np.broadcast_to(otf, (3, *otf.shape[1:])))
        source_fractions = compute_source_colour(calibration.psf, raw_format)
        self._source_fractions = (
            np.full(3, raw_format.plane_count / 3, np.float32) * source_fractions
        )
        source_otf = np.tensordot(self._source_fractions, self._otf, 1)
        self._regularisation_floor = 0 if periodic else REGULARISATION_FLOOR
        self._regularisation_model = RegularisationModel(
            abs(source_otf) ** 2, fy, fx, self._regularisation_floor
        )
        self._flat_field_gain = (
            None if calibration.has_lens else compute_flat_field_gain(raw_format, (rows, columns))
        )
        self._padder = BoundaryPadder(crop_spectrum(source_otf, coarse_grid), (rows, columns))

        fy, fx = compute_frequencies(coarse_grid, CHROMINANCE_SUBSAMPLING)
        # Shifts the phase by the offset between a binned pixel's centre and a coarse pixel's.
        to_centres = np.exp(1j * np.pi * (CHROMINANCE_SUBSAMPLING - 1) * (fy[:, None] + fx))
        to_coarse = to_centres.astype(np.complex64) / CHROMINANCE_SUBSAMPLING**2
        binning_response = compute_binning_response(
            [BayerSite(0, 0, 0, 1)], CHROMINANCE_SUBSAMPLING, fy, fx
        )
        coarse_otf = crop_spectrum(self._otf, coarse_grid) * binning_response
        self._coarse_otf_conjugate = coarse_otf.conj()
        self._coarse_otf_power = abs(coarse_otf) ** 2
        self._get_mixed_otf = lru_cache(_MIXED_OTF_CACHE_SIZE)(
            partial(_mix_otfs, self._otf, coarse_otf * to_coarse)
        )

    @property
    def plane_otfs(self) -> Spectrum:
        """The red, green and blue OTFs, on the grid of a real 2-D FFT of the padded frame."""
        return self._otf

    def __call__(self, frame: Frame, method: Method = "wiener") -> Reconstruction:
        return self.reconstruct_planes(self.compute_planes(frame), method)

    def compute_planes(self, frame: Frame) -> Floats:
        """Return `frame` binned into colour planes, with its hot pixels repaired."""
        planes = bin_frame(frame, self.calibration.binning)
        repair_binned_planes(planes, frame, self.calibration.hot_pixels, self.calibration.binning)
        return planes

    def reconstruct_planes(
        self, planes: Floats, method: Method = "wiener", regularisation_scale: float = 1.0
    ) -> Reconstruction:
        """Return the reconstruction of a binned frame, given as planes × rows × columns.

        The method "conjugate" only correlates the frame with the PSF (a matched filter).
        `regularisation_scale` multiplies the estimated regularisation of the Wiener filter.
        """
        planes = planes[:, : self._shape[0], : self._shape[1]]
        reconstruction = self.filter_measurement(
            self._measure_spectrum(planes), method == "conjugate", regularisation_scale
        )
        if method == "iterative":
            return self._iterative_solver(planes, reconstruction)
        return reconstruction

    def filter_measurement(
        self,
        measurement: MeasurementSpectrum,
        conjugate: bool = False,
        regularisation_scale: float = 1.0,
    ) -> Reconstruction:
        """Reconstruct with the Wiener filter or, if `conjugate`, with the matched filter."""
        model = self._regularisation_model
        steps = np.round(measurement.plane_fractions / _PLANE_FRACTION_STEP)
        otf = self._get_mixed_otf(tuple(steps.tolist()))
        filtered = otf.conjugate * measurement.spectrum
        regularisation = None
        if not conjugate:
            regularisation = model.compute_regularisation(measurement.mismatch, measurement.noise)
            if regularisation_scale != 1:
                regularisation *= np.float32(regularisation_scale)
            denominator: Array = cv2.scaleAdd(regularisation, _REGULARISATION_SCALE, otf.power)
            filtered *= np.reciprocal(denominator, out=denominator)
        chrominance = None
        if measurement.colour_residual is not None:
            leakage = otf.colour_leakage * crop_spectrum(filtered, self._coarse_grid)
            chrominance = self._solve_chrominance(
                measurement.colour_residual - leakage, measurement.plane_fractions, regularisation
            )
        return Reconstruction(
            luminance=self._invert_and_crop(filtered),
            chrominance=chrominance,
            tint=measurement.plane_fractions / self._source_fractions,
            quarter_turns=self.calibration.rotate // 90,
            cutoff_frequency=model.compute_cutoff_frequency(
                measurement.mismatch, measurement.noise
            ),
            flat_field_gain=self._flat_field_gain,
            measurement=measurement,
        )

    @cached_property
    def _iterative_solver(self) -> IterativeSolver:
        x, y = (
            int(coordinate / self.calibration.binning) for coordinate in self.calibration.centre
        )
        return IterativeSolver(self._otf, self._shape, (y, x), self._regularisation_floor)

    def _measure_spectrum(self, planes: Floats) -> MeasurementSpectrum:
        coarse_planes = self._padder.pad_planes(
            np.stack([downsample_to_chrominance(plane) for plane in planes])
        )
        coarse_luminance = coarse_planes.sum(axis=0)
        spectrum = compute_rfft2(self._pad_luminance(planes, coarse_luminance))
        fit = self._regularisation_model.fit_spectrum(spectrum)
        if len(planes) == 1:
            return MeasurementSpectrum(spectrum, None, self._source_fractions, *fit)
        plane_means = np.maximum(coarse_planes.mean(axis=(1, 2)), 1e-3)
        plane_fractions = plane_means / plane_means.sum()
        # Subtracting before the FFT also removes the luminance that downsampling has aliased.
        coarse_planes -= plane_fractions[:, None, None] * coarse_luminance
        colour_residual = np.stack([compute_rfft2(plane) for plane in coarse_planes])
        return MeasurementSpectrum(spectrum, colour_residual, plane_fractions, *fit)

    def _pad_luminance(self, planes: Floats, coarse_luminance: Floats) -> Floats:
        """Return the sum of `planes`, with its padding upsampled from `coarse_luminance`."""
        height, width = self._shape
        padded: Array = cv2.resize(
            coarse_luminance, self._grid[::-1], interpolation=cv2.INTER_LINEAR
        )
        sensor_region = padded[:height, :width]
        sensor_region[:] = planes[0]
        for plane in planes[1:]:
            cv2.add(sensor_region, plane, sensor_region)
        return padded

    def _solve_chrominance(
        self, residual: Spectrum, plane_fractions: Floats, regularisation: Floats | None
    ) -> Floats:
        """Return each white-balanced plane minus the luminance, as rows × columns × RGB.

        It overwrites `residual`, and applies the matched filter if `regularisation` is None.
        """
        residual *= self._coarse_otf_conjugate
        weights = np.float32(CHROMINANCE_SUBSAMPLING**2) / self._source_fractions[:, None, None]
        if regularisation is not None:
            # A plane with a smaller fraction of the light has a lower signal-to-noise ratio.
            plane_regularisation = (
                crop_spectrum(regularisation, self._coarse_grid)
                + _CHROMINANCE_FLOOR_FACTOR * self._regularisation_floor
            )
            plane_regularisation = (
                plane_regularisation
                * (CHROMINANCE_REGULARISATION_FACTOR / plane_fractions)[:, None, None]
            )
            weights = weights / (self._coarse_otf_power + plane_regularisation)
        residual *= weights
        chrominance: Array = cv2.merge([self._invert_and_crop(plane) for plane in residual])
        return chrominance

    def _invert_and_crop(self, spectrum: Spectrum) -> Floats:
        """Return the inverse FFT of `spectrum`, at its own resolution, without the padding."""
        step = self._grid[0] // len(spectrum)
        return compute_irfft2(spectrum)[: self._shape[0] // step, : self._shape[1] // step]


def _mix_otfs(otfs: Spectrum, coarse_otfs: Spectrum, proportions: tuple[float, ...]) -> _MixedOtf:
    """Return the OTF of light that the colour planes receive in the given `proportions`."""
    fractions = np.array(proportions, np.float32)[:, None, None] / np.float32(sum(proportions))
    otf = (fractions * otfs).sum(axis=0)
    leakage = fractions * (coarse_otfs - (fractions * coarse_otfs).sum(axis=0))
    return _MixedOtf(otf.conj(), abs(otf) ** 2, leakage)
