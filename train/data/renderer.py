"""Captures portraits with simulated cameras, and reconstructs them as the device would."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np

from lensfr.arrays import Array, Image
from lensfr.device.faces.alignment import (
    FACE_SIZE,
    compute_scale,
    estimate_alignment,
    transform_points,
    warp_face,
)
from lensfr.device.imaging.off_axis import Direction
from lensfr.device.imaging.reconstruction import Reconstruction
from lensfr.device.imaging.tone import decode_gamma, expose_for_skin
from lensfr.device.recognition.track import MAX_FUSED_FRAMES
from lensfr.device.simulation.optics.scene import Scene, compute_life_size_pitch
from lensfr.device.simulation.presentations import Head
from lensfr.train.data.cache import SHARD_SIZE
from lensfr.train.data.cameras import Rig
from lensfr.train.data.portraits import Portrait

# There are few distances because a camera caches a filter for each. The face's size varies freely.
_DISTANCES_MM = (330.0, 410.0, 540.0)
_LUX_MIN_MODE_MAX = (70.0, 500.0, 2500.0)
_FUSED_FRAME_COUNTS = (1, 1, 1, 3, 6, MAX_FUSED_FRAMES, MAX_FUSED_FRAMES)
_LANDMARK_DEVIATION = 1.0  # template pixels, about the aligner's error on a reconstruction


@dataclass(frozen=True)
class Capture:
    reconstruction: Reconstruction
    photo: Image
    photo_to_reconstruction: Array  # 2 × 3 affine matrix
    landmarks: Array  # in photo coordinates

    def crop_face_pair(self, rng: np.random.Generator) -> tuple[Image, Image]:
        """Return the lensless face and the true one, with the same random alignment error."""
        deviation = _LANDMARK_DEVIATION / compute_scale(estimate_alignment(self.landmarks))
        landmarks = self.landmarks + rng.normal(0, deviation, (5, 2))
        matrix = estimate_alignment(transform_points(landmarks, self.photo_to_reconstruction))
        lensless = self.reconstruction.render_face(matrix, FACE_SIZE)
        true = expose_for_skin(decode_gamma(warp_face(self.photo, estimate_alignment(landmarks))))
        return lensless, true


class Renderer:
    def __init__(
        self, create_rig: Callable[[int], Rig], camera_count: int | None, design_id: str
    ) -> None:
        """`create_rig` builds a camera from its index, and `design_id` identifies that function.

        Without a `camera_count`, every shard of examples has a new camera.
        """
        self.cache_key = design_id, camera_count
        self._get_rig = lru_cache(camera_count or 1)(create_rig)
        self._camera_count = camera_count

    def capture_portrait(
        self, portrait: Portrait, example_index: int, rng: np.random.Generator
    ) -> Capture:
        """Return a reconstruction of `portrait` in a random scene, through the example's camera."""
        if self._camera_count:
            rig = self._get_rig(example_index % self._camera_count)
        else:
            rig = self._get_rig(example_index // SHARD_SIZE)
        photo, landmarks = _augment_portrait(portrait, rng)
        pitch = compute_life_size_pitch(landmarks) * rng.uniform(0.85, 1.15)
        lux = np.exp(rng.triangular(*np.log(_LUX_MIN_MODE_MAX)))
        distance = float(rng.choice(_DISTANCES_MM))
        photo_centre = (np.array(photo.shape[1::-1]) - 1) / 2
        centring_mm = (photo_centre - landmarks.mean(axis=0)) * pitch
        x, y = np.clip(rng.uniform(-30, 30, 2) + centring_mm, -30, 30)
        background = portrait.photo[::-1]
        scene = Scene(photo, background, pitch, distance, (x, y), lux, lux * rng.uniform(0, 1.2))
        scene = _apply_scene_conditions(scene, Head(landmarks), rig.off_axis_direction, rng)

        calibration = rig.deconvolver.calibration
        frame_count = rng.choice(_FUSED_FRAME_COUNTS)
        planes = rig.camera.capture_binned(scene, calibration.binning, rng, frame_count)
        if rng.random() < 0.15:  # a black level that is set too high clips the faint signal
            planes -= planes.max(axis=(1, 2), keepdims=True) * rng.uniform(0, 0.06)
            np.maximum(planes, 0, out=planes)
        matrix = rig.compute_photo_transform(scene)
        return Capture(rig.deconvolver.reconstruct_planes(planes), photo, matrix, landmarks)


def _apply_scene_conditions(
    scene: Scene, head: Head, direction: Direction, rng: np.random.Generator
) -> Scene:
    """Randomly move the face off axis or further away, and add motion blur and a backlight."""
    if rng.random() < 0.35:
        offset = direction[0] * scene.distance, direction[1] * scene.distance
        scene = replace(scene, offset=offset)
    if rng.random() < 0.12:
        scene = replace(scene, photo_pitch=scene.photo_pitch * rng.uniform(0.7, 0.9))
    if rng.random() < 0.3:
        x, y = rng.normal(0, 4, 2)
        scene = replace(scene, motion=(x, y))
    if rng.random() < 0.5:
        background_lux = scene.background_lux
        if rng.random() < 0.35:
            background_lux *= rng.uniform(2, 12)
        scene = replace(
            scene, outline=head.compute_matte(scene.photo), background_lux=background_lux
        )
    if rng.random() < 0.15:  # strong backlight is the condition in which recognition is weakest
        background_lux = scene.lux * rng.uniform(4, 14)
        scene = replace(
            scene, outline=head.compute_matte(scene.photo), background_lux=background_lux
        )
    return scene


def _augment_portrait(portrait: Portrait, rng: np.random.Generator) -> tuple[Image, Array]:
    """Return the photo with a random tint and margin round the face, and its new landmarks."""
    face_width = FACE_SIZE / compute_scale(estimate_alignment(portrait.landmarks))
    height, width = portrait.photo.shape[:2]
    centre = portrait.landmarks.mean(axis=0)
    half_size = face_width * rng.uniform(0.8, 1.3)
    # A tight crop is padded, so that it contains the aligned square.
    edge_distance = min(*centre, width - centre[0], height - centre[1])
    border = int(max(0, 0.72 * face_width - edge_distance))
    photo: Array = cv2.copyMakeBorder(
        portrait.photo, border, border, border, border, cv2.BORDER_REPLICATE
    )
    left, top = np.maximum(centre + border - half_size, 0).astype(int)
    right, bottom = (centre + border + half_size).astype(int)
    gains = rng.uniform(0.85, 1.1) * np.exp(rng.normal(0, 0.04, 3))
    photo = cv2.transform(photo[top:bottom, left:right], np.diag(gains))
    return np.asarray(photo, np.uint8), portrait.landmarks + border - [left, top]
