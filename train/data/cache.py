"""Generates examples ahead of training, caches them on disk, and loads them onto the device.

Simulating an example costs several times as much as a training step on it. A run therefore
generates only the shards that the cache lacks.
"""

import hashlib
import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from rich.console import Console
from rich.progress import track
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from lensfr.arrays import Array
from lensfr.device.storage.files import write_atomically

_CACHE_FORMAT = 4  # part of each cache key; increment it when example generation changes
SHARD_SIZE = 250
_MIN_EXAMPLE_COUNT = 8  # generated even after a deadline

Example = dict[str, Array]
Batch = dict[str, Tensor]


@dataclass(frozen=True)
class DatasetSpec:
    """Describes how to generate one type of example."""

    name: str
    # Generates the example with a given index.
    generate_example: Callable[[int, np.random.Generator], Example | None]
    example_count: int
    cache_key: Any = None  # every other setting that affects the examples, serialisable as JSON


@dataclass(frozen=True)
class ExampleCache:
    directory: Path
    seed: int
    worker_count: int
    device: torch.device
    rank: int = 0
    world_size: int = 1  # each process generates and loads its own examples

    def load_dataset(self, spec: DatasetSpec, portrait_fingerprint: str, timeout: float) -> Batch:
        """Return this process's examples, generating missing ones for at most `timeout` seconds."""
        key = [_CACHE_FORMAT, self.seed, self.world_size, portrait_fingerprint, spec.cache_key]
        digest = hashlib.sha256(json.dumps(key).encode()).hexdigest()
        directory = self.directory / f"{spec.name}-{digest[:12]}"
        directory.mkdir(parents=True, exist_ok=True)
        indices = range(self.rank, max(spec.example_count, self.world_size), self.world_size)
        shards = [
            indices[start : start + SHARD_SIZE] for start in range(0, len(indices), SHARD_SIZE)
        ]
        deadline = time.monotonic() + timeout
        self._write_missing_shards(_ShardWriter(spec, self.seed, directory, shards, deadline))
        paths = [_find_shard(directory, shard) for shard in shards]
        batches = [batch for path in paths if path and (batch := self._read_shard(path))]
        fields = list(batches[0]) if batches else []
        # Popping frees each field's shards as soon as they are concatenated.
        return {field: torch.cat([batch.pop(field) for batch in batches]) for field in fields}

    def _write_missing_shards(self, writer: "_ShardWriter") -> None:
        missing_indices = [
            shard_index
            for shard_index, shard in enumerate(writer.shards)
            if not _get_shard_path(writer.directory, shard[0], shard[-1]).exists()
        ]
        if not missing_indices:
            return
        loader = DataLoader(
            writer,
            batch_size=None,
            sampler=missing_indices,
            num_workers=self.worker_count,
            # The models that generate examples cannot be pickled.
            multiprocessing_context="fork" if self.worker_count else None,
        )
        console = Console(stderr=True, quiet=self.rank > 0)
        for _ in track(loader, f"Generating {writer.spec.name}", console=console):
            pass

    def _read_shard(self, path: Path) -> Batch:
        with np.load(path) as arrays:
            return {key: torch.from_numpy(array).to(self.device) for key, array in arrays.items()}


def sample_rows(dataset: Batch, count: int) -> Batch:
    """Return `count` random examples, with replacement."""
    example_count = len(next(iter(dataset.values())))
    indices = torch.randint(example_count, (count,))
    return {key: values[indices] for key, values in dataset.items()}


@dataclass(frozen=True)
class _ShardWriter(Dataset[int]):
    """Generates a shard when indexed, so that a DataLoader can spread shards over processes."""

    spec: DatasetSpec
    seed: int
    directory: Path
    shards: list[range]  # the example indices of each shard
    deadline: float  # monotonic time

    def __getitem__(self, shard_index: int) -> int:
        """Write the shard, or as much of it as `deadline` allows, and return its size."""
        cv2.setNumThreads(1)  # parallelism comes from worker processes
        indices = self.shards[shard_index]
        has_examples = shard_index > 0 or _find_shard(self.directory, indices) is not None
        min_count = 0 if has_examples else _MIN_EXAMPLE_COUNT
        examples: list[Example] = []
        last_index = None
        for index in indices:
            if len(examples) >= min_count and time.monotonic() >= self.deadline:
                break
            last_index = index
            rng = np.random.default_rng([self.seed, index])
            if example := self.spec.generate_example(index, rng):
                examples.append(example)
        if last_index is not None:
            keys = examples[0] if examples else ()
            arrays: Any = {key: [example[key] for example in examples] for key in keys}
            with write_atomically(_get_shard_path(self.directory, indices[0], last_index)) as file:
                np.savez(file, **arrays)
        return len(examples)


def _get_shard_path(directory: Path, first_index: int, last_index: int) -> Path:
    return directory / f"{first_index}-{last_index}.npz"


def _find_shard(directory: Path, indices: range) -> Path | None:
    """Return the file that holds the longest prefix of `indices`, if there is one."""
    paths = (_get_shard_path(directory, indices[0], index) for index in reversed(indices))
    return next((path for path in paths if path.exists()), None)
