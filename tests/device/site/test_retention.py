"""The limits on the server's log, and the erasure of inactive people in a site."""

import pytest

import lensfr
from lensfr.device.site.membership import read_membership
from lensfr.device.site.replicator import run_replicator
from lensfr.device.site.session import connect_as_member
from lensfr.device.storage.home import Home
from lensfr.errors import SiteError
from testbed.hardware import wait_until


def add_events(site, door, age_days, event_count):
    site.execute(
        "INSERT INTO lensfr.events (uid, door, time, event) "
        f"SELECT gen_random_uuid(), '{door}', now() - interval '{age_days} days', 'denied' "
        f"FROM generate_series(1, {event_count})"
    )


def count_events(site):
    query = "SELECT door, count(*) FROM lensfr.events WHERE event = 'denied' GROUP BY door"
    return dict(site.execute(query))


def set_retention(site, unit, *options, **run_options):
    login = site.url, "--password-file", site.password_file
    return unit.run("site", "retention", *login, *options, **run_options).output


def test_retention_deletes_only_events_beyond_its_limits(site):
    front, back = site.create_doors("front", "back")
    assert "keeps every event" in front.run("site", "status").output
    add_events(site, "gone", 31, 10_001)
    add_events(site, "front", 29, 5)
    add_events(site, "back", 1, 150)
    set_retention(site, front, "--unlimited")
    assert "days: Input should be greater" in set_retention(site, front, "--days", 0, ok=False)
    set_retention(site, front, ok=False)
    assert count_events(site) == {"gone": 10_001, "front": 5, "back": 150}

    set_retention(site, front, "--days", 30, "--events", 100)
    assert count_events(site) == {"front": 5, "back": 150}
    with run_replicator(Home.open(back.home), lambda _: None, lambda *_: None):
        wait_until(lambda: count_events(site)["back"] <= 100)
    assert site.execute("SELECT count(*) FROM lensfr.events WHERE door = 'back'") == [(100,)]
    assert "at most 100 events of each door, for 30 days" in back.run("site", "status").output


def test_retention_cannot_be_changed_with_a_door_role(site):
    (front,) = site.create_doors("front")
    with (
        connect_as_member(read_membership(Home.open(front.home))) as connection,
        pytest.raises(SiteError, match="permission denied"),
    ):
        connection.execute("UPDATE lensfr.log_retention SET days = 1")


def test_inactive_people_in_site_use_server_times_and_are_not_erased_offline(site):
    front, back = site.create_doors("front", "back")
    people = lensfr.Installation(front.home).people
    for name in ("Ada", "Bob", "Cy"):
        people.add(name, enabled=False)
    back.run("site", "sync")
    site.execute("UPDATE lensfr.disabled_people SET time = now() - interval '100 days'")
    people.change("Bob", enabled=True)
    people.change("Bob", enabled=False)
    back_people = lensfr.Installation(back.home).people
    entries = back_people.list_inactive(90)
    assert [(entry.person.name, entry.days) for entry in entries] == [("Ada", 100), ("Cy", 100)]

    back.network.state = "cut"
    people.change("Cy", enabled=True)
    with pytest.raises(SiteError):
        back_people.erase_inactive(entries)
    back.network.state = "up"
    assert [entry.person.name for entry in back_people.erase_inactive(entries)] == ["Ada"]
    assert [row["name"] for row in front.json("people", "list")] == ["Bob", "Cy"]
    assert site.execute("SELECT count(*) FROM lensfr.disabled_people") == [(1,)]
