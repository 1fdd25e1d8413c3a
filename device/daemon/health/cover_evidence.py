"""Records whether total darkness at this door would mean a covered window.

A covered sensor and a pitch-dark doorway that reflects no illuminator give identical frames, so
only the door's history can tell them apart. Darkness counts as a cover if the empty doorway has
always reflected the illuminators, if it follows daylight at once, if there was daylight at this
time yesterday, or if people pass through the door unseen.
"""

import math

from lensfr.device.camera.frame import Frame
from lensfr.device.daemon.health.light_test import DARK_LEVEL, LightTestResult
from lensfr.device.daemon.standby import STANDBY_SETTLING_SECONDS

# The mean light level for each second of total exposure. A scene at about 2,000 lux gives this
# through the reference mask. A lens needs less, but then also detects far fainter reflections.
_MIN_DAYLIGHT_RATE = 0.09
_MIN_DAYLIGHT_SECONDS = 600.0  # longer than a car's headlights usually stay
_MAX_DAYLIGHT_GAP_SECONDS = 60.0
_DAY_SECONDS = 24 * 3600.0
# Grants by card or PIN during one total darkness. Each holder should reflect the illuminators.
_MIN_UNSEEN_GRANT_COUNT = 3


class CoverEvidence:
    def __init__(self) -> None:
        self._always_reflects: bool | None = None  # None until the first measurement
        self._daylight_since = 0.0
        self._daylight_at = -math.inf
        self._daylight_ends: dict[float, float] = {}  # of the last day's periods, by their starts
        self._unseen_grant_count = 0
        self._full_power_rate: float | None = None  # of the last frame before a standby
        self._full_power_at = 0.0

    @property
    def has_unseen_grants(self) -> bool:
        return self._unseen_grant_count >= _MIN_UNSEEN_GRANT_COUNT

    def indicates_cover(self, now: float) -> bool:
        """Return whether total darkness at the monotonic time `now` cannot be a normal night."""
        expects_daylight = any(
            now - end < _MAX_DAYLIGHT_GAP_SECONDS or start <= now - _DAY_SECONDS <= end
            for start, end in self._daylight_ends.items()
        )
        return expects_daylight or self.has_unseen_grants or bool(self._always_reflects)

    def record_grant(self) -> None:
        self._unseen_grant_count += 1

    def record_empty_scene(self, result: LightTestResult) -> None:
        """Take a measurement that was made without a visitor.

        Total darkness says nothing about the doorway. Nor does light from one side only, which
        means a dead illuminator, or a cover that was put on during the measurement.
        """
        if not result.is_dark() and result.dead_side is None:
            self._always_reflects = result.has_reflection and self._always_reflects is not False

    def record_frame(self, frame: Frame, level: float, is_standby: bool) -> None:
        """Track daylight, and measure the reflection by the light that each standby removes."""
        assert frame.exposure
        rate = level / frame.exposure.total
        if level >= DARK_LEVEL:
            self._unseen_grant_count = 0
        if rate >= _MIN_DAYLIGHT_RATE:
            self._record_daylight(frame.time)
        if not is_standby:
            self._full_power_rate = rate
            self._full_power_at = frame.time
        elif self._full_power_rate and frame.time > self._full_power_at + STANDBY_SETTLING_SECONDS:
            reflection = self._full_power_rate * frame.exposure.total - level
            self.record_empty_scene(LightTestResult(level, reflection, reflection))
            self._full_power_rate = None

    def _record_daylight(self, now: float) -> None:
        if now - self._daylight_at > _MAX_DAYLIGHT_GAP_SECONDS:
            self._daylight_since = now
            self._daylight_ends = {
                start: end for start, end in self._daylight_ends.items() if now - end < _DAY_SECONDS
            }
        self._daylight_at = now
        if now - self._daylight_since >= _MIN_DAYLIGHT_SECONDS:
            self._daylight_ends[self._daylight_since] = now
