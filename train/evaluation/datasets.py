"""Verification datasets: a list of pairs, an InsightFace .bin, or a directory for each person."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np

from lensfr.arrays import Array
from lensfr.device.storage.directories import list_visible_paths
from lensfr.errors import LensfrError
from lensfr.train.evaluation.packed_sets import PackedPhoto, read_packed_set
from lensfr.train.evaluation.pair_lists import IMAGE_SUFFIXES, read_pairs

_MAX_GENUINE_PAIRS_PER_PERSON = 200  # so that no person dominates the result

Photo = TypeVar("Photo")
PhotoSource = Path | PackedPhoto


@dataclass(frozen=True)
class PairDataset(Generic[Photo]):
    photos: Sequence[Photo]
    pairs: Array  # N × 2 indices into `photos`
    is_genuine: Array  # whether each pair shows one person
    person_ids: Array | None  # the person id of each photo, if identities are known


def read_dataset(path: Path, image_directory: Path | None = None) -> PairDataset[Path]:
    """Read a directory or a list. A list's photos are in `image_directory`, or else beside it."""
    if path.is_dir():
        return _read_directory(path)
    return _read_list(path, image_directory or path.parent)


def read_packed_dataset(path: Path) -> PairDataset[PackedPhoto]:
    photos, pairs, is_genuine = read_packed_set(path)
    _check_both_classes(path, is_genuine)
    return PairDataset(photos, pairs, is_genuine, None)


def _read_directory(directory: Path) -> PairDataset[Path]:
    """Read each subdirectory as one person, and each photo at the top level as another."""
    photos = [
        path for path in list_visible_paths(directory) if path.suffix.lower() in IMAGE_SUFFIXES
    ]
    names = [path.relative_to(directory).parts[0] for path in photos]
    _, person_ids = np.unique(names, return_inverse=True)
    if len(set(person_ids)) < 2:
        raise LensfrError(
            f"{directory} must hold a directory of photos for each of two or more people."
        )
    return pair_by_identity(photos, person_ids)


def pair_by_identity(photos: Sequence[Photo], person_ids: Array) -> PairDataset[Photo]:
    """Return each person's genuine pairs, and as many random impostor pairs."""
    rng = np.random.default_rng(0)
    genuine_pairs = []
    for person_id in np.flatnonzero(np.bincount(person_ids) > 1):
        indices = np.flatnonzero(person_ids == person_id)
        combinations = np.array(list(itertools.combinations(indices, 2)))
        genuine_pairs += list(rng.permutation(combinations)[:_MAX_GENUINE_PAIRS_PER_PERSON])
    # Accuracy needs as many impostor pairs as genuine ones.
    impostor_pairs = [
        (index, rng.choice(np.flatnonzero(person_ids != person_ids[index])))
        for index, _ in genuine_pairs
    ]
    pairs = np.array(genuine_pairs + impostor_pairs, int).reshape(-1, 2)
    return PairDataset(photos, pairs, np.arange(len(pairs)) < len(genuine_pairs), person_ids)


def _read_list(path: Path, image_directory: Path) -> PairDataset[Path]:
    pairs = read_pairs(path, image_directory)
    is_genuine = np.array([pair.is_genuine for pair in pairs])
    _check_both_classes(path, is_genuine)
    photos = sorted({photo for pair in pairs for photo in (pair.first, pair.second)})
    index_by_photo = {photo: index for index, photo in enumerate(photos)}
    indices = [(index_by_photo[pair.first], index_by_photo[pair.second]) for pair in pairs]
    person_ids = None
    if all(pair.has_identities for pair in pairs):
        _, person_ids = np.unique([photo.parent.name for photo in photos], return_inverse=True)
    return PairDataset(photos, np.array(indices), is_genuine, person_ids)


def _check_both_classes(path: Path, is_genuine: Array) -> None:
    if len(set(is_genuine)) < 2:
        raise LensfrError(f"{path} must list both same-person and different-person pairs.")
