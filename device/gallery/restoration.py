"""Prepares a backup's gallery to replace the current one."""

from datetime import UTC, datetime

from lensfr.device.gallery.changes import Effect, classify_access
from lensfr.device.gallery.name_history import RESTORE_TOMBSTONE_PREFIX
from lensfr.device.gallery.repository import GalleryRepository
from lensfr.device.gallery.schema import compute_identity_hashes

_INSERT_TOMBSTONE = (
    "INSERT OR REPLACE INTO erasures (uid, time, marks, is_shared) VALUES (?, ?, ?, ?)"
)


def carry_over_history(current: GalleryRepository, incoming: GalleryRepository) -> list[str]:
    """Copy the erasures, revocations and renames that `current` has recorded into `incoming`.

    People whom a site has erased are deleted from `incoming`. Returns their names.
    """
    with current.database.read_transaction(), incoming.begin_change():
        deleted_names = _carry_over_tombstones(current, incoming)
        _add_restore_tombstones(current, incoming)
        _carry_over_identity_hashes(current, incoming)
        _carry_over_pins_and_visits(current, incoming)
        _carry_over_revocations(current, incoming)
        _queue_log_renames(current, incoming)
    return deleted_names


def _carry_over_tombstones(current: GalleryRepository, incoming: GalleryRepository) -> list[str]:
    with current.database.read_transaction() as db:
        tombstones = db.execute("SELECT uid, time, marks, is_shared FROM erasures").fetchall()
    with incoming.database.write_transaction() as db:
        db.executemany(_INSERT_TOMBSTONE, tombstones)
        deleted_rows = db.execute(
            "DELETE FROM people WHERE uid IN (SELECT uid FROM erasures WHERE is_shared) "
            "RETURNING name"
        ).fetchall()
        db.execute(
            "DELETE FROM erasures "
            "WHERE uid IN (SELECT uid FROM people UNION ALL SELECT ? || uid FROM people)",
            [RESTORE_TOMBSTONE_PREFIX],
        )
    return [name for (name,) in deleted_rows]


def _add_restore_tombstones(current: GalleryRepository, incoming: GalleryRepository) -> None:
    """Add a tombstone to `incoming` for each person in `current` of whom it has no record."""
    now = datetime.now(UTC).isoformat("T", "seconds")
    with current.database.read_transaction() as db:
        identity_hashes = dict(db.execute("SELECT uid, marks FROM people").fetchall())
    with incoming.database.write_transaction() as db:
        query = "SELECT uid FROM people UNION ALL SELECT uid FROM erasures"
        for uid in identity_hashes.keys() - {row[0] for row in db.execute(query)}:
            row = [RESTORE_TOMBSTONE_PREFIX + uid, now, identity_hashes[uid], False]
            db.execute(_INSERT_TOMBSTONE, row)


def _carry_over_identity_hashes(current: GalleryRepository, incoming: GalleryRepository) -> None:
    """Keep the hashes of the names that people had after the backup, so an erasure covers them."""
    with current.database.read_transaction() as db:
        query = "SELECT uid, marks FROM people UNION ALL SELECT uid, marks FROM erasures"
        rows = db.execute(query).fetchall()
    with incoming.database.write_transaction() as db:
        incoming_hashes = dict(db.execute("SELECT uid, marks FROM people").fetchall())
        for key, hashes in rows:
            uid = key.removeprefix(RESTORE_TOMBSTONE_PREFIX)
            if incoming_hashes.get(uid, hashes) != hashes:
                merged_hashes = " ".join(sorted({*hashes.split(), *incoming_hashes[uid].split()}))
                db.execute("UPDATE people SET marks = ? WHERE uid = ?", [merged_hashes, uid])


def _carry_over_pins_and_visits(current: GalleryRepository, incoming: GalleryRepository) -> None:
    """Keep each present person's PIN and learnt samples. The backup's PIN may be revoked."""
    with current.database.read_transaction() as db:
        query = "SELECT pin_hash, last_visit, recent_pin_use, uid FROM people"
        people_rows = db.execute(query).fetchall()
        sample_rows = db.execute(
            "SELECT time, model, vector, uid FROM learnt_samples JOIN people ON people.id = person "
            "ORDER BY learnt_samples.id"
        ).fetchall()
    with incoming.database.write_transaction() as db:
        db.executemany(
            "UPDATE people SET pin_hash = ?, last_visit = ?, recent_pin_use = ? WHERE uid = ?",
            people_rows,
        )
        # Whether a deleted person's PIN was replaced after the backup is no longer known.
        db.executemany(
            "UPDATE people SET pin_hash = NULL WHERE uid = ?",
            [[uid.removeprefix(RESTORE_TOMBSTONE_PREFIX)] for uid in current.read_tombstones()],
        )
        db.executemany(
            "DELETE FROM learnt_samples WHERE person = (SELECT id FROM people WHERE uid = ?)",
            [row[-1:] for row in people_rows],
        )
        db.executemany(
            "INSERT INTO learnt_samples (person, time, model, vector) "
            "SELECT id, ?, ?, ? FROM people WHERE uid = ?",
            sample_rows,
        )


def _carry_over_revocations(current: GalleryRepository, incoming: GalleryRepository) -> None:
    """Keep each manual revocation and sample erasure that the restore does not undo."""
    current_people = {person.uid: person for person in current.list_people()}
    with incoming.database.write_transaction() as db:
        for after in incoming.list_people():
            before = current_people.get(after.uid)
            if not before or not (before.revoked_fields or before.erased_samples):
                continue
            effects = classify_access(before.access, after.access)
            widened_fields = {name for name in effects if effects[name] is Effect.WIDENING}
            revoked_fields = after.revoked_fields | (before.revoked_fields - widened_fields)
            sample_ids = incoming.read_sample_ids(after).get(after.uid, frozenset())
            erased_samples = after.erased_samples | (before.erased_samples - sample_ids)
            db.execute(
                "UPDATE people SET revoked_fields = ?, erased_samples = ? WHERE id = ?",
                [" ".join(sorted(revoked_fields)), " ".join(sorted(erased_samples)), after.id],
            )


def _queue_log_renames(current: GalleryRepository, incoming: GalleryRepository) -> None:
    """Record how the names in the current log must change to agree with `incoming`."""
    with current.database.read_transaction() as db:
        former_names = db.execute("SELECT uid, name FROM former_names").fetchall()
        current_names = dict(db.execute("SELECT uid, name FROM people").fetchall())
    incoming_people = incoming.list_people()
    # The log identifies people by name. Events that this restore's or an earlier one's deleted
    # people left under a name must lose it, or they would join its new owner's history.
    incoming_uids = {person.uid for person in incoming_people}
    deleted_uids: dict[str, str] = {}
    for key, tombstone in current.read_tombstones().items():
        uid = key.removeprefix(RESTORE_TOMBSTONE_PREFIX)
        if uid != key and uid not in incoming_uids:
            deleted_uids |= dict.fromkeys(tombstone.identity_hashes, uid)
    for uid in current_names.keys() - incoming_uids:
        deleted_uids[compute_identity_hashes(current_names[uid], None)[0]] = uid
    namesakes = []
    for person in incoming_people:
        current_name = current_names.get(person.uid)
        if current_name == person.name:
            continue
        if current_name:
            former_names.append((person.uid, current_name))
        if deleted_uid := deleted_uids.get(compute_identity_hashes(person.name, None)[0]):
            namesakes.append((deleted_uid, person.name))
    for uid, name in (*former_names, *namesakes):
        incoming.add_former_name(uid, name)
