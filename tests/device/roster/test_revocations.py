"""An import gives no access back unless that is confirmed, and loses no revocation."""

import tempfile
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lensfr
from lensfr.device.gallery.repository import GalleryRepository
from tests.support.roster import ANY_TIME, make_workbook, read_access

MANUAL_REVOCATIONS = [
    (("disable", "Ada"), "status", "Active"),
    (("expire", "Ada", "2020-01-31"), "expires", "2999-12-31"),
    (("expire", "Ada", "2020-01-31"), "expires", "9999-12-31"),
    (("start", "Ada", "2999-01-31"), "hire date", "1965-03-01"),
    (("hours", "Ada", "Mon 9-12"), "hours", "none"),
    (("hours", "Ada", "Mon 9-12"), "hours", "Tue 9-12"),
    (("card", "Ada", "none"), "card", "7"),
    (("groups", "Ada", "Day"), "groups", '"Day, Lab"'),
]


@pytest.mark.parametrize(("command", "heading", "cell"), MANUAL_REVOCATIONS)
def test_import_repeated_after_manual_revocation_needs_confirmation(
    staff, import_roster, command, heading, cell
):
    staff.run("groups", "add", "Day")
    staff.run("groups", "add", "Lab")
    roster = f"name,{heading}\nAda,{cell}\nBob,"
    import_roster(roster)
    imported_access = read_access(staff)
    staff.run("people", *command)
    revoked_access = read_access(staff)

    assert '--confirm "Ada"' in import_roster(roster, ok=False)
    assert "Nothing was confirmed" in import_roster(roster, "--confirm", "Cy", ok=False)
    import_roster(roster, "--confirm", "Bob", ok=False)
    assert read_access(staff) == revoked_access != imported_access

    import_roster(roster, "--confirm", "ada")
    assert read_access(staff) == imported_access
    event = staff.json("events")[-1]
    assert (event["event"], event["name"]) == ("change_confirmed", "Ada")
    assert "undoes a revocation" in event["reason"]
    import_roster(roster)


def test_import_with_one_withheld_field_applies_the_others(staff, import_roster, tmp_path):
    staff.run("people", "disable", "Ada")
    import_roster("name,status,card\nAda,Active,7", ok=False)
    assert read_access(staff)[0] == "disabled, card 7"
    (record,) = staff.json("people", "import", tmp_path / "list.csv", ok=False)
    assert record["unconfirmed"] == ["Ada: enabled no -> yes (undoes a revocation)"]


def test_import_after_revocation_by_import_readmits(staff, import_roster):
    import_roster("name,status,expires\nAda,Suspended,2020-01-31")
    import_roster("name,status,expires\nAda,Active,9999-12-31")
    assert read_access(staff)[0] == ANY_TIME


@pytest.mark.parametrize("placeholder", ["N/A", "n/a", "NULL"])
def test_import_of_placeholder_changes_nothing(staff, import_roster, placeholder):
    staff.run("groups", "add", "Lab")
    headings = "name,starts,expires,hours,card,group,status"
    import_roster(f"{headings}\nAda,2998-01-31,2999-01-31,Mon 9-12,7,Lab,no")
    expected = read_access(staff)
    import_roster(f"{headings}\nAda" + f",{placeholder}" * 6)
    assert read_access(staff) == expected


@pytest.mark.parametrize("heading", ["Status", "Disabled"])
@pytest.mark.parametrize(
    "status",
    [
        "Terminated",
        "SUSPENDED",
        "Leaver",
        "Resigned",
        "Ex-employee",
        "Left - voluntary",
        "Not active",
        "Removed",
        "Not enabled",
    ],
)
def test_import_of_leaver_status_disables(staff, import_roster, heading, status):
    import_roster(f"name,{heading}\nAda,{status}")
    assert read_access(staff) == ["disabled", ANY_TIME, ANY_TIME]


@pytest.mark.parametrize("status", ["Pending", "Not terminated", "T"])
def test_import_of_unknown_status_reports_it_and_only_narrows(staff, import_roster, status):
    import_roster("name,status,expires\nAda,no,2999-01-31")
    roster = f"name,status,expires,hours\nAda,{status},none,Mon 9-12"
    assert repr(status) in import_roster(roster, ok=False)
    assert read_access(staff)[0] == "disabled, until 2999-01-31, Mon 09:00-12:00"


def test_import_with_unknown_groups_names_each_and_still_revokes(staff, import_roster):
    roster = "name,status,group,card\nAda,Terminated,Night,\nBob,Active,Roof,7\nCy,Left,,"
    error = import_roster(roster, ok=False)
    assert "no group 'Night'" in error
    assert "no group 'Roof'" in error
    assert read_access(staff) == ["disabled", ANY_TIME, "disabled"]


@pytest.mark.parametrize("spelling", ["Zoe O'Brien", "Zoë O\u2019Brien", '"OBrien, Zoe"'])
def test_import_of_near_match_names_it_and_only_narrows(staff, import_roster, spelling):
    staff.run("people", "rename", "Ada", "Zoë O'Brien")
    error = import_roster(f"name,status,card\n{spelling},Leaver,7", ok=False)
    assert "Did you mean Zoë O'Brien?" in error
    assert read_access(staff)[-1] == "disabled"


