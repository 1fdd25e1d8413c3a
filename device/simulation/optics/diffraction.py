"""Fresnel propagation from the mask to the sensor."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import fft

from lensfr.arrays import Floats
from lensfr.device.imaging.fourier import get_fast_fft_size
from lensfr.device.imaging.off_axis import ON_AXIS, Direction, compute_effective_gap_ratio
from lensfr.device.simulation.optics.masks import Mask, Pinhole

# Three wavelengths across each of the red, green and blue filters, in mm.
WAVELENGTHS = np.array([[585, 612.5, 640], [500, 535, 570], [430, 462.5, 495]]) * 1e-6

MAX_DIFFRACTION_ANGLE = (
    0.13  # radians; little light diffracts further, and the grid must hold the rest
)
_MAX_SAMPLE_PITCH_MM = 0.0016  # wave optics needs samples at least this close
_BACKGROUND_PATH_FACTOR = 1.2  # background light arrives at a slant, and so travels further


@dataclass(frozen=True, eq=False)
class Psf:
    """The RGB point spread function of a mask, for a distant source of unit irradiance."""

    fine: Floats  # oversampled, with several samples along each side of a pixel
    direct: Floats  # the mean over each pixel
    background: Floats  # the mean over each pixel for background light, which arrives obliquely
    mask: Mask | None = None  # None if the PSF was measured


def compute_psf(mask: Mask, gap: float, pixel_pitch: float) -> Psf:
    pixels, pitch, size = _compute_grid(mask, gap, pixel_pitch)
    fine, background = (
        propagate_light(mask, path, pitch, size) for path in (gap, gap * _BACKGROUND_PATH_FACTOR)
    )
    return Psf(fine, _downsample_planes(fine, pixels), _downsample_planes(background, pixels), mask)


def compute_off_axis_psf(
    mask: Mask, gap: float, pixel_pitch: float, direction: Direction
) -> Floats:
    """Return `Psf.direct` for light that arrives from `direction`."""
    pixels, pitch, size = _compute_grid(mask, gap, pixel_pitch)
    return _downsample_planes(propagate_light(mask, gap, pitch, size, direction), pixels)


def _compute_grid(mask: Mask, gap: float, pixel_pitch: float) -> tuple[int, float, int]:
    """Return the PSF's side in pixels, and the pitch and count of the samples along it."""
    pixels = get_fast_fft_size((mask.side + 2 * MAX_DIFFRACTION_ANGLE * gap) / pixel_pitch, 16)
    samples = int(np.ceil(pixel_pitch / _MAX_SAMPLE_PITCH_MM))
    return pixels, pixel_pitch / samples, pixels * samples


def _downsample_planes(pattern: Floats, size: int) -> Floats:
    return np.stack([cv2.resize(p, (size, size), interpolation=cv2.INTER_AREA) for p in pattern])


def propagate_light(
    mask: Mask, path: float, pitch: float, size: int, direction: Direction = ON_AXIS
) -> Floats:
    """Return the irradiance `path` mm behind `mask`, as RGB × `size` × `size` samples."""
    positions = (np.arange(size) - (size - 1) / 2) * pitch
    transmission = mask.compute_transmission(positions)
    if isinstance(mask, Pinhole):
        # Only the shape changes here. The camera applies the loss of light across the whole field.
        narrowed = mask.compute_transmission(positions, direction)
        transmission = narrowed * np.sqrt(transmission.sum() / max(float(narrowed.sum()), 1e-9))
    spectrum = fft.fft2(transmission)
    axis = np.fft.fftfreq(size, pitch).astype(np.float32)
    phase = (axis[:, None] ** 2 + axis**2) * compute_effective_gap_ratio(axis, axis, direction)
    pattern = np.zeros((3, size, size), np.float32)
    chirp = np.empty((size, size), np.complex64)
    for plane, wavelengths in zip(pattern, WAVELENGTHS, strict=True):
        for wavelength in wavelengths:
            angle = phase * np.float32(-np.pi * wavelength * path)
            chirp.real = np.cos(angle)
            chirp.imag = np.sin(angle)
            wave = fft.ifft2(spectrum * chirp, overwrite_x=True)
            plane += wave.real**2 + wave.imag**2
    pattern /= WAVELENGTHS.shape[1]
    return pattern
