"""Templates that learn from visits, anchored to the enrolment.

A person's template is the mean of their enrolled and learnt embeddings. A series of morphs could
move that mean towards an impostor, so the enrolment alone must also match each learnt sample, and
each probe that a learnt template is to recognise. Whatever has been learnt, an impostor therefore
has to pass a 1:1 comparison with the enrolment.
"""

from datetime import datetime, timedelta

import numpy as np

from lensfr.arrays import Floats
from lensfr.device.gallery.learnt_samples import LearntSample, LearntSampleRepository
from lensfr.device.gallery.person import Person
from lensfr.device.gallery.repository import GalleryRepository
from lensfr.device.recognition.accessories import detect_occlusion
from lensfr.device.recognition.embedding_cache import EmbeddingCache
from lensfr.device.recognition.pipeline import Pipeline
from lensfr.device.recognition.thresholds import average_embeddings

MAX_LEARNT_SAMPLES = 12  # learnt samples kept for each person
MIN_LEARNING_INTERVAL = timedelta(hours=4)  # between two samples of one person
MAX_SAMPLE_AGE = timedelta(days=180)


class TemplateLearner:
    def __init__(
        self,
        gallery: GalleryRepository,
        embeddings: EmbeddingCache,
        pipeline: Pipeline,
        is_enabled: bool,
    ) -> None:
        self._samples = LearntSampleRepository(gallery.database)
        self._embeddings = embeddings
        self._thresholds = pipeline.thresholds
        self._model = None
        if is_enabled:
            self._model = f"{pipeline.fingerprint}-{pipeline.thresholds.whitening_fingerprint}"

    def select_template(self, person_id: int, enrolled: Floats, probe: Floats) -> Floats:
        """Return the template to compare `probe` with, given a person's `enrolled` embeddings.

        It includes their learnt samples only if `probe` matches the enrolment.
        """
        if not self._thresholds.matches_template(probe, enrolled):
            return average_embeddings(enrolled)
        learnt = [
            sample.embedding
            for sample in self._samples.read_samples(person_id)
            # The enrolment may have changed since the sample was learnt.
            if sample.model == self._model
            and self._thresholds.matches_template(sample.embedding, enrolled)
        ]
        return average_embeddings(np.vstack([enrolled, *learnt]))

    def learn_probe(self, person: Person, probe: Floats, now: datetime) -> None:
        """Store `probe`, from a visit that admitted `person`, if due, uncovered and matching."""
        if self._model is None or detect_occlusion(probe):
            return
        enrolled = self._embeddings.get_index().get_embeddings(person.id)
        if not len(enrolled) or not self._thresholds.matches_template(probe, enrolled):
            return
        for sample in self._samples.read_samples(person.id):
            if abs(now - sample.time) < MIN_LEARNING_INTERVAL:
                return
        sample = LearntSample(now, self._model, probe)
        self._samples.add_sample(person.uid, sample, MAX_LEARNT_SAMPLES)

    def delete_stale_samples(self, now: datetime) -> None:
        """Delete the expired samples and those of other models, or all if learning is off."""
        self._samples.delete_stale_samples(self._model, now - MAX_SAMPLE_AGE)
