"""Pixel binning: sums blocks of raw pixels into colour planes of lower resolution."""

from collections.abc import Sequence
from functools import reduce
from operator import iadd

import cv2
import numpy as np

from lensfr.arrays import Array, Floats, Spectrum
from lensfr.device.camera.frame import BayerSite, Frame


def bin_frame(frame: Frame, factor: int) -> Floats:
    """Return the black-subtracted sum of each `factor` × `factor` block of raw pixels.

    The result's shape is colour planes × rows × columns.
    """
    raw_format = frame.format
    height = raw_format.height // factor
    width = raw_format.width // factor
    pixels = frame.pixels[: height * factor, : width * factor]
    step = raw_format.sites[0].step
    channel_count = pixels.shape[2] if pixels.ndim == 3 else 1
    # The narrowest integer type that cannot overflow is the fastest.
    max_block_sum = raw_format.white_level * (factor // step) ** 2 * step
    integer_dtype = np.uint16 if max_block_sum < 1 << 16 else np.int32
    sum_dtype = np.float32 if frame.is_float else integer_dtype
    # Rows are summed before columns, because they are contiguous in memory. Summing the rows of
    # all sites at once reads the frame in order.
    blocks = pixels.reshape(height, factor // step, step, -1)
    row_sums = _sum_arrays(list(blocks.swapaxes(0, 1)), sum_dtype)
    columns: Sequence[Array] = cv2.split(
        row_sums.reshape(height, step * width, factor * channel_count)
    )
    period = step * channel_count
    block_sums = [
        reduce(iadd, columns[first::period]).reshape(height, step, width) for first in range(period)
    ]
    planes = np.empty((raw_format.plane_count, height, width), np.float32)
    for index, plane in enumerate(planes):
        site_sums = [
            block_sums[site.column + (site.channel or 0)][:, site.row]
            for site in raw_format.sites
            if site.plane == index
        ]
        plane[:] = reduce(iadd, site_sums)
        plane -= raw_format.black_level * len(site_sums) * (factor // step) ** 2
    return planes


def compute_binning_response(
    sites: Sequence[BayerSite], factor: int, fy: Array, fx: Array
) -> Spectrum:
    """Return the frequency response of averaging `sites` over a `factor` × `factor` block.

    `fy` and `fx` are in cycles per raw pixel. Offsets are measured from the block's centre, which
    registers the colour planes of a Bayer mosaic with each other.
    """
    response = np.zeros((len(fy), len(fx)), np.complex64)
    for site in sites:
        y_offsets = np.arange(site.row, factor, site.step) - (factor - 1) / 2
        x_offsets = np.arange(site.column, factor, site.step) - (factor - 1) / 2
        vertical_response = (
            np.exp(2j * np.pi * np.outer(fy, y_offsets)).mean(axis=1).astype(np.complex64)
        )
        horizontal_response = (
            np.exp(2j * np.pi * np.outer(fx, x_offsets)).mean(axis=1).astype(np.complex64)
        )
        response += np.outer(vertical_response / len(sites), horizontal_response)
    return response


def _sum_arrays(arrays: list[Array], dtype: type) -> Array:
    if len(arrays) == 1:
        return arrays[0].astype(dtype, copy=False)
    total: Array = np.add(arrays[0], arrays[1], dtype=dtype)
    for array in arrays[2:]:
        total += array
    return total
