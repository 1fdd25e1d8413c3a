"""Shifts and sums the spectra of several frames, so that one linear filter serves them all."""

from collections.abc import Sequence
from functools import partial, reduce
from operator import iadd
from typing import NamedTuple

import numpy as np

from lensfr.arrays import Array, Spectrum
from lensfr.device.imaging.fourier import compute_frequencies
from lensfr.device.imaging.reconstruction import CHROMINANCE_SUBSAMPLING, MeasurementSpectrum

# Fusing n frames divides the noise power by n^0.8 instead of n, because of fixed-pattern noise.
_NOISE_AVERAGING_EXPONENT = 0.8
# Shorter motion blur, in binned pixels, is not corrected.
_MIN_MOTION_BLUR_PIXELS = 1.5
# Limits the gain at the nulls of the motion blur's response, whose length is only an estimate.
_MOTION_BLUR_REGULARISATION = 0.05


class Addend(NamedTuple):
    """One frame's contribution to a sum. Displacements are (x, y), in binned pixels."""

    measurement: MeasurementSpectrum
    # The frame's weight in the means of the noise fits.
    weight: float
    # The factor for its intensities.
    gain: float
    # The translation that registers it with the other frames.
    shift: Array
    # The face's displacement during the exposure.
    motion_blur: Array


def sum_measurements(addends: Sequence[Addend], frame_count: int) -> MeasurementSpectrum:
    """Return the sum of `addends`, which are among `frame_count` frames that will be fused.

    Fusion averages out noise, so the result's noise fit asks for less regularisation.
    """
    measurements = [addend.measurement for addend in addends]
    average = partial(np.average, axis=0, weights=[addend.weight for addend in addends])
    scene_power, mismatch, noise = average(
        [(item.scene_power, item.mismatch, item.noise) for item in measurements]
    ).tolist()
    colour_residuals = [
        _shift_spectrum(residual, addend.shift / CHROMINANCE_SUBSAMPLING, addend.gain)
        for addend in addends
        if (residual := addend.measurement.colour_residual) is not None
    ]
    return MeasurementSpectrum(
        reduce(iadd, map(_register_luminance, addends)),
        reduce(iadd, colour_residuals) if colour_residuals else None,
        average([item.plane_fractions for item in measurements]).astype(np.float32),
        scene_power,
        mismatch,
        noise / frame_count**_NOISE_AVERAGING_EXPONENT,
    )


def _register_luminance(addend: Addend) -> Spectrum:
    """Return the luminance spectrum of `addend`, shifted, scaled and corrected for motion blur."""
    spectrum = _shift_spectrum(addend.measurement.spectrum, addend.shift, addend.gain)
    if np.hypot(*addend.motion_blur) >= _MIN_MOTION_BLUR_PIXELS:
        fy, fx = _get_frequencies(spectrum)
        x, y = addend.motion_blur
        blur_response = np.sinc(np.add.outer(fy * y, fx * x, dtype=np.float32))
        spectrum *= (
            blur_response
            * (1 + _MOTION_BLUR_REGULARISATION)
            / (blur_response * blur_response + _MOTION_BLUR_REGULARISATION)
        )
    return spectrum


def _shift_spectrum(spectrum: Spectrum, shift: Array, gain: float) -> Spectrum:
    """Return the spectrum of the image after a translation by `shift` pixels, times `gain`."""
    fy, fx = _get_frequencies(spectrum)
    x, y = shift
    shifted: Spectrum = spectrum * (gain * np.exp(-2j * np.pi * x * fx)).astype(np.complex64)
    shifted *= np.exp(-2j * np.pi * y * fy[:, None]).astype(np.complex64)
    return shifted


def _get_frequencies(spectrum: Spectrum) -> tuple[Array, Array]:
    rows, columns = spectrum.shape[-2:]
    return compute_frequencies((rows, 2 * (columns - 1)))
