"""Checks the inputs, the indicators and the relay, with the installer's help."""

from collections.abc import Callable
from contextlib import closing

from lensfr.device.hardware.indicators import Indicators
from lensfr.device.hardware.patterns import Colour
from lensfr.device.hardware.pins import InputPin
from lensfr.device.self_test.outcome import Confirm, SkippedCheckError
from lensfr.device.storage.config import InputName, InputSettings, LockSettings, SignalSettings
from lensfr.errors import LockError, PinError

_EDGE_TIMEOUT_SECONDS = 0.2  # longer than the debounce period
_INPUT_ACTIONS: dict[InputName, str] = {
    "exit_button": "Press and release the exit button",
    "door_contact": "Open and close the door",
    "fire_alarm": "Operate and reset the fire alarm's contact",
    "tamper": "Open and close the enclosure",
    "doorbell": "Press and release the doorbell",
}


def check_input(name: InputName, settings: InputSettings, confirm: Confirm) -> str:
    """Check the input's level at rest, and that the kernel reports its edges."""
    with InputPin(settings.pin) as switch:
        if settings.is_active(switch.is_closed()):
            raise PinError(
                f"GPIO {settings.pin} reads as active. If the contact is at rest, check its wires "
                f'and {name}.normally, which is "{settings.normally}".'
            )
        if not confirm(f"{_INPUT_ACTIONS[name]} now. Have you done that?"):
            raise SkippedCheckError(f"GPIO {settings.pin} is at rest, but was not operated.")
        if not switch.wait_for_edges(_EDGE_TIMEOUT_SECONDS):
            raise PinError(
                f"GPIO {settings.pin} did not change. Wire the contact between it and ground, and "
                f"check that {name}.pin is the BCM number, not the position on the header."
            )
    return f"GPIO {settings.pin} is at rest, and follows its contact"


def check_indicators(settings: SignalSettings, confirm: Confirm) -> str:
    outputs: list[tuple[str, int | None, Colour, str]] = [
        ("red_pin", settings.red_pin, "red", "Is the light red?"),
        ("green_pin", settings.green_pin, "green", "Is the light green?"),
        ("buzzer_pin", settings.buzzer_pin, "off", "Is the buzzer sounding?"),
    ]
    fitted_outputs = [output for output in outputs if output[1] is not None]
    with closing(Indicators(settings)) as indicators:
        if not fitted_outputs or not confirm("Test the status light and the buzzer?"):
            raise SkippedCheckError("No light or buzzer was observed.")
        for key, pin, colour, question in fitted_outputs:
            indicators.set_outputs(colour, is_sounding=key == "buzzer_pin")
            if not confirm(question):
                raise PinError(f"GPIO {pin} has no effect. Check its wire and signals.{key}.")
    return f"{', '.join(key.removesuffix('_pin') for key, *_ in fitted_outputs)} confirmed"


def check_relay(settings: LockSettings, send_pulse: Callable[[], object], confirm: Confirm) -> str:
    """Call `send_pulse`, which returns when the pulse has ended, only if the installer agrees."""
    if not settings.is_relay:
        raise SkippedCheckError("No relay is configured under [lock].")
    if not confirm(f"Unlock the door for {settings.seconds:g} s? Watch the lock."):
        raise SkippedCheckError("The door was not unlocked, since that needs your consent.")
    send_pulse()
    if not confirm("Is the door locked now?"):
        raise LockError(
            "The door is unlocked when it should be locked. Check lock.relay_on, lock.active_low, "
            "and which of the relay's NO and NC terminals the lock is on."
        )
    if not confirm("Was it unlocked during the pulse?"):
        key = "lock.pin" if settings.kind == "gpio" else "lock.kind and lock.channel"
        raise LockError(
            f"The pulse did not unlock it. If the relay did not click, check {key}. If it did, "
            "check the lock's supply and wires."
        )
    return f"{settings.kind}: unlocked for {settings.seconds:g} s, and locked again"
