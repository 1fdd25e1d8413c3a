"""Sends this door's events to the site's server, and searches the whole site's events."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING

from lensfr.device.audit.entry import EventFilters, LogEntry
from lensfr.device.audit.event import redact_reason
from lensfr.device.audit.identities import resolve_actor
from lensfr.device.audit.log import AuditLog
from lensfr.device.audit.redaction import propagate_renames
from lensfr.device.audit.time_zone import reload_time_zone
from lensfr.device.gallery.names import (
    build_search_text,
    compute_name_key,
    filter_by_search,
    split_search_words,
)
from lensfr.device.gallery.replica import Replica
from lensfr.device.storage.home import Home
from lensfr.errors import SiteError

if TYPE_CHECKING:
    from lensfr.device.site.connection import SiteConnection

_SEND_BATCH_SIZE = 1000
_PAGE_SIZE = 10_000
_SEND_TIMEOUT_SECONDS = 15.0
_SEARCH_TIMEOUT_SECONDS = 60.0
_UNSENT_EVENTS = """
    SELECT id, coalesce(uid, time || id), door, time, event, key, reason, score, by
    FROM events WHERE is_sent = 0 ORDER BY id LIMIT ?
"""
_SITE_EVENTS = """
    SELECT time, event, (
        SELECT data ->> 'name' FROM lensfr.records WHERE kind = 'person' AND key = person
    ), coalesce(personal_reason, reason), score, "by", door, id FROM lensfr.events
"""
_IS_REDACTION_DUE = """
    SELECT 1 FROM lensfr.members WHERE role = session_user
    AND to_regproc('lensfr.redact_actors') IS NOT NULL
    AND EXISTS (SELECT FROM lensfr.records WHERE kind = 'erasure' AND position > confirmed)
"""
_ACTORS_AND_TOKEN_HOLDERS = """
    SELECT DISTINCT name FROM lensfr.events, unnest(ARRAY[
        "by",
        CASE event WHEN 'token_changed' THEN
            substring(reason FROM '^(?:given to|withdrawn from) (.*)')
        END
    ]) AS name WHERE door = %s AND name IS NOT NULL
