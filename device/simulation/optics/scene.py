"""The scene in front of the simulated camera."""

from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np

from lensfr.arrays import Array, Floats, Image
from lensfr.device.faces.alignment import (
    FACE_SIZE,
    compute_scale,
    estimate_alignment,
    transform_points,
)
from lensfr.device.faces.depth_prior import ALIGNED_CROP_WIDTH_MM
from lensfr.device.imaging.tone import decode_gamma

BACKGROUND_DISTANCE = 2000.0
_WHITE_REFLECTANCE = 0.8


@dataclass(frozen=True)
class Scene:
    """A flat photo in front of a far, blurred background that fills the field."""

    photo: Image
    background: Image
    photo_pitch: float = 1.5  # mm per photo pixel
    distance: float = 400.0
    offset: tuple[float, float] = (0.0, 0.0)  # mm right and down from the optical axis
    lux: float = 500.0
    background_lux: float = 200.0
    shading: Array | None = None  # multiplies the light on each of the photo's pixels
    outline: Array | None = None  # the alpha matte of the photo
    motion: tuple[float, float] = (0.0, 0.0)  # how far the photo moves during the exposure
    roll: float = 0.0  # radians clockwise

    def compute_grid_transform(self, pitch: float, centre: tuple[float, float]) -> Array:
        """Return the affine map from photo pixels to a grid of tangents, `pitch` apart."""
        height, width = self.photo.shape[:2]
        scale = self.photo_pitch / self.distance / pitch
        middle = (width - 1) / 2, (height - 1) / 2
        matrix: Array = cv2.getRotationMatrix2D(middle, -np.degrees(self.roll), scale)
        matrix[:, 2] += np.array(self.offset) / self.distance / pitch + centre - middle
        return matrix

    def render_foreground(self, shape: tuple[int, int], placement: Array) -> list[Array]:
        """Return the R, G and B planes of the photo's luminance, in lux a steradian."""
        linear: Array = decode_gamma(self.photo) * np.float32(_WHITE_REFLECTANCE * self.lux / np.pi)
        if self.shading is not None:
            linear *= self.shading[..., None]
        if self.outline is not None:
            linear *= self.outline[..., None]
        if any(self.motion):
            linear = cv2.filter2D(
                linear, -1, _make_motion_kernel(np.array(self.motion) / self.photo_pitch)
            )
        if (scale := compute_scale(placement)) < 1:
            linear = cv2.GaussianBlur(linear, (0, 0), 0.4 * (scale**-2 - 1) ** 0.5)
        # Resampling is the slow part, so it is kept to where the photo lies.
        edges = ((-2, side + 1) for side in linear.shape[1::-1])
        corners = transform_points(np.array(list(product(*edges))), placement)
        box = np.clip([corners.min(axis=0), corners.max(axis=0)], 0, shape[::-1])
        (left, top), (right, bottom) = box.astype(int)
        planes = [np.zeros(shape, np.float32) for _ in range(3)]
        if right > left and bottom > top:
            shifted = placement - [[0, 0, left], [0, 0, top]]
            region = cv2.warpAffine(
                linear, shifted, (right - left, bottom - top), flags=cv2.INTER_CUBIC
            )
            for plane, colour in zip(planes, cv2.split(region), strict=True):
                plane[top:bottom, left:right] = colour
        return planes

    def render_background(self, shape: tuple[int, int], placement: Array) -> Floats:
        """Return the background's luminance as RGB × `shape`, occluded by the photo."""
        small = decode_gamma(cv2.resize(self.background, (64, 48)))
        blurred: Array = cv2.GaussianBlur(small, (0, 0), 1)
        blurred *= _WHITE_REFLECTANCE * self.background_lux / np.pi
        luminance: Floats = np.stack(
            [cv2.resize(plane, shape[::-1]) for plane in cv2.split(blurred)]
        )
        if self.outline is not None or self.roll:
            opaque = np.ones(self.photo.shape[:2], np.float32)
            outline = opaque if self.outline is None else self.outline
            matte = cv2.GaussianBlur(outline, (0, 0), 0.4 / min(compute_scale(placement), 1))
            luminance *= 1 - cv2.warpAffine(matte, placement, shape[::-1])
            return luminance
        height, width = self.photo.shape[:2]
        left, top = placement @ [-0.5, -0.5, 1]
        right, bottom = placement @ [width - 0.5, height - 0.5, 1]
        luminance *= 1 - np.outer(
            _compute_coverage(shape[0], top, bottom), _compute_coverage(shape[1], left, right)
        )
        return luminance


def compute_life_size_pitch(landmarks: Array) -> float:
    """Return the mm per photo pixel at which the face with `landmarks` is life size."""
    return ALIGNED_CROP_WIDTH_MM * compute_scale(estimate_alignment(landmarks)) / FACE_SIZE


def _make_motion_kernel(displacement: Array) -> Floats:
    """Return the blur kernel of a uniform movement by `displacement` (x, y) pixels."""
    radius = int(abs(displacement).max() / 2) + 1
    points = np.linspace(-0.5, 0.5, 8 * radius)[:, None] * displacement
    across, down = (
        np.maximum(1 - abs(axis[:, None] - np.arange(-radius, radius + 1)), 0) for axis in points.T
    )
    return np.asarray(down.T @ across / len(points), np.float32)


def _compute_coverage(count: int, start: float, end: float) -> Array:
    """Return the fraction of each of `count` unit cells that lies between `start` and `end`."""
    centres = np.arange(count, dtype=np.float32)
    overlap: Array = np.minimum(centres + 0.5, end) - np.maximum(centres - 0.5, start)
    return overlap.clip(0, 1)
