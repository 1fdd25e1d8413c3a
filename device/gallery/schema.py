"""The gallery's migrations, and the encoding of values in its columns."""

import hashlib
from collections.abc import Iterable
from datetime import date, datetime
from functools import lru_cache
from sqlite3 import Connection
from typing import Any

from lensfr.device.gallery.access import Names
from lensfr.device.gallery.names import build_search_text, compute_file_name_key, compute_name_key
from lensfr.device.gallery.schedule import Hours
from lensfr.device.gallery.spelling import hash_spelling
from lensfr.device.storage.database import Migration, run_script

_INITIAL_TABLES = """
    CREATE TABLE people (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        name TEXT NOT NULL,
        key TEXT NOT NULL UNIQUE,
        enrolled TEXT NOT NULL,
        enabled INTEGER NOT NULL DEFAULT 1,
        expires TEXT,
        hours TEXT
    );
    CREATE TABLE faces (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        person INTEGER NOT NULL REFERENCES people ON DELETE CASCADE,
        kind TEXT NOT NULL CHECK (kind IN ('photo', 'lensless')),
        png BLOB NOT NULL
    );
    CREATE INDEX faces_by_person ON faces (person);
    CREATE TABLE embeddings (
        face INTEGER NOT NULL REFERENCES faces ON DELETE CASCADE,
        model TEXT NOT NULL,
        vector BLOB NOT NULL,
        PRIMARY KEY (face, model)
    )
"""
_CARD_COLUMN = """
    ALTER TABLE people ADD COLUMN card INTEGER;
    CREATE UNIQUE INDEX people_by_card ON people (card)
"""
_GROUP_AND_SITE_TABLES = """
    ALTER TABLE people ADD COLUMN uid TEXT;
    ALTER TABLE people ADD COLUMN starts TEXT;
    ALTER TABLE people ADD COLUMN groups TEXT;
    ALTER TABLE people ADD COLUMN doors TEXT;
    ALTER TABLE people ADD COLUMN staff_number TEXT;
    ALTER TABLE people ADD COLUMN staff_key TEXT;
    ALTER TABLE people ADD COLUMN search TEXT NOT NULL DEFAULT '';
    -- Hashes of every name and staff number that they have had, which outlast their erasure.
    ALTER TABLE people ADD COLUMN marks TEXT NOT NULL DEFAULT '';
    CREATE UNIQUE INDEX people_by_uid ON people (uid);
    CREATE UNIQUE INDEX people_by_staff_key ON people (staff_key);
    CREATE INDEX people_by_search ON people (search);
    CREATE INDEX people_by_rights ON people (groups, doors);
    CREATE TABLE groups (name TEXT PRIMARY KEY, hours TEXT, doors TEXT);
    CREATE TABLE holidays (day TEXT PRIMARY KEY, name TEXT NOT NULL);
    CREATE TABLE erasures (
        uid TEXT PRIMARY KEY,
        time TEXT NOT NULL,
        marks TEXT NOT NULL,
        is_shared INTEGER NOT NULL -- with a site, after which nothing may undo it
    );
    -- Names that the log still has, although their owners were renamed or erased.
    CREATE TABLE former_names (uid TEXT NOT NULL, name TEXT PRIMARY KEY);
    CREATE TABLE revision (number INTEGER NOT NULL);
    INSERT INTO revision VALUES (0);

    -- The rest is empty unless this gallery is a copy of a site's.
    CREATE TABLE site (
        id TEXT NOT NULL,
        door TEXT NOT NULL,
        position INTEGER NOT NULL,
        token TEXT NOT NULL
    );
    CREATE TABLE doors (name TEXT PRIMARY KEY);
    -- The site's id of each face. One that has yet to be fetched has no `face`.
    CREATE TABLE shared_faces (
        uid TEXT PRIMARY KEY,
        person INTEGER NOT NULL REFERENCES people ON DELETE CASCADE,
        face INTEGER UNIQUE REFERENCES faces ON DELETE CASCADE
    );
    CREATE INDEX shared_faces_by_person ON shared_faces (person, face);
    -- Who was disabled or removed here, until the server has it.
    CREATE TABLE revocations (id TEXT PRIMARY KEY, uid TEXT NOT NULL)
"""
_REVOCATION_HISTORY = """
    -- Space-separated: the access fields narrowed by hand, and the samples erased by hand.
    ALTER TABLE people ADD COLUMN revoked_fields TEXT NOT NULL DEFAULT '';
    ALTER TABLE people ADD COLUMN erased_samples TEXT NOT NULL DEFAULT '';
    -- The uid of the person with the same face, if a join enrolled both.
    ALTER TABLE people ADD COLUMN duplicate_of TEXT;
    -- A queued revocation narrows one field of a record, whose key is `uid`. The value is JSON.
    ALTER TABLE revocations ADD COLUMN kind TEXT NOT NULL DEFAULT 'person';
    ALTER TABLE revocations ADD COLUMN field TEXT NOT NULL DEFAULT 'enabled';
    ALTER TABLE revocations ADD COLUMN value TEXT NOT NULL DEFAULT '0';
    ALTER TABLE revocations ADD COLUMN is_manual INTEGER NOT NULL DEFAULT 1;
    -- People restored from the backup of a site's door, whose rules the next join decides.
    CREATE TABLE suspended_people (uid TEXT PRIMARY KEY)
"""
_PINS_AND_LEARNING = """
    ALTER TABLE people ADD COLUMN pin_hash TEXT;
    CREATE INDEX people_by_pin_hash ON people (pin_hash);
    -- The rest is this door's own, and no site gets it. Times are POSIX timestamps.
    ALTER TABLE people ADD COLUMN last_visit REAL;
    -- A digit for each of the latest visits, which is 1 if the face needed a PIN.
    ALTER TABLE people ADD COLUMN recent_pin_use TEXT NOT NULL DEFAULT '';
    CREATE TABLE learnt_samples (
        id INTEGER PRIMARY KEY,
        person INTEGER NOT NULL REFERENCES people ON DELETE CASCADE,
        time REAL NOT NULL,
        model TEXT NOT NULL,
        vector BLOB NOT NULL
    );
    CREATE INDEX learnt_samples_by_person ON learnt_samples (person, time, model)
"""
# A learnt embedding may have matched only the erased sample, so it is deleted too. The trigger is a
# separate statement because `run_script` cannot split one.
_DELETE_LEARNT_WITH_SAMPLE = """
    CREATE TRIGGER delete_learnt_samples AFTER DELETE ON faces
    BEGIN DELETE FROM learnt_samples WHERE person = OLD.person; END
"""

