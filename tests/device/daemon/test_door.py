"""Inputs, commands and the lock, with the daemon as a real process."""

import os
import resource
import signal
import time
from datetime import datetime

import pytest

from lensfr import Installation, LensfrError
from lensfr.device.daemon import ipc
from lensfr.device.door.commands import MAX_REQUEST_AGE_SECONDS
from lensfr.device.hardware.pins import OutputPin
from lensfr.device.storage.home import Home
from testbed.hardware import INPUT_PINS, wait_until
from tests.support.daemon import (
    get_door_state,
    get_failed_findings,
    press_exit_button,
    run_lock_side,
    wait_for_frames,
)

ALWAYS = "daily 00:00-24:00"


def test_inputs_each_change_drives_lock_and_logs_alarm(
    start_daemon, enrolled_cli, board, wiring, fake_camera, frames
):
    daemon = start_daemon(30, wiring.config(held_open_seconds=1))
    assert not get_failed_findings(enrolled_cli)
    wiring.set("door_contact", True)
    daemon.wait_for_event("held_open")
    assert "while it was locked" in get_failed_findings(enrolled_cli)["door contact"]
    wiring.set("door_contact", False)
    wiring.set("tamper", True)
    daemon.wait_for_event("tamper")
    wiring.set("tamper", False)
    daemon.wait_for_event("tamper_ended")
    assert "open" not in board.received_commands

    fake_camera.set(scene=frames.member_again)
    wait_until(lambda: board.is_open)
    wiring.set("door_contact", True)
    assert daemon.wait_for_event("entered")["name"] == "Ada"
    wiring.set("door_contact", False)
    wait_until(lambda: not board.is_open, 10)

    enrolled_cli.run("lockdown")
    wiring.set("fire_alarm", True)
    wait_until(lambda: board.is_open)
    assert "fire alarm is on" in enrolled_cli.run_expecting_failure("lock")
    assert board.is_open
    wiring.set("fire_alarm", False)
    wait_until(lambda: not board.is_open)
    wiring.press_exit()
    wait_until(lambda: board.is_open)
    assert "exit button" in enrolled_cli.run_expecting_failure("lock")
    logged = [row["event"] for row in enrolled_cli.json("events")]
    assert logged.count("forced_open") == 1
    assert logged[-4:] == ["lockdown_started", "fire_alarm", "fire_alarm_ended", "exit_pressed"]


