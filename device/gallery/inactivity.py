"""Finds the people who have expired or are disabled, and since when."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from lensfr.device.gallery.access import compute_end_timestamp
from lensfr.device.gallery.person import Person
from lensfr.device.gallery.repository import GalleryRepository

Cause = Literal["expired", "disabled"]

_SECONDS_PER_DAY = timedelta(days=1).total_seconds()


@dataclass(frozen=True)
class InactivePerson:
    person: Person
    cause: Cause  # if the person is both expired and disabled, whichever came first
    since: datetime
    days: int  # whole days from `since` to the time of the listing

    def as_json(self) -> dict[str, Any]:
        since = self.since.isoformat(timespec="seconds")
        return self.person.as_json() | {"cause": self.cause, "since": since, "days": self.days}


def read_change_times(
    gallery: GalleryRepository, column: Literal["disabled_at", "expiry_set_at"]
) -> dict[str, float]:
    """Return the POSIX time in `column`, when access last changed, by the person's uid."""
    query = f"""
        SELECT uid, {column} FROM access_change_times JOIN people ON id = person
        WHERE {column} IS NOT NULL
    """
    with gallery.database.read_transaction() as db:
        return dict(db.execute(query).fetchall())


def select_inactive(
    people: list[Person], disabled_times: Mapping[str, float], now: float, min_days: int
) -> list[InactivePerson]:
    """Return those of `people` who have been inactive for `min_days` at `now`, longest first."""
    entries = []
    for person in people:
        if person.is_damaged:  # their rules are unknown
            continue
        start_times: dict[Cause, float] = {}
        if (end_time := compute_end_timestamp(person.access.expires)) < now:
            start_times["expired"] = max(end_time, 0)
        if not person.access.enabled:
            start_times["disabled"] = min(now, disabled_times.get(person.uid, now))
        if start_times:
            cause = min(start_times, key=start_times.__getitem__)
            since = datetime.fromtimestamp(start_times[cause]).astimezone()
            days = int((now - start_times[cause]) // _SECONDS_PER_DAY)
            if days >= min_days:
                entries.append(InactivePerson(person, cause, since, days))
    return sorted(entries, key=lambda entry: entry.since)
