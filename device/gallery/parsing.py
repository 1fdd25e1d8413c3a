"""Parses dates, schedules, numbers and names as people type them. Ambiguous text is refused."""

import re
import time as system_time
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from typing import cast

from dateutil import parser, tz

from lensfr.device.gallery.access import CARD_LIMIT, AccessChanges, Names
from lensfr.device.gallery.groups import EVERY_DOOR_WORDS, NO_GROUP_WORDS
from lensfr.device.gallery.names import clean_name
from lensfr.device.gallery.schedule import Hours
from lensfr.errors import LensfrError

NO_VALUE = ("", "-", "none")

_ANY_TIME = ("always", "any time", "anytime", "24/7")
_MAX_STAFF_NUMBER_LENGTH = 40
_MAX_DATE_LENGTH = 100
_YEARS = range(1971, 9001)
_START_YEARS = range(1900, 10_000)
_NO_END_YEAR = 9999  # HR systems write 9999-12-31 for "no end"
_DATE_EXAMPLE = "Write it like 2027-12-31."

_YEAR_FIRST = re.compile(r"\s*[0-9]{4}")
_SHORT_YEAR = re.compile(r"^(\s*[0-9]{1,2}[-/ ][A-Za-z]{3,9}[-/ ])([0-9]{2})(?![0-9:.])")
_CARD = re.compile(r"'?([0-9]{1,20}|[1-9][0-9]{0,2}(?:[\s,.'][0-9]{3})+)(?:[.,]00?)?")
_GROUPED_DIGITS = re.compile("[1-9][0-9]{0,2}(?:[,\u00a0\u202f][0-9]{3})+")
_FORMULA_OR_EXPONENT = re.compile(r"[#=]|[0-9][.,0-9]*[eE]\+[0-9]+$")
_FACILITY_AND_CARD = re.compile(r"([0-9]{1,3}) ?[,:/ -] ?([0-9]{3,5})")


def parse_datetime(text: str) -> datetime:
    """Return the date and time in `text`, with midnight if it has no time."""
    moment, _ = _parse_date_and_time(text, None, _YEARS)
    return moment


def parse_day(text: str) -> date:
    """Return the date in `text`, which must have no time of day."""
    moment = parse_datetime(text)
    if moment.time() != time():
        raise LensfrError(f"Give {text!r} without a time. A holiday is a whole day.")
    return moment.date()


def parse_start(text: str, day_first: bool | None = None) -> date | None:
    """Return the first day or the first minute of access, or None if `text` sets no start.

    `day_first` says whether 01/02/2027 is in February. If it is None, that date is refused.
    """
    if _normalise_keyword(text) == "never":
        raise LensfrError('To let them in at no time, disable them. For no start, say "none".')
    if _normalise_keyword(text) in (*NO_VALUE, *_ANY_TIME):
        return None
    moment, _ = _parse_date_and_time(text, day_first, _START_YEARS)
    moment = moment.replace(second=0, microsecond=0)
    is_whole_day = moment.time() == time() and not moment.tzinfo
    return moment.date() if is_whole_day else moment


def parse_expiry(text: str, day_first: bool | None = None) -> date | None:
    """Return the last day of access or the minute when it ends, or None if `text` sets no end.

    An end at 00:00 is the start of that day. `day_first` is as for `parse_start`.
    """
    if _normalise_keyword(text) in (*NO_VALUE, *_ANY_TIME, "never"):
        return None
    text = re.sub(r"[ T]24:00(:00)?\s*$", "", text)
    moment, has_time = _parse_date_and_time(text, day_first, range(_YEARS.start, _NO_END_YEAR + 1))
    if moment.year == _NO_END_YEAR:
        return None
    moment = moment.replace(second=0, microsecond=0)
    is_whole_day = not has_time or (moment.time() == time(23, 59) and not moment.tzinfo)
    return moment.date() if is_whole_day else moment


def parse_hours(text: str) -> Hours | None:
    """Return the schedule in `text`, or None if it is empty or means any time."""
    keyword = _normalise_keyword(text)
    if keyword in ("never", "none", "-"):  # these may mean no hours at all, or no restriction
        raise LensfrError('To let them in at no time, disable them. For any time, say "always".')
    return None if keyword in ("", *_ANY_TIME) else Hours.parse(text)


def parse_card(text: str) -> int | None:
    """Return the card number in `text`, or None if it means no card."""
    if _normalise_keyword(text) in NO_VALUE:
        return None
    text = text.strip()
    match = _CARD.fullmatch(text)
    if not match and (printed := _FACILITY_AND_CARD.fullmatch(text)):
        raise LensfrError(_explain_facility_code(text, int(printed[1]), int(printed[2])))
    number = int(re.sub("[^0-9]", "", match[1])) if match else 0
    # "12.000" is twelve to one spreadsheet, and twelve thousand to another.
    if not 0 < number < CARD_LIMIT or re.fullmatch("[0-9]{1,3}[.,]000", text):
        raise LensfrError(f"{text[:40]!r} is not a card number. Write it in digits, like 45678.")
    return number


