"""1:N matching at the configured false-accept rate for a visit, and 1:1 verification."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lensfr.arrays import Floats
from lensfr.device.gallery.repository import GalleryRepository
from lensfr.device.recognition.accessories import detect_occlusion
from lensfr.device.recognition.embedding_cache import EmbeddingCache
from lensfr.device.recognition.index import GalleryIndex
from lensfr.device.recognition.learning import TemplateLearner
from lensfr.device.recognition.results import Verdict
from lensfr.device.recognition.set_distances import SET_DISTANCES
from lensfr.device.recognition.thresholds import Thresholds, average_embeddings
from lensfr.device.storage.config import MatchSettings

# For each visit. The threshold accounts for all of them.
MAX_MATCH_ATTEMPTS = 3
# The minimum score margin over the runner-up. One frame's noise can change a score by half of it.
_MIN_SCORE_MARGIN = 0.1
_VERIFICATION_FMR = 1e-3
_MAX_CANDIDATE_COUNT = 20  # nearest enrolments, whose learnt templates are compared too


class _Candidate(NamedTuple):
    person_id: int
    score: float
    template: Floats


class _LocalIndexCache(NamedTuple):
    """The index of this door's people, and the inputs that it was computed from."""

    full_index: GalleryIndex
    revision: object
    excluded_person_ids: list[int]
    local_index: GalleryIndex


class Matcher:
    def __init__(
        self,
        gallery: GalleryRepository,
        embeddings: EmbeddingCache,
        learner: TemplateLearner,
        thresholds: Thresholds,
        settings: MatchSettings,
    ) -> None:
        self._people = gallery
        self._embeddings = embeddings
        self._learner = learner
        self._thresholds = thresholds
        self._visits_per_false_accept = settings.stranger_odds
        self._distance = None if settings.distance == "pooled" else SET_DISTANCES[settings.distance]
        self._local_cache: _LocalIndexCache | None = None

    def compute_threshold(self, index: GalleryIndex | None = None) -> float:
        """Return the match threshold for `index`, which defaults to this door's people.

        A visit's false-accept rate is divided among all its comparisons and match attempts. Each
        template's own offset is added to this threshold when it is matched.
        """
        index = index or self._get_local_index()
        if self._distance and self._distance.uses_best_pair:
            comparison_count = len(index.person_ids)
        else:
            comparison_count = index.person_count
        fmr = 1 / (self._visits_per_false_accept * MAX_MATCH_ATTEMPTS * max(comparison_count, 1))
        return self._thresholds.get_match_threshold(fmr)

    def match_probes(self, probes: Floats) -> Verdict:
        """Return the result of a 1:N search for `probes`, the whitened embeddings of one person."""
        local_index = self._get_local_index()
        full_index = self._embeddings.get_index()
        verdict = self._search_index(probes, local_index)
        if verdict.person or verdict.reason:
            return verdict
        # People enrolled for other doors are matched only so that the denial's log entry names
        # them.
        if local_index is not full_index:
            site_verdict = self._search_index(probes, full_index)
            if site_verdict.person and site_verdict.person.id not in local_index.person_ids:
                return site_verdict
        return replace(verdict, reason=detect_occlusion(average_embeddings(probes)))

    def verify_probe(self, person_uid: str, probe: Floats) -> Verdict:
        """Return the result of a 1:1 comparison of `probe` with one person's enrolment."""
        index = self._embeddings.get_index()
        person = self._people.find_by_uid(person_uid)
        if person is None or not len(enrolled := index.get_embeddings(person.id)):
            return Verdict("unknown")
        template = average_embeddings(enrolled)
        score = float(template @ probe)
        threshold = self._thresholds.get_match_threshold(_VERIFICATION_FMR)
        threshold += float(self._thresholds.compute_offsets(template, probe))
        if score >= threshold and self._embeddings.is_current():
            return Verdict("match", person, score, threshold=threshold)
        return Verdict("unknown", score=score, reason=detect_occlusion(probe), threshold=threshold)

    def _get_local_index(self) -> GalleryIndex:
        """Return the index without the people who have access only to the site's other doors."""
        index = self._embeddings.get_index()
        revision = self._people.database.get_data_version()
        cache = self._local_cache
        if cache and cache.full_index is not index:
            cache = None
        if cache and cache.revision == revision:
            return cache.local_index
        excluded_ids = self._people.list_ids_without_door_access()
        if cache and cache.excluded_person_ids == excluded_ids:
            local_index = cache.local_index
        elif excluded_ids:
            local_index = index.select_samples(
                index.sample_ids[~np.isin(index.person_ids, excluded_ids)]
            )
        else:
            local_index = index
        self._local_cache = _LocalIndexCache(index, revision, excluded_ids, local_index)
        return local_index

    def _find_candidates(
        self, probes: Floats, index: GalleryIndex, threshold: float
    ) -> list[_Candidate]:
        """Return the people who are nearest to `probes`, the best first."""
        if self._distance:
            min_score = threshold - 2 * _MIN_SCORE_MARGIN
            return [
                _Candidate(person_id, score, average_embeddings(index.get_embeddings(person_id)))
                for person_id, score in index.find_nearest_sets(probes, self._distance, min_score)
            ]
        probe = average_embeddings(probes)
        candidates = []
        for person_id, _ in index.find_nearest_templates(probe, _MAX_CANDIDATE_COUNT):
            template = self._learner.select_template(
                person_id, index.get_embeddings(person_id), probe
            )
            candidates.append(_Candidate(person_id, float(template @ probe), template))
        return sorted(candidates, key=lambda candidate: -candidate.score)

    def _search_index(self, probes: Floats, index: GalleryIndex) -> Verdict:
        threshold = self.compute_threshold(index)
        if not (candidates := self._find_candidates(probes, index, threshold)):
            return Verdict("unknown")
        (person_id, score, template), *runners_up = candidates
        threshold += float(self._thresholds.compute_offsets(template, average_embeddings(probes)))
        if score < threshold:
            return Verdict("unknown", score=score, threshold=threshold)
        if any(score - other.score < _MIN_SCORE_MARGIN for other in runners_up):
            return Verdict("unknown", score=score, reason="ambiguous", threshold=threshold)
        person = self._people.find_by_id(person_id)
        # Since the search, the person may have been removed, or a restore may have reused the id.
        if person is None or not self._embeddings.is_current():
            return Verdict("unknown")
        return Verdict("match", person, score, threshold=threshold)
