"""Whatever fails, the door ends up locked, the cause is reported, and no data is lost."""

import os
import resource
import signal
import subprocess
import sys

import pytest

from testbed.hardware import wait_until
from tests.support.daemon import wait_for_frames


def unlock_by_face(daemon, fake_camera, frames, board):
    fake_camera.set(scene=frames.member_again)
    daemon.wait_for_event("granted")
    wait_until(lambda: board.is_open)


def test_daemon_sigterm_during_pulse_locks_door(start_daemon, board, fake_camera, frames):
    daemon = start_daemon(seconds=30)
    unlock_by_face(daemon, fake_camera, frames, board)
    daemon.popen.terminate()
    assert daemon.finish()[0] == 0
    assert board.received_commands[-1] == "shut"


def test_lock_after_sigkill_locks_door_and_daemon_restarts(
    start_daemon, enrolled_cli, board, fake_camera, frames
):
    daemon = start_daemon(seconds=30)
    unlock_by_face(daemon, fake_camera, frames, board)
    daemon.popen.kill()
    daemon.finish()
    assert board.is_open
    enrolled_cli.write_config("broken [")
    enrolled_cli.run("lock")
    wait_until(lambda: not board.is_open)
    assert start_daemon().wait_for_event("granted")["name"] == "Ada"


def test_lock_on_running_or_frozen_daemon_locks_door(
    start_daemon, enrolled_cli, board, fake_camera, frames
):
    daemon = start_daemon(seconds=30)
    unlock_by_face(daemon, fake_camera, frames, board)
    enrolled_cli.run("lock")
    wait_until(lambda: not board.is_open, 10)
    daemon.popen.send_signal(signal.SIGSTOP)
    heard = len(board.received_commands)
    enrolled_cli.run("lock")
    wait_until(lambda: board.received_commands[heard:] == ["shut"])


def test_lock_service_with_hung_frame_loop_relocks_and_stops(
    start_daemon, board, fake_camera, frames
):
    daemon = start_daemon(seconds=1.5)
    unlock_by_face(daemon, fake_camera, frames, board)
    fake_camera.set(fault="wedge")
    wait_until(lambda: not board.is_open, 10)
    heard = len(board.received_commands)
    daemon.popen.terminate()
    wait_until(lambda: board.received_commands[heard:] == ["shut"], 4)
    assert daemon.finish()[0] != 0


@pytest.mark.parametrize("fault", ["hang", "absent", "repeat"])
def test_camera_failure_leaves_lock_unchanged_and_recovers(
    start_daemon, enrolled_cli, board, fake_camera, frames, fault
):
    daemon = start_daemon(seconds=30)
    unlock_by_face(daemon, fake_camera, frames, board)
    fake_camera.set(fault=fault)
    assert "ribbon cable" in daemon.wait_for_event("camera_failed")["reason"]
    assert board.is_open
    assert "ribbon cable" in enrolled_cli.run("status").stdout
    fake_camera.set(fault=None)
    daemon.wait_for_event("camera_recovered")
    assert (board.received_commands.count("open"), len(daemon.get_events("camera_failed"))) == (
        1,
        1,
    )


def test_relay_unplugged_is_reported_and_never_unlocks_late(
    start_daemon, enrolled_cli, board, fake_camera, frames
):
    daemon = start_daemon()
    board.unplug()
    assert "cable" in daemon.wait_for_event("lock_failed")["reason"]
    fake_camera.set(scene=frames.member_again)
    assert daemon.wait_for_event("not_opened")["name"] == "Ada"
    board.plug_in()
    daemon.wait_for_event("lock_recovered")
    wait_for_frames(enrolled_cli, 11)  # longer than the pulse
    assert set(board.received_commands) == {"shut"}


def test_grant_with_unwritable_log_is_refused(
    start_daemon, enrolled_cli, board, fake_camera, frames
):
    daemon = start_daemon()
    resource.prlimit(daemon.popen.pid, resource.RLIMIT_FSIZE, (0, 0))  # every write fails
    fake_camera.set(scene=frames.member_again)
    assert "disk is full" in daemon.wait_for_event("not_opened")["reason"]
    assert (daemon.get_events("granted"), set(board.received_commands)) == ([], {"shut"})
    assert enrolled_cli.count_samples() == {"Ada": 1}


def test_enrolment_on_full_disk_keeps_gallery(enrolled_cli, frames, spawn_lensfr):
    enrolment = spawn_lensfr(enrolled_cli.home, "enroll", "Grace", frames.stranger)
    resource.prlimit(enrolment.popen.pid, resource.RLIMIT_FSIZE, (34_000, 34_000))
    status, error = enrolment.finish()
    assert status == 1
    assert "disk is full" in error
    assert enrolled_cli.count_samples() == {"Ada": 1}


