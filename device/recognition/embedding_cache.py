"""Caches every gallery sample's embedding under the active pipeline, in SQLite and in memory."""

import logging

import numpy as np

from lensfr.arrays import Array
from lensfr.device.faces.face import Face
from lensfr.device.gallery.samples import EmbeddingRow, SampleRepository
from lensfr.device.recognition.index import GalleryIndex
from lensfr.device.recognition.pipeline import Pipeline
from lensfr.device.storage.database import SqliteDatabase
from lensfr.errors import StorageError

# Keeps each write transaction short while a new model embeds the whole gallery.
_EMBEDDING_BATCH_SIZE = 200
_log = logging.getLogger(__name__)


def compute_stored_embedding(pipeline: Pipeline, face: Face | None) -> bytes:
    """Return the vector as little-endian float32, or b"" for a face that must not be matched."""
    if face is None or not pipeline.is_aligned(face) or pipeline.detect_occlusion(face):
        return b""
    return pipeline.compute_stored_vector(face).astype("<f4").tobytes()


class EmbeddingCache:
    def __init__(self, store: SqliteDatabase, pipeline: Pipeline) -> None:
        self.samples = SampleRepository(store, pipeline.fingerprint)
        self._store = store
        self._pipeline = pipeline
        self._index: GalleryIndex | None = None
        # Every sample that has been read, including unusable ones that the index omits.
        self._known_sample_ids = np.zeros(0, int)
        # The state of the database when the index was last read.
        self._revision = (0, 0)
        self._schema_version = 0

    def get_index(self) -> GalleryIndex:
        """Return the index, including every process's changes. Only new samples are read."""
        while self._index is None or self._store.get_data_version() != self._revision:
            revision = self._store.get_data_version()
            with self._store.read_transaction():
                schema_version = self._store.get_schema_version()
                if schema_version != self._schema_version:
                    self._index = None
                    self._known_sample_ids = self._known_sample_ids[:0]
                rows = self.samples.read_embeddings(int(self._known_sample_ids.max(initial=0)))
                has_deletions = self.samples.count_samples() != len(self._known_sample_ids) + len(
                    rows
                )
                remaining_ids = self.samples.list_row_ids() if has_deletions else None
            if (embedded_rows := self._fill_missing_embeddings(rows, schema_version)) is not None:
                self._update_index(embedded_rows, remaining_ids)
                self._revision = revision
                self._schema_version = schema_version
        return self._index

    def is_current(self) -> bool:
        """Return whether the index's ids are still valid, which they are not after a restore."""
        return self._store.get_schema_version() == self._schema_version

    def compute_missing_embeddings(self) -> None:
        """Compute and store the missing embeddings. Unlike `get_index`, it needs no thresholds."""
        schema_version = self._store.get_schema_version()
        self._fill_missing_embeddings(self.samples.read_embeddings(), schema_version)

    def _fill_missing_embeddings(
        self, rows: list[EmbeddingRow], schema_version: int
    ) -> list[EmbeddingRow] | None:
        """Return `rows` with every embedding filled in, or None if `schema_version` has changed."""
        missing_indices = [index for index, row in enumerate(rows) if row.embedding is None]
        if missing_indices:
            _log.debug("Embedding %d stored faces", len(missing_indices))
        for start in range(0, len(missing_indices), _EMBEDDING_BATCH_SIZE):
            embeddings = {
                index: compute_stored_embedding(
                    self._pipeline, self.samples.read_face(rows[index].sample_row_id)
                )
                for index in missing_indices[start : start + _EMBEDDING_BATCH_SIZE]
            }
            for index, embedding in embeddings.items():
                rows[index] = rows[index]._replace(embedding=embedding)
            try:
                with self._store.write_transaction():
                    if self._store.get_schema_version() != schema_version:
                        return None
                    for index, embedding in embeddings.items():
                        self.samples.store_embedding(rows[index].sample_row_id, embedding)
            except StorageError as error:
                # The disk may be full. The embeddings are still usable from memory.
                _log.warning("Embeddings could not be saved. %s", error)
        return rows

    def _update_index(self, rows: list[EmbeddingRow], remaining_ids: Array | None) -> None:
        """Add `rows` to the index and, given `remaining_ids`, drop every other sample."""
        thresholds = self._pipeline.thresholds
        usable_rows = [row for row in rows if row.embedding]
        vectors = np.frombuffer(b"".join(row.embedding or b"" for row in usable_rows), "<f4")
        sample_ids, person_ids = (
            np.array([row[:2] for row in usable_rows], int).reshape(-1, 2).T.copy()
        )
        vectors = thresholds.whiten_embeddings(vectors.reshape(-1, thresholds.dimensions))
        index = GalleryIndex(vectors, person_ids, sample_ids)
        self._index = self._index.merge_index(index) if self._index else index
        self._known_sample_ids = np.append(
            self._known_sample_ids, np.array([row.sample_row_id for row in rows], int)
        )
        if remaining_ids is not None:
            self._index = self._index.select_samples(remaining_ids)
            self._known_sample_ids = remaining_ids
