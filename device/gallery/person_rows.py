"""Converts between rows of the `people` table and `Person` objects."""

from collections.abc import Iterable, Mapping
from datetime import date, datetime
from functools import cache
from typing import Any

from lensfr.device.gallery import schema
from lensfr.device.gallery.access import Access, format_time_limit
from lensfr.device.gallery.person import Group, Person
from lensfr.errors import GalleryError

# The sample count includes those that a replica has yet to download. The access rules are read as
# bytes, since damaged ones need not be valid text.
SELECT_PEOPLE = """
    SELECT id, name, enrolled, uid, staff_number, revoked_fields, erased_samples,
        (SELECT count(*) FROM faces WHERE person = people.id)
            + (SELECT count(*) FROM shared_faces WHERE person = people.id AND face IS NULL),
        last_visit, recent_pin_use,
        (SELECT count(*) FROM learnt_samples WHERE person = people.id),
        card, enabled, CAST(starts AS BLOB), CAST(expires AS BLOB),
        CAST(hours AS BLOB), CAST(groups AS BLOB), CAST(doors AS BLOB), CAST(pin_hash AS BLOB)
    FROM people
"""
_FIRST_VISIT_COLUMN = 8
_FIRST_ACCESS_COLUMN = 11


def decode_people(
    rows: Iterable[tuple[Any, ...]],
    groups: Mapping[str, Group],
    holidays: frozenset[date],
    door_name: str | None,
) -> list[Person]:
    """Return a `Person` for each row of `SELECT_PEOPLE`."""
    decode_access = cache(_decode_access)  # many people have the same rules
    people = []
    for row in rows:
        identity = row[:_FIRST_VISIT_COLUMN]
        person_id, name, enrolled, uid, staff_number, revoked, erased, sample_count = identity
        last_visit, recent_pin_use, learnt_count = row[_FIRST_VISIT_COLUMN:_FIRST_ACCESS_COLUMN]
        access, is_damaged = decode_access(*row[_FIRST_ACCESS_COLUMN:])
        person = Person(
            id=person_id,
            name=name,
            enrolled=enrolled,
            views=sample_count,
            access=access,
            is_damaged=is_damaged,
            uid=uid,
            staff_number=staff_number,
            groups=resolve_groups(access.groups, groups),
            holidays=holidays,
            door=door_name,
            revoked_fields=frozenset(revoked.split()),
            erased_samples=frozenset(erased.split()),
            last_visit=last_visit and datetime.fromtimestamp(last_visit).astimezone(),
            recent_pin_count=recent_pin_use.count("1"),
            learnt_samples=learnt_count,
        )
        people.append(person)
    return people


def encode_access(access: Access) -> dict[str, object]:
    """Return the value of each column that stores `access`."""
    return {
        "enabled": access.enabled,
        "starts": format_time_limit(access.starts),
        "expires": format_time_limit(access.expires),
        "hours": str(access.hours) if access.hours else None,
        "card": access.card,
        "pin_hash": access.pin_hash,
        "groups": schema.join_names(access.groups or None),
        "doors": schema.join_names(access.doors),
    }


def resolve_groups(names: Iterable[str], groups: Mapping[str, Group]) -> tuple[Group, ...]:
    """Return the group of each name. A name that is not in `groups` opens no door."""
    return tuple(groups.get(name) or Group(name, doors=()) for name in names)


def _decode_access(card: int | None, enabled: int, *columns: bytes | None) -> tuple[Access, bool]:
    """Return the access rules, and whether they are damaged, in which case they are disabled."""
    starts, expires, hours, groups, doors, pin_hash = (
        None if column is None else column.decode(errors="replace") for column in columns
    )
    group_names = schema.split_names(groups) or ()
    door_names = schema.split_names(doors)
    try:
        if enabled not in (0, 1):
            raise ValueError(f"enabled is {enabled!r}")
        access = Access(
            enabled=bool(enabled),
            expires=schema.decode_time_limit(expires),
            hours=schema.decode_schedule(hours),
            card=card,
            starts=schema.decode_time_limit(starts),
            groups=group_names,
            doors=door_names,
            pin_hash=pin_hash,
        )
    except (ValueError, GalleryError):
        access = Access(
            enabled=False, card=card, groups=group_names, doors=door_names, pin_hash=pin_hash
        )
        return access, True
    return access, False
