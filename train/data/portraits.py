"""Reads portraits from directories and zip files, one image at a time."""

import hashlib
import os
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path, PurePath

import cv2
import numpy as np

from lensfr.arrays import Array, Image
from lensfr.device.faces.alignment import compute_scale, estimate_alignment, estimate_yaw, warp_face
from lensfr.device.faces.detection import Detector
from lensfr.device.faces.photo import decode_photo, find_landmarks
from lensfr.device.storage.directories import PHOTO_SUFFIXES
from lensfr.errors import FrameError, LensfrError
from lensfr.train.data.synthesis import contains_aligned_crop, graft_face

_VALIDATION_MODULUS = 10  # one image in this many is for validation
# Sharpness is the standard deviation of the aligned face's Laplacian. A slightly blurred face is a
# valid input for the recogniser, but as a target it would train the UNet to blur.
_MIN_INPUT_SHARPNESS = 3.0
_MIN_TARGET_SHARPNESS = 5.0
_MAX_YAW = 0.55  # about 55°, since nobody presents a profile to a door
_MIN_ALIGNMENT_SCALE = 0.45  # larger photos are downsampled, as they only slow the simulator
_MAX_SAMPLING_ATTEMPTS = 200
_HOST_CANDIDATE_COUNT = 600


@dataclass(frozen=True)
class Portrait:
    photo: Image
    landmarks: Array


@dataclass(frozen=True)
class Source:
    """The images in one directory or zip file."""

    path: Path
    names: tuple[str, ...]

    def list_file_sizes(self) -> list[tuple[str, int]]:
        if self.path.is_dir():
            return [(name, (self.path / name).stat().st_size) for name in self.names]
        archive = _open_archive(self.path, os.getpid())
        return [(name, archive.getinfo(name).file_size) for name in self.names]

    def read_photo(self, name: str) -> Image:
        if self.path.is_dir():
            return decode_photo((self.path / name).read_bytes(), name)
        return decode_photo(_open_archive(self.path, os.getpid()).read(name), name)


def split_sources(paths: Sequence[Path]) -> tuple[list[Source], list[Source]]:
    """Return the training and validation images, 90 to 10, split by a hash of the file name."""
    training_sources = []
    validation_sources = []
    for path in paths:
        names = _list_images(path)
        training_names = tuple(name for name in names if not _is_validation_image(name))
        validation_names = tuple(name for name in names if _is_validation_image(name))
        if not training_names or not validation_names:
            raise LensfrError(
                f"{path} holds {len(names)} images, too few to split for training and validation. "
                "Give a directory or zip file with at least a few dozen JPEG or PNG portraits."
            )
        training_sources.append(Source(path, training_names))
        validation_sources.append(Source(path, validation_names))
    return training_sources, validation_sources


