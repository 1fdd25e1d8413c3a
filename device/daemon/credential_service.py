"""Passes cards and PINs from the readers to the authoriser. It needs no camera and no model."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from functools import partial

from lensfr.device.audit.event import Event, EventType
from lensfr.device.clock import SystemClock
from lensfr.device.daemon.annunciator import Annunciator
from lensfr.device.daemon.decision_executor import DecisionExecutor
from lensfr.device.daemon.event_writer import EventWriter
from lensfr.device.daemon.loop_channel import TimedEvent
from lensfr.device.decision.authoriser import Authoriser
from lensfr.device.door import indications
from lensfr.device.gallery.repository import GalleryRepository
from lensfr.device.hardware.readers import Credential, monitor_readers
from lensfr.device.storage.config import ReaderSettings
from lensfr.device.storage.home import Home
from lensfr.device.worker import Worker
from lensfr.errors import StorageError

_TICK_INTERVAL_SECONDS = 0.25


class CredentialService:
    def __init__(
        self,
        home: Home,
        authoriser: Authoriser,
        executor: DecisionExecutor,
        annunciator: Annunciator,
        events: EventWriter,
        clock: SystemClock,
    ) -> None:
        self.last_decision: TimedEvent | None = None
        # An unknown card number is never stored, because a misconfigured keypad sends PINs as card
        # numbers.
        self.last_unknown_card: str | None = None
        self._home = home
        self._authoriser = authoriser
        self._executor = executor
        self._annunciator = annunciator
        self._events = events
        self._clock = clock
        self._mutex = threading.Lock()  # so that simultaneous guesses cannot pass a lockout

    @contextmanager
    def read_in_background(self, settings: ReaderSettings | None) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(Worker("claims", self._run_tick, _TICK_INTERVAL_SECONDS))
            if settings:
                on_fault = partial(self._events.set_fault, "reader")
                stack.enter_context(monitor_readers(settings, self.present_credential, on_fault))
            else:
                self._events.set_fault("reader", None)
            yield

    def present_credential(self, credential: Credential) -> None:
        """Decide on `credential`, and unlock if it admits. Any thread may call this."""
        try:
            with self._mutex, GalleryRepository(self._home.gallery) as gallery:
                now = self._clock.get_monotonic_time()
                for decision in self._authoriser.present_credential(gallery, credential, now):
                    if decision.reason == "unknown_card":
                        self.last_unknown_card = credential.digits
                    event = self._executor.execute_decision(
                        decision, gallery, lambda _: credential.read_at
                    )
                    self.last_decision = TimedEvent(event, datetime.now().astimezone())
        except (StorageError, OSError) as error:
            self._events.enqueue_event(Event(EventType.NOT_OPENED, reason=str(error)))
            self._annunciator.show_outcome(indications.REFUSED)

    def _run_tick(self) -> None:
        """Deny a claim that has timed out, and prompt for what the current one lacks."""
        for decision in self._authoriser.expire_claim(self._clock.get_monotonic_time()):
            event = self._executor.report_denial(decision)
            self.last_decision = TimedEvent(event, datetime.now().astimezone())
        prompt = None
        if claim := self._authoriser.claim:
            prompt = indications.SHOW_FACE if claim.accepts_face else indications.SECOND_CREDENTIAL
        self._annunciator.update_claim(prompt)
