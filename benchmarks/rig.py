"""A benchmark rig: a simulated camera, the real tracker and policy, and a temporary gallery."""

import random
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import numpy as np

from lensfr.arrays import Image
from lensfr.device.audit.event import Event
from lensfr.device.camera.frame import FRAME_RATE
from lensfr.device.camera.illumination import FrameIllumination, IlluminatorState
from lensfr.device.decision.authoriser import Authoriser
from lensfr.device.decision.observation import FrameObservation, create_observation
from lensfr.device.decision.policy import ABSENCE_TIMEOUT_SECONDS, AccessPolicy
from lensfr.device.enrolment.enrol import enrol_faces
from lensfr.device.enrolment.guided import SampleCollector
from lensfr.device.faces.face import Face
from lensfr.device.faces.photo import read_photo
from lensfr.device.gallery.repository import GalleryRepository
from lensfr.device.imaging.deconvolution import Deconvolver
from lensfr.device.inference.registry import ModelRegistry
from lensfr.device.liveness.challenge import ChallengeGenerator
from lensfr.device.liveness.detector import EVIDENCE_BITS_PER_CHANGE
from lensfr.device.recognition.pipeline import Pipeline
from lensfr.device.recognition.system import RecognitionSystem
from lensfr.device.recognition.tracker import SearchMode, Tracker, TrackingResult
from lensfr.device.simulation.optics.reference import (
    build_named_camera,
    calibrate_simulated_camera,
    sample_reference_scene,
)
from lensfr.device.simulation.optics.scene import Scene
from lensfr.device.simulation.presentations import Presentation
from lensfr.device.storage.config import DEFAULT_LIGHT_CHANGES, MatchSettings
from lensfr.device.storage.home import Home
from lensfr.errors import FrameError, GalleryError
from lensfr.train.evaluation.visits import (
    VisitConditions,
    find_subject_landmarks,
    generate_visit_scenes,
    track_scene,
)

DEFAULT_EVIDENCE_BITS = DEFAULT_LIGHT_CHANGES * EVIDENCE_BITS_PER_CHANGE
_MAX_BRIGHTNESS_DRIFT = 0.015  # initial change in log brightness per frame
_BRIGHTNESS_DRIFT_SIGMA = 0.002  # random change in that rate per frame
_MAX_VISIT_FRAMES = 120
_POSE_FRAMES = 6


@contextmanager
def open_empty_gallery(pipeline: Pipeline) -> Iterator[RecognitionSystem]:
    """Yield a `Recognition` on an empty temporary gallery, with the default settings."""
    with (
        tempfile.TemporaryDirectory() as directory,
        GalleryRepository(Path(directory, "gallery.db")) as gallery,
    ):
        yield RecognitionSystem(pipeline, gallery, MatchSettings())


def enrol_daily_faces(gallery: RecognitionSystem, name: str, faces: Iterable[Face]) -> None:
    """Enrol each of `faces` separately, as on different days. The gallery may refuse any."""
    for face in faces:
        with suppress(FrameError, GalleryError):
            enrol_faces(gallery, name, [face])


def create_policy(gallery: RecognitionSystem, bits: float | None) -> AccessPolicy:
    """Return a new policy for one visit, so that earlier failures cause no lockout."""
    return AccessPolicy(gallery.thresholds, gallery.matcher, bits, Authoriser(lambda: None))


def run_until_decision(policy: AccessPolicy, observations: Iterable[FrameObservation]) -> Event:
    """Process `observations` until `policy` decides, and return the decision's event."""
    for observation in observations:
        if decisions := policy.process_observation(observation):
            return decisions[-1].to_event()
    decisions = policy.end_recording()
    return decisions[0].to_event() if decisions else Event("denied", reason="no_face")


