"""The status light and the buzzer, on the Pi's pins."""

from contextlib import ExitStack, suppress

from lensfr.device.hardware.patterns import Colour
from lensfr.device.hardware.pins import OutputPin
from lensfr.device.storage.config import SignalSettings
from lensfr.errors import PinError


class Indicators:
    """A red and a green LED, which together make amber, and a buzzer. Each is optional."""

    def __init__(self, settings: SignalSettings) -> None:
        pin_numbers = settings.red_pin, settings.green_pin, settings.buzzer_pin
        with ExitStack() as stack:
            self._pins = [
                None if number is None else stack.enter_context(OutputPin(number))
                for number in pin_numbers
            ]
            self._resources = stack.pop_all()
        self._levels = False, False, False

    def set_outputs(self, colour: Colour, is_sounding: bool) -> None:
        levels = colour in ("red", "amber"), colour in ("green", "amber"), is_sounding
        for pin, level, previous_level in zip(self._pins, levels, self._levels, strict=True):
            if pin and level != previous_level:
                pin.set_level(level)
        self._levels = levels

    def close(self) -> None:
        with suppress(PinError):
            self._resources.close()
