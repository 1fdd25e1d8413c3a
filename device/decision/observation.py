"""What the access policy is told about one frame."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cached_property

from lensfr.arrays import Floats
from lensfr.device.camera.frame import Exposure
from lensfr.device.camera.illumination import FrameIllumination
from lensfr.device.faces.face import Face
from lensfr.device.liveness.detector import ChallengeFrame
from lensfr.device.recognition.binding import matches_fused_face
from lensfr.device.recognition.track import TrackFrame
from lensfr.device.recognition.tracker import Tracker, TrackingResult

_log = logging.getLogger(__name__)
# In cycles per pixel. Sensor noise alone gives under 0.02, and a face in 8 lux about 0.04.
_MAX_NOISE_CUTOFF_FREQUENCY = 0.03


@dataclass(frozen=True, eq=False)
class FrameObservation:
    """The result of tracking one frame. Its functions run the large networks on demand."""

    time: float
    has_face: bool = False
    track_id: int | None = None  # constant while consecutive frames show the same face
    # Returns the embedding of the track's fused frames, or None if their quality is too low.
    compute_probe: Callable[[], Floats | None] = lambda: None
    has_good_quality: bool = False  # whether this frame alone passes the quality gate
    # None unless the frame has good quality and the illuminators' state is known.
    challenge_frame: ChallengeFrame | None = None
    is_noisy: bool = False  # whether the face is so dim or distant that noise limits its detail
    # Returns whether the track's fused frames and all the given faces show the same person.
    matches_faces: Callable[[Sequence[Face]], bool] = lambda faces: False
    # Starts in the background the work that the other two functions would otherwise do.
    prefetch_probe: Callable[[], None] = lambda: None


def create_observation(
    tracker: Tracker,
    tracking: TrackingResult,
    lighting: FrameIllumination | None,
    exposure: Exposure | None = None,
) -> FrameObservation:
    face_observation, track, time = tracking
    reconstruction = face_observation.reconstruction
    is_noise = reconstruction and reconstruction.cutoff_frequency < _MAX_NOISE_CUTOFF_FREQUENCY
    if is_noise and face_observation.quality_problem:
        # The detector finds a face in about one such frame in ten, and each would be a denial.
        return FrameObservation(time)
    if track is None or face_observation.face is None:
        return FrameObservation(time, has_face=face_observation.landmarks is not None)
    latest = track.frames[-1]
    challenge_frame = None
    if lighting and not face_observation.quality_problem:
        patch = latest.compute_registered_patch().normalise_exposure(exposure)
        challenge_frame = ChallengeFrame(lighting, patch, face_observation.face, time)
    probe = _LazyProbe(tracker, track.frames)
    return FrameObservation(
        time,
        has_face=True,
        track_id=track.track_id,
        compute_probe=probe.get_embedding,
        has_good_quality=not face_observation.quality_problem,
        is_noisy=latest.is_noisy,
        challenge_frame=challenge_frame,
        matches_faces=probe.matches_faces,
        prefetch_probe=probe.start_prefetch,
    )


class _LazyProbe:
    """Fuses and embeds a track's latest frames on first use, and caches the results."""

    def __init__(self, tracker: Tracker, frames: Sequence[TrackFrame]) -> None:
        self._tracker = tracker
        self._frames = frames
        self._fused_face_future: Future[Face | None] | None = None
        self._embedding_future: Future[Floats | None] | None = None

    def start_prefetch(self) -> None:
        if (executor := self._tracker.probe_executor) and not self._embedding_future:
            self._fused_face_future = executor.submit(lambda: self._fused_face)
            self._embedding_future = executor.submit(lambda: self._embedding)

    def get_embedding(self) -> Floats | None:
        return self._embedding_future.result() if self._embedding_future else self._embedding

    def matches_faces(self, faces: Sequence[Face]) -> bool:
        # A match attempt follows, so its embedding is computed during the comparison.
        self.start_prefetch()
        fused = self._get_fused_face()
        return fused is not None and matches_fused_face(
            self._tracker.pipeline, fused, faces, self._tracker.map_function
        )

    def _get_fused_face(self) -> Face | None:
        return self._fused_face_future.result() if self._fused_face_future else self._fused_face

    @cached_property
    def _embedding(self) -> Floats | None:
        if (fused := self._get_fused_face()) is None:
            return None
        return self._tracker.pipeline.compute_embedding(fused, self._tracker.map_function)

    @cached_property
    def _fused_face(self) -> Face | None:
        face_observation = self._tracker.fuse_frames(self._frames)
        _log.debug(
            "Fused %d frames: %s", len(self._frames), face_observation.quality_problem or "good"
        )
        return None if face_observation.quality_problem else face_observation.face
