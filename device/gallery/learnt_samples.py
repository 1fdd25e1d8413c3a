"""The embeddings that this door has learnt from visits. They have no image, and stay local."""

from datetime import datetime
from typing import NamedTuple

import numpy as np

from lensfr.arrays import Floats
from lensfr.device.gallery.samples import compute_checksum, strip_checksum
from lensfr.device.storage.database import SqliteDatabase


class LearntSample(NamedTuple):
    time: datetime
    model: str  # embeddings are comparable only if this is equal
    embedding: Floats  # whitened


class LearntSampleRepository:
    def __init__(self, database: SqliteDatabase) -> None:
        self._database = database

    def read_samples(self, person_id: int) -> list[LearntSample]:
        """Return a person's undamaged samples, in the order in which they were learnt."""
        query = (
            "SELECT time, model, CAST(vector AS BLOB) FROM learnt_samples "
            "WHERE person = ? ORDER BY id"
        )
        with self._database.read_transaction() as db:
            rows = db.execute(query, [person_id]).fetchall()
        return [
            LearntSample(
                datetime.fromtimestamp(timestamp).astimezone(), model, np.frombuffer(data, "<f4")
            )
            for timestamp, model, blob in rows
            if (data := strip_checksum(blob))
        ]

    def add_sample(self, person_uid: str, sample: LearntSample, max_count: int) -> None:
        """Store `sample` unless its owner was erased, and keep only their latest `max_count`."""
        data = sample.embedding.astype("<f4").tobytes()
        with self._database.write_transaction() as db:
            rows = db.execute(
                "INSERT INTO learnt_samples (person, time, model, vector) "
                "SELECT id, ?, ?, ? FROM people WHERE uid = ? RETURNING person",
                [sample.time.timestamp(), sample.model, data + compute_checksum(data), person_uid],
            ).fetchall()
            for (person_id,) in rows:
                db.execute(
                    "DELETE FROM learnt_samples WHERE id IN (SELECT id FROM learnt_samples "
                    "WHERE person = ? ORDER BY id DESC LIMIT -1 OFFSET ?)",
                    [person_id, max_count],
                )

    def delete_stale_samples(self, model: str | None, oldest_time: datetime) -> None:
        """Delete the samples that are older than `oldest_time`, or not of `model`."""
        condition = "time < ? OR model IS NOT ?"
        values = [oldest_time.timestamp(), model]
        with self._database.read_transaction() as db:
            # Check first, so that a call with nothing to delete does not wait for the write lock.
            if not db.execute(f"SELECT 1 FROM learnt_samples WHERE {condition}", values).fetchall():
                return
        with self._database.write_transaction() as db:
            db.execute(f"DELETE FROM learnt_samples WHERE {condition}", values)
