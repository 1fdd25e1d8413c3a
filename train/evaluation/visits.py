"""Simulates a visit of several frames by the person in a photo."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lensfr.arrays import Array, Image
from lensfr.device.camera.frame import FRAME_RATE
from lensfr.device.faces.aligner import refine_alignment
from lensfr.device.faces.alignment import transform_points
from lensfr.device.faces.photo import crop_for_aligner, generate_search_images
from lensfr.device.recognition.observation import FaceObservation
from lensfr.device.recognition.pipeline import Pipeline
from lensfr.device.recognition.tracker import SearchMode, Tracker, TrackingResult
from lensfr.device.simulation.movement import generate_drifting_scenes
from lensfr.device.simulation.optics.camera import SimulatedCamera
from lensfr.device.simulation.optics.reference import LUX, sample_reference_scene
from lensfr.device.simulation.optics.scene import Scene, compute_life_size_pitch
from lensfr.device.simulation.presentations import Head


@dataclass(frozen=True)
class VisitConditions:
    """The defaults, and a value of None, are those of the reference scene."""

    lux: float = LUX
    degrees: float = 0.0  # elevation above the optical axis
    movement: float = 1.0  # mm a frame
    backlight: float | None = None  # lux on the background
    distance: float | None = None  # mm


def find_subject_landmarks(pipeline: Pipeline, photo: Image) -> Array | None:
    """Return the landmarks of the face nearest the photo's centre, which datasets label."""
    preview, preview_to_photo = next(generate_search_images(photo))
    crop = partial(crop_for_aligner, photo)
    faces = []
    for detection in pipeline.detector.detect_faces(preview):
        if refined := refine_alignment(
            pipeline.aligner, crop, transform_points(detection.landmarks, preview_to_photo)
        ):
            faces.append(refined.landmarks)
    centre = np.array(photo.shape[1::-1]) / 2
    return min(faces, key=lambda face: abs(face.mean(axis=0) - centre).sum(), default=None)


def generate_visit_scenes(
    photo: Image, landmarks: Array, conditions: VisitConditions, rng: np.random.Generator
) -> Iterator[Scene]:
    """Return each frame's scene: the head and shoulders at life size, in random motion."""
    scene = sample_reference_scene(
        photo, compute_life_size_pitch(landmarks), photo[::-1], rng, conditions.lux
    )
    distance = conditions.distance or scene.distance
    x, y = scene.offset
    if conditions.degrees:
        y = -distance * np.tan(np.radians(conditions.degrees))
    scene = replace(
        scene,
        distance=distance,
        offset=(x, y),
        background_lux=conditions.backlight or scene.background_lux,
        outline=Head(landmarks).compute_matte(photo),
    )
    return generate_drifting_scenes(scene, conditions.movement, rng)


def track_scene(
    camera: SimulatedCamera,
    tracker: Tracker,
    scene: Scene,
    frame_index: int,
    rng: np.random.Generator,
    search: SearchMode = "usual",
) -> TrackingResult:
    """Capture one frame and pass it to `tracker`. Simulating it already binned is much faster."""
    planes = camera.capture_binned(scene, tracker.deconvolver.calibration.binning, rng)
    reconstruction = tracker.deconvolver.reconstruct_planes(planes)
    return tracker.process_reconstruction(reconstruction, frame_index / FRAME_RATE, search=search)


def capture_fused_face(
    camera: SimulatedCamera,
    tracker: Tracker,
    scenes: Iterator[Scene],
    frame_count: int,
    rng: np.random.Generator,
) -> FaceObservation:
    """Return the fusion of `frame_count` frames, as for one sample of a guided enrolment."""
    results = [
        track_scene(camera, tracker, next(scenes), index, rng) for index in range(frame_count)
    ]
    return fuse_last_track(tracker, results)


def fuse_last_track(tracker: Tracker, results: list[TrackingResult]) -> FaceObservation:
    """Return the fusion of the last track in `results`, which has no face if there is none."""
    track = next((result.track for result in reversed(results) if result.track), None)
    return tracker.fuse_frames(track.frames) if track else FaceObservation(None)
