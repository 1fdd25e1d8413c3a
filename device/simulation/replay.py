"""Plays recorded frames through the decision pipeline. It unlocks, logs and stores nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

from lensfr.device.audit.event import Event
from lensfr.device.camera.files import read_calibrated_frame
from lensfr.device.camera.frame import FRAME_RATE, Frame, RawFormat
from lensfr.device.camera.illumination import FrameIllumination, IlluminatorState, Side
from lensfr.device.clock import PlaybackClock
from lensfr.device.decision.pipeline import DecisionPipeline, open_pipeline
from lensfr.device.gallery.temporary_copy import copy_gallery
from lensfr.device.imaging.calibration import Calibration
from lensfr.device.storage.config_file import read_config
from lensfr.device.storage.home import Home


@dataclass
class _FileSource:
    """A frame source that returns the file at `path`."""

    raw_format: RawFormat
    clock: PlaybackClock
    description = "a recording"
    is_recorded = True
    path = Path()
    # Float frames all get the first one's scale, because liveness compares their intensities.
    unit = 0.0

    def capture_frame(self, hold_exposure: bool = False, fast: bool = False) -> Frame:
        """Read the frame. A name that ends in -left, -right or -off gives its illumination."""
        frame = read_calibrated_frame(self.path, self.raw_format)
        self.unit = self.unit or frame.unit
        if frame.is_float:
            frame = frame.rescale_to_unit(self.unit)
        self.clock.elapsed_seconds += 1 / FRAME_RATE
        stem = self.path.stem.lower()
        side = next((side for side in get_args(Side) if stem.endswith(f"-{side}")), None)
        return replace(
            frame, illumination=side and FrameIllumination.from_state(IlluminatorState(side))
        )


class Replay:
    def __init__(self, pipeline: DecisionPipeline, source: _FileSource) -> None:
        self._pipeline = pipeline
        self._source = source

    def play_frame(self, path: Path) -> list[Event]:
        """Return the decisions that the frame at `path` completes."""
        self._source.path = path
        return [decision.to_event() for decision in self._pipeline.process_next_frame()]

    def end_recording(self) -> list[Event]:
        """Return the decision on anyone who is still at the door."""
        return [decision.to_event() for decision in self._pipeline.policy.end_recording()]


@contextmanager
def open_replay(home: Home) -> Iterator[Replay]:
    config = read_config(home.config)
    clock = PlaybackClock(config.trust_clock)
    calibration = Calibration.read_file(home.calibration)
    source = _FileSource(calibration.format, clock)
    with (
        # A copy of the gallery, because a new model would write its embeddings there.
        copy_gallery(home) as temporary_home,
        open_pipeline(temporary_home, config, calibration, source, None, clock) as pipeline,
    ):
        yield Replay(pipeline, source)
