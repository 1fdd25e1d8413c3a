"""The stored face samples, and a checksummed cache of their embeddings under each model."""

import io
import zlib
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
import PIL.Image

from lensfr.arrays import Array, Floats
from lensfr.device.faces.face import Face
from lensfr.device.gallery.person import StoredFace
from lensfr.device.imaging.image_io import encode_png
from lensfr.device.storage.database import SqliteDatabase, count_rows

_CHECKSUM_BYTES = 4  # stored after an embedding's floats
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"


class EmbeddingRow(NamedTuple):
    sample_row_id: int
    person_id: int
    embedding: bytes | None  # empty if the sample is unusable; None if missing or damaged


def read_samples(database: SqliteDatabase, person_id: int) -> list[StoredFace]:
    """Return a person's samples, with their embeddings under every model."""
    with database.read_transaction() as db:
        query = "SELECT id, kind, CAST(png AS BLOB) FROM faces WHERE person = ? ORDER BY id"
        rows = db.execute(query, [person_id]).fetchall()
        samples = [StoredFace(row_id, kind, png, {}) for row_id, kind, png in rows]
        query = "SELECT model, CAST(vector AS BLOB) FROM embeddings WHERE face = ?"
        for sample in samples:
            for fingerprint, blob in db.execute(query, [sample.id]):
                embedding = strip_checksum(blob) or b""
                sample.embeddings[fingerprint] = np.frombuffer(embedding, "<f4").tolist()
    return samples


class SampleRepository:
    """A gallery's samples, with the embeddings of the models that have one `fingerprint`."""

    def __init__(self, database: SqliteDatabase, fingerprint: str) -> None:
        self._database = database
        self._fingerprint = fingerprint

    def add_samples(self, person_id: int, faces: Sequence[Face], embeddings: Floats) -> None:
        """Store each of `faces` that the person does not have already."""
        with self._database.write_transaction() as db:
            query = "SELECT CAST(png AS BLOB) FROM faces WHERE person = ?"
            stored_pngs = {png for (png,) in db.execute(query, [person_id])}
            for face, embedding in zip(faces, embeddings, strict=True):
                png = encode_png(face.pixels)
                if png not in stored_pngs:
                    stored_pngs.add(png)
                    cursor = db.execute(
                        "INSERT INTO faces (person, kind, png) VALUES (?, ?, ?)",
                        [person_id, face.kind, png],
                    )
                    self.store_embedding(
                        cast(int, cursor.lastrowid), embedding.astype("<f4").tobytes()
                    )

    def read_face(self, row_id: int) -> Face | None:
        """Return a sample's image, or None if it is damaged or has been removed."""
        with self._database.read_transaction() as db:
            query = "SELECT CAST(png AS BLOB), kind = 'photo' FROM faces WHERE id = ?"
            row = db.execute(query, [row_id]).fetchone()
        return decode_face(*row) if row else None

    def list_row_ids(self) -> Array:
        with self._database.read_transaction() as db:
            return np.array([row_id for (row_id,) in db.execute("SELECT id FROM faces")], int)

    def count_samples(self) -> int:
        with self._database.read_transaction() as db:
            return count_rows(db, "faces")

    def read_embeddings(self, after: int = 0) -> list[EmbeddingRow]:
        """Return the embeddings of the samples whose row id exceeds `after`, ordered by person."""
        # A full read uses the covering index, which avoids loading the images. A read of the few
        # newest rows is faster by row id.
        index_hint = "NOT INDEXED" if after else "INDEXED BY faces_by_person"
        with self._database.read_transaction() as db:
            rows = db.execute(
                f"SELECT id, person, CAST(vector AS BLOB) FROM faces {index_hint} "
                "LEFT JOIN embeddings ON face = id AND model = ? WHERE id > ? ORDER BY person, id",
                [self._fingerprint, after],
            )
            return [
                EmbeddingRow(row_id, owner_id, strip_checksum(blob))
                for row_id, owner_id, blob in rows
            ]

    def store_embedding(self, row_id: int, embedding: bytes) -> None:
        """Cache a sample's `embedding`, unless another process has removed the sample."""
        with self._database.write_transaction() as db:
            db.execute(
                "INSERT OR REPLACE INTO embeddings SELECT id, ?, ? FROM faces WHERE id = ?",
                [self._fingerprint, embedding + compute_checksum(embedding), row_id],
            )

    def find_unusable_samples(self, person_id: int | None = None) -> list[tuple[int, int]]:
        """Return the row id and owner's id of each sample that is damaged or marked unusable.

        With `person_id`, only that person's samples are checked.
        """
        condition = f"person = {person_id:d}" if person_id else "TRUE"
        with self._database.read_transaction() as db:
            rows = db.execute(
                "SELECT id, person, CAST(png AS BLOB), CAST(vector AS BLOB) FROM faces "
                f"LEFT JOIN embeddings ON face = id AND model = ? WHERE {condition}",
                [self._fingerprint],
            )
            return [
                (row_id, owner_id)
                for row_id, owner_id, png, blob in rows
                if strip_checksum(blob) == b"" or not _has_valid_checksums(png)
            ]

    def delete_unusable_samples(self, person_id: int) -> None:
        with self._database.write_transaction() as db:
            for row_id, _ in self.find_unusable_samples(person_id):
                db.execute("DELETE FROM faces WHERE id = ?", [row_id])

    def delete_stale_embeddings(self) -> None:
        with self._database.write_transaction() as db:
            db.execute("DELETE FROM embeddings WHERE model != ?", [self._fingerprint])


def decode_face(png: bytes, is_photo: bool) -> Face | None:
    """Return the sample stored as `png`, or None if it is damaged."""
    if not _has_valid_checksums(png):
        return None
    try:
        pixels = np.asarray(PIL.Image.open(io.BytesIO(png), formats=["PNG"]).convert("RGB"))
    except (OSError, SyntaxError, ValueError):
        return None
    return Face(pixels, "photo" if is_photo else "lensless")


def compute_checksum(embedding: bytes) -> bytes:
    # The initial value of 1 makes a blob that was overwritten with zeros fail the check.
    return zlib.crc32(embedding, 1).to_bytes(_CHECKSUM_BYTES)


def strip_checksum(blob: bytes | None) -> bytes | None:
    """Return the embedding in `blob`, or None if `blob` is missing or fails its checksum."""
    if not blob:
        return None
    embedding = blob[:-_CHECKSUM_BYTES]
    return embedding if blob.endswith(compute_checksum(embedding)) else None


def _has_valid_checksums(png: bytes) -> bool:
    """Return whether `png` is complete, and each chunk matches its CRC.

    Pillow's `verify` is several times slower, and would dominate a check of the whole gallery.
    """
    if not png.startswith(_PNG_SIGNATURE):
        return False
    offset = len(_PNG_SIGNATURE)
    while True:
        # A chunk is its data's length, its type, its data, and the CRC of the type and the data.
        type_offset = offset + 4
        crc_offset = type_offset + 4 + int.from_bytes(png[offset:type_offset])
        offset = crc_offset + 4
        type_and_data = png[type_offset:crc_offset]
        if png[crc_offset:offset] != zlib.crc32(type_and_data).to_bytes(4):
            return False
        if type_and_data == b"IEND":
            return True
