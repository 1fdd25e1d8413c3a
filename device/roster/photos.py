"""Finds the roster file and each person's photos in a directory."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from lensfr.device.gallery.names import compute_file_name_key
from lensfr.device.roster.reader import ROSTER_SUFFIXES
from lensfr.device.storage.directories import (
    PHOTO_SUFFIXES,
    list_files,
    list_subdirectories,
    list_visible_paths,
)
from lensfr.errors import LensfrError

_SYSTEM_FILE_NAMES = {"thumbs.db", "desktop.ini"}
_EXCEL_LOCK_PREFIX = "~$"
_COUNTER = re.compile(r"[ _-]*(\([0-9]+\)|[0-9]+|[ _-]copy)$", re.IGNORECASE)


@dataclass
class PhotoSet:
    """One person's photos."""

    label: str  # the name of the directory or the file, without a counter
    paths: list[Path] = field(default_factory=list)
    # A file beside people's directories that names no known person. It may be a logo or a visitor.
    is_stray: bool = False


def find_roster(directory: Path) -> Path | None:
    """Return the only roster file in `directory`, or None if there is none."""
    paths = [path for path in list_files(directory, ROSTER_SUFFIXES) if _is_user_file(path)]
    if len(paths) > 1:
        names = ", ".join(path.name for path in paths)
        raise LensfrError(
            f"{directory} holds {len(paths)} roster files: {names}. Choose one with --csv."
        )
    return next(iter(paths), None)


def find_photo_sets(directory: Path, is_known_label: Callable[[str], bool]) -> list[PhotoSet]:
    """Return the photos in `directory`, grouped by label.

    `is_known_label` returns whether a label names someone who is in the roster or enrolled.
    """
    photo_sets: dict[str, PhotoSet] = {}
    for subdirectory in list_subdirectories(directory):
        key = compute_file_name_key(subdirectory.name)
        if key in photo_sets:
            raise LensfrError(
                f"{directory / photo_sets[key].label} and {subdirectory} are one name. "
                "Merge them, or rename one."
            )
        paths = list(filter(_is_user_file, list_visible_paths(subdirectory)))
        photo_sets[key] = PhotoSet(subdirectory.name, paths)
    has_subdirectories = bool(photo_sets)
    loose_paths = [path for path in list_files(directory, PHOTO_SUFFIXES) if path.is_file()]
    keys = {*photo_sets, *(compute_file_name_key(path.stem) for path in loose_paths)}
    for path in loose_paths:
        # "Ada (2).jpg" is Ada's if Ada is known or has another photo. "Guest 2" may be a name.
        labels = strip_counters(path.stem)
        label = next(filter(is_known_label, labels), None)
        if label is None:
            label = [label for label in labels if compute_file_name_key(label) in keys][-1]
        is_stray = has_subdirectories and not is_known_label(label)
        photo_set = photo_sets.setdefault(
            compute_file_name_key(label), PhotoSet(label, is_stray=is_stray)
        )
        photo_set.paths.append(path)
    return list(photo_sets.values())


def strip_counters(label: str) -> list[str]:
    """Return `label`, and then each shorter label that remains as its counters are removed."""
    labels = [label]
    while (shorter_label := _COUNTER.sub("", labels[-1])) not in ("", labels[-1]):
        labels.append(shorter_label)
    return labels


def find_unused_files(directory: Path) -> list[Path]:
    """Return the files in `directory` that are neither a photo nor a roster file."""
    used_suffixes = PHOTO_SUFFIXES | ROSTER_SUFFIXES
    paths = filter(_is_user_file, directory.glob("[!.]*"))
    return sorted(path for path in paths if path.suffix.lower() not in used_suffixes)


def _is_user_file(path: Path) -> bool:
    if path.name.lower() in _SYSTEM_FILE_NAMES or path.name.startswith(_EXCEL_LOCK_PREFIX):
        return False
    return path.is_file()
