"""Change sets: what an import, a restore, a join or replication would do to a gallery.

Each of those operations compares the incoming state with the current one here, before it writes.

- A narrowing change always applies.
- A change whose `needs_confirmation` is set undoes a revocation, gives one person another's
  identity, or deletes a person or a sample. It applies only after it has been shown and confirmed.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from enum import StrEnum
from typing import Any, Literal

from lensfr.device.gallery.access import (
    ACCESS_FIELDS,
    Access,
    AccessChanges,
    Names,
    compute_end_timestamp,
    compute_start_timestamp,
    format_time_limit,
)
from lensfr.device.gallery.names import is_related_name, split_search_words
from lensfr.device.gallery.person import Group, Person
from lensfr.device.gallery.schedule import Hours
from lensfr.device.gallery.schema import compute_identity_hashes


class Effect(StrEnum):
    NARROWING = "narrowing"  # grants nothing new
    NEUTRAL = "neutral"  # does not affect who may enter
    WIDENING = "widening"  # grants something new, even if it also takes something away
    DESTRUCTIVE = "destructive"  # deletes a person or a sample


@dataclass(frozen=True)
class Change:
    """A difference in one field of one person, group or holiday."""

    subject: Literal["person", "group", "holiday"]
    key: str  # the person's uid, the group's name or the holiday's ISO date
    name: str  # for display
    # A field of `Access` or `Group`, "name", "staff_number" or "samples", or "record" when the
    # subject is added (`before` is None) or deleted (`after` is None).
    field: str
    before: Any
    after: Any
    effect: Effect
    confirmation_reason: str | None = None  # a clause such as "undoes a revocation"

    @property
    def needs_confirmation(self) -> bool:
        return self.confirmation_reason is not None

    def describe(self) -> str:
        """Return one line, such as "Ada: expires 2027-01-31 -> none (undoes a revocation)"."""
        if self.field == "record":
            difference = "deleted" if self.after is None else "added"
        elif self.field == "samples":
            count = len(self.before ^ self.after)
            verb = "deleted" if self.effect is Effect.DESTRUCTIVE else "added"
            difference = f"{count} face sample{'' if count == 1 else 's'} {verb}"
        elif self.field == "pin_hash":
            difference = "another PIN" if self.after else "PIN withdrawn"
        else:
            before = _format_value(self.field, self.before)
            after = _format_value(self.field, self.after)
            difference = f"{self.field.replace('_', ' ')} {before} -> {after}"
        prefix = "" if self.subject == "person" else f"{self.subject} "
        reason = f" ({self.confirmation_reason})" if self.confirmation_reason else ""
        return f"{prefix}{self.name}: {difference}{reason}"


@dataclass(frozen=True)
class Tombstone:
    """What is kept of an erased person."""

    erased_on: date
    identity_hashes: frozenset[str]  # hashes of each name and staff number that they had


@dataclass(frozen=True)
class GalleryState:
    """Everything in one copy of a gallery that a change set compares."""

    people: Mapping[str, Person] = field(default_factory=dict)  # by uid
    sample_ids: Mapping[str, frozenset[str]] = field(default_factory=dict)  # by the owner's uid
    groups: Mapping[str, Group] = field(default_factory=dict)
    holidays: frozenset[date] = frozenset()
    tombstones: Mapping[str, Tombstone] = field(default_factory=dict)  # by uid


UNDOES_REVOCATION = "undoes a revocation"


def compute_change_set(current: GalleryState, incoming: GalleryState) -> list[Change]:
    """Return the changes that would turn `current` into `incoming`.

    `incoming` is another copy of the gallery, which may be older than `current`. So every
    widening change to an existing person, group or holiday counts as undoing a revocation.
    """
    erasure_dates = index_erasure_dates(current.tombstones)
    changes = []
    for uid, before in current.people.items():
        after = incoming.people.get(uid)
        changes += compare_people(before, after, protected_fields=frozenset(ACCESS_FIELDS))
        if after:
            changes += compare_samples(
                before,
                current.sample_ids.get(uid, frozenset()),
                incoming.sample_ids.get(uid, frozenset()),
            )
    for uid, after in incoming.people.items():
        if uid not in current.people:
            erased_on = find_erasure_date(erasure_dates, after.name, after.staff_number, uid)
            changes += compare_people(None, after, erased_on=erased_on)
    changes += _compare_groups(current.groups, incoming.groups)
    changes += _compare_holidays(current.holidays, incoming.holidays)
    return changes


def compare_people(
    before: Person | None,
    after: Person | None,
    *,
    protected_fields: frozenset[str] | None = None,
    erased_on: date | None = None,
) -> list[Change]:
    """Return the changes to one person's record, other than to their samples.

    Widening one of `protected_fields` needs confirmation. They default to the fields that were
    narrowed by hand. `erased_on` is the date on which a person who is being added was erased.
    """
    if before is None or after is None:
        return _compare_existence(before, after, erased_on)
    if protected_fields is None:
        protected_fields = before.revoked_fields
    changes = []

    def add_change(name: str, old: object, new: object, effect: Effect, reason: str | None) -> None:
        changes.append(Change("person", before.uid, before.name, name, old, new, effect, reason))

    for name, effect in classify_access(before.access, after.access).items():
        undoes_revocation = effect is Effect.WIDENING and name in protected_fields
        reason = UNDOES_REVOCATION if undoes_revocation else None
        add_change(name, getattr(before.access, name), getattr(after.access, name), effect, reason)
    if before.name != after.name:
        widens_access = any(change.effect is Effect.WIDENING for change in changes)
        reason = _check_rename(before, after.name, widens_access)
        add_change("name", before.name, after.name, Effect.NEUTRAL, reason)
    if before.staff_number != after.staff_number:
        add_change("staff_number", before.staff_number, after.staff_number, Effect.NEUTRAL, None)
    return changes


def compare_samples(person: Person, before: frozenset[str], after: frozenset[str]) -> list[Change]:
    """Return the changes between two sets of `person`'s sample ids."""
    deleted = before - after
    returning = (after - before) & person.erased_samples
    added = after - before - returning
    candidates = [
        (before - deleted, Effect.DESTRUCTIVE, "deletes a face"),
        (before | returning, Effect.WIDENING, "brings back a face sample that was erased"),
        (before | added, Effect.NEUTRAL, None),
    ]
    return [
        Change("person", person.uid, person.name, "samples", before, result, effect, reason)
        for result, effect, reason in candidates
        if result != before
    ]


