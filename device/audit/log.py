"""The audit log: every decision and administrative change. It holds no images."""

import json
import secrets
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from pathlib import Path
from typing import Unpack, cast

from lensfr.device.audit.entry import EventFilters, LogEntry
from lensfr.device.audit.event import Event
from lensfr.device.audit.identities import resolve_actor, resolve_event
from lensfr.device.audit.time_zone import reload_time_zone
from lensfr.device.gallery.names import compute_name_key, filter_by_search
from lensfr.device.gallery.repository import GalleryRepository
from lensfr.device.storage.database import Repository, SqliteDatabase, count_rows
from lensfr.device.storage.home import Home
from lensfr.errors import StorageError

_PRUNE_BATCH_SIZE = 5000
_MAX_PRUNE_SECONDS = 1.0  # the service processes no frames while it prunes
# The retention time follows the clock across a gap of up to this length. After a longer gap, it
# advances at `_RETENTION_CATCH_UP_RATE` times real time until it has caught up.
_MAX_TRUSTED_CLOCK_GAP = timedelta(days=1)
_RETENTION_CATCH_UP_RATE = 4
_PROCESS_START_MONOTONIC = time.monotonic()

# Ids give the order of events, since the clock may have been wrong. They can have gaps.
_MIGRATIONS = [
    """
    CREATE TABLE events (
        id INTEGER PRIMARY KEY,
        time TEXT NOT NULL,
        event TEXT NOT NULL,
        name TEXT,
        key TEXT,
        reason TEXT,
        score REAL,
        by TEXT
    );
    CREATE INDEX events_by_time ON events (time)
    """,
    # A site's server deduplicates events by their uid.
    """
    ALTER TABLE events ADD COLUMN uid TEXT;
    ALTER TABLE events ADD COLUMN door TEXT;
    ALTER TABLE events ADD COLUMN is_sent INTEGER NOT NULL DEFAULT 0;
    UPDATE events SET uid = time || id;
    CREATE INDEX events_by_key ON events (key);
    CREATE INDEX events_to_send ON events (id) WHERE is_sent = 0;
    CREATE TABLE site (door TEXT NOT NULL)
    """,
    # `retention` has at most one row: the time from which the age of events was last measured.
    """
    CREATE TABLE retention (time TEXT NOT NULL);
    CREATE INDEX events_by_actor ON events (by) WHERE by NOT NULL
    """,
]
_LOCAL_DOOR = "(SELECT door FROM site)"
_EVENT_DOOR = f"coalesce(door, {_LOCAL_DOOR})"  # events from before a join have no door
# A loose index scan, which reads one index entry for each distinct name.
_DISTINCT_NAME_KEYS = """
    WITH RECURSIVE found(key) AS (
        SELECT min(key) FROM events
        UNION ALL SELECT (SELECT min(key) FROM events WHERE key > found.key) FROM found
        WHERE key IS NOT NULL
    ) SELECT key FROM found WHERE key IS NOT NULL
"""