_NOW = "CAST(strftime('%s') AS INTEGER)"
# Triggers keep these POSIX times, so that no way of changing a person can miss them.
_ACCESS_CHANGE_TIMES = (
    """CREATE TABLE access_change_times (
        person INTEGER PRIMARY KEY REFERENCES people ON DELETE CASCADE,
        disabled_at INTEGER,
        expiry_set_at INTEGER NOT NULL
    )""",
    f"INSERT INTO access_change_times SELECT id, iif(enabled, NULL, {_NOW}), {_NOW} FROM people",
    f"""CREATE TRIGGER add_change_times AFTER INSERT ON people BEGIN
        INSERT INTO access_change_times VALUES (NEW.id, iif(NEW.enabled, NULL, {_NOW}), {_NOW});
    END""",
    f"""CREATE TRIGGER update_change_times AFTER UPDATE OF enabled, expires ON people BEGIN
        UPDATE access_change_times SET
            disabled_at = iif(NEW.enabled, NULL, coalesce(disabled_at, {_NOW})),
            expiry_set_at = iif(NEW.expires IS OLD.expires, expiry_set_at, {_NOW})
        WHERE person = NEW.id;
    END""",
)


def _add_groups_and_site(db: Connection) -> None:
    run_script(db, _GROUP_AND_SITE_TABLES)
    for number, name, enrolled, card in db.execute(
        "SELECT id, name, enrolled, card FROM people"
    ).fetchall():
        # The uid is deterministic, so that a door and its old backups derive the same one.
        uid = hashlib.sha256(f"{name}\n{enrolled}".encode()).hexdigest()[:32]
        db.execute(
            "UPDATE people SET uid = :uid, search = :search, marks = :marks WHERE id = :id",
            compute_derived_columns(name, None, card, "") | {"uid": uid, "id": number},
        )