def test_import_of_misspelt_name_suggests_one_and_changes_nothing(staff, import_roster):
    assert "Did you mean Ada?" in import_roster("name,status\nAdda,Leaver", ok=False)
    assert read_access(staff) == [ANY_TIME] * 3


def test_import_of_returning_leaver_without_end_reports_the_old_end(staff, import_roster):
    import_roster("name,status,expires\nAda,Left,2020-01-31\nBob,,2020-01-31")
    roster = "name,status,starts,expires\nAda,Active,2021-03-01,"
    for _ in range(2):
        assert "ends on 2020-01-31" in import_roster(roster, ok=False)
    assert "ended on 2020-01-31" in import_roster("name,status\nBob,Active")
    import_roster(f"{roster}none")
    assert read_access(staff)[0] == ANY_TIME


def test_import_of_start_that_is_pending_in_another_zone_keeps_it(staff, import_roster):
    start = datetime.now(UTC).astimezone() - timedelta(hours=1)
    import_roster(f"name,starts\nAda,{start:%Y-%m-%d %H:%M}")
    assert read_access(staff)[0].startswith(f"from {start:%Y-%m-%d}")


@pytest.mark.parametrize(
    ("first_end", "second_end", "expected"),
    [
        ("2999-03-02 00:00", "", "until 2999-03-02 00:00"),
        ("2999-03-02 12am", "", "until 2999-03-02 00:00"),
        ("2999-03-02 00:00:00", "2999-03-02 17:30:00", "until 2999-03-02 00:00"),
        ("2999-03-02 00:00:00", "2999-04-05 00:00:00", "until 2999-03-02"),
        ("2999-03-02 03:30 UTC", "", "until 2999-03-02 03:30+00:00"),
    ],
)
def test_import_of_end_with_time_adds_no_day(staff, import_roster, first_end, second_end, expected):
    import_roster(f"name,expires\nAda,{first_end}\nBob,{second_end}")
    assert read_access(staff)[0] == expected


def test_import_of_workbook_reads_midnight_as_the_cell_shows_it(staff, import_roster):
    midnight = datetime.fromisoformat("2999-03-02")
    workbook = make_workbook(["name", "expires"], ["Ada", midnight], ["Bob", midnight])
    workbook.active["B2"].number_format = "m/d/yy h:mm"
    workbook.active["B3"].number_format = "dd/mm/yyyy"
    import_roster(workbook)
    assert read_access(staff)[:2] == ["until 2999-03-02 00:00", "until 2999-03-02"]


CELLS = {
    "staff number": ["", "1", "01", "2", "3"],
    "status": ["", "Active", "Terminated", "Pending", "N/A"],
    "starts": ["", "2001-01-31", "2998-01-31", "none", "soon"],
    "expires": ["", "2020-01-31", "2999-01-31", "9999-12-31", "none", "N/A", "soon"],
    "hours": ["", "always", "Mon 9-12", "weekdays", "9-5"],
    "card": ["", "7", "8", "none", "lost"],
}
ROWS = st.tuples(
    st.sampled_from(["Ada Byron", "Bob Smith", "Ada King", "Carol Newhire", ""]),
    *map(st.sampled_from, CELLS.values()),
)
MANUAL_CHANGES = [
    {"enabled": False},
    {"expires": date(2020, 1, 31)},
    {"starts": date(2998, 1, 31)},
    {"hours": lensfr.Hours.parse("Tue 9-12")},
]
PROBE_TIMES = [
    datetime(year, 6, day, 10, tzinfo=UTC).astimezone()
    for year in (2030, 2998, 3000)
    for day in range(1, 8)
]


@settings(max_examples=60)
@given(
    st.sampled_from(MANUAL_CHANGES),
    st.lists(st.lists(ROWS, min_size=1, max_size=3), min_size=1, max_size=3),
    st.booleans(),
)
def test_import_of_any_rows_keeps_manual_revocation_and_applies_leavers(
    manual_change, rosters, disable_missing
):
    with tempfile.TemporaryDirectory() as directory, lensfr.Installation(directory) as door:
        with GalleryRepository(Path(directory, "gallery.db")) as people:
            ada_uid, bob_uid = (people.add_person(name).uid for name in ("Ada Byron", "Bob Smith"))
        door.people.set_staff_number("Ada Byron", 1)
        door.people.set_staff_number("Bob Smith", 2)
        revoked_access = door.people.change("Ada Byron", **manual_change).access
        path = Path(directory, "roster.csv")
        for rows in rosters:
            path.write_text("\n".join(map(",".join, [("name", *CELLS), *rows])))
            if not any(map(any, rows)):
                continue
            door.people.import_from(roster=path, disable_missing=disable_missing)

            ada = door.people.with_id(ada_uid)
            bob = door.people.with_id(bob_uid)
            for moment in PROBE_TIMES:
                assert ada.access.refusal(moment) or not revoked_access.refusal(moment)
            assert ada.name.startswith("Ada")
            assert bob.name.startswith("Bob")
            if any(row[1:3] == ("2", "Terminated") for row in rows):
                assert not bob.access.enabled
