"""Recognises a pinhole or a single zone plate from its PSF, and estimates the gap behind it.

Such an aperture's OTF depends only on its number of zones, on the radius r of its first zone, and
on the propagation parameter λ × gap ÷ r², which is 1 in focus. All three are fitted, so the mask's
file is not needed.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage, special

from lensfr.arrays import Array, Floats
from lensfr.device.camera.frame import RawFormat
from lensfr.device.imaging.off_axis import get_pixel_pitch
from lensfr.device.simulation.optics.diffraction import WAVELENGTHS

_DESIGN_WAVELENGTH_MM = 575e-6  # `lensfr-mask` focuses a plate for about this wavelength
_ZONE_COUNTS = np.arange(1, 43, 2)
# The ratio of consecutive gap ratios, radii and frequencies in the search grid.
_STEP = 1.02
_GAP_RATIOS = _STEP ** np.arange(-42, 43)
_RADII_PIXELS = 7 * _STEP ** np.arange(96)
_FREQUENCIES = 0.003 * _STEP ** np.arange(168)  # cycles per raw pixel
# The products of `_FREQUENCIES` and `_RADII_PIXELS`, in cycles per radius of the first zone.
_MODEL_FREQUENCIES = (
    _RADII_PIXELS[0]
    * _FREQUENCIES[0]
    * _STEP ** np.arange(len(_RADII_PIXELS) + len(_FREQUENCIES) - 1)
)
# Standard deviations of the point source's blur.
_SOURCE_BLURS_PIXELS = 0.5, 1.5, 2.5, 3.5, 5.0, 7.0
_PSF_RADIUS_PIXELS = 300
_LUMINANCE_FRACTIONS = np.array([0.25, 0.5, 0.25])
# The fraction of the PSF's power, and of the weighted OTF's, that the model must explain.
_MIN_SYMMETRIC_FRACTION = 0.6
_MIN_EXPLAINED_FRACTION = 0.9
# The gap is known to be too short or too long only if every fit on the other side of the focus has
# at least this multiple of the best fit's residual.
_MIN_RESIDUAL_RATIO = 2.0


@dataclass(frozen=True)
class ApertureFit:
    zones: int  # 1 for a pinhole
    radius_pixels: float  # the radius of the first Fresnel zone
    gap_ratio: float  # the actual gap ÷ the gap at which the aperture focuses
    is_direction_known: bool  # whether the fit shows if `gap_ratio` is above or below 1

    def compute_focal_length(self, raw_format: RawFormat) -> float | None:
        """Return the gap in mm at which the aperture focuses, or None for an unknown sensor."""
        pitch = get_pixel_pitch(raw_format)
        return pitch and (self.radius_pixels * pitch) ** 2 / _DESIGN_WAVELENGTH_MM

    def compute_expected_power(self, frequencies: Array) -> float:
        """Return the mean luminance |OTF|² in focus, at `frequencies` in cycles per raw pixel."""
        otfs = _compute_model_otfs()[self.zones // 2, abs(_GAP_RATIOS - 1).argmin()]
        scaled_frequencies = frequencies * self.radius_pixels
        otf = np.interp(scaled_frequencies, _MODEL_FREQUENCIES, _LUMINANCE_FRACTIONS @ otfs)
        return float(np.mean(otf**2))


def fit_aperture(
    psf: Floats, raw_format: RawFormat, centre: tuple[float, float]
) -> ApertureFit | None:
    """Return the aperture that explains `psf` around `centre` (x, y), or None if none does."""
    measured, symmetric_fraction = _measure_radial_otf(psf, raw_format, centre)
    if symmetric_fraction < _MIN_SYMMETRIC_FRACTION:
        return None
    models = _compute_model_otfs()
    if raw_format.plane_count == 1:
        models = (_LUMINANCE_FRACTIONS @ models)[:, :, None]
    residuals = np.min(
        [_compute_residuals(measured, models, blur) for blur in _SOURCE_BLURS_PIXELS], axis=0
    )
    zone_index, gap_index, radius_index = np.unravel_index(residuals.argmin(), residuals.shape)
    if residuals.min() > 1 - _MIN_EXPLAINED_FRACTION:
        return None
    gap_ratio = float(_GAP_RATIOS[gap_index])
    is_other_side = _GAP_RATIOS <= 1 if gap_ratio > 1 else _GAP_RATIOS >= 1
    return ApertureFit(
        int(_ZONE_COUNTS[zone_index]),
        float(_RADII_PIXELS[radius_index]),
        gap_ratio,
        bool(residuals[:, is_other_side].min() > _MIN_RESIDUAL_RATIO * residuals.min()),
    )


def _measure_radial_otf(
    psf: Floats, raw_format: RawFormat, centre: tuple[float, float]
) -> tuple[Array, float]:
    """Return the OTF as planes × `_FREQUENCIES`, and the fraction of power that is symmetric."""
    bin_width = 0.5
    bin_count = round(_PSF_RADIUS_PIXELS / bin_width)
    profiles = np.zeros((raw_format.plane_count, bin_count))
    symmetric_power = 0.0
    for site in raw_format.sites:
        ys = np.arange(site.row, psf.shape[0], site.step) - centre[1]
        xs = np.arange(site.column, psf.shape[1], site.step) - centre[0]
        bins = (np.hypot(ys[:, None], xs) / bin_width).astype(int)
        is_inside = bins < bin_count
        sums = np.bincount(bins[is_inside], site.select_pixels(psf)[is_inside], bin_count)
        counts = np.bincount(bins[is_inside], minlength=bin_count)
        profiles[site.plane] += sums
        symmetric_power += float(np.sum(sums**2 / np.maximum(counts, 1)))
    radii = (np.arange(bin_count) + 0.5) * bin_width
    otf = profiles @ special.j0(2 * np.pi * np.outer(radii, _FREQUENCIES))
    otf /= np.maximum(profiles.sum(axis=1, keepdims=True), 1e-9)
    return otf, symmetric_power / max(float(np.square(psf, dtype=float).sum()), 1e-9)


def _compute_residuals(measured: Array, models: Array, source_blur: float) -> Array:
    """Return the unexplained fraction of `measured`, as zone counts × gap ratios × radii.

    Each model has a free gain, because removing stray light also removes some of the PSF's halo.
    """
    weights = _FREQUENCIES  # an OTF falls about as 1 ÷ frequency
    envelope = weights * np.exp(-2 * (np.pi * source_blur * _FREQUENCIES) ** 2)
    target = measured * weights

    def shift_to_each_radius(values: Array) -> Array:
        """Return `values` (planes × frequencies) as (planes × model frequencies) × radii."""
        padding = len(_RADII_PIXELS) - 1
        padded = np.pad(values.astype(np.float32), ((0, 0), (padding, padding)))
        windows = sliding_window_view(padded, len(_RADII_PIXELS), axis=1)[..., ::-1]
        return np.reshape(windows, (-1, len(_RADII_PIXELS)))

    flat_models = models.reshape(*models.shape[:2], -1).astype(np.float32)
    products = flat_models @ shift_to_each_radius(target * envelope)
    norms = flat_models**2 @ shift_to_each_radius(np.broadcast_to(envelope**2, target.shape))
    residuals: Array = 1 - np.maximum(products, 0) ** 2 / (norms * np.sum(target**2) + 1e-30)
    return residuals


@cache
def _compute_model_otfs() -> Array:
    """Return each aperture's OTF as zone counts × gap ratios × RGB × `_MODEL_FREQUENCIES`.

    Lengths are in radii of the first zone. With the propagation parameter u, the field at the
    radius u × q is the Hankel transform at q of the aperture times exp(iπs² ÷ u). The OTF at the
    frequency w ÷ u is the Hankel transform at w of that field's power.
    """
    parameters = _STEP ** np.arange(-60, 52)
    radius_step = 0.005
    radii = np.arange(radius_step / 2, _ZONE_COUNTS[-1] ** 0.5, radius_step)
    angles = np.arange(0.0075, 24, 0.015)
    shift_step = 0.025
    shifts = np.arange(0, 2 * radii[-1], shift_step)
    field_kernel = special.j0((2 * np.pi * np.outer(radii, angles)).astype(np.float32))
    power_kernel = special.j0((2 * np.pi * np.outer(angles, shifts)).astype(np.float32))
    chirps = (radii * np.exp(1j * np.pi * radii**2 / parameters[:, None])).astype(np.complex64)

    # Gap ratios × RGB × wavelengths × frequencies, as coordinates in each table of OTFs.
    sampled = (_GAP_RATIOS[:, None, None] * WAVELENGTHS / _DESIGN_WAVELENGTH_MM)[..., None]
    coordinates = np.broadcast_arrays(
        np.log(sampled / parameters[0]) / np.log(_STEP), sampled * _MODEL_FREQUENCIES / shift_step
    )
    field = np.zeros((len(parameters), len(angles)), np.complex64)
    otfs = []
    for zones in _ZONE_COUNTS:
        is_last_zone = np.ceil(radii**2) == zones
        field += chirps[:, is_last_zone] @ field_kernel[is_last_zone]
        table = (abs(field) ** 2 * angles.astype(np.float32)) @ power_kernel
        table /= table[:, :1]
        otfs.append(ndimage.map_coordinates(table, coordinates, order=1).mean(axis=2))
    return np.stack(otfs)
