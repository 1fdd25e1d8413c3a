"""The encoding and the delimiter of a CSV file, as spreadsheets save it."""

import codecs
import csv
import io
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from charset_normalizer import from_bytes

from lensfr.errors import LensfrError

_DELIMITERS = ",;\t|"
_SAMPLE_LINE_COUNT = 200
_SAMPLE_COLUMN_COUNT = 256


class DecodedText(NamedTuple):
    text: str
    # Whether Windows-1252 was assumed. Other code pages give the same bytes other letters.
    is_ambiguous: bool


def decode_text(path: Path, data: bytes, encoding: str | None = None) -> DecodedText:
    """Decode `data`, the content of `path`, from `encoding`, or else Unicode or Windows-1252."""
    candidates = [codecs.lookup(encoding).name] if encoding else ["utf_8", "utf_16", "cp1252"]
    # These arguments let validity alone decide, since rare letters mislead the statistics.
    match = from_bytes(
        data, steps=1, chunk_size=1, threshold=math.inf, cp_isolation=candidates
    ).best()
    if match is None:
        expected = f"{encoding} text" if encoding else "Unicode or Western European text"
        raise LensfrError(f"{path} is not {expected}. Save it as CSV in UTF-8.")
    return DecodedText(str(match), not encoding and match.encoding == "cp1252")


def detect_delimiter(text: str, count_headings: Callable[[list[str]], int]) -> str:
    """Return the delimiter that gives a row of `text` the most headings, or else the commonest.

    `count_headings` returns how many of one row's cells are headings that the caller knows.
    """
    lines = list(islice(filter(str.strip, io.StringIO(text, newline=None)), _SAMPLE_LINE_COUNT))

    def score_delimiter(delimiter: str) -> tuple[int, int]:
        heading_count = max(map(count_headings, _split_leniently(lines, delimiter)), default=0)
        return heading_count, "".join(lines).count(delimiter)

    return max(_DELIMITERS, key=score_delimiter)


def _split_leniently(lines: list[str], delimiter: str) -> Iterator[list[str]]:
    with suppress(csv.Error):
        for cells in csv.reader(lines, delimiter=delimiter, skipinitialspace=True):
            yield cells[:_SAMPLE_COLUMN_COUNT]
