"""Decides when the service must exit, because only a new process can clear a fault."""

import errno
import os
import time

from lensfr.device.door.state import DoorState
from lensfr.errors import LensfrError, PinError

# The time that a fault must last before a restart, so that futile restarts rarely interrupt the
# inputs.
RESTART_DELAY_SECONDS = 60.0


class RestartRequiredError(LensfrError):
    """The service exits with this, and systemd starts it again."""


class RestartPolicy:
    """Requests a restart for two faults that retrying in this process cannot clear.

    picamera2 caches its camera manager, so a camera that failed to close stays busy. systemd makes
    the PWM directory writable only if it exists when the service starts.
    """

    def __init__(self) -> None:
        self._has_read_only_pwm = False
        self._fault_started_at: float | None = None

    def record_failure(self, error: Exception) -> None:
        """Record the `error` that stopped recognition."""
        cause_number = getattr(error.__cause__, "errno", None)
        self._has_read_only_pwm = isinstance(error, PinError) and cause_number == errno.EROFS

    def raise_if_due(self, state: DoorState, frame_count: int) -> None:
        """Raise `RestartRequiredError` if a restart is overdue, unless the door is unlocked.

        A camera counts only if `frame_count` shows that it has worked in this process, so that a
        missing one causes no restart loop.
        """
        camera_fault = state.problems.get("camera") if frame_count else None
        pwm_fault = state.problems.get("recognition") if self._has_read_only_pwm else None
        is_under_systemd = "NOTIFY_SOCKET" in os.environ
        if not ((fault := camera_fault or pwm_fault) and is_under_systemd):
            self._fault_started_at = None
        elif self._fault_started_at is None:
            self._fault_started_at = time.monotonic()
        elif state.lock == "open":
            return  # an exit would lock the door during a fire alarm or a hold-open
        elif time.monotonic() - self._fault_started_at >= RESTART_DELAY_SECONDS:
            raise RestartRequiredError(f"The service restarts to clear this fault: {fault}")
