"""Reads a roster file into entries."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from lensfr.device.roster.columns import (
    IDENTITY_ROLES,
    ColumnOptions,
    Layout,
    assign_roles,
    find_heading_row,
)
from lensfr.device.roster.csv_file import read_csv
from lensfr.device.roster.entries import Entry, EntryParser, read_name
from lensfr.device.roster.table import MAX_FILE_BYTES, RosterTooLargeError, Row, Table
from lensfr.errors import LensfrError

_WORKBOOK_SUFFIXES = {".xlsx", ".xlsm"}
_UNSUPPORTED_SUFFIXES = {".xls", ".xlsb", ".ods", ".numbers"}
_ZIP_SIGNATURE = b"PK\x03\x04"
_MAX_LISTED_NAMES = 10
# A sum of the cards' column would otherwise become a person with a card and no rules.
_TOTAL_LABEL = re.compile("(grand |sub-?)?totals?:?", re.IGNORECASE)
ROSTER_SUFFIXES = {".csv", ".tsv", *_WORKBOOK_SUFFIXES, *_UNSUPPORTED_SUFFIXES}


@dataclass(frozen=True)
class Roster:
    entries: list[Entry] = field(default_factory=list)
    # Notes on the parts of the file that were not read.
    notes: list[str] = field(default_factory=list)
    # Maps text that was not read as a row to the error to raise if it is a person's name.
    unread_names: dict[str, str] = field(default_factory=dict)


def read_roster(path: Path, options: ColumnOptions) -> Roster:
    """Return the roster in `path`. Raise `LensfrError` if its structure is not understood."""
    table = _read_table(path, options)
    heading_index = find_heading_row(table, options)
    layout = assign_roles(table, heading_index, options)
    headings = table.rows[heading_index]
    rows = [row for row in table.rows[heading_index + 1 :] if row.cells != headings.cells]
    last_column = max([len(headings.cells) - 1, *layout.get_columns(*layout.columns)])
    totals = {row.number for row in rows if _TOTAL_LABEL.fullmatch(read_name(row, layout))}
    rows = [row for row in rows if row.number not in totals]
    parser = EntryParser(layout, rows)
    entries = []
    for row in rows:
        _check_second_table(table, row, layout, options)
        has_extra_cells = bool(table.delimiter) and any(row.cells[last_column + 1 :])
        if has_extra_cells:
            row.error = "It has more cells than headings. Quote any separator inside a cell."
        entry = parser.parse_row(row)
        if has_extra_cells:
            entry.is_name_readable = False
        entries.append(entry)
    notes = [f"Not used from {path}: the total in row {number}." for number in sorted(totals)]
    if layout.ignored_labels:
        notes.append(f"Not used from {path}: {', '.join(layout.ignored_labels)}.")
    if heading_index:
        notes.append(f"Not used from {path}: the text above the headings in row {headings.number}.")
    if table.has_ambiguous_encoding:
        notes += _describe_ambiguous_names(path, entries)
    return Roster(entries, notes, dict(_find_unread_names(table, heading_index, layout)))


def _describe_ambiguous_names(path: Path, entries: list[Entry]) -> Iterator[str]:
    """Yield a note if another code page would give a name in `entries` other letters."""
    if names := [entry.name for entry in entries if not entry.name.isascii()]:
        yield (
            f"{path} is not Unicode, so it was read as Western European text. Check the accents in "
            f"{'; '.join(names[:_MAX_LISTED_NAMES])}. If they are wrong, save it as CSV in UTF-8, "
            "or add --encoding with mac_roman for a Mac, or cp1250 for Central Europe."
        )


def _read_table(path: Path, options: ColumnOptions) -> Table:
    if path.suffix.lower() in _UNSUPPORTED_SUFFIXES:
        raise LensfrError(f"{path} is in an unsupported format. Save it as CSV or .xlsx.")
    with path.open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise RosterTooLargeError(path)
    if path.suffix.lower() in _WORKBOOK_SUFFIXES or data.startswith(_ZIP_SIGNATURE):
        from lensfr.device.roster.workbook import read_workbook  # loads openpyxl

        if options.encoding:
            raise LensfrError(f"{path} is a workbook, which has no encoding. Leave out --encoding.")
        return read_workbook(path, data, options.sheet)
    if options.sheet:
        raise LensfrError(f"{path} has no sheets. Leave out --sheet.")
    return read_csv(path, data, options)


def _check_second_table(table: Table, row: Row, layout: Layout, options: ColumnOptions) -> None:
    """Raise `LensfrError` if `row` holds new headings, which may invert what "yes" means."""
    identity_cells = map(row.get_cell, layout.get_columns(*IDENTITY_ROLES))
    if any(map(options.find_role, identity_cells)) and options.count_headings(row.cells):
        raise LensfrError(
            f"Row {row.number} of {table.path} starts a second table. Give each a file of its own."
        )


def _find_unread_names(
    table: Table, heading_index: int, layout: Layout
) -> Iterator[tuple[str, str]]:
    for row in table.rows[:heading_index]:
        error = f"Row {row.number} of {table.path} is above the headings. Move it below them."
        yield read_name(row, layout), error
    # Two stray quotes turn all the rows between them into one well-formed cell.
    for line in table.quoted_lines:
        name = read_name(line, layout)
        error = (
            f"A quoted cell that starts on line {line.number} of {table.path} contains what looks "
            f"like a row for {name[:60]!r}. Close the quote on its own line."
        )
        yield name, error
