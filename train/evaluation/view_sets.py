"""Groups a directory of people into sets of views."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from lensfr.device.recognition.set_distances import LIGHT_FIELD_GRID_SIZE
from lensfr.device.storage.directories import list_files, list_subdirectories
from lensfr.errors import LensfrError
from lensfr.train.evaluation.pair_lists import IMAGE_SUFFIXES
from lensfr.train.evaluation.runner import CaptureSpec


@dataclass(frozen=True)
class ViewSet:
    person_id: int
    captures: tuple[CaptureSpec, ...]


def read_view_sets(
    directory: Path, set_pattern: str | None, render_light_field: bool, lux: float
) -> list[ViewSet]:
    """Return each person's sets, in name order. The first is the person's reference.

    Each subdirectory of a person's is a set. So is each other photo or, with `set_pattern`, each
    group of photos whose names give the same match. `render_light_field` replaces each set with
    the sub-aperture views of its first photo.
    """
    try:
        pattern = re.compile(set_pattern or ".*")
    except re.error as error:
        raise LensfrError(f"--sets is not a regular expression: {error}.") from error
    view_sets = []
    for person_id, person_directory in enumerate(list_subdirectories(directory)):
        photos_by_match = defaultdict(list)
        for photo in list_files(person_directory, IMAGE_SUFFIXES):
            if match := pattern.search(photo.stem):
                photos_by_match[match[0]].append(photo)
        groups = [
            list_files(path, IMAGE_SUFFIXES) for path in list_subdirectories(person_directory)
        ]
        for photos in filter(None, (*groups, *photos_by_match.values())):
            if render_light_field:
                captures = [
                    CaptureSpec(photos[0], lux, index) for index in range(LIGHT_FIELD_GRID_SIZE**2)
                ]
            else:
                captures = [CaptureSpec(photo, lux) for photo in photos]
            view_sets.append(ViewSet(person_id, tuple(captures)))
    return view_sets
