"""Executes a decision on any credential: it logs a grant, and only then unlocks."""

import logging
from collections.abc import Callable

from lensfr.device.audit.event import Event, EventType
from lensfr.device.clock import SystemClock
from lensfr.device.daemon.annunciator import Annunciator
from lensfr.device.daemon.event_writer import EventCallback, EventWriter
from lensfr.device.daemon.gallery_monitor import GalleryMonitor
from lensfr.device.daemon.lock_service import LockService
from lensfr.device.decision.authoriser import Decision
from lensfr.device.door import indications
from lensfr.device.gallery.person import Person
from lensfr.device.gallery.repository import GalleryRepository
from lensfr.errors import CameraError, LockError, StorageError

_log = logging.getLogger(__name__)


class DecisionExecutor:
    def __init__(
        self,
        events: EventWriter,
        lock_service: LockService,
        gallery_monitor: GalleryMonitor,
        annunciator: Annunciator,
        clock: SystemClock,
        subscribers: list[EventCallback],
    ) -> None:
        self._events = events
        self._lock_service = lock_service
        self._gallery_monitor = gallery_monitor
        self._annunciator = annunciator
        self._clock = clock
        self._subscribers = subscribers

    def execute_decision(
        self,
        decision: Decision,
        gallery: GalleryRepository,
        confirm_presence: Callable[[Person], float],
        shows_denial: bool = True,
    ) -> Event:
        """Return the outcome, which is "not_opened" for a grant that could not be executed.

        `confirm_presence` runs just before the unlock. It returns the monotonic time at which the
        person was last known to be at the door, or raises to keep it locked.
        """
        event = decision.to_event()
        if decision.is_granted and decision.person:
            try:
                self._log_grant(event, gallery)
                self._lock_service.grant_access(decision.person, confirm_presence(decision.person))
            except (LockError, StorageError, CameraError) as error:
                event = Event(EventType.NOT_OPENED, event.name, str(error))
        self._report_outcome(event, shows_denial)
        local_time = self._clock.get_local_time()
        if event.event == EventType.GRANTED and decision.person and local_time:
            try:
                gallery.record_visit(decision.person.uid, local_time, decision.needed_pin)
            except StorageError as error:
                _log.warning("The time of a visit could not be stored. %s", error)
        return event

    def report_denial(self, denial: Decision) -> Event:
        event = denial.to_event()
        self._report_outcome(event, shows_denial=True)
        return event

    def _log_grant(self, event: Event, gallery: GalleryRepository) -> None:
        try:
            self._gallery_monitor.verify_writable(gallery)
            self._events.write_events(event)
        except StorageError as error:
            raise StorageError(
                "Nobody is let in while a grant cannot be logged or a revocation cannot be "
                f"stored. {error}"
            ) from error

    def _report_outcome(self, event: Event, shows_denial: bool) -> None:
        if event.event != EventType.GRANTED:
            self._events.enqueue_event(event)
        for subscriber in self._subscribers:
            subscriber(event)
        if event.event == EventType.GRANTED:
            if self._lock_service.state.lock != "panel":  # a panel makes its own decision
                self._annunciator.show_outcome(indications.GRANTED)
        elif shows_denial:
            self._annunciator.show_outcome(indications.select_denial_indication(event.reason))
