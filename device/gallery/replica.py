"""A gallery as a replica of a site: its rows are read and written as the site's records."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from lensfr.device.gallery import schema
from lensfr.device.gallery.access import ACCESS_FIELDS
from lensfr.device.gallery.person import Person, select_groups_at_door
from lensfr.device.gallery.replica_queue import RevocationQueue
from lensfr.device.gallery.replica_records import Record, RecordKey, Records, apply_revocations
from lensfr.device.gallery.replica_samples import ReplicaSamples
from lensfr.device.gallery.repository import GalleryRepository


class Position(NamedTuple):
    """A point in a site's history of changes."""

    site_id: str
    sequence_number: int
    history_id: str  # random, so it differs when a restored server reuses a sequence number


class _Table(NamedTuple):
    name: str
    key_column: str
    columns: tuple[str, ...]


_IDENTITY_COLUMNS = ("name", "key", "staff_number", "staff_key", "search", "marks", "enrolled")
_HISTORY_COLUMNS = ("revoked_fields", "erased_samples", "duplicate_of")
_TABLES = {
    "erasure": _Table("erasures", "uid", ("time", "marks")),
    "person": _Table("people", "uid", (*_IDENTITY_COLUMNS, *ACCESS_FIELDS, *_HISTORY_COLUMNS)),
    "group": _Table("groups", "name", ("hours", "doors")),
    "holiday": _Table("holidays", "day", ("name",)),
    "door": _Table("doors", "name", ()),
}
# Sites of release 0.2.0 have no `duplicate_of`, so a name such as "Ada (back)" counts too.
_DUPLICATES = """
    SELECT uid FROM people WHERE uid != :uid AND (
        duplicate_of IN (:uid, :original) OR uid = :original
        OR name IN (SELECT :name || ' (' || doors.name || ')' FROM doors)
        OR name IN (
            SELECT substr(:name, 1, length(:name) - length(doors.name) - 3) FROM doors
            WHERE substr(:name, -length(doors.name) - 3) = ' (' || doors.name || ')'
        )
    )
"""


