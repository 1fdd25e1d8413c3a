"""Sorts FairFace into the directories from which the shipped models and thresholds are made."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from lensfr.errors import LensfrError
from lensfr.train.data.labels import LABELS_FILE_NAME, read_labels

_DIRECTORY_BY_GENDER = {"female": "women", "male": "men"}
_HELD_OUT = "held-out"
_AGE_LABEL = re.compile("0-2|3-9|[1-6]0-[1-6]9|more than 70", re.IGNORECASE)
_MINOR_AGE_LABELS = ("0-2", "3-9", "10-19")


def link_images(sets: Sequence[tuple[Path, Path]], output_directory: Path) -> Counter[str]:
    """Link images into women/, men/ and held-out/, and return the count for each.

    Each of `sets` is an image directory and its label file. Files whose number ends in 0, 1 or 2
    are never used for training. The adults among them in the first set go to held-out/, on which
    thresholds are measured.
    """
    counts: Counter[str] = Counter()
    held_out_rows = []
    for set_index, (image_directory, labels_path) in enumerate(sets):
        labels = read_labels(labels_path, ["age", "gender", "race"])
        _validate_labels(labels_path, labels.values())
        for image in sorted(image_directory.rglob("*.jpg")):
            if image.name not in labels:
                continue
            age, gender, race = labels[image.name]
            if image.stem[-1] not in "012":
                split = _DIRECTORY_BY_GENDER[gender.lower()]
                link = output_directory / split / str(set_index) / image.name
            elif set_index == 0 and age not in _MINOR_AGE_LABELS:
                split = _HELD_OUT
                # Evaluation would take the images of a subdirectory for one person.
                link = output_directory / split / image.name
                held_out_rows.append((image.name, race, gender))
            else:
                continue
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(image.resolve())
            counts[split] += 1
    if held_out_rows:
        path = output_directory / _HELD_OUT / LABELS_FILE_NAME
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("file", "race", "gender"), *held_out_rows])
    return counts


def _validate_labels(path: Path, rows: Iterable[tuple[str, ...]]) -> None:
    """Reject unknown labels, such as the dates into which a spreadsheet turns 3-9 and 10-19."""
    for age, gender, _ in rows:
        if gender.lower() not in _DIRECTORY_BY_GENDER or not _AGE_LABEL.fullmatch(age):
            raise LensfrError(
                f"{path} has the age {age!r} with the gender {gender!r}, which are not "
                "FairFace's labels. Use its own file, without saving it from a spreadsheet."
            )
