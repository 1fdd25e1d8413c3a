"""Normalises the paths and arrays that are passed to the API."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from lensfr.arrays import Array, Image
from lensfr.device.faces.photo import read_photo
from lensfr.device.recognition.set_distances import LIGHT_FIELD_GRID_SIZE
from lensfr.device.storage.directories import PHOTO_SUFFIXES, list_files
from lensfr.errors import FrameError


def to_source(argument: str | os.PathLike[str] | Array) -> Path | Array:
    return argument if isinstance(argument, np.ndarray) else Path(argument)


def to_sources(
    argument: str | os.PathLike[str] | Array | Iterable[str | os.PathLike[str] | Array],
) -> list[Path | Array]:
    """Return `argument` as a list. A single path or array counts as one source."""
    if isinstance(argument, str | os.PathLike | np.ndarray):
        return [to_source(argument)]
    return [to_source(item) for item in argument]


def read_photos(source: Path | Array) -> list[Image]:
    """Return the photo in `source`, or the sub-aperture views if it is a directory."""
    if isinstance(source, Path):
        return [
            read_photo(file)
            for file in (_list_light_field_files(source) if source.is_dir() else [source])
        ]
    if source.dtype != np.uint8 or source.ndim != 3 or source.shape[2] != 3 or not source.size:
        raise FrameError(
            f"The photo is an array of {source.dtype} with the shape {source.shape}. "
            "Give height × width × RGB as uint8."
        )
    return [np.ascontiguousarray(source)]


def _list_light_field_files(directory: Path) -> list[Path]:
    files = list_files(directory, PHOTO_SUFFIXES)
    if len(files) != LIGHT_FIELD_GRID_SIZE**2:
        raise FrameError(
            f"A directory must be a light field of {LIGHT_FIELD_GRID_SIZE}×{LIGHT_FIELD_GRID_SIZE} "
            f"pictures, and this one holds {len(files)}. For separate pictures, name the files."
        )
    return files
