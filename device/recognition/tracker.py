"""Processes a visit's frames: reconstruction and tracking for each, and fusion on demand."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Literal, NamedTuple

from lensfr.device.camera.frame import FRAME_RATE, Frame
from lensfr.device.faces.quality import check_exposure
from lensfr.device.imaging.deconvolution import Deconvolver
from lensfr.device.imaging.reconstruction import Reconstruction
from lensfr.device.recognition.fusion import FusedFace, MapFunction
from lensfr.device.recognition.observation import FaceObservation
from lensfr.device.recognition.pipeline import Pipeline
from lensfr.device.recognition.track import Track, TrackAssociator, TrackFrame

# "quick" tracks the face and runs the detector only at intervals, "usual" runs it on every frame,
# and "thorough" also searches the larger preview for a second face.
SearchMode = Literal["quick", "usual", "thorough"]
_QUICK_DETECTION_INTERVAL_SECONDS = 0.78


class TrackingResult(NamedTuple):
    # The observation of this frame alone, without fusion.
    observation: FaceObservation
    # The track that ends with this frame, or None if the frame cannot be fused.
    track: Track | None
    time: float


class Tracker:
    def __init__(
        self,
        pipeline: Pipeline,
        deconvolver: Deconvolver,
        map_function: MapFunction = map,
        probe_executor: Executor | None = None,
    ) -> None:
        """`probe_executor` runs tasks that wait for `map_function`, so it is a separate thread."""
        self.pipeline = pipeline
        self.deconvolver = deconvolver
        self.map_function = map_function
        self.probe_executor = probe_executor
        self._associator = TrackAssociator()
        self._last_detection_time = 0.0

    def process_frame(
        self,
        frame: Frame,
        search: SearchMode = "usual",
        reconstruction: Reconstruction | None = None,
    ) -> TrackingResult:
        """Return the tracking result for `frame`, which is deconvolved unless that is supplied."""
        reconstruction = reconstruction or self.deconvolver(frame)
        if problem := check_exposure(frame.measure_clipped_fraction()):
            overexposed = replace(
                self.pipeline.detect_face(reconstruction), quality_problem=problem
            )
            return TrackingResult(overexposed, None, frame.time)
        exposure_seconds = frame.exposure.seconds if frame.exposure else 1 / FRAME_RATE
        return self.process_reconstruction(reconstruction, frame.time, exposure_seconds, search)

    def process_reconstruction(
        self,
        reconstruction: Reconstruction,
        time: float,
        exposure_seconds: float = 1 / FRAME_RATE,
        search: SearchMode = "usual",
    ) -> TrackingResult:
        """Find the face in `reconstruction`, and extend its track. `time` is monotonic."""
        tracked_landmarks = self._associator.get_last_landmarks(time)
        observation = None
        if (
            search != "quick"
            or time - self._last_detection_time >= _QUICK_DETECTION_INTERVAL_SECONDS
        ):
            self._last_detection_time = time
        elif tracked_landmarks is not None:
            observation = self.pipeline.track_face(reconstruction, tracked_landmarks)
        if observation is None:
            observation = self.pipeline.detect_face(
                reconstruction, tracked_landmarks, search == "thorough"
            )
        if observation.face is None or observation.landmarks is None:
            return TrackingResult(observation, None, time)
        track = self._associator.add_frame(
            reconstruction, observation.landmarks, time, exposure_seconds
        )
        return TrackingResult(observation, track, time)

    def fuse_frames(self, frames: Sequence[TrackFrame]) -> FaceObservation:
        """Return `frames` of one track fused into one face, after full quality assessment."""
        return self.pipeline.process_fused_face(
            FusedFace(frames, self.deconvolver, self.map_function)
        )
