"""Bona fide heads, print attacks and screen attacks under the illuminators. Lengths are in mm."""

from dataclasses import dataclass, replace
from typing import Protocol

import cv2
import numpy as np

from lensfr.arrays import Array, Image
from lensfr.device.camera.illumination import DutyCycles
from lensfr.device.faces.alignment import FACE_SIZE, estimate_alignment, transform_points
from lensfr.device.faces.depth_prior import ALIGNED_CROP_WIDTH_MM, compute_face_depth
from lensfr.device.imaging.tone import decode_gamma, encode_gamma
from lensfr.device.simulation.optics.scene import Scene

# Each illuminator's offset from the sensor, which subtends 10° from a face at 400 mm.
ILLUMINATOR_OFFSET_MM = 70.0
AMBIENT_FRACTION = 0.25  # the fraction of the light that does not come from the illuminators

_HEAD_RADII_MM = 88.0, 125.0  # semi-axes of an ellipse centred on the eyes
_NECK_RADIUS_MM = 60.0
_SHOULDER_DROP_MM = 140.0  # from the eyes down to the shoulders
_SHOULDER_SLOPE = 3.0  # mm outwards for each mm downwards


class Presentation(Protocol):
    def illuminate_scene(self, scene: Scene, duty_cycles: DutyCycles) -> Scene:
        """Return `scene` with the geometry and shading of this presentation."""


@dataclass(frozen=True, eq=False)
class Head:
    landmarks: Array  # in photo coordinates
    ambient: float = AMBIENT_FRACTION

    def compute_height_map(self, photo: Image) -> Array:
        return compute_face_depth(*self._compute_face_coordinates(photo))

    def compute_matte(self, photo: Image) -> Array:
        """Return the alpha matte of an average head, neck and shoulders in `photo`."""
        x, y, landmarks = self._compute_face_coordinates(photo)
        x = abs(x - landmarks[:, 0].mean())
        y = y - landmarks[:2, 1].mean()
        head = (1 - np.hypot(x / _HEAD_RADII_MM[0], y / _HEAD_RADII_MM[1])) * _HEAD_RADII_MM[0]
        body = np.minimum(
            _NECK_RADIUS_MM + _SHOULDER_SLOPE * np.maximum(y - _SHOULDER_DROP_MM, 0) - x, y
        )
        return np.asarray(np.clip(np.maximum(head, body) / 3 + 0.5, 0, 1), np.float32)

    def illuminate_scene(self, scene: Scene, duty_cycles: DutyCycles) -> Scene:
        height = self.compute_height_map(scene.photo)
        return replace(
            scene, shading=_compute_shading(scene, height - height.max(), duty_cycles, self.ambient)
        )

    def _compute_face_coordinates(self, photo: Image) -> tuple[Array, Array, Array]:
        """Return each pixel's x and y in mm on the aligned face, and the landmarks in mm."""
        upright = estimate_alignment(self.landmarks) * (ALIGNED_CROP_WIDTH_MM / FACE_SIZE)
        columns, rows = _make_pixel_grid(photo)
        x, y = (a * columns + b * rows + c for a, b, c in upright.astype(np.float32))
        return x, y, transform_points(self.landmarks, upright).astype(np.float32)


@dataclass(frozen=True)
class Print:
    tilt: tuple[float, float] = (0.0, 0.0)  # slopes towards the camera, to the right and downwards
    bend: tuple[float, float] = (0.0, 0.0)  # curvatures in 1/mm; positive bulges like a head
    crease: float = 0.0  # the slope to each side of a fold down the middle
    ambient: float = AMBIENT_FRACTION

    def illuminate_scene(self, scene: Scene, duty_cycles: DutyCycles) -> Scene:
        scene, height = _project_sheet(scene, self.tilt, self.bend)
        height -= self.crease * abs(_make_millimetre_grid(scene)[0])
        return replace(scene, shading=_compute_shading(scene, height, duty_cycles, self.ambient))


@dataclass(frozen=True)
class Screen:
    tilt: tuple[float, float] = (0.0, 0.0)
    glare: float = 0.0  # diffuse reflectance of the glass, relative to white paper

    def illuminate_scene(self, scene: Scene, duty_cycles: DutyCycles) -> Scene:
        """Return the emissive `scene`, in which the illuminators affect only the glare."""
        scene, height = _project_sheet(scene, self.tilt, (0, 0))
        if not self.glare:
            return scene
        radiance = decode_gamma(scene.photo) * (
            1 if scene.shading is None else scene.shading[..., None]
        )
        radiance += (
            self.glare
            * _compute_shading(replace(scene, shading=None), height, duty_cycles, 0)[..., None]
        )
        peak = np.maximum(radiance.max(axis=2), 1e-6)
        return replace(scene, photo=encode_gamma(radiance / peak[..., None]), shading=peak)


def _make_pixel_grid(photo: Image) -> tuple[Array, Array]:
    height, width = photo.shape[:2]
    return np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)[:, None]


def _make_millimetre_grid(scene: Scene) -> list[Array]:
    """Return the x and y of the photo's pixels, in mm from its centre."""
    return [(axis - axis.mean()) * scene.photo_pitch for axis in _make_pixel_grid(scene.photo)]


def _project_sheet(
    scene: Scene, tilt: tuple[float, float], bend: tuple[float, float]
) -> tuple[Scene, Array]:
    """Return `scene` with its photo on a tilted, bent sheet, and the sheet's height map in mm."""
    axes = _make_millimetre_grid(scene)
    axis_parameters = list(zip(axes, tilt, bend, strict=True))
    height = np.add(*(slope * axis - curve * axis**2 / 2 for axis, slope, curve in axis_parameters))
    maps = []
    for axis, slope, curve in axis_parameters:
        projected = axis * (1 - height / scene.distance)
        on_paper = projected * np.hypot(1, slope - curve * projected / 2) / scene.photo_pitch
        maps.append((on_paper + (axis.size - 1) / 2).astype(np.float32))
    shading = scene.shading
    photo: Array = cv2.remap(
        scene.photo, maps[0], maps[1], cv2.INTER_CUBIC, None, cv2.BORDER_REPLICATE
    )
    if shading is not None:
        shading = cv2.remap(shading, maps[0], maps[1], cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    return replace(scene, photo=photo, shading=shading), height


def _compute_shading(scene: Scene, height: Array, duty_cycles: DutyCycles, ambient: float) -> Array:
    """Return the irradiance of a matt surface, relative to both illuminators at half power.

    A photo already shows the shading of frontal light, so only the change from that is added.
    """
    x, y = (
        axis + offset
        for axis, offset in zip(_make_millimetre_grid(scene), scene.offset, strict=True)
    )
    slope_y, slope_x = np.gradient(height, scene.photo_pitch)
    depth = scene.distance - height
    irradiances = []
    for illuminator_x in (-ILLUMINATOR_OFFSET_MM, ILLUMINATOR_OFFSET_MM):
        facing = np.maximum(depth + slope_x * (x - illuminator_x) + slope_y * y, 0.05 * depth)
        squared_distance = (x - illuminator_x) ** 2 + y**2 + depth**2
        irradiances.append(facing * depth / squared_distance**2)  # a bare LED is Lambertian too
    lit_fraction = (duty_cycles.left * irradiances[0] + duty_cycles.right * irradiances[1]) / sum(
        irradiances
    )
    shading: Array = (ambient + (1 - ambient) * 2 * lit_fraction).astype(np.float32)
    return shading if scene.shading is None else shading * scene.shading
