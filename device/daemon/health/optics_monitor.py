"""Reports the faults "window" and "lights", by testing the illuminators when there is cause."""

import math
from collections import deque
from collections.abc import Callable
from statistics import fmean

from lensfr.device.audit.event import Event, EventType
from lensfr.device.camera.frame import Frame
from lensfr.device.camera.illumination import Side
from lensfr.device.daemon.health.cover_evidence import CoverEvidence
from lensfr.device.daemon.health.light_test import DARK_LEVEL, LightTest, LightTestResult
from lensfr.device.decision.illuminated_camera import IlluminatedCamera
from lensfr.device.storage.config import LightSettings

# Below this level, a dead illuminator could leave a visitor undetected, and so never denied.
_DIM_LEVEL = 0.003
_DIM_DELAY_SECONDS = 10.0
_DIM_INTERVAL_SECONDS = 600.0
_LEVEL_DROP_FACTOR = 0.7  # a fall to this fraction of the last tested level brings a test forward
_FAULT_INTERVAL_SECONDS = 30.0
_MAX_DARK_SECONDS = 24 * 3600.0  # after this long, even gradual darkness is a fault
# A light level under this multiple of the darkness thresholds counts as nearly dark.
_NEARLY_DARK_FACTOR = 3
# The maximum ratio of a challenge's mean light levels under the two illuminators. One illuminator
# and ambient light can pass the challenge, so a grant does not show that both work.
_MAX_SIDE_RATIO = 1.4
_CHALLENGE_HISTORY_LENGTH = 30  # frames for each side
_SUSPECT_DENIAL_REASONS = {
    "no_answer_to_lights",
    "wrong_answer_to_lights",
    "not_live",
    "poor_quality",
}
_NO_LIGHT_MESSAGE = (
    "No light reaches the sensor, so nobody can be seen. Uncover and clean the camera's window. "
    "If it is clear, check the lamps and their supply."
)


class OpticsMonitor:
    def __init__(
        self,
        camera: IlluminatedCamera,
        settings: LightSettings | None,
        get_faults: Callable[[], dict[str, str]],
        set_fault: Callable[[str, str | None], None],
    ) -> None:
        self._camera = camera
        self._settings = settings
        self._get_faults = get_faults
        self._set_fault = set_fault
        self._test: LightTest | None = None
        self._is_test_requested = False
        # A side that failed one light test, until a second test confirms the fault.
        self._suspected_side: Side | None = None
        self._challenge_levels: dict[Side, deque[float]] = {
            side: deque(maxlen=_CHALLENGE_HISTORY_LENGTH) for side in ("left", "right")
        }
        self._tested_at = -math.inf
        self._tested_level = math.inf
        self._dim_since = math.inf
        self._dark_since = math.inf
        self._cover_evidence = CoverEvidence()
        self._is_scene_empty = False  # during the current test
        if settings is None:
            set_fault("lights", None)

    def record_decision(self, event: Event) -> None:
        """Request a test while the visitor, who reflects the illuminators, is still there."""
        if event.event == EventType.GRANTED:
            self._cover_evidence.record_grant()
        is_suspect = event.reason in _SUSPECT_DENIAL_REASONS or "lights" in self._get_faults()
        if is_suspect or self._cover_evidence.has_unseen_grants:
            self._is_test_requested = True

    def consume_frame(self, frame: Frame, is_camera_needed: bool) -> bool:
        """Return whether a test has used `frame`, which must then not be used for recognition.

        No test runs while `is_camera_needed`, so none delays a visit that has begun.
        """
        if test := self._test:
            if is_camera_needed:
                test.cancel()
            else:
                test.add_frame(frame)
            if test.is_finished:
                self._test = None
                self._apply_result(test.result)
            return True
        level = frame.measure_mean_level()
        self._cover_evidence.record_frame(frame, level, self._camera.prefers_standby)
        self._track_darkness(level, frame.time)
        self._track_balance(level, frame)
        if self._settings and not is_camera_needed and self._is_test_due(level, frame.time):
            self._start_test(level, frame.time)
            return True
        return False

    def _track_darkness(self, level: float, now: float) -> None:
        self._dim_since = min(self._dim_since, now) if level < _DIM_LEVEL else math.inf
        self._dark_since = min(self._dark_since, now) if level < DARK_LEVEL else math.inf
        if level > _NEARLY_DARK_FACTOR * DARK_LEVEL and "window" in self._get_faults():
            self._set_fault("window", None)
            self._tested_level = math.inf
        elif self._settings is None and now - self._dark_since > _MAX_DARK_SECONDS:
            self._set_fault("window", _NO_LIGHT_MESSAGE)

    def _track_balance(self, level: float, frame: Frame) -> None:
        """Request a test after a challenge in which one illuminator gave much less light."""
        if not (frame.illumination and frame.exposure and frame.illumination.side):
            return
        if frame.illumination.dominant_state.is_challenge:
            self._challenge_levels[frame.illumination.side].append(level / frame.exposure.total)
            return
        if all(self._challenge_levels.values()):
            dimmer, brighter = sorted(map(fmean, self._challenge_levels.values()))
            self._is_test_requested |= brighter > _MAX_SIDE_RATIO * dimmer
        for levels in self._challenge_levels.values():
            levels.clear()

    def _is_test_due(self, level: float, now: float) -> bool:
        if self._is_test_requested:
            return True
        elapsed_seconds = now - self._tested_at
        if self._get_faults().keys() & {"window", "lights"}:
            return elapsed_seconds > _FAULT_INTERVAL_SECONDS
        if min(now - self._dim_since, elapsed_seconds) < _DIM_DELAY_SECONDS:
            return False
        has_dropped = level < _LEVEL_DROP_FACTOR * self._tested_level - DARK_LEVEL / 4
        return has_dropped or elapsed_seconds > _DIM_INTERVAL_SECONDS

    def _start_test(self, level: float, now: float) -> None:
        # A confirmation reverses the order, so that a visitor who walks away cannot bias both.
        self._test = LightTest(self._camera, now, is_reversed=self._suspected_side is not None)
        self._is_scene_empty = not self._is_test_requested and level < _DIM_LEVEL
        self._is_test_requested = False
        self._tested_at = now
        self._tested_level = level

    def _apply_result(self, result: LightTestResult | None) -> None:
        suspected_side = self._suspected_side
        self._suspected_side = None
        if result is None:
            return
        self._update_window_fault(result)
        if result.shows_both_working:
            self._set_fault("lights", None)
        elif side := result.dead_side:
            message = self._describe_dead_side(side)
            if side == suspected_side:
                self._set_fault("lights", message)
            elif suspected_side is None and self._get_faults().get("lights") != message:
                self._suspected_side = side
                self._is_test_requested = True

    def _update_window_fault(self, result: LightTestResult) -> None:
        now = self._tested_at
        is_overdue = now - self._dark_since > _MAX_DARK_SECONDS
        if self._is_scene_empty:
            self._cover_evidence.record_empty_scene(result)
        if not result.is_dark(_NEARLY_DARK_FACTOR):
            self._set_fault("window", None)
        elif result.is_dark() and (is_overdue or self._cover_evidence.indicates_cover(now)):
            self._set_fault("window", _NO_LIGHT_MESSAGE)

    def _describe_dead_side(self, side: Side) -> str:
        assert self._settings
        pin = self._settings.left_pin if side == "left" else self._settings.right_pin
        return (
            f"The {side} lamp adds no light, so members can fail the liveness check. Check that "
            f"it is not covered, and check its supply and its wire to GPIO {pin}."
        )
