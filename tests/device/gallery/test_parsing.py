"""Schedules, starts, ends and card numbers as people type them."""

from datetime import date

import pytest

from lensfr.device.gallery.access import format_time_limit
from lensfr.device.gallery.parsing import (
    parse_card,
    parse_expiry,
    parse_hours,
    parse_staff_number,
    parse_start,
)
from lensfr.errors import LensfrError


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("10:00-02:00", "Mon-Sun 10:00-02:00"),
        ("9-5pm", "Mon-Sun 09:00-17:00"),
        ("Fri 10-2am", "Fri 22:00-02:00"),
        ("weekdays", "Mon-Fri 00:00-24:00"),
        ("Mon and Wed 9am-5pm", "Mon,Wed 09:00-17:00"),
        ("Mondays & Fridays 9 a.m. to noon", "Mon,Fri 09:00-12:00"),
        ("Mon-Fri 0800-1800", "Mon-Fri 08:00-18:00"),
        ("Mon 8-12 and 13-17", "Mon 08:00-12:00; Mon 13:00-17:00"),
        ("Sat all day; Sun 6pm-midnight", "Sat 00:00-24:00; Sun 18:00-00:00"),
        ("24/7", "None"),
    ],
)
def test_parse_hours_in_common_notation_gives_the_schedule(text, expected):
    assert str(parse_hours(text)) == expected


@pytest.mark.parametrize("text", ["none", "-", "never", "n/a", "6-10pm", "0900-0500", "10-2"])
def test_parse_hours_of_ambiguous_text_raises(text):
    with pytest.raises(LensfrError, match=r"always|Write them like"):
        parse_hours(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2027-03-02 00:00", "2027-03-02 00:00"),
        ("2 March 2027 12am", "2027-03-02 00:00"),
        ("2027-03-02 23:59", "2027-03-02"),
        ("2027-03-02 24:00", "2027-03-02"),
        ("2027-03-02 03:30 UTC", "2027-03-02 03:30+00:00"),
        ("2027-03-02T00:00:00Z", "2027-03-02 00:00+00:00"),
        ("2027-03-02 23:59+13:00", "2027-03-02 23:59+13:00"),
        ("2027-03-02 09:00 UTC+3", "2027-03-02 09:00+03:00"),
        ("31-Dec-27", "2027-12-31"),
        ("02 Mar 27 17:30", "2027-03-02 17:30"),
        ("20270302", "2027-03-02"),
        ("9999-12-31", None),
        ("31/12/9999 23:59:59", None),
    ],
)
def test_parse_expiry_in_common_notation_keeps_time_and_zone(text, expected):
    assert format_time_limit(parse_expiry(text)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("020327", "four digits"),
        ("271231", "four digits"),
        ("31/12/27", "four digits"),
        ("31 Dec 12:30", "four digits"),
        ("2027-03-02 09:00 NZDT", "time zone"),
        ("1900-01-01", "out of range"),
        ("N/A", "not a date"),
    ],
)
def test_parse_expiry_of_ambiguous_text_names_the_cause(text, message):
    with pytest.raises(LensfrError, match=message):
        parse_expiry(text)


def test_parse_start_before_1971_gives_the_date():
    assert parse_start("1965-03-01") == date(1965, 3, 1)


def test_parse_start_at_midnight_in_a_zone_keeps_the_zone():
    assert format_time_limit(parse_start("2027-03-02 00:00 UTC")) == "2027-03-02 00:00+00:00"


@pytest.mark.parametrize("text", ["077,30211", "77:30211", "077 30211"])
def test_parse_card_with_facility_code_explains_both_numbers(text):
    with pytest.raises(LensfrError, match=r"Write 30211 if lock\.facility is 77, or 5076483 "):
        parse_card(text)


@pytest.mark.parametrize("text", ["1001", "'1001", "1001.0", "1,001", "1\u00a0001"])
def test_parse_staff_number_as_spreadsheets_format_it_gives_the_digits(text):
    assert parse_staff_number(text) == "1001"
