"""The in-memory search index of all gallery embeddings under one pipeline."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lensfr.arrays import Array, Floats
from lensfr.device.recognition.set_distances import SetDistance, compute_set_score


@dataclass(frozen=True)
class GalleryIndex:
    vectors: Floats  # whitened embeddings, one row for each sample
    person_ids: Array  # the person id of each row, in ascending order
    sample_ids: Array  # the sample id of each row

    @property
    def person_count(self) -> int:
        return len(self.templates[0])

    @cached_property
    def templates(self) -> tuple[Array, Floats]:
        """The person ids, and each person's template: their normalised mean embedding."""
        starts = np.flatnonzero(np.diff(self.person_ids, prepend=-1))
        if len(starts) == len(self.person_ids):
            return self.person_ids, self.vectors
        sums = np.add.reduceat(self.vectors, starts)
        return self.person_ids[starts], sums / np.linalg.norm(sums, axis=1, keepdims=True)

    def select_samples(self, sample_ids: Array) -> "GalleryIndex":
        """Return an index of only the samples in `sample_ids`."""
        is_selected = np.isin(self.sample_ids, sample_ids)
        return GalleryIndex(
            self.vectors[is_selected], self.person_ids[is_selected], self.sample_ids[is_selected]
        )

    def merge_index(self, newer: "GalleryIndex") -> "GalleryIndex":
        """Return an index of the samples of both indexes, sorted by person id."""
        if not len(self.sample_ids) or not len(newer.sample_ids):
            return self if len(self.sample_ids) else newer
        person_ids = np.concatenate([self.person_ids, newer.person_ids])
        order = (
            np.argsort(person_ids, kind="stable")
            if newer.person_ids[0] < self.person_ids[-1]
            else np.s_[:]
        )
        vectors = np.concatenate([self.vectors, newer.vectors])
        sample_ids = np.concatenate([self.sample_ids, newer.sample_ids])
        return GalleryIndex(vectors[order], person_ids[order], sample_ids[order])

    def get_embeddings(self, person_id: int) -> Floats:
        start, end = np.searchsorted(self.person_ids, [person_id, person_id + 1])
        return self.vectors[start:end]

    def find_nearest_templates(self, probe: Floats, count: int) -> list[tuple[int, float]]:
        """Return the (person id, score) of the `count` templates nearest to `probe`, best first."""
        person_ids, templates = self.templates
        scores = templates @ probe
        candidates = []
        for _ in range(min(count, len(person_ids))):
            best_index = scores.argmax()
            candidates.append((int(person_ids[best_index]), float(scores[best_index])))
            scores[best_index] = -np.inf
        return candidates

    def find_nearest_sets(
        self, probes: Floats, distance: SetDistance, min_score: float
    ) -> list[tuple[int, float]]:
        """Return the (person id, score) of the two people nearest to `probes`, the best first.

        The result is exact for scores above `min_score`. A candidate with a lower score need not be
        the nearest.
        """
        if not len(self.person_ids):
            return []
        scores = probes @ self.vectors.T
        # A set's score is at most that of its best pair, so most people need no exact score.
        upper_bounds = scores.max(axis=0)
        candidates: list[tuple[int, float]] = []
        score_to_exceed = -np.inf
        while upper_bounds[best_index := upper_bounds.argmax()] > score_to_exceed:
            person_id = self.person_ids[best_index]
            person_rows = slice(*np.searchsorted(self.person_ids, [person_id, person_id + 1]))
            upper_bounds[person_rows] = -np.inf
            candidates.append((int(person_id), compute_set_score(distance, scores[:, person_rows])))
            candidates = sorted(candidates, key=lambda entry: -entry[1])[:2]
            score_to_exceed = max(min_score, candidates[1][1]) if len(candidates) > 1 else min_score
        return candidates
