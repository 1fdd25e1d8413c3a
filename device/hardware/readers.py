"""Reads cards and PINs from a Wiegand reader on two pins, and from USB devices through evdev."""

import errno
import fcntl
import math
import os
import select
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, Protocol

from lensfr.device.hardware.pins import PulseInputs
from lensfr.device.hardware.wiegand import decode_card, decode_key
from lensfr.device.storage.config import ReaderSettings
from lensfr.device.worker import Worker
from lensfr.errors import PinError, ReaderError

_ENTER = "#"
_CLEAR = "*"
_KEY_TIMEOUT_SECONDS = 5.0  # a partly typed PIN is discarded after this long without a key
_MAX_DIGIT_COUNT = 20
_POLL_TIMEOUT_SECONDS = 0.2
_RETRY_INTERVAL_SECONDS = 1.0
_WIEGAND_FRAME_GAP_SECONDS = 0.04  # twice the longest interval between two bits
_MAX_WIEGAND_BIT_COUNT = 64

# From the kernel's input.h and input-event-codes.h.
_INPUT_EVENT = struct.Struct("llHHi")  # seconds, microseconds, type, code, value
_EVIOCGRAB = 0x40044590
_EVIOCSCLOCKID = 0x400445A0
_EV_KEY = 1
_KEY_PRESS = 1
_KEYS_BY_CODE = {
    **dict(zip(range(2, 12), "1234567890", strict=True)),  # the top row
    **dict(zip((82, 79, 80, 81, 75, 76, 77, 71, 72, 73), "0123456789", strict=True)),  # the keypad
    **dict.fromkeys((28, 96), _ENTER),  # both Enter keys
    **dict.fromkeys((1, 14, 55), _CLEAR),  # Escape, Backspace and the keypad's *
    **dict.fromkeys((30, 48, 46, 32, 18, 33), "?"),  # A to F, from a reader that types hexadecimal
}

CredentialKind = Literal["card", "pin"]


@dataclass(frozen=True)
class Credential:
    kind: CredentialKind
    digits: str = field(repr=False)  # text other than digits matches nobody's credential
    read_at: float = field(default_factory=time.monotonic)


class _Reader(Protocol):
    def read_credentials(self, timeout: float) -> list[Credential]:
        """Wait up to `timeout` seconds for input, and return the credentials that it completes."""

    def close(self) -> None: ...


class _KeyBuffer:
    """Collects digits until the Enter key."""

    def __init__(self, kind: CredentialKind) -> None:
        self._kind: CredentialKind = kind
        self._digits = ""
        self._last_key_at = -math.inf

    def add_key(self, key: str, pressed_at: float) -> list[Credential]:
        is_stale = pressed_at - self._last_key_at > _KEY_TIMEOUT_SECONDS
        digits = "" if is_stale else self._digits
        self._last_key_at = pressed_at
        self._digits = "" if key in (_ENTER, _CLEAR) else (digits + key)[:_MAX_DIGIT_COUNT]
        return [Credential(self._kind, digits, pressed_at)] if key == _ENTER and digits else []


class WiegandReader:
    """A card reader, a keypad or both. A frame's length tells a key from a card."""

    def __init__(self, d0_pin: int, d1_pin: int, facility: int | None) -> None:
        self._inputs = PulseInputs(d0_pin, d1_pin)
        self._d1_pin = d1_pin
        self._facility = facility
        self._keys = _KeyBuffer("pin")
        self._bits = ""
        self._last_bit_at = -math.inf

    def read_credentials(self, timeout: float) -> list[Credential]:
        pulses = self._inputs.wait_for_pulses(_WIEGAND_FRAME_GAP_SECONDS if self._bits else timeout)
        credentials = [] if pulses else self._finish_frame()
        for pin, timestamp in pulses:
            if timestamp - self._last_bit_at > _WIEGAND_FRAME_GAP_SECONDS:
                credentials += self._finish_frame()
            if len(self._bits) < _MAX_WIEGAND_BIT_COUNT:
                self._bits += "1" if pin == self._d1_pin else "0"
            self._last_bit_at = timestamp
        return credentials

    def close(self) -> None:
        self._inputs.close()

    def _finish_frame(self) -> list[Credential]:
        """Decode the pending bits. Noise, which fails every check, is ignored."""
        bits = self._bits
        self._bits = ""
        if key := decode_key(bits):
            return self._keys.add_key(key, self._last_bit_at)
        if (card := decode_card(bits, self._facility)) is not None:
            return [Credential("card", str(card), self._last_bit_at)]
        return []


