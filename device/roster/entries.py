"""Parses each row of a roster into what it says about one person."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date
from functools import cache
from typing import Any, TypeVar, cast

from lensfr.device.gallery.access import AccessChanges
from lensfr.device.gallery.changes import Effect, classify_field
from lensfr.device.gallery.names import clean_name
from lensfr.device.gallery.parsing import (
    NO_VALUE,
    parse_card,
    parse_doors,
    parse_expiry,
    parse_groups,
    parse_hours,
    parse_staff_number,
    parse_start,
)
from lensfr.device.gallery.schedule import Hours
from lensfr.device.roster.columns import Layout
from lensfr.device.roster.status import (
    is_leaver_status,
    parse_consent,
    parse_enabled,
    parse_not_disabled,
)
from lensfr.device.roster.table import Row
from lensfr.errors import LensfrError

Value = TypeVar("Value")

_PLACEHOLDERS = ("n/a", "n.a.", "null")  # what exports write for an empty cell
_ANY_TIME = ("always", "any time", *NO_VALUE)
_EVERY_DAY = ("", "always", "any time", "all", "every day")
_NUMERIC_DATE = re.compile(r"([0-9]{1,2})[-./ ]+([0-9]{1,2})[-./ ]+[0-9]{4}")
_TIME_OF_DAY = re.compile(r"[0-9]:[0-9]|[0-9] ?[ap]m\b", re.IGNORECASE)
# How databases and spreadsheets write a date that has no time. People type "00:00" or "12am".
_EXPORTED_MIDNIGHT = re.compile(r"[ T](?:0:00|0?0:00:00(?:\.0+)?|12:00:00 ?AM)$", re.IGNORECASE)
_GARBLED_NAME = re.compile("^[#=]|[?\ufffd]|[ÃÂ][\x80-\xbf]")  # a formula error or wrong encoding


@dataclass
class Entry:
    """What one row says about one person."""

    name: str
    staff_number: str | None = None
    # Only the fields that the row fills.
    access: AccessChanges = field(default_factory=AccessChanges)
    # Fields that also depend on an empty or invalid cell. They may narrow access, but not widen it.
    partial_fields: set[str] = field(default_factory=set)
    error: str | None = None  # with an error, only the narrowing fields apply
    is_name_readable: bool = True
    storage_objection: str | None = None  # why no face of this person may be stored
    has_refused_consent: bool = False  # a refusal disables a person whose face is stored
    enabled_by_status: bool | None = None  # the value of "enabled" apart from the consent

    def ignore_refused_consent(self) -> None:
        """Let the status alone decide "enabled", for a person who has no face in the gallery."""
        self.access.pop("enabled", None)
        if self.enabled_by_status is not None:
            self.access["enabled"] = self.enabled_by_status


class EntryParser:
    """Parses the rows of one roster. All of its `rows` decide how a date is read."""

    def __init__(self, layout: Layout, rows: list[Row]) -> None:
        self._layout = layout
        end_columns = layout.get_columns("expires")
        start_texts = _read_columns(rows, layout.get_columns("starts"))
        day_first = _infer_day_first(start_texts + _read_columns(rows, end_columns))
        has_times = any(
            _TIME_OF_DAY.search(_EXPORTED_MIDNIGHT.sub("", text))
            for text in _read_columns(rows, end_columns)
        )

        def parse_end(text: str) -> date | None:
            return parse_expiry(text if has_times else _EXPORTED_MIDNIGHT.sub("", text), day_first)

        # A long roster repeats its dates, and dateutil is slow.
        self._parse_end = cache(parse_end)
        self._parse_start = cache(lambda text: parse_start(text, day_first))

    def parse_row(self, row: Row) -> Entry:
        """Return the entry for `row`. An invalid cell does not hide the other cells' values."""
        reader = _CellReader(row, self._layout)
        entry = Entry(read_name(row, self._layout))
        entry.staff_number = next(iter(reader.read_role("staff", parse_staff_number)), None)
        if not entry.name and not entry.staff_number:
            reader.errors.append("The name is empty. Give the person's name.")
        names = reader.try_parse(clean_name, entry.name)
        entry.name = names[0] if names else entry.name[:200]
        entry.is_name_readable = bool(names) and not _GARBLED_NAME.search(entry.name)
        parsers: dict[str, tuple[str, Callable[[str], object]]] = {
            "starts": ("starts", self._parse_start),
            "groups": ("group", parse_groups),
            "doors": ("doors", parse_doors),
            "card": ("card", parse_card),
            "expires": ("expires", self._parse_end),
        }
        for field_name, (role, parse) in parsers.items():
            cell_count = len(self._layout.get_columns(role))
            _set_field(entry, field_name, reader.read_role(role, parse), cell_count)
        self._read_status(reader, entry)
        entry.enabled_by_status = entry.access.get("enabled")
        self._read_consent(reader, entry)
        self._read_schedule(reader, entry)
        if reader.errors:
            entry.error = f"Row {row.number}: {' '.join(dict.fromkeys(reader.errors))}"
        return entry

    def _read_status(self, reader: "_CellReader", entry: Entry) -> None:
        values = []
        for role, parse in (("enabled", parse_enabled), ("disabled", parse_not_disabled)):
            for column in self._layout.get_columns(role):
                text = reader.get_text(column)
                cell_values = reader.try_parse(parse, text)
                values += cell_values
                # The meaning of a custom column is unknown, and it may record consent.
                is_custom = column in self._layout.custom_columns
                if cell_values == [False] and (is_custom or is_leaver_status(text)):
                    entry.storage_objection = f"row {reader.row.number} says {text[:40]!r}"
        _set_field(entry, "enabled", values, len(self._layout.get_columns("enabled", "disabled")))

    def _read_consent(self, reader: "_CellReader", entry: Entry) -> None:
        answers = reader.read_role("consent", parse_consent)
        if sum(answers) < len(self._layout.get_columns("consent")):
            entry.storage_objection = f"row {reader.row.number} does not give their consent"
        if not all(answers):
            entry.has_refused_consent = True
            entry.access["enabled"] = False

    def _read_schedule(self, reader: "_CellReader", entry: Entry) -> None:
        days = "".join(map(reader.get_text, self._layout.get_columns("days")))
        times = "".join(map(reader.get_text, self._layout.get_columns("hours")))
        _set_field(entry, "hours", reader.try_parse(_parse_schedule, days, times), cell_count=1)
        is_complete = times and (days or _has_day_names(times))
        if self._layout.get_columns("days") and not is_complete:
            entry.partial_fields.add("hours")


