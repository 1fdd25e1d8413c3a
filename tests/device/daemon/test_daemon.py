"""The daemon as a real process, with a fake camera and a relay on a pty."""

import os
import socket
import stat
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from lensfr.device.camera.frame import RawFormat
from lensfr.device.simulation.optics.camera import SimulatedCamera
from lensfr.device.simulation.optics.diffraction import compute_psf
from lensfr.device.simulation.optics.masks import make_scattered_zone_plates
from lensfr.device.simulation.optics.reference import GAP_MM
from lensfr.device.simulation.optics.sensor import Sensor
from testbed.commands import RAW_FORMAT_OPTIONS
from testbed.frames import FrameFiles
from testbed.hardware import LIGHTS, create_hooked_process, follow_pose_prompts, wait_until
from tests.support.daemon import get_frame_count, wait_for_frames, wait_for_visit_end


def get_findings(door):
    return {row["part"]: row for row in door.json("status")}


def end_visit(fake_camera, frames, door):
    fake_camera.set(scene=frames.nobody)
    wait_for_visit_end(door)


@pytest.mark.parametrize(("board", "pi"), [("lcus", 4), ("waveshare", 5)], indirect=["board"])
def test_daemon_member_then_stranger_pulses_once(
    start_daemon, enrolled_cli, board, fake_camera, frames, pi
):
    fake_camera.set(board=pi)
    daemon = start_daemon()
    fake_camera.set(scene=frames.member_again)
    assert daemon.wait_for_event("granted")["name"] == "Ada"
    wait_until(lambda: board.received_commands[-2:] == ["open", "shut"])
    fake_camera.set(scene=frames.stranger)
    assert daemon.wait_for_event("denied")["reason"] == "unknown"
    assert board.received_commands.count("open") == 1
    assert [row["event"] for row in enrolled_cli.json("events")] == [
        "enrolled",
        "started",
        "granted",
        "denied",
    ]
    assert [part for part, row in get_findings(enrolled_cli).items() if not row["ok"]] in (
        [],
        ["clock"],
    )


def test_daemon_gallery_change_applies_to_next_visit(
    start_daemon, enrolled_cli, board, fake_camera, frames
):
    daemon = start_daemon()
    enrolled_cli.run("people", "disable", "Ada")
    fake_camera.set(scene=frames.member_again)
    assert daemon.wait_for_event("denied")["reason"] == "disabled"
    enrolled_cli.run("people", "remove", "Ada")
    end_visit(fake_camera, frames, enrolled_cli)
    fake_camera.set(scene=frames.member_again)
    assert daemon.wait_for_event("denied", 2)["reason"] == "unknown"
    assert "open" not in board.received_commands


def test_enrolment_through_daemon_keeps_door_locked(
    start_daemon, enrolled_cli, board, fake_camera, frames, spawn_lensfr
):
    daemon = start_daemon()
    assert stat.S_IMODE((enrolled_cli.home / "door.sock").stat().st_mode) == 0o600
    enrolment = spawn_lensfr(enrolled_cli.home, "enroll", "Ada", "--expires", "2099-01-05 17:30")
    assert any("in front of the camera" in line for line in enrolment.popen.stderr)
    assert "Someone else" in enrolled_cli.run_expecting_failure("enroll", "Eve")
    guidance = follow_pose_prompts(enrolment, fake_camera, frames.poses)
    assert enrolment.finish()[0] == 0
    assert "Smile" in guidance
    assert enrolled_cli.count_samples() == {"Ada": 6}
    assert enrolled_cli.json("people", "list")[0]["expires"] == "2099-01-05 17:30"
    wait_for_frames(enrolled_cli, 8)
    assert "open" not in board.received_commands
    end_visit(fake_camera, frames, enrolled_cli)
    fake_camera.set(scene=frames.member_again)
    assert daemon.wait_for_event("granted")["name"] == "Ada"


def test_enrolment_abandoned_stores_nothing_and_resumes_recognition(
    start_daemon, enrolled_cli, fake_camera, frames, spawn_lensfr
):
    daemon = start_daemon()
    fake_camera.set(scene=frames.stranger)
    enrolment = spawn_lensfr(enrolled_cli.home, "enroll", "Grace")
    while "pose 2" not in enrolment.popen.stderr.readline():
        assert enrolment.popen.poll() is None
    enrolment.popen.kill()
    wait_until(lambda: enrolled_cli.json("door")[0]["cue"] == "not_enrolled")
    end_visit(fake_camera, frames, enrolled_cli)
    fake_camera.set(scene=frames.member_again)
    assert daemon.wait_for_event("granted")["name"] == "Ada"
    assert enrolled_cli.count_samples() == {"Ada": 1}


def test_daemon_second_instance_is_refused_without_touching_relay(
    start_daemon, enrolled_cli, board, spawn_lensfr
):
    start_daemon()
    heard = len(board.received_commands)
    status, error = spawn_lensfr(enrolled_cli.home, "run").finish()
    assert (status, len(board.received_commands)) == (1, heard)
    assert "already running" in error


