"""Cards and PINs at the real service, through a Wiegand reader on the fake pins."""

from datetime import date

import pytest

import lensfr
from lensfr.device.daemon import ipc
from lensfr.device.storage.home import Home
from testbed.hardware import wait_until
from testbed.network import find_free_port
from tests.support.daemon import get_failed_findings
from tests.support.readers import D1_PIN, READER_CONFIG, FakeWiegandReader


@pytest.fixture
def start_with_reader(start_daemon, pins):
    def start(settings=""):
        daemon = start_daemon(settings=READER_CONFIG + settings)
        wait_until(lambda: pins.is_held(D1_PIN))
        return daemon, FakeWiegandReader(pins)

    return start


def test_reader_camera_down_admits_card_and_visitor_pin(
    start_with_reader, enrolled_cli, board, fake_camera
):
    people = lensfr.Installation(enrolled_cli.home).people
    people.add("Bob", card=45678)
    people.add("Grace", expires=date(2099, 1, 1))
    pin = people.issue_pin("Grace")
    daemon, reader = start_with_reader()
    fake_camera.set(fault="absent")
    daemon.wait_for_event("camera_failed")

    reader.present_card(999)
    assert daemon.wait_for_event("denied")["reason"] == "unknown_card"
    assert "the last unknown card was 999" in enrolled_cli.run("status").stdout
    assert "open" not in board.received_commands
    reader.present_card(45678)
    wait_until(lambda: "open" in board.received_commands)
    reader.type_keys(f"{pin}#")
    daemon.wait_for_event("granted", 2)
    grants = [(event["name"], event["reason"]) for event in daemon.get_events("granted")]
    assert grants == [("Bob", "card"), ("Grace", "pin")]
    wait_until(lambda: people.get("Grace").last_visit)

    enrolled_cli.run("lockdown")
    reader.present_card(45678)
    assert daemon.wait_for_event("denied", 2)["reason"] == "lockdown"
    stored = b"".join(path.read_bytes() for path in enrolled_cli.home.glob("*.db*"))
    assert pin.encode() not in stored


def test_reader_two_credentials_unlocks_only_after_the_second(
    start_with_reader, enrolled_cli, board, fake_camera, frames
):
    pin = enrolled_cli.run("people", "pin", "Ada").stdout.strip()
    daemon, reader = start_with_reader("two_credentials = true\n")
    fake_camera.set(scene=frames.member_again)
    wait_until(lambda: enrolled_cli.json("door")[0]["cue"] == "second_credential")
    assert "open" not in board.received_commands
    reader.type_keys(f"{pin}#", bit_count=8)
    assert daemon.wait_for_event("granted")["reason"] == "face_and_pin"
    wait_until(lambda: "open" in board.received_commands)
    assert enrolled_cli.json("people", "list")[0]["learnt_samples"] == 0  # liveness is off


def test_reader_unplugged_is_logged_and_fails_status(start_with_reader, enrolled_cli, tmp_path):
    daemon, _ = start_with_reader(f'keypad_device = "{tmp_path}/keypad"\n')
    assert "No such file" in daemon.wait_for_event("reader_failed")["reason"]
    assert "keypad" in get_failed_findings(enrolled_cli)["reader"]


def test_simulated_door_presents_a_card_on_request(empty_home_cli, spawn_lensfr):
    empty_home_cli.run("people", "add", "Bob", "--card", 45678, "--simulate")
    address = f"127.0.0.1:{find_free_port()}"
    daemon = spawn_lensfr(empty_home_cli.home, "run", "--simulate", "--console", address, "--json")
    daemon.wait_for_event("started")
    home = Home.open(empty_home_cli.home).get_simulation_home()
    ipc.request_reply(home, {"command": "credential", "card": 45678})
    assert daemon.wait_for_event("granted")["reason"] == "card"
    assert ipc.request_reply(home, {"command": "preview"})["reader_decision"]["name"] == "Bob"
    assert not empty_home_cli.log.exists()
