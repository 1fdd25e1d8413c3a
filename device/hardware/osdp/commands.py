"""Handles the commands that an OSDP control panel sends to the reader."""

import math

import osdp
from osdp.commands import LED, Buzzer, Command, Comset, Keyset, Status

from lensfr.device.hardware.patterns import BlinkPattern, Colour, ReaderState

_TICK_SECONDS = 0.1  # OSDP's unit of time
# Any other colour is shown as amber.
_COLOURS: dict[osdp.LEDColor, Colour] = {
    osdp.LEDColor.Black: "off",
    osdp.LEDColor.Red: "red",
    osdp.LEDColor.Green: "green",
}


def handle_panel_command(reader: ReaderState, command: Command) -> Command | None:
    """Apply `command` to the `reader` state, and return the reply if it needs one."""
    display = reader.display
    match command:
        case Status(type=osdp.StatusReportType.Local):
            return Status(type=command.type, report=encode_local_status(reader))
        case Status(type=osdp.StatusReportType.Reader):
            return Status(type=command.type, report=bytes(1))  # no further reader is attached
        case LED(temporary=temporary, permanent=permanent):
            if permanent:
                display.light.play_pattern(_build_led_pattern(permanent, math.inf))
            if temporary:
                is_set = temporary.control_code == osdp.TemporaryLEDControlCode.Set
                duration = temporary.timer_count * _TICK_SECONDS if is_set else 0
                display.flash.play_pattern(_build_led_pattern(temporary, duration))
        case Buzzer(control_code=osdp.BuzzerControlCode.DefaultTone):
            on_seconds = command.on_count * _TICK_SECONDS
            off_seconds = command.off_count * _TICK_SECONDS
            duration = (on_seconds + off_seconds) * command.rep_count or math.inf
            display.sound.play_pattern(
                BlinkPattern(((True, on_seconds), (False, off_seconds)), duration)
            )
        case Buzzer():
            display.sound.play_pattern(None)
        case Keyset() | Comset():  # only pairing sets the key, and the address is fixed
            raise osdp.NakError(osdp.NakCode.Record)
    return None


def encode_local_status(reader: ReaderState) -> bytes:
    """Return the local status report: the tamper flag, then the power-failure flag."""
    return bytes([reader.is_tampered, False])


def _build_led_pattern(
    parameters: osdp.commands.TemporaryLEDParams | osdp.commands.PermanentLEDParams, duration: float
) -> BlinkPattern[Colour]:
    phases = (
        (parameters.on_color, parameters.on_count),
        (parameters.off_color, parameters.off_count),
    )
    steps = [(_COLOURS.get(colour, "amber"), count * _TICK_SECONDS) for colour, count in phases]
    return BlinkPattern(tuple(steps), duration)
