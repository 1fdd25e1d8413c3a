"""The gallery's repository: people, their access rules, and the tombstones of the erased."""

import re
import secrets
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, date, datetime
from pathlib import Path
from sqlite3 import Connection
from typing import NamedTuple, Unpack

from lensfr.device.gallery import pins, schema
from lensfr.device.gallery.access import CARD_LIMIT, AccessChanges
from lensfr.device.gallery.changes import (
    GalleryState,
    Tombstone,
    compute_revoked_fields,
    index_erasure_dates,
)
from lensfr.device.gallery.groups import GroupRepository
from lensfr.device.gallery.holidays import HolidayRepository
from lensfr.device.gallery.names import clean_name, compute_name_key, split_search_words
from lensfr.device.gallery.person import RECENT_VISIT_COUNT, Person, select_groups_at_door
from lensfr.device.gallery.person_rows import (
    SELECT_PEOPLE,
    decode_people,
    encode_access,
    resolve_groups,
)
from lensfr.device.storage.database import Repository, SqliteDatabase, count_rows
from lensfr.errors import GalleryError, NotEnrolledError

_REVISION_BITS = 53  # the widest integer that JavaScript represents exactly
_SELECT_SHARED_SAMPLES = """
    SELECT people.uid, shared_faces.uid
    FROM people JOIN shared_faces ON shared_faces.person = people.id
"""
_SELECT_UNSHARED_SAMPLES = """
    SELECT people.uid, CAST(png AS BLOB) FROM people JOIN faces ON faces.person = people.id
    WHERE NOT EXISTS (SELECT 1 FROM shared_faces WHERE face = faces.id)
"""


class Page(NamedTuple):
    people: list[Person]
    total: int  # the number of matching people on all pages


