"""`Installation.holidays`: days on which everyone who has a schedule is refused."""

from datetime import date, timedelta

from lensfr.api.context import Context
from lensfr.device.audit.event import Event, EventType
from lensfr.device.gallery.holidays import Holiday
from lensfr.errors import GalleryError

_MAX_HOLIDAY_DAYS = 366


class HolidaysApi:
    def __init__(self, context: Context) -> None:
        self._context = context

    def all(self) -> list[Holiday]:
        with self._context.open_gallery() as gallery:
            return gallery.holidays.list_holidays()

    def add(self, first: date, last: date | None = None, *, name: str = "") -> None:
        """Add the day `first`, or each day from `first` to `last`."""
        with self._context.open_gallery() as gallery:
            gallery.holidays.add_holidays(_list_days(first, last), name)
        self._log_change("added", first, last)

    def remove(self, first: date, last: date | None = None) -> None:
        with self._context.open_gallery() as gallery:
            gallery.holidays.remove_holidays(_list_days(first, last))
        self._log_change("removed", first, last)

    def _log_change(self, verb: str, first: date, last: date | None) -> None:
        days = f"{first} to {last}" if last else first
        self._context.record_events(Event(EventType.HOLIDAYS_CHANGED, reason=f"{verb} {days}"))


def _list_days(first: date, last: date | None) -> list[date]:
    if type(first) is not date or type(last or first) is not date:
        raise TypeError("A holiday is a whole day. Give a date.")
    length = ((last or first) - first).days
    if not 0 <= length < _MAX_HOLIDAY_DAYS:
        raise GalleryError(
            f"{last} is {'before' if length < 0 else 'over a year after'} {first}. Give the "
            "holiday's first day, and then its last."
        )
    return [first + timedelta(days) for days in range(length + 1)]
