"""Keeps the lock consistent with the gallery, also while recognition is not running."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from lensfr.device.clock import SystemClock
from lensfr.device.daemon.event_writer import EventWriter
from lensfr.device.daemon.lock_service import LockService
from lensfr.device.door.schedule import find_reason_to_relock
from lensfr.device.gallery.repository import GalleryRepository
from lensfr.device.storage.home import Home
from lensfr.device.worker import Worker
from lensfr.errors import LensfrError, StorageError

_CHECK_INTERVAL_SECONDS = 1.0


class GalleryMonitor:
    def __init__(
        self, home: Home, lock_service: LockService, events: EventWriter, clock: SystemClock
    ) -> None:
        self._home = home
        self._lock_service = lock_service
        self._events = events
        self._clock = clock

    @contextmanager
    def check_in_background(self) -> Iterator[None]:
        """Check once before the block, so that a restart resumes no revoked scheduled unlock."""
        self._check_gallery()
        with Worker("gallery", self._check_gallery, _CHECK_INTERVAL_SECONDS):
            yield

    def verify_writable(self, gallery: GalleryRepository) -> None:
        """Raise `StorageError`, and report a fault, unless a revocation could be stored now."""
        try:
            gallery.verify_writable()
        except StorageError as error:
            self._events.set_fault("gallery", str(error))
            raise
        self._events.set_fault("gallery", None)

    def _check_gallery(self) -> None:
        """End a scheduled unlock after a revocation or holiday, and detect a fault's end."""
        period = self._lock_service.active_period
        has_fault = "gallery" in self._events.faults
        if not (period or has_fault):
            return
        # The frame loop reports a gallery that cannot be read.
        with suppress(LensfrError, OSError), GalleryRepository(self._home.gallery) as gallery:
            if period and (local_time := self._clock.get_local_time()):
                first_person = gallery.find_by_uid(period.person_uid) if period.person_uid else None
                holidays = {holiday.day for holiday in gallery.holidays.list_holidays()}
                if cause := find_reason_to_relock(period, first_person, holidays, local_time):
                    self._lock_service.end_scheduled_unlock(period, cause)
            if has_fault:
                self.verify_writable(gallery)
