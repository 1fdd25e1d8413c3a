"""The real daemon and `check-lights`, with lamps on the fake pins."""

import signal
from contextlib import closing

import pytest

from lensfr.device.simulation.optics.scene import Scene
from lensfr.device.simulation.presentations import Head
from testbed.frames import (
    BACKGROUND,
    MEMBER_LANDMARKS,
    MEMBER_PHOTO,
    render_illuminated_frames,
)
from testbed.hardware import DIMMED, create_hooked_process, wait_until


@pytest.fixture(scope="module")
def member(camera, tmp_path_factory):
    directory = tmp_path_factory.mktemp("lit")
    return render_illuminated_frames(
        camera, Head(MEMBER_LANDMARKS), Scene(MEMBER_PHOTO, BACKGROUND), directory
    ) | {"noisy": False}


@pytest.fixture
def door_with_lamps(enrolled_cli, board, fake_camera, pins):
    pins.add_pwm()
    enrolled_cli.write_config(board.config().replace('liveness = "off"', "") + DIMMED)
    return enrolled_cli


def test_lamps_dimmed_admit_member_and_switch_off_at_exit(
    door_with_lamps, board, fake_camera, pins, member, spawn_lensfr
):
    fake_camera.set(**member)
    daemon = spawn_lensfr(door_with_lamps.home, "run", "--json")
    assert daemon.wait_for_event("granted")["name"] == "Ada"
    wait_until(lambda: "open" in board.received_commands)
    assert len({level for _, level in pins.read_duty_cycles(12) + pins.read_duty_cycles(13)}) > 5
    daemon.popen.send_signal(signal.SIGTERM)
    assert daemon.finish()[0] == 0
    assert pins.read_duty_cycles(12)[-1][1] == pins.read_duty_cycles(13)[-1][1] == 0


def test_frame_loop_slow_processing_still_grants(
    door_with_lamps, board, fake_camera, member, spawn_lensfr
):
    fake_camera.set(**member)
    with closing(
        create_hooked_process("time.sleep(0.3)")(door_with_lamps.home, "run", "--json")
    ) as daemon:
        wait_until(lambda: "open" in board.received_commands, 60)
        assert [event["event"] for event in daemon.events[:2]] == ["started", "granted"]


def test_daemon_without_pwm_overlay_names_it(enrolled_cli, board, fake_camera, spawn_lensfr):
    enrolled_cli.write_config(board.config() + DIMMED)
    status, errors = spawn_lensfr(enrolled_cli.home, "run").finish()
    assert status == 1
    assert "dtoverlay=pwm-2chan,pin=12" in errors
    enrolled_cli.write_config(DIMMED.replace("13", "24"))
    assert "12 and 13" in enrolled_cli.run_expecting_failure("run")


@pytest.mark.parametrize(
    ("wiring", "sides", "fault"),
    [
        ((12, 13), ["left", "right"], None),
        ((13, 12), ["right", "left"], "Swap left_pin and right_pin"),
        ((12, 19), [None, None], "The right lamp adds no light"),
    ],
    ids=["good", "swapped", "dead"],
)
def test_check_lights_each_wiring_reports_its_fault(
    door_with_lamps, fake_camera, member, spawn_lensfr, wiring, sides, fault
):
    fake_camera.set(**member | {"lit": dict(zip(wiring, member["lit"].values(), strict=True))})
    check = spawn_lensfr(door_with_lamps.home, "check-lights", "--json")
    assert check.finish()[0] == bool(fault)
    (report,) = check.events
    assert [lamp["side"] for lamp in report["lamps"]] == sides
    assert report["lamps"][0]["share"] == pytest.approx(0.75, abs=0.06)
    if fault:
        assert fault in report["faults"][0]
    else:
        assert min(report["margins"].values()) > 1
        assert (report["faults"], report["advice"]) == ([], [])
        assert report["seconds"]
