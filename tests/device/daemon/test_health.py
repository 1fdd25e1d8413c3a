"""The real daemon raises and clears each problem, in `status`, the log and the door's state."""

import json
import os
from contextlib import closing
from copy import copy

import httpx
import numpy as np
import pytest

from lensfr.device.simulation.optics.camera import build_camera
from lensfr.device.simulation.optics.film import Film
from lensfr.device.simulation.optics.scene import Scene
from lensfr.device.simulation.presentations import Head
from testbed.frames import (
    BACKGROUND,
    IMPOSTOR_PHOTO,
    MEMBER_LANDMARKS,
    MEMBER_PHOTO,
    render_illuminated_frames,
)
from testbed.hardware import DIMMED, LENSFR, CliProcess, wait_until
from testbed.network import find_free_port
from tests.support.browser import REQUEST_TIMEOUT_SECONDS, TOKEN
from tests.support.daemon import (
    get_door_state,
    get_event_names,
    get_failed_findings,
    wait_for_frames,
    wait_for_visit_end,
)

_SETUP = """
from lensfr.device import clock
from lensfr.device.daemon import supervisor
from lensfr.device.daemon.health import denial_monitor, light_test, optics_monitor
from lensfr.device.hardware import system

clock._SYNC_CHECK_INTERVAL_SECONDS = 0.2
supervisor._CLOCK_GRACE_SECONDS = 0
optics_monitor._DIM_DELAY_SECONDS = 1
light_test._TIMEOUT_SECONDS = 30
denial_monitor._RULES = [rule._replace(min_count=2) for rule in denial_monitor._RULES]
system.ROOT /= "nonexistent"
"""
_SINGLE_VISIT_SETUP = """
from lensfr.device.daemon.health import picture_monitor

picture_monitor._RUN_LENGTH = 1
"""


class ShortDelayProcess(CliProcess):
    """A daemon with shorter delays and runs, which cannot see this machine's clock state."""

    command = (*LENSFR[:2], _SETUP + LENSFR[2])


class SingleVisitProcess(CliProcess):
    """A daemon that diagnoses the window and the mask from one visit."""

    command = (*LENSFR[:2], _SINGLE_VISIT_SETUP + LENSFR[2])


@pytest.fixture
def door(enrolled_cli, board, pins):
    pins.add_pwm()
    lock = board.config().replace('liveness = "off"', "trust_clock = true")
    enrolled_cli.write_config(lock + DIMMED)
    return enrolled_cli


def expect_fault(cli, daemon, component):
    """Wait for the fault of `component`, check that every view agrees, and return its message."""
    message = daemon.wait_for_event(f"{component}_failed")["reason"]
    wait_until(lambda: get_door_state(cli)["problems"] == {component: message})
    assert get_failed_findings(cli) == {component: message}
    assert f"{component}_failed" in get_event_names(cli)
    return message


def expect_recovery(cli, daemon, component):
    daemon.wait_for_event(f"{component}_recovered")
    wait_until(lambda: not get_door_state(cli)["problems"])


def test_health_dead_lamp_is_named_after_one_visit_and_cleared_after_repair(
    door, camera, fake_camera, frames, tmp_path
):
    scene = Scene(MEMBER_PHOTO, BACKGROUND)
    member = render_illuminated_frames(camera, Head(MEMBER_LANDMARKS), scene, tmp_path)
    fake_camera.set(**member | {"lit": {12: member["lit"][12]}, "noisy": False})
    with closing(ShortDelayProcess(door.home, "run", "--json")) as daemon:
        message = expect_fault(door, daemon, "lights")
        assert "The right lamp" in message
        assert "GPIO 13" in message
        assert len(daemon.get_events("denied") + daemon.get_events("granted")) == 1

        fake_camera.set(lit=None, scene=frames.nobody)
        wait_for_visit_end(door)
        fake_camera.set(lit=member["lit"])
        expect_recovery(door, daemon, "lights")


def test_health_covered_window_is_a_fault_but_night_is_not(
    door, fake_camera, frames, pins, save_image
):
    black = save_image("black.npy", np.full_like(np.load(frames.nobody), 256))
    reflections = {pin: save_image(f"{pin}.npy", np.load(black) + 8) for pin in (12, 13)}
    fake_camera.set(lit=reflections, unlit=black)
    with closing(ShortDelayProcess(door.home, "run", "--json")) as daemon:
        daemon.wait_for_event("started")
        # A test of the lamps ends when the right one goes off again.
        wait_until(lambda: [duty for _, duty in pins.read_duty_cycles(13)][-2:] == [1, 0])
        wait_until(lambda: pins.read_duty_cycles(12)[-1][1] == 0.25)  # the standby
        wait_for_frames(door, 10)
        assert not get_door_state(door)["problems"]

        fake_camera.set(lit=None, scene=black)
        assert "Uncover" in expect_fault(door, daemon, "window")
        fake_camera.set(scene=frames.nobody)
        expect_recovery(door, daemon, "window")


