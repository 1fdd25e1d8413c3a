"""Searches the audit log for the page, whose list, chart and CSV must all count the same events.

A grant or an unlock is logged before the lock is driven. If the lock fails, the log holds that
attempt and then a `not_opened` event. The page shows only the second, which is what happened.
"""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from functools import partial
from typing import Literal

from pydantic import Field

from lensfr.api.installation import Installation
from lensfr.device.audit.entry import LogEntry
from lensfr.device.audit.event import DECISION_EVENT_TYPES, EVENT_TYPES, EventType
from lensfr.device.console.schemas import RequestModel
from lensfr.device.gallery.parsing import parse_period

Outcome = Literal["granted", "refused", "orders", "alarms", "faults", "changes", "sign_ins"]
EVENT_PATTERNS_BY_OUTCOME: dict[Outcome, str] = {
    "granted": "granted",
    "refused": "denied|not_opened",
    "orders": "unlocked.*|hold_open_.*|lockdown_.*|exit_pressed|not_opened",
    "alarms": "(fire_alarm|tamper|forced_open|held_open|exit_stuck)(_ended)?",
    "faults": "(.*_)?(failed|recovered)|started|stopped",
    "changes": ".*(changed|removed|restored|confirmed|reset)|enrolled|renamed|exported|calibrated"
    "|paired|backed_up",
    "sign_ins": "signed_in|sign_in_locked_out",
}
ATTEMPT_EVENT_TYPES = (EventType.GRANTED, EventType.UNLOCKED)
# The longest time from an attempt to the `not_opened` event that belongs to it.
MAX_FAILURE_DELAY = timedelta(minutes=1)


class EventQuery(RequestModel):
    since: str | None = None
    until: str | None = None
    name: str | None = None
    by: str | None = Field(default=None, max_length=200)
    event: str | None = Field(default=None, pattern=f"^({'|'.join(EVENT_TYPES)})$")
    outcome: Outcome | None = None
    site: bool = False
    door: str | None = None
    last: int | None = Field(default=None, ge=1, le=10_000)
    older_than: int | None = Field(default=None, ge=0, lt=2**63)


def search_log(
    installation: Installation, query: EventQuery, limit: int | None
) -> Iterator[LogEntry]:
    """Return the last `limit` entries that match `query`, oldest first, exactly as logged."""
    since, before = parse_period(query.since, query.until)
    return installation.events(
        since=since,
        before=before,
        name=query.name,
        by=query.by,
        kinds=_select_event_types(query),
        last=limit,
        older_than=query.older_than,
        site=query.site,
        door=query.door,
    )


def search_outcomes(installation: Installation, query: EventQuery) -> Iterator[LogEntry]:
    """Yield every entry that the page shows for `query`, oldest first."""
    since, before = parse_period(query.since, query.until)
    failed_ids = _find_failed_attempts(installation, query, since, before)
    return _select_outcomes(search_log(installation, query, None), query, failed_ids)


def search_latest_outcomes(
    installation: Installation, query: EventQuery, limit: int
) -> list[LogEntry]:
    """Return the last `limit` entries of `search_outcomes`, without reading all of them."""
    outcomes: list[LogEntry] = []
    while len(outcomes) < limit and (entries := list(search_log(installation, query, limit))):
        failed_ids: set[int] = set()
        if times := [entry.time for entry in entries if entry.event in ATTEMPT_EVENT_TYPES]:
            failed_ids = _find_failed_attempts(installation, query, min(times), max(times))
        outcomes[:0] = _select_outcomes(entries, query, failed_ids)
        if len(entries) < limit:
            break
        query = query.model_copy(update={"older_than": entries[0].id})
    return outcomes[-limit:]


def is_visit(entry: LogEntry) -> bool:
    """Return whether `entry` is a decision on a visitor, rather than the result of a command."""
    return entry.event in DECISION_EVENT_TYPES and not entry.by


def _select_outcomes(
    entries: Iterable[LogEntry], query: EventQuery, failed_ids: set[int]
) -> Iterator[LogEntry]:
    for entry in entries:
        # A `not_opened` event has the outcome "refused" after a grant, and "orders" after a
        # command.
        other_outcome = "orders" if is_visit(entry) else "refused"
        if entry.id not in failed_ids and query.outcome != other_outcome:
            yield entry


def _select_event_types(query: EventQuery) -> list[str]:
    """Return the event types that `query` selects. An empty list selects all."""
    if query.event:
        return [query.event]
    if query.outcome:
        pattern = EVENT_PATTERNS_BY_OUTCOME[query.outcome]
        return [event_type for event_type in EVENT_TYPES if re.fullmatch(pattern, event_type)]
    return []


def _find_failed_attempts(
    installation: Installation, query: EventQuery, since: datetime | None, until: datetime | None
) -> set[int]:
    """Return the ids of the attempts from `since` to `until` that did not open the lock."""
    search_events = partial(
        installation.events,
        since,
        until and until + MAX_FAILURE_DELAY,
        query.name,
        by=query.by,
        site=query.site,
        door=query.door,
    )
    # Failures are rare, and without one there is no need to read every attempt.
    if not list(search_events([EventType.NOT_OPENED], last=1)):
        return set()
    entries = search_events(
        (*ATTEMPT_EVENT_TYPES, EventType.NOT_OPENED, EventType.HOLD_OPEN_STARTED)
    )
    failed_ids = set()
    previous_entries: dict[tuple[str | None, ...], LogEntry] = {}
    for entry in entries:
        key = (entry.door, entry.name, entry.by)
        previous = previous_entries.get(key)
        if (
            entry.event == EventType.NOT_OPENED
            and previous is not None
            and previous.event in ATTEMPT_EVENT_TYPES
            and entry.time - previous.time <= MAX_FAILURE_DELAY
        ):
            failed_ids.add(previous.id)
        previous_entries[key] = entry
    return failed_ids
