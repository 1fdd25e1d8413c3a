"""Tests the management of people: renaming, erasure, access rules, search and export."""

import json
import zipfile
from base64 import b64decode
from datetime import UTC, date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

import lensfr
from lensfr.device.audit.event import Event
from lensfr.device.audit.log import AuditLog
from lensfr.device.audit.recording import record_change
from lensfr.device.cli.main import main
from lensfr.device.gallery.repository import GalleryRepository
from testbed.frames import MEMBER_PHOTO

NAMES = ("Ada", "Bob", "Zoë O\u2019Brien", "Łukasz Smith-Møller", "山田 太郎", ".")


@pytest.fixture
def office(empty_home_cli):
    empty_home_cli.home.mkdir()
    with GalleryRepository(empty_home_cli.home / "gallery.db") as people:
        for name in NAMES:
            people.add_person(name)
    return empty_home_cli


def get_denial_reasons(cli, name, *utc_times):
    """Return why `name` is denied at each time, or None. A time of None is an untrusted clock."""
    person = lensfr.Installation(cli.home).people.get(name)
    return [person.refusal(text and datetime.fromisoformat(f"{text}Z")) for text in utc_times]


def read_database_bytes(cli):
    return b"".join(path.read_bytes() for path in cli.home.glob("*.db*"))


def test_rename_keeps_samples_access_rules_and_history(enrolled_cli, frames):
    enrolled_cli.run("people", "card", "Ada", 7)
    (before,) = enrolled_cli.json("people", "list")
    enrolled_cli.run("people", "rename", "ada", "Augusta King")
    assert enrolled_cli.json("people", "list") == [before | {"name": "Augusta King"}]
    assert enrolled_cli.identify_names(frames.member_again) == ["Augusta King"]
    history = [
        (row["event"], row["reason"]) for row in enrolled_cli.json("events", "--name", "king")
    ]
    assert [event_type for event_type, _ in history] == ["enrolled", "access_changed", "renamed"]
    assert history[-1][1] == "was Ada"


def test_people_duplicate_name_or_staff_number_fails(office):
    assert "Someone else" in office.run_expecting_failure("people", "rename", "Ada", "BOB")
    office.run("people", "rename", "Ada", "ADA")
    office.run("people", "staff-number", "Ada", "0042")
    assert "belongs to ADA" in office.run_expecting_failure("people", "staff-number", "Bob", "42")


def test_remove_redacts_names_and_numbers_from_events(office):
    office.run("people", "card", "Ada", 987654)
    office.run("people", "staff-number", "Ada", "E-1042")
    office.run("people", "rename", "Ada", "Lovelace")
    office.run("people", "rename", "Lovelace", "Countess")
    office.run("people", "card", "Bob", 5)
    with AuditLog(office.log) as log:  # held open, as by a running daemon
        log.add_event(Event("granted", "Countess", "recognised", 0.8))
        office.run("people", "remove", "countess")
        for word in (b"lovelace", b"countess", b"987654", b"e-1042"):
            assert word not in read_database_bytes(office).lower()
    assert [(row["event"], row["name"], row["reason"]) for row in office.json("events")] == [
        ("access_changed", None, "any time"),
        ("staff_number_changed", None, None),
        *[("renamed", None, None)] * 2,
        ("access_changed", "Bob", "any time, card 5"),
        ("granted", None, "recognised"),
        ("removed", None, None),
    ]


def test_remove_interrupted_by_corrupt_log_completes_on_retry(office):
    office.run("people", "card", "Ada", 7)
    intact_log = office.log.read_bytes()
    office.log.write_bytes(b"junk" * 2000)
    office.run_expecting_failure("people", "remove", "Ada")
    office.log.write_bytes(intact_log)
    assert "Nobody is enrolled" in office.run_expecting_failure("people", "remove", "Ada")
    assert [row["name"] for row in office.json("events")] == [None]