class Replica:
    """Each method runs in the caller's transaction, if there is one."""

    def __init__(self, gallery: GalleryRepository) -> None:
        self.people = gallery
        self.samples = ReplicaSamples(gallery)
        self.queue = RevocationQueue(gallery.database)
        self._store = gallery.database

    def read_position(self) -> Position | None:
        """Return the position of the last change stored, or None if this is not a replica."""
        with self._store.read_transaction() as db:
            row = db.execute("SELECT id, position, token FROM site").fetchone()
        return Position(*row) if row else None

    def set_position(self, member_name: str, position: Position) -> None:
        with self._store.write_transaction() as db:
            db.execute("DELETE FROM site")
            db.execute(
                "INSERT INTO site (door, id, position, token) VALUES (?, ?, ?, ?)",
                [member_name, *position],
            )

    def list_keys(self) -> list[RecordKey]:
        """Return the key of every record. Tombstones that no site has seen are not records."""
        keys = []
        with self._store.read_transaction() as db:
            for kind, table in _TABLES.items():
                condition = "is_shared" if kind == "erasure" else "TRUE"
                query = f"SELECT {table.key_column} FROM {table.name} WHERE {condition} ORDER BY 1"
                keys += [(kind, key) for (key,) in db.execute(query)]
        return keys

    def read_records(self, keys: Iterable[RecordKey]) -> Records:
        """Return the records with these `keys`. A deleted person has only a tombstone."""
        records: Records = {}
        with self._store.read_transaction() as db:
            for kind, key in keys:
                table = _TABLES[kind]
                columns = ", ".join(["rowid", *table.columns])
                query = f"SELECT {columns} FROM {table.name} WHERE {table.key_column} = ?"
                if row := db.execute(query, [key]).fetchone():
                    record = dict(zip(table.columns, row[1:], strict=True))
                    if kind == "person":
                        query = "SELECT uid FROM shared_faces WHERE person = ? ORDER BY rowid"
                        record["faces"] = [uid for (uid,) in db.execute(query, [row[0]])]
                    records[kind, key] = record
                elif kind in ("group", "holiday"):
                    records[kind, key] = None
        return records

    def read_committed_records(self, keys: Iterable[RecordKey]) -> Records:
        """Return the records as they were before this connection's open transaction."""
        with (
            GalleryRepository(self._store.path) as gallery,
            gallery.database.read_transaction() as db,
        ):
            # Damaged text in a row must not prevent that person from being revoked.
            db.text_factory = lambda data: data.decode(errors="replace")
            return Replica(gallery).read_records(keys)

    @contextmanager
    def track_changed_records(self) -> Iterator[set[RecordKey]]:
        """Open a write transaction, and yield a set that collects the key of each row written."""
        keys: set[RecordKey] = set()

        def add_key(kind: str, key: str | None) -> None:
            if key is not None:  # None for the samples of a person who has just been deleted
                keys.add((kind, key))

        sources = [(table.name, kind, "{0}." + table.key_column) for kind, table in _TABLES.items()]
        sources.append(("faces", "person", "(SELECT uid FROM people WHERE id = {0}.person)"))
        triggers = {
            f"{table}_{verb}": (
                f"{verb} ON {table} BEGIN SELECT add_key('{kind}', {key.format(row)})"
            )
            for table, kind, key in sources
            for verb, row in (("INSERT", "NEW"), ("UPDATE", "NEW"), ("DELETE", "OLD"))
        }
        with self._store.write_transaction() as db:
            db.create_function("add_key", 2, add_key)
            for name, definition in triggers.items():
                db.execute(f"CREATE TEMP TRIGGER {name} AFTER {definition}; END")
            yield keys  # after an exception, the rollback drops the triggers
            for name in triggers:
                db.execute(f"DROP TRIGGER {name}")

    def store_records(self, records: Records) -> None:
        """Write `records`. Queued revocations and shared tombstones take precedence over them."""
        with self._store.write_transaction() as db:
            execute = db.execute
            records = apply_revocations(records, self.queue.read_revocations().values())
            people = {}
            for (kind, key), record in records.items():
                if kind == "erasure" and record:
                    self._delete_person(key)
                    execute(
                        "INSERT OR REPLACE INTO erasures (uid, time, marks, is_shared) "
                        "VALUES (?, ?, ?, 1)",
                        [key, record["time"], record["marks"]],
                    )
                elif kind == "person" and record:
                    people[key] = record
                    # Clear the unique columns first, since a value may pass to a person who is
                    # written earlier.
                    execute(
                        "UPDATE people SET key = char(10) || uid, card = NULL, staff_key = NULL "
                        "WHERE uid = ?",
                        [key],
                    )
                else:
                    self._store_row(kind, key, record)
            for uid, record in people.items():
                if not execute(
                    "SELECT 1 FROM erasures WHERE uid = ? AND is_shared", [uid]
                ).fetchone():
                    self._store_person(uid, record)
            self.people.update_revision()

    def replace_records(self, records: Records) -> None:
        """Write `records`, and delete every other person, group, holiday and door."""
        with self._store.write_transaction() as db:
            for kind, key in set(self.list_keys()) - records.keys():
                if kind == "person":
                    self._delete_person(key)
                elif kind != "erasure":
                    self._store_row(kind, key, None)
            db.execute("DELETE FROM suspended_people")
            self.store_records(records)

    def share_tombstones(self, uids: Iterable[str]) -> None:
        """Mark these people's tombstones as the site's, after which nothing restores the people."""
        with self._store.write_transaction() as db:
            db.executemany("UPDATE erasures SET is_shared = 1 WHERE uid = ?", zip(uids))

    def read_tombstone_revision(self) -> int | None:
        """Return a number that changes whenever a tombstone is written."""
        with self._store.read_transaction() as db:
            (row_id,) = db.execute("SELECT max(rowid) FROM erasures").fetchone()
        return None if row_id is None else int(row_id)

    def change_uid(self, uid: str, new_uid: str) -> None:
        with self._store.write_transaction() as db:
            db.execute("UPDATE people SET uid = ? WHERE uid = ?", [new_uid, uid])

    def find_uid(self, name_key: str) -> str | None:
        with self._store.read_transaction() as db:
            row = db.execute("SELECT uid FROM people WHERE key = ?", [name_key]).fetchone()
        return str(row[0]) if row else None

    def read_name_keys(self) -> dict[str, str]:
        """Return everyone's normalised name, by uid."""
        with self._store.read_transaction() as db:
            return dict(db.execute("SELECT uid, key FROM people").fetchall())

    def find_duplicates(self, uid: str, record: Record) -> list[Person]:
        """Return the people whom a join enrolled separately with this person's face or name."""
        values = {"uid": uid, "original": record["duplicate_of"], "name": record["name"]}
        with self._store.read_transaction() as db:
            rows = db.execute(_DUPLICATES, values).fetchall()
            return [
                person for (other_uid,) in rows if (person := self.people.find_by_uid(other_uid))
            ]

    def has_duplicates(self) -> bool:
        """Return whether `find_duplicates` could find anyone."""
        query = "SELECT 1 FROM people WHERE duplicate_of IS NOT NULL OR name LIKE '% (%)' LIMIT 1"
        with self._store.read_transaction() as db:
            return bool(db.execute(query).fetchone())

    def detach(self, is_door: bool | None = None) -> int:
        """Make the gallery standalone, and return how many people were deleted.

        It keeps the people who may use this door, with the same schedules, and keeps the queued
        revocations for the next join. `is_door` defaults to whether the site lists this door.
        """
        with self._store.write_transaction() as db:
            door = self.people.get_door_name()
            if door is None:
                return 0
            if is_door is None:
                is_door = door in self.people.groups.list_door_names()
            deleted_count = 0
            for person in self.people.list_people():
                groups = (
                    select_groups_at_door(door, person.access.doors, person.groups)
                    if is_door
                    else []
                )
                if groups:
                    group_names = schema.join_names(group.name for group in groups) or None
                    query = "UPDATE people SET groups = ?, doors = NULL WHERE id = ?"
                    db.execute(query, [group_names, person.id])
                else:
                    self._delete_person(person.uid)
                    deleted_count += 1
            for group in self.people.groups.read_groups().values():
                if not select_groups_at_door(door, None, (group,)):
                    self._store_row("group", group.name, None)
            db.execute("UPDATE groups SET doors = NULL")
            for table in ("site", "doors", "shared_faces"):
                db.execute(f"DELETE FROM {table}")
            self.people.update_revision()
        return deleted_count

    def detach_backup(self) -> None:
        """Detach the gallery of a backup, and disable everyone until the next join.

        The site may have revoked them since the backup was made, so it decides their rules.
        """
        with self._store.write_transaction() as db:
            self.detach()
            db.execute("INSERT OR IGNORE INTO suspended_people SELECT uid FROM people")
            db.execute("UPDATE people SET enabled = 0, revoked_fields = ''")

    def list_suspended_uids(self) -> set[str]:
        """Return the uids of the people whom `detach_backup` disabled."""
        with self._store.read_transaction() as db:
            return {uid for (uid,) in db.execute("SELECT uid FROM suspended_people")}

    def _delete_person(self, uid: str) -> None:
        with self._store.write_transaction() as db:
            query = "DELETE FROM people WHERE uid = ? RETURNING name"
            for (name,) in db.execute(query, [uid]).fetchall():
                self.people.add_former_name(uid, name)

    def _store_person(self, uid: str, record: Record) -> None:
        with self._store.write_transaction() as db:
            execute = db.execute
            for (name,) in execute("SELECT name FROM people WHERE uid = ?", [uid]).fetchall():
                if name != record["name"]:
                    self.people.add_former_name(uid, name)
            execute("DELETE FROM erasures WHERE uid = ?", [uid])
            self._store_row("person", uid, record)
            (person_id,) = execute("SELECT id FROM people WHERE uid = ?", [uid]).fetchone()
            self.samples.set_sample_ids(person_id, record["faces"])

    def _store_row(self, kind: str, key: str, record: Record | None) -> None:
        table = _TABLES[kind]
        with self._store.write_transaction() as db:
            if record is None:
                db.execute(f"DELETE FROM {table.name} WHERE {table.key_column} = ?", [key])
                return
            columns = (table.key_column, *table.columns)
            placeholders = ", ".join("?" for _ in columns)
            assignments = ", ".join(f"{column} = excluded.{column}" for column in columns)
            db.execute(
                f"INSERT INTO {table.name} ({', '.join(columns)}) VALUES ({placeholders}) "
                f"ON CONFLICT ({table.key_column}) DO UPDATE SET {assignments}",
                [key, *(record[column] for column in table.columns)],
            )