class PortraitDataset:
    """The portraits in which `detector` finds a face."""

    def __init__(
        self, sources: Sequence[Source], detector: Detector, filter_quality: bool = True
    ) -> None:
        """With `filter_quality`, skip blurred faces and profiles, and extend tight crops."""
        self._sources = sources
        self._detector = detector
        self._filter_quality = filter_quality
        self._landmark_cache: dict[tuple[Path, str, float], Array | None] = {}

    def __len__(self) -> int:
        return len(self._entries)

    def compute_fingerprint(self) -> str:
        """Return a hash of the file names and sizes, the quality filter and the detector."""
        files = [(str(source.path.resolve()), source.list_file_sizes()) for source in self._sources]
        description = repr((files, self._filter_quality, self._detector.network.manifest.sha256))
        return hashlib.sha256(description.encode()).hexdigest()

    def sample_portrait(self, rng: np.random.Generator) -> Portrait:
        """Return a random usable portrait. Every listed source is equally likely."""
        return self._extend_tight_crop(self._sample_original(rng), rng)

    def get_portrait(self, index: int, rng: np.random.Generator) -> tuple[int, Portrait | None]:
        """Return the source index of image `index`, and its portrait if usable."""
        source_index, name = self._entries[index % len(self)]
        portrait = self._load_portrait(self._sources[source_index], name, _MIN_INPUT_SHARPNESS)
        return source_index, portrait and self._extend_tight_crop(portrait, rng)

    def get_file_name(self, index: int) -> str:
        return PurePath(self._entries[index % len(self)][1]).name

    def get_source_weight(self, source_index: int) -> int:
        """Return how many times the source `source_index` is listed."""
        path = self._sources[source_index].path
        return sum(source.path == path for source in self._sources)

    @cached_property
    def _entries(self) -> list[tuple[int, str]]:
        """The source index and name of every image, shuffled so that a prefix is a fair sample."""
        entries = [
            (index, name)
            for index, source in enumerate(self._sources)
            if source not in self._sources[:index]
            for name in source.names
        ]
        return [entries[index] for index in np.random.default_rng(0).permutation(len(entries))]

    @cached_property
    def _hosts(self) -> list[Portrait]:
        """Portraits with wide margins, onto which tight crops are grafted."""
        rng = np.random.default_rng(0)
        count = min(_HOST_CANDIDATE_COUNT, len(self))
        candidates = (self._sample_original(rng) for _ in range(count))
        return [host for host in candidates if contains_aligned_crop(host.photo, host.landmarks)]

    def _extend_tight_crop(self, portrait: Portrait, rng: np.random.Generator) -> Portrait:
        if (
            not self._filter_quality
            or contains_aligned_crop(portrait.photo, portrait.landmarks)
            or not self._hosts
        ):
            return portrait
        host = self._hosts[rng.integers(len(self._hosts))]
        return Portrait(*graft_face(portrait.photo, portrait.landmarks, host.photo, host.landmarks))

    def _sample_original(self, rng: np.random.Generator) -> Portrait:
        source = self._sources[int(rng.integers(len(self._sources)))]
        for _ in range(_MAX_SAMPLING_ATTEMPTS):
            name = source.names[rng.integers(len(source.names))]
            if portrait := self._load_portrait(source, name, _MIN_TARGET_SHARPNESS):
                return portrait
        raise LensfrError(
            f"None of {_MAX_SAMPLING_ATTEMPTS} random images from {source.path} has a sharp, "
            "detectable face. Give a directory or zip file of portraits."
        )

    def _load_portrait(self, source: Source, name: str, min_sharpness: float) -> Portrait | None:
        key = source.path, name, min_sharpness
        if key in self._landmark_cache and self._landmark_cache[key] is None:
            return None
        try:
            photo: Array = source.read_photo(name)
        except FrameError:
            return None
        if key not in self._landmark_cache:
            self._landmark_cache[key] = self._find_usable_landmarks(photo, min_sharpness)
        if (landmarks := self._landmark_cache[key]) is None:
            return None
        while compute_scale(estimate_alignment(landmarks)) < _MIN_ALIGNMENT_SCALE:
            photo = cv2.pyrDown(photo)
            landmarks = landmarks / 2
        return Portrait(photo, landmarks)

    def _find_usable_landmarks(self, photo: Image, min_sharpness: float) -> Array | None:
        landmarks = find_landmarks(self._detector, photo)
        if landmarks is None or not self._filter_quality:
            return landmarks
        if estimate_yaw(landmarks) > _MAX_YAW:
            return None
        inner_face = warp_face(photo, estimate_alignment(landmarks))[35:100, 28:84, 1]
        return landmarks if cv2.Laplacian(inner_face, cv2.CV_32F).std() > min_sharpness else None


def _is_validation_image(name: str) -> bool:
    return zlib.crc32(PurePath(name).name.encode()) % _VALIDATION_MODULUS == 0


def _list_images(path: Path) -> list[str]:
    if path.is_dir():
        names = [
            str(Path(directory, file_name).relative_to(path))
            for directory, _, file_names in os.walk(path, followlinks=True)
            for file_name in file_names
        ]
    elif zipfile.is_zipfile(path):
        names = _open_archive(path, os.getpid()).namelist()
    else:
        raise LensfrError(
            f"{path} is neither a directory nor a zip file. Give one that holds portraits."
        )
    return sorted(
        name
        for name in names
        if PurePath(name).suffix.lower() in PHOTO_SUFFIXES
        and not PurePath(name).name.startswith(".")
    )


@cache
def _open_archive(path: Path, process_id: int) -> zipfile.ZipFile:
    """Open `path` once for each process, because forked processes share a file's position."""
    return zipfile.ZipFile(path)