def test_restore_after_rename_and_removal_keeps_events_once(office, tmp_path):
    for name in ("Ada", "Bob"):
        office.run("people", "disable", name)
    office.run("backup", tmp_path / "old.zip")
    office.run("people", "rename", "Ada", "Countess")
    office.run("people", "remove", "Bob")
    office.run("groups", "add", "Lab")
    plan = office.run("restore", tmp_path / "old.zip", "--yes", "--bring-back").stdout
    assert "name Countess -> Ada" in plan
    assert "group Lab: deleted" in plan
    changes = office.json("events", "--event", "access_changed")
    assert [row["name"] for row in changes] == ["Ada", None]


def test_access_start_and_expiry_times_bound_entry(office):
    office.run("people", "start", "Ada", "2037-03-02", "9am")
    result = office.run("people", "expire", "Ada", "2037-03-02 17:30")
    assert "until 2037-03-02 17:30" in result.stdout
    times = [f"2037-03-02T{time}" for time in ("08:59:59", "09:00", "17:29:59", "17:30:01")]
    assert get_denial_reasons(office, "Ada", *times) == ["not_started", None, None, "expired"]
    office.run("people", "start", "Bob", "2037-03-02")
    assert get_denial_reasons(office, "Bob", "2037-03-01T23:59", "2037-03-02T00:00", None) == [
        "not_started",
        None,
        "clock_not_synchronised",
    ]
    assert office.json("people", "list", "bob")[0]["state"] == "not_started"


def test_access_group_schedules_and_holidays_apply(office):
    office.run("groups", "add", "Day", "--hours", "8am-6pm weekdays")
    office.run("groups", "add", "Weekend", "--hours", "Sat 9-13")
    office.run("people", "groups", "Ada", "day", "weekend")
    office.run("people", "hours", ".", "8-18")
    office.run("holidays", "add", "2037-01-06", "2037-01-07", "--name", "Works outing")
    monday, tuesday, saturday = (f"2037-01-{day:02}T10:00" for day in (5, 6, 10))
    assert get_denial_reasons(
        office, "Ada", monday, saturday, "2037-01-10T14:00", tuesday, None
    ) == [None, None, "outside_hours", "holiday", "clock_not_synchronised"]
    assert get_denial_reasons(office, ".", tuesday) + get_denial_reasons(
        office, "Bob", tuesday
    ) == ["holiday", None]
    office.run("groups", "change", "Day", "--hours", "Tue 8-18")
    office.run("holidays", "remove", "2037-01-06")
    assert get_denial_reasons(office, "Ada", monday, tuesday) == ["outside_hours", None]
    with GalleryRepository(office.home / "gallery.db") as people:
        days = [holiday.day for holiday in people.holidays.list_holidays()]
        assert [date(2037, 1, day) in days for day in (6, 7)] == [False, True]
    assert "1 member" in office.run_expecting_failure("groups", "remove", "Day")
    assert "choose from Day, Weekend" in office.run_expecting_failure(
        "people", "groups", "Bob", "Night"
    )
    assert "only in a site" in office.run_expecting_failure(
        "groups", "change", "Day", "--doors", "front"
    )


_HOURS = st.sampled_from(
    [None, *map(lensfr.Hours.parse, ["Mon 8-18", "Mon-Fri 10-12", "Sun 22:00-09:00"])]
)
_DOORS = st.sampled_from([None, (), ("a",), ("b",), ("a", "b")])


@given(
    _HOURS,
    _DOORS,
    st.lists(st.builds(lensfr.Group, st.just("g"), _HOURS, _DOORS)),
    st.integers(0, 23),
)
def test_person_any_rules_needs_own_rules_and_one_group(hours, doors, groups, hour):
    now = datetime(2037, 1, 5, hour, tzinfo=UTC)

    def is_allowed_by(rules):
        includes_door = rules.doors is None or "a" in rules.doors
        return includes_door and (not rules.hours or rules.hours.covers(now))

    access = lensfr.Access(hours=hours, doors=doors)
    person = lensfr.Person(1, "Ada", "", 1, access, groups=tuple(groups), door="a")
    expected = is_allowed_by(access) and (not groups or any(map(is_allowed_by, groups)))
    assert (person.refusal(now) is None) == expected


