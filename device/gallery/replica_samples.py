"""The ids by which a site knows a gallery's samples, and the samples that are still missing."""

from typing import NamedTuple, cast

from lensfr.device.gallery.repository import GalleryRepository
from lensfr.device.gallery.schema import compute_sample_id

_SAMPLES_WITHOUT_ID = """
    SELECT faces.id, people.id, CAST(png AS BLOB)
    FROM people JOIN faces ON faces.person = people.id
    WHERE uid = ? AND NOT EXISTS (SELECT 1 FROM shared_faces WHERE face = faces.id)
    ORDER BY faces.id
"""
_SAMPLE = """
    SELECT shared_faces.uid, people.uid, kind, CAST(png AS BLOB)
    FROM shared_faces JOIN faces ON faces.id = face JOIN people ON people.id = faces.person
    WHERE shared_faces.uid = ?
"""


class SharedSample(NamedTuple):
    sample_id: str
    person_uid: str
    kind: str  # "photo" or "lensless"
    png: bytes


class ReplicaSamples:
    """A sample is missing when its owner's record lists it, and it is not downloaded yet."""

    def __init__(self, gallery: GalleryRepository) -> None:
        self._people = gallery
        self._store = gallery.database

    def assign_ids(self, person_uid: str) -> None:
        """Give an id to each of the person's samples that has none."""
        with self._store.write_transaction() as db:
            for row_id, person_id, png in db.execute(_SAMPLES_WITHOUT_ID, [person_uid]).fetchall():
                db.execute(
                    "INSERT INTO shared_faces VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET face = ?",
                    [compute_sample_id(person_uid, png), person_id, row_id, row_id],
                )

    def read_sample(self, sample_id: str) -> SharedSample | None:
        """Return the sample, or None if it is missing or unknown."""
        with self._store.read_transaction() as db:
            row = db.execute(_SAMPLE, [sample_id]).fetchone()
        return SharedSample(*row) if row else None

    def count_missing(self) -> int:
        with self._store.read_transaction() as db:
            query = "SELECT count(*) FROM shared_faces WHERE face IS NULL"
            return int(db.execute(query).fetchone()[0])

    def list_missing_ids(self) -> list[str]:
        with self._store.read_transaction() as db:
            query = "SELECT uid FROM shared_faces WHERE face IS NULL ORDER BY rowid"
            return [sample_id for (sample_id,) in db.execute(query)]

    def store_missing(self, sample: SharedSample) -> int | None:
        """Store a downloaded sample, and return its row id.

        Return None if it is no longer missing: it was erased, or another process has stored it.
        """
        with self._store.write_transaction() as db:
            cursor = db.execute(
                "INSERT INTO faces (person, kind, png) "
                "SELECT person, ?, ? FROM shared_faces WHERE uid = ? AND face IS NULL",
                [sample.kind, sample.png, sample.sample_id],
            )
            if not cursor.rowcount:
                return None
            row_id = cast(int, cursor.lastrowid)
            db.execute("UPDATE shared_faces SET face = ? WHERE uid = ?", [row_id, sample.sample_id])
            self._people.update_revision()
        return row_id

    def set_sample_ids(self, person_id: int, sample_ids: list[str]) -> None:
        """Delete the person's samples that `sample_ids` omits, and mark the new ones as missing."""
        with self._store.write_transaction() as db:
            execute = db.execute
            query = "SELECT uid, face FROM shared_faces WHERE person = ?"
            row_ids = dict(execute(query, [person_id]).fetchall())
            for sample_id in row_ids.keys() - sample_ids:
                execute("DELETE FROM faces WHERE id = ?", [row_ids[sample_id]])
                execute("DELETE FROM shared_faces WHERE uid = ?", [sample_id])
            db.executemany(
                "INSERT OR IGNORE INTO shared_faces VALUES (?, ?, NULL)",
                [(sample_id, person_id) for sample_id in sample_ids],
            )