class EvdevReader:
    """A USB device that types digits and Enter, as a keyboard does."""

    def __init__(self, path: str, kind: CredentialKind) -> None:
        self._path = path
        self._keys = _KeyBuffer(kind)
        with _translate_errors(path), ExitStack() as stack:
            self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            stack.callback(self.close)
            # Without the grab, the keys would also reach the login prompt.
            fcntl.ioctl(self._descriptor, _EVIOCGRAB, 1)
            fcntl.ioctl(self._descriptor, _EVIOCSCLOCKID, struct.pack("i", time.CLOCK_MONOTONIC))
            stack.pop_all()

    def read_credentials(self, timeout: float) -> list[Credential]:
        with _translate_errors(self._path):
            if not select.select([self._descriptor], [], [], timeout)[0]:
                return []
            data = os.read(self._descriptor, 64 * _INPUT_EVENT.size)
        credentials = []
        for seconds, microseconds, event_type, code, value in _INPUT_EVENT.iter_unpack(data):
            if event_type == _EV_KEY and value == _KEY_PRESS and code in _KEYS_BY_CODE:
                credentials += self._keys.add_key(_KEYS_BY_CODE[code], seconds + microseconds / 1e6)
        return credentials

    def close(self) -> None:
        os.close(self._descriptor)


@contextmanager
def monitor_readers(
    settings: ReaderSettings,
    on_credential: Callable[[Credential], None],
    on_fault: Callable[[str | None], None],
) -> Iterator[None]:
    """Report each credential during the block. A failing reader is reopened, and stops no other.

    `on_fault` gets the faults of all readers as one message, or None when they all work.
    """
    factories: list[Callable[[], _Reader]] = []
    if settings.d0_pin is not None and settings.d1_pin is not None:
        factories.append(
            partial(WiegandReader, settings.d0_pin, settings.d1_pin, settings.facility)
        )
    if settings.card_device:
        factories.append(partial(EvdevReader, settings.card_device, "card"))
    if settings.keypad_device:
        factories.append(partial(EvdevReader, settings.keypad_device, "pin"))
    faults = [""] * len(factories)

    def set_fault(index: int, message: str) -> None:
        faults[index] = message
        on_fault(" ".join(filter(None, faults)) or None)

    def run_reader(index: int) -> None:
        try:
            with closing(factories[index]()) as reader:
                set_fault(index, "")
                while not workers[index].is_stopping:
                    for credential in reader.read_credentials(_POLL_TIMEOUT_SECONDS):
                        on_credential(credential)
        except (PinError, ReaderError) as error:
            set_fault(index, str(error))

    workers = [
        Worker("reader", partial(run_reader, index), _RETRY_INTERVAL_SECONDS)
        for index in range(len(factories))
    ]
    with ExitStack() as stack:
        for worker in workers:
            stack.enter_context(worker)
        yield


@contextmanager
def _translate_errors(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        hint = {
            errno.EACCES: "Use sudo, or join the group input.",
            errno.EBUSY: "Another program has grabbed it.",
            errno.ENOTTY: "Give a path under /dev/input/by-id that ends in event-kbd.",
        }.get(error.errno or 0, "Check its cable, and its path under [reader].")
        raise ReaderError(f"The reader {path} cannot be used ({error.strerror}). {hint}") from error
