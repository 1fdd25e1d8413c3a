"""Weekly schedules in local time, such as "Mon-Fri 08:00-18:00; Sat 22:00-02:00"."""

import re
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import groupby

from lensfr.errors import GalleryError

_DAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MINUTES_PER_DAY = 24 * 60
_MINUTES_PER_WEEK = 7 * _MINUTES_PER_DAY
_MAX_TEXT_LENGTH = 2000

# Applied in this order, to reduce what people type to one notation.
_NORMALISATIONS = (
    (r"\b24 ?[/x×] ?7\b", "daily"),
    (r"\b(?:every ?day|all week)\b", "daily"),
    (r"\bdaily\b", "mon-sun"),
    (r"\bweekdays?\b", "mon-fri"),
    (r"\bweekends?\b", "sat-sun"),
    (r"\ball day\b", "00:00-24:00"),
    (r"\b(?:12 ?)?(?:noon|midday)\b", "12pm"),
    (r"\b(?:12 ?)?midnight\b", "12am"),
    (r"(?<=[0-9 ])([ap])\.m\.?", r"\1m"),
    (r" ?(?:[-–—]| (?:to|through|thru|until) ) ?", "-"),
    (r" ?[&+/] ?|,? and ", ", "),
)
_TIME = r"([0-9]{1,2})(?:[:.h]?([0-9]{2}))? ?([ap]m)?"
_PERIOD = re.compile(rf"([a-z, -]*?)[ :,]*{_TIME}-{_TIME}[ ,;]*")
_TIMES_THEN_DAYS = re.compile(
    r"(?P<times>[0-9][0-9:.hapm, -]*[0-9m]),? (?:on )?(?P<days>[a-z][a-z, -]*)"
)
_DAYS_ONLY = re.compile(r"[a-z][a-z, -]*")

Period = tuple[tuple[int, ...], int, int]  # weekdays (Monday is 0), start minute, end minute


@dataclass(frozen=True)
class Hours:
    """A weekly schedule. A period that ends before it starts runs past midnight."""

    periods: tuple[Period, ...]

    @classmethod
    def parse(cls, text: str, typed: bool = True) -> "Hours":
        """Return the schedule that `text` describes. Days without any times mean whole days.

        If a person has `typed` the text, times that may mean the afternoon are refused.
        """
        try:
            if len(text) > _MAX_TEXT_LENGTH:
                raise ValueError(f"the limit is {_MAX_TEXT_LENGTH} characters")
            return cls(_parse_periods(_normalise_text(text), typed))
        except ValueError as error:
            raise GalleryError(
                f"Cannot read the hours {text[:60]!r} ({error}). "
                'Write them like "Mon-Fri 08:00-18:00; Sat,Sun 22:00-02:00".'
            ) from error

    def covers(self, moment: datetime) -> bool:
        """Return whether the local time `moment` lies in one of the periods."""
        minute_of_week = moment.weekday() * _MINUTES_PER_DAY + moment.hour * 60 + moment.minute
        return bool(self._minute_mask >> minute_of_week & 1)

    def is_within(self, other: "Hours") -> bool:
        """Return whether `other` covers every minute that this schedule covers."""
        return not self._minute_mask & ~other._minute_mask

    def describe(self, ranges: bool = True) -> str:
        """Return the schedule as text. With `ranges`, consecutive days are written as "Mon-Fri"."""
        return "; ".join(
            f"{_format_days(days, ranges)} {_format_minute(start)}-{_format_minute(end)}"
            for days, start, end in self.periods
        )

    def __str__(self) -> str:
        return self.describe()

    @cached_property
    def _minute_mask(self) -> int:
        """An integer whose bit n is set if minute n of the week is covered."""
        mask = 0
        for days, start, end in self.periods:
            duration = (end - start) % _MINUTES_PER_DAY or _MINUTES_PER_DAY
            for day in days:
                mask |= ((1 << duration) - 1) << (day * _MINUTES_PER_DAY + start)
        mask |= mask >> _MINUTES_PER_WEEK  # Sunday night runs into Monday
        return mask & ((1 << _MINUTES_PER_WEEK) - 1)


def _format_minute(minute: int) -> str:
    return f"{minute // 60:02}:{minute % 60:02}"


def _format_days(days: tuple[int, ...], ranges: bool) -> str:
    parts = []
    for _, consecutive_days in groupby(enumerate(days), lambda pair: pair[1] - pair[0]):
        names = [_DAY_NAMES[day][:3].title() for _, day in consecutive_days]
        parts += [f"{names[0]}-{names[-1]}"] if ranges and len(names) > 2 else names
    return ",".join(parts)


def _normalise_text(text: str) -> str:
    """Return `text` in the notation that `_PERIOD` matches."""
    text = " ".join(text.lower().split())
    for pattern, replacement in _NORMALISATIONS:
        text = re.sub(pattern, replacement, text)
    if _DAYS_ONLY.fullmatch(text):
        return f"{text} 00:00-24:00"
    return ";".join(map(_move_days_first, text.split(";")))


