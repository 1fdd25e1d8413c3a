"""The lock's persistent state: hold-open, lockdown and the unlock schedule.

The field names are those of `orders.json`.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Annotated, Any, Literal, Self, get_args

from lensfr.device.gallery.schedule import Hours
from lensfr.device.storage.records import constrain_field, convert_field

# The commands that take access away. Each is meaningful without an argument.
Restriction = Literal["lock", "lock_down", "set_hours"]
RESTRICTIONS: tuple[Restriction, ...] = get_args(Restriction)

_AwareDatetime = Annotated[datetime, constrain_field(tz_constraint="aware")]
_NaiveDatetime = Annotated[datetime, constrain_field(tz_constraint="naive")]


def _normalise_hours(hours: object) -> object:
    return str(Hours.parse(hours, typed=False)) if hours and isinstance(hours, str) else hours


@dataclass(frozen=True)
class ScheduledUnlock:
    """One period of the unlock schedule, in local time, that the first person in has started."""

    start: _NaiveDatetime
    end: _NaiveDatetime
    # Set by a "lock" command, so that the next entry does not restart the period.
    is_cancelled: bool = False
    person_uid: str | None = None  # the uid of the first person in; absent in version 1

    def covers_time(self, local_time: datetime) -> bool:
        return self.start <= local_time.replace(tzinfo=None) < self.end


@dataclass(frozen=True)
class DoorOverrides:
    version: Annotated[
        Literal[2], convert_field(lambda version: 2 if version == 1 else version)
    ] = 2
    hold_open_since: _AwareDatetime | None = None  # absent in version 1
    hold_open_until: _AwareDatetime | None = None
    lockdown: bool = False
    lockdown_until: _AwareDatetime | None = None
    # A site's lockdown has an id, and no end time. Version 1 of the file has no fields for it.
    site_lockdown_ids: tuple[str, ...] = ()  # the site's lockdowns that are in force at this door
    # The site's lockdowns that were ended at this door only.
    dismissed_lockdown_ids: tuple[str, ...] = ()
    # Whether only the site has ordered the lockdown, so that the site may end it.
    is_site_lockdown: bool = False
    hours: Annotated[str | None, convert_field(_normalise_hours)] = None
    period: ScheduledUnlock | None = None

    @property
    def active_period(self) -> ScheduledUnlock | None:
        return None if self.period is None or self.period.is_cancelled else self.period

    @property
    def lockdown_end(self) -> float:
        """The POSIX time at which the lockdown ends: −∞ without one, and +∞ if it has no end."""
        if not self.lockdown:
            return -math.inf
        return self.lockdown_until.timestamp() if self.lockdown_until else math.inf

    def replace_fields(self, **values: Any) -> Self:
        return replace(self, **values)

    def apply_restrictions(
        self, restrictions: Collection[Restriction], lockdown_until: datetime | None = None
    ) -> Self:
        """Return the overrides that result from the commands in `restrictions`."""
        result = self
        if "lock" in restrictions:
            period = self.period and replace(self.period, is_cancelled=True)
            result = result.replace_fields(period=period)
        if "lock_down" in restrictions:
            period = None if result.active_period else result.period
            result = result.replace_fields(
                lockdown=True, lockdown_until=lockdown_until, is_site_lockdown=False, period=period
            )
        if "lock" in restrictions or "lock_down" in restrictions:
            result = result.replace_fields(hold_open_since=None, hold_open_until=None)
        if "set_hours" in restrictions:
            result = result.replace_fields(hours=None, period=None)
        return result


def find_restrictions(old: DoorOverrides, new: DoorOverrides) -> set[Restriction]:
    """Return the commands that make `old` at least as strict as `new`."""
    restrictions: set[Restriction] = set()
    if old.hold_open_until and (
        new.hold_open_until is None or new.hold_open_until < old.hold_open_until
    ):
        restrictions.add("lock")
    if old.active_period and not new.active_period:
        restrictions.add("lock")
    if new.lockdown_end > old.lockdown_end:
        restrictions.add("lock_down")
    if old.hours and new.hours != old.hours:
        restrictions.add("set_hours")
    return restrictions
