"""A fake of libgpiod's binding, on a Pi 5 whose kernel numbers its chips from 11.

As in the kernel, a line has one owner, an output keeps its level when it is released, and an
input is debounced from one initial sample. Tests reach the external side of each pin through
`pin_header`.
"""

import errno
import fcntl
import math
import os
import time
from dataclasses import dataclass
from datetime import timedelta
from enum import Enum
from types import SimpleNamespace

from pin_header import WHOLE_FILE_LOCK, PinHeader

from .line import Bias, Direction, Edge, Value

_LABELS_BY_CHIP_PATH = {f"/dev/gpiochip{n}": f"gpio-brcmstb@107d5{n}" for n in (11, 12, 13, 14)}
_LABELS_BY_CHIP_PATH["/dev/gpiochip15"] = "pinctrl-rp1"
_RISE_SECONDS = 0.02  # of an open contact's cable, once the pull-up replaces the pull-down


def is_gpiochip_device(path):
    return path in _LABELS_BY_CHIP_PATH


@dataclass
class LineSettings:
    direction: Direction = Direction.AS_IS
    edge_detection: Edge = Edge.NONE
    bias: Bias = Bias.AS_IS
    active_low: bool = False
    debounce_period: timedelta = timedelta()
    output_value: Value = Value.INACTIVE


@dataclass
class EdgeEvent:
    Type = Enum("Type", "RISING_EDGE FALLING_EDGE")
    event_type: Type
    timestamp_ns: int
    line_offset: int


class Chip:
    def __init__(self, path):
        self._label = _LABELS_BY_CHIP_PATH[path]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def get_info(self):
        return SimpleNamespace(label=self._label)

    def request_lines(self, config, consumer=None, event_buffer_size=None):
        assert self._label == "pinctrl-rp1", f"chip {self._label} does not drive the header"
        return LineRequest(config)


class LineRequest:
    def __init__(self, lines):
        self._header = PinHeader()
        self._lock_files = [self._header.open_lock_file(pin) for pin in lines]
        try:
            for lock_file in self._lock_files:
                fcntl.fcntl(lock_file, fcntl.F_OFD_SETLK, WHOLE_FILE_LOCK)
        except BlockingIOError:
            self.release()
            raise OSError(errno.EBUSY, os.strerror(errno.EBUSY)) from None
        self._claimed_at = time.monotonic()
        self.reconfigure_lines(lines)

    def reconfigure_lines(self, lines):
        assert self, "the request has been released"
        self._lines = lines
        self._sampled_at = time.monotonic()
        self._reported_count = 0
        for pin, settings in lines.items():
            if settings.direction is Direction.OUTPUT:
                self._header.set_level(pin, bool(settings.output_value) != settings.active_low)

    def __bool__(self):
        return bool(self._lock_files)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.release()

    def release(self):
        assert self, "the request has been released"
        while self._lock_files:
            self._lock_files.pop().close()

    def set_value(self, pin, value):
        assert self, "the request has been released"
        if self._lines[pin].direction is not Direction.OUTPUT:
            raise PermissionError(errno.EPERM, os.strerror(errno.EPERM))
        level = bool(value) != self._lines[pin].active_low
        if level != self._header.read_level(pin):
            self._header.set_level(pin, level)

    def get_value(self, pin):
        assert self, "the request has been released"
        return Value(self._read_debounced_states(pin)[-1][1])

    def wait_edge_events(self, timeout):
        deadline = time.monotonic() + timeout
        while len(self._list_edges()) == self._reported_count:
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.01)
        return True

    def read_edge_events(self, max_events=None):
        edges = self._list_edges()
        new_edges = edges[self._reported_count :]
        self._reported_count = len(edges)
        return new_edges

    def _list_edges(self):
        assert self, "the request has been released"
        edge_types = {True: EdgeEvent.Type.RISING_EDGE, False: EdgeEvent.Type.FALLING_EDGE}
        edges = [
            EdgeEvent(edge_types[is_active], int(timestamp * 1e9), pin)
            for pin, settings in self._lines.items()
            if settings.edge_detection is Edge.BOTH
            for timestamp, is_active in self._read_debounced_states(pin)
            if timestamp > self._sampled_at
        ]
        edges += [
            EdgeEvent(EdgeEvent.Type.FALLING_EDGE, int(timestamp * 1e9), pin)
            for timestamp, pin in self._header.read_pulses()
            if pin in self._lines
            and self._lines[pin].edge_detection is Edge.FALLING
            and not self._lines[pin].debounce_period
            and timestamp > self._claimed_at
        ]
        return sorted(edges, key=lambda edge: edge.timestamp_ns)

    def _read_debounced_states(self, pin):
        """Return a (time, is_active) pair for each change that outlasted the debounce period."""
        settings = self._lines[pin]
        assert settings.bias is Bias.PULL_UP, "an open contact would leave this input floating"
        period = settings.debounce_period.total_seconds()
        now = time.monotonic()
        contact_history = self._header.read_contact_history(pin)
        # debounce_setup() in gpiolib-cdev.c reads the pin before it requests the interrupt. In the
        # worst case, which this is, a rise that is in progress then produces no later edge.
        is_rising = period > 0 and self._sampled_at - self._claimed_at < _RISE_SECONDS
        states = [(-math.inf, is_rising == settings.active_low)]
        for (timestamp, is_closed), (next_timestamp, _) in zip(
            contact_history, [*contact_history[1:], (now, 0)], strict=False
        ):
            is_active = bool(is_closed) == settings.active_low
            if timestamp < self._sampled_at:  # the initial level is not debounced
                states = [(-math.inf, bool(is_closed or is_rising) == settings.active_low)]
            elif next_timestamp - timestamp >= period and is_active != states[-1][1]:
                states.append((timestamp + period, is_active))
        return states
