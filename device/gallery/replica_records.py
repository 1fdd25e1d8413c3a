"""A gallery's rows as records, which is the form in which a site stores and transfers them."""

from collections.abc import Callable, Iterable
from datetime import date, datetime
from typing import Any, NamedTuple

from lensfr.device.gallery import schema
from lensfr.device.gallery.access import ACCESS_FIELDS, Access
from lensfr.device.gallery.changes import Effect, GalleryState, Tombstone, classify_field
from lensfr.device.gallery.person import Group, Person
from lensfr.errors import GalleryError

# The kind is "person", "erasure" (a tombstone), "group", "holiday" or "door".
RecordKey = tuple[str, str]  # the kind, and the uid, name or date
Record = dict[str, Any]  # values by column; a person's "faces" lists their sample ids
Records = dict[RecordKey, Record | None]  # None for a deleted group or holiday

_FIELD_PARSERS: dict[str, Callable[[Any], Any]] = {
    "enabled": bool,
    "starts": schema.decode_time_limit,
    "expires": schema.decode_time_limit,
    "hours": schema.decode_schedule,
    "card": lambda card: card,
    "pin_hash": lambda pin_hash: pin_hash,
    "groups": lambda text: schema.split_names(text) or (),
    "doors": schema.split_names,
}
_PARSE_ERRORS = (ValueError, TypeError, GalleryError)


class Revocation(NamedTuple):
    """A narrowing change to one field of a record.

    An erasure is a revocation of "enabled" for a person who has a tombstone.
    """

    kind: str
    key: str
    field: str
    value: Any  # as stored in the record; for "faces", the id of the erased sample
    is_manual: bool = False


def select_kind(records: Records, kind: str) -> dict[str, Record]:
    """Return the existing records of `kind`, by key."""
    return {
        key: record
        for (record_kind, key), record in records.items()
        if record_kind == kind and record is not None
    }


def parse_field(record: Record, field: str) -> Any:
    """Return the access field `field` of a person's or group's record as its Python type."""
    return _FIELD_PARSERS[field](record[field])


def update_person_record(record: Record, **columns: Any) -> Record:
    """Return `record` with new values for `columns`, and its derived columns recomputed."""
    updated = record | columns
    identity = updated["name"], updated["staff_number"], updated["card"]
    return updated | schema.compute_derived_columns(*identity, updated["marks"])


def upgrade_person_record(record: Record) -> Record:
    """Return `record` with the columns that gallery format 4 added, if it lacks them."""
    if "revoked_fields" in record:
        return record
    # As in the gallery's migration, every earlier revocation counts as manual.
    today = datetime.now().astimezone().date().isoformat()
    revoked_fields = []
    if not record["enabled"]:
        revoked_fields.append("enabled")
    if record["expires"] and record["expires"][:10] <= today:
        revoked_fields.append("expires")
    return update_person_record(
        record,
        revoked_fields=" ".join(revoked_fields),
        erased_samples="",
        duplicate_of=None,
        pin_hash=None,
    )


def build_state(records: Records, door: str | None = None) -> GalleryState:
    """Return `records` as the door called `door` would hold them, for `compute_change_set`."""
    groups = {
        name: _build_group(name, record) for name, record in select_kind(records, "group").items()
    }
    people = select_kind(records, "person")
    return GalleryState(
        people={uid: _build_person(uid, record, groups, door) for uid, record in people.items()},
        sample_ids={uid: frozenset(record["faces"]) for uid, record in people.items()},
        groups=groups,
        holidays=frozenset(map(date.fromisoformat, select_kind(records, "holiday"))),
        tombstones={
            uid: Tombstone(
                datetime.fromisoformat(record["time"]).astimezone().date(),
                frozenset(record["marks"].split()),
            )
            for uid, record in select_kind(records, "erasure").items()
        },
    )


def apply_revocations(records: Records, revocations: Iterable[Revocation]) -> Records:
    """Return `records` after those `revocations` that concern one of them."""
    result = dict(records)
    for revocation in revocations:
        key = revocation.kind, revocation.key
        if key not in result:
            continue
        record = result[key]
        if revocation.kind == "holiday":
            result[key] = record or {"name": revocation.value}
        elif record is not None:
            result[key] = _apply_revocation(record, revocation)
    return result


def _apply_revocation(record: Record, revocation: Revocation) -> Record:
    if revocation.field == "faces":
        return record | {
            "faces": [sample_id for sample_id in record["faces"] if sample_id != revocation.value],
            "erased_samples": _add_word(record["erased_samples"], revocation.value),
        }
    columns = _select_stricter_columns(record, revocation)
    if revocation.kind == "group":
        return record | columns
    if revocation.is_manual:
        columns["revoked_fields"] = _add_word(record["revoked_fields"], revocation.field)
    return update_person_record(record, **columns)


def _select_stricter_columns(record: Record, revocation: Revocation) -> Record:
    """Return the columns to set so that `record` grants nothing that either value withholds."""
    field = revocation.field
    current = parse_field(record, field)
    requested = _FIELD_PARSERS[field](revocation.value)
    if classify_field(field, current, requested) is not Effect.WIDENING:
        return {field: revocation.value}
    if classify_field(field, requested, current) is not Effect.WIDENING:
        return {}
    if field == "doors":
        return {"doors": schema.join_names(sorted(set(current) & set(requested)))}
    # Neither value is within the other, so access is suspended until an administrator decides.
    return {"enabled": 0} if revocation.kind == "person" else {"doors": ""}


def _add_word(words: str, word: str) -> str:
    return " ".join(sorted({*words.split(), word}))


def _build_group(name: str, record: Record) -> Group:
    try:
        return Group(name, parse_field(record, "hours"), parse_field(record, "doors"))
    except _PARSE_ERRORS:
        return Group(name, doors=())  # a damaged group admits nobody


def _build_person(uid: str, record: Record, groups: dict[str, Group], door: str | None) -> Person:
    try:
        access = Access(**{field: parse_field(record, field) for field in ACCESS_FIELDS})
    except _PARSE_ERRORS:
        access = Access(enabled=False, card=record["card"])  # damaged rules count as disabled
    return Person(
        id=0,
        name=record["name"],
        enrolled=record["enrolled"],
        views=len(record["faces"]),
        access=access,
        uid=uid,
        staff_number=record["staff_number"],
        groups=tuple(groups.get(name) or Group(name, doors=()) for name in access.groups),
        door=door,
        revoked_fields=frozenset(record["revoked_fields"].split()),
        erased_samples=frozenset(record["erased_samples"].split()),
    )
