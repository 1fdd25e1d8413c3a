"""GPIO outputs and inputs, through libgpiod. Pins are named by their BCM numbers."""

import errno
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING, Self

from lensfr.errors import PinError

if TYPE_CHECKING:
    import gpiod

# The label of the header's GPIO chip on a Pi 5, 4 and 3. Chip numbers differ between kernels.
_HEADER_LABELS = ("pinctrl-rp1", "pinctrl-bcm2711", "pinctrl-bcm2835")
_MAX_CHIP_COUNT = 64
_DEBOUNCE_SECONDS = 0.03
_PULSE_QUEUE_LENGTH = 256
# Ten time constants of the 50 kΩ internal pull-up with the documented 100 nF filter.
_PULL_UP_SETTLING_SECONDS = 0.05


class OutputPin:
    """An output that is claimed as inactive, so that an active-low relay does not glitch."""

    def __init__(self, number: int, active_low: bool = False) -> None:
        self.number = number
        with _translate_errors(number):
            from gpiod import LineSettings
            from gpiod.line import Direction, Value

            self._values = {False: Value.INACTIVE, True: Value.ACTIVE}
            settings = LineSettings(
                direction=Direction.OUTPUT, active_low=active_low, output_value=Value.INACTIVE
            )
            self._line = _request_lines([number], settings)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def set_level(self, on: bool) -> None:
        with _translate_errors(self.number):
            self._line.set_value(self.number, self._values[on])

    def close(self, leave_on: bool = False) -> None:
        """Set the pin to `leave_on` and release it. A Pi keeps driving a released pin."""
        if self._line:
            with self._line:
                self.set_level(leave_on)


class InputPin:
    """A contact between a pin and ground. The kernel pulls the pin up, and debounces it."""

    def __init__(self, number: int) -> None:
        self.number = number
        with _translate_errors(number):
            from gpiod import LineSettings
            from gpiod.line import Bias, Direction, Edge

            # The kernel's debouncer samples the pin once, before it enables the interrupt, and
            # keeps that level until the next edge. A pin that is still rising from its power-on
            # pull-down could stay "closed" indefinitely, so the pull-up must settle first.
            settings = LineSettings(direction=Direction.INPUT, bias=Bias.PULL_UP, active_low=True)
            self._line = _request_lines([number], settings)
            time.sleep(_PULL_UP_SETTLING_SECONDS)
            period = timedelta(seconds=_DEBOUNCE_SECONDS)
            debounced = replace(settings, edge_detection=Edge.BOTH, debounce_period=period)
            self._line.reconfigure_lines({number: debounced})
        # If the debouncer's first sample caught a glitch, it is corrected within one debounce
        # period.
        self._ready_time = time.monotonic() + 2 * _DEBOUNCE_SECONDS

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def is_closed(self) -> bool:
        """Return the current state, and discard the queued edges."""
        time.sleep(max(0, self._ready_time - time.monotonic()))
        self.wait_for_edges(0)
        with _translate_errors(self.number):
            return bool(self._line.get_value(self.number))

    def wait_for_edges(self, timeout: float) -> list[bool]:
        """Wait up to `timeout` seconds, and return the queued edges: True for each closing."""
        with _translate_errors(self.number):
            edges = self._line.read_edge_events() if self._line.wait_edge_events(timeout) else []
        return [edge.event_type == edge.Type.RISING_EDGE for edge in edges]

    def close(self) -> None:
        if self._line:
            self._line.release()


class PulseInputs:
    """Pins that rest high, and are pulled low for some microseconds at a time.

    The kernel queues and timestamps each pulse in its interrupt handler, so a busy process loses
    none. Only one edge is requested: the kernel tells two apart too late for such short pulses.
    """

    def __init__(self, *numbers: int) -> None:
        self._label = " or ".join(map(str, numbers))
        with _translate_errors(self._label):
            from gpiod import LineSettings
            from gpiod.line import Bias, Direction, Edge

            settings = LineSettings(
                direction=Direction.INPUT, bias=Bias.PULL_UP, edge_detection=Edge.FALLING
            )
            self._lines = _request_lines(numbers, settings, _PULSE_QUEUE_LENGTH)

    def wait_for_pulses(self, timeout: float) -> list[tuple[int, float]]:
        """Wait up to `timeout` seconds, and return each queued pulse's pin and monotonic time."""
        edges = []
        with _translate_errors(self._label):
            if self._lines.wait_edge_events(timeout):
                edges = self._lines.read_edge_events(_PULSE_QUEUE_LENGTH)
        pulses = [(edge.line_offset, edge.timestamp_ns / 1e9) for edge in edges]
        return sorted(pulses, key=lambda pulse: pulse[1])  # each pin has its own kernel thread

    def close(self) -> None:
        self._lines.release()


def _request_lines(
    numbers: Sequence[int], settings: "gpiod.LineSettings", queue_length: int | None = None
) -> "gpiod.LineRequest":
    import gpiod

    for path in (f"/dev/gpiochip{index}" for index in range(_MAX_CHIP_COUNT)):
        if gpiod.is_gpiochip_device(path):
            with gpiod.Chip(path) as chip:
                if chip.get_info().label in _HEADER_LABELS:
                    return chip.request_lines(
                        dict.fromkeys(numbers, settings),
                        consumer="lensfr",
                        event_buffer_size=queue_length,
                    )
    raise OSError(errno.ENODEV, "this machine has no Raspberry Pi header")


@contextmanager
def _translate_errors(number: int | str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise PinError(
            f'GPIO {number} needs libgpiod\'s binding: pip install "lensfr[gpio]"'
        ) from error
    except OSError as error:
        hint = {
            errno.EBUSY: "Another program or an overlay holds it; `gpioinfo` shows which.",
            errno.EACCES: "Use sudo, or join the group gpio.",
            errno.ENODEV: "Take it out of the configuration, or try `lensfr run --simulate`.",
        }.get(error.errno or 0, "Check it with `gpioinfo`.")
        raise PinError(f"GPIO {number} cannot be used ({error.strerror}). {hint}") from error
