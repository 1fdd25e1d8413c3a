"""`Installation.models`: listing and installing the neural networks."""

import logging
import os
from pathlib import Path
from typing import get_args

from lensfr.api.context import Context
from lensfr.api.results import Model
from lensfr.device.audit.event import Event, EventType
from lensfr.device.gallery.repository import GalleryRepository
from lensfr.device.inference import install as installer
from lensfr.device.inference.manifest import Role
from lensfr.device.inference.registry import ModelRegistry

_log = logging.getLogger(__name__)


class ModelsApi:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._store = ModelRegistry(context.home.models)

    def all(self) -> list[Model]:
        store = self._store
        manifests_in_use = [store.get_active_manifest(role) for role in get_args(Role)]
        return [
            Model(
                **manifest.model_dump(include={"name", "role", "licence", "credit", "accuracy"}),
                installed=store.get_weights_path(manifest).exists(),
                in_use=manifest in manifests_in_use,
                has_thresholds=manifest.strangers is not None,
            )
            for manifest in sorted(store.read_manifests().values(), key=lambda m: (m.role, m.name))
        ]

    def install(
        self, *models: str | os.PathLike[str], source: str | os.PathLike[str] | None = None
    ) -> list[Model]:
        """Install and select `models`, from the directory `source` or else by download.

        Each is a name, a manifest's path or an ArcFace ONNX file's. Without any, this installs the
        best available recogniser.
        """
        source_directory = None if source is None else Path(source)
        installed = [
            installer.install_model(self._store, os.fspath(model), source_directory)
            for model in models
        ]
        installed = installed or installer.install_recommended_models(self._store, source_directory)
        self._store.activate_models(installed)
        names = [manifest.name for manifest in installed]
        try:
            self._recompute_embeddings()
        finally:
            self._context.reload_and_record(
                Event(EventType.MODELS_CHANGED, reason=", ".join(names))
            )
        models_by_name = {model.name: model for model in self.all()}
        return [models_by_name[name] for name in names]

    def _recompute_embeddings(self) -> None:
        """Embed the gallery with the new models, so that the daemon need not pause to do it."""
        from lensfr.device.recognition.embedding_cache import EmbeddingCache
        from lensfr.device.recognition.pipeline import Pipeline

        if (gallery := self._context.home.gallery).exists():
            _log.info("Bringing the gallery up to date…")
            with GalleryRepository(gallery) as people:
                embeddings = EmbeddingCache(people.database, Pipeline.from_registry(self._store))
                embeddings.compute_missing_embeddings()
                embeddings.samples.delete_stale_embeddings()
