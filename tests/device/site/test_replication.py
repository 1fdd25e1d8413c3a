"""Replication of changes and events between doors."""

import numpy as np
import pytest

import lensfr
from lensfr.device.audit.event import Event
from lensfr.device.audit.log import AuditLog
from lensfr.device.camera.frame import RawFormat
from lensfr.device.recognition.system import open_recognition
from lensfr.device.simulation.optics.camera import SimulatedCamera
from lensfr.device.simulation.optics.diffraction import compute_psf
from lensfr.device.simulation.optics.masks import make_scattered_zone_plates
from lensfr.device.simulation.optics.reference import GAP_MM
from lensfr.device.simulation.optics.sensor import Sensor
from lensfr.device.storage.config import MatchSettings
from lensfr.device.storage.home import Home
from testbed.commands import RAW_FORMAT_OPTIONS
from testbed.frames import FrameFiles
from tests.support.site import list_admitted, read_access, read_database_bytes, synchronise


@pytest.fixture
def two_doors(site, frames):
    """Two doors that both admit Ada and Robert."""
    front, back = site.create_doors("front", "back")
    front.run("enroll", "Ada", frames.member)
    back.run("enroll", "Robert", frames.stranger)
    synchronise(front)
    return front, back


def test_enrolment_at_one_door_is_admitted_at_a_door_with_another_mask(site, frames, tmp_path):
    front, back = site.create_doors("front", "back")
    sensor = Sensor(RawFormat(384, 288, "BGGR", 12, 256), pitch=0.0093, gain=1)
    psf = compute_psf(
        make_scattered_zone_plates(np.random.default_rng(0), GAP_MM), GAP_MM, sensor.pitch
    )
    other = FrameFiles(SimulatedCamera(psf, GAP_MM, sensor), tmp_path)
    back.calibrate("--point-source", other.point_source, *RAW_FORMAT_OPTIONS)
    front.run("enroll", "Ada", frames.member)
    synchronise(back)
    assert back.identify_names(other.member_again, other.stranger) == ["Ada", "unknown"]
    assert "already enrolled as Ada" in back.run_expecting_failure(
        "enroll", "Eve", other.member_again
    )
    back.write_config('liveness = "off"')
    (visit := tmp_path / "visit").mkdir()
    for number in range(10):
        (visit / f"{number}.npy").symlink_to(other.member_again)
    assert [entry["event"] for entry in back.json("run", "--replay", visit)] == ["granted"]
    back.run("people", "doors", "Ada", "front")
    assert [entry["reason"] for entry in back.json("run", "--replay", visit)] == ["other_door"]


def test_threshold_with_door_rules_counts_only_this_doors_people(two_doors, tmp_path):
    front, back = two_doors
    with open_recognition(Home.open(back.home), MatchSettings()) as recognition:
        two_person_threshold = recognition.matcher.compute_threshold()
        front.run("groups", "add", "Shop", "--doors", "FRONT")
        (roster := tmp_path / "list.csv").write_text("name,group,doors\nAda,Shop,\nRobert,,roof")
        assert "no door 'roof'" in back.run_expecting_failure("people", "import", roster)
        roster.write_text("name,group,doors\nAda,Shop,\nRobert,,back")
        back.run("people", "import", roster, "--dry-run")
        synchronise(front)
        assert list_admitted(front) == ["Ada", "Robert"]
        back.run("people", "import", roster)
        assert recognition.matcher.compute_threshold() < two_person_threshold
        synchronise(front)
        assert (list_admitted(front), list_admitted(back)) == (["Ada"], ["Robert"])
        front.run("groups", "change", "Shop", "--doors", "all")
        synchronise(back)
        assert recognition.matcher.compute_threshold() == two_person_threshold


def test_unique_values_set_at_two_doors_are_checked_site_wide(two_doors):
    front, back = two_doors
    front.run("people", "card", "Ada", 7)
    assert "belongs to Ada" in back.run_expecting_failure("people", "card", "Robert", 7)
    for old, new in (("Ada", "x"), ("Robert", "Ada"), ("x", "Robert")):
        front.run("people", "rename", old, new)
    synchronise(back)
    assert read_access(back) == {"Ada": "any time", "Robert": "any time, card 7"}
    assert [entry["name"] for entry in back.json("events", "--event", "enrolled")] == ["Ada"]