@pytest.mark.parametrize(
    ("name", "hint"),
    [("gallery.db", "restore"), ("events.db", "restore"), ("calibration.npz", "lensfr-calibrate")],
)
def test_daemon_damaged_file_and_no_other_duty_exits(
    enrolled_cli, board, fake_camera, spawn_lensfr, name, hint
):
    enrolled_cli.write_config(board.config())
    path = enrolled_cli.home / name
    path.write_bytes(path.read_bytes()[:200] + bytes(9000))
    status, error = spawn_lensfr(enrolled_cli.home, "run").finish()
    assert (status, set(board.received_commands)) == (1, {"shut"})
    assert name in error
    assert hint in error
    assert hint in enrolled_cli.run("status").stdout


_KILLED_ENROLMENT = """
import os, signal, sqlite3, sys
from lensfr.device.cli.main import main

countdown, connect = int(sys.argv.pop(1)), sqlite3.connect

def kill_at_countdown(statement):
    global countdown
    if statement.split()[0] in ("INSERT", "COMMIT"):
        countdown -= 1
        if countdown < 0:
            os.kill(os.getpid(), signal.SIGKILL)

def connect_with_trace(*arguments, **options):
    connection = connect(*arguments, **options)
    connection.set_trace_callback(kill_at_countdown)
    return connection

sqlite3.connect = connect_with_trace
main()
"""


def test_enrolment_sigkill_at_each_write_is_atomic(enrolled_cli, frames):
    enrolled_cli.run("enroll", "Grace", frames.stranger)
    enrolled_cli.run("people", "remove", "Ada")
    outcomes, status = [], -signal.SIGKILL
    while status == -signal.SIGKILL:
        arguments = [
            len(outcomes),
            "--home",
            enrolled_cli.home,
            "enroll",
            "Ada",
            frames.member,
            frames.member_again,
        ]
        status = subprocess.call([sys.executable, "-c", _KILLED_ENROLMENT, *map(str, arguments)])
        outcomes.append(enrolled_cli.count_samples())
    assert status == 0
    assert outcomes.count({"Grace": 1}) >= 6
    assert all(people in ({"Grace": 1}, {"Ada": 2, "Grace": 1}) for people in outcomes)
    assert enrolled_cli.identify_names(frames.poses[2], frames.stranger) == ["Ada", "Grace"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act for another user")
def test_files_written_by_root_belong_to_service_user(enrolled_cli, frames, start_daemon, tmp_path):
    enrolled_cli.write_config("")
    for path in (enrolled_cli.home, *enrolled_cli.home.iterdir()):
        os.chown(path, 4242, 4242)
    start_daemon()
    enrolled_cli.run("backup", tmp_path / "all.zip")
    enrolled_cli.run("people", "remove", "Ada")
    enrolled_cli.run("models", "install", "unet")
    enrolled_cli.run("restore", tmp_path / "all.zip", "--yes", "--bring-back")
    owners = {
        path.name: path.stat().st_uid
        for path in enrolled_cli.home.rglob("*")
        if not path.is_socket()
    }
    assert {"gallery.db", "events.db", "models"} <= owners.keys()
    assert set(owners.values()) == {4242}


def test_reload_during_enrolment_cancels_it_and_ignores_visitor(
    start_daemon, enrolled_cli, board, fake_camera, frames, spawn_lensfr
):
    daemon = start_daemon()
    enrolment = spawn_lensfr(enrolled_cli.home, "enroll", "Ada")
    assert any("in front of" in line for line in enrolment.popen.stderr)
    fake_camera.set(scene=frames.member_again)
    enrolled_cli.run("models", "install", "unet")
    status, error = enrolment.finish()
    daemon.wait_for_event("started", 2)
    wait_for_frames(enrolled_cli, 23)
    assert (status, set(board.received_commands)) == (1, {"shut"})
    assert "Enrol them again" in error


def test_gallery_moved_away_admits_nobody(start_daemon, enrolled_cli, board, fake_camera, frames):
    daemon = start_daemon()
    (enrolled_cli.home / "gallery.db").rename(enrolled_cli.home / "old.db")
    fake_camera.set(scene=frames.member_again)
    assert "moved or replaced" in daemon.wait_for_event("recognition_failed")["reason"]
    assert set(board.received_commands) == {"shut"}


def test_daemon_repeated_start_failure_is_logged_once(enrolled_cli, fake_camera, spawn_lensfr):
    fake_camera.set(model="imx219")
    assert [spawn_lensfr(enrolled_cli.home, "run").finish()[0] for _ in range(2)] == [1, 1]
    assert [row["event"] for row in enrolled_cli.json("events")] == ["enrolled", "failed"]
    assert "The camera's mode is 1640×1232" in enrolled_cli.run("status").stdout
