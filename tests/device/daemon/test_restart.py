"""The real daemon exits for systemd when only a new process can clear a fault."""

from contextlib import closing
from types import SimpleNamespace

import pytest

from lensfr.device.daemon import restart
from testbed.hardware import DIMMED, LENSFR, CliProcess
from tests.support.daemon import wait_for_frames

_SHORTEN_DELAY = "from lensfr.device.daemon import restart; restart.RESTART_DELAY_SECONDS = 0.2; "
_MAKE_PWM_READ_ONLY = (
    "import periphery, unittest.mock as mock; "
    "periphery.PWM = mock.Mock(side_effect=OSError(30, 'Read-only file system')); "
)


@pytest.fixture
def start_under_systemd(calibrated_cli, fake_camera, tmp_path):
    def start_process(setup=""):
        class HookedProcess(CliProcess):
            command = (*LENSFR[:2], _SHORTEN_DELAY + setup + LENSFR[2])

        arguments = calibrated_cli.home, "run", "--json"
        return closing(HookedProcess(*arguments, NOTIFY_SOCKET=tmp_path / "notify"))

    return start_process


def test_daemon_camera_fails_after_working_exits_with_door_locked(
    calibrated_cli, fake_camera, board, start_under_systemd
):
    calibrated_cli.write_config("trust_clock = true\n" + board.config())
    with start_under_systemd() as daemon:
        daemon.wait_for_event("started")
        wait_for_frames(calibrated_cli, 1)
        fake_camera.set(fault="absent")
        status, errors = daemon.finish()
    assert status == 1
    assert "restarts to clear this fault: The camera" in errors
    assert not board.is_open


def test_daemon_read_only_pwm_exits_although_it_has_inputs(
    calibrated_cli, pins, start_under_systemd
):
    pins.add_pwm()
    calibrated_cli.write_config(DIMMED + '[exit_button]\npin = 5\nnormally = "open"\n')
    with start_under_systemd(_MAKE_PWM_READ_ONLY) as daemon:
        status, errors = daemon.finish()
    assert status == 1
    assert "restarts to clear this fault: The lamps' PWM" in errors


def test_restart_policy_unlocked_door_or_missing_camera_defers_restart(monkeypatch):
    monkeypatch.setenv("NOTIFY_SOCKET", "unused")
    monkeypatch.setattr(restart, "RESTART_DELAY_SECONDS", 0)
    policy = restart.RestartPolicy()
    state = SimpleNamespace(lock="shut", problems={"camera": "It is busy."})
    for _ in range(3):
        policy.raise_if_due(state, frame_count=0)
    for _ in range(3):
        policy.raise_if_due(SimpleNamespace(lock="open", problems=state.problems), frame_count=100)
    with pytest.raises(restart.RestartRequiredError):
        policy.raise_if_due(state, frame_count=100)