def test_change_during_outage_is_refused_unless_it_narrows(two_doors, frames, tmp_path):
    front, back = two_doors
    back.network.state = "cut"
    for command in (
        ("people", "enable", "Ada"),
        ("enroll", "Ada", frames.member_again),
        ("groups", "add", "Lab"),
    ):
        assert "can only disable or remove" in back.run_expecting_failure(*command)
    (roster := tmp_path / "list.csv").write_text("name,active,card\nAda,no,\nRobert,yes,7")
    assert "Error: 'Robert'" in back.run_expecting_failure("people", "import", roster)
    assert read_access(back) == {"Ada": "disabled", "Robert": "any time"}
    assert "NOT at front" in back.run("people", "remove", "Robert").stderr
    assert "2 revocations" in back.run("site", "status", ok=False).output
    front.run("people", "rename", "Robert", "Bob")
    front.run("people", "card", "Ada", 9)
    back.network.state = "up"
    synchronise(back, front)
    assert read_access(front) == read_access(back) == {"Ada": "disabled, card 9"}


def test_disable_with_silent_server_applies_locally(two_doors):
    _, back = two_doors
    back.network.state = "silent"
    back.run("people", "disable", "Ada")
    assert list_admitted(back) == ["Robert"]


def test_removal_with_a_door_offline_erases_everywhere_once_confirmed(site, two_doors):
    front, back = two_doors
    back.run("people", "card", "Robert", 987654)
    back.network.state = "cut"
    with AuditLog(back.log) as log:
        log.add_event(Event("granted", "Robert", "recognised"))
    front.run("people", "remove", "Robert")
    unconfirmed = {
        entry["name"]: entry["unconfirmed_removals"] for entry in front.json("site", "status")
    }
    assert unconfirmed == {"back": 1, "front": 0}
    back.network.state = "up"
    synchronise(back)
    assert "pending:" not in front.run("site", "status").output
    tables = str([site.execute(f"SELECT * FROM lensfr.{name}") for name in ("records", "events")])
    for content in (read_database_bytes(front), read_database_bytes(back), tables.lower().encode()):
        assert b"robert" not in content
        assert b"card 987654" not in content
    assert site.execute("SELECT count(*) FROM lensfr.faces") == [(1,)]
    (entry,) = front.json("events", "--site", "--event", "granted")
    assert (entry["name"], entry["door"]) == (None, "back")


def test_restore_at_a_door_revives_nobody_and_duplicates_no_event(two_doors, frames, tmp_path):
    front, back = two_doors
    back.run("backup", tmp_path / "old.zip")
    front.run("people", "remove", "Robert")
    synchronise(back)
    assert "are the site's" in back.run("restore", tmp_path / "old.zip", "--yes").output
    assert list_admitted(back) == ["Ada"]
    for file in ("gallery.db", "events.db"):
        (back.home / file).write_bytes(b"junk" * 2000)
    back.run("restore", tmp_path / "old.zip", "--yes")
    synchronise(back)
    assert back.identify_names(frames.member_again, frames.stranger) == ["Ada", "unknown"]
    assert len(front.json("events", "--site", "--event", "enrolled")) == 2
    back.run("site", "leave")
    back.run("restore", tmp_path / "old.zip", "--yes")
    assert list(back.count_samples()) == ["Ada"]
    assert b"robert" not in read_database_bytes(back)


def test_site_events_when_filtered_and_paged_include_unsent_events(two_doors):
    front, back = two_doors
    with AuditLog(back.log) as log:
        with log.database.write_transaction():
            for number in range(1200):
                log.add_event(Event("granted", "Ada", str(number)))
        log.prune_events(None, 100)
    synchronise(back)
    door = lensfr.Installation(front.home)
    latest = list(door.events(name="ad", door="Back", last=700))
    earlier = list(door.events(person="Ada", door="back", last=700, older_than=latest[0].id))
    assert [int(entry.reason) for entry in (*earlier, *latest)] == list(range(1200))
    assert len(door.people.export("Ada").events) == 1201
    assert front.run("events", "--site", "--csv").stdout.splitlines()[0].endswith(",door")
