"""Connects the pipeline, the gallery and the matcher of one data directory."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from lensfr.device.gallery.repository import GalleryRepository
from lensfr.device.inference.registry import ModelRegistry
from lensfr.device.recognition.accessories import split_components
from lensfr.device.recognition.embedding_cache import EmbeddingCache
from lensfr.device.recognition.learning import TemplateLearner
from lensfr.device.recognition.matcher import Matcher
from lensfr.device.recognition.observation import FaceObservation
from lensfr.device.recognition.pipeline import Pipeline
from lensfr.device.recognition.results import Verdict
from lensfr.device.recognition.thresholds import average_embeddings
from lensfr.device.storage.config import MatchSettings
from lensfr.device.storage.home import Home


class RecognitionSystem:
    def __init__(
        self, pipeline: Pipeline, gallery: GalleryRepository, settings: MatchSettings
    ) -> None:
        self.pipeline = pipeline
        self.people = gallery
        self.thresholds = pipeline.thresholds
        self.embeddings = EmbeddingCache(gallery.database, pipeline)
        # A set distance compares with each enrolled sample, and has no template that could learn.
        learns = settings.learn and settings.distance == "pooled"
        self.learner = TemplateLearner(gallery, self.embeddings, pipeline, learns)
        self.matcher = Matcher(gallery, self.embeddings, self.learner, self.thresholds, settings)

    def identify_person(self, observations: Sequence[FaceObservation]) -> Verdict:
        """Return the result of a 1:N search for one image, or for a light field's sub-apertures."""
        for observation in observations:
            if observation.quality_problem:
                return Verdict("poor_quality", reason=observation.quality_problem)
        faces = [observation.face for observation in observations if observation.face]
        if len(faces) < len(observations):
            return Verdict("no_face")
        probes = np.stack([self.pipeline.compute_embedding(face) for face in faces])
        if len(probes) > 1 and len(self.thresholds.select_same_identity(probes)) < len(probes):
            return Verdict("unknown", reason="the images show more than one person")
        embedding, _ = split_components(average_embeddings(probes))
        return replace(self.matcher.match_probes(probes), embedding=embedding)


@contextmanager
def open_recognition(
    home: Home,
    settings: MatchSettings,
    gallery: Callable[[Home], GalleryRepository] = lambda home: GalleryRepository(home.gallery),
) -> Iterator[RecognitionSystem]:
    """Load the active models, open the gallery with `gallery(home)`, and yield the system.

    A caller that enrols must pass a `gallery` that replicates its changes to the site.
    """
    pipeline = Pipeline.from_registry(ModelRegistry(home.models))
    with gallery(home) as people:
        yield RecognitionSystem(pipeline, people, settings)
