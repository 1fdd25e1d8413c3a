"""Guides a person through enrolment at the camera, and collects samples in different poses."""

from collections import Counter
from collections.abc import Callable, Iterable

import numpy as np

from lensfr.arrays import Array, Floats
from lensfr.device.faces.alignment import compute_scale, estimate_alignment, transform_points
from lensfr.device.faces.face import Face
from lensfr.device.recognition.observation import FaceObservation
from lensfr.device.recognition.track import Track
from lensfr.device.recognition.tracker import Tracker, TrackingResult
from lensfr.errors import GalleryError

PROMPTS = (
    "Look straight at the camera",
    "Turn your head a little to the left",
    "Turn your head a little to the right",
    "Smile",
    "Move a little closer",
)
_SECOND_FACE_MESSAGE = "more than one face is in view: have everyone else step away, and try again"
_MIN_SAMPLE_COUNT = 3
_MIN_FRAMES_PER_SAMPLE = 3
_FAULTY_FRAME_LIMIT = 3  # one frame may be a false detection, but this many end the enrolment
_RETRY_INTERVAL_SECONDS = 0.25  # the delay after a rejected sample
_SAMPLE_INTERVAL_SECONDS = 0.6
_PROMPT_TIMEOUT_SECONDS = 4.0  # after this, a sample in an earlier pose is accepted too
_ENROLMENT_TIMEOUT_SECONDS = 45.0
_MIN_POSE_CHANGE_PIXELS = 1.5  # mean displacement of the aligned landmarks
_MIN_LOG_SCALE_CHANGE = 0.1


class SampleCollector:
    """Takes tracked frames, and collects one face sample for each of `PROMPTS`."""

    def __init__(self, tracker: Tracker) -> None:
        self.faces: list[Face] = []
        self.advice: str | None = None  # what prevents the next sample from being taken
        self.is_finished = False
        self._tracker = tracker
        self._pipeline = tracker.pipeline
        # Advice about a rejected sample is shown until the next attempt.
        self._is_advice_on_sample = False
        self._landmarks: list[Array] = []
        self._embeddings: list[Floats] = []
        self._start_time: float | None = None
        self._last_sample_time = -np.inf
        self._last_attempt_time = -np.inf
        self._last_second_face_time = -np.inf
        self._fault_counts = Counter[str]()

    @property
    def step(self) -> int:
        """The index of the current prompt."""
        return min(len(self.faces), len(PROMPTS) - 1)

    @property
    def guidance(self) -> str:
        """The advice if there is any, or else the current prompt."""
        progress = f" (pose {self.step + 1} of {len(PROMPTS)})" if self.faces else ""
        return self.advice or PROMPTS[self.step] + progress

    def add_frame(self, tracking_result: TrackingResult) -> None:
        """Process one frame. Raise `GalleryError` if continuing could store the wrong face."""
        observation, track, now = tracking_result
        if self._start_time is None:
            self._start_time = now
        if observation.has_second_face:
            self._last_second_face_time = now
            self._count_fault(_SECOND_FACE_MESSAGE)
        elif track and observation.landmarks is not None:
            self._attempt_sample(track, observation.landmarks, now)
        elif not (observation.face or self.faces) and (
            message := self._check_rotation(observation)
        ):
            self._count_fault(message)
        else:
            self._set_advice(
                observation.quality_problem or "stand about 40 cm in front of the camera"
            )
        has_timed_out = now - self._start_time > _ENROLMENT_TIMEOUT_SECONDS
        self.is_finished = len(self.faces) == len(PROMPTS) or has_timed_out

    def collect_faces(
        self, tracking_results: Iterable[TrackingResult], show_guidance: Callable[[str], None]
    ) -> list[Face]:
        """Process frames until the enrolment is finished, and return the samples."""
        for tracking_result in tracking_results:
            self.add_frame(tracking_result)
            show_guidance(self.guidance)
            if self.is_finished:
                break
        return self.get_faces()

    def get_faces(self) -> list[Face]:
        """Return the samples. Raise `GalleryError` if there are too few."""
        if len(self.faces) < _MIN_SAMPLE_COUNT:
            raise GalleryError(
                f"Only {len(self.faces)} good face samples were taken, and enrolment needs "
                f"{_MIN_SAMPLE_COUNT}. Nothing was stored, so try again. "
                f"The last advice was: {self.guidance}."
            )
        return self.faces

    def _attempt_sample(self, track: Track, landmarks: Array, now: float) -> None:
        """Fuse the frames since the last sample into a new one, if one is due."""
        if not self._is_advice_on_sample:
            self.advice = None
        earliest_time = max(self._last_sample_time, self._last_second_face_time)
        new_frames = [frame for frame in track.frames if frame.time > earliest_time]
        is_new_pose = all(_is_different_pose(landmarks, earlier) for earlier in self._landmarks)
        interval = _SAMPLE_INTERVAL_SECONDS if is_new_pose else _PROMPT_TIMEOUT_SECONDS
        due_time = max(
            self._last_sample_time + interval,
            self._last_second_face_time + _SAMPLE_INTERVAL_SECONDS,
            self._last_attempt_time + _RETRY_INTERVAL_SECONDS,
        )
        if now < due_time or len(new_frames) < _MIN_FRAMES_PER_SAMPLE:
            return
        self._last_attempt_time = now
        observation = self._tracker.fuse_frames(new_frames)
        if observation.occlusion:
            self._set_advice(f"take off the {observation.occlusion}", is_on_sample=True)
            return
        if observation.quality_problem or observation.face is None:
            self._set_advice(observation.quality_problem or "", is_on_sample=True)
            return
        embedding = self._pipeline.compute_embedding(observation.face)
        if self.faces and not self._pipeline.thresholds.matches_template(
            embedding, self._embeddings
        ):
            message = "only the person being enrolled should face the camera"
            self._set_advice(message, is_on_sample=True)
            return
        self._embeddings.append(embedding)
        self.faces.append(observation.face)
        self._landmarks.append(landmarks)
        self._last_sample_time = now
        self.advice = None

    def _set_advice(self, message: str, is_on_sample: bool = False) -> None:
        self.advice = message[:1].upper() + message[1:]
        self._is_advice_on_sample = is_on_sample

    def _check_rotation(self, observation: FaceObservation) -> str | None:
        return (
            self._pipeline.check_rotation(observation.reconstruction)
            if observation.reconstruction
            else None
        )

    def _count_fault(self, message: str) -> None:
        """Show `message`, and raise `GalleryError` at its `_FAULTY_FRAME_LIMIT`th occurrence."""
        self._set_advice(message)
        self._fault_counts[message] += 1
        if self._fault_counts[message] >= _FAULTY_FRAME_LIMIT:
            raise GalleryError(f"{self.guidance}. Nothing was stored.")


def _is_different_pose(landmarks: Array, other_landmarks: Array) -> bool:
    """Return whether two faces differ enough in pose or in distance from the camera."""
    transform = estimate_alignment(landmarks)
    other_transform = estimate_alignment(other_landmarks)
    offsets = transform_points(landmarks, transform) - transform_points(
        other_landmarks, other_transform
    )
    displacement = np.linalg.norm(offsets, axis=1).mean()
    log_scale_change = abs(np.log(compute_scale(transform) / compute_scale(other_transform)))
    return bool(displacement > _MIN_POSE_CHANGE_PIXELS or log_scale_change > _MIN_LOG_SCALE_CHANGE)
