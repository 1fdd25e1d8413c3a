"""Erases the people who have been expired or disabled for `privacy.erase_after_days`."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from lensfr.device.audit.log import AuditLog
from lensfr.device.clock import SystemClock
from lensfr.device.gallery.inactivity import read_change_times
from lensfr.device.gallery.repository import GalleryRepository
from lensfr.device.site.inactive_people import erase_listed_people, list_inactive_people
from lensfr.device.storage.home import Home
from lensfr.device.worker import Worker
from lensfr.errors import LensfrError

_ACTOR = "automatic erasure"
_INTERVAL_SECONDS = 3600.0
_CLOCK_POLL_SECONDS = 5.0
# Time to correct an expiry date that was mistyped into the distant past.
_EXPIRY_GRACE_SECONDS = 7 * 86400
_log = logging.getLogger(__name__)


@contextmanager
def erase_in_background(home: Home, clock: SystemClock, days: int | None) -> Iterator[None]:
    """Erase once an hour during the block, unless `days` is None."""

    def run_erasure() -> float:
        try:
            with AuditLog(home.log) as log:
                retention_time = log.read_retention_time()
            if retention_time is None or clock.get_local_time() is None:
                return _CLOCK_POLL_SECONDS
            assert days
            # The retention time follows a clock jump gradually, so a wrong date erases nobody.
            erase_overdue_people(home, min(time.time(), retention_time.timestamp()), days)
        except (LensfrError, OSError) as error:
            _log.warning("The automatic erasure will be tried again in an hour. %s", error)
        return _INTERVAL_SECONDS

    worker = Worker("erasure", run_erasure, _INTERVAL_SECONDS)
    if days:
        worker.start()
    try:
        yield
    finally:
        worker.request_stop()  # a reload must not wait for a site's server


def erase_overdue_people(home: Home, now: float, days: int) -> None:
    entries = list_inactive_people(home, now, days)
    with GalleryRepository(home.gallery) as gallery:
        expiry_set_times = read_change_times(gallery, "expiry_set_at")
    overdue = [
        entry
        for entry in entries
        if entry.cause == "disabled"
        or now - expiry_set_times.get(entry.person.uid, now) >= _EXPIRY_GRACE_SECONDS
    ]
    erase_listed_people(home, overdue, _ACTOR)
