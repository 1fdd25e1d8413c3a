"""What a restore does to access and identity is shown by name, and logged as what it is."""

from datetime import date

import pytest

import lensfr
from lensfr.device.audit.log import AuditLog
from lensfr.device.gallery.changes import find_erasure_date
from lensfr.device.gallery.repository import GalleryRepository
from lensfr.device.site.membership import get_membership_path

REVOCATIONS = [
    ("people", "disable", "Ada"),
    ("people", "expire", "Ada", "2020-01-31"),
    ("people", "expire", "Ada", "2037-01-31"),
    ("people", "start", "Ada", "2037-01-31"),
    ("people", "hours", "Ada", "Mon 09:00-12:00"),
    ("people", "card", "Ada", "none"),
    ("people", "groups", "Ada", "Lab"),
]


@pytest.fixture
def office(two_people):
    two_people.run("groups", "add", "Lab", "--hours", "Mon-Fri 08:00-18:00")
    two_people.run("groups", "add", "Office")
    two_people.run("people", "groups", "Ada", "Lab", "Office")
    two_people.run("people", "card", "Ada", 7)
    return two_people


def enrol(commands, name, card=None):
    with GalleryRepository(commands.home / "gallery.db") as people:
        people.add_person(name)
    if card:
        commands.run("people", "card", name, card)


def read_restore_events(commands):
    """Return the type and name of each event after the latest `restored`."""
    events = [(event["event"], event["name"]) for event in commands.json("events")]
    return events[len(events) - events[::-1].index(("restored", None)) :]


def read_reasons(commands, name):
    return [entry.reason for entry in lensfr.Installation(commands.home).events(person=name)]


@pytest.mark.parametrize("revocation", REVOCATIONS)
def test_restore_logs_each_direction_of_a_revocation_truthfully(office, save_backup, revocation):
    older = save_backup(office, "older.zip")
    office.run(*revocation)
    newer = save_backup(office, "newer.zip")
    plan_text = office.run("restore", older, "--yes").stdout
    assert "regain access:\n  Ada" in plan_text
    assert "undoes a revocation" in plan_text
    assert read_restore_events(office) == [("access_restored", "Ada")]
    assert "Nobody would regain" in office.run("restore", newer, "--yes").stdout
    assert read_restore_events(office) == [("access_changed", "Ada")]


def test_restore_that_widens_a_group_names_its_members(office, save_backup):
    archive = save_backup(office)
    lensfr.Installation(office.home).groups.change("Lab", hours=lensfr.Hours.parse("Mon 9am-5pm"))
    assert "group Lab: hours" in office.run("restore", archive, "--yes").stdout
    assert read_restore_events(office) == [("access_restored", "Ada")]


def test_restore_that_deletes_a_holiday_reports_a_revocation_undone(office, save_backup):
    archive = save_backup(office)
    office.run("holidays", "add", "2037-12-25")
    plan_text = office.run("restore", archive, "--yes").stdout
    assert "holiday 2037-12-25: deleted (undoes a revocation)" in plan_text
    assert "Nobody would regain" not in plan_text


@pytest.mark.parametrize("is_disabled", [False, True])
@pytest.mark.parametrize("last_name", ["Ada", "Countess"])
def test_restore_yes_with_an_erased_person_needs_bring_back(
    two_people, save_backup, read_state, is_disabled, last_name
):
    if is_disabled:
        two_people.run("people", "disable", "Ada")
    archive = save_backup(two_people)
    two_people.run("people", "rename", "Ada", last_name)
    two_people.run("people", "remove", last_name)
    before = read_state(two_people)
    assert "Ada. To do that, add --bring-back" in two_people.run_expecting_failure(
        "restore", archive, "--yes"
    )
    assert read_state(two_people) == before
    assert "was erased on" in two_people.run("restore", archive, "--yes", "--bring-back").stdout
    assert list(two_people.count_samples()) == ["Ada", "Bob"]
    assert ("change_confirmed", "Ada") in read_restore_events(two_people)


