"""The two illuminators beside the sensor, switched by GPIO or dimmed by hardware PWM."""

import errno
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from lensfr.device.camera.illumination import OFF, DutyCycles
from lensfr.device.hardware.pins import OutputPin
from lensfr.device.storage.config import LightSettings
from lensfr.errors import PinError

if TYPE_CHECKING:
    from periphery import PWM

# The PWM channel of each pin, by the device name of a Pi 5's and a Pi 4's controller. Chip numbers
# differ between kernels, so they cannot be used.
_PWM_CHANNELS = {
    "1f00098000.pwm": {12: 0, 13: 1, 18: 2, 19: 3},
    "fe20c000.pwm": {12: 0, 13: 1, 18: 0, 19: 1},
}
_PWM_OVERLAYS = {12: "pwm-2chan,pin=12,func=4,pin2=13,func2=4", 18: "pwm-2chan"}
_PWM_PERIOD_NS = 50_000  # 20 kHz is inaudible, and gives hundreds of periods in each exposure


class SwitchedIlluminators:
    dims = False

    def __init__(self, pins: list[OutputPin]) -> None:
        self._pins = pins

    def light(self, power: DutyCycles) -> None:
        for pin, duty_cycle in zip(self._pins, power, strict=True):
            pin.set_level(duty_cycle > 0)


class DimmedIlluminators:
    dims = True

    def __init__(self, channels: list["PWM"]) -> None:
        self._channels = channels
        self._duty_cycles = OFF

    def light(self, power: DutyCycles) -> None:
        with _translate_errors():
            for channel, current, previous in zip(
                self._channels, power, self._duty_cycles, strict=True
            ):
                if current != previous:
                    channel.duty_cycle_ns = round(current * _PWM_PERIOD_NS)
        self._duty_cycles = power


@contextmanager
def open_illuminators(
    settings: LightSettings | None,
) -> Iterator[SwitchedIlluminators | DimmedIlluminators | None]:
    """Yield the illuminators, or None if the configuration has no [lights] table."""
    with ExitStack() as stack:
        if settings is None:
            yield None
        elif settings.pwm:
            pins = settings.left_pin, settings.right_pin
            yield DimmedIlluminators([stack.enter_context(_open_pwm_channel(pin)) for pin in pins])
        else:
            pins = settings.left_pin, settings.right_pin
            yield SwitchedIlluminators([stack.enter_context(OutputPin(pin)) for pin in pins])


@contextmanager
def _open_pwm_channel(pin: int) -> Iterator["PWM"]:
    chips = Path(os.environ.get("SYSFS_PATH", "/sys"), "class/pwm").glob("pwmchip*")
    chip_numbers = {
        (chip / "device").resolve().name: int(chip.name.removeprefix("pwmchip")) for chip in chips
    }
    device = next((name for name in _PWM_CHANNELS if name in chip_numbers), None)
    if device is None:
        raise PinError(
            f"GPIO {pin} has no hardware PWM yet. Add dtoverlay={_PWM_OVERLAYS[pin - pin % 2]} to "
            "/boot/firmware/config.txt under [all], and restart the Pi."
        )
    with _translate_errors():
        from periphery import PWM

        channel = PWM(chip_numbers[device], _PWM_CHANNELS[device][pin])
    with channel:
        with _translate_errors():
            channel.period_ns = _PWM_PERIOD_NS
            channel.duty_cycle_ns = 0
            channel.enable()
        try:
            yield channel
        finally:
            with _translate_errors():
                channel.duty_cycle_ns = 0  # a closed channel may keep its last output


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise PinError('Dimming the lamps needs a library: pip install "lensfr[gpio]"') from error
    except OSError as error:
        hint = "Use sudo, or join the group gpio."
        if error.errno == errno.EROFS:
            hint = "Its driver loaded after the service started. Run: sudo systemctl restart lensfr"
        raise PinError(f"The lamps' PWM cannot be used ({error}). {hint}") from error
