"""The frame loop's interface to other threads: a queue of requests, and an immutable snapshot.

This module loads neither OpenCV nor a model, so the socket can answer before recognition starts.
"""

import queue
import threading
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from lensfr.device.audit.event import Event
from lensfr.device.gallery.access import AccessChanges
from lensfr.errors import LensfrError

if TYPE_CHECKING:
    from lensfr.device.daemon.preview import PreviewSnapshot


@dataclass(frozen=True)
class StartEnrolment:
    name: str
    actor: str | None
    access: AccessChanges  # stored together with the samples
    # The loop puts one item here: the "enrolled" event, or the reason for a failure.
    result: queue.SimpleQueue[Event | LensfrError] = field(default_factory=queue.SimpleQueue)
    # The requester sets this when it stops waiting, which cancels the enrolment.
    abandoned: threading.Event = field(default_factory=threading.Event)


@dataclass(frozen=True)
class CancelEnrolment:
    message: str


@dataclass(frozen=True)
class RefreshPreview:
    """Asks the loop to process every frame for a short time, even if nothing moves."""


LoopRequest = StartEnrolment | CancelEnrolment | RefreshPreview


class TimedEvent(NamedTuple):
    event: Event
    time: datetime

    def as_json(self) -> dict[str, Any]:
        return self.event.as_json() | {"time": self.time.isoformat()}


@dataclass(frozen=True)
class LoopSnapshot:
    # `frame_count` and `last_decision` persist while recognition restarts.
    frame_count: int = 0
    last_decision: TimedEvent | None = None

    is_running: bool = False
    camera_description: str | None = None
    model_names: list[str] | None = None
    frame_durations: tuple[float, ...] = ()  # seconds
    preview: "PreviewSnapshot | None" = None
    in_visit: bool = False
    has_decided: bool = False
    needs_challenge: bool = False
    enrolment: StartEnrolment | None = None
    enrolment_guidance: str | None = None


class LoopChannel:
    """Any thread may put a request or read the snapshot. Only the frame loop replaces it."""

    def __init__(self) -> None:
        self.requests: queue.SimpleQueue[LoopRequest] = queue.SimpleQueue()
        self.snapshot = LoopSnapshot()
