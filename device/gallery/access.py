"""One person's access rules."""

import math
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from typing import TypedDict

from lensfr.device.gallery.schedule import Hours

CARD_LIMIT = 1 << 35

Names = tuple[str, ...]


class AccessChanges(TypedDict, total=False):
    """New values for fields of `Access`. An absent field is unchanged, and None lifts a rule."""

    enabled: bool
    starts: date | None
    expires: date | None
    hours: Hours | None
    card: int | None
    groups: Names
    doors: Names | None
    pin_hash: str | None  # set only by `issue_pin`


ACCESS_FIELDS = tuple(AccessChanges.__annotations__)


@dataclass(frozen=True)
class Access:
    """When and where a person may enter.

    `starts` and `expires` are each a whole day or a naive datetime, both in the door's local
    time, or an aware datetime, which is the same instant at every door.
    """

    enabled: bool = True
    expires: date | None = None  # inclusive
    hours: Hours | None = None
    card: int | None = None  # read by the door's reader, or sent to an access-control panel
    starts: date | None = None
    groups: Names = ()  # if there are any, one of them must admit the person too
    doors: Names | None = None  # the site's doors that the person may use; None is every door
    pin_hash: str | None = field(default=None, repr=False)

    def refusal(self, now: datetime | None) -> str | None:
        """Return the denial reason at the local time `now`, or None if these rules admit.

        `now` is None when the clock is not synchronised. `Person.refusal` also applies the
        person's groups, their doors and the holidays.
        """
        if not self.enabled:
            return "disabled"
        if now is None:
            return "clock_not_synchronised" if self.starts or self.expires or self.hours else None
        zone = _get_zone(now)
        if now.timestamp() > compute_end_timestamp(self.expires, zone):
            return "expired"
        if now.timestamp() < compute_start_timestamp(self.starts, zone):
            return "not_started"
        if self.hours and not self.hours.covers(now):
            return "outside_hours"
        return None

    def describe(self, ranges: bool = True) -> str:
        """Return the rules as text. With `ranges`, consecutive days are written as "Mon-Fri"."""
        rules = [
            "" if self.enabled else "disabled",
            f"from {format_time_limit(self.starts)}" if self.starts else "",
            f"until {format_time_limit(self.expires)}" if self.expires else "",
            self.hours.describe(ranges) if self.hours else "",
            f"in {' and '.join(self.groups)}" if self.groups else "",
        ]
        times = ", ".join(filter(None, rules)) or "any time"
        card = f"card {self.card}" if self.card else ""
        pin = "PIN" if self.pin_hash else ""
        return ", ".join(filter(None, (times, describe_doors(self.doors), card, pin)))

    def __str__(self) -> str:
        return self.describe()


def compute_start_timestamp(starts: date | None, zone: tzinfo | None = None) -> float:
    """Return the POSIX time at which access begins, or −∞ if `starts` is None.

    A local time is read in `zone`, by default the system's. One that occurs twice, when the clocks
    go back, means its second occurrence.
    """
    if starts is None:
        return -math.inf
    if not isinstance(starts, datetime):
        return _compute_timestamps(datetime.combine(starts, time.min), zone)[0]
    return _compute_timestamps(starts, zone)[1]


def compute_end_timestamp(expires: date | None, zone: tzinfo | None = None) -> float:
    """Return the POSIX time after which access has ended, or +∞ if `expires` is None.

    A local time is read in `zone`, by default the system's. One that occurs twice, when the clocks
    go back, means its first occurrence.
    """
    if expires is None:
        return math.inf
    if not isinstance(expires, datetime):
        return _compute_timestamps(datetime.combine(expires, time.max), zone)[1]
    return _compute_timestamps(expires, zone)[0]


def format_time_limit(limit: date | None) -> str | None:
    """Return a value of `starts` or `expires` as it is displayed and stored."""
    if isinstance(limit, datetime):
        return limit.isoformat(" ", "minutes")
    return str(limit) if limit else None


def describe_doors(doors: Names | None) -> str:
    if doors is None:
        return ""
    return f"only at {' and '.join(doors)}" if doors else "at no door"


def _get_zone(now: datetime) -> tzinfo | None:
    """Return the zone of `now`, or None for the system's, whose rules a fixed offset lacks."""
    is_system_offset = now.utcoffset() == now.astimezone().utcoffset()
    return None if isinstance(now.tzinfo, timezone) and is_system_offset else now.tzinfo


def _compute_timestamps(moment: datetime, zone: tzinfo | None) -> tuple[float, float]:
    """Return the earliest and the latest POSIX time that `moment` can mean."""
    if moment.tzinfo:
        return moment.timestamp(), moment.timestamp()
    if not 1971 <= moment.year <= 2999:  # the C library cannot convert every local time
        seconds = (moment - datetime.fromisoformat("1970-01-01")) / timedelta(seconds=1)
        return seconds, seconds
    timestamps = [moment.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1)]
    return min(timestamps), max(timestamps)