def parse_staff_number(text: str) -> str | None:
    """Return the staff number in `text` without a spreadsheet's formatting, or None for none."""
    if _normalise_keyword(text) in (*NO_VALUE, "n/a"):
        return None
    text = text.strip()
    if _GROUPED_DIGITS.fullmatch(text):
        text = re.sub("[^0-9]", "", text)
    is_too_long = len(text) > _MAX_STAFF_NUMBER_LENGTH
    if is_too_long or not text.isprintable() or _FORMULA_OR_EXPONENT.match(text):
        raise LensfrError(f"{text[:40]!r} is not a staff number. Write it like 1042 or E-1042.")
    return clean_name(re.sub(r"^'|(?<=[0-9])\.0$", "", text))


def parse_groups(text: str) -> Names:
    """Return the group names in `text`."""
    return () if _normalise_keyword(text) in ("", *NO_GROUP_WORDS) else _split_names(text)


def parse_doors(text: str) -> Names | None:
    """Return the door names in `text`, or None for every door. "none" means no door."""
    keyword = _normalise_keyword(text)
    if keyword in ("", *EVERY_DOOR_WORDS):
        return None
    return () if keyword in NO_GROUP_WORDS else _split_names(text)


def parse_changes(texts: Mapping[str, str]) -> AccessChanges:
    """Return the changes in `texts`, by field, except `enabled`. Empty text lifts a rule."""
    parsers: dict[str, Callable[[str], object]] = {
        "starts": parse_start,
        "expires": parse_expiry,
        "hours": parse_hours,
        "card": parse_card,
        "groups": parse_groups,
        "doors": parse_doors,
    }
    changes = {field: parse(texts[field]) for field, parse in parsers.items() if field in texts}
    return cast(AccessChanges, changes)


def parse_period(since: str | None, until: str | None) -> tuple[datetime | None, datetime | None]:
    """Return a period's inclusive start and exclusive end. An `until` date includes that day."""
    start = parse_datetime(since) if since else None
    if not until:
        return start, None
    end, has_time = _parse_date_and_time(until, None, _YEARS)
    return start, end + (timedelta(seconds=1) if has_time else timedelta(days=1))


def _parse_date_and_time(text: str, day_first: bool | None, years: range) -> tuple[datetime, bool]:
    """Return the moment in `text`, and whether `text` has a time of day."""
    normalised = _SHORT_YEAR.sub(_expand_short_year, text[:_MAX_DATE_LENGTH])
    # dateutil inverts the sign of an offset that follows "UTC" or "GMT".
    normalised = re.sub(r"(?:UTC|GMT) ?(?=[+-])", " ", normalised)
    if _YEAR_FIRST.match(normalised):
        day_first = False
    # The text is parsed with two sets of defaults. They differ in any part that it leaves open.
    orders = (False, True) if day_first is None else (day_first, day_first)
    defaults = map(datetime.fromisoformat, ("2000-03-01 00:00", "2004-05-05 01:00"))
    try:
        moment, alternative = (
            parser.parse(normalised, default=default, dayfirst=order, tzinfos=_resolve_zone)
            for default, order in zip(defaults, orders, strict=True)
        )
        offset = moment.utcoffset()
    except (ValueError, ArithmeticError) as error:
        raise LensfrError(f"{text[:40]!r} is not a date. {_DATE_EXAMPLE}") from error
    # The year stands alone, or begins a compact date such as 20271231.
    if not re.search(
        rf"(?<![0-9]){moment.year:04}(?![0-9])|^\s*{moment.year}[0-9]{{4}}", normalised
    ):
        raise LensfrError(f"{text!r} needs a year of four digits. {_DATE_EXAMPLE}")
    if moment.date() != alternative.date():
        raise LensfrError(f"{text!r} could mean more than one day. {_DATE_EXAMPLE}")
    if moment.year not in years:
        raise LensfrError(f"The year of {text!r} is out of range. {_DATE_EXAMPLE}")
    if offset is not None:
        moment = moment.replace(tzinfo=timezone(offset))
    return moment, moment.hour == alternative.hour


def _expand_short_year(match: re.Match[str]) -> str:
    """Return a date such as 31-Dec-27 with a full year, from 1969 to 2068 as POSIX has it."""
    year = int(match[2])
    return f"{match[1]}{year + (1900 if year >= 69 else 2000)}"


def _resolve_zone(name: str | None, offset_seconds: int | None) -> tzinfo | None:
    """Return the time zone for dateutil, which would otherwise ignore an unknown abbreviation."""
    if offset_seconds is not None:
        return timezone(timedelta(seconds=offset_seconds))
    if name is None:
        return None
    if name in system_time.tzname:
        return tz.tzlocal()
    raise LensfrError(f"The time zone {name} is ambiguous. Write UTC, or an offset like +01:00.")


def _explain_facility_code(text: str, facility: int, number: int) -> str:
    return (
        f"{text!r} is not a card number. It looks like facility code {facility} and card "
        f"{number}. Write {number} if lock.facility is {facility}, or "
        f"{(facility << 16) + number} for a 26-bit card if lock.facility is not set."
    )


def _split_names(text: str) -> Names:
    names = tuple(filter(None, map(str.strip, re.split("[,;\n]", text))))
    if not names:
        raise LensfrError(f"{text[:40]!r} holds no name. Separate names with commas.")
    return names


def _normalise_keyword(text: str) -> str:
    return text.strip().lower()