def _add_revocations_and_credentials(db: Connection) -> None:
    run_script(db, _REVOCATION_HISTORY)
    run_script(db, _PINS_AND_LEARNING)
    for statement in (_DELETE_LEARNT_WITH_SAMPLE, *_ACCESS_CHANGE_TIMES):
        db.execute(statement)
    rows = db.execute(
        "SELECT id, name, staff_number, card, marks, enabled, CAST(expires AS BLOB) FROM people"
    ).fetchall()
    today = datetime.now().astimezone().date().isoformat().encode()
    for person_id, name, staff_number, card, marks, enabled, expires in rows:
        # Format 3 did not record who revoked access, so every revocation counts as manual.
        is_revoked = {"enabled": not enabled, "expires": bool(expires) and expires[:10] <= today}
        revoked_fields = " ".join(field for field in is_revoked if is_revoked[field])
        # Format 4 derives more search text and identity hashes than format 3 did.
        columns = compute_derived_columns(name, staff_number, card, marks)
        db.execute(
            "UPDATE people SET revoked_fields = ?, search = ?, marks = ? WHERE id = ?",
            [revoked_fields, columns["search"], columns["marks"], person_id],
        )


MIGRATIONS: list[Migration] = [
    _INITIAL_TABLES,
    _CARD_COLUMN,
    _add_groups_and_site,
    _add_revocations_and_credentials,
]


def compute_derived_columns(
    name: str, staff_number: str | None, card: int | None, marks: str
) -> dict[str, Any]:
    """Return the lookup columns of a person whose identity hashes so far are in `marks`."""
    hashes = [*compute_identity_hashes(name, staff_number), hash_spelling(name)]
    return {
        "key": compute_name_key(name),
        "staff_key": staff_number and compute_staff_key(staff_number),
        "search": " ".join(
            build_search_text(str(item)) for item in (name, staff_number, card) if item
        ),
        "marks": " ".join(sorted({*marks.split(), *hashes})),
    }


def compute_identity_hashes(name: str, staff_number: str | None) -> list[str]:
    """Return the hashes of `name` and `staff_number` that a tombstone keeps."""
    texts = [
        name and f"name {compute_file_name_key(name)}",
        staff_number and f"no {compute_staff_key(staff_number)}",
    ]
    return [hashlib.sha256(text.encode()).hexdigest()[:12] for text in texts if text]


def compute_sample_id(person_uid: str, png: bytes) -> str:
    """Return the id of a sample, which is the same in every copy of a gallery."""
    return hashlib.sha256(person_uid.encode() + png).hexdigest()[:32]


def compute_staff_key(number: str) -> str:
    """Return the key by which staff numbers are compared. Spreadsheets drop leading zeros."""
    return compute_name_key(number).lstrip("0") or "0"


def join_names(names: Iterable[str] | None) -> str | None:
    return None if names is None else "\n".join(names)


def split_names(text: str | None) -> Names | None:
    return None if text is None else tuple(text.splitlines())


def decode_time_limit(text: str | None) -> date | None:
    if not text:
        return None
    if len(text) > len("2027-12-31"):
        return datetime.fromisoformat(text)
    return date.fromisoformat(text)


@lru_cache(1024)
def decode_schedule(text: str | None) -> Hours | None:
    return Hours.parse(text, typed=False) if text else None
