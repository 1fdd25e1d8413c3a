"""Revocations during an outage, and the reports of where they have not arrived."""

import json
import os
import threading

import pytest

import lensfr
from lensfr.api.context import Context
from lensfr.device.site.connection import SiteConnection
from lensfr.errors import GalleryError, SiteError
from tests.support.site import (
    add_sample,
    count_samples,
    list_admitted,
    read_access,
    read_site_finding,
    synchronise,
)

REVOKING_COMMANDS = [
    ("people", "expire", "Ada", "2020-01-31"),
    ("people", "hours", "Ada", "Mon 8-18"),
    ("people", "groups", "Ada", "Lab"),
    ("people", "doors", "Ada", "front"),
    ("groups", "change", "Lab", "--hours", "Mon 9-12"),
    ("holidays", "add", "2099-12-25"),
    ("people", "disable", "Ada"),
    ("people", "remove", "Bob"),
]


@pytest.fixture
def two_doors(site):
    front, back = site.create_doors("front", "back")
    add_sample(front, "Ada")
    add_sample(front, "Bob")
    front.run("groups", "add", "Lab")
    synchronise(back)
    return front, back


def test_revoking_command_with_a_stopped_door_names_that_door(two_doors, tmp_path):
    front, _ = two_doors
    roster = tmp_path / "roster.csv"
    roster.write_text("name,expires\nAda,2019-01-31")
    for command in (*REVOKING_COMMANDS, ("people", "import", roster)):
        assert "Not confirmed by back," in front.run(*command).stderr, command
    assert "Not confirmed" not in front.run("people", "enable", "Ada").stderr


def test_narrowing_changes_during_an_outage_apply_and_survive_other_edits(two_doors):
    front, back = two_doors
    add_sample(back, "Ada")
    back.network.state = "cut"
    for command in REVOKING_COMMANDS:
        assert "NOT at front" in back.run(*command).stderr, command
    people = lensfr.Installation(back.home).people
    people.remove_face("Ada", people.faces("Ada")[0].id)
    front.run("people", "rename", "Ada", "Augusta")
    front.run("people", "expire", "Augusta", "2099-01-31")
    back.network.state = "up"
    assert "site sync" in read_site_finding(back).detail
    synchronise(back, front)
    expected = {"Augusta": "disabled, until 2020-01-31, Mon 08:00-18:00, in Lab, only at front"}
    assert read_access(front) == read_access(back) == expected
    assert count_samples(front) == {"Augusta": 1}
    installation = lensfr.Installation(front.home)
    assert installation.groups.all()[0].describe() == "Mon 09:00-12:00"
    assert len(installation.holidays.all()) == 1
    assert "expires" in installation.people.get("Augusta").revoked_fields


def test_conflicting_rules_after_an_outage_resolve_to_the_stricter(two_doors):
    front, back = two_doors
    back.network.state = "cut"
    back.run("people", "hours", "Ada", "Mon 8-12")
    back.run("people", "expire", "Bob", "2099-01-31")
    back.run("people", "doors", "Bob", "back")
    front.run("people", "hours", "Ada", "Mon 10-18")
    front.run("people", "expire", "Bob", "2098-01-31")
    front.run("people", "doors", "Bob", "front")
    back.network.state = "up"
    synchronise(back, front)
    expected = {"Ada": "disabled, Mon 10:00-18:00", "Bob": "until 2098-01-31, at no door"}
    assert read_access(front) == read_access(back) == expected
    assert "conflicting rules" in front.run("events", "--site", "--name", "Ada").output


def test_revocation_when_the_server_fails_during_the_commit_is_queued(two_doors, monkeypatch):
    front, back = two_doors

    def fail_commit(_):
        back.network.state = "cut"
        raise SiteError("The connection was lost.")

    with monkeypatch.context() as patch:
        patch.setattr(SiteConnection, "commit", fail_commit)
        back.run("people", "expire", "Ada", "2020-01-31")
    back.network.state = "up"
    synchronise(back, front)
    assert list_admitted(front) == ["Bob"]


