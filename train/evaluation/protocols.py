"""The light-field paper's protocols, which compare sets of views.

Each person's first set is their reference. Every other set is a probe against all references.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lensfr.arrays import Array
from lensfr.device.recognition.set_distances import LIGHT_FIELD_GRID_SIZE, SET_DISTANCES
from lensfr.errors import LensfrError

_OPEN_SET_SPLIT_COUNT = 100
_OPEN_SET_VALIDATION_FRACTION = 0.8

Metrics = dict[str, float]


class Trials:
    """A matrix of probes × references for each set distance, for one type of feature."""

    def __init__(self, view_features: Sequence[Array], person_ids: Array) -> None:
        """`view_features` has a matrix for each set, with a row for each view that shows a face."""
        self.reference_ids, reference_indices = np.unique(person_ids, return_index=True)
        probe_indices = np.setdiff1d(np.arange(len(person_ids)), reference_indices)
        self.probe_ids = person_ids[probe_indices]
        self.is_genuine = self.probe_ids[:, None] == self.reference_ids
        references = [view_features[index] for index in reference_indices.tolist()]
        reference_views = np.concatenate(references).astype(np.float32)
        boundaries = np.cumsum([len(views) for views in references])[:-1]
        # A set without a face keeps an infinite distance, and so is a false rejection.
        self.distances = {name: np.full(self.is_genuine.shape, np.inf) for name in SET_DISTANCES}
        for row, probe_index in enumerate(probe_indices.tolist()):
            all_distances = compute_euclidean_distances(view_features[probe_index], reference_views)
            for column, view_distances in enumerate(np.split(all_distances, boundaries, axis=1)):
                if view_distances.size:
                    for name, set_distance in SET_DISTANCES.items():
                        self.distances[name][row, column] = set_distance.reduce_matrix(
                            view_distances
                        )


def evaluate_closed_set(trials: Trials, distances: Array) -> Metrics:
    """Set the threshold on the earlier half of each person's probes, and test on the later half."""
    is_validation = np.zeros(len(trials.probe_ids), bool)
    for person_id in trials.reference_ids:
        indices = np.flatnonzero(trials.probe_ids == person_id)
        is_validation[indices[: len(indices) // 2]] = True
    if not is_validation.any() or len(trials.reference_ids) < 2:
        raise LensfrError("The closed set needs two or more people, with three or more sets each.")
    return _evaluate_split(distances, trials.is_genuine, is_validation, ~is_validation)


def evaluate_open_set(trials: Trials, distances: Array) -> Metrics:
    """Set the threshold on 80% of the people and test on the others, averaged over 100 splits."""
    person_ids = np.unique(trials.probe_ids)
    if len(person_ids) < 10:
        raise LensfrError("The open set needs ten or more people, with two or more sets each.")
    rng = np.random.default_rng(0)
    validation_count = round(_OPEN_SET_VALIDATION_FRACTION * len(person_ids))
    results = []
    for _ in range(_OPEN_SET_SPLIT_COUNT):
        validation_index, test_index = (
            np.ix_(np.isin(trials.probe_ids, ids), np.isin(trials.reference_ids, ids))
            for ids in np.split(rng.permutation(person_ids), [validation_count])
        )
        results.append(_evaluate_split(distances, trials.is_genuine, validation_index, test_index))
    return {key: float(np.mean([result[key] for result in results])) for key in results[0]}


PROTOCOLS: dict[str, Callable[[Trials, Array], Metrics]] = {
    "closed": evaluate_closed_set,
    "open": evaluate_open_set,
}


def compute_shift_curve(view_features: Sequence[Array]) -> tuple[Array, Array]:
    """Return each view's shift from the corner view, and its mean distance, normalised to 1."""
    light_fields = [views for views in view_features if len(views) == LIGHT_FIELD_GRID_SIZE**2]
    if not light_fields:
        raise LensfrError(
            "--shift-plot needs light fields: directories of 5×5 images, or --light-field."
        )
    distances = [compute_euclidean_distances(views[:1], views)[0] for views in light_fields]
    mean_distances = np.mean(distances, axis=0)
    rows, columns = np.divmod(np.arange(LIGHT_FIELD_GRID_SIZE**2), LIGHT_FIELD_GRID_SIZE)
    return np.sqrt(rows + columns), mean_distances / max(mean_distances.max(), 1e-9)


def compute_euclidean_distances(first: Array, second: Array) -> Array:
    """Return the distance from each row of `first` to each row of `second`."""
    first = np.asarray(first, np.float32)
    second = np.asarray(second, np.float32)
    squared_norms = [np.einsum("ij,ij->i", rows, rows) for rows in (first, second)]
    squared_distances = np.add.outer(*squared_norms) - 2 * first @ second.T
    distances: Array = np.sqrt(np.maximum(squared_distances, 0))
    return distances


def _evaluate_split(
    distances: Array, is_genuine: Array, validation_index: Any, test_index: Any
) -> Metrics:
    """Return the EER of the validation trials, and the test trials' errors at its threshold."""
    eer, threshold = _find_eer_threshold(distances[validation_index], is_genuine[validation_index])
    is_accepted = distances[test_index] <= threshold
    far = float(np.mean(is_accepted[~is_genuine[test_index]]))
    frr = float(np.mean(~is_accepted[is_genuine[test_index]]))
    return {"eer": eer, "far": far, "frr": frr, "accuracy": 1 - (far + frr) / 2}


def _find_eer_threshold(distances: Array, is_genuine: Array) -> tuple[float, float]:
    """Return the equal error rate, and the median threshold that attains it."""
    genuine = np.sort(distances[is_genuine])
    impostor = np.sort(distances[~is_genuine])
    # Thresholds lie midway between neighbouring distances, which maximises the margin.
    values = np.unique([0, *distances[np.isfinite(distances)]])
    thresholds = (values + np.append(values[1:], values[-1])) / 2
    frr = 1 - np.searchsorted(genuine, thresholds, "right") / len(genuine)
    far = np.searchsorted(impostor, thresholds, "right") / len(impostor)
    errors = np.maximum(frr, far)
    best_indices = np.flatnonzero(errors == errors.min())
    return float(errors.min()), float(thresholds[best_indices[len(best_indices) // 2]])
