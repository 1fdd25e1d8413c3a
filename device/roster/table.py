"""A roster file's cells as text, independent of the file format."""

from dataclasses import dataclass, field
from pathlib import Path

from lensfr.errors import LensfrError

MAX_FILE_BYTES = 20 << 20
MAX_ROW_COUNT = 100_000
MAX_COLUMN_COUNT = 256


class RosterTooLargeError(LensfrError):
    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path} is too large for a roster, which may have {MAX_FILE_BYTES >> 20} MiB, "
            f"{MAX_ROW_COUNT:,} rows and {MAX_COLUMN_COUNT} columns. If it is the right file, "
            "copy the filled rows to a new one."
        )


@dataclass(slots=True)
class Row:
    number: int  # from 1, as a spreadsheet shows it
    cells: list[str]
    error: str | None = None  # why the cells may not be what the author meant

    def get_cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


@dataclass
class Table:
    path: Path
    delimiter: str | None = None  # None for a workbook
    has_ambiguous_encoding: bool = False
    rows: list[Row] = field(default_factory=list)  # without the empty ones
    # The lines inside quoted cells, split as if they were rows.
    quoted_lines: list[Row] = field(default_factory=list)
    # The row number and column index of each formula that has no saved value.
    uncalculated_cells: set[tuple[int, int]] = field(default_factory=set)

    def add_row(self, row: Row) -> None:
        if len(self.rows) >= MAX_ROW_COUNT or len(row.cells) > MAX_COLUMN_COUNT:
            raise RosterTooLargeError(self.path)
        self.rows.append(row)
