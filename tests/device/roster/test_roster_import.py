"""Rosters without photos, applied to Ada, Bob and Cy."""

import subprocess
import sys
import zipfile
from datetime import date, datetime

import pytest
from openpyxl.styles import Font

import lensfr
from tests.support.roster import ANY_TIME, WEEKDAYS, make_workbook, read_access


def rewrite_archive(path, old, new):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content.replace(old, new))
    return path


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("name,disabled\nAda,no\nBob,yes\nCy,", [], [ANY_TIME, "disabled", ANY_TIME]),
        (
            "name,days,hours\nAda,Sat/Sun,08:00-18:00\nBob,Mon-Fri,9am-1pm\nCy,Sun,",
            [],
            ["Sat,Sun 08:00-18:00", f"{WEEKDAYS} 09:00-13:00", "Sun 00:00-24:00"],
        ),
        (
            "name,expires,Left on\nAda,2027-12-31,none\nBob,2027-12-31,2026-01-31\nCy,,2026-01-31",
            ["--column", "left on=expires"],
            ["until 2027-12-31", "until 2026-01-31", "until 2026-01-31"],
        ),
        (
            "Wer;Schicht;Team\nAda;Sat 9-13;A",
            ["--column", "Wer=name", "--column", "Schicht=hours", "--ignore-column", "Team"],
            ["Sat 09:00-13:00", ANY_TIME, ANY_TIME],
        ),
        (
            "name,active,Gone\nAda,yes,no\nBob,yes,yes\nCy,no,no",
            ["--column", "Gone=disabled"],
            [ANY_TIME, "disabled", "disabled"],
        ),
        ("name,,x\nAda,yes,1", ["--column", "B=disabled", "--ignore-other-columns"], ["disabled"]),
        ("name,Active (Y/N),notes,expires\nAda,N,,", [], ["disabled"]),
        ("Name:,Staff\n\nname,enabled\nAda,no\nname,enabled\nBob,no", [], ["disabled", "disabled"]),
        ('name,enabled,x\nAda,no,"a, b\nc, d"', ["--ignore-column", "x"], ["disabled"]),
    ],
)
def test_import_of_each_column_role_sets_its_rule(staff, import_roster, text, options, expected):
    import_roster(text, *options)
    assert read_access(staff)[: len(expected)] == expected


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("name,enabled,notes\nAda,no,\nBob,yes,left", [], "'notes' (C), with 'left' in row 3"),
        ("name,Status (blocked?)\nAda,yes", [], "--ignore-other-columns"),
        ("name,не active\nAda,yes", [], "--column"),
        ("name,enabled\nAda,no\nBob,yes,left", [], "more cells than headings"),
        ("name,until,expires\nAda,none,2020-01-31", ["--ignore-other-columns"], "for one thing"),
        ("name,active,blocked\nAda,yes,yes", ["--ignore-other-columns"], "for one thing"),
        ("name,hours,x\nAda,9-17,9-13", ["--column", "x=hours"], "for one thing"),
        ("name,x\nAda,no", ["--column", "y=enabled", "--ignore-other-columns"], "no column 'y'"),
        ("name,x\nAda,no", ["--column", "x=allowed"], "not a role"),
        ('name,enabled,x\nAda,no,\nBob,no,"a\nCy,no,', ["--ignore-other-columns"], "on line 3"),
        ('name,enabled,x\nAda,no,"\nBob,no,"', ["--ignore-other-columns"], "looks like a row"),
        ('x,name,enabled\n",Ada,no\n",Bob,no', ["--ignore-other-columns"], "a row for 'Ada'"),
        ("Bob,no\nname,enabled\nAda,no", [], "above the headings"),
        ("name,enabled\nAda,no\n\nname,disabled\nBob,yes", [], "second table"),
        ("name,enabled\n", ["--disable-missing"], "nobody below"),
    ],
)
def test_import_with_ambiguous_structure_changes_nothing(
    staff, import_roster, text, options, message
):
    assert message in import_roster(text, *options, ok=False)
    assert read_access(staff) == [ANY_TIME] * 3
    assert staff.json("events") == []


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("days.csv", ["Sat 08:00-18:00", f"{WEEKDAYS} 08:00-18:00", "Sun 08:00-18:00"]),
        ("disabled.csv", [ANY_TIME, "disabled", "disabled"]),
        ("second-date.csv", None),
        ("shift.csv", None),
        ("unclosed-quote.csv", None),
    ],
)
def test_import_of_reference_rosters_grants_no_extra_access(staff, outside_data, file, expected):
    staff.run("people", "import", "--csv", outside_data / "data/faults" / file, ok=bool(expected))
    assert read_access(staff) == (expected or [ANY_TIME] * 3)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("Ada,no,soon,,", f"disabled, until 2030-01-31, {WEEKDAYS} 08:00-18:00"),
        ("Ada,yes,2020-01-31,Mon 9-12,lost", "until 2020-01-31, Mon 09:00-12:00"),
        ("Ada,pending,2040-01-31,always,", f"until 2030-01-31, {WEEKDAYS} 08:00-18:00"),
        (
            "Ada,no,,,\nADA,yes,none,Sun 22:00-02:00,",
            f"disabled, until 2030-01-31, {WEEKDAYS} 08:00-18:00",
        ),
        ("Ada,no,none,,7", f"disabled, until 2030-01-31, {WEEKDAYS} 08:00-18:00"),
    ],
)
def test_import_of_invalid_row_applies_only_narrowing_changes(staff, import_roster, rows, expected):
    import_roster("name,expires,hours,card\nAda,2030-01-31,Mon-Fri 08:00-18:00,\nBob,,,7")
    assert "Error: 'Ada'" in import_roster(f"name,enabled,expires,hours,card\n{rows}", ok=False)
    assert read_access(staff)[0] == expected


