"""Parses the end times and schedules that users type in door commands."""

import re
from datetime import datetime, timedelta

from lensfr.device.gallery.parsing import parse_datetime
from lensfr.device.gallery.schedule import Hours
from lensfr.errors import LensfrError

_DURATION = re.compile(
    r"(?:(?P<hours>[0-9]{1,3}(?:[.,][0-9]{1,2})?) ?h(?:ours?|rs?)? ?)?"
    r"(?:(?P<minutes>[0-9]{1,4}) ?m(?:in(?:ute)?s?)? ?)?"
    r"(?:(?P<seconds>[0-9]{1,4}) ?s(?:ec(?:ond)?s?)?)?"
)
_TIME_OF_DAY = re.compile(r"([0-9]{1,2})(?:[:.]([0-9]{2}))? ?([ap]m)?")
_FORMAT_HINT = 'Write it like 17:30, 5pm, 45m, 2h or "2027-12-31 17:30".'


def parse_unlocked_hours(text: str) -> Hours | None:
    """Return the unlock schedule, or None if `text` says that there is none."""
    return None if text.strip().lower() in ("", "never", "none", "off") else Hours.parse(text)


def parse_until(text: str) -> datetime:
    """Return the aware end time for a duration, a time today, or a date with a time."""
    normalised = " ".join(text[:100].lower().split())
    now = datetime.now().astimezone()
    if re.fullmatch("(1[3-9]|2[0-3]) ?h", normalised):  # "17h" is a time of day in many locales
        hour = normalised[:2]
        raise LensfrError(f'{text!r} could mean {hour}:00 or "{hour} hours". Write one of those.')
    if normalised and (duration := _DURATION.fullmatch(normalised)):
        amounts = {
            unit: float(amount.replace(",", "."))
            for unit, amount in duration.groupdict("0").items()
        }
        return (now + timedelta(**amounts)).astimezone()
    # A past time of day does not roll over to tomorrow: a typo would unlock the door all night.
    if (time := _TIME_OF_DAY.fullmatch(normalised)) and (time[2] or time[3]):
        normalised = f"{now:%Y-%m-%d} {time[1]}:{time[2] or '00'} {time[3] or ''}"
    elif not re.search("[0-9]:[0-9]|[ap]m", normalised):
        raise LensfrError(f"{text[:40]!r} gives no time of day or duration. {_FORMAT_HINT}")
    try:
        return parse_datetime(normalised.upper()).astimezone()
    except LensfrError as error:
        raise LensfrError(f"{text[:40]!r} is not one clear time. {_FORMAT_HINT}") from error
