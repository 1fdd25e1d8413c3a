"""Detects and repairs hot pixels, which read high in the dark."""

import cv2
import numpy as np

from lensfr.arrays import Array, Floats
from lensfr.device.camera.frame import Frame, RawFormat
from lensfr.device.imaging.psf import estimate_noise_level

_NEIGHBOUR_MEAN_KERNEL = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.float32) / 8
_MIN_EXCESS_NOISE_DEVIATIONS = 8
# A weaker defect does not affect the reconstruction.
_MIN_EXCESS_FRACTION_OF_WHITE = 0.01
# Even the sharpest optical focus spreads more than this fraction into the adjacent pixels.
_MAX_NEIGHBOUR_EXCESS_FRACTION = 0.04


def find_hot_pixels(lit: Floats, dark: Floats | None, raw_format: RawFormat) -> Array:
    """Return the N × (row, column) positions of bright pixels whose neighbours are all dark.

    `lit` and `dark` are the mean point-source and dark frames, in counts above black. Without
    `dark`, hot pixels under the bright parts of the PSF are missed.
    """
    image = lit if dark is None else dark
    if dark is None and ((lit == lit.min()) | (lit == lit.max())).all():
        # A synthetic binary mask has only two levels, and its isolated pixels are apertures.
        return np.empty((0, 2), int)
    if image.ndim == 3:
        image = image.max(axis=2)
    noise = max(0.5, *(estimate_noise_level(image[row::2, row::2]) for row in (0, 1)))
    step = raw_format.sites[0].step
    excess = np.empty_like(image)
    for row, column in np.ndindex(step, step):
        plane = np.ascontiguousarray(image[row::step, column::step])
        excess[row::step, column::step] = plane - cv2.medianBlur(plane, 5)
    neighbour_excess = cv2.filter2D(np.maximum(excess, 0), -1, _NEIGHBOUR_MEAN_KERNEL)
    neighbour_mean = cv2.filter2D(image, -1, _NEIGHBOUR_MEAN_KERNEL)
    is_outlier = excess > max(
        _MIN_EXCESS_NOISE_DEVIATIONS * noise, _MIN_EXCESS_FRACTION_OF_WHITE * raw_format.white_level
    )
    return np.argwhere(
        is_outlier
        & (neighbour_excess < _MAX_NEIGHBOUR_EXCESS_FRACTION * excess + noise)
        & (excess > 4 * neighbour_mean)
    )


def repair_hot_pixels(pixels: Array, hot_pixels: Array) -> Array:
    """Replace each hot pixel, in place, with a nearby pixel of the same colour."""
    rows, columns = hot_pixels.T
    pixels[rows, columns] = pixels[rows, _get_replacement_columns(columns)]
    return pixels


def repair_binned_planes(planes: Floats, frame: Frame, hot_pixels: Array, factor: int) -> None:
    """Apply the effect of `repair_hot_pixels` to `planes`, without modifying `frame`.

    `planes` is `frame` binned by `factor`.
    """
    is_inside = (hot_pixels // factor < planes.shape[1:]).all(axis=1)
    if not is_inside.any():
        return
    for site in frame.format.sites:
        is_at_site = is_inside & (hot_pixels % site.step == (site.row, site.column)).all(axis=1)
        rows, columns = hot_pixels[is_at_site].T
        pixels = frame.pixels if site.channel is None else frame.pixels[..., site.channel]
        correction = (
            pixels[rows, _get_replacement_columns(columns)].astype(np.float32)
            - pixels[rows, columns]
        )
        np.add.at(planes[site.plane], (rows // factor, columns // factor), correction)


def _get_replacement_columns(columns: Array) -> Array:
    """Return the columns two pixels away, which have the same Bayer colour."""
    return columns + np.where(columns < 2, 2, -2)
