"""Combines a camera with its illuminators, and labels each frame with its illumination and time."""

import random
import threading
from collections import deque
from dataclasses import replace
from typing import Protocol

from lensfr.device.camera.frame import Frame
from lensfr.device.camera.illumination import (
    DutyCycles,
    ExposureTiming,
    FrameIllumination,
    IlluminatorState,
)
from lensfr.device.camera.source import FrameSource
from lensfr.device.clock import SystemClock
from lensfr.device.liveness.challenge import ChallengeGenerator

_MAX_LATENCY_SECONDS = 0.03
_LATENCY_GAIN = 0.25  # the fraction of each timing error that corrects the latency estimate
_MAX_SWITCH_SECONDS = 0.025
_HISTORY_LENGTH = 32  # illuminator settings; far more than can occur during one frame's delivery


class Lamps(Protocol):
    dims: bool  # whether the illuminators support levels between off and on

    def light(self, power: DutyCycles) -> None: ...


class IlluminatedCamera:
    def __init__(
        self,
        source: FrameSource,
        lamps: Lamps | None,
        clock: SystemClock,
        rng: random.Random | None = None,
    ) -> None:
        """`rng` makes the challenge repeatable, so only a simulation may pass one."""
        self.source = source
        self.lamps = lamps
        self.is_challenging = False
        self.prefers_standby = False
        self.prefers_fast_frames = False
        # Duty cycles that replace the challenge's during a test, and when they took effect.
        self.requested_override: DutyCycles | None = None
        self.applied_override: tuple[DutyCycles | None, float] = (None, 0.0)
        self._clock = clock
        self._challenge = ChallengeGenerator(bool(lamps and lamps.dims), rng)
        # When each setting took effect. None marks an interval in which the setting is unknown.
        self._history: deque[tuple[float, IlluminatorState | None]] = deque(maxlen=_HISTORY_LENGTH)
        self._mutex = threading.Lock()
        self._latest_timing: ExposureTiming | None = None
        self._advanced_at = 0.0
        self._target_time = 0.0  # the monotonic time at which the next switch should take effect
        # From the illuminator thread's wake-up time to the actual change.
        self._latency_seconds = 0.0
        self.advance_lamps()

    def capture_frame(self) -> Frame:
        """Return the next frame, with its `illumination` and `time` set.

        With a free-running sensor, another thread must call `advance_lamps` after each
        `compute_switch_delay`. With any other source, this method advances them.
        """
        # Without dimming, the flash limit sets a challenge's duration at any frame rate.
        fast = self.prefers_fast_frames and bool(self.lamps and self.lamps.dims)
        is_testing_lights = self.requested_override is not None
        frame = self.source.capture_frame(self.is_challenging, fast and not is_testing_lights)
        timing = self._latest_timing = frame.timing
        lighting = frame.illumination
        if self.lamps and timing:
            with self._mutex:
                lighting = FrameIllumination.from_history(timing, list(self._history))
        elif self.lamps:
            lighting = FrameIllumination.from_state(self._challenge.state)
            self.advance_lamps()
        # Liveness detection does not model the standby level, so it must not use such a frame.
        if lighting and any(state.is_standby for state, _ in lighting.state_fractions):
            lighting = None
        time = timing.mid_exposure_time if timing else self._clock.get_monotonic_time()
        return replace(frame, illumination=lighting, time=time)

    def compute_switch_delay(self) -> float | None:
        """Return the seconds until the illuminators should change, or None if no sensor is running.

        They change while the sensor's middle rows are between two exposures, so that each frame
        is exposed almost entirely under one setting.
        """
        if (timing := self._latest_timing) is None:
            return None
        now = self._clock.get_monotonic_time()
        earliest = max(now, self._advanced_at + timing.period / 2)
        exposure_gap = timing.mid_exposure_time + timing.period / 2
        self._target_time = earliest + (exposure_gap - earliest) % timing.period
        return max(0, self._target_time - self._latency_seconds - now)

    def advance_lamps(self) -> None:
        """Apply the challenge's next setting, and record when it took effect."""
        with self._mutex:
            previous = self._challenge.state
            self._advanced_at = self._clock.get_monotonic_time()
            if self._update_override(self._advanced_at):
                return
            setting = self._challenge.advance_state(
                self.is_challenging, self._advanced_at, self.prefers_standby
            )
            started_at = self._clock.get_monotonic_time()
            if self.lamps and (setting.duty_cycles != previous.duty_cycles or not self._history):
                self.lamps.light(setting.duty_cycles)
            changed_at = self._clock.get_monotonic_time()
            if changed_at - started_at > _MAX_SWITCH_SECONDS:
                self._history.append((started_at, None))
            else:
                changed_at = (started_at + changed_at) / 2
            self._history.append((changed_at, setting))
        if self._target_time:
            latency = self._latency_seconds + _LATENCY_GAIN * (changed_at - self._target_time)
            self._latency_seconds = min(max(latency, 0), _MAX_LATENCY_SECONDS)

    def _update_override(self, now: float) -> bool:
        """Apply `requested_override` once the flash limit allows. Return whether one was active."""
        requested = self.requested_override
        applied, _ = self.applied_override
        if self.lamps and requested != applied and self._challenge.reserve_flash(now):
            self.lamps.light(requested or self._challenge.state.duty_cycles)
            changed_at = self._clock.get_monotonic_time()
            self._history.append((now, None))
            if requested is None:
                self._history.append((changed_at, self._challenge.state))
            self.applied_override = requested, changed_at
            return True
        return applied is not None
