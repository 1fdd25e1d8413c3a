"""The simulated rig: a calibrated camera, two illuminators, and the subject in front of them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import cv2
import numpy as np

from lensfr.arrays import Array, Image
from lensfr.device.camera.frame import Frame
from lensfr.device.camera.illumination import LEFT, DutyCycles
from lensfr.device.faces.detection import Detector
from lensfr.device.faces.localisation import locate_face_in_photo
from lensfr.device.inference.registry import ModelRegistry
from lensfr.device.simulation.movement import generate_drifting_scenes
from lensfr.device.simulation.optics.reference import build_named_camera, calibrate_simulated_camera
from lensfr.device.simulation.optics.scene import Scene, compute_life_size_pitch
from lensfr.device.simulation.presentations import (
    AMBIENT_FRACTION,
    Head,
    Presentation,
    Print,
    Screen,
)

PresentationType = Literal["head", "print", "screen"]

_VISIBLE_SIDE_MM = 400  # a photo is cropped to this square, at 1 mm a pixel
_ROOM_COLOURS = np.array(
    [[[170, 175, 185], [120, 125, 120]], [[110, 95, 80], [140, 130, 115]]], np.uint8
)
# The illuminators' maximum illuminance on the face. Any further light counts as ambient.
_MAX_ILLUMINATOR_LUX = 500.0


@dataclass(frozen=True)
class Conditions:
    mask: str = "designed"
    distance: float = 400.0  # mm
    height: float = 0.0  # mm that the face is above the camera
    movement: float = 1.0  # mm a frame
    lux: float = 500.0  # on the face, from the illuminators and the room
    ambient: float = 0.0  # lux of daylight on the face, in addition to `lux`
    # Lux on the background. None is an indoor wall, at 40% of the light on the face.
    backlight: float | None = None

    @property
    def ambient_fraction(self) -> float:
        """The fraction of the light on the face that does not come from the illuminators."""
        illuminator_lux = min((1 - AMBIENT_FRACTION) * self.lux, _MAX_ILLUMINATOR_LUX)
        return 1 - illuminator_lux / (self.lux + self.ambient)


@dataclass(frozen=True, eq=False)
class Subject:
    """A photo's largest face at life size, presented as a head, a print or a screen."""

    photo: Image
    presentation: Presentation
    outline: Array | None = None


class SimulatedRig:
    """Acts as both the frame source and the illuminators of a simulated door."""

    description = "simulated"
    is_recorded = False
    dims = True

    def __init__(self, models: ModelRegistry, conditions: Conditions) -> None:
        """Build the camera, and calibrate it from a simulated point source."""
        self.subject: Subject | None = None
        self.extra_distance_mm = 0.0  # mm added to the distance in `conditions`
        self._detector = Detector(models.load_network("detector"))
        self._aligner = models.load_network("aligner")
        self._conditions = conditions
        self._rng = np.random.default_rng(0)
        self._camera = build_named_camera(conditions.mask)
        self._duty_cycles = LEFT
        self.calibration, self.measurement = calibrate_simulated_camera(self._camera, self._rng)
        self._scenes = self._generate_empty_scenes()

    def create_subject(self, photo: Image, presentation_type: PresentationType = "head") -> Subject:
        cropped_photo, landmarks = self._crop_at_life_size(photo)
        if presentation_type == "screen":
            return Subject(cropped_photo, Screen())
        if presentation_type == "print" or landmarks is None:
            return Subject(
                cropped_photo, Print(bend=(1 / 400, 0), ambient=self._conditions.ambient_fraction)
            )
        head = Head(landmarks, self._conditions.ambient_fraction)
        return Subject(cropped_photo, head, head.compute_matte(cropped_photo))

    def light(self, power: DutyCycles) -> None:
        self._duty_cycles = power

    def capture_frame(self, hold_exposure: bool = False, fast: bool = False) -> Frame:
        scene = next(self._scenes)
        if subject := self.subject:
            distance = scene.distance + self.extra_distance_mm
            scene = replace(scene, photo=subject.photo, outline=subject.outline, distance=distance)
            scene = subject.presentation.illuminate_scene(scene, self._duty_cycles)
        return self._camera.capture_frame(scene, self._rng)

    def _generate_empty_scenes(self) -> Iterator[Scene]:
        conditions = self._conditions
        lux = conditions.lux + conditions.ambient
        offset = (0.0, -conditions.height)
        background_lux = 0.4 * lux if conditions.backlight is None else conditions.backlight
        empty = Scene(
            _ROOM_COLOURS[:1, :1],
            _ROOM_COLOURS,
            1.0,
            conditions.distance,
            offset,
            lux,
            background_lux,
        )
        return generate_drifting_scenes(empty, conditions.movement, self._rng)

    def _crop_at_life_size(self, photo: Image) -> tuple[Image, Array | None]:
        """Return the region round the face at 1 mm a pixel, and the landmarks in that region."""
        pitch = _VISIBLE_SIDE_MM / min(photo.shape[:2])
        centre = np.array(photo.shape[1::-1]) / 2
        face = locate_face_in_photo(self._detector, self._aligner, photo).face
        landmarks = face.landmarks if face else None
        if landmarks is not None:
            pitch = compute_life_size_pitch(landmarks)
            centre = landmarks.mean(axis=0)
        half_side = _VISIBLE_SIDE_MM / 2 / pitch
        (left, top), (right, bottom) = np.maximum(
            [centre - half_side, centre + half_side], 0
        ).astype(int)
        region = photo[top : bottom + 1, left : right + 1]
        size = max(2, round(region.shape[1] * pitch)), max(2, round(region.shape[0] * pitch))
        cropped_photo: Array = cv2.resize(
            region, size, interpolation=cv2.INTER_AREA if pitch < 1 else cv2.INTER_CUBIC
        )
        return cropped_photo, None if landmarks is None else (landmarks - [left, top]) * pitch