"""
_ACTORS = 'SELECT DISTINCT "by" FROM lensfr.events WHERE "by" IS NOT NULL'
_BEFORE_EVENT = "(time, id) < (SELECT time, id FROM lensfr.events WHERE id = %s)"
_AFTER_EVENT = "(time, id) > (SELECT time, id FROM lensfr.events WHERE id = %s)"
_MEMBER_NAMES = (
    "SELECT key FROM lensfr.records WHERE kind = 'door' UNION SELECT name FROM lensfr.members"
)


def set_door_name(log: AuditLog, door: str | None) -> None:
    """Set the name that the log gives new events. While it has one, it prunes only sent events."""
    if log.get_door_name() != door:
        with log.database.write_transaction() as db:
            db.execute("DELETE FROM site")
            db.execute("INSERT INTO site SELECT ?1 WHERE ?1 IS NOT NULL", [door])


def count_unsent_events(log: AuditLog, limit: int = -1) -> int:
    with log.database.read_transaction() as db:
        query = "SELECT count(*) FROM (SELECT 1 FROM events WHERE is_sent = 0 LIMIT ?)"
        return int(db.execute(query, [limit]).fetchone()[0])


def mark_events_unsent(log: AuditLog) -> None:
    """Queue every event again, in short transactions so that the door can keep logging."""
    with log.database.read_transaction() as db:
        query = "SELECT coalesce(min(id), 0), coalesce(max(id), -1) FROM events WHERE is_sent"
        first_id, last_id = db.execute(query).fetchone()
    for start in range(first_id, last_id + 1, _PAGE_SIZE):
        with log.database.write_transaction() as db:
            query = "UPDATE events SET is_sent = 0 WHERE id >= ? AND id < ?"
            db.execute(query, [start, start + _PAGE_SIZE])


def send_event_batch(
    connection: "SiteConnection", replica: Replica, log: AuditLog, door: str
) -> bool:
    """Send the oldest unsent events, and return whether more may be waiting.

    The server ignores an event that it has already.
    """
    if not count_unsent_events(log, limit=1):
        return False
    entries = []
    with (
        replica.people.database.write_transaction()
    ):  # blocks renames while names are mapped to uids
        propagate_renames(replica.people, log)
        with log.database.read_transaction() as db:
            rows = db.execute(_UNSENT_EVENTS, [_SEND_BATCH_SIZE]).fetchall()
        for _, uid, event_door, time, kind, key, reason, score, actor in rows:
            if event_door not in (None, door):
                continue  # it came from the backup of another door, which sends its own events
            entry = {"uid": uid, "time": time, "event": kind, "score": score, "by": actor}
            entry["reason"] = redact_reason(kind, reason) if key else reason
            if key and (person_uid := replica.find_uid(key)):
                entry |= {"person": person_uid, "personal_reason": reason}
            entries.append({field: _remove_nul(value) for field, value in entry.items()})
    connection.execute(
        "SELECT lensfr.add_events(%s::jsonb)",
        json.dumps(entries, ensure_ascii=False),
        timeout=_SEND_TIMEOUT_SECONDS,
    )
    with log.database.write_transaction() as db:
        # The uid is compared too, because a restore may have renumbered the rows meanwhile.
        db.executemany(
            "UPDATE events SET is_sent = 1 WHERE id = ? AND coalesce(uid, time || id) = ?",
            [row[:2] for row in rows],
        )
    return len(rows) == _SEND_BATCH_SIZE


def redact_erased_actors(
    connection: "SiteConnection", home: Home, replica: Replica, door: str
) -> None:
    """After an unconfirmed erasure, redact administrators' names in this door's sent events."""
    if not connection.execute(_IS_REDACTION_DUE):
        return
    rows = connection.execute(_ACTORS_AND_TOKEN_HOLDERS, door, timeout=_SEARCH_TIMEOUT_SECONDS)
    names = [name for (name,) in rows if resolve_actor(home, replica.people, name) != name]
    if names:
        connection.execute(
            "SELECT lensfr.redact_actors(%s)", names, timeout=_SEARCH_TIMEOUT_SECONDS
        )


def search_events(
    connection: "SiteConnection", replica: Replica, filters: EventFilters
) -> Iterator[LogEntry]:
    """Yield every door's events that match `filters`, oldest first."""
    reload_time_zone()
    since = filters.get("since")
    before = filters.get("before")
    door = filters.get("door")
    last_count = filters.get("last")
    conditions = {
        "time >= %s": since and since.astimezone(),
        "time < %s": before and before.astimezone(),
        "person = ANY (%s)": _find_person_uids(replica, filters.get("name"), filters.get("person")),
        '"by" = ANY (%s)': _find_actors(connection, filters.get("by")),
        "event = ANY (%s)": list(filters.get("kinds", ())) or None,
        "door = %s": door and _resolve_door_name(connection, door),
        _BEFORE_EVENT: filters.get("older_than"),
    }
    if last_count is None:
        order = f"time, id LIMIT {_PAGE_SIZE}"
    else:
        order = f"time DESC, id DESC LIMIT {last_count:d}"
    while True:
        clauses = {clause: value for clause, value in conditions.items() if value is not None}
        query = f"{_SITE_EVENTS} WHERE {' AND '.join(clauses) or 'true'} ORDER BY {order}"
        rows = connection.execute(query, *clauses.values(), timeout=_SEARCH_TIMEOUT_SECONDS)
        for time, *fields in rows if last_count is None else reversed(rows):
            yield LogEntry(time.replace(microsecond=0).astimezone(), *fields)
        if last_count is not None or len(rows) < _PAGE_SIZE:
            return
        conditions[_AFTER_EVENT] = rows[-1][-1]


def _remove_nul(value: object) -> object:
    """Return `value` without NUL characters, which would make PostgreSQL reject the batch."""
    return value.replace("\0", "") if isinstance(value, str) else value


def _resolve_door_name(connection: "SiteConnection", name: str) -> str:
    """Return the canonical spelling of the door or computer called `name`."""
    names: dict[str, str] = {
        compute_name_key(known): known for (known,) in connection.execute(_MEMBER_NAMES)
    }
    if compute_name_key(name) not in names:
        raise SiteError(f"There is no door {name!r}. Choose from {', '.join(names.values())}.")
    return names[compute_name_key(name)]


def _find_actors(connection: "SiteConnection", query: str | None) -> list[str] | None:
    """Return the administrators in the site's log who match `query`, or None without one."""
    if not query:
        return None
    rows = connection.execute(_ACTORS, timeout=_SEARCH_TIMEOUT_SECONDS)
    return filter_by_search((actor for (actor,) in rows), query)


def _find_person_uids(
    replica: Replica, partial_name: str | None, exact_name: str | None
) -> list[str] | None:
    """Return the uids of the people who match both names, or None if neither is given."""
    if not partial_name and not exact_name:
        return None
    words = split_search_words(partial_name or "")
    return [
        uid
        for uid, key in replica.read_name_keys().items()
        if (not exact_name or key == compute_name_key(exact_name))
        and all(word in build_search_text(key) for word in words)
    ]
