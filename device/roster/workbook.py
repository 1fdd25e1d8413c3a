"""Reads a roster in .xlsx format, including which cells are hidden, struck through or merged."""

import io
import re
import warnings
import zipfile
from bisect import bisect_left
from datetime import datetime, time
from pathlib import Path
from typing import Any

from openpyxl import load_workbook
from openpyxl.styles.numbers import BUILTIN_FORMATS, BUILTIN_FORMATS_MAX_SIZE
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

from lensfr.device.roster.table import MAX_COLUMN_COUNT, RosterTooLargeError, Row, Table
from lensfr.errors import LensfrError

_MAX_UNPACKED_BYTES = 64 << 20
_MAX_TAG_COUNT = 2_000_000  # each XML tag may become an object in memory


class _SheetParser(WorkSheetParser):
    """openpyxl's public readers either drop the hidden flag or allocate every cell of a range."""

    def parse_cell(self, element: Any) -> dict[str, Any]:
        cell: dict[str, Any] = super().parse_cell(element)
        return cell | {"is_formula": element.find(FORMULA_TAG) is not None}


def read_workbook(path: Path, data: bytes, sheet: str | None) -> Table:
    """Return the table on `sheet`, or on the only sheet that has values if `sheet` is None."""
    try:
        # openpyxl warns about workbook features that it could not save.
        with warnings.catch_warnings(action="ignore"):
            archive, is_calculated = _unpack_archive(path, data)
            workbook = load_workbook(archive, read_only=True, keep_links=False)
            titles = [worksheet.title for worksheet in workbook.worksheets]
            tables = {
                title: _read_sheet(path, workbook[title], is_calculated)
                for title in titles
                if sheet is None or title.casefold() == sheet.casefold()
            }
    except (LensfrError, MemoryError):
        raise
    except Exception as error:  # openpyxl raises many types for a damaged workbook
        raise LensfrError(
            f"{path} is not a readable workbook. Save it as CSV, or as .xlsx without a password."
        ) from error
    if not tables:
        raise LensfrError(
            f"{path} has no sheet {sheet!r}. Choose one of {', '.join(map(repr, titles))}."
        )
    filled_titles = [title for title, table in tables.items() if table.rows]
    if len(filled_titles) > 1:
        raise LensfrError(
            f"{path} has values on the sheets {', '.join(map(repr, filled_titles))}, and any of "
            "them may limit access. Choose one with --sheet NAME."
        )
    return tables[next(iter(filled_titles or tables))]


def _unpack_archive(path: Path, data: bytes) -> tuple[io.BytesIO, bool]:
    """Return an uncompressed copy of bounded size, and whether its formulas were calculated."""
    copy = io.BytesIO()
    tag_count = 0
    is_calculated = True
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(copy, "w") as target:
        if sum(member.file_size for member in source.infolist()) > _MAX_UNPACKED_BYTES:
            raise RosterTooLargeError(path)
        for member in source.infolist():
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise zipfile.BadZipFile("other compression methods unpack without a size limit")
            with source.open(member) as file:
                content = file.read(member.file_size)  # the declared size may be too small
            tag_count += content.count(b"<")
            if tag_count > _MAX_TAG_COUNT:
                raise RosterTooLargeError(path)
            if member.filename == "xl/workbook.xml":
                is_calculated = not re.search(rb'fullCalcOnLoad="(1|true)"', content)
            target.writestr(member.filename, content)
    return copy, is_calculated


def _read_sheet(path: Path, worksheet: Any, is_calculated: bool) -> Table:
    workbook = worksheet.parent
    table = Table(path)
    struck_style_ids = {
        style_id
        for style_id, style in enumerate(workbook._cell_styles)
        if workbook._fonts[style.fontId].strike
    }
    parser = _SheetParser(
        worksheet._get_source(),
        worksheet._shared_strings,
        data_only=True,
        epoch=workbook.epoch,
        date_formats=workbook._date_formats,
        timedelta_formats=workbook._timedelta_formats,
    )
    for row_number, cells in parser.parse():
        row = Row(row_number, [])
        for cell in cells:
            column = cell["column"] - 1
            text = _format_cell(workbook, cell)
            # A library that writes a formula leaves its value out, or stores 0.
            is_blank = not text and cell["data_type"] != "str"
            if cell["is_formula"] and (is_blank or (text == "0" and not is_calculated)):
                table.uncalculated_cells.add((row_number, column))
                text = "="
            if text:
                _set_cell(row, column, text)
                if cell["style_id"] in struck_style_ids:
                    row.error = "It is struck through. Delete it, or remove the strikethrough."
        if parser.row_dimensions.pop(str(row_number), {}).get("hidden") in ("1", "true"):
            row.error = "It is hidden or filtered out. Show it, or delete it."
        if row.cells:
            table.add_row(row)
    _fill_merged_cells(table, parser.merged_cells.mergeCell if parser.merged_cells else [])
    return table


def _fill_merged_cells(table: Table, merged_ranges: list[Any]) -> None:
    """Copy the value of each merged range, which is stored once, into all of its rows."""
    row_numbers = [row.number for row in table.rows]
    for merged_range in merged_ranges:
        start = bisect_left(row_numbers, merged_range.min_row)
        stop = bisect_left(row_numbers, merged_range.max_row + 1)
        column = merged_range.min_col - 1
        if start < stop and (text := table.rows[start].get_cell(column)):
            for row in table.rows[start + 1 : stop]:
                _set_cell(row, column, text)


def _set_cell(row: Row, column: int, text: str) -> None:
    column = min(column, MAX_COLUMN_COUNT)  # one past the limit, so that `add_row` refuses the row
    row.cells += [""] * (column + 1 - len(row.cells))
    row.cells[column] = text


def _format_cell(workbook: Any, cell: dict[str, Any]) -> str:
    """Return the value of `cell` as text. Midnight is shown only if the spreadsheet shows it."""
    value = cell["value"]
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, datetime) and value.time() == time():
        number_format = _get_number_format(workbook, cell["style_id"]).lower()
        if "h" not in number_format:
            value = value.date()
        elif "s" not in number_format:
            value = value.isoformat(" ", "minutes")
    return "" if value is None else str(value).strip()


def _get_number_format(workbook: Any, style_id: int) -> str:
    format_id = workbook._cell_styles[style_id].numFmtId
    if format_id < BUILTIN_FORMATS_MAX_SIZE:
        return BUILTIN_FORMATS.get(format_id, "")
    return str(workbook._number_formats[format_id - BUILTIN_FORMATS_MAX_SIZE])
