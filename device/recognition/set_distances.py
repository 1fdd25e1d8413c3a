"""Distances between two sets of embeddings, computed from their pairwise distances.

A light field is 25 sub-aperture views, in row-major order from the top left. In a set of any other
size, the first embedding counts as the central one, and all of them as corners.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lensfr.arrays import Array
from lensfr.device.storage.config import DistanceName

LIGHT_FIELD_GRID_SIZE = 5  # sub-aperture views along one side

_CENTRE_INDICES = [12]
_CORNER_INDICES = [0, 4, 20, 24]


class SetDistance(NamedTuple):
    # Reduces the pairwise distances, with one row for each embedding of the first set.
    reduce_matrix: Callable[[Array], float]
    # If true, each stored sample adds to the false match rate, rather than each person.
    uses_best_pair: bool = False


def _select_centres(pairwise: Array) -> Array:
    rows, columns = (
        _CENTRE_INDICES if size == LIGHT_FIELD_GRID_SIZE**2 else [0] for size in pairwise.shape
    )
    return pairwise[np.ix_(rows, columns)]


def _select_corners(pairwise: Array) -> Array:
    rows, columns = (
        _CORNER_INDICES if size == LIGHT_FIELD_GRID_SIZE**2 else range(size)
        for size in pairwise.shape
    )
    return pairwise[np.ix_(rows, columns)]


def _compute_nearest_distances(pairwise: Array) -> Array:
    """Return the distance from each embedding of either set to the nearest one in the other."""
    return np.concatenate([pairwise.min(axis=0), pairwise.min(axis=1)])


SET_DISTANCES: dict[DistanceName, SetDistance] = {
    "central": SetDistance(lambda pairwise: _select_centres(pairwise).item()),
    "min": SetDistance(lambda pairwise: pairwise.min(), uses_best_pair=True),
    "min-corners": SetDistance(
        lambda pairwise: _select_corners(pairwise).min(), uses_best_pair=True
    ),
    "mean": SetDistance(lambda pairwise: pairwise.mean()),
    "mean-corners": SetDistance(lambda pairwise: _select_corners(pairwise).mean()),
    "max": SetDistance(lambda pairwise: pairwise.max()),
    "max-corners": SetDistance(lambda pairwise: _select_corners(pairwise).max()),
    "hausdorff-mean": SetDistance(
        lambda pairwise: _compute_nearest_distances(pairwise).mean(), uses_best_pair=True
    ),
    "hausdorff-max": SetDistance(
        lambda pairwise: _compute_nearest_distances(pairwise).max(), uses_best_pair=True
    ),
}


def compute_set_score(distance: SetDistance, scores: Array) -> float:
    """Return two sets' `distance` as a cosine similarity, given the pairwise cosines `scores`."""
    euclidean_distances = np.sqrt(np.maximum(2 - 2 * scores, 0))
    return 1 - float(distance.reduce_matrix(euclidean_distances)) ** 2 / 2
