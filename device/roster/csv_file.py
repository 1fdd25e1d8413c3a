"""Reads a roster in CSV format."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path

from lensfr.device.roster.columns import ColumnOptions
from lensfr.device.roster.table import RosterTooLargeError, Row, Table
from lensfr.device.storage.delimited import decode_text, detect_delimiter
from lensfr.errors import LensfrError

_MAX_LINE_COUNT = 1 << 20  # a spreadsheet may save all of its rows, including the empty ones


def read_csv(path: Path, data: bytes, options: ColumnOptions) -> Table:
    """Return the table in `data`, the content of `path`."""
    if max(data.count(b"\n"), data.count(b"\r")) > _MAX_LINE_COUNT:
        raise RosterTooLargeError(path)
    text, is_ambiguous = decode_text(path, data, options.encoding)
    delimiter = detect_delimiter(text, options.count_headings)
    table = Table(path, delimiter, is_ambiguous)
    reader = csv.reader(
        io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    line_number = 1  # where the current row starts
    try:
        for row_number, cells in enumerate(reader, 1):
            if "".join(cells).strip():
                table.add_row(Row(row_number, [cell.strip() for cell in cells]))
                if reader.line_num > line_number:
                    table.quoted_lines += _split_quoted_lines(line_number, cells, delimiter)
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise LensfrError(
            f"The row that starts on line {line_number} of {path} has malformed quoting ({error}). "
            'End each quoted cell with a quote, and write a quote inside one as "".'
        ) from error
    return table


def _split_quoted_lines(line_number: int, cells: list[str], delimiter: str) -> Iterator[Row]:
    """Yield each line of a multi-line cell as the row that it would be without the quotes."""
    for column, cell in enumerate(cells):
        if "\n" in cell:
            for line in (delimiter * column + cell).split("\n"):
                if delimiter in line:
                    yield Row(line_number, line.split(delimiter))