def test_import_of_start_stores_it_unless_long_past(staff, import_roster):
    import_roster("name,start\nAda,2999-01-31\nBob,2020-01-31\nCy,2999-01-31 09:00")
    assert read_access(staff) == ["from 2999-01-31", ANY_TIME, "from 2999-01-31 09:00"]


def test_import_by_staff_number_renames_to_a_related_name(staff, import_roster):
    import_roster("name,Employee ID\nAda,007\nBob,8")
    assert "was Ada" in import_roster("name,staff no,card\nAda King,7,5\nBob,8,")
    import_roster("Staff number,active\n8,no")
    assert [(record["name"], record["access"]) for record in staff.json("people", "list")] == [
        ("Ada King", "any time, card 5"),
        ("Bob", "disabled"),
        ("Cy", ANY_TIME),
    ]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("Bob,7,yes", "someone else"),
        ("Ada,9,yes", "has the staff number 7"),
        (",9,yes", "Nobody has"),
        ("Bob,,yes\nBOB,,yes", "name more than once"),
        ("Ada,,yes\nAugusta,7,yes", "more than one row"),
        ("Bob,9,yes\nCy,09,yes", "more than once"),
    ],
)
def test_import_with_conflicting_name_and_staff_number_admits_nobody(
    staff, import_roster, rows, message
):
    import_roster("name,staff number,active\nAda,7,no\nBob,,no\nCy,,no")
    before = staff.json("people", "list")
    assert message in import_roster(f"name,staff number,active\n{rows}", ok=False)
    assert staff.json("people", "list") == before


def test_import_with_unknown_group_or_door_sets_no_groups(staff, import_roster):
    staff.run("groups", "add", "Day", "--hours", "8-18")
    staff.run("groups", "add", "Lab")
    assert "no group 'Night'" in import_roster("name,group\nAda,day\nBob,Night", ok=False)
    assert "only in a site" in import_roster("name,group,doors\nAda,day,\nBob,,all", ok=False)
    assert read_access(staff) == [ANY_TIME] * 3
    import_roster('name,group\nAda,day\nBob,"lab; DAY"')
    assert read_access(staff) == ["in Day", "in Day and Lab", ANY_TIME]


