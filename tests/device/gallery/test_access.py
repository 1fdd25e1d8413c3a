from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lensfr.device.gallery.access import Access
from lensfr.device.gallery.parsing import parse_datetime
from lensfr.device.gallery.schedule import Hours
from lensfr.errors import LensfrError

BERLIN = ZoneInfo("Europe/Berlin")
MONDAY = datetime(2027, 1, 4, tzinfo=UTC)


@pytest.mark.parametrize(
    "text",
    [
        "Mon-Fri 08:00-18:00",
        "monday to friday 8-18",
        " MON – FRI: 8.00 – 18.00; ",
        "weekdays 8am-6pm",
        "8am-6pm weekdays",
        "8:00 to 18:00, Monday to Friday",
        "8 am - 6 pm on weekdays",
        "Mon, Tues, Wed-Fri 08:00-18:00",
    ],
)
def test_parse_hours_common_formats_are_normalised(text):
    assert str(Hours.parse(text)) == "Mon-Fri 08:00-18:00"


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Mon 9-5",
        "Mon 9:00-5:00",
        "Mon 1-5pm",
        "Mon 1pm-5",
        "Mon 12:30-5:30",
        "Mon 12-11",
        "Mon 09:00-05:30",
        "Mon 8-12, 1-5",
        "Mon 1:00-5:00",
        "S 8-9",
        "Mon 8-8",
        "Mon 8-25",
        "Mon 8:61-9",
        "Mon 8-9 Tue",
    ],
)
def test_parse_hours_ambiguous_or_invalid_text_raises(text):
    with pytest.raises(LensfrError, match="Write them like"):
        Hours.parse(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("8-12 Mon, 13-17 Tue, Wed", "Mon 08:00-12:00; Tue,Wed 13:00-17:00"),
        (
            "8-12, 13-17 weekends; Mon 9-17",
            "Sat,Sun 08:00-12:00; Sat,Sun 13:00-17:00; Mon 09:00-17:00",
        ),
        ("8 am - 6 pm", "Mon-Sun 08:00-18:00"),
        ("8am-6pm every day", "Mon-Sun 08:00-18:00"),
        ("Mon-Wed,Fri,Sat 8-9", "Mon-Wed,Fri,Sat 08:00-09:00"),
    ],
)
def test_parse_hours_days_after_times_format_as_ranges(text, expected):
    assert str(Hours.parse(text)) == expected


def test_people_hours_early_or_long_period_is_accepted(enrolled_cli):
    for text, expected in (
        ("1am-5am", "01:00-05:00"),
        ("6-14", "06:00-14:00"),
        ("12pm-10am", "12:00-10:00"),
    ):
        enrolled_cli.run("people", "hours", "Ada", f"Mon {text}")
        assert enrolled_cli.json("people", "list")[0]["hours"] == f"Mon {expected}"
    assert "disable" in enrolled_cli.run_expecting_failure("people", "hours", "Ada", "never")


@given(st.integers(0, 6), st.integers(0, 1439), st.integers(1, 1439), st.integers(0, 10079))
def test_hours_any_period_covers_exactly_its_minutes(day, start, length, minute):
    start_time = MONDAY + timedelta(day, minutes=start)
    hours = Hours.parse(f"{start_time:%a %I:%M%p}-{start_time + timedelta(minutes=length):%I:%M%p}")
    assert hours.covers(start_time + timedelta(minutes=minute)) == (minute < length)
    assert Hours.parse(str(hours), typed=False) == hours


@pytest.mark.parametrize(("night", "expected_hour_count"), [("2027-03-27", 7), ("2027-10-30", 9)])
def test_access_night_shift_across_dst_follows_local_time(night, expected_hour_count):
    access = Access(hours=Hours.parse("Sat 22:00-06:00"))
    noon = datetime.fromisoformat(f"{night}T12Z")
    local_times = [(noon + timedelta(hours=hour)).astimezone(BERLIN) for hour in range(24)]
    admitted = [local_time.hour for local_time in local_times if access.refusal(local_time) is None]
    assert (len(admitted), admitted[0], admitted[-1]) == (expected_hour_count, 22, 5)


def test_access_expiry_date_ends_at_midnight():
    access = Access(expires=date(2027, 6, 30))
    midnight = datetime(2027, 7, 1, tzinfo=BERLIN)
    assert access.refusal(midnight - timedelta(seconds=1)) is None
    assert access.refusal(midnight) == "expired"


def test_access_untrusted_clock_denies_only_time_limited_people():
    assert Access().refusal(None) is None
    assert Access(expires=date.max).refusal(None) == "clock_not_synchronised"
    assert Access(hours=Hours.parse("00:00-24:00")).refusal(None) == "clock_not_synchronised"


@pytest.mark.parametrize(
    "text", ["2027-03-14", "2027/3/14", "14.03.2027", "3/14/2027", "14 March 2027", "Mar 14, 2027"]
)
def test_parse_datetime_common_formats_give_same_date(text):
    assert parse_datetime(text).date() == date(2027, 3, 14)


@pytest.mark.parametrize(
    "text",
    [
        "01/02/2027",
        "March 2027",
        "14 March",
        "14/15/16",
        "2027-02-30",
        "0001-01-01",
        "9999-12-31",
        "",
    ],
)
def test_parse_datetime_ambiguous_or_invalid_text_raises(text):
    with pytest.raises(LensfrError, match="2027-12-31"):
        parse_datetime(text)
