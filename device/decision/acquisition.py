"""Runs the camera and illuminators at the sensor's rate, however slowly frames are processed."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Self

from lensfr.device.camera.frame import FRAME_RATE, Frame
from lensfr.device.decision.illuminated_camera import IlluminatedCamera
from lensfr.device.imaging.reconstruction import Reconstruction
from lensfr.device.worker import Worker
from lensfr.errors import CameraError

_MAX_QUEUE_LENGTH = 4 * FRAME_RATE  # frames, of 6 MB each
_REOPEN_DELAY_SECONDS = 1.0


@dataclass
class _QueuedFrame:
    frame: Frame
    reconstruction: Future[Reconstruction] | None = None


class FrameQueue:
    """Captures frames and switches the illuminators on two threads, inside a `with` block."""

    def __init__(
        self,
        camera: IlluminatedCamera,
        submit_reconstruction: Callable[[Frame], Future[Reconstruction]] | None = None,
    ) -> None:
        self._camera = camera
        self._submit_reconstruction = submit_reconstruction
        self._prefetch_count = max(2, (os.cpu_count() or 1) - 1)
        self._frames: deque[_QueuedFrame] = deque()
        self._error: Exception | None = None
        self._condition = threading.Condition()
        self._is_switch_scheduled = False
        self._workers = ExitStack()

    def __enter__(self) -> Self:
        for name, step in (("capture", self._capture_frame), ("lamps", self._switch_lamps)):
            self._workers.enter_context(Worker(name, partial(self._run_step, step), 0))
        return self

    def __exit__(self, *_: object) -> None:
        self._workers.close()

    def take_frame(self, challenge: bool) -> tuple[Frame, Reconstruction | None]:
        """Wait for a frame, and return it with its reconstruction if that was prefetched.

        With `challenge`, the illuminators run the liveness challenge and every frame is returned in
        order. Otherwise only the latest is. Raises any error of the camera or the illuminators
        since the previous call.
        """
        with self._condition:
            if self._camera.is_challenging and not challenge:
                self._frames.clear()  # if the queue overflowed, even its newest frame is old
            self._camera.is_challenging = challenge
            self._condition.wait_for(lambda: self._error or self._has_usable_frame())
            if error := self._error:
                self._error = None
                self._frames.clear()
                raise error
            # Of the frames from before the challenge, only the last is needed.
            while len(self._frames) > 1 and (not challenge or _is_idle(self._frames[1].frame)):
                self._frames.popleft()
            queued = self._frames.popleft()
            self._prefetch_reconstructions()
        return queued.frame, queued.reconstruction.result() if queued.reconstruction else None

    def _has_usable_frame(self) -> bool:
        if not self._frames:
            return False
        return not (self._camera.is_challenging and _is_idle(self._frames[-1].frame))

    def _run_step(self, step: Callable[[], float | None]) -> float | None:
        """Run a worker's `step`, and pass its error to `take_frame`. Only the camera is retried."""
        try:
            return step()
        except Exception as error:
            with self._condition:
                self._error = error
                self._condition.notify()
            return _REOPEN_DELAY_SECONDS if isinstance(error, CameraError) else math.inf

    def _capture_frame(self) -> None:
        frame = self._camera.capture_frame()
        with self._condition:
            if not self._camera.is_challenging:
                self._frames.clear()
            if len(self._frames) < _MAX_QUEUE_LENGTH:
                self._frames.append(_QueuedFrame(frame))
            self._prefetch_reconstructions()
            self._condition.notify()

    def _switch_lamps(self) -> float:
        """Apply any scheduled illuminator switch, and return the seconds until the next one."""
        if self._is_switch_scheduled:
            self._camera.advance_lamps()
        delay_seconds = self._camera.compute_switch_delay()
        self._is_switch_scheduled = delay_seconds is not None
        return 1 / FRAME_RATE if delay_seconds is None else delay_seconds

    def _prefetch_reconstructions(self) -> None:
        if self._submit_reconstruction and self._camera.is_challenging:
            for queued in islice(self._frames, self._prefetch_count):
                if queued.reconstruction is None:
                    queued.reconstruction = self._submit_reconstruction(queued.frame)


def _is_idle(frame: Frame) -> bool:
    """Return whether the illuminators were outside a challenge during `frame`."""
    return frame.illumination is not None and not frame.illumination.dominant_state.is_challenge
