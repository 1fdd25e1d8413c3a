"""Queues events for the log, so that a slow or full disk delays nothing else."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING

from lensfr.device.audit.event import Event
from lensfr.device.daemon.event_spool import EventSpool
from lensfr.device.storage.home import Home
from lensfr.device.worker import Worker
from lensfr.errors import StorageError

if TYPE_CHECKING:
    from lensfr.device.daemon.event_store import Entry, EventStore

EventCallback = Callable[[Event], None]

_MAX_QUEUE_LENGTH = 10_000
_RETRY_INTERVAL_SECONDS = 1.0
_log = logging.getLogger(__name__)


class EventWriter:
    """Logs events, and tracks which components have a fault. Every method is thread-safe."""

    def __init__(self, home: Home, on_event: EventCallback = lambda event: None) -> None:
        """`on_event` receives each event in order, whether or not it could be written."""
        self.subscribers = [on_event]  # subscribers must not block
        self.event_count = 0
        self._home = home
        self._spool = EventSpool(home)
        self._faults: dict[str, str] = {}
        self._queued: deque[Entry] = deque(maxlen=_MAX_QUEUE_LENGTH)
        # Entries that are in neither the log nor the spool.
        self._unwritten: deque[Entry] = deque(maxlen=_MAX_QUEUE_LENGTH)
        self._has_used_store = False
        self._mutex = threading.RLock()
        self._worker = Worker("events", self.flush_events, _RETRY_INTERVAL_SECONDS)

    @property
    def faults(self) -> dict[str, str]:
        """The cause and remedy of each current fault, by component."""
        return self._faults.copy()

    @contextmanager
    def write_in_background(self) -> Iterator[None]:
        """Write queued events on a worker thread during the block, and then close."""
        self._spool.reserve_space()
        try:
            with self._worker:
                yield
        finally:
            self.close()

    def close(self) -> None:
        self.flush_events()
        # Write the "log_failed" or "log_recovered" event that the previous flush may have queued.
        self.flush_events()
        self.close_log()

    def enqueue_event(self, event: Event, actor: str | None = None) -> None:
        """Queue `event` with the current time, and return without waiting for the disk."""
        self._queued.append(_create_entry(event, actor))
        self._worker.interrupt_wait()

    def write_events(self, *events: Event, actor: str | None = None) -> None:
        """Commit `events` to the log now, or raise `StorageError` and discard them."""
        with self._mutex:
            self.flush_events()
            self._write_entries(*(_create_entry(event, actor) for event in events))
            for event in events:
                self._publish_event(event)

    def set_fault(self, component: str, message: str | None) -> None:
        """Set or clear the fault of `component`, and log its start and its end once each."""
        had_fault = component in self._faults
        if message:
            self._faults[component] = message
        else:
            self._faults.pop(component, None)
        if had_fault != bool(message):
            kind = f"{component}_failed" if message else f"{component}_recovered"
            self.enqueue_event(Event(kind, reason=message))

    def flush_events(self) -> None:
        """Write the queued events to the log or, if that fails, to the spool."""
        with self._mutex:
            entries = [self._queued.popleft() for _ in range(len(self._queued))]
            self._unwritten += entries
            try:
                if self._unwritten or self._spool.has_records():
                    self._write_entries()
            except StorageError:
                if self._unwritten and self._store.spool_entries(self._unwritten):
                    self._unwritten.clear()
            for event, _, _ in entries:
                self._publish_event(event)

    def prune_log(self, max_age_days: int | None, max_count: int) -> None:
        with self._mutex:
            try:
                self._store.prune_log(max_age_days, max_count)
            except StorageError as error:
                self.set_fault("log", str(error))

    def close_log(self) -> None:
        """Close the log's file, which a restore may have replaced. The next write reopens it."""
        with self._mutex:
            if self._has_used_store:
                self._store.close_log()

    @cached_property
    def _store(self) -> "EventStore":
        # The database library imports NumPy. A command to the lock must not depend on that.
        from lensfr.device.daemon.event_store import EventStore

        self._has_used_store = True
        return EventStore(self._home, self._spool)

    def _write_entries(self, *entries: "Entry") -> None:
        try:
            self._store.add_entries([*self._unwritten, *entries])
        except StorageError as error:
            self.set_fault("log", str(error))
            raise
        self._unwritten.clear()
        self.set_fault("log", None)

    def _publish_event(self, event: Event) -> None:
        self.event_count += 1
        for subscriber in self.subscribers:
            try:
                with suppress(OSError):  # the callback prints to a closed pipe or a full disk
                    subscriber(event)
            except Exception:
                _log.exception("The event callback failed.")


def _create_entry(event: Event, actor: str | None) -> "Entry":
    event = replace(event, reason=_replace_surrogates(event.reason))
    return event, _replace_surrogates(actor), datetime.now(UTC)


def _replace_surrogates(text: str | None) -> str | None:
    """Replace a path's undecodable bytes, for which SQLite would reject the whole batch."""
    return text and text.encode(errors="replace").decode()
