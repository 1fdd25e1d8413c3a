"""Detects that the mask's gap differs from the calibrated one, by comparing two colours.

Diffraction depends on wavelength × gap, so a wider gap blurs red more than blue, and a narrower one
blurs blue more than red. Movement, dirt and a blurred print affect both colours alike.

After deconvolution, the three planes are the same image but for a factor, the colour of the face's
detail. That factor is equal for coarse and for fine detail only while the calibration holds. Red
and blue are each measured by their covariance with green, to which noise adds no bias.
"""

import math

import cv2
import numpy as np

from lensfr.arrays import Array, Floats, Spectrum
from lensfr.device.faces.alignment import FACE_SIZE, estimate_alignment
from lensfr.device.imaging.deconvolution import Deconvolver
from lensfr.device.imaging.fourier import compute_frequencies, compute_irfft2, compute_rfft2
from lensfr.device.imaging.off_axis import get_pixel_pitch

# Each band's centre in cycles per mm on the sensor, and its standard deviation in log frequency.
_COARSE_BAND = 5.0, 0.2
# The first of these that has enough signal is used. A finer band is more sensitive to the gap.
_FINE_BANDS = (13.5, 0.12), (12.0, 0.1)
# Only zone plates focus by diffraction. A random mask passes less of the coarse band than they do,
# and a pinhole or a lens passes more.
_MIN_ZONE_PLATE_MTF = 0.04
_MAX_ZONE_PLATE_MTF = 0.5
_OTF_PRODUCT_FLOOR = 0.002  # limits the gain where the three OTFs are weak
_TAPER_FRACTION = 0.1  # of each side of the frame, at each end
# Oblique light crosses a longer gap. This is 13° at a gap of 3 mm, and adds at most 8% to it.
_MAX_OFF_AXIS_MM = 0.7
_SHIFT_AT_MAX_OFF_AXIS = 0.4  # it grows with the square of the offset, and is subtracted
# The outline of a head shows the colours of the background, unless the face is this much brighter.
_MIN_FACE_TO_SURROUND_RATIO = 1.25
# Correlations with green. Red or blue must reach the first, and noise alone can give the second.
_MIN_CORRELATION = 0.15
_CORRELATION_FLOOR = 0.05


def measure_focus_shift(planes: Floats, landmarks: Array, deconvolver: Deconvolver) -> float | None:
    """Return the log of blue's fine detail over red's, relative to the calibration.

    It is positive for a wider gap: about 0.9 for 15% with the default mask. `planes` is the binned
    frame. The result is None if the camera or the face at `landmarks` cannot show it.
    """
    calibration = deconvolver.calibration
    raw_pitch = get_pixel_pitch(calibration.format)
    if calibration.format.plane_count == 1 or raw_pitch is None:
        return None
    pitch = raw_pitch * calibration.binning
    offset = landmarks.mean(axis=0) * pitch - np.array(calibration.centre) * raw_pitch
    off_axis_fraction = math.hypot(*offset) / _MAX_OFF_AXIS_MM
    if off_axis_fraction > 1:
        return None
    green = planes[1]
    is_face = _select_face(landmarks, green.shape, 1)
    surround_level = green[_select_face(landmarks, green.shape, 2)].mean()
    if green[is_face].mean() < _MIN_FACE_TO_SURROUND_RATIO * surround_level:
        return None

    green_otf = deconvolver.plane_otfs[1]
    grid = green_otf.shape[0], 2 * (green_otf.shape[1] - 1)
    fy, fx = compute_frequencies(grid, pitch)
    log_frequency = np.log(np.hypot(fy[:, None], fx) + 1e-9).astype(np.float32)
    coarse_band = _create_band_filter(log_frequency, *_COARSE_BAND)
    coarse_mtf = np.average(abs(green_otf), weights=coarse_band)
    if not _MIN_ZONE_PLATE_MTF < coarse_mtf < _MAX_ZONE_PLATE_MTF:
        return None
    spectra = [
        _compute_tapered_spectrum(plane, grid) * inverse_filter
        for plane, inverse_filter in zip(planes, _create_inverse_filters(deconvolver), strict=True)
    ]
    if (coarse_ratio := _measure_colour_ratio(spectra, coarse_band, is_face)) is None:
        return None
    for centre, log_sigma in _FINE_BANDS:
        fine_band = _create_band_filter(log_frequency, centre, log_sigma)
        if (fine_ratio := _measure_colour_ratio(spectra, fine_band, is_face)) is not None:
            off_axis_shift = _SHIFT_AT_MAX_OFF_AXIS * off_axis_fraction**2
            return math.log(fine_ratio / coarse_ratio) - off_axis_shift
    return None


def _create_band_filter(log_frequency: Floats, centre: float, log_sigma: float) -> Floats:
    weights: Floats = np.exp(-0.5 * ((log_frequency - math.log(centre)) / log_sigma) ** 2)
    return weights


def _create_inverse_filters(deconvolver: Deconvolver) -> list[Spectrum]:
    """Return a deconvolution filter for each plane, such that all leave the same residual blur."""
    red, green, blue = deconvolver.plane_otfs
    product = red * green * blue
    inverse = product.conj() / (abs(product) * (abs(product) + _OTF_PRODUCT_FLOOR) + 1e-12)
    return [green * blue * inverse, red * blue * inverse, red * green * inverse]


def _measure_colour_ratio(spectra: list[Spectrum], band: Floats, is_face: Array) -> float | None:
    """Return the face's blue detail over its red detail in `band`, or None if both are noise."""
    height, width = is_face.shape
    details = [compute_irfft2(spectrum * band)[:height, :width][is_face] for spectrum in spectra]
    correlations = np.asarray(np.corrcoef(details))
    red_correlation, _, blue_correlation = correlations[1].clip(min=_CORRELATION_FLOOR)
    if max(red_correlation, blue_correlation) < _MIN_CORRELATION:
        return None
    red, _, blue = details
    return float((blue_correlation * blue.std()) / (red_correlation * red.std()))


def _select_face(landmarks: Array, shape: tuple[int, ...], scale: int) -> Array:
    """Return which pixels of a frame of `shape` lie in the aligned crop, enlarged by `scale`."""
    alignment = estimate_alignment(landmarks)
    alignment[:, 2] += (scale - 1) * FACE_SIZE / 2
    crop = np.ones((scale * FACE_SIZE, scale * FACE_SIZE), np.uint8)
    return cv2.warpAffine(crop, alignment, shape[::-1], flags=cv2.WARP_INVERSE_MAP) > 0


def _compute_tapered_spectrum(plane: Floats, grid: tuple[int, int]) -> Spectrum:
    """Return the spectrum of `plane`, faded out at its edges and padded with zeros to `grid`."""
    vertical, horizontal = (
        np.sin(np.pi / 2 * np.minimum((1 - abs(np.linspace(-1, 1, side))) / 2 / _TAPER_FRACTION, 1))
        for side in plane.shape
    )
    padded = np.zeros(grid, np.float32)
    padded[: len(plane), : plane.shape[1]] = plane * np.outer(vertical, horizontal) ** 2
    return compute_rfft2(padded)