def test_daemon_after_restore_reloads_gallery(
    start_daemon, enrolled_cli, fake_camera, frames, tmp_path
):
    daemon = start_daemon()
    enrolled_cli.run("backup", tmp_path / "all.zip")
    enrolled_cli.run("people", "remove", "Ada")
    enrolled_cli.run("restore", tmp_path / "all.zip", "--yes", "--bring-back")
    daemon.wait_for_event("started", 2)
    fake_camera.set(scene=frames.member_again)
    assert daemon.wait_for_event("granted")["name"] == "Ada"


def test_daemon_under_systemd_sends_ready_then_heartbeats(start_daemon, board, fake_camera):
    name = f"lensfr-test-{os.getpid()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("\0" + name)
        systemd.settimeout(20)
        start_daemon(NOTIFY_SOCKET="@" + name, WATCHDOG_USEC="400000")
        assert [systemd.recv(64) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
        assert board.received_commands == ["shut"]
        fake_camera.set(fault="wedge")
        systemd.settimeout(1.5)
        with pytest.raises(TimeoutError):
            any(not systemd.recv(64) for _ in range(100))


def test_frame_loop_without_motion_skips_frames(enrolled_cli, fake_camera, frames):
    fake_camera.set(scene=frames.nobody)
    report = 'print(\'{"event": "processed"}\', flush=True)'
    with closing(create_hooked_process(report)(enrolled_cli.home, "run", "--json")) as daemon:
        daemon.wait_for_event("started")
        wait_until(lambda: get_frame_count(enrolled_cli) > 45)  # for the exposure to settle
        processed, seen = len(daemon.get_events("processed")), get_frame_count(enrolled_cli)
        wait_until(lambda: get_frame_count(enrolled_cli) > seen + 45)
        assert 0 < len(daemon.get_events("processed")) - processed < 10


def test_daemon_default_liveness_requires_challenge_response(
    enrolled_cli, board, fake_camera, frames, spawn_lensfr
):
    enrolled_cli.write_config(board.config().replace('liveness = "off"', "") + LIGHTS)
    fake_camera.set(scene=frames.member_again)
    daemon = spawn_lensfr(enrolled_cli.home, "run", "--json")
    assert daemon.wait_for_event("denied")["reason"] == "no_answer_to_lights"
    assert "GPIO 23" in get_findings(enrolled_cli)["liveness"]["detail"]
    end_visit(fake_camera, frames, enrolled_cli)
    assert "open" not in board.received_commands
    fake_camera.set(lit={23: frames.member_left, 24: frames.member_right})
    assert daemon.wait_for_event("granted")["name"] == "Ada"
    wait_until(lambda: "open" in board.received_commands)


def test_daemon_without_lamps_denies_and_reports_cause(
    enrolled_cli, board, fake_camera, frames, spawn_lensfr
):
    enrolled_cli.write_config(board.config().replace('liveness = "off"', ""))
    fake_camera.set(scene=frames.member_again)
    assert (
        spawn_lensfr(enrolled_cli.home, "run", "--json").wait_for_event("denied")["reason"]
        == "no_answer_to_lights"
    )
    assert "open" not in board.received_commands
    assert "[lights]" in get_findings(enrolled_cli)["liveness"]["detail"]


def get_resident_megabytes(process):
    return int(Path(f"/proc/{process.popen.pid}/statm").read_text().split()[1]) * 4096 / 1e6


@pytest.mark.soak
def test_daemon_after_15000_frames_memory_is_flat(
    empty_home_cli, board, fake_camera, spawn_lensfr, tmp_path
):
    # The reference camera's middle, with larger pixels, so that the frames take minutes.
    sensor = Sensor(RawFormat(384, 288, "BGGR", 12, 256), pitch=0.0093, gain=1)
    psf = compute_psf(
        make_scattered_zone_plates(np.random.default_rng(0), GAP_MM), GAP_MM, sensor.pitch
    )
    small_frames = FrameFiles(SimulatedCamera(psf, GAP_MM, sensor), tmp_path)
    empty_home_cli.calibrate("--point-source", small_frames.point_source, *RAW_FORMAT_OPTIONS)
    empty_home_cli.run("enroll", "Ada", small_frames.member)
    empty_home_cli.write_config(board.config())
    fake_camera.set(model="imx477_small", scene=small_frames.member, paced=False)
    daemon = spawn_lensfr(
        empty_home_cli.home, "run", "--json", MALLOC_ARENA_MAX=1
    )  # as the systemd unit sets it
    daemon.wait_for_event("granted")
    sizes = []
    while (count := get_frame_count(empty_home_cli)) < 15_000:
        for number, scene in enumerate((small_frames.stranger, small_frames.member_again), 1):
            fake_camera.set(scene=scene)
            while get_frame_count(empty_home_cli) < count + 400 * number:
                time.sleep(0.2)
        # With the doorway empty, it holds no visitor's frames.
        end_visit(fake_camera, small_frames, empty_home_cli)
        sizes += [get_resident_megabytes(daemon)] * (count > 3000)
    assert len(daemon.get_events("granted")) > 3
    assert max(sizes[-5:]) - max(sizes[:5]) < 3
