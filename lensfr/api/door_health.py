"""The findings of `status` on the overrides, the door's hardware and the Pi's settings."""

import re
from collections.abc import Iterator

from lensfr.api.results import Finding
from lensfr.device.daemon.direct import read_door_state
from lensfr.device.daemon.ipc import Message
from lensfr.device.door.alarms import ALARMS_BY_INPUT
from lensfr.device.door.state import DoorState, decode_door_state
from lensfr.device.hardware import system
from lensfr.device.storage.config import INPUTS, Config, InputName, ReaderSettings, SignalSettings
from lensfr.device.storage.config_file import read_config_or_wiring, validate_config
from lensfr.device.storage.home import Home
from lensfr.device.storage.records import get_nondefault_values

_UNKNOWN_CARD_PREFIX = "the last unknown card was"
_UNTESTED = "not tried until the service runs"
# The daemon cannot prove these components healthy, so each has a finding only while it has a fault.
_MONITORED_COMPONENTS = ("window", "contrast", "mask", "lights", "visits")


def check_door(home: Home, daemon_status: Message) -> Iterator[Finding]:
    """Yield a finding for each fitted component. `daemon_status` is empty without a daemon."""
    if daemon_status:
        config = validate_config(daemon_status["config"])
        state = decode_door_state(daemon_status["state"])
    else:
        # A configuration error is reported as a separate finding.
        config, _ = read_config_or_wiring(home)
        state = read_door_state(home)
    for component in _MONITORED_COMPONENTS:
        if fault := state.problems.get(component):
            yield Finding(component, False, fault)
    if fault := state.problems.get("orders"):
        yield Finding("orders", False, fault)
    elif overrides := state.orders():
        hint = ". `lensfr lockdown --end` ends the lockdown." if state.lockdown else ""
        yield Finding("orders", not state.lockdown, ". ".join(overrides) + hint)
    for name in INPUTS:
        if name in config.inputs or name in state.inputs:
            yield _check_input(name, config, state)
    if config.reader and not daemon_status.get("simulated"):
        yield _check_reader(config.reader, daemon_status, state)
    if config.signals:
        yield _check_indicators(config.signals, state)
    if config.notifications:
        fault = state.problems.get("notifications")
        summary = "no delivery is failing" if daemon_status else _UNTESTED
        yield Finding("notifications", not fault, fault or summary)


def check_system(daemon_status: Message) -> list[Finding]:
    if not system.is_raspberry_pi() or daemon_status.get("simulated"):
        return []
    if faults := system.find_system_faults():
        hint = "Run `sudo systemd/install.sh` in the checkout, and then reboot."
        return [Finding("system", False, " ".join([*faults, hint]))]
    return [Finding("system", True, "pins are released after a crash, and the watchdog is on")]


def remove_unknown_card(detail: str) -> str:
    """Return a finding's `detail` without the last unknown card, whose number is a credential."""
    return re.sub(f"; {_UNKNOWN_CARD_PREFIX} [0-9]+", "", detail)


def _check_input(name: InputName, config: Config, state: DoorState) -> Finding:
    component = name.replace("_", " ")
    settings = config.inputs.get(name)
    wiring = f"GPIO {settings.pin}, normally {settings.normally}" if settings else "simulated"
    if fault := state.problems.get(name):
        return Finding(component, False, fault)
    if name not in state.inputs:
        return Finding(component, True, f"{wiring}; {_UNTESTED}")
    has_alarm = any(alarm in state.alarms for alarm in ALARMS_BY_INPUT[name])
    hint = f" If that is not so, check its wires and {name}.normally." if has_alarm else ""
    return Finding(component, not has_alarm, f"{state.describe_input(name)} ({wiring}).{hint}")


def _check_indicators(settings: SignalSettings, state: DoorState) -> Finding:
    if fault := state.problems.get("signals"):
        return Finding("signals", False, fault)
    fitted = [key.removesuffix("_pin") for key in get_nondefault_values(settings)]
    indication = state.cue.replace("_", " ") if state.cue else _UNTESTED
    return Finding("signals", True, f"{', '.join(fitted) or 'none'}; {indication}")


def _check_reader(settings: ReaderSettings, daemon_status: Message, state: DoorState) -> Finding:
    devices = [
        settings.d0_pin is not None and f"Wiegand on GPIO {settings.d0_pin} and {settings.d1_pin}",
        settings.card_device and f"cards from {settings.card_device}",
        settings.keypad_device and f"PINs from {settings.keypad_device}",
    ]
    if not (details := [device for device in devices if device]):
        message = "[reader] names no device. Set d0_pin and d1_pin, card_device or keypad_device."
        return Finding("reader", False, message)
    if fault := state.problems.get("reader"):
        return Finding("reader", False, fault)
    if settings.two_credentials:
        details.append("two credentials are required")
    if not daemon_status:
        details.append(_UNTESTED)
    elif card := daemon_status["unknown_card"]:
        details.append(f"{_UNKNOWN_CARD_PREFIX} {card}")
    return Finding("reader", True, "; ".join(details))
