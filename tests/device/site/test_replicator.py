"""Replication in running daemons."""

import random
from collections import Counter
from contextlib import suppress
from datetime import date

import pytest

import lensfr
from lensfr.api.context import open_gallery
from lensfr.errors import GalleryError
from testbed.hardware import follow_pose_prompts, wait_until
from tests.support.site import add_sample, list_admitted, read_access, store_noise_sample


@pytest.fixture
def start_daemon(fake_camera, frames, spawn_lensfr):
    fake_camera.set(scene=frames.nobody)

    def run(unit):
        unit.write_config('liveness = "off"')
        return spawn_lensfr(unit.home, "run", "--json")

    return run


def test_replicator_in_running_doors_follows_changes_and_recovers_from_an_outage(
    site, start_daemon, fake_camera, frames, spawn_lensfr
):
    front, back, desk = site.create_doors("front", "back", "desk")
    late = site.create_unit("late")
    daemons = [start_daemon(unit) for unit in (front, back, late)]
    for daemon in daemons:
        daemon.wait_for_event("started")
    site.join(late)
    enrolment = spawn_lensfr(front.home, "enroll", "Ada")
    follow_pose_prompts(enrolment, fake_camera, frames.poses)
    assert enrolment.finish()[0] == 0
    fake_camera.set(scene=frames.nobody)
    wait_until(
        lambda: (
            "pending"
            not in (desk.run("site", "sync").output + desk.run("site", "status").output).lower()
        )
    )
    assert len(lensfr.Installation(late.home).people.faces("Ada")) == 5

    desk.run("people", "disable", "Ada")
    wait_until(lambda: not any(map(list_admitted, (front, back, late))), timeout=2)

    back.network.state = "silent"
    desk.run("people", "enable", "Ada")
    wait_until(lambda: list_admitted(front) and list_admitted(late), timeout=2)
    fake_camera.set(scene=frames.member_again)
    daemons[2].wait_for_event("granted")
    wait_until(lambda: any(entry["reason"] == "disabled" for entry in daemons[1].events))
    assert not daemons[1].get_events("granted")
    fake_camera.set(scene=frames.nobody)
    assert not next(row for row in back.json("status") if row["part"] == "site")["ok"]

    back.network.state = "up"
    wait_until(lambda: list_admitted(back))
    wait_until(lambda: "disabled" in desk.run("events", "--door", "back").output)


def read_replica(door):
    people = [
        (entry.as_json(), entry.groups, [face.png for face in door.people.faces(entry.name)])
        for entry in door.people.all()
    ]
    return people, door.groups.all(), door.holidays.all()


@pytest.mark.parametrize(
    ("seed", "steps"), [(1, 120), pytest.param(2, 400, marks=pytest.mark.soak)]
)
def test_replicas_after_random_changes_and_failures_converge(site, start_daemon, seed, steps):
    rng, units = random.Random(seed), site.create_doors("a", "b", "c")
    doors = [lensfr.Installation(unit.home) for unit in units]
    daemons, done = [start_daemon(unit) for unit in units], Counter()
    seen, removed_at = set(), [set() for _ in doors]
    doors[0].groups.add("Staff")

    def choose_name():
        return f"Person {rng.randrange(12)}"

    def make_change(index, door, person_name):
        match kind := rng.choice(
            ["add"] * 4 + ["remove", "disable", "enable", "rename", "card", "rights", "calendar"]
        ):
            case "add":
                name = choose_name()
                with open_gallery(door.home) as people, people.begin_change():
                    if not people.find_by_name(name):
                        store_noise_sample(people, name, rng.getrandbits(32))
            case "remove":
                removed_at[index].add(door.people.remove(person_name).uid)
            case "disable" | "enable":
                door.people.change(person_name, enabled=kind == "enable")
            case "rename":
                door.people.rename(person_name, choose_name())
            case "card":
                door.people.change(person_name, card=rng.randint(1, 6))
            case "rights":
                door.people.change(person_name, groups=["Staff"], doors=rng.sample("abc", 2))
            case "calendar":
                door.groups.change("Staff", doors=rng.sample("abc", 2))
                door.holidays.add(date(2037, 1, rng.randint(1, 28)))
        done[kind] += 1

    for step in range(steps):
        index = rng.randrange(len(doors))
        if step % 40 == 15:
            daemons[index].close()
            daemons[index] = start_daemon(units[index])
        elif step % 40 == 35:
            site.cluster.stop()
            try:
                with suppress(GalleryError):
                    removed_at[index].add(doors[index].people.remove(choose_name()).uid)
            finally:
                site.cluster.start()
        elif rng.random() < 0.2:
            units[index].network.state = rng.choice(["cut", "up", "up"])
        with suppress(GalleryError):  # it is cut off, or the name or card is taken
            make_change(
                index, doors[index], rng.choice([*read_access(units[index]), choose_name()])
            )
        for door, removed in zip(doors, removed_at, strict=True):
            seen |= (present := {entry.uid for entry in door.people.all()})
            assert not present & removed

    for unit in units:
        unit.network.state = "up"
    removed = set().union(*removed_at)
    assert len(done) == 8, done

    def have_converged():
        with suppress(GalleryError):  # someone was renamed or removed while being read
            states = list(map(read_replica, doors))
            present = {fields["id"] for fields, *_ in states[0][0]}
            return states[0] == states[1] == states[2] and present == seen - removed

    def compare_logs(door, name):
        query = f"""
            SELECT date_trunc('second', time), event, data ->> 'name' FROM lensfr.events
            LEFT JOIN lensfr.records ON (kind, key) = ('person', person) WHERE door = '{name}'
        """
        site_events, local_events = (
            Counter(site.execute(query)),
            Counter(entry[:3] for entry in door.events()),
        )
        return [*(site_events - local_events), *(local_events - site_events)]

    wait_until(have_converged, timeout=120)
    with suppress(AssertionError):  # the next assertion gives the differences
        wait_until(lambda: not any(map(compare_logs, doors, "abc")), timeout=30)
    assert list(map(compare_logs, doors, "abc")) == [[], [], []]
    assert site.execute("SELECT count(*) FROM lensfr.faces") == [(len(seen - removed),)]


def test_replicator_after_server_rollback_keeps_the_gallery_and_logs_a_failure(site, start_daemon):
    front, back = site.create_doors("front", "back")
    add_sample(front, "Ada")
    dump = site.dump()
    daemon = start_daemon(back)
    daemon.wait_for_event("started")
    wait_until(lambda: list_admitted(back) == ["Ada"])
    front.run("people", "expire", "Ada", "2020-01-31")
    wait_until(lambda: not list_admitted(back))
    site.restore(dump)
    assert "gone back in time" in daemon.wait_for_event("site_failed")["reason"]
    assert list_admitted(back) == []
