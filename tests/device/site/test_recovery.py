"""A server that was restored, emptied or replaced."""

import pytest

import lensfr
from tests.support.site import (
    add_sample,
    count_samples,
    list_admitted,
    read_access,
    read_site_finding,
    synchronise,
)


@pytest.fixture
def rolled_back(site):
    """Two doors whose server has lost one change of each kind."""
    front, back = site.create_doors("front", "back")
    for name in ("Ada", "Bob", "Cy", "Ed", "Ed"):
        add_sample(front, name)
    front.run("groups", "add", "Lab")
    front.run("groups", "add", "Office", "--doors", "front")
    front.run("people", "groups", "Bob", "Lab", "Office")
    dump = site.dump()
    front.run("people", "expire", "Ada", "2020-01-31")
    front.run("people", "groups", "Bob", "Office")
    front.run("groups", "change", "Lab", "--hours", "Mon 8-18")
    front.run("holidays", "add", "2099-12-25")
    front.run("people", "remove", "Cy")
    people = lensfr.Installation(front.home).people
    people.remove_face("Ed", people.faces("Ed")[0].id)
    add_sample(front, "Flo")
    front.run("people", "card", "Flo", 7)
    synchronise(back)
    site.restore(dump)
    return front, back


def read_gallery(unit):
    installation = lensfr.Installation(unit.home)
    groups = installation.groups.all()
    return read_access(unit), count_samples(unit), groups, installation.holidays.all()


def test_rollback_halts_replication_until_the_doors_copy_is_chosen(site, rolled_back):
    front, back = rolled_back
    expected = read_gallery(front)
    assert expected[1] == {"Ada": 1, "Bob": 1, "Ed": 1, "Flo": 1}
    assert "gone back in time" in back.run_expecting_failure("site", "sync")
    assert "gone back in time" in back.run_expecting_failure("people", "enable", "Ada")
    assert "gone back in time" in back.run_expecting_failure("site", "status")
    assert not read_site_finding(back).ok
    refusal = site.join(back, "--yes", ok=False)
    for text in ("--keep door", "Ada: expires", "Bob: groups", "group Lab: hours", "Ed: 1 face"):
        assert text in refusal
    assert read_gallery(back) == expected

    site.join(back, "--keep", "door")
    site.join(front)
    (new,) = site.create_doors("new")
    assert read_gallery(front) == read_gallery(back) == read_gallery(new) == expected
    assert len(new.json("events", "--door", "front", "--event", "removed")) == 1
    assert len(new.json("events", "--site", "--name", "Flo")) == 1


def test_rollback_with_the_servers_copy_chosen_needs_confirmation_and_logs(site, rolled_back):
    front, _ = rolled_back
    assert "Flo: deleted" in site.join(front, "--keep", "server", ok=False)
    assert list_admitted(front) == ["Bob", "Ed", "Flo"]
    site.join(front, "--keep", "server", "--yes")
    assert list_admitted(front) == ["Ada", "Bob", "Ed"]
    (event,) = front.json("events", "--name", "Ada", "--event", "change_confirmed")
    assert "undoes a revocation" in event["reason"]
    assert "Flo" not in front.run("events").output


def test_keep_door_with_a_later_revocation_on_the_server_needs_confirmation(site, rolled_back):
    front, _ = rolled_back
    (new,) = site.create_doors("new")
    new.run("people", "disable", "Ed")
    assert "at every other door, Ed: enabled" in site.join(front, "--keep", "door", ok=False)
    front.run("people", "disable", "Ed")
    site.join(front, "--keep", "door")
    synchronise(new)
    assert list_admitted(new) == ["Flo"]


def test_rejoin_of_a_door_that_joined_after_the_dump_brings_its_people(site):
    (front,) = site.create_doors("front")
    dump = site.dump()
    lab = site.create_unit("lab")
    add_sample(lab, "Bob")
    site.join(lab)
    site.restore(dump)
    assert "must join again" in lab.run_expecting_failure("site", "sync")
    site.join(lab)
    synchronise(front)
    assert read_access(front) == {"Bob": "any time, only at lab"}
    front.run("people", "doors", "Bob", "lab,front")
    assert "keeps 1 person" in lab.run("site", "leave").output


@pytest.mark.parametrize("query", ["DROP SCHEMA lensfr CASCADE", "DELETE FROM lensfr.site"])
def test_emptied_server_takes_nothing_from_a_door(site, query):
    (front,) = site.create_doors("front")
    add_sample(front, "Ada")
    site.execute(query)
    assert "keeps its own gallery" in front.run_expecting_failure("site", "sync")
    site.join(front, "--keep", "server", "--yes", ok=False)
    assert count_samples(front) == {"Ada": 1}


def test_refill_from_a_stale_door_does_not_undo_a_newer_doors_revocation(site):
    front, back = site.create_doors("front", "back")
    for name in ("Ada", "Bob"):
        add_sample(front, name)
    synchronise(back)
    front.run("people", "expire", "Ada", "2020-01-31")
    front.run("people", "remove", "Bob")
    site.database = site.cluster.create_database()
    site.join(back)
    assert "Ada: expires" in site.join(front, ok=False)
    site.join(front, "--keep", "door")
    synchronise(back)
    assert read_access(back) == {"Ada": "until 2020-01-31"}
    assert len(back.json("events", "--site", "--event", "removed")) == 1


def test_refill_from_a_copy_that_lacks_samples_is_refused(site):
    front, back = site.create_doors("front", "back")
    laptop = site.create_unit("laptop")
    site.join(laptop, role="--computer")
    add_sample(front, "Ada")
    synchronise(back)
    laptop.run("people", "card", "Ada", 7)
    synchronise(front, back)
    site.database = site.cluster.create_database()
    assert "lacks 1 of the site's face samples" in site.join(
        laptop, "--yes", role="--computer", ok=False
    )
    site.join(front)
    site.join(back)
    site.join(laptop, role="--computer")
    assert count_samples(front) == count_samples(back) == count_samples(laptop) == {"Ada": 1}


def test_forced_refill_without_samples_gets_them_from_the_next_door(site):
    front, back = site.create_doors("front", "back")
    add_sample(front, "Ada")
    back.run("people", "list")
    site.database = site.cluster.create_database()
    site.join(back, "--keep", "door", "--yes")
    site.join(front)
    synchronise(back)
    assert count_samples(front) == count_samples(back) == {"Ada": 1}
