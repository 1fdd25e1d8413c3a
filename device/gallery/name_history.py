"""Queries on what has become of a name: who has it now, who had it, and whether it was erased."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from lensfr.device.gallery.names import compute_name_key
from lensfr.device.gallery.repository import GalleryRepository
from lensfr.device.gallery.schema import compute_identity_hashes

# A person whom a restore deletes gets a tombstone under this prefix and their uid. It stops an
# import from enrolling them again, but the log keeps their name for a newer backup's return.
RESTORE_TOMBSTONE_PREFIX = "restore:"


def is_enrolled(gallery: GalleryRepository, name: str) -> bool:
    with gallery.database.read_transaction() as db:
        rows = db.execute("SELECT 1 FROM people WHERE key = ?", [compute_name_key(name)]).fetchall()
    return bool(rows)


def read_erasure_ids(gallery: GalleryRepository, name: str) -> frozenset[str]:
    """Return an id for each erasure of a person who ever had `name`."""
    return frozenset(
        f"{uid}@{time}"
        for uid, time in _find_tombstones(gallery, name)
        if not uid.startswith(RESTORE_TOMBSTONE_PREFIX)
    )


def resolve_name(gallery: GalleryRepository, name: str) -> str | None:
    """Return the current name of the person who had `name`, or None if they were erased.

    A name that the gallery cannot attribute to one person is returned unchanged.
    """
    with gallery.database.read_transaction() as db:
        if is_enrolled(gallery, name):
            return name
        if read_erasure_ids(gallery, name):
            return None
        if _find_tombstones(gallery, name):
            return name
        query = "SELECT name FROM people WHERE instr(marks, ?)"
        current_names = [row[0] for row in db.execute(query, compute_identity_hashes(name, None))]
    return current_names[0] if len(current_names) == 1 else name


def add_name_tombstone(gallery: GalleryRepository, name: str) -> None:
    """Record the erasure of `name`, whose owner is no longer in the gallery."""
    erased_at = datetime.now(UTC).isoformat("T", "seconds")
    with gallery.database.write_transaction() as db:
        db.execute(
            "INSERT INTO erasures (uid, time, marks, is_shared) VALUES (?, ?, ?, 0)",
            [secrets.token_hex(16), erased_at, " ".join(compute_identity_hashes(name, None))],
        )


def read_pending_renames(gallery: GalleryRepository) -> dict[str, str | None]:
    """Return the current name for each former name that the log still has; None if erased."""
    query = "SELECT former.name, people.name FROM former_names former LEFT JOIN people USING (uid)"
    with gallery.database.read_transaction() as db:
        return dict(db.execute(query).fetchall())


@contextmanager
def consume_pending_renames(gallery: GalleryRepository) -> Iterator[dict[str, str | None]]:
    """Yield `read_pending_renames` under the write lock, and clear them if the block succeeds."""
    with gallery.database.write_transaction() as db:
        yield read_pending_renames(gallery)
        db.execute("DELETE FROM former_names")
        gallery.update_revision()


def _find_tombstones(gallery: GalleryRepository, name: str) -> list[tuple[str, str]]:
    """Return the uid and time of each tombstone that has the hash of `name`."""
    name_hash = " ".join(compute_identity_hashes(name, None))
    with gallery.database.read_transaction() as db:
        query = "SELECT uid, time FROM erasures WHERE instr(marks, ?)"
        return db.execute(query, [name_hash]).fetchall()
