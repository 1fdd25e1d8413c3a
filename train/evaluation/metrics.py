"""Verification metrics. A photo whose face was not detected has an embedding of NaNs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lensfr.arrays import Array
from lensfr.train.evaluation.datasets import PairDataset

# Scores are accumulated in a histogram, because there can be millions of impostor pairs.
_BIN_EDGES = np.linspace(-1, 1.0002, 10_002)
_FOLD_COUNT = 10


@dataclass(frozen=True)
class RocCurve:
    """The false-match and false-non-match rates when scores at or above each threshold match."""

    thresholds: Array
    fmr: Array
    fnmr: Array
    impostor_count: int

    def get_fnmr_at_fmr(self, max_fmr: float) -> float:
        return float(self.fnmr[np.argmax(self.fmr <= max_fmr)])

    @property
    def equal_error_rate(self) -> float:
        return float(np.maximum(self.fmr, self.fnmr).min())


def stack_embeddings(embeddings: Sequence[Array | None]) -> Array:
    """Return a row for each embedding, of NaNs for None."""
    size = max((len(row) for row in embeddings if row is not None), default=1)
    rows = [np.full(size, np.nan) if row is None else row for row in embeddings]
    return np.array(rows, np.float32)


def compute_pair_scores(embeddings: Array, dataset: PairDataset[Any]) -> Array:
    scores: Array = (embeddings[dataset.pairs[:, 0]] * embeddings[dataset.pairs[:, 1]]).sum(axis=1)
    return scores


def compute_roc(embeddings: Array, dataset: PairDataset[Any]) -> RocCurve:
    """Return the ROC curve, over all impostor pairs if identities are known, else those listed.

    An undetected face is a false non-match. It is left out of the impostor pairs, because it
    would lower the FMR.
    """
    scores = compute_pair_scores(embeddings, dataset)
    if dataset.person_ids is None:
        impostor_histogram = _compute_histogram(scores[~dataset.is_genuine])
    else:
        impostor_histogram = np.zeros(len(_BIN_EDGES), int)
        for index, embedding in enumerate(embeddings):
            is_impostor = dataset.person_ids[:index] != dataset.person_ids[index]
            impostor_histogram += _compute_histogram((embeddings[:index] @ embedding)[is_impostor])
    genuine_histogram = _compute_histogram(scores[dataset.is_genuine])
    impostor_count = int(impostor_histogram.sum())
    return RocCurve(
        thresholds=_BIN_EDGES,
        fmr=_count_matches(impostor_histogram) / max(1, impostor_count),
        fnmr=1 - _count_matches(genuine_histogram) / max(1, dataset.is_genuine.sum()),
        impostor_count=impostor_count,
    )


def assign_folds(is_genuine: Array) -> Array:
    """Return each pair's fold. Each class is cut into consecutive runs, which gives LFW's folds."""
    folds = np.zeros(len(is_genuine), int)
    for in_class in (is_genuine, ~is_genuine):
        folds[in_class] = np.arange(in_class.sum()) * _FOLD_COUNT // in_class.sum()
    return folds


def compute_ten_fold_accuracy(scores: Array, is_genuine: Array) -> tuple[float, float]:
    """Return the accuracy, and its standard deviation over the folds that have pairs.

    Each fold is judged at the best threshold for the other nine. An undetected face is an error.
    """
    folds = assign_folds(is_genuine)
    correct_counts = np.zeros((_FOLD_COUNT, len(_BIN_EDGES)))  # by fold and threshold
    for fold in range(_FOLD_COUNT):
        genuine = _compute_histogram(scores[is_genuine & (folds == fold)])
        impostor = _compute_histogram(scores[~is_genuine & (folds == fold)])
        correct_counts[fold] = _count_matches(genuine) + impostor.sum() - _count_matches(impostor)
    accuracies = []
    used_folds, pair_counts = np.unique(folds, return_counts=True)
    for test_counts, pair_count in zip(correct_counts[used_folds], pair_counts, strict=True):
        training_counts = correct_counts.sum(axis=0) - test_counts
        best_indices = np.flatnonzero(training_counts == training_counts.max())
        accuracies.append(test_counts[best_indices[len(best_indices) // 2]] / pair_count)
    return float(np.average(accuracies, weights=pair_counts)), float(np.std(accuracies))


def compute_metrics(
    embeddings: Array, dataset: PairDataset[Any], curve: RocCurve
) -> dict[str, float | None]:
    """Return the metrics by JSON key. One is None if there are too few pairs to measure it."""
    fnmr_at_1e3, fnmr_at_1e4 = (
        curve.get_fnmr_at_fmr(fmr) if fmr * curve.impostor_count >= 1 else None
        for fmr in (1e-3, 1e-4)
    )
    accuracy = accuracy_std = None
    # Cross-validation needs at least two genuine and two impostor pairs.
    if min(dataset.is_genuine.sum(), (~dataset.is_genuine).sum()) > 1:
        scores = compute_pair_scores(embeddings, dataset)
        accuracy, accuracy_std = compute_ten_fold_accuracy(scores, dataset.is_genuine)
    return {
        "accuracy": accuracy,
        "accuracy_std": accuracy_std,
        "eer": curve.equal_error_rate,
        "fmr1000": fnmr_at_1e3,
        "zerofmr": curve.get_fnmr_at_fmr(0),
        "tmr_at_fmr_1e-3": None if fnmr_at_1e3 is None else 1 - fnmr_at_1e3,
        "tmr_at_fmr_1e-4": None if fnmr_at_1e4 is None else 1 - fnmr_at_1e4,
    }


def _compute_histogram(scores: Array) -> Array:
    valid_scores = np.clip(scores[~np.isnan(scores)], -1, 1)
    bins = np.searchsorted(_BIN_EDGES, valid_scores, "right") - 1
    return np.bincount(bins, minlength=len(_BIN_EDGES))


def _count_matches(histogram: Array) -> Array:
    """Return, for each threshold, the number of scores at or above it."""
    return np.cumsum(histogram[::-1])[::-1]