@pytest.mark.parametrize(
    ("query", "name_index"),
    [
        ("zoe", 2),
        ("obrien", 2),
        ("O'Brien, Zoe", 2),
        ("moller luk", 3),
        ("smith-moller", 3),
        ("太郎", 4),
        (".", 5),
    ],
)
def test_search_partial_name_finds_person_and_events(office, query, name_index):
    for name in NAMES:
        office.run("people", "disable", name)
    for rows in (office.json("people", "list", query), office.json("events", "--name", query)):
        assert [row["name"] for row in rows] == [NAMES[name_index]]


def test_pagination_returns_all_rows_and_revision_tracks_changes(office):
    installation = lensfr.Installation(office.home)
    before = installation.revision()
    assert installation.revision() == before
    for card_number, name in enumerate(NAMES, 4500):
        office.run("people", "card", name, card_number)
    assert installation.revision().people != before.people
    assert installation.revision().events != before.events
    pages = [installation.people.page("45", offset=offset, limit=4) for offset in (0, 4)]
    assert [page.total for page in pages] == [6, 6]
    assert sorted(person.name for page in pages for person in page.people) == sorted(NAMES)
    latest = list(installation.events(last=4))
    older = list(installation.events(last=4, older_than=latest[0].id))
    assert tuple(event.name for event in older + latest) == NAMES


def test_export_contains_all_data_and_omits_removed_sample(enrolled_cli, frames, tmp_path):
    enrolled_cli.run("enroll", "Ada", frames.member_again)
    enrolled_cli.run("enroll", "Adam", frames.stranger)
    export = json.loads(enrolled_cli.run("people", "export", "Ada").stdout)
    assert [row["name"] for row in export["events"]] == ["Ada", "Ada"]
    first, second = export["faces"]
    assert all(len(vector) > 100 for vector in first["embeddings"].values())
    enrolled_cli.run("people", "remove", "Ada", "--view", first["id"])
    assert b64decode(first["png"])[100:200] not in read_database_bytes(enrolled_cli)
    assert "only face sample" in enrolled_cli.run_expecting_failure(
        "people", "remove", "Ada", "--view", second["id"]
    )
    assert "no face sample" in enrolled_cli.run_expecting_failure(
        "people", "remove", "Adam", "--view", second["id"]
    )
    enrolled_cli.run("people", "export", "Ada", "--out", tmp_path / "ada.zip")
    with zipfile.ZipFile(tmp_path / "ada.zip") as archive:
        assert archive.read(f"faces/{second['id']}.png") == b64decode(second["png"])
        assert b"view_removed" in archive.read("events.csv")


def test_import_erased_person_needs_bring_back(empty_home_cli, save_image):
    directory = save_image("staff/Ada_Lovelace/1.jpg", MEMBER_PHOTO).parents[1]
    empty_home_cli.run("people", "import", directory)
    empty_home_cli.run("people", "rename", "Ada_Lovelace", "Countess")
    empty_home_cli.run("people", "remove", "Countess")
    for options in (["--dry-run"], []):
        assert "bring back someone who was erased" in empty_home_cli.run_expecting_failure(
            "people", "import", directory, *options
        )
    assert empty_home_cli.count_samples() == {}
    empty_home_cli.run("people", "import", directory, "--bring-back")
    assert empty_home_cli.count_samples() == {"Ada_Lovelace": 1}


def test_people_commands_simulate_option_uses_separate_gallery(office):
    commands = [main.commands["events"]]
    for group in ("people", "groups", "holidays"):
        commands += main.commands[group].commands.values()
    assert all("simulate" in {option.name for option in command.params} for command in commands)
    assert "Nobody is enrolled" in office.run_expecting_failure(
        "people", "disable", "Ada", "--simulate"
    )
    office.run("groups", "add", "Lab", "--simulate")
    assert (len(office.json("events", "--simulate")), office.json("events")) == (1, [])


def test_record_change_after_rename_or_erasure_uses_current_name(enrolled_cli):
    delayed_event = Event("access_changed", "Ada", "disabled, card 77")
    with lensfr.Installation(enrolled_cli.home) as installation:
        installation.people.rename("Ada", "Ada King")
        record_change(installation.home, delayed_event)
        assert next(iter(installation.events(last=1))).name == "Ada King"
        installation.people.remove("Ada King")
        record_change(installation.home, delayed_event)
        (entry,) = installation.events(last=1)
    assert (entry.name, entry.reason) == (None, "disabled")
