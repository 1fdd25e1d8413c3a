"""A person and a group, with the rules that decide whether this door admits them."""

from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any, NamedTuple

from lensfr.device.gallery.access import Access, Names, describe_doors, format_time_limit
from lensfr.device.gallery.schedule import Hours

MAX_SAMPLES_PER_PERSON = 100
RECENT_VISIT_COUNT = 10
# This many recent visits that needed the PIN set `often_needs_pin`.
_FREQUENT_PIN_USE_COUNT = 3


@dataclass(frozen=True)
class Group:
    """An access level: which doors its members may use, and when."""

    name: str
    hours: Hours | None = None
    doors: Names | None = None  # the site's doors that members may use; None is every door

    def describe(self) -> str:
        return ", ".join(filter(None, (str(self.hours or "any time"), describe_doors(self.doors))))


@dataclass(frozen=True)
class Person:
    id: int  # the row id, which is local to this gallery
    name: str
    enrolled: str  # ISO 8601, in UTC
    views: int  # the number of face samples
    access: Access
    is_damaged: bool = False  # the stored rules are unreadable, so the person counts as disabled
    uid: str = ""  # the same at every door and in every backup, whatever their name becomes
    staff_number: str | None = None
    groups: tuple[Group, ...] = ()  # the groups that `access.groups` names
    holidays: frozenset[date] = field(default=frozenset(), repr=False)
    door: str | None = None  # this door's name in its site
    # The access fields that were narrowed by hand, and the ids of samples that were erased by hand.
    revoked_fields: frozenset[str] = field(default=frozenset(), repr=False)
    erased_samples: frozenset[str] = field(default=frozenset(), repr=False)
    # `last_visit`, `recent_pin_count` and `learnt_samples` are local to this door. A visit changes
    # them, so they are excluded from comparisons.
    last_visit: datetime | None = field(default=None, compare=False)
    recent_pin_count: int = field(default=0, compare=False)  # recent visits that needed the PIN
    learnt_samples: int = field(default=0, compare=False)

    def refusal(self, now: datetime | None) -> str | None:
        """Return this door's denial reason at the local time `now`, or None if it admits.

        `now` is None when the clock is not synchronised.
        """
        local_groups = select_groups_at_door(self.door, self.access.doors, self.groups)
        if self.access.enabled and not local_groups:
            return "other_door"
        if reason := self.access.refusal(now):
            return reason
        has_schedule = self.access.hours or all(group.hours for group in local_groups)
        if not has_schedule:
            return None
        if now is None:
            return "clock_not_synchronised"
        if now.date() in self.holidays:
            return "holiday"
        is_covered = any(not group.hours or group.hours.covers(now) for group in local_groups)
        return None if is_covered else "outside_hours"

    @property
    def is_visitor(self) -> bool:
        """Whether the person has an end time and no staff number, so that a PIN alone may admit."""
        return self.access.expires is not None and self.staff_number is None

    @property
    def may_use_this_door(self) -> bool:
        """Whether the door rules and groups include this door, whatever the time."""
        return bool(select_groups_at_door(self.door, self.access.doors, self.groups))

    @property
    def often_needs_pin(self) -> bool:
        """Whether their face fails so often that they should be enrolled again."""
        return self.recent_pin_count >= _FREQUENT_PIN_USE_COUNT

    @property
    def state(self) -> str:
        """The current state: "active", "disabled", "expired" or "not_started"."""
        refusal = self.access.refusal(datetime.now().astimezone())
        return refusal if refusal and refusal != "outside_hours" else "active"

    def as_json(self) -> dict[str, Any]:
        """Return the object that `people list --json` and the console's API give."""
        access = self.access
        return {
            "name": self.name,
            "id": self.uid,
            "staff_number": self.staff_number,
            "views": self.views,
            "enrolled": self.enrolled,
            "state": self.state,
            "enabled": access.enabled,
            "starts": format_time_limit(access.starts),
            "expires": format_time_limit(access.expires),
            "hours": access.hours and access.hours.describe(ranges=False),
            "card": access.card,
            "groups": list(access.groups),
            "doors": None if access.doors is None else list(access.doors),
            "access": access.describe(ranges=False),
            "has_pin": access.pin_hash is not None,
            "last_visit": self.last_visit and self.last_visit.isoformat(timespec="seconds"),
            "often_needs_pin": self.often_needs_pin,
            "learnt_samples": self.learnt_samples,
        }


class StoredFace(NamedTuple):
    id: int
    kind: str  # "photo" or "lensless"
    png: bytes
    embeddings: dict[str, list[float]]  # by the fingerprint of the models that made each


def select_groups_at_door(
    door: str | None, doors: Names | None, groups: tuple[Group, ...]
) -> list[Group]:
    """Return those of a person's `groups` that admit them at `door`, given their own `doors`.

    A person without groups is treated as a member of one unrestricted group.
    """
    return [
        group
        for group in groups or (Group(""),)
        if all(listed is None or door in listed for listed in (doors, group.doors))
    ]
