"""The part of `EventWriter` that uses the databases: it writes to the log or to the spool."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from datetime import datetime

from lensfr.device.audit.event import Event, redact_reason
from lensfr.device.audit.log import AuditLog
from lensfr.device.daemon.event_spool import EventSpool, Record
from lensfr.device.gallery.repository import GalleryRepository
from lensfr.device.storage.home import Home
from lensfr.errors import InUseError, LensfrError, StorageError

Entry = tuple[Event, str | None, datetime]  # an event, its actor and its time


class EventStore:
    """Not thread-safe. Each method that uses the log raises `StorageError` if that fails."""

    def __init__(self, home: Home, spool: EventSpool) -> None:
        self._home = home
        self._spool = spool
        self._log: AuditLog | None = None
        self._open_files = ExitStack()

    def add_entries(self, entries: Sequence[Entry]) -> None:
        """Write the spooled entries and then `entries`, in one transaction."""
        with (
            self._open_log() as log,
            self._spool.drain_records() as records,
            log.database.write_transaction(),
        ):
            spooled = self._decode_records(records)
            for event, actor, time in [*spooled, *entries]:
                log.add_event(event, actor, time)

    def spool_entries(self, entries: Sequence[Entry]) -> bool:
        """Return whether `entries` were stored in the spool.

        A person is stored there by uid, because an erasure does not reach that file.
        """
        uids = {}
        if names := {event.name for event, _, _ in entries if event.name}:
            with suppress(LensfrError, OSError), GalleryRepository(self._home.gallery) as gallery:
                uids = {
                    name: person.uid for name in names if (person := gallery.find_by_name(name))
                }
        records = [
            {
                "event": event.event,
                "person_uid": event.name and uids.get(event.name, ""),
                "reason": event.reason,
                "score": event.score,
                "by": actor,
                "time": time.isoformat(),
            }
            for event, actor, time in entries
        ]
        return self._spool.append_records(records)

    def prune_log(self, max_age_days: int | None, max_count: int) -> None:
        with self._open_log() as log:
            log.prune_events(max_age_days, max_count)

    def close_log(self) -> None:
        self._log = None
        self._open_files.close()

    @contextmanager
    def _open_log(self) -> Iterator[AuditLog]:
        try:
            if self._log is None:
                self._log = self._open_files.enter_context(AuditLog(self._home.log))
            yield self._log
        except (StorageError, InUseError, OSError) as error:
            self.close_log()
            raise StorageError(str(error)) from error

    def _decode_records(self, records: list[Record]) -> list[Entry]:
        names = {}
        if uids := {record["person_uid"] for record in records if record["person_uid"]}:
            with suppress(LensfrError, OSError), GalleryRepository(self._home.gallery) as gallery:
                names = {uid: person.name for uid in uids if (person := gallery.find_by_uid(uid))}
        entries: list[Entry] = []
        for record in records:
            uid = record["person_uid"]
            event = Event(record["event"], names.get(uid), record["reason"], record["score"])
            if uid is not None and uid not in names:
                event = replace(event, reason=redact_reason(event.event, event.reason))
            entries.append((event, record["by"], datetime.fromisoformat(record["time"])))
        return entries
