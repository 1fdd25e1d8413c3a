"""The hand-crafted features that the light-field paper compares with a network's embedding."""

from collections.abc import Callable
from functools import cache

import cv2
import numpy as np
from skimage.feature import local_binary_pattern
from skimage.filters import gabor_kernel

from lensfr.arrays import Array, Image

_IMAGE_SIZE = 64
_BLOCK_SIZE = 8
_BLOCKS_PER_SIDE = _IMAGE_SIZE // _BLOCK_SIZE
_PATTERN_COUNT = 59  # 58 uniform patterns of eight neighbours, and one for all others
_GABOR_FREQUENCIES = (0.25, 0.177, 0.125)  # cycles a pixel
_GABOR_ORIENTATION_COUNT = 4


def compute_lbp(face: Image) -> Array:
    """Return a histogram of uniform local binary patterns for each block of 8×8 pixels."""
    return _compute_block_histograms(_convert_to_small_grey(face))


def compute_lgbp(face: Image) -> Array:
    """Return the LBP histograms of each Gabor filter's response magnitude."""
    grey = _convert_to_small_grey(face).astype(np.float32)
    grey -= grey.mean()
    histograms = []
    for kernel in _get_gabor_kernels():
        real = cv2.filter2D(grey, -1, kernel.real)
        imaginary = cv2.filter2D(grey, -1, kernel.imag)
        magnitude = (256 * np.hypot(real, imaginary)).astype(np.int32)
        histograms.append(_compute_block_histograms(magnitude))
    return np.concatenate(histograms)


EXTRACTORS: dict[str, Callable[[Image], Array]] = {"lbp": compute_lbp, "lgbp": compute_lgbp}


@cache
def _get_gabor_kernels() -> list[Array]:
    angles = np.arange(_GABOR_ORIENTATION_COUNT) * np.pi / _GABOR_ORIENTATION_COUNT
    return [gabor_kernel(frequency, angle) for frequency in _GABOR_FREQUENCIES for angle in angles]


def _convert_to_small_grey(face: Image) -> Array:
    grey = cv2.cvtColor(face, cv2.COLOR_RGB2GRAY)
    return cv2.resize(grey, (_IMAGE_SIZE, _IMAGE_SIZE), interpolation=cv2.INTER_AREA)


def _compute_block_histograms(image: Array) -> Array:
    patterns = local_binary_pattern(image, 8, 1, "nri_uniform").astype(int)
    block_coordinates = np.arange(_IMAGE_SIZE) // _BLOCK_SIZE
    block_indices = np.add.outer(block_coordinates * _BLOCKS_PER_SIDE, block_coordinates)
    bins = (block_indices * _PATTERN_COUNT + patterns).ravel()
    return np.bincount(bins, minlength=_BLOCKS_PER_SIDE**2 * _PATTERN_COUNT).astype(np.uint8)
