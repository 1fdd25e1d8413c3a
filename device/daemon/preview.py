"""The latest processed frame and its visit's state, for the console's live view."""

import math
import time
from base64 import b64encode
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import cv2
import numpy as np

from lensfr.arrays import Array, Image
from lensfr.device.camera.frame import Frame
from lensfr.device.daemon.loop_channel import TimedEvent
from lensfr.device.decision.processor import FrameProcessor
from lensfr.device.decision.visit import Visit
from lensfr.device.imaging.image_io import encode_jpeg
from lensfr.device.recognition.observation import FaceObservation
from lensfr.device.recognition.pipeline import Pipeline

_MAX_IMAGE_SIDE = 512
_MAX_AGE_SECONDS = 3.0
_THUMBNAIL_SIZE = (32, 24)
_MAX_STILL_DIFFERENCE = 8  # grey levels, in any pixel of a thumbnail

VisitStage = Literal["checking", "decided", "passed_over"]


class EncodedImages(NamedTuple):
    urls: dict[str, str]  # a JPEG data URL for each available stage
    empty_scene: Array | None  # a thumbnail of the reconstruction, if nobody is in it


@dataclass(frozen=True)
class PreviewSnapshot:
    """A frame with the state after it, so that no face is shown with another's decision."""

    frame: Frame
    face_observation: FaceObservation
    pipeline: Pipeline
    visit_stage: VisitStage | None
    # The latest decision, which is this visitor's only if `stage` is "decided".
    decision: TimedEvent | None
    lockout_seconds: int
    created_at: float = field(default_factory=time.monotonic)

    @property
    def is_current(self) -> bool:
        return time.monotonic() - self.created_at < _MAX_AGE_SECONDS

    def encode_images(self, previous: EncodedImages | None) -> EncodedImages:
        """Return the results of `render_stages`, or `previous` if it shows the same empty scene."""
        images = _, scene, face = render_stages(self.frame, self.face_observation, self.pipeline)
        thumbnail = None
        if scene is not None and face is None and self.visit_stage is None:
            thumbnail = cv2.resize(scene, _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA)
            if (
                previous
                and previous.empty_scene is not None
                and cv2.absdiff(thumbnail, previous.empty_scene).max() <= _MAX_STILL_DIFFERENCE
            ):
                return previous
        urls = {}
        for name, image in zip(("sensor", "reconstruction", "face"), images, strict=True):
            if image is not None:
                encoded = b64encode(encode_jpeg(image, _MAX_IMAGE_SIDE)).decode()
                urls[name] = f"data:image/jpeg;base64,{encoded}"
        return EncodedImages(urls, thumbnail)


class PreviewBuilder:
    def __init__(self, processor: FrameProcessor, last_decision: TimedEvent | None) -> None:
        self.latest: PreviewSnapshot | None = None
        self._processor = processor
        self._last_decision = last_decision
        self._decided_visit: Visit | None = None  # the visit that `_last_decision` belongs to

    def update_preview(self, last_decision: TimedEvent | None) -> None:
        """Call this after each frame, once its decisions have been executed."""
        if self._processor.latest is None:
            return
        frame, face_observation = self._processor.latest
        if self.latest and face_observation is self.latest.face_observation:
            return
        policy = self._processor.policy
        visit = policy.confirmed_visit
        if last_decision is not self._last_decision:
            self._last_decision = last_decision
            self._decided_visit = visit if policy.has_decided else None
        stage: VisitStage | None = "checking" if policy.in_visit else None
        if visit and visit.is_decided:
            stage = "decided" if visit is self._decided_visit else "passed_over"
        pipeline = self._processor.tracker.pipeline
        lockout_seconds = math.ceil(policy.lockout_seconds)
        self.latest = PreviewSnapshot(
            frame, face_observation, pipeline, stage, last_decision, lockout_seconds
        )


def render_stages(
    frame: Frame, face_observation: FaceObservation, pipeline: Pipeline
) -> tuple[Image, Image | None, Image | None]:
    """Return images of the raw frame, its reconstruction and the restored face."""
    small: Array = cv2.resize(frame.pixels, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
    intensity = np.maximum(small - np.float32(frame.format.black_level), 0)
    sensor: Array = cv2.convertScaleAbs(intensity, alpha=255 / max(float(intensity.max()), 1))
    reconstruction = (
        face_observation.reconstruction.render_image() if face_observation.reconstruction else None
    )
    face = pipeline.get_restored_pixels(face_observation.face) if face_observation.face else None
    return sensor, reconstruction, face
