"""Reads FairFace's label file, or a similar table that was saved from a spreadsheet."""

import csv
import io
import unicodedata
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from lensfr.device.storage.delimited import decode_text, detect_delimiter
from lensfr.errors import LensfrError

LABELS_FILE_NAME = "labels.csv"


def read_labels(path: Path, columns: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """Return the cells of `columns` by image file name.

    Values that differ only in case, Unicode form or a final period are all returned as the first
    of them is written.
    """
    try:
        headers, rows = _read_table(path, ["file", *columns])
    except csv.Error as error:
        raise LensfrError(f"{path} is not valid CSV ({error}). Save it as CSV.") from error
    labels: dict[str, tuple[str, ...]] = {}
    canonical_values: dict[str, str] = {}
    for row in rows:
        cells = dict(zip(headers, row, strict=False))
        name = PureWindowsPath(cells.get("file", "")).name  # splits at / and at \
        raw_values = [cells.get(column, "") for column in columns]
        values = tuple(
            canonical_values.setdefault(_normalise_value(value), value) for value in raw_values
        )
        if not name or not all(values):
            continue
        if labels.get(name, values) != values:
            raise LensfrError(f"{path} has two rows for {name} that differ. Remove one.")
        labels[name] = values
    return labels


def _normalise_value(value: str) -> str:
    return unicodedata.normalize("NFKC", value).casefold().removesuffix(".")


def _read_table(path: Path, required_columns: list[str]) -> tuple[list[str], list[list[str]]]:
    """Return the first row that has each of `required_columns` once, and the rows below it."""

    def count_required_columns(cells: list[str]) -> int:
        headers = [cell.strip().casefold() for cell in cells]
        return sum(headers.count(column) == 1 for column in required_columns)

    text = decode_text(path, path.read_bytes()).text
    delimiter = detect_delimiter(text, count_required_columns)
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    rows = ([" ".join(cell.split()) for cell in row] for row in reader)
    for row in rows:
        if count_required_columns(row) == len(required_columns):
            return [cell.casefold() for cell in row], list(rows)
    raise LensfrError(
        f"{path} needs one column each for {', '.join(required_columns)}. Check its header row."
    )