@pytest.mark.parametrize(
    ("process_class", "visit_count"),
    [(SingleVisitProcess, 1), pytest.param(CliProcess, 3, marks=pytest.mark.soak)],
)
def test_health_dirty_window_and_moved_mask_reach_every_view_and_keep_nobody_out(
    process_class,
    visit_count,
    enrolled_cli,
    board,
    broker,
    camera,
    fake_camera,
    frames,
    rng,
    save_image,
):
    dirty = copy(camera)
    dirty.film = Film(0.6, 6)
    moved = build_camera(camera.psf.mask, 1.25 * camera.gap, camera.sensor)
    broker.start()
    get_payloads = broker.listen()
    address = f"127.0.0.1:{find_free_port()}"
    enrolled_cli.write_config("trust_clock = true\n" + board.config() + broker.config())
    fake_camera.set(scene=frames.nobody)

    def expect_remote_problems(expected):
        wait_until(lambda: get_payloads("lensfr/door/problems")[-1:] == [json.dumps(expected)])
        response = httpx.get(
            f"http://{address}/api/status",
            headers={"Authorization": f"Bearer {TOKEN}"},
            timeout=REQUEST_TIMEOUT_SECONDS,
            trust_env=False,
        )
        assert {row["part"]: row["detail"] for row in response.json() if not row["ok"]} == expected

    def play_visits(visited_camera, photo, outcome):
        frame = visited_camera.capture_frame(Scene(photo, BACKGROUND, lux=1500), rng)
        scene = save_image(f"{len(daemon.events)}.npy", frame.pixels)
        for _ in range(visit_count):
            outcome_count = len(daemon.get_events(outcome))
            fake_camera.set(scene=scene)
            daemon.wait_for_event(outcome, outcome_count + 1)
            fake_camera.set(scene=frames.nobody)
            wait_for_visit_end(enrolled_cli)

    arguments = "run", "--json", "--console", address
    with closing(process_class(enrolled_cli.home, *arguments, LENSFR_TOKEN=TOKEN)) as daemon:
        play_visits(dirty, MEMBER_PHOTO, "granted")
        message = expect_fault(enrolled_cli, daemon, "contrast")
        assert "Clean" in message
        expect_remote_problems({"contrast": message})

        play_visits(moved, IMPOSTOR_PHOTO, "denied")
        message = expect_fault(enrolled_cli, daemon, "mask")
        assert "calibrate" in message
        expect_remote_problems({"mask": message})
        play_visits(moved, MEMBER_PHOTO, "granted")

        play_visits(camera, MEMBER_PHOTO, "granted")
        expect_recovery(enrolled_cli, daemon, "mask")
        expect_remote_problems({})
        assert len(daemon.get_events("contrast_recovered")) == 1


def test_health_run_of_denials_is_a_fault_until_a_member_is_recognised(
    enrolled_cli, board, fake_camera, frames
):
    enrolled_cli.write_config("trust_clock = true\n" + board.config())
    with closing(ShortDelayProcess(enrolled_cli.home, "run", "--json")) as daemon:
        for count in (1, 2):
            assert not daemon.get_events("visits_failed")
            fake_camera.set(scene=frames.stranger)
            daemon.wait_for_event("denied", count)
            fake_camera.set(scene=frames.nobody)
            wait_for_visit_end(enrolled_cli)
        assert "2 visits matched nobody" in expect_fault(enrolled_cli, daemon, "visits")
        fake_camera.set(scene=frames.member_again)
        expect_recovery(enrolled_cli, daemon, "visits")


def test_health_unsynchronised_clock_is_a_fault_until_it_is_set(
    enrolled_cli, board, fake_camera, frames, tmp_path
):
    (program := tmp_path / "timedatectl").write_text(f"#!/bin/sh\ncat {tmp_path}/answer\n")
    program.chmod(0o755)
    enrolled_cli.write_config(board.config())
    fake_camera.set(scene=frames.nobody)
    search_path = f"{tmp_path}:{os.environ['PATH']}"
    with closing(ShortDelayProcess(enrolled_cli.home, "run", "--json", PATH=search_path)) as daemon:
        assert "trust_clock" in expect_fault(enrolled_cli, daemon, "clock")
        (tmp_path / "answer").write_text("yes")
        expect_recovery(enrolled_cli, daemon, "clock")