class AuditLog(Repository):
    def __init__(self, path: Path, gallery: GalleryRepository | None = None) -> None:
        """`gallery` is the one beside `path`, if the caller has it open and in no transaction."""
        self.database = SqliteDatabase(path, _MIGRATIONS)
        self._home = Home(path.parent, path.parent / "models")
        self._borrowed_gallery = gallery
        self._people: GalleryRepository | None = None
        self._last_prune_monotonic = time.monotonic()

    def __exit__(self, *_: object) -> None:
        self._close_gallery()
        self.database.close()

    def add_event(self, event: Event, by: str | None = None, at: datetime | None = None) -> None:
        """Append `event`, caused by the administrator `by` at the time `at` (by default, now).

        Names are checked against the gallery beside this log, under the log's write lock. So an
        erasure either has committed and the name is left out, or redacts this row afterwards.
        """
        with self.database.write_transaction() as db:
            event, by = self._resolve_names(event, by)
            row = event.as_json() | {
                "time": _format_timestamp(at or datetime.now(UTC)),
                "by": by,
                "key": event.name and compute_name_key(event.name),
                "uid": secrets.token_hex(12),
            }
            db.execute(
                "INSERT INTO events (time, event, name, key, reason, score, by, uid, door) VALUES "
                f"(:time, :event, :name, :key, :reason, :score, :by, :uid, {_LOCAL_DOOR})",
                row,
            )

    def get_door_name(self) -> str | None:
        """Return this door's name, or None if it is in no site."""
        with self.database.read_transaction() as db:
            return cast(str | None, db.execute(f"SELECT {_LOCAL_DOOR}").fetchone()[0])

    def get_revision(self) -> int:
        """Return a number that changes with each new event."""
        with self.database.read_transaction() as db:
            return int(db.execute("SELECT coalesce(max(id), 0) FROM events").fetchone()[0])

    def prune_events(self, days: int | None, max_count: int) -> None:
        """Delete all but the latest `max_count` events, and any that are older than `days`.

        After `_MAX_PRUNE_SECONDS`, the remainder is left for the next call.
        """
        deadline = time.monotonic() + _MAX_PRUNE_SECONDS
        if days:
            cutoff = _format_timestamp(self._advance_retention_time() - timedelta(days))
            while self._delete_events("AND time < ?", _PRUNE_BATCH_SIZE, cutoff):
                if time.monotonic() > deadline:
                    return
        with self.database.read_transaction() as db:
            excess_count = count_rows(db, "events") - max_count
        for remaining_count in range(excess_count, 0, -_PRUNE_BATCH_SIZE):
            self._delete_events("ORDER BY id", min(remaining_count, _PRUNE_BATCH_SIZE))
            if time.monotonic() > deadline:
                return

    def read_retention_time(self) -> datetime | None:
        """Return the time from which `prune_events` last measured ages, if it ever has."""
        with self.database.read_transaction() as db:
            row = db.execute("SELECT time FROM retention").fetchone()
        return datetime.fromisoformat(row[0]) if row else None

    def count_prunable(self, days: int, max_count: int) -> int:
        """Return how many events are older than `days`, or beyond the latest `max_count`."""
        cutoff = _format_timestamp(datetime.now(UTC) - timedelta(days))
        with self.database.read_transaction() as db:
            query = "SELECT count(*) FROM events WHERE time < ?"
            (expired_count,) = db.execute(query, [cutoff]).fetchone()
            return max(int(expired_count), count_rows(db, "events") - max_count)

    def search_events(self, **filters: Unpack[EventFilters]) -> Iterator[LogEntry]:
        """Yield the matching events in the order in which they happened, with local times."""
        reload_time_zone()
        # The cache is not shared, since a later search may run in another time zone.
        split_local_time = lru_cache(1)(_split_local_time)
        conditions = self._build_conditions(filters)
        rows = f"SELECT * FROM events WHERE {' AND '.join(conditions) or 1}"
        if (last := filters.get("last")) is not None:
            rows = f"SELECT * FROM ({rows} ORDER BY id DESC LIMIT {last:d})"
        columns = f"time, event, name, reason, score, by, {_EVENT_DOOR}, id"
        query = f"SELECT {columns} FROM ({rows}) ORDER BY id"
        with self.database.read_transaction() as db:
            for utc_time, *fields in db.execute(query, list(conditions.values())):
                local_minute, offset = split_local_time(utc_time[:16])
                seconds = utc_time[17:19]
                yield LogEntry(datetime.fromisoformat(local_minute + seconds + offset), *fields)

    def list_name_keys(self) -> list[str]:
        """Return the `compute_name_key` of each distinct name in the log."""
        with self.database.read_transaction() as db:
            return [key for (key,) in db.execute(_DISTINCT_NAME_KEYS)]

    def _resolve_names(self, event: Event, actor: str | None) -> tuple[Event, str | None]:
        if not (event.name or actor) or not self._home.gallery.exists():
            return event, actor
        try:
            people = self.open_gallery()
            event = resolve_event(self._home, people, event)
            actor = actor and resolve_actor(self._home, people, actor)
        except (StorageError, OSError):
            # An unreadable gallery must not stop the log. `finish_erasure` checks every name again.
            self._close_gallery()
        return event, actor

    def open_gallery(self) -> GalleryRepository:
        """Return the gallery beside this log, which stays open as long as the log."""
        if self._borrowed_gallery:
            return self._borrowed_gallery
        if self._people:
            with suppress(StorageError):
                self._people.database.get_data_version()  # raises if the file was replaced
                return self._people
            self._close_gallery()
        self._people = GalleryRepository(self._home.gallery)
        return self._people

    def _close_gallery(self) -> None:
        if self._people:
            self._people.database.close()
            self._people = None

    def _advance_retention_time(self) -> datetime:
        """Return and store the time from which the age of events is measured.

        It is the clock's time, unless the clock has jumped ahead. A wrong clock and a long
        shutdown look alike, and only the first must not empty the log, so a jump is followed
        gradually.
        """
        now = datetime.now(UTC)
        running_time = timedelta(seconds=time.monotonic() - self._last_prune_monotonic)
        self._last_prune_monotonic = time.monotonic()
        process_start = now - timedelta(seconds=time.monotonic() - _PROCESS_START_MONOTONIC)
        query = """
            SELECT coalesce(
                (SELECT time FROM retention), (SELECT max(time) FROM events WHERE time < ?)
            )
        """
        with self.database.write_transaction() as db:
            (stored,) = db.execute(query, [_format_timestamp(process_start)]).fetchone()
            previous = datetime.fromisoformat(stored) if stored else now
            retention_time = now
            if now - previous > _MAX_TRUSTED_CLOCK_GAP:
                retention_time = min(now, previous + _RETENTION_CATCH_UP_RATE * running_time)
            db.execute("DELETE FROM retention")
            latest = _format_timestamp(max(previous, retention_time))
            db.execute("INSERT INTO retention VALUES (?)", [latest])
        return retention_time

    def _build_conditions(self, filters: EventFilters) -> dict[str, object]:
        """Return an SQL condition, with its parameter, for each filter that is set."""
        conditions: dict[str, object] = {}
        if since := filters.get("since"):
            # Given only a start, SQLite would scan the whole table to keep the order of ids.
            is_open_ended = not filters.get("before") and filters.get("last") is None
            condition = (
                "id IN (SELECT id FROM events WHERE time >= ?)" if is_open_ended else "time >= ?"
            )
            conditions[condition] = _format_timestamp(since)
        if before := filters.get("before"):
            conditions["time < ?"] = _format_timestamp(before)
        if name := filters.get("name"):
            keys = filter_by_search(self.list_name_keys(), name)
            conditions["key IN (SELECT value FROM json_each(?))"] = json.dumps(keys)
        if person := filters.get("person"):
            conditions["key = ?"] = compute_name_key(person)
        if actor := filters.get("by"):
            actors = filter_by_search(self._list_actors(), actor)
            conditions["by IN (SELECT value FROM json_each(?))"] = json.dumps(actors)
        if event_types := filters.get("kinds"):
            conditions["event IN (SELECT value FROM json_each(?))"] = json.dumps(event_types)
        if (older_than := filters.get("older_than")) is not None:
            conditions["id < ?"] = older_than
        return conditions

    def _list_actors(self) -> list[str]:
        with self.database.read_transaction() as db:
            return [
                actor for (actor,) in db.execute("SELECT DISTINCT by FROM events WHERE by NOT NULL")
            ]

    def _delete_events(self, clause: str, limit: int, *parameters: str) -> int:
        """Delete up to `limit` events, except any unsent to a site's server. Returns the count."""
        deletable = f"SELECT id FROM events WHERE (is_sent OR {_LOCAL_DOOR} IS NULL)"
        with self.database.write_transaction() as db:
            query = f"DELETE FROM events WHERE id IN ({deletable} {clause} LIMIT ?)"
            return db.execute(query, [*parameters, limit]).rowcount


def _split_local_time(utc_minute: str) -> tuple[str, str]:
    """Return `utc_minute` in local ISO 8601, as the text before and after the seconds.

    Converting each event's time separately would dominate the time that a listing takes.
    """
    local_time = datetime.fromisoformat(f"{utc_minute}Z").astimezone().isoformat()
    return local_time[:17], local_time[19:]


def _format_timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat("T", "milliseconds")