def classify_access(before: Access, after: Access) -> dict[str, Effect]:
    """Return the effect of each field that differs between `before` and `after`."""
    return {
        name: classify_field(name, getattr(before, name), getattr(after, name))
        for name in ACCESS_FIELDS
        if getattr(before, name) != getattr(after, name)
    }


def classify_field(name: str, before: Any, after: Any) -> Effect:
    """Return the effect of changing the access field `name` from `before` to `after`."""
    grants_no_more = _GRANTS_NO_MORE[name]
    if not grants_no_more(after, before):
        return Effect.WIDENING
    return Effect.NEUTRAL if grants_no_more(before, after) else Effect.NARROWING


def compute_revoked_fields(person: Person, changes: AccessChanges, manual: bool) -> frozenset[str]:
    """Return `person.revoked_fields` as it is after `changes`, which may be `manual`."""
    if not manual:
        effects = classify_access(person.access, replace(person.access, **changes))
        widened = {name for name, effect in effects.items() if effect is Effect.WIDENING}
        return person.revoked_fields - widened
    # A rule that was set by hand counts even if it is no stricter than before: shifted hours, a
    # move to another group and a repeated disable all withhold something that a roster may grant.
    effects = classify_access(Access(), replace(Access(), **changes))
    restricted = {name for name, effect in effects.items() if effect is Effect.NARROWING}
    for name in changes.keys() & {"card", "pin_hash"}:
        if getattr(person.access, name) or name in person.revoked_fields:
            # The previous card or PIN may have been lost or disclosed.
            restricted.add(name)
    return person.revoked_fields.difference(changes) | restricted


