"""Listing and erasing expired and disabled people at a single door."""

import sqlite3
import time
from contextlib import closing
from datetime import datetime, timedelta

import pytest

import lensfr
from lensfr.device.daemon.automatic_erasure import erase_overdue_people
from lensfr.device.storage.home import Home
from testbed.hardware import wait_until
from tests.support.site import read_database_bytes

DAY_SECONDS = 86400


def get_past_date(days):
    return (datetime.now().astimezone() - timedelta(days)).date()


def backdate_changes(cli, days):
    with closing(sqlite3.connect(cli.home / "gallery.db")) as db, db:
        db.execute(
            "UPDATE access_change_times "
            "SET disabled_at = disabled_at - ?1, expiry_set_at = expiry_set_at - ?1",
            [days * DAY_SECONDS],
        )


def list_names(cli):
    return [row["name"] for row in cli.json("people", "list")]


@pytest.fixture
def office(calibrated_cli):
    """Each name says how long ago the person became inactive."""
    people = lensfr.Installation(calibrated_cli.home).people
    people.add("Active", expires=get_past_date(0))
    people.add("Disabled100", enabled=False)
    people.add("Disabled0", enabled=False)
    people.add("Expired200", expires=get_past_date(201))
    people.add("Expired10", expires=get_past_date(11))
    backdate_changes(calibrated_cli, 100)
    people.change("Disabled100", enabled=False, card=7)
    people.change("Disabled0", enabled=True)
    people.change("Disabled0", enabled=False)
    people.change("Expired10", enabled=False)
    return calibrated_cli


def test_inactive_lists_by_age_and_erases_only_after_confirmation(office):
    rows = office.json("people", "inactive")
    assert [(row["name"], row["cause"]) for row in rows] == [
        ("Expired200", "expired"),
        ("Disabled100", "disabled"),
        ("Expired10", "expired"),
        ("Disabled0", "disabled"),
    ]
    # A change of daylight saving time can move an expiry's age by an hour.
    assert [row["days"] for row in rows] == pytest.approx([200, 100, 10, 0], abs=1)
    office.run("people", "inactive", "--days", 100, "--erase", stdin="n\n", ok=False)
    assert len(list_names(office)) == 5
    office.run("people", "inactive", "--days", 100, "--erase", stdin="y\n")
    assert list_names(office) == ["Active", "Disabled0", "Expired10"]
    assert len(office.json("events", "--event", "removed")) == 2
    assert b"expired200" not in read_database_bytes(office)


def test_erase_inactive_keeps_person_who_was_renewed_after_listing(office):
    people = lensfr.Installation(office.home).people
    entries = people.list_inactive(50)
    people.change("Expired200", expires=None)
    assert [entry.person.name for entry in people.erase_inactive(entries)] == ["Disabled100"]
    assert "Expired200" in list_names(office)


def test_automatic_erasure_spares_mistyped_expiry_for_a_week(office):
    office.run("people", "expire", "Active", get_past_date(400))
    erase_overdue_people(Home.open(office.home), time.time() + 6 * DAY_SECONDS, 90)
    assert list_names(office) == ["Active", "Disabled0", "Expired10"]
    erase_overdue_people(Home.open(office.home), time.time() + 8 * DAY_SECONDS, 90)
    assert list_names(office) == ["Disabled0", "Expired10"]


def test_daemon_with_erase_after_days_erases_and_logs(office, fake_camera, frames, spawn_lensfr):
    fake_camera.set(scene=frames.nobody)
    office.write_config('trust_clock = true\nliveness = "off"\n[privacy]\nerase_after_days = 90\n')
    spawn_lensfr(office.home, "run", "--json").wait_for_event("started")
    events = wait_until(lambda: office.json("events", "--event", "removed"))
    assert [event["by"] for event in events] == ["automatic erasure"] * 2
    assert list_names(office) == ["Active", "Disabled0", "Expired10"]
