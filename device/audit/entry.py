"""Stored events, their search filters, and their CSV format."""

import csv
from collections.abc import Iterable
from datetime import datetime
from typing import Any, NamedTuple, TextIO, TypedDict

_COLUMNS = ("time", "event", "name", "reason", "score", "by")
_FORMULA_PREFIXES = tuple("=+-@\t\r")


class EventFilters(TypedDict, total=False):
    since: datetime | None
    before: datetime | None
    name: str | None  # matches names that contain these words, ignoring accents
    person: str | None  # matches only this exact name
    by: str | None  # matches administrators' names that contain these words
    kinds: tuple[str, ...]  # event types
    door: str | None  # matches one door's events in a site's log
    last: int | None  # the number of latest matches to return
    older_than: int | None  # a `LogEntry.id`


class LogEntry(NamedTuple):
    time: datetime  # local, with its UTC offset
    event: str
    name: str | None
    reason: str | None
    score: float | None
    by: str | None  # the administrator who caused the event
    door: str | None  # the door's name, in a site
    id: int  # the cursor for `Filters.older_than`

    def as_json(self) -> dict[str, Any]:
        fields = dict(zip(_COLUMNS, self, strict=False), time=self.time.isoformat())
        return fields | {"door": self.door} if self.door else fields


def write_csv(entries: Iterable[LogEntry], file: TextIO, doors: bool = False) -> None:
    """Write `entries` to `file` as CSV. With `doors`, add a column for the door's name."""
    columns = (*_COLUMNS, "door") if doors else _COLUMNS
    writer = csv.writer(file)
    writer.writerow(columns)
    for entry in entries:
        writer.writerow([entry.time.isoformat(), *map(escape_formula, entry[1 : len(columns)])])


def escape_formula(cell: object) -> object:
    """Return `cell`, with a leading apostrophe if a spreadsheet would evaluate it as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_PREFIXES) else cell