def index_erasure_dates(tombstones: Mapping[str, Tombstone]) -> dict[str, date]:
    """Return the latest erasure date for each uid and each identity hash in `tombstones`."""
    in_date_order = sorted(tombstones.items(), key=lambda item: item[1].erased_on)
    return {
        key: tombstone.erased_on
        for uid, tombstone in in_date_order
        for key in (uid, *tombstone.identity_hashes)
    }


def find_erasure_date(
    erasure_dates: Mapping[str, date], name: str, staff_number: str | None, uid: str = ""
) -> date | None:
    """Return when a person with this `name`, `staff_number` or `uid` was last erased, if ever."""
    keys = [uid, *compute_identity_hashes(name, staff_number)]
    return max((erasure_dates[key] for key in keys if key in erasure_dates), default=None)


def _compare_existence(
    before: Person | None, after: Person | None, erased_on: date | None
) -> list[Change]:
    reason: str | None
    if before:
        person, effect, reason = before, Effect.DESTRUCTIVE, "erases this person"
    elif after:
        person = after
        effect = Effect.WIDENING if after.access.enabled else Effect.NEUTRAL
        reason = f"brings back someone who was erased on {erased_on}" if erased_on else None
    else:
        return []
    return [Change("person", person.uid, person.name, "record", before, after, effect, reason)]


def _check_rename(person: Person, new_name: str, widens_access: bool) -> str | None:
    """Return why renaming `person` needs confirmation, or None if it does not."""
    if not is_related_name(person.name, new_name):
        return "gives this face to an unrelated name"
    if sorted(split_search_words(person.name)) == sorted(split_search_words(new_name)):
        return None
    # The staff number may have passed to a newcomer who has a similar name.
    if person.state in ("disabled", "expired"):
        return "gives the face of someone whose access has ended to another name"
    return "gives this face another name and more access" if widens_access else None


def _compare_groups(
    current: Mapping[str, Group], incoming: Mapping[str, Group]
) -> Iterator[Change]:
    for name in sorted({*current, *incoming}):
        before = current.get(name)
        after = incoming.get(name)
        if before is None or after is None:
            # A group's addition or removal is neutral: its members' changes show who gains or loses
            # access.
            yield Change("group", name, name, "record", before, after, Effect.NEUTRAL)
            continue
        for field_name in ("hours", "doors"):
            old = getattr(before, field_name)
            new = getattr(after, field_name)
            if old != new:
                effect = classify_field(field_name, old, new)
                reason = UNDOES_REVOCATION if effect is Effect.WIDENING else None
                yield Change("group", name, name, field_name, old, new, effect, reason)


def _compare_holidays(current: frozenset[date], incoming: frozenset[date]) -> Iterator[Change]:
    for day in sorted(current ^ incoming):
        key = str(day)
        if day in incoming:
            yield Change("holiday", key, key, "record", None, day, Effect.NARROWING)
        else:
            yield Change(
                "holiday", key, key, "record", day, None, Effect.WIDENING, UNDOES_REVOCATION
            )


def _is_subset(names: Names | None, other_names: Names | None) -> bool:
    """Return whether `names` is a subset of `other_names`, where None is the universal set."""
    return other_names is None or (names is not None and set(names) <= set(other_names))


def _is_within_schedule(hours: Hours | None, other_hours: Hours | None) -> bool:
    return not other_hours or bool(hours and hours.is_within(other_hours))


# For each access field: whether the first value grants nothing that the second does not.
_GRANTS_NO_MORE: dict[str, Callable[[Any, Any], bool]] = {
    "enabled": lambda first, second: second or not first,
    "starts": lambda first, second: (
        compute_start_timestamp(first) >= compute_start_timestamp(second)
    ),
    "expires": lambda first, second: compute_end_timestamp(first) <= compute_end_timestamp(second),
    "hours": _is_within_schedule,
    "card": lambda first, second: first in (None, second),
    "pin_hash": lambda first, second: first in (None, second),
    "groups": lambda first, second: _is_subset(first or None, second or None),
    "doors": _is_subset,
}


def _format_value(field_name: str, value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, date):
        return str(format_time_limit(value))
    if isinstance(value, tuple):
        return " and ".join(value) or "none"
    if value is None:
        return {"hours": "any time", "doors": "all"}.get(field_name, "none")
    return str(value)
