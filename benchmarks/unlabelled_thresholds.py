"""Measures how far thresholds from unlabelled faces miss the worst demographic group's FMR.

    python -m benchmarks.unlabelled_thresholds faces/held-out sface.onnx

The directory is FairFace's, with labels.csv. Its photos are embedded without a simulated camera.
"""

from pathlib import Path

import click
import numpy as np

from lensfr.arrays import Array
from lensfr.device.faces.embedding import compute_embedding
from lensfr.device.faces.photo import read_photo
from lensfr.device.inference.registry import PACKAGE_MODEL_DIRECTORY, ModelRegistry
from lensfr.device.recognition.pipeline import Pipeline
from lensfr.device.recognition.thresholds import compute_template_offsets, whiten_embeddings
from lensfr.train.evaluation import thresholds
from lensfr.train.evaluation.datasets import read_dataset

_TARGET_FMR = 1e-3  # a group has too few pairs to count lower rates
_TARGET_Z_SCORE = 3.0902
_MIN_GROUP_SIZE = 30


def compute_worst_ratio(embeddings: Array, groups: Array, order: Array, count: int) -> float:
    """Fit on the first `count` of `order`. Return the others' worst FMR ÷ the target."""
    fitted = embeddings[order[:count]]
    fitted_ids = thresholds.merge_duplicate_identities(np.arange(count), [fitted])
    statistics = thresholds.fit_impostor_statistics(
        {"photo": fitted}, np.full(count, "everyone"), fitted_ids
    )
    ((mean, deviation),) = statistics.tails.values()
    threshold = np.tanh(mean + _TARGET_Z_SCORE * deviation)
    person_ids = thresholds.merge_duplicate_identities(np.arange(len(groups)), [embeddings])
    rates = []
    for group in np.unique(groups):
        indices = order[count:][groups[order[count:]] == group]
        if len(indices) >= _MIN_GROUP_SIZE:
            rows = whiten_embeddings(embeddings[indices], statistics.decode_whitening_matrix())
            offsets = compute_template_offsets(rows, statistics.decode_offset_weights())
            scores = rows @ rows.T - offsets[:, None]
            is_impostor = person_ids[indices, None] != person_ids[indices]
            rates.append(np.mean(scores[is_impostor] >= threshold))
    return float(max(rates) / _TARGET_FMR)


def print_ratios(embeddings: Array, groups: Array) -> None:
    shuffled = np.random.default_rng(0).permutation(len(groups))
    is_other = [not group.startswith(("White", "Middle")) for group in groups[shuffled]]
    narrow = shuffled[np.argsort(is_other, kind="stable")]
    for count in (200, 500, 1000):
        ratio = compute_worst_ratio(embeddings, groups, shuffled, count)
        click.echo(f"{count} people of every group: {ratio:.1f} times the target")
    for count in (200, 500):
        ratio = compute_worst_ratio(embeddings, groups, narrow, count)
        click.echo(f"{count} White or Middle Eastern people: {ratio:.1f} times the target")


@click.command(help=__doc__)
@click.argument("directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("recogniser")
def main(directory: Path, recogniser: str) -> None:
    registry = ModelRegistry(PACKAGE_MODEL_DIRECTORY)
    pipeline = Pipeline.from_registry(registry)
    network = registry.load_network("recogniser", recogniser)
    photos = read_dataset(directory).photos
    groups = thresholds.read_demographic_groups(directory, photos)
    observations = (pipeline.process_photo(read_photo(photo)) for photo in photos)
    faces = [None if result.quality_problem else result.face for result in observations]
    embeddings = np.array([compute_embedding(network, face.pixels) for face in faces if face])
    print_ratios(embeddings, groups[[face is not None for face in faces]])


if __name__ == "__main__":
    main()