def test_import_of_partial_rule_does_not_widen_it(staff, import_roster):
    import_roster("name,expires,hours\nAda,2030-01-31,Sat 9-13\nBob,,Mon 9-13")
    text = "name,expires,Left,days\nAda,,none,Sat\nBob,,,Sat"
    assert "Give both" in import_roster(text, "--column", "Left=expires", ok=False)
    assert read_access(staff)[:2] == ["until 2030-01-31, Sat 09:00-13:00", "Mon 09:00-13:00"]


def test_import_of_card_released_by_later_row_reassigns_it(staff, import_roster):
    import_roster("name,card\nBob,7")
    import_roster("name,card\nAda,7\nBob,none")
    assert read_access(staff)[:2] == ["any time, card 7", ANY_TIME]


def test_import_of_row_under_former_name_leaves_card_withdrawn(staff, tmp_path):
    (path := tmp_path / "cards.csv").write_text("name,card\nDi Prince,123")
    staff.run("people", "import", "--csv", path, "--without-photos")
    staff.run("people", "rename", "Di Prince", "Di Trevor")
    staff.run("people", "card", "Di Trevor", "none")
    error = staff.run_expecting_failure("people", "import", "--csv", path, "--without-photos")
    assert "former name of Di Trevor" in error
    assert [person["card"] for person in staff.json("people", "list", "di")] == [None]


def test_disable_missing_disables_only_people_without_a_row(staff, import_roster):
    assert "Not in the roster: Cy" in import_roster("name\nAda\nBob")
    preview = import_roster("name\nAda\nBob", "--disable-missing", "--dry-run")
    assert (read_access(staff), staff.json("events")) == ([ANY_TIME] * 3, [])
    assert import_roster("name\nAda\nBob", "--disable-missing") == preview
    assert [
        (record["event"], record["name"], record["reason"]) for record in staff.json("events")
    ] == [("access_changed", "Cy", "disabled")]


@pytest.mark.parametrize(
    "rows", ["Ada,\n,7", "Ada,\nB?b,", "Ada,\n#REF!,", "Ada,\nB\u200bob,", "Di,"]
)
def test_disable_missing_with_unreadable_name_disables_nobody(staff, import_roster, rows):
    assert "not disabled" in import_roster(f"name,card\n{rows}", "--disable-missing", ok=False)
    assert read_access(staff) == [ANY_TIME] * 3


def test_import_of_workbook_reads_typed_and_merged_cells(staff, import_roster):
    workbook = make_workbook(
        ["Staff"],
        ["Name", "Expires", "Card", "Active"],
        ["Ada", date(2028, 2, 1), 45678.0, True],
        ["Bob", None, None, False],
        ["Cy", datetime.fromisoformat("2029-03-04")],
    )
    workbook.active.merge_cells("B3:B4")
    workbook.create_sheet("Empty")
    import_roster(workbook)
    assert read_access(staff) == [
        "until 2028-02-01, card 45678",
        "disabled, until 2028-02-01",
        "until 2029-03-04",
    ]


def test_import_of_hidden_or_struck_row_only_narrows(staff, import_roster):
    import_roster("name,enabled\nAda,no\nBob,no")
    workbook = make_workbook(["name", "enabled"], ["Ada", "yes"], ["Bob", "yes"], ["Cy", "no"])
    workbook.active.row_dimensions[2].hidden = workbook.active.row_dimensions[4].hidden = True
    workbook.active["A3"].font = Font(strike=True)
    errors = import_roster(workbook, ok=False)
    assert "Row 2: It is hidden" in errors
    assert "Row 3: It is struck" in errors
    assert read_access(staff) == ["disabled"] * 3