class _CellReader:
    """Parses the cells of one row, and collects their errors."""

    def __init__(self, row: Row, layout: Layout) -> None:
        self.row = row
        self.errors = [row.error] if row.error else []
        self._layout = layout

    def get_text(self, column: int) -> str:
        text = self.row.get_cell(column)
        return "" if text.lower() in _PLACEHOLDERS else text

    def try_parse(self, parse: Callable[..., Value], *texts: str) -> list[Value]:
        """Return `[parse(*texts)]`, or an empty list if `texts` are all empty or are invalid."""
        try:
            return [parse(*texts)] if any(texts) else []
        except LensfrError as error:
            self.errors.append(str(error))
            return []

    def read_role(self, role: str, parse: Callable[[str], Value]) -> list[Value]:
        """Return the value of each cell with `role` that is filled and valid."""
        texts = map(self.get_text, self._layout.get_columns(role))
        return [value for text in texts for value in self.try_parse(parse, text)]


def read_name(row: Row, layout: Layout) -> str:
    """Return the full name in `row`. "Name" may hold all of it, or the half that has no column."""
    cells = {role: row.get_cell(columns[0]) for role, columns in layout.columns.items()}
    name = cells.get("name", "")
    first_words = cells.get("first", name).split()
    last_words = cells.get("last", name).split()
    if name and (set(first_words) <= set(last_words) or set(last_words) <= set(first_words)):
        return " ".join(name.split())
    return " ".join(first_words + last_words)


def _read_columns(rows: list[Row], columns: list[int]) -> list[str]:
    return [row.get_cell(column) for row in rows for column in columns]


def _infer_day_first(texts: list[str]) -> bool | None:
    """Return whether dates put the day first, as 31/12/2027 does, or None if that is unclear."""
    matches = filter(None, map(_NUMERIC_DATE.match, texts))
    pairs = [(int(match[1]), int(match[2])) for match in matches]
    orders = {first > 12 for first, second in pairs if max(first, second) > 12}
    return orders.pop() if len(orders) == 1 else None


def _set_field(entry: Entry, field_name: str, values: list[Any], cell_count: int) -> None:
    """Set an access field to the strictest of `values`, which came from `cell_count` cells."""
    if not values:
        return
    strictest = values[0]
    for value in values[1:]:
        if classify_field(field_name, strictest, value) is Effect.NARROWING:
            strictest = value
    entry.access.update(cast(AccessChanges, {field_name: strictest}))
    if len(values) < cell_count:
        entry.partial_fields.add(field_name)


def _parse_schedule(days: str, times: str) -> Hours | None:
    """Return the schedule that the cells under "days" and "hours" give together."""
    is_any_time = times.lower() in _ANY_TIME
    if days.lower() in _EVERY_DAY:
        return None if is_any_time else parse_hours(times)
    if re.search("[0-9]", days) or not re.search("[a-z]", days.lower()):
        raise LensfrError(f"{days[:40]!r} names no days. Write them like Mon-Fri, or Sat,Sun.")
    if _has_day_names(times):
        raise LensfrError("It has days in two columns. Keep them in one.")
    return Hours.parse(f"{days.replace(';', ',')} {'00:00-24:00' if is_any_time else times}")


def _has_day_names(text: str) -> bool:
    pattern = r"\b(?:mo|tu|we|th(?!r)|fr|sa|su|daily|every|all week|24/7)|\b[mwf]-|-f\b"
    return bool(re.search(pattern, text.lower()))
