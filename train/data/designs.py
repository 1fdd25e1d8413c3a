"""Generates random designs of accessories, as overlays that can be drawn on any face.

Coordinates are pixels of the aligned face, with `x` measured from its midline. Every shape is
symmetric, and is given as a signed distance that is positive inside it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from lensfr.arrays import Array, Image
from lensfr.device.faces.alignment import FACE_SIZE, estimate_alignment

_MARGIN = 24  # round the aligned square
_CANVAS_SIZE = FACE_SIZE + 2 * _MARGIN
_AXIS = np.arange(_CANVAS_SIZE, dtype=np.float32) - _MARGIN
_X = abs(_AXIS - FACE_SIZE / 2)[None]
_Y = _AXIS[:, None]
_PALE_FABRIC_COLOURS = ((150, 200, 230), (235, 235, 235), (170, 215, 200), (235, 190, 200))


@dataclass(frozen=True)
class Design:
    """An accessory in the aligned face's coordinates."""

    layers: list[tuple[Array, Array]]  # the opacity and colour of each, from the back to the front

    def draw(self, photo: Image, landmarks: Array) -> Image:
        """Return `photo` with the accessory on the face that has `landmarks`."""
        matrix = estimate_alignment(landmarks)
        matrix[:, 2] += _MARGIN
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        size = photo.shape[1], photo.shape[0]
        result: Array = photo.astype(np.float32)
        for opacity, colour in self.layers:
            opacity = cv2.warpAffine(opacity, matrix, size, flags=flags)
            colour = cv2.warpAffine(colour, matrix, size, flags=flags)
            result = cv2.blendLinear(colour, result, opacity, 1 - opacity)
        image: Image = result.clip(0, 255).astype(np.uint8)
        return image


def generate_glasses(rng: Generator) -> Design:
    """Return spectacles with clear or faintly tinted lenses."""
    lenses, frame = _sample_spectacles(rng, min_half_height=6)
    tint = _fill_shape(lenses, _sample_texture(rng, rng.uniform(20, 240), 0.3), rng.uniform(0, 0.2))
    return Design([tint, _fill_shape(frame, _sample_frame_colour(rng))])


def generate_sunglasses(rng: Generator) -> Design:
    """Return sunglasses with dark or mirrored lenses."""
    lenses, frame = _sample_spectacles(rng, min_half_height=7.5)
    if rng.random() < 0.25:
        colour = _sample_texture(rng, rng.uniform(10, 240, 3), rng.uniform(0, 0.35))
        opacity = rng.uniform(0.92, 1)
    else:
        dark_colour = rng.uniform(3, 45) * rng.lognormal(0, 0.25, 3)
        colour = _sample_texture(rng, dark_colour, rng.uniform(0, 0.6))
        opacity = min(rng.uniform(0.72, 1.2), 1)
    return Design(
        [_fill_shape(lenses, colour, opacity), _fill_shape(frame, _sample_frame_colour(rng))]
    )


def generate_mask(rng: Generator) -> Design:
    """Return a surgical mask, cloth mask or scarf over the nose and mouth."""
    top = rng.uniform(57, 69) + rng.uniform(0, 0.35) * np.minimum(_X, rng.uniform(15, 50))
    half_width = rng.uniform(36, 52) - rng.uniform(0, 0.012) * (_Y - 78).clip(0) ** 2
    shape = np.minimum(np.minimum(_Y - top, half_width - _X), rng.uniform(112, 130) - _Y)
    if rng.random() < 0.4:
        base_colour = rng.permutation(_PALE_FABRIC_COLOURS)[0] * rng.uniform(0.6, 1.05)
    else:
        base_colour = _sample_fabric_colour(rng)
    colour = _sample_texture(rng, base_colour, rng.uniform(0, 0.2))
    if rng.random() < 0.3:  # a printed pattern
        colour += rng.uniform(10, 60) * _sample_noise(rng, int(rng.integers(15, 60)))[..., None]
    phase = (_Y + rng.uniform(-0.1, 0.25) * _X) / rng.uniform(7, 14) + rng.random()
    pleats = 1 - rng.uniform(-0.2, 0.4) * (phase % 1).astype(np.float32) ** 6
    return Design([_fill_shape(shape, colour * pleats[..., None])])


def generate_cap(rng: Generator) -> Design:
    """Return a cap or woollen hat, with a brim or band and its shadow."""
    edge = rng.uniform(24, 42) + rng.uniform(-0.003, 0.005) * _X**2
    half_width = rng.uniform(44, 58) - 0.006 * (_Y - 40) ** 2
    crown = np.minimum(edge - _Y, half_width - _X)
    band = np.minimum(crown, _Y - edge + rng.uniform(5, 16))
    colour = _sample_texture(rng, _sample_fabric_colour(rng), rng.uniform(0, 0.2))
    shade = np.minimum((edge - _Y) / rng.uniform(5, 30) + 0.5, half_width - _X)
    return Design(
        [
            _fill_shape(shade, 0 * colour, max(rng.uniform(-0.4, 0.7), 0)),
            _fill_shape(crown, colour),
            _fill_shape(band, colour * rng.uniform(0.5, 1.2)),
        ]
    )


