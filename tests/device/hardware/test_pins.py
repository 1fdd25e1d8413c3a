import subprocess
import sys
import time
from pathlib import Path

import pytest

from lensfr.device.hardware.inputs import read_input
from lensfr.device.hardware.pins import InputPin, OutputPin
from lensfr.device.storage.config import InputSettings
from lensfr.device.storage.config_file import read_config
from lensfr.errors import PinError
from testbed.hardware import BOARDS, wait_until


@pytest.mark.parametrize(("active_low", "levels"), [(False, [0, 1, 0]), (True, [1, 0, 1])])
def test_output_claimed_and_closed_is_off_at_both_ends(pins, active_low, levels):
    with OutputPin(17, active_low) as output:
        output.set_level(True)
    assert [level for _, level in pins.read_history(17)] == levels


def test_pin_already_claimed_raises_pin_error(pins):
    with OutputPin(17), pytest.raises(PinError, match=r"GPIO 17 .* Another program"):
        InputPin(17)
    InputPin(17).close()


@pytest.mark.parametrize("strict", [False, True])
def test_output_holder_killed_is_released_only_with_strict_gpiod(pins, strict):
    if strict:
        pins.make_strict()
    program = f"""import sys; sys.path.insert(0, {str(BOARDS)!r})
from lensfr.device.hardware.pins import OutputPin
(output := OutputPin(17)).set_level(True); input()"""
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE) as holder:
        wait_until(lambda: pins.read_level(17))
        holder.kill()
    assert pins.read_level(17) == (None if strict else 1)


def test_switch_bouncing_press_read_late_reports_one_press(pins):
    with InputPin(5) as switch:
        assert not switch.is_closed()
        now = time.monotonic()
        for index, closed in enumerate((True, False, True, False, True)):
            pins.set_contact(5, closed, at=now + index / 1000)
        pins.set_contact(5, False, at=now + 0.05)
        time.sleep(0.1)  # read late, when the press and the release have both been debounced
        assert switch.wait_for_edges(1) == [True, False]
        assert switch.wait_for_edges(0) == []


@pytest.mark.skipif(any(Path("/dev").glob("gpiochip*")), reason="it would drive a real pin")
def test_output_real_gpiod_without_pi_raises_pin_error():
    with pytest.raises(PinError, match="no Raspberry Pi header"):
        OutputPin(17)


@pytest.mark.parametrize("normally", ["open", "closed"])
def test_read_input_slow_rise_after_power_on_reports_open_contact(pins, normally):
    assert read_input(InputSettings(pin=16, normally=normally)) == (normally == "closed")


@pytest.mark.parametrize("pin", [2, 3])
def test_daemon_active_high_relay_on_pulled_up_pin_refuses_and_keeps_it_locked(
    empty_home_cli, pins, spawn_lensfr, pin
):
    pins.make_strict()
    empty_home_cli.write_config(f'[lock]\nkind = "gpio"\npin = {pin}\n')
    assert pins.read_level(pin) == 1
    daemon = spawn_lensfr(empty_home_cli.home, "run", "--json")
    assert f"GPIO {pin} has a pull-up" in daemon.wait_for_event("recognition_failed")["reason"]
    wait_until(lambda: pins.read_level(pin) == 0)
    assert empty_home_cli.json("door")[0]["running"]


def test_read_config_active_low_relay_on_pulled_up_pin_is_accepted(tmp_path):
    (path := tmp_path / "config.toml").write_text('lock = {kind="gpio", pin=2, active_low=true}')
    assert read_config(path).lock.pin == 2
