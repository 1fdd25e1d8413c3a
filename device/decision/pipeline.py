"""Assembles the components from camera to decision.

Live, replayed and simulated doors differ only in their frame source, illuminators and clock.
"""

import logging
import os
import random
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

from lensfr.device.camera.live import LiveCamera
from lensfr.device.camera.source import FrameSource
from lensfr.device.clock import SystemClock
from lensfr.device.decision.acquisition import FrameQueue
from lensfr.device.decision.authoriser import Authoriser, Decision
from lensfr.device.decision.illuminated_camera import IlluminatedCamera, Lamps
from lensfr.device.decision.policy import AccessPolicy
from lensfr.device.decision.processor import FrameProcessor
from lensfr.device.hardware.illuminators import open_illuminators
from lensfr.device.imaging.calibration import Calibration
from lensfr.device.imaging.deconvolution import Deconvolver
from lensfr.device.liveness.detector import EVIDENCE_BITS_PER_CHANGE
from lensfr.device.recognition.system import RecognitionSystem, open_recognition
from lensfr.device.recognition.tracker import Tracker
from lensfr.device.site.gallery import ReplicatedGallery
from lensfr.device.storage.config import Config
from lensfr.device.storage.home import Home
from lensfr.errors import StorageError

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DecisionPipeline:
    config: Config
    clock: SystemClock
    camera: IlluminatedCamera
    recognition: RecognitionSystem
    processor: FrameProcessor
    pool: ThreadPoolExecutor

    @property
    def policy(self) -> AccessPolicy:
        return self.processor.policy

    def process_next_frame(self) -> list[Decision]:
        """Capture and process one frame. This suits only a source that waits to be read."""
        self.camera.is_challenging = self.policy.needs_challenge
        return self.processor.process_frame(self.camera.capture_frame())

    def learn_from_visits(self) -> None:
        """Add the admitted visits' probes to their templates. A replay must not call this."""
        for person, probe in self.policy.take_admitted_probes():
            # Without the liveness check, the face may have been a photo.
            if self.config.changes and (local_time := self.clock.get_local_time()):
                with _warn_on_storage_error("A learnt sample could not be stored."):
                    self.recognition.learner.learn_probe(person, probe, local_time)

    def delete_stale_samples(self) -> None:
        if local_time := self.clock.get_local_time():
            with _warn_on_storage_error("Stale learnt samples could not be deleted."):
                self.recognition.learner.delete_stale_samples(local_time)

    def create_frame_queue(self) -> FrameQueue:
        """Return a queue for a source that produces frames at its own rate."""
        deconvolver = self.processor.tracker.deconvolver
        return FrameQueue(self.camera, lambda frame: self.pool.submit(deconvolver, frame))


@contextmanager
def open_pipeline(
    home: Home,
    config: Config,
    calibration: Calibration,
    source: FrameSource,
    lamps: Lamps | None,
    clock: SystemClock,
    rng: random.Random | None = None,
    authoriser: Authoriser | None = None,
) -> Iterator[DecisionPipeline]:
    """Open the decision pipeline. A daemon passes the `authoriser` that its readers share."""
    deconvolver = Deconvolver(calibration)
    del calibration  # its PSF takes the memory of two frames
    with (
        open_recognition(home, config.matching, ReplicatedGallery) as recognition,
        ThreadPoolExecutor(os.cpu_count()) as pool,
        ThreadPoolExecutor(1, "probe") as probe_executor,
    ):
        # The index and the fast recogniser load on first use, which no visitor should wait for.
        recognition.embeddings.get_index()
        _ = recognition.pipeline.lightweight.thresholds
        policy = AccessPolicy(
            recognition.thresholds,
            recognition.matcher,
            _compute_evidence_bits(config, source),
            authoriser
            or Authoriser(clock.get_local_time, needs_two_credentials=config.needs_two_credentials),
        )
        tracker = Tracker(recognition.pipeline, deconvolver, pool.map, probe_executor)
        processor = FrameProcessor(tracker, policy)
        camera = IlluminatedCamera(source, lamps, clock, rng)
        yield DecisionPipeline(config, clock, camera, recognition, processor, pool)


@contextmanager
def open_live_pipeline(
    home: Home, config: Config, authoriser: Authoriser | None = None
) -> Iterator[DecisionPipeline]:
    """Open the pipeline on the real camera and illuminators.

    The caller must hold the instance lock.
    """
    calibration = Calibration.read_file(home.calibration)
    clock = SystemClock(config.trust_clock)
    with (
        LiveCamera(calibration.format, config.camera) as sensor,
        open_illuminators(config.lights) as lamps,
        open_pipeline(
            home, config, calibration, sensor, lamps, clock, authoriser=authoriser
        ) as pipeline,
    ):
        del calibration
        yield pipeline


@contextmanager
def _warn_on_storage_error(message: str) -> Iterator[None]:
    try:
        yield
    except StorageError as error:
        _log.warning("%s %s", message, error)


def _compute_evidence_bits(config: Config, source: FrameSource) -> float | None:
    if not config.changes:
        return None
    # A recording cannot respond to a new challenge, so only its 3-D shading is checked.
    return 0.0 if source.is_recorded else config.changes * EVIDENCE_BITS_PER_CHANGE
