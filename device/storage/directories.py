"""Sorted directory listings that leave out hidden files."""

import re
from collections.abc import Collection
from pathlib import Path

PHOTO_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm"),
    *(".avif", ".gif", ".heic", ".heif", ".hif"),
}


def list_files(directory: Path, suffixes: Collection[str]) -> list[Path]:
    """Return the files that have one of `suffixes`, in natural order, where 10 follows 9."""
    paths = (path for path in directory.glob("[!.]*") if path.suffix.lower() in suffixes)
    return sorted(paths, key=_compute_natural_sort_key)


def list_subdirectories(directory: Path) -> list[Path]:
    return sorted(path for path in directory.glob("[!.]*") if path.is_dir())


def list_visible_paths(directory: Path) -> list[Path]:
    """Return every path at any depth that is neither hidden nor inside a hidden directory."""
    return [
        path
        for path in sorted(directory.rglob("*"))
        if not any(name.startswith(".") for name in path.relative_to(directory).parts)
    ]


def _compute_natural_sort_key(path: Path) -> str:
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), path.name)
