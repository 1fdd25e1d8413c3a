"""A frame source that shows the console's simulated visitors, one at a time and in real time."""

import time
from base64 import b64decode
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle

from lensfr.arrays import Image
from lensfr.device.camera.frame import Frame
from lensfr.device.clock import SystemClock
from lensfr.device.daemon.loop_channel import LoopChannel
from lensfr.device.faces.photo import decode_photo
from lensfr.device.simulation import media
from lensfr.device.simulation.rig import PresentationType, SimulatedRig, Subject
from lensfr.errors import LensfrError

_FRAME_INTERVAL_SECONDS = 0.1
_STAY_AFTER_DECISION_SECONDS = 3.0  # long enough for a slow console to show the decision
_MAX_STAY_SECONDS = 8.0
# Added to the camera distance for each enrolment pose.
_POSE_OFFSETS_MM = (0, -50, 50, -95, 100)
_POSE_SECONDS = 0.7
_MAX_QUEUE_LENGTH = 10
_SAMPLE_FORMS: dict[str, PresentationType] = {
    "member": "head",
    "print": "print",
    "screen": "screen",
}


class LaggingClock(SystemClock):
    """A clock that falls behind while frames are rendered more slowly than a camera gives them.

    Otherwise a visit would time out on a slow computer before its liveness challenge had ended.
    """

    lag_seconds = 0.0

    def get_monotonic_time(self) -> float:
        return super().get_monotonic_time() - self.lag_seconds


class VisitorQueue:
    description = "simulated"
    is_recorded = False
    channel: LoopChannel  # the channel of the frame loop that reads these frames

    def __init__(self, rig: SimulatedRig) -> None:
        self.clock = LaggingClock(trusted=True)
        self.enrolment_subject_kind = "stranger"  # or "photo"
        self.undecided_count = 0  # visitors who have left without a decision
        self._is_awaiting_decision = False
        self._decision_before_visit: object = None
        self._rig = rig
        rig.subject = None
        self._empty_frame = rig.capture_frame()
        self._waiting: deque[tuple[Image, PresentationType]] = deque()
        self._visitor: Subject | None = None
        self._visitor_leaves_at = 0.0
        self._enrolment_requests: list[object] = []
        self._enrolment_photo = media.load_sample_impostor()
        self._enrolment_subject: Subject | None = None
        self._pose_offsets = cycle(_POSE_OFFSETS_MM)
        self._pose_offset = 0
        self._next_pose_at = 0.0
        self._next_frame_at = 0.0
        self._captured_at = 0.0

    @property
    def waiting_count(self) -> int:
        return len(self._waiting)

    def add_visitor(self, kind: str, photo_base64: str | None = None) -> None:
        """Queue a visitor, who appears once the doorway is empty. Any thread may call this."""
        if self.waiting_count >= _MAX_QUEUE_LENGTH:
            raise LensfrError(
                f"{self.waiting_count} visitors are waiting. Send more when they have gone."
            )
        if photo_base64:
            photo = decode_photo(b64decode(photo_base64), "The photo")
        elif kind == "stranger":
            photo = media.load_sample_impostor()
        else:
            self._waiting.append((media.load_sample_member()[1], _SAMPLE_FORMS[kind]))
            return
        self.enrolment_subject_kind = kind
        self._enrolment_photo = photo
        self._waiting.append((photo, "head"))

    @contextmanager
    def pose_for_enrolment(self) -> Iterator[None]:
        """During the block, show the latest stranger or photo at a series of distances."""
        self._enrolment_requests.append(request := object())
        try:
            yield
        finally:
            self._enrolment_requests.remove(request)

    def capture_frame(self, hold_exposure: bool = False, fast: bool = False) -> Frame:
        time.sleep(max(0, self._next_frame_at - time.monotonic()))
        now = time.monotonic()
        self._next_frame_at = now + _FRAME_INTERVAL_SECONDS
        if self._enrolment_requests:
            self._show_enrolment_subject(now)
        else:
            self._show_visitor(now)
        frame = self._rig.capture_frame() if self._rig.subject else self._empty_frame
        if hold_exposure:
            interval = self.clock.get_monotonic_time() - self._captured_at
            self.clock.lag_seconds += max(0, interval - _FRAME_INTERVAL_SECONDS)
        self._captured_at = self.clock.get_monotonic_time()
        return frame

    def _show_enrolment_subject(self, now: float) -> None:
        self._visitor = None
        self._is_awaiting_decision = False
        self._visitor_leaves_at = now
        if now >= self._next_pose_at:
            self._pose_offset = next(self._pose_offsets)
            self._next_pose_at = now + _POSE_SECONDS
        if self._enrolment_subject is None:
            self._enrolment_subject = self._rig.create_subject(self._enrolment_photo)
        self._rig.subject = self._enrolment_subject
        self._rig.extra_distance_mm = self._pose_offset

    def _show_visitor(self, now: float) -> None:
        self._enrolment_subject = None
        loop = self.channel.snapshot
        soon = now + _STAY_AFTER_DECISION_SECONDS
        if loop.needs_challenge:
            self._visitor_leaves_at = max(self._visitor_leaves_at, soon)
        if self._visitor and loop.has_decided:
            self._visitor_leaves_at = min(self._visitor_leaves_at, soon)
        if now >= self._visitor_leaves_at:
            self._visitor = None
            if self._is_awaiting_decision and not loop.in_visit:
                self._is_awaiting_decision = False
                if loop.last_decision is self._decision_before_visit:
                    self.undecided_count += 1
            if self._waiting and not loop.in_visit:
                self._is_awaiting_decision = True
                self._decision_before_visit = loop.last_decision
                self._visitor = self._rig.create_subject(*self._waiting.popleft())
                self._visitor_leaves_at = now + _MAX_STAY_SECONDS
        self._rig.subject = self._visitor
        self._rig.extra_distance_mm = 0
