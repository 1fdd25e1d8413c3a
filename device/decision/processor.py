"""Passes each frame through reconstruction and tracking, and then to the access policy."""

import time
from collections import deque

from lensfr.device.camera.frame import Frame
from lensfr.device.decision.authoriser import Decision
from lensfr.device.decision.observation import FrameObservation, create_observation
from lensfr.device.decision.policy import AccessPolicy
from lensfr.device.imaging.reconstruction import Reconstruction
from lensfr.device.recognition.observation import FaceObservation
from lensfr.device.recognition.tracker import SearchMode, Tracker, TrackingResult

_DURATION_HISTORY_LENGTH = 100


class FrameProcessor:
    def __init__(self, tracker: Tracker, policy: AccessPolicy) -> None:
        self.tracker = tracker
        self.policy = policy
        self.latest: tuple[Frame, FaceObservation] | None = None
        # The processing time of each recent frame, in seconds.
        self.durations: deque[float] = deque(maxlen=_DURATION_HISTORY_LENGTH)
        self._observation = FrameObservation(0)

    def process_frame(self, frame: Frame, picture: Reconstruction | None = None) -> list[Decision]:
        """Return the decisions that `frame` completes. `picture` is its reconstruction."""
        started_at = time.perf_counter()
        search: SearchMode = "quick" if self.policy.needs_challenge else "usual"
        tracking = self.track_face(frame, search, picture)
        self._observation = create_observation(
            self.tracker, tracking, frame.illumination, frame.exposure
        )
        decisions = self.policy.process_observation(self._observation)
        self.durations.append(time.perf_counter() - started_at)
        return decisions

    def track_face(
        self, frame: Frame, search: SearchMode = "usual", picture: Reconstruction | None = None
    ) -> TrackingResult:
        """Find and track the face in `frame`, without involving the policy."""
        tracking = self.tracker.process_frame(frame, search, picture)
        self.latest = frame, tracking.observation
        return tracking

    def shows_same_person(self, frame: Frame) -> bool:
        """Return whether `frame` shows the person in the frame that was processed last."""
        face = self.tracker.pipeline.detect_face(self.tracker.deconvolver(frame)).face
        return face is not None and self._observation.matches_faces([face])
