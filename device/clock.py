"""The monotonic and local time that access decisions and the lock use."""

import threading
import time
from datetime import datetime

from lensfr.device.audit.time_zone import reload_time_zone
from lensfr.device.hardware.system import is_clock_synchronised

UNSYNCHRONISED_MESSAGE = (
    "Not synchronised, so people with hours or an expiry date are refused. Connect the network, "
    "or fit a real-time clock and set trust_clock = true."
)
_SYNC_CHECK_INTERVAL_SECONDS = 20.0


class SystemClock:
    """The system's clocks.

    A Pi has no real-time clock and boots with the time of its last shutdown, so local time is
    withheld until the system reports that it is synchronised, unless it is `trusted`.
    """

    def __init__(self, trusted: bool) -> None:
        self._is_trusted = trusted or is_clock_synchronised()
        self._checked_at = time.monotonic()

    def get_monotonic_time(self) -> float:
        return time.monotonic()

    def get_local_time(self) -> datetime | None:
        """Return the local time, or None while the clock is not synchronised."""
        reload_time_zone()
        if self._is_trusted:
            return datetime.now().astimezone()
        if time.monotonic() - self._checked_at > _SYNC_CHECK_INTERVAL_SECONDS:
            self._checked_at = time.monotonic()
            # The check starts a subprocess, which the caller must not wait for.
            threading.Thread(target=self._check_synchronisation, daemon=True).start()
        return None

    def _check_synchronisation(self) -> None:
        self._is_trusted = is_clock_synchronised()


class PlaybackClock(SystemClock):
    """A clock whose monotonic time is advanced by the source of recorded or simulated frames."""

    elapsed_seconds = 0.0
    _local_time: datetime | None = None
    _local_time_set_at = 0.0  # in `elapsed_seconds`

    def set_local_time(self, local_time: datetime | None) -> None:
        """Fix the local time, or follow the system's again if `local_time` is None.

        The monotonic time advances by the size of the step, so that a lockout can end.
        """
        local_time = local_time and local_time.astimezone(local_time.tzinfo)
        now = datetime.now().astimezone()
        step = abs((local_time or now) - (self._local_time or now))
        step_end = self._local_time_set_at + step.total_seconds()
        self.elapsed_seconds = max(self.elapsed_seconds, step_end)
        self._local_time = local_time
        self._local_time_set_at = self.elapsed_seconds

    def get_local_time(self) -> datetime | None:
        return self._local_time or super().get_local_time()

    def get_monotonic_time(self) -> float:
        return self.elapsed_seconds