@pytest.mark.parametrize("is_import", [False, True])
def test_revocation_that_a_stale_replica_has_already_reaches_the_site(
    two_doors, tmp_path, is_import
):
    front, back = two_doors
    back.run("people", "disable", "Ada")
    back.network.state = "cut"
    front.run("people", "enable", "Ada")
    if is_import:
        roster = tmp_path / "roster.csv"
        roster.write_text("name,active\nAda,no")
        back.run("people", "import", roster)
    else:
        back.run("people", "disable", "Ada")
    back.network.state = "up"
    synchronise(back, front)
    assert list_admitted(front) == ["Bob"]


def test_card_withdrawal_that_a_stale_replica_has_already_reaches_the_site(two_doors, tmp_path):
    front, back = two_doors
    back.network.state = "cut"
    front.run("people", "card", "Ada", "123")
    roster = tmp_path / "roster.csv"
    roster.write_text("name,card,active\nAda,none,\nBob,,no")
    back.run("people", "import", roster)
    back.network.state = "up"
    synchronise(back, front)
    assert [person["card"] for person in front.json("people", "list")] == [None, None]


def test_revocation_on_an_offline_computer_says_that_nothing_will_send_it(site, two_doors):
    laptop = site.create_unit("laptop")
    site.join(laptop, role="--computer")
    laptop.network.state = "cut"
    warning = laptop.run("people", "remove", "Ada").stderr
    assert "NOT at back, front. Nothing sends it by itself" in warning
    assert "lensfr site sync" in warning
    status_lines = two_doors[0].run("site", "status").output.splitlines()
    assert "up to date" not in next(line for line in status_lines if "laptop" in line)


def test_status_with_a_silent_door_that_lacks_an_expiry_fails(site, two_doors):
    front, back = two_doors
    site.execute("UPDATE lensfr.members SET heard = now() - interval '30 days' WHERE name = 'back'")
    assert read_site_finding(front).ok
    front.run("people", "expire", "Ada", "2020-01-31")
    assert "have not reached back" in read_site_finding(front).detail
    assert "out of date" in read_site_finding(back).detail


def test_status_on_an_unwritable_disk_names_the_disk(two_doors, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: not str(path).endswith("gallery.db"))
    finding = read_site_finding(two_doors[1])
    assert not finding.ok
    assert "disk is full" in finding.detail
    assert "network" not in finding.detail


def test_revocation_of_a_duplicate_from_a_join_names_the_other(site, frames):
    front = site.create_unit("front")
    back = site.create_unit("back")
    front.run("enroll", "Robert Smith", frames.member)
    back.run("enroll", "Bob Smith", frames.member_again)
    site.join(front)
    site.join(back)
    warning = front.run("people", "hours", "Bob Smith", "Mon 8-18").stderr
    assert "Robert Smith is enrolled separately" in warning
    assert "Bob Smith is enrolled" in front.run("people", "remove", "Robert Smith").stderr


def test_removal_withdraws_the_token_at_every_door_and_redacts_the_server(site, two_doors):
    front, back = two_doors
    lensfr.Installation(back.home).tokens.add("Ada")
    lensfr.Installation(back.home, by="Ada").people.change("Bob", card=7)
    front.run("people", "remove", "Ada")
    back.run("people", "list")
    assert lensfr.Installation(back.home).tokens.all() == []
    synchronise(back)
    events = json.dumps(front.json("events", "--site"))
    assert "given to an erased person" in events
    assert "Ada" not in events


def test_enrolment_of_one_face_at_two_doors_at_once_succeeds_once(site, frames, monkeypatch):
    doors = site.create_doors("front", "back")
    barrier = threading.Barrier(2, timeout=60)
    download_samples = Context.prepare_enrolment
    errors = []

    def download_and_wait(context):
        download_samples(context)
        barrier.wait()

    def enrol(door, name, frame):
        try:
            with lensfr.Installation(door.home) as installation:
                installation.enroll(name, [frame])
        except GalleryError as error:
            errors.append(str(error))

    monkeypatch.setattr(Context, "prepare_enrolment", download_and_wait)
    arguments = zip(doors, ("Ada", "Eve"), (frames.member, frames.member_again), strict=True)
    threads = [threading.Thread(target=enrol, args=values) for values in arguments]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(120)
    assert len(errors) == 1
    assert "already enrolled" in errors[0]
    assert len(doors[0].count_samples()) == 1
