"""The first-person-in rule: who starts a period of the unlock schedule, and when it ends."""

from collections.abc import Collection
from dataclasses import replace
from datetime import date, datetime, timedelta

from lensfr.device.door.overrides import ScheduledUnlock
from lensfr.device.gallery.person import Person
from lensfr.device.gallery.schedule import Hours

_MAX_PERIOD = timedelta(days=1)  # so that a round-the-clock schedule needs an entry each day


def compute_scheduled_unlock(
    hours: str, person: Person, local_time: datetime
) -> ScheduledUnlock | None:
    """Return the period of the schedule `hours` that the entry of `person` starts, if any."""
    if _is_visitor(person, local_time):
        return None
    start = local_time.replace(second=0, microsecond=0, tzinfo=None)
    end = _find_period_end(hours, start, start + _MAX_PERIOD, person.holidays)
    return ScheduledUnlock(start=start, end=end, person_uid=person.uid) if end > start else None


def reschedule_unlock(
    period: ScheduledUnlock, hours: str, local_time: datetime
) -> ScheduledUnlock | None:
    """Return `period` with its end under the new schedule `hours`, or None if it ends now."""
    now = local_time.replace(second=0, microsecond=0, tzinfo=None)
    # `find_reason_to_relock` ends a period that runs into a holiday.
    end = _find_period_end(hours, now, period.start + _MAX_PERIOD, holidays=())
    return replace(period, end=end) if end > now else None


def find_reason_to_relock(
    period: ScheduledUnlock,
    first_person: Person | None,
    holidays: Collection[date],
    local_time: datetime,
) -> str | None:
    """Return why `period` must end early, or None if it may continue.

    `first_person` is the current record of `period.person_uid`, or None if they were removed.
    """
    if local_time.date() in holidays:
        return "today is a holiday"
    if period.person_uid is None:
        return None
    # The period continues after the first person's own schedule has ended.
    if first_person is None or first_person.refusal(local_time) not in (None, "outside_hours"):
        return "the first person in no longer has access"
    return None


def _find_period_end(
    hours: str, start: datetime, max_end: datetime, holidays: Collection[date]
) -> datetime:
    """Return the first minute from `start` that is outside `hours` or on a holiday."""
    schedule = Hours.parse(hours, typed=False)
    end = start
    while schedule.covers(end) and end.date() not in holidays and end < max_end:
        end += timedelta(minutes=1)
    return end


def _is_visitor(person: Person, local_time: datetime) -> bool:
    """Return whether the access of `person` ends at a time of day, or ends today."""
    expires = person.access.expires
    return isinstance(expires, datetime) or (expires is not None and expires <= local_time.date())