class BenchmarkRig:
    def __init__(self, home: Home, mask: str = "designed") -> None:
        self.rng = np.random.default_rng(0)
        self.camera = build_named_camera(mask)
        calibration, _ = calibrate_simulated_camera(self.camera, self.rng)
        self.deconvolver = Deconvolver(calibration)
        self.pipeline = Pipeline.from_registry(ModelRegistry(home.models))
        self.tracker = Tracker(self.pipeline, self.deconvolver)
        self.challenge_rng = random.Random(0)
        self.frame_index = 0

    def make_scene(self, photo: Image, pitch: float = 1.0) -> Scene:
        """Return a scene with the whole of `photo` on a flat card."""
        return sample_reference_scene(photo, pitch, photo[::-1], self.rng)

    def jitter_scene(self, scene: Scene, sigma: float = 2.0) -> Scene:
        x, y = scene.offset + self.rng.normal(0, sigma, 2)
        return replace(scene, offset=(x, y))

    def start_visit(self) -> None:
        self.frame_index += round(ABSENCE_TIMEOUT_SECONDS * FRAME_RATE)

    def track_frame(self, scene: Scene, search: SearchMode = "usual") -> TrackingResult:
        self.frame_index += 1
        return track_scene(self.camera, self.tracker, scene, self.frame_index, self.rng, search)

    def observe_scene(
        self, scene: Scene, setting: IlluminatorState, search: SearchMode = "usual"
    ) -> FrameObservation:
        return create_observation(
            self.tracker, self.track_frame(scene, search), FrameIllumination.from_state(setting)
        )

    def enrol_subject(
        self, gallery: RecognitionSystem, person: Path, conditions: VisitConditions
    ) -> None:
        """Run a guided enrolment on the neutral photos in the London subject's directory."""

        def generate_frames() -> Iterator[TrackingResult]:
            for pose in cycle(("front", "left_3quarter", "right_3quarter", "front", "front")):
                self.frame_index += 4 * FRAME_RATE
                photo = read_photo(person / f"neutral_{pose}.jpg")
                landmarks = find_subject_landmarks(self.pipeline, photo)
                scenes = generate_visit_scenes(photo, landmarks, conditions, self.rng)
                yield from (self.track_frame(next(scenes)) for _ in range(_POSE_FRAMES))

        enrol_faces(
            gallery,
            person.name,
            SampleCollector(self.tracker).collect_faces(generate_frames(), lambda _: None),
        )

    def simulate_visit(
        self,
        gallery: RecognitionSystem,
        scenes: Iterator[Scene],
        presentation: Presentation,
        dims: bool = True,
    ) -> tuple[Event, int]:
        """Simulate a visit with the liveness challenge, and return its event and frame count."""
        policy = create_policy(gallery, DEFAULT_EVIDENCE_BITS)
        brightness_factors = self.generate_brightness_factors()

        def observe_frame(setting: IlluminatorState) -> FrameObservation:
            scene = presentation.illuminate_scene(next(scenes), setting.duty_cycles)
            scene = replace(scene, lux=scene.lux * next(brightness_factors))
            return self.observe_scene(
                scene, setting, "quick" if policy.needs_challenge else "usual"
            )

        self.start_visit()
        return self.run_challenge(policy, observe_frame, dims)

    def generate_brightness_factors(self) -> Iterator[float]:
        """Yield a slowly drifting brightness factor for each frame, as from a moving head."""
        level = 0.0
        speed = self.rng.uniform(-_MAX_BRIGHTNESS_DRIFT, _MAX_BRIGHTNESS_DRIFT)
        while True:
            yield np.exp(level)
            speed += self.rng.normal(0, _BRIGHTNESS_DRIFT_SIGMA) - 0.02 * level - 0.1 * speed
            level += speed

    def run_challenge(
        self,
        policy: AccessPolicy,
        observe_frame: Callable[[IlluminatorState], FrameObservation],
        dims: bool = True,
        max_frame_count: int = _MAX_VISIT_FRAMES,
    ) -> tuple[Event, int]:
        """Run the liveness challenge until `policy` decides. Return the event and frame count.

        As on a real camera, the illuminators respond to the policy one frame late.
        """
        generator = ChallengeGenerator(dims, self.challenge_rng)
        frame_index = 0

        def generate_observations() -> Iterator[FrameObservation]:
            nonlocal frame_index
            for frame_index in range(max_frame_count):
                observation = observe_frame(generator.state)
                now = frame_index / FRAME_RATE
                generator.advance_state(policy.needs_challenge, now)
                challenge_frame = observation.challenge_frame and replace(
                    observation.challenge_frame, time=now
                )
                yield replace(observation, time=now, challenge_frame=challenge_frame)

        return run_until_decision(policy, generate_observations()), frame_index + 1


def list_split_subjects(directory: Path, lower: bool = False) -> list[Path]:
    """Return the subjects' directories in the test split, or with `lower` in the tuning split."""
    subjects = sorted(path for path in directory.iterdir() if path.is_dir())
    return subjects[: len(subjects) // 2] if lower else subjects[len(subjects) // 2 :]
