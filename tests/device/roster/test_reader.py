"""Parsing roster files, without a gallery."""

from datetime import date

import pytest

from lensfr.device.roster.columns import ColumnOptions
from lensfr.device.roster.reader import read_roster

CLEAN_ENTRIES = [
    ("Zoë O'Brien", {"card": 12345, "expires": date(2027, 12, 31)}),
    ("Grace Hopper", {"expires": date(2028, 2, 1)}),
]


def read_entries(tmp_path, text, encoding="utf-8"):
    (path := tmp_path / "people.csv").write_bytes(text.encode(encoding))
    roster = read_roster(path, ColumnOptions(ignore_others=True))
    return [(entry.name, entry.error or entry.access) for entry in roster.entries]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("name,card,expires\nZoë O'Brien,12345,2027-12-31\nGrace Hopper,,2028-02-01", "utf-8"),
        (
            "Staff, 2027;;\r\n;;\r\nName;Card No.;Valid until\r\nZoë O'Brien;12.345;31.12.2027\r\n"
            ";;\r\nGrace Hopper;;01.02.2028\r\n",
            "cp1252",
        ),
        (
            "Expiry Date\tFirst name\tSurname\tBADGE\n12/31/2027 0:00\tZoë\tO'Brien\t012345\n"
            "2/1/2028\tGrace\tHopper",
            "utf-16",
        ),
        (
            'sep=,\n"Full Name", Team, Card, Expires,\n'
            '" Zoë  O\'Brien", "A, B", 12345.0, 31 Dec 2027,\n'
            'Grace Hopper, , , "February 1, 2028",\n\n',
            "utf-8-sig",
        ),
    ],
    ids=["clean", "German", "American", "typed"],
)
def test_read_roster_as_spreadsheets_save_it_gives_the_clean_entries(tmp_path, text, encoding):
    assert read_entries(tmp_path, text, encoding) == CLEAN_ENTRIES


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("Ada,1,01/02/2028", "Row 2: '01/02/2028' could mean more than one day"),
        ("Ada,1,46387", "not a date"),
        ("Ada,1.23E+9,", "not a card number"),
        ("Ada,12.000,", "not a card number"),
        ("Lovelace, Ada,1,2028-01-01", "more cells"),
        (",1,", "name is empty"),
    ],
)
def test_read_roster_with_invalid_row_names_the_cause(tmp_path, rows, message):
    assert message in read_entries(tmp_path, f"name,card,expires\n{rows}")[0][1]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("name,active,From\nAda,No,2020-01-31", {"starts": date(2020, 1, 31), "enabled": False}),
        ("Full name,First name,Status\nAda,Ada,active", {"enabled": True}),
        ("name,status\nAda,pending", "Write yes or no"),
        ("name,Start date\nAda,2999-01-31", {"starts": date(2999, 1, 31)}),
        ("name,status\nAda,No.", {"enabled": False}),
        ("name,staff no\nAda,1.001E+03", "not a staff number"),
        ("name,hours\nAda,never", "disable"),
    ],
)
def test_read_roster_with_restricting_cell_keeps_the_restriction(tmp_path, text, expected):
    ((name, outcome),) = read_entries(tmp_path, text)
    assert name == "Ada"
    assert outcome == expected if isinstance(expected, dict) else expected in outcome
