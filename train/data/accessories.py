"""Draws glasses, sunglasses, face masks and caps on aligned faces.

The recogniser is trained to give such a face the embedding of the bare one, so that two people who
wear the same accessory do not match. Coordinates are pixels of the aligned face, with `x` measured
from its midline. A shape's coverage is clamped to the range from 0 to 1.
"""

import torch
from torch import Tensor

from lensfr.device.faces.alignment import FACE_SIZE
from lensfr.train.data.augmentation import expand_per_image, sample_smooth_noise

# Cumulative fractions of the faces that wear an accessory. The remainder wear a cap.
_SUNGLASSES_LIMIT = 0.22
_GLASSES_LIMIT = 0.62
_MASK_LIMIT = 0.82


def draw_accessories(faces: Tensor, probability: float) -> Tensor:
    """Return `faces` with one random accessory drawn on each, with `probability`."""
    count = len(faces)
    # A face whose selector is 1 or more gets no accessory.
    selector = _sample_uniform(count, 0, 1 / probability)
    has_sunglasses = selector < _SUNGLASSES_LIMIT
    has_frame = selector < _GLASSES_LIMIT
    has_mask = (selector >= _GLASSES_LIMIT) & (selector < _MASK_LIMIT)
    has_cap = (selector >= _MASK_LIMIT) & (selector < 1)

    axis = torch.arange(float(FACE_SIZE))
    x = (axis - FACE_SIZE / 2 - _sample_uniform(count, -2, 2)).abs()
    y = axis[:, None] - _sample_uniform(count, -2, 3)
    lenses, frame = _sample_glasses(x, y)
    faces = _paint_shape(faces, lenses, has_sunglasses, _sample_uniform(count, 0, 0.2))
    faces = _paint_shape(faces, frame, has_frame, _sample_uniform(count, 0, 0.85) ** 3)
    faces = _paint_shape(faces, _sample_mask(x, y), has_mask, _sample_uniform(count, 0, 1))
    return _paint_shape(faces, _sample_cap(x, y), has_cap, _sample_uniform(count, 0, 0.9) ** 2)


def _sample_glasses(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Return the coverage of two superelliptical lenses, and of their frame."""
    count = len(x)
    half_width = _sample_uniform(count, 12, 16.5)
    half_height = _sample_uniform(count, 7, 13)
    exponent = _sample_uniform(count, 2, 4.5)
    horizontal = ((x - 18.5) / half_width).abs() ** exponent
    vertical = ((y - 53) / half_height).abs() ** exponent
    radius = (horizontal + vertical) ** (1 / exponent)
    rim_distance = (radius - 1) * half_height
    half_thickness = _sample_uniform(count, 0.8, 2.1)
    rim = half_thickness - rim_distance.abs()
    bridge_and_arms = torch.where((radius > 1) & (x < 46), half_thickness - (y - 50).abs(), 0)
    lenses = (-rim_distance).clamp(0, 1) * _sample_uniform(count, 0.6, 1.15)
    return lenses, torch.maximum(rim, bridge_and_arms)


def _sample_mask(x: Tensor, y: Tensor) -> Tensor:
    count = len(x)
    top = _sample_uniform(count, 58, 72) + _sample_uniform(count, 0.05, 0.3) * x
    half_width = _sample_uniform(count, 38, 48) - 0.25 * (y - 80).clamp(min=0)
    return torch.minimum(y - top, half_width - x)


def _sample_cap(x: Tensor, y: Tensor) -> Tensor:
    count = len(x)
    brim = _sample_uniform(count, 22, 42) + _sample_uniform(count, -0.002, 0.005) * x**2
    return brim - y


def _paint_shape(faces: Tensor, coverage: Tensor, is_worn: Tensor, brightness: Tensor) -> Tensor:
    """Fill the shape with a random colour and texture, at `brightness` from 0 to 1."""
    count = len(faces)
    colour = brightness * 2 - 1 + 0.3 * brightness * torch.randn(count, 3, 1, 1)
    texture = 0.15 * brightness * sample_smooth_noise(count, 1, 8, FACE_SIZE)
    opacity = torch.where(is_worn, coverage.clamp(0, 1), 0)
    return torch.lerp(faces, (colour + texture).clamp(-1, 1), opacity)


def _sample_uniform(count: int, low: float, high: float) -> Tensor:
    return expand_per_image(low + (high - low) * torch.rand(count))