def generate_headscarf(rng: Generator) -> Design:
    """Return a scarf or hood that leaves the face open from the forehead to the chin."""
    top = rng.uniform(15, 38)
    bottom = rng.uniform(106, 122)
    half_height = (bottom - top) / 2
    opening = _measure_superellipse(
        _X, _Y - top - half_height, rng.uniform(35, 45), half_height, rng.uniform(2, 2.8)
    )
    shape = np.minimum(-opening, rng.uniform(52, 70) - _X)
    colour = _sample_texture(rng, _sample_fabric_colour(rng), rng.uniform(0, 0.3))
    return Design([_fill_shape(shape, colour)])


def generate_beard(rng: Generator) -> Design:
    """Return a full beard or a goatee, with a moustache. The nose and lips stay visible."""
    half_width = rng.uniform(36, 46) if rng.random() < 0.8 else rng.uniform(20, 28)
    jaw = _measure_superellipse(_X, _Y - 72, half_width, rng.uniform(44, 58), rng.uniform(2, 3))
    cheek_line = rng.uniform(78, 84) - rng.uniform(-0.002, 0.012) * _X**2
    lips = _measure_superellipse(_X, _Y - 93, rng.uniform(11, 17), rng.uniform(2.5, 6), 2)
    shape = np.minimum(np.minimum(jaw, _Y - cheek_line) / rng.uniform(1, 7), -lips)
    if rng.random() < 0.8:
        base_colour = (15 + 110 * rng.random() ** 2) * rng.uniform(0.65, 0.95) ** np.arange(3)
    else:
        base_colour = np.full(3, rng.uniform(100, 215))
    colour = _sample_texture(rng, base_colour, rng.uniform(0, 0.15))
    colour *= 1 + rng.uniform(0, 0.3) * _sample_noise(rng, 110)[..., None]
    return Design([_fill_shape(shape, colour, min(rng.uniform(0.65, 1.15), 1))])


DESIGN_GENERATORS: dict[str, Callable[[Generator], Design]] = {
    "glasses": generate_glasses,
    "cap": generate_cap,
    "headscarf": generate_headscarf,
    "beard": generate_beard,
    "sunglasses": generate_sunglasses,
    "mask": generate_mask,
}


def _sample_spectacles(rng: Generator, min_half_height: float) -> tuple[Array, Array]:
    """Return the shapes of two lenses, and of their frame."""
    half_width = rng.uniform(11.5, 17.5)
    half_height = rng.uniform(min_half_height, 14)
    centre_x = max(rng.uniform(17.5, 20), half_width + 1)
    centre_y = rng.uniform(51, 53) + rng.uniform(0, 0.25) * half_height
    y = _Y - centre_y - rng.uniform(-0.1, 0.15) * (_X - centre_x)
    lenses = _measure_superellipse(_X - centre_x, y, half_width, half_height, rng.uniform(2, 5))
    half_thickness = rng.uniform(0.2, 1.9)
    rim = half_thickness - abs(lenses)
    if rng.random() < 0.15:  # half-rimless
        rim = np.minimum(rim, -y)
    bar = half_thickness - abs(_Y - centre_y + rng.uniform(0.1, 0.6) * half_height)
    bridge_and_arms = np.minimum(np.minimum(bar, -lenses), rng.uniform(40, 48) - _X)
    return lenses, np.maximum(rim, bridge_and_arms)


def _measure_superellipse(
    x: Array, y: Array, half_width: float, half_height: float, exponent: float
) -> Array:
    """Return the approximate signed distance from a superellipse that is centred on the origin."""
    radius = (abs(x / half_width) ** exponent + abs(y / half_height) ** exponent) ** (1 / exponent)
    distance: Array = (1 - radius) * min(half_width, half_height)
    return distance


def _fill_shape(shape: Array, colour: Array, opacity: float = 1) -> tuple[Array, Array]:
    return (opacity * (shape + 0.5).clip(0, 1)).astype(np.float32), colour.astype(np.float32)


def _sample_frame_colour(rng: Generator) -> Array:
    colour = rng.uniform(5, 40) if rng.random() < 0.65 else _sample_fabric_colour(rng)
    return _sample_texture(rng, colour, 0.15)


def _sample_fabric_colour(rng: Generator) -> Array:
    colour: Array = (12 + 220 * rng.random() ** 2) * rng.lognormal(0, rng.uniform(0, 0.7), 3)
    return colour.clip(0, 245)


def _sample_texture(rng: Generator, colour: Array | float, contrast: float) -> Array:
    """Return a canvas of `colour`, with smooth shading whose relative deviation is `contrast`."""
    shading = 1 + contrast * _sample_noise(rng, int(rng.integers(4, 16)))
    return cv2.merge([shading * float(value) for value in np.broadcast_to(colour, 3)])


def _sample_noise(rng: Generator, cell_count: int) -> Array:
    cells = rng.standard_normal((cell_count, cell_count), np.float32)
    return cv2.resize(cells, (_CANVAS_SIZE, _CANVAS_SIZE))
