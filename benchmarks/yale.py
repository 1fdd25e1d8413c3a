"""Simulated heads with the shading of real faces, from Yale B's images lit from ±10° azimuth."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from lensfr.arrays import Array
from lensfr.device.camera.illumination import DutyCycles
from lensfr.device.faces.alignment import estimate_alignment
from lensfr.device.faces.detection import Detector
from lensfr.device.faces.photo import find_landmarks, read_photo
from lensfr.device.simulation.optics.scene import Scene
from lensfr.device.simulation.presentations import AMBIENT_FRACTION

_BORDER_PIXELS = 70  # Yale B's crops are too tight for the detector


@dataclass(frozen=True, eq=False)
class YaleFace:
    left_fraction: Array  # left / (left + right) intensity, at each pixel
    landmarks: Array


@dataclass(frozen=True, eq=False)
class YaleHead:
    """Applies the shading of one Yale B subject to any photo."""

    face: YaleFace
    landmarks: Array  # in the photo
    ambient: float = AMBIENT_FRACTION

    def illuminate_scene(self, scene: Scene, duty_cycles: DutyCycles) -> Scene:
        aligned = np.vstack([estimate_alignment(self.face.landmarks), [0, 0, 1]])
        to_photo = cv2.invertAffineTransform(estimate_alignment(self.landmarks)) @ aligned
        size = scene.photo.shape[1::-1]
        left = cv2.warpAffine(
            self.face.left_fraction, to_photo, size, borderMode=cv2.BORDER_REPLICATE
        )
        fraction = duty_cycles.left * left + duty_cycles.right * (1 - left)
        return replace(scene, shading=self.ambient + (1 - self.ambient) * 2 * fraction)


def read_faces(people: list[Path], detector: Detector) -> list[YaleFace]:
    """Return the shading of each subject in `people` who has all three images.

    Pixel values are treated as linear, which can only underestimate the shading.
    """
    faces = []
    for person in people:
        paths = [person / f"azimuth{angle}.png" for angle in ("+010", "-010", "+000")]
        if all(path.exists() for path in paths):
            *sides, front = map(read_photo, paths)
            left, right = (
                cv2.GaussianBlur(photo[..., 0] + np.float32(1), (0, 0), 1.5) for photo in sides
            )
            left = left / left.mean()
            right = right / right.mean()
            padded: Array = np.pad(
                front, [(_BORDER_PIXELS, _BORDER_PIXELS)] * 2 + [(0, 0)], constant_values=40
            )
            small: Array = cv2.resize(padded, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
            if (landmarks := find_landmarks(detector, small)) is not None:
                faces.append(YaleFace(left / (left + right), 2 * landmarks + 0.5 - _BORDER_PIXELS))
    return faces
