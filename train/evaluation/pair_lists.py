"""Parses lists of pairs: those of LFW, CA-LFW and CP-LFW, and plain ones from a spreadsheet."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from lensfr.device.camera.decoding import FRAME_SUFFIXES
from lensfr.device.storage.delimited import decode_text
from lensfr.device.storage.directories import PHOTO_SUFFIXES
from lensfr.errors import LensfrError

IMAGE_SUFFIXES = {*PHOTO_SUFFIXES, *FRAME_SUFFIXES}  # a dataset holds photos or raw frames

_TRUE_LABELS = {"1", "true", "yes", "same", "match", "genuine"}
_FALSE_LABELS = {"0", "-1", "false", "no", "different", "mismatch", "impostor"}
_NON_LABEL_HEADER = re.compile("id|index|fold|split|n|no|nr|number|pair|row")
_INVERTED_LABEL_HEADER = re.compile("(is)?(diff(erent)?|mismatch|impostor)")
_MAX_FILE_BYTES = 200 << 20
_MAX_NAME_LENGTH = 200


class Pair(NamedTuple):
    first: Path
    second: Path
    is_genuine: bool
    has_identities: bool = False  # whether each photo's directory names its person


def read_pairs(path: Path, image_directory: Path) -> list[Pair]:
    pairs: list[Pair] = []
    headers: list[str] = []
    pending_fields: list[str] = []  # the first line of a pair that takes two lines
    for line_number, fields in _read_rows(path):
        if pending_fields:
            pair = _parse_two_line_pair(pending_fields, fields, image_directory)
            pending_fields = []
        elif len(fields) == 2 and _is_image_name(fields[0]) and fields[1].isdecimal():
            pending_fields = fields
            continue
        else:
            pair = _parse_plain_pair(fields, headers, image_directory)
        pair = pair or _parse_lfw_pair(fields, image_directory)
        if pair:
            for photo in (pair.first, pair.second):
                if not photo.is_file():
                    raise LensfrError(
                        f"{path}, line {line_number}: there is no {photo}. "
                        "Name the photos' directory with --images."
                    )
            pairs.append(pair)
        elif pairs or _is_malformed_pair(fields, image_directory):
            raise LensfrError(
                f"{path}, line {line_number}: {' '.join(fields)[:80]!r} is not a pair. Write two "
                "photos and 1 (same person) or 0, or LFW's NAME N M and NAME N OTHER M."
            )
        else:
            headers = [re.sub("[^a-z]", "", field.lower()) for field in fields]
    if pending_fields:
        raise LensfrError(
            f"{path} ends with {pending_fields[0]}, which has no partner. Add the next line."
        )
    return pairs


def _read_rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Yield the number and the non-empty fields of each line that is not blank or a comment."""
    if path.stat().st_size > _MAX_FILE_BYTES:
        raise LensfrError(f"{path} is over {_MAX_FILE_BYTES >> 20} MiB. Give a list of pairs.")
    lines = decode_text(path, path.read_bytes()).text.splitlines()
    for line_number, line in enumerate(lines, 1):
        delimiter = next((character for character in "\t;,|" if character in line), " ")
        cells = next(csv.reader([line.strip()], delimiter=delimiter, skipinitialspace=True), [])
        fields = [cell.strip() for cell in cells if cell.strip()]
        if fields and not fields[0].startswith("#"):
            yield line_number, fields


def _is_image_name(field: str) -> bool:
    return Path(field).suffix.lower() in IMAGE_SUFFIXES


def _is_malformed_pair(fields: list[str], image_directory: Path) -> bool:
    """Return whether an unparsed line names a photo or a person, and so is not a title."""
    if any(map(_is_image_name, fields)):
        return True
    names = {fields[0], "_".join(fields[:2])}
    return len(fields) > 2 and any(
        len(name) < _MAX_NAME_LENGTH and (image_directory / name).is_dir() for name in names
    )


def _parse_plain_pair(fields: list[str], headers: list[str], image_directory: Path) -> Pair | None:
    """Parse a line with two photos and one label, in any order."""
    photos = [
        image_directory / field.replace("\\", "/") for field in fields if _is_image_name(field)
    ]
    if headers and len(fields) == len(headers) + 1 and fields[0].isdecimal():
        headers = ["index", *headers]  # pandas writes an index column without a header
    if len(headers) != len(fields):
        headers = [""] * len(fields)
    labels = []
    for value, header in zip(map(_normalise_label, fields), headers, strict=True):
        if value in _TRUE_LABELS | _FALSE_LABELS and not _NON_LABEL_HEADER.fullmatch(header):
            is_inverted = bool(_INVERTED_LABEL_HEADER.fullmatch(header))
            labels.append((value in _TRUE_LABELS) != is_inverted)
    if len(photos) != 2 or len(labels) != 1:
        return None
    return Pair(photos[0], photos[1], labels[0])


def _normalise_label(field: str) -> str:
    """Return `field` in lower case, with numbers such as 1.0 and 1.000e+00 written as 1."""
    try:
        return f"{float(field):g}"
    except ValueError:
        return field.lower()


def _parse_two_line_pair(first: list[str], second: list[str], image_directory: Path) -> Pair | None:
    """Parse two lines of a photo and a number: 0 for an impostor pair, or else the fold."""
    if second[1:] != first[1:] or not _is_image_name(second[0]):
        return None
    return Pair(image_directory / first[0], image_directory / second[0], int(first[1]) > 0)


def _parse_lfw_pair(fields: list[str], image_directory: Path) -> Pair | None:
    """Parse an LFW line: a name and two photo numbers, or two names with a number each."""
    if len(fields) == 3:
        fields = [*fields[:2], fields[0], fields[2]]
    names = fields[::2]
    numbers = [field.removesuffix(".0") for field in fields[1::2]]
    if len(fields) != 4 or not all(re.fullmatch("[0-9]+", number) for number in numbers):
        return None
    first, second = (
        image_directory / name / f"{name}_{int(number):04}.jpg"
        for name, number in zip(names, numbers, strict=True)
    )
    return Pair(first, second, names[0] == names[1], has_identities=True)
