"""The revocations that were made in a replica, and that the site's server does not have yet."""

import json
import secrets
from collections.abc import Iterable

from lensfr.device.gallery.replica_records import Revocation
from lensfr.device.storage.database import SqliteDatabase


class RevocationQueue:
    def __init__(self, store: SqliteDatabase) -> None:
        self._store = store

    def add_revocations(self, revocations: Iterable[Revocation]) -> None:
        rows = [
            (secrets.token_hex(16), kind, key, field, json.dumps(value), is_manual)
            for kind, key, field, value, is_manual in revocations
        ]
        with self._store.write_transaction() as db:
            db.executemany(
                "INSERT INTO revocations (id, kind, uid, field, value, is_manual) "
                "VALUES (?, ?, ?, ?, ?, ?)",
                rows,
            )

    def read_revocations(self) -> dict[str, Revocation]:
        """Return the queued revocations by id, oldest first."""
        query = "SELECT id, kind, uid, field, value, is_manual FROM revocations ORDER BY rowid"
        with self._store.read_transaction() as db:
            return {
                revocation_id: Revocation(kind, key, field, json.loads(value), bool(is_manual))
                for revocation_id, kind, key, field, value, is_manual in db.execute(query)
            }

    def count_records(self) -> int:
        """Return how many people, groups and holidays have a queued revocation."""
        with self._store.read_transaction() as db:
            return int(db.execute("SELECT count(DISTINCT uid) FROM revocations").fetchone()[0])

    def delete_revocations(self, revocation_ids: Iterable[str]) -> None:
        with self._store.write_transaction() as db:
            db.executemany("DELETE FROM revocations WHERE id = ?", zip(revocation_ids))

    def discard_revocations(self) -> None:
        """Empty the queue, and make the tombstones of its erasures local to this gallery."""
        with self._store.write_transaction() as db:
            db.execute(
                "UPDATE erasures SET is_shared = 0 WHERE uid IN (SELECT uid FROM revocations)"
            )
            db.execute("DELETE FROM revocations")