class GalleryRepository(Repository):
    """One gallery file. Its methods find a person by `name`, whatever its letter case."""

    def __init__(self, path: Path) -> None:
        self.database = SqliteDatabase(path, schema.MIGRATIONS)
        self.groups = GroupRepository(self.database, self.begin_change)
        self.holidays = HolidayRepository(self.database, self.begin_change)

    @contextmanager
    def begin_change(self, revoking: bool = False, enrolling: bool = False) -> Iterator[Connection]:
        """Open the write transaction of a change, and update the revision if a row changed.

        The parameters are hints to a replicated gallery. With `revoking`, it waits less for the
        server. With `enrolling`, it first downloads the samples that it lacks.
        """
        with self.database.write_transaction() as db:
            initial_change_count = db.total_changes
            yield db
            if db.total_changes != initial_change_count:
                self.update_revision()

    def update_revision(self) -> None:
        """Give the gallery a new revision. It is random, since a restore would rewind a counter."""
        with self.database.write_transaction() as db:
            db.execute("UPDATE revision SET number = ?", [secrets.randbits(_REVISION_BITS)])

    def get_revision(self) -> int:
        with self.database.read_transaction() as db:
            return int(db.execute("SELECT number FROM revision").fetchone()[0])

    def verify_writable(self) -> None:
        """Raise `StorageError` unless a revocation could be stored now."""
        self.database.verify_writable()

    def get_door_name(self) -> str | None:
        """Return this door's name in its site, or None if it is in no site."""
        with self.database.read_transaction() as db:
            rows = db.execute("SELECT door FROM site").fetchall()
        return str(rows[0][0]) if rows else None

    def list_people(self) -> list[Person]:
        return self._select_people("ORDER BY key")

    def read_page(self, search: str, group: str | None, offset: int, limit: int) -> Page:
        """Return the people in `group` who match every word of `search`, in order of name."""
        words = split_search_words(search)
        # A card is stored as a number, but is printed with leading zeros.
        conditions = ["(instr(search, ?) OR CAST(card AS TEXT) = ?)"] * len(words)
        parameters = [parameter for word in words for parameter in (word, word.lstrip("0"))]
        if group is not None:
            conditions.append("instr(char(10) || groups || char(10), ?)")
            parameters.append(f"\n{self.groups.get_group(group).name}\n")
        where = f"WHERE {' AND '.join(conditions)}" if conditions else ""
        select_ids = f"SELECT id FROM people {where} ORDER BY search LIMIT ? OFFSET ?"
        with self.database.read_transaction() as db:
            (total,) = db.execute(f"SELECT count(*) FROM people {where}", parameters).fetchone()
            people = self._select_people(
                f"WHERE id IN ({select_ids}) ORDER BY search", *parameters, limit, offset
            )
        return Page(people, total)

    def count_people(self) -> int:
        with self.database.read_transaction() as db:
            return count_rows(db, "people")

    def list_ids_without_door_access(self) -> list[int]:
        """Return the ids of the people who may not use this door at any time."""
        with self.database.read_transaction() as db:
            if (door_name := self.get_door_name()) is None:
                return []
            all_groups = self.groups.read_groups()
            rows = db.execute(
                "SELECT groups, doors, group_concat(id) FROM people GROUP BY groups, doors"
            ).fetchall()
        excluded_ids: list[int] = []
        for group_names, door_names, person_ids in rows:
            groups = resolve_groups(schema.split_names(group_names) or (), all_groups)
            if not select_groups_at_door(door_name, schema.split_names(door_names), groups):
                excluded_ids += map(int, person_ids.split(","))
        return excluded_ids

    def find_by_name(self, name: str) -> Person | None:
        return self._find_by_column("key", compute_name_key(clean_name(name)))

    def find_by_id(self, person_id: int) -> Person | None:
        return self._find_by_column("id", person_id)

    def find_by_uid(self, uid: str) -> Person | None:
        return self._find_by_column("uid", uid)

    def find_by_card(self, digits: str) -> Person | None:
        if not re.fullmatch("[0-9]{1,20}", digits) or int(digits) >= CARD_LIMIT:
            return None
        return self._find_by_column("card", int(digits))

    def find_by_pin(self, pin: str) -> Person | None:
        """Return the holder of `pin`, or None unless it has exactly one."""
        holders = self._list_pin_holders(pin)
        return holders[0] if len(holders) == 1 else None

    def get_person(self, name: str) -> Person:
        if person := self.find_by_name(name):
            return person
        raise NotEnrolledError(
            f"Nobody is enrolled as {clean_name(name)}. See `lensfr people list`."
        )

    def add_person(self, name: str) -> Person:
        row = {"name": name, "uid": secrets.token_hex(16), "enrolled": _format_current_time()}
        row |= schema.compute_derived_columns(name, None, None, "")
        placeholders = ", ".join(f":{column}" for column in row)
        with self.begin_change() as db:
            if owner := self.find_by_name(name):
                raise GalleryError(f"Someone is enrolled as {owner.name}. Give another name.")
            db.execute(f"INSERT INTO people ({', '.join(row)}) VALUES ({placeholders})", row)
            return self.get_person(name)

    def rename_person(self, name: str, new_name: str) -> Person:
        new_name = clean_name(new_name)
        with self.begin_change():
            person = self.get_person(name)
            owner = self.find_by_name(new_name)
            if owner and owner.id != person.id:
                raise GalleryError(f"Someone else is enrolled as {owner.name}. Give another name.")
            self.add_former_name(person.uid, person.name)
            return self._update_row(replace(person, name=new_name))

    def set_staff_number(self, name: str, number: str | None) -> Person:
        with self.begin_change():
            person = self.get_person(name)
            owner = (
                self._find_by_column("staff_key", schema.compute_staff_key(number))
                if number
                else None
            )
            if owner and owner.id != person.id:
                raise GalleryError(f"Staff number {number} belongs to {owner.name}. Give another.")
            return self._update_row(replace(person, staff_number=number))

    def change_access(
        self, name: str, *, manual: bool = True, **changes: Unpack[AccessChanges]
    ) -> Person:
        """Apply `changes` to a person's access rules, and return the updated person.

        A `manual` change is one that an administrator made for this person, unlike a roster's.
        The fields that it restricts are added to `Person.revoked_fields`.
        """
        if not changes:
            return self.get_person(name)
        with self.begin_change(revoking=changes == {"enabled": False}):
            person = self.get_person(name)
            if person.is_damaged and changes.get("enabled"):
                raise GalleryError(
                    f"The access rules stored for {person.name} are damaged. Disable them, set "
                    "their hours and expiry date again, and then enable them."
                )
            if changes.get("groups"):
                changes["groups"] = self.groups.resolve_group_names(changes["groups"])
            if "doors" in changes:
                changes["doors"] = self.groups.resolve_door_names(changes["doors"])
            access = replace(person.access, **changes)
            owner = self._find_by_column("card", access.card)
            if owner and owner.id != person.id:
                raise GalleryError(f"Card {access.card} belongs to {owner.name}. Give another.")
            revoked_fields = compute_revoked_fields(person, changes, manual)
            return self._update_row(
                replace(person, access=access),
                revoked_fields=" ".join(sorted(revoked_fields)),
                **encode_access(access),
            )

    def issue_pin(self, name: str, with_face: bool = False) -> str:
        """Replace a person's PIN by one that nobody holds, and return it.

        A visitor gets a PIN that admits by itself, unless `with_face` is true.
        """
        with self.begin_change():
            person = self.get_person(name)
            is_standalone = person.is_visitor and not with_face
            if not (is_standalone or person.views or person.access.card):
                raise GalleryError(
                    f"A PIN would not admit {person.name}, who has no face or card to go with it. "
                    "Enrol their face. A PIN alone is for someone with an end time and no staff "
                    "number: see `lensfr people expire`."
                )
            length = pins.STANDALONE_PIN_LENGTH if is_standalone else pins.PIN_LENGTH
            pin = pins.generate_pin(length)
            while self._list_pin_holders(pin):
                pin = pins.generate_pin(length)
            salt = min(self._list_pin_salts(), default=pins.generate_salt())
            self.change_access(name, pin_hash=pins.hash_pin(pin, salt))
        return pin

    def record_visit(self, uid: str, time: datetime, needed_pin: bool) -> None:
        """Store that this door admitted a person at `time`. The revision does not change."""
        with self.database.write_transaction() as db:
            db.execute(
                "UPDATE people SET last_visit = ?, recent_pin_use = substr(recent_pin_use || ?, ?) "
                "WHERE uid = ?",
                [time.timestamp(), int(needed_pin), -RECENT_VISIT_COUNT, uid],
            )

    def delete_learnt_samples(self, name: str) -> Person:
        """Delete a person's learnt samples, which resets their template, at this door only."""
        with self.database.write_transaction() as db:
            db.execute("DELETE FROM learnt_samples WHERE person = ?", [self.get_person(name).id])
            self.update_revision()
            return self.get_person(name)

    def remove_person(self, name: str) -> Person:
        """Delete a person with their samples and embeddings, and leave a tombstone.

        The write-ahead log keeps copies of the deleted rows until it is truncated.
        """
        with self.begin_change(revoking=True) as db:
            person = self.get_person(name)
            db.execute(
                "INSERT OR REPLACE INTO erasures SELECT uid, ?, marks, 0 FROM people WHERE id = ?",
                [_format_current_time(), person.id],
            )
            self.add_former_name(person.uid, person.name)
            db.execute("DELETE FROM people WHERE id = ?", [person.id])
        return person

    def remove_sample(self, name: str, sample_row_id: int) -> Person:
        """Delete one of a person's samples, and add its id to `Person.erased_samples`."""
        with self.begin_change() as db:
            person = self.get_person(name)
            query = "DELETE FROM faces WHERE id = ? AND person = ? RETURNING CAST(png AS BLOB)"
            if not (rows := db.execute(query, [sample_row_id, person.id]).fetchall()):
                raise GalleryError(
                    f"{person.name} has no face sample numbered {sample_row_id}. "
                    "See `lensfr people export`."
                )
            if person.views == 1 and not (person.access.card or person.access.pin_hash):
                raise GalleryError(
                    f"That is {person.name}'s only face sample. Enrol another or give them a card "
                    "first, or remove the person."
                )
            erased = person.erased_samples | {schema.compute_sample_id(person.uid, rows[0][0])}
            return self._update_row(person, erased_samples=" ".join(sorted(erased)))

    def read_erasure_dates(self) -> dict[str, date]:
        """Return the latest erasure date for each erased uid and identity hash."""
        return index_erasure_dates(self.read_tombstones())

    def read_tombstones(self) -> dict[str, Tombstone]:
        """Return each erased person's tombstone, by uid."""
        with self.database.read_transaction() as db:
            rows = db.execute("SELECT uid, time, marks FROM erasures").fetchall()
        tombstones = {}
        for uid, time, identity_hashes in rows:
            erased_on = datetime.fromisoformat(time).astimezone().date()
            tombstones[uid] = Tombstone(erased_on, frozenset(identity_hashes.split()))
        return tombstones

    def read_sample_ids(self, person: Person | None = None) -> dict[str, frozenset[str]]:
        """Return the ids of everyone's samples, or only of `person`'s, by the owner's uid.

        They include those that a replica has yet to download.
        """
        condition = f"people.id = {person.id:d}" if person else "TRUE"
        sample_ids = defaultdict(set)
        with self.database.read_transaction() as db:
            for uid, sample_id in db.execute(f"{_SELECT_SHARED_SAMPLES} WHERE {condition}"):
                sample_ids[uid].add(sample_id)
            for uid, png in db.execute(f"{_SELECT_UNSHARED_SAMPLES} AND {condition}"):
                sample_ids[uid].add(schema.compute_sample_id(uid, png))
        return {uid: frozenset(ids) for uid, ids in sample_ids.items()}

    def read_state(self) -> GalleryState:
        """Return a consistent snapshot, for `compute_change_set`."""
        with self.database.read_transaction():
            return GalleryState(
                people={person.uid: person for person in self.list_people()},
                sample_ids=self.read_sample_ids(),
                groups=self.groups.read_groups(),
                holidays=self._read_holiday_dates(),
                tombstones=self.read_tombstones(),
            )

    def add_former_name(self, uid: str, name: str) -> None:
        """Record that log entries under `name` must take `uid`'s current name, or be redacted."""
        with self.database.write_transaction() as db:
            db.execute("INSERT OR IGNORE INTO former_names VALUES (?, ?)", [uid, name])

    def _update_row(self, person: Person, **columns: object) -> Person:
        """Store `person`'s identity, the columns derived from it, and `columns`."""
        with self.database.write_transaction() as db:
            query = "SELECT marks FROM people WHERE id = ?"
            (identity_hashes,) = db.execute(query, [person.id]).fetchone()
            columns |= {"name": person.name, "staff_number": person.staff_number}
            columns |= schema.compute_derived_columns(
                person.name, person.staff_number, person.access.card, identity_hashes
            )
            assignments = ", ".join(f"{column} = ?" for column in columns)
            db.execute(
                f"UPDATE people SET {assignments} WHERE id = ?", [*columns.values(), person.id]
            )
            return self.get_person(person.name)

    def _list_pin_salts(self) -> list[str]:
        query = "SELECT DISTINCT substr(pin_hash, 1, ?) FROM people WHERE pin_hash NOT NULL"
        with self.database.read_transaction() as db:
            return [salt for (salt,) in db.execute(query, [pins.SALT_LENGTH])]

    def _list_pin_holders(self, pin: str) -> list[Person]:
        return [
            person
            for salt in self._list_pin_salts()
            for person in self._select_people("WHERE pin_hash = ?", pins.hash_pin(pin, salt))
        ]

    def _find_by_column(self, column: str, value: object) -> Person | None:
        people = self._select_people(f"WHERE {column} = ?", value)
        return people[0] if people else None

    def _select_people(self, clause: str, *parameters: object) -> list[Person]:
        with self.database.read_transaction() as db:
            rows = db.execute(f"{SELECT_PEOPLE} {clause}", parameters).fetchall()
            if not rows:
                return []
            return decode_people(
                rows, self.groups.read_groups(), self._read_holiday_dates(), self.get_door_name()
            )

    def _read_holiday_dates(self) -> frozenset[date]:
        return frozenset(holiday.day for holiday in self.holidays.list_holidays())


def _format_current_time() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