def _move_days_first(text: str) -> str:
    """Return "8am-6pm mon-fri" or "8-12 mon, 13-17 tue" with each period's days at its front."""
    if not re.match(" ?[0-9]", text):
        return text
    for pieces in ([text], re.split(r"(?<=[a-z]),(?= ?[0-9])", text)):
        matches = [_TIMES_THEN_DAYS.fullmatch(piece.strip()) for piece in pieces]
        if all(match and match["days"] not in ("am", "pm") for match in matches):
            return ";".join(f"{match['days']} {match['times']}" for match in matches if match)
    return text


def _parse_periods(text: str, typed: bool) -> tuple[Period, ...]:
    periods: list[Period] = []
    position = 0
    days = tuple(range(7))  # a period without days has those of the period before it
    while position < len(text) or not periods:
        match = _PERIOD.match(text, position)
        if not match:
            raise ValueError("no days and times")
        if match[1].strip():
            days = _parse_days(match[1])
        periods.append((days, *_parse_time_range(match, typed)))
        position = match.end()
    return tuple(periods)


def _parse_time_range(match: re.Match[str], typed: bool) -> tuple[int, int]:
    """Return the start and end minute of a match of `_PERIOD`."""
    start_hour, start_minutes, start_meridiem = match.group(2, 3, 4)
    end_hour, end_minutes, end_meridiem = match.group(5, 6, 7)
    if end_meridiem and not start_meridiem:
        start_meridiem = _infer_start_meridiem(int(start_hour), int(end_hour), end_meridiem)
    if bool(start_meridiem) != bool(end_meridiem):
        raise ValueError("give am or pm for both times")
    start = _compute_minute(start_hour, start_minutes, start_meridiem)
    end = _compute_minute(end_hour, end_minutes, end_meridiem)
    if start in (end, _MINUTES_PER_DAY):
        raise ValueError("an empty period")
    if typed and not end_meridiem and _may_mean_afternoon(start_hour, end_hour, start, end):
        raise ValueError("that may mean the afternoon: use the 24-hour clock, or am and pm")
    return start, end


def _infer_start_meridiem(start_hour: int, end_hour: int, end_meridiem: str) -> str | None:
    """Return "am" for "9-5pm" and "pm" for "10-2am", or None if both are plausible ("6-10pm")."""
    if start_hour == 12 and end_meridiem == "pm":
        return "pm"
    if end_hour % 12 < start_hour < 12:
        return "am" if end_meridiem == "pm" else "pm"
    return None


def _may_mean_afternoon(start_hour: str, end_hour: str, start: int, end: int) -> bool:
    """Return whether times without am or pm may be on the 12-hour clock, as "9-5" and "1-5" are.

    `start_hour` and `end_hour` are the hours as typed, and `start` and `end` are minutes.
    """
    if end > start:
        is_zero_padded = start_hour.startswith("0") or end_hour.startswith("0")
        return not is_zero_padded and start < 7 * 60 and end < 13 * 60
    # As in "09:00-05:00", which may mean 09:00-17:00.
    is_office_day = 60 <= start < min(13 * 60, end + 12 * 60) and end >= 4 * 60
    is_24_hour_clock = end_hour.startswith("0") or (start >= 13 * 60 and end >= 10 * 60)
    return is_office_day or not is_24_hour_clock


def _parse_days(text: str) -> tuple[int, ...]:
    days: set[int] = set()
    for day_range in text.replace(",", " ").split():
        first_name, _, last_name = day_range.partition("-")
        first_day = _parse_day_name(first_name)
        last_day = _parse_day_name(last_name or first_name)
        day_count = (last_day - first_day) % 7 + 1
        days |= {(first_day + offset) % 7 for offset in range(day_count)}
    if not days:
        raise ValueError("no days")
    return tuple(sorted(days))


def _parse_day_name(word: str) -> int:
    """Return the weekday of which `word` is the name, the plural or a unique prefix."""
    days = [day for day, name in enumerate(_DAY_NAMES) if f"{name}s".startswith(word)]
    if len(days) != 1:
        raise ValueError(f"{word!r} is not a day")
    return days[0]


def _compute_minute(hour_text: str, minutes_text: str | None, meridiem: str | None) -> int:
    """Return the minute of the day, from 0 to 1440."""
    hour = int(hour_text)
    minutes = int(minutes_text or 0)
    if meridiem:
        if not 1 <= hour <= 12:
            raise ValueError(f"{hour}{meridiem} is not a time")
        hour = hour % 12 + (12 if meridiem == "pm" else 0)
    if minutes > 59 or hour * 60 + minutes > _MINUTES_PER_DAY:
        raise ValueError(f"{hour}:{minutes:02} is not a time")
    return hour * 60 + minutes