def test_exit_button_during_enrolment_full_disk_and_camera_hang_unlocks(
    start_daemon, enrolled_cli, board, wiring, fake_camera, frames, spawn_lensfr
):
    daemon = start_daemon(0.3, wiring.config())
    enrolment = spawn_lensfr(enrolled_cli.home, "enroll", "Grace")
    assert any("in front of" in line for line in enrolment.popen.stderr)
    press_exit_button(wiring, board)
    assert enrolment.popen.poll() is None
    enrolment.popen.kill()
    wait_until(lambda: get_door_state(enrolled_cli)["cue"] == "idle")

    resource.prlimit(daemon.popen.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
    press_exit_button(wiring, board)
    assert "disk is full" in daemon.wait_for_event("log_failed")["reason"]
    assert "cannot be logged" in enrolled_cli.run_expecting_failure("unlock")
    fake_camera.set(scene=frames.member_again)
    assert "cannot be logged" in daemon.wait_for_event("not_opened")["reason"]
    assert "Nobody is let in" in get_failed_findings(enrolled_cli)["log"]
    assert board.received_commands.count("open") == 2
    for level in (True, False):
        wiring.set("fire_alarm", level)
        wait_until(lambda level=level: board.is_open == level)
    resource.prlimit(daemon.popen.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    daemon.wait_for_event("log_recovered")
    logged = [row["event"] for row in enrolled_cli.json("events")]
    assert [logged.count(kind) for kind in ("exit_pressed", "fire_alarm", "granted")] == [2, 1, 0]

    fake_camera.set(fault="wedge")
    wait_until(
        lambda: (
            ipc.request_reply(Home.open(enrolled_cli.home), {"command": "preview"})["guidance"]
            == "Waiting for a picture"
        )
    )
    press_exit_button(wiring, board)


@pytest.mark.parametrize("name", ["gallery.db", "events.db"])
def test_exit_button_with_damaged_database_unlocks(
    enrolled_cli, board, wiring, fake_camera, frames, spawn_lensfr, name
):
    enrolled_cli.write_config(board.config(0.3) + wiring.config())
    fake_camera.set(scene=frames.member_again)
    original = (path := enrolled_cli.home / name).read_bytes()
    path.write_bytes(original[:200] + bytes(9000))
    daemon = spawn_lensfr(enrolled_cli.home, "run", "--json")
    assert name in daemon.wait_for_event("recognition_failed")["reason"]
    press_exit_button(wiring, board)
    assert "recognises nobody" in get_failed_findings(enrolled_cli)["daemon"]
    assert name in enrolled_cli.run_expecting_failure("enroll", "Grace")
    (repaired := enrolled_cli.home / "mended").write_bytes(original)
    repaired.replace(path)
    assert daemon.wait_for_event("granted")["name"] == "Ada"
    assert len(daemon.get_events("recognition_failed")) == 1


def test_inputs_one_pin_busy_others_keep_working(start_daemon, enrolled_cli, board, wiring):
    with OutputPin(INPUT_PINS["fire_alarm"]):
        daemon = start_daemon(0.3, wiring.config())
        assert "Another program" in get_failed_findings(enrolled_cli)["fire alarm"]
        press_exit_button(wiring, board)
    daemon.wait_for_event("fire_alarm_recovered")


def test_unlock_without_daemon_pulses_relay(empty_home_cli, board):
    assert "No lock is configured" in empty_home_cli.run_expecting_failure("unlock")
    empty_home_cli.write_config("trust_clock = true\n" + board.config(0.2))
    empty_home_cli.run("unlock", "--simulate")
    assert board.received_commands == []
    with Installation(empty_home_cli.home, by="reception") as door:
        door.controller.unlock()
    wait_until(lambda: board.received_commands[:3] == ["shut", "open", "shut"])
    assert [(row["event"], row["by"]) for row in empty_home_cli.json("events")] == [
        ("unlocked", "reception")
    ]
    assert "not running" in empty_home_cli.run_expecting_failure("hold-open", "1h")
    empty_home_cli.run("lockdown")
    assert "lockdown" in empty_home_cli.run_expecting_failure("unlock")
    empty_home_cli.run("lockdown", "--end")
    board.unplug()
    assert "cannot be reached" in empty_home_cli.run_expecting_failure("unlock")
    assert board.received_commands.count("open") == 1


def test_overrides_file_unreadable_means_lockdown(empty_home_cli, board):
    empty_home_cli.write_config(board.config(0.1))
    (empty_home_cli.home / "orders.json").write_text('{"version": 1, "lockd')
    assert "lockdown" in empty_home_cli.run_expecting_failure("unlock")
    assert "cannot be read" in get_failed_findings(empty_home_cli)["orders"]
    empty_home_cli.run("lockdown", "--end")
    empty_home_cli.run("unlock")


def test_commands_through_daemon_drive_relay_and_persist(
    start_daemon, enrolled_cli, board, fake_camera, frames
):
    daemon = start_daemon(0.3)
    enrolled_cli.run("unlock")
    wait_until(lambda: board.received_commands == ["shut", "open", "shut"])
    assert enrolled_cli.json("events", "--event", "unlocked")[0]["by"]
    assert "has passed" in enrolled_cli.run_expecting_failure("hold-open", "2020-01-01", "10:00")
    enrolled_cli.run("hold-open", "1s")
    assert daemon.wait_for_event("hold_open_ended")["reason"] == "end time reached"

    enrolled_cli.run("hold-open", "1h")
    wait_until(lambda: board.received_commands[3:] == ["open", "shut", "open"])
    fake_camera.set(fault="absent")
    daemon.wait_for_event("camera_failed")
    fake_camera.set(fault=None)
    enrolled_cli.run("models", "install", "unet")
    daemon.wait_for_event("started", 2)
    assert board.received_commands[5:] == ["open"]

    resource.prlimit(daemon.popen.pid, resource.RLIMIT_FSIZE, (0, 0))
    assert "not saved" in enrolled_cli.run_expecting_failure("lockdown")
    fake_camera.set(scene=frames.member_again)
    assert daemon.wait_for_event("denied")["reason"] == "lockdown"
    daemon.popen.kill()
    daemon.finish()
    assert (get_door_state(enrolled_cli)["lockdown"], board.received_commands[5:]) == (
        True,
        ["open", "shut"],
    )


def test_event_writer_undecodable_path_blocks_no_other_event(empty_home_cli):
    with run_lock_side(empty_home_cli.home) as daemon:
        daemon.events.set_fault("camera", os.fsdecode(b"/home/\xff is missing"))
        daemon.lock_service.update_input("tamper", True)
    assert [row["event"] for row in empty_home_cli.json("events")] == ["camera_failed", "tamper"]


def test_schedule_starts_only_with_member_on_working_day(
    start_daemon, enrolled_cli, board, fake_camera, frames
):
    def play_visit():
        daemon = start_daemon(0.1)
        fake_camera.set(scene=frames.member_again)
        daemon.wait_for_event("granted")
        wait_for_frames(enrolled_cli, 2)  # the grant has then reached the lock
        wait_until(lambda: get_door_state(enrolled_cli)["reason"] != "face")
        fake_camera.set(scene=frames.nobody)
        reason = get_door_state(enrolled_cli)["reason"]
        daemon.popen.terminate()
        daemon.finish()
        return reason

    today = datetime.now().astimezone().date()
    enrolled_cli.write_config(board.config())
    enrolled_cli.run("unlocked-hours", ALWAYS)
    enrolled_cli.run("holidays", "add", today)
    assert play_visit() is None
    enrolled_cli.run("holidays", "remove", today)
    assert play_visit() == "schedule"
    enrolled_cli.run("lock")
    assert play_visit() is None


def test_unlock_sent_to_frozen_daemon_has_no_late_effect(
    start_daemon, enrolled_cli, board, monkeypatch
):
    monkeypatch.setattr("socket.socket.settimeout", lambda self, _: self.setblocking(False))
    daemon = start_daemon()
    daemon.popen.send_signal(signal.SIGSTOP)
    with pytest.raises(LensfrError, match="stopped answering"):
        Installation(enrolled_cli.home).controller.unlock()
    monkeypatch.undo()
    time.sleep(MAX_REQUEST_AGE_SECONDS)  # ages the queued request
    daemon.popen.send_signal(signal.SIGCONT)
    wait_for_frames(enrolled_cli, 15)
    assert (get_door_state(enrolled_cli)["lock"], board.received_commands) == ("shut", ["shut"])


def test_lock_on_frozen_daemon_during_fire_leaves_door_unlocked(
    start_daemon, enrolled_cli, board, wiring
):
    wiring.set("fire_alarm", True)
    daemon = start_daemon(0.3, wiring.config())
    daemon.popen.send_signal(signal.SIGSTOP)
    assert "left as it is" in enrolled_cli.run_expecting_failure("lock")
    assert board.received_commands == ["open"]


# The manual's table. For each state, whether the door is unlocked once the daemon is dead, once
# systemd has run `lensfr lock --keep-orders`, and once the daemon is back.
AFTER_A_KILL = {
    "lcus": {"pulse": "YNN", "standing": "YNY", "fire": "YYY"},
    "waveshare": {"pulse": "NNN", "standing": "NNY", "fire": "YYY"},
    "strict gpio": {"pulse": "NNN", "standing": "NNY", "fire": "NNY"},
}


@pytest.mark.parametrize(
    ("output", "board"),
    [("lcus", "lcus"), ("waveshare", "waveshare"), ("strict gpio", "lcus")],
    indirect=["board"],
)
def test_relay_after_sigkill_in_each_state_matches_manual(
    enrolled_cli, board, pins, wiring, fake_camera, frames, spawn_lensfr, output
):
    def is_open():
        return bool(pins.read_level(17)) if "gpio" in output else board.is_open

    def spawn_daemon():
        fake_camera.set(scene=frames.nobody)
        started = spawn_lensfr(enrolled_cli.home, "run", "--json")
        wait_until(lambda: get_door_state(enrolled_cli)["running"])
        return started

    def start_schedule():
        enrolled_cli.run("unlocked-hours", ALWAYS)
        fake_camera.set(scene=frames.member_again)
        wait_until(is_open)
        wiring.set("door_contact", True)
        daemon.wait_for_event("unlocked_hours_started")
        wait_until(lambda: '"start"' in (enrolled_cli.home / "orders.json").read_text())

    def assert_settles(expected):
        board.wait_until_idle()
        wait_until(lambda: is_open() == (expected == "Y"), 10)
        if expected == "Y" and output == "waveshare" and daemon.popen.poll() is not None:
            assert not board.is_timed  # a pulse would also be on now, but would end by itself

    pins.make_strict()
    lock = board.config(2 if output == "waveshare" else 30)
    if "gpio" in output:
        lock = 'liveness = "off"\n[lock]\nkind = "gpio"\npin = 17\nseconds = 30\n'
    enrolled_cli.write_config(f"trust_clock = true\n{lock}{wiring.config()}")
    daemon = spawn_daemon()
    for kind, reason, begin in (
        (None, None, lambda: None),
        ("pulse", "administrator", lambda: enrolled_cli.run("unlock")),
        ("pulse", "exit", wiring.press_exit),
        ("pulse", "face", lambda: fake_camera.set(scene=frames.member_again)),
        ("standing", "administrator", lambda: enrolled_cli.run("hold-open", "1h")),
        ("standing", "schedule", start_schedule),
        (None, "lockdown", lambda: enrolled_cli.run("lockdown")),
        ("fire", "fire", lambda: wiring.set("fire_alarm", True)),
    ):
        if output != "lcus" and reason in ("exit", "face", "schedule"):
            continue  # a relay is told the same as for an administrator's pulse or hold
        begin()
        wait_until(lambda reason=reason: get_door_state(enrolled_cli)["reason"] == reason)
        dead, locked, back = AFTER_A_KILL[output].get(kind, "NNN")
        daemon.popen.kill()
        daemon.finish()
        assert_settles(dead)
        enrolled_cli.run("lock", "--keep-orders", ok=kind != "fire")
        assert_settles(locked)
        daemon = spawn_daemon()
        assert_settles(back)
        assert get_door_state(enrolled_cli)["reason"] == (None if kind == "pulse" else reason)
        if kind == "standing":
            enrolled_cli.run("lock")
            assert_settles("N")
    daemon.popen.terminate()
    daemon.finish()
    assert_settles(dead)