def test_import_of_two_filled_sheets_requires_a_choice(staff, import_roster):
    workbook = make_workbook(["name", "card"], ["Ada", 7])
    leavers = workbook.create_sheet("Leavers")
    leavers.append(["name", "enabled"])
    leavers.append(["Bob", "no"])
    assert "'Leavers'" in import_roster(workbook, "--ignore-other-columns", ok=False)
    import_roster(workbook, "--sheet", "leavers")
    assert read_access(staff) == [ANY_TIME, "disabled", ANY_TIME]


def test_import_of_formula_without_value_is_refused(staff, import_roster, tmp_path):
    assert "formula" in import_roster(
        make_workbook(["name", "disabled"], ["Ada", "=1=1"]), ok=False
    )
    path = rewrite_archive(tmp_path / "list.xlsx", b"</f><v />", b"</f><v>0</v>")
    assert "formula" in staff.run_expecting_failure("people", "import", path)
    staff.run("people", "import", rewrite_archive(path, b"<v>0</v>", b"<v>1</v>"))
    assert read_access(staff)[0] == "disabled"


def test_import_of_oversized_file_is_refused(staff, import_roster, tmp_path):
    assert "too large" in import_roster("name\nAda" + "\n" * 19_000_000, ok=False)
    import_roster(make_workbook(["name"], ["Ada"]))
    path = rewrite_archive(
        tmp_path / "list.xlsx", b"<sheetData>", b"<sheetData>" + b" " * (65 << 20)
    )
    assert "too large" in staff.run_expecting_failure("people", "import", path)


def test_import_from_with_progress_reports_and_logs_each_person(staff, tmp_path):
    (path := tmp_path / "list.csv").write_text("name,Gone,Team\nAda,yes,A\nDi,no,B")
    progress_results = []
    with lensfr.Installation(staff.home, by="HR") as door:
        result = door.people.import_from(
            roster=path,
            columns={"Gone": "disabled"},
            ignore="Team",
            progress=progress_results.append,
        )
        assert [(record.event, record.by) for record in door.events()] == [("access_changed", "HR")]
    ada, di = result.people
    assert (ada.before.access.enabled, ada.after.access.enabled) == (True, False)
    assert "not enrolled" in di.problem
    assert ([record.name for record in result.missing], result.ok) == (["Bob", "Cy"], False)
    assert progress_results == result.people


def test_import_without_photos_loads_no_model(staff, tmp_path):
    (path := tmp_path / "list.csv").write_text("name,enabled\nAda,no")
    script = (
        "import sys, lensfr; lensfr.Installation(sys.argv[1]).people.import_from(None, sys.argv[2])"
        "; assert not {'cv2', 'onnxruntime'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, staff.home, path], check=True)


@pytest.mark.parametrize(("name", "encoding"), [("Jiří Dvořák", "cp1250"), ("Zoë", "mac_roman")])
def test_import_of_another_code_page_warns_and_takes_its_encoding(staff, tmp_path, name, encoding):
    (path := tmp_path / "list.csv").write_text(f"name,card\n{name},123", encoding)
    arguments = "people", "import", path, "--without-photos"
    preview = staff.run(*arguments, "--dry-run").stderr
    assert f"Check the accents in {name.encode(encoding).decode('cp1252')}" in preview
    assert "accents" not in staff.run(*arguments, "--encoding", encoding).stderr
    assert name in staff.count_samples()
    assert "not an encoding" in staff.run_expecting_failure(*arguments, "--encoding", "czech")


def test_import_of_a_garbled_name_or_a_total_adds_nobody(staff, import_roster):
    roster = "name,card\nDvo?ák,123\nĂȸȸ Ọ,456\nTotal,579"
    errors = import_roster(roster, "--without-photos", ok=False)
    assert "garbled" in errors
    assert "the total in row 4" in errors
    assert "accents" not in errors
    assert set(staff.count_samples()) == {"Ada", "Bob", "Cy", "Ăȸȸ Ọ"}
