import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

import pytest

from lensfr.device.door.commands import DoorCommand
from lensfr.device.hardware.pins import OutputPin
from lensfr.device.hardware.serial_relays import HOLD_PULSE_SECONDS
from lensfr.errors import LockError
from testbed.hardware import PROTOCOLS, wait_until
from tests.support.daemon import get_fault, grant_access, run_lock_side

with_every_board = pytest.mark.parametrize("board", PROTOCOLS, indirect=True)
with_waveshare_board = pytest.mark.parametrize("board", ["waveshare"], indirect=True)


def run_daemon(board, seconds=0.7, **settings):
    """Return a context manager that runs the daemon with `board` as its relay."""
    lock = {"kind": board.kind, "port": str(board.port), "seconds": seconds} | settings
    return run_lock_side(board.port.parent / "home", lock=lock)


@with_every_board
def test_lock_start_and_pulse_ends_locked(board):
    with run_daemon(board) as daemon:
        grant_access(daemon)
        wait_until(lambda: board.received_commands == ["shut", "open", "shut"])


@with_every_board
def test_lock_relay_on_locks_deenergises_to_unlock(board):
    with run_daemon(board, 0.2, relay_on="locks") as daemon:
        grant_access(daemon)
        wait_until(lambda: board.received_commands == ["open", "shut", "open"])
    assert board.is_open


@with_waveshare_board
def test_modbus_relay_pulse_sends_vendor_frames_with_gaps(board):
    with run_daemon(board) as daemon:
        grant_access(daemon)
    assert board.frames[1] == bytes.fromhex("0105020000078DB0")
    assert min(board.silences) >= 3.5 * 11 / 9600


@with_waveshare_board
def test_modbus_relay_hold_open_renews_short_pulses(board):
    until = datetime.now().astimezone() + timedelta(hours=1)
    with run_daemon(board) as daemon:
        daemon.lock_service.execute_command(
            DoorCommand(kind="hold_open", until=until), None, time.monotonic()
        )
        wait_until(lambda: len(board.frames) > 3)
        assert {frame[2:6] for frame in board.frames[1:]} == {
            bytes([2, 0, 0, int(HOLD_PULSE_SECONDS * 10)])
        }
    assert board.received_commands[-1] == "shut"


@with_every_board
def test_relay_replugged_receives_lock_and_no_stale_unlock(board):
    with run_daemon(board) as daemon:
        board.unplug()
        assert "Check its" in wait_until(lambda: get_fault(daemon))
        with pytest.raises(LockError):
            grant_access(daemon)
        board.received_commands.clear()
        board.plug_in()
        wait_until(lambda: not get_fault(daemon))
        assert wait_until(lambda: board.received_commands) == ["shut"]
        # The next tick, which publishes a new state, must not unlock either.
        previous_state = daemon.lock_service.state
        wait_until(lambda: daemon.lock_service.state is not previous_state)
    # Stopping sends one more lock command, which arrives after anything sent earlier.
    wait_until(lambda: len(board.received_commands) > 1)
    assert board.received_commands == ["shut", "shut"]


@pytest.mark.parametrize("is_fire_alarm_on", [False, True])
def test_relay_unplugged_while_unlocked_relocks_unless_fire_alarm(board, is_fire_alarm_on):
    with run_daemon(board, 30) as daemon:
        grant_access(daemon)
        wait_until(lambda: board.is_open)
        board.unplug()
        wait_until(lambda: get_fault(daemon), 10)
        assert daemon.get_state().lock == "unknown"
        daemon.lock_service.update_input("fire_alarm", is_fire_alarm_on)
        board.received_commands.clear()
        board.plug_in()
        assert wait_until(lambda: board.received_commands) == [
            "open" if is_fire_alarm_on else "shut"
        ]


@with_waveshare_board
def test_modbus_relay_no_reply_raises_and_locks(board):
    with run_daemon(board) as daemon:
        board.answers = False
        with pytest.raises(LockError, match="answered nothing"):
            grant_access(daemon)
        wait_until(lambda: board.received_commands[-1] == "shut")


def test_lock_service_stopped_refuses_to_unlock(board):
    with run_daemon(board) as daemon:
        daemon.lock_service.stop_driving()
        with pytest.raises(LockError):
            grant_access(daemon)
    assert "open" not in board.received_commands


@pytest.mark.parametrize(
    ("settings", "locked_level"), [({}, 0), ({"active_low": True}, 1), ({"relay_on": "locks"}, 1)]
)
def test_gpio_lock_grant_pulses_once(pins, tmp_path, settings, locked_level):
    with run_lock_side(
        tmp_path, lock={"kind": "gpio", "pin": 17, "seconds": 0.2} | settings
    ) as daemon:
        grant_access(daemon)
        wait_until(lambda: len(pins.read_history(17)) == 3)
    assert [level for _, level in pins.read_history(17)] == [
        locked_level,
        1 - locked_level,
        locked_level,
    ]


@with_every_board
def test_lock_command_invalid_config_key_still_locks(empty_home_cli, board):
    empty_home_cli.write_config("misspelt = 1\n" + board.config())
    assert "is locked" in empty_home_cli.run("lock").stdout
    wait_until(lambda: board.received_commands == ["shut"])


@pytest.mark.parametrize("broken_config", ["[lock\nkind =", "", '[lock]\nkind = "lcsu"'])
def test_lock_command_broken_config_uses_last_relay(empty_home_cli, board, broken_config):
    empty_home_cli.write_config(board.config())
    empty_home_cli.run("lock")
    empty_home_cli.write_config(broken_config)
    empty_home_cli.run("lock")
    wait_until(lambda: board.received_commands == ["shut", "shut"])


def test_lock_command_relay_unplugged_fails(empty_home_cli, board):
    empty_home_cli.write_config(board.config())
    board.unplug()
    assert "cannot be reached" in empty_home_cli.run_expecting_failure("lock")


def test_lock_service_driver_exception_recovers_and_locks(monkeypatch, pins, tmp_path):
    original_set = OutputPin.set_level
    errors = [ZeroDivisionError()]

    def set_or_raise_once(output, on):
        if errors and not on:
            raise errors.pop()
        original_set(output, on)

    with run_lock_side(tmp_path, lock={"kind": "gpio", "pin": 17, "seconds": 0.1}) as daemon:
        monkeypatch.setattr(OutputPin, "set_level", set_or_raise_once)
        grant_access(daemon)
        wait_until(lambda: not errors and not pins.read_level(17) and not get_fault(daemon))


def test_lock_command_previous_relay_unreachable_fails(empty_home_cli, board, tmp_path):
    empty_home_cli.write_config(board.config())
    empty_home_cli.run("lock")
    board.unplug()
    board.port = tmp_path / "another"
    board.plug_in()
    empty_home_cli.write_config(board.config())
    assert "may be open" in empty_home_cli.run_expecting_failure("lock")
    wait_until(lambda: board.received_commands[-1:] == ["shut"])


def test_unlock_command_relay_unplugged_during_pulse_fails(empty_home_cli, board):
    def unplug_once_unlocked():
        wait_until(lambda: board.is_open)
        board.unplug()

    empty_home_cli.home.mkdir(exist_ok=True)
    (empty_home_cli.home / "config.toml").write_text(board.config(seconds=2))
    with ThreadPoolExecutor() as executor:
        executor.submit(unplug_once_unlocked)
        assert "may still be unlocked" in empty_home_cli.run_expecting_failure("unlock")