def test_restore_with_an_erased_sample_needs_bring_back(enrolled_cli, frames, save_backup):
    older = save_backup(enrolled_cli, "older.zip")
    enrolled_cli.run("enroll", "Ada", frames.member_again)
    archive = save_backup(enrolled_cli)
    installation = lensfr.Installation(enrolled_cli.home)
    installation.people.remove_face("Ada", installation.people.faces("Ada")[1].id)
    enrolled_cli.run("restore", older, "--yes")  # which does not forget the erasure
    assert "--bring-back" in enrolled_cli.run_expecting_failure("restore", archive, "--yes")
    assert "sample that was erased" in enrolled_cli.run("restore", archive, stdin="y\n").stdout
    assert enrolled_cli.count_samples() == {"Ada": 2}
    assert "1 face sample deleted" in enrolled_cli.run("restore", older, "--yes").stdout
    assert read_restore_events(enrolled_cli) == [("view_removed", "Ada")]


def test_restore_of_an_older_backup_keeps_a_manual_revocation_protected(two_people, save_backup):
    with GalleryRepository(two_people.home / "gallery.db") as people:
        people.change_access("Ada", manual=False, enabled=False)
    archive = save_backup(two_people)
    two_people.run("people", "disable", "Ada")
    two_people.run("restore", archive, "--yes")
    assert lensfr.Installation(two_people.home).people.get("Ada").revoked_fields == {"enabled"}


def test_restore_that_deletes_a_person_leaves_a_tombstone_that_a_newer_backup_lifts(
    two_people, save_backup
):
    older = save_backup(two_people, "older.zip")
    enrol(two_people, "Grace", card=4711)
    newer = save_backup(two_people, "newer.zip")

    def read_erasure_date():
        with GalleryRepository(two_people.home / "gallery.db") as people:
            return find_erasure_date(people.read_erasure_dates(), "Grace", None)

    two_people.run("restore", older, "--yes")
    assert isinstance(read_erasure_date(), date)
    two_people.run("people", "remove", "Bob")  # its clean-up leaves her name alone
    two_people.run("restore", newer, "--yes", "--bring-back")
    assert read_erasure_date() is None
    assert read_reasons(two_people, "Grace")[0] == "any time, card 4711"


def test_restore_yes_of_a_newer_backup_returns_those_whom_a_restore_deleted(
    two_people, save_backup
):
    older = save_backup(two_people, "older.zip")
    enrol(two_people, "Grace")
    for archive in (save_backup(two_people, "newer.zip"), older) * 2:
        two_people.run("restore", archive, "--yes")
        assert ("Grace" in two_people.count_samples()) == (archive != older)


@pytest.mark.parametrize("departure", [("remove",), ("rename", "John Smith senior")])
@pytest.mark.parametrize("has_intermediate_restore", [False, True])
def test_restore_with_a_namesake_keeps_the_histories_apart(
    two_people, save_backup, departure, has_intermediate_restore
):
    without_either = save_backup(two_people, "neither.zip")
    enrol(two_people, "John Smith", card=111)
    archive = save_backup(two_people)
    two_people.run("people", departure[0], "John Smith", *departure[1:])
    enrol(two_people, "john smith", card=222)
    if has_intermediate_restore:
        two_people.run("restore", without_either, "--yes")
    two_people.run("restore", archive, "--yes", "--bring-back")
    assert lensfr.Installation(two_people.home).people.get("John Smith").access.card == 111
    assert "card 222" not in two_people.run("events").stdout
    if departure != ("remove",):
        assert "any time, card 111" in read_reasons(two_people, "John Smith")
    if not has_intermediate_restore:
        assert not two_people.json("events", "--name", "smith", "--event", "removed")


@pytest.mark.parametrize("gallery_content", [b"junk" * 2000, b""])
def test_restore_at_a_site_door_without_gallery_and_log_keeps_the_names(
    office, save_backup, gallery_content
):
    archive = save_backup(office)
    home = lensfr.Installation(office.home).home
    home.gallery.write_bytes(gallery_content)
    home.log.write_bytes(b"junk" * 2000)
    get_membership_path(home).write_text("{}")  # only its existence is read
    office.run("restore", archive, "--yes")
    with AuditLog(home.log) as log:
        assert [entry.name for entry in log.search_events(kinds=("access_changed",))] == [
            "Ada",
            "Ada",
        ]
