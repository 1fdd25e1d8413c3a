"""Relay boards on a serial port."""

import struct
import termios
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import minimalmodbus
import serial

from lensfr.device.storage.config import LockSettings
from lensfr.errors import LockError

HOLD_PULSE_SECONDS = 2.0  # a hold on a Waveshare board is a pulse that each check renews

_SERIAL_TIMEOUT_SECONDS = 0.5
# pyserial lets termios.error through when a device vanishes, and that is no OSError.
_SERIAL_ERRORS = (OSError, termios.error)
_WRITE_COIL = 5  # a Modbus function code
_COIL_ON = 0xFF00
# The base addresses of Waveshare's timed coils, which switch back by themselves.
_FLASH_ON = 0x0200
_FLASH_OFF = 0x0400


def _encode_coil(on: bool) -> int:
    return _COIL_ON if on else 0


class _Board:
    def __init__(self, settings: LockSettings) -> None:
        self._settings = settings
        self._on_unlocks = settings.relay_on == "unlocks"
        baud = 19200 if settings.kind == "numato" else 9600
        with self._translate_errors():
            self._port = serial.Serial(
                settings.port,
                baud,
                timeout=_SERIAL_TIMEOUT_SECONDS,
                write_timeout=_SERIAL_TIMEOUT_SECONDS,
            )

    def close(self) -> None:
        with suppress(*_SERIAL_ERRORS):
            self._port.close()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except minimalmodbus.ModbusException as error:
            answer = "nothing" if isinstance(error, minimalmodbus.NoResponseError) else "wrongly"
            raise LockError(
                f"The relay at {self._settings.port} answered {answer}. "
                "Check its power, the RS-485 wires and lock.address."
            ) from error
        except _SERIAL_ERRORS as error:
            if isinstance(error, serial.SerialTimeoutException):
                with suppress(*_SERIAL_ERRORS):
                    # Discard the command, so that it is not sent late.
                    self._port.reset_output_buffer()
            raise LockError(
                f"The relay at {self._settings.port} cannot be reached ({error}). "
                "Check its cable and lock.port."
            ) from error


class SerialRelay(_Board):
    """An LCUS, KMtronic or Numato board. It has no timer, so the relay keeps its last state."""

    def unlock_momentarily(self, seconds: float, card: int | None) -> None:
        self._switch_relay(on=self._on_unlocks)

    def hold_unlocked(self, latched: bool) -> None:
        self._switch_relay(on=self._on_unlocks)

    def lock(self) -> None:
        self._switch_relay(on=not self._on_unlocks)

    def check_connection(self) -> None:
        with self._translate_errors():
            self._port.reset_input_buffer()  # also drops a Numato's echo

    def _switch_relay(self, on: bool) -> None:
        channel = self._settings.channel
        if self._settings.kind == "numato":
            command = f"relay {'on' if on else 'off'} {channel - 1}\n\r".encode()
        elif self._settings.kind == "kmtronic":
            command = bytes([0xFF, channel, on])
        else:
            command = bytes([0xA0, channel, on, (0xA0 + channel + on) & 0xFF])
        with self._translate_errors():
            self._port.reset_input_buffer()
            self._port.write(command)


class WaveshareRelay(_Board):
    """A Modbus RTU board. It times the pulse itself, so the door relocks even if the Pi dies."""

    def __init__(self, settings: LockSettings) -> None:
        super().__init__(settings)
        self._board = minimalmodbus.Instrument(self._port, settings.address)
        self._hold_request: tuple[int, int] | None = None  # the write that renews a hold

    def unlock_momentarily(self, seconds: float, card: int | None) -> None:
        self._hold_request = None
        self._write_coil(*self._encode_pulse(seconds))

    def hold_unlocked(self, latched: bool) -> None:
        self._hold_request = (
            (0, _encode_coil(self._on_unlocks))
            if latched
            else self._encode_pulse(HOLD_PULSE_SECONDS)
        )
        self._write_coil(*self._hold_request)

    def lock(self) -> None:
        self._hold_request = None
        self._write_coil(0, _encode_coil(not self._on_unlocks))

    def check_connection(self) -> None:
        # A latched hold is renewed too, because the end of an earlier pulse may reset it.
        if self._hold_request:
            self._write_coil(*self._hold_request)
        else:
            with self._translate_errors():
                self._board.read_bits(0, 8, functioncode=1)

    def _encode_pulse(self, seconds: float) -> tuple[int, int]:
        """Return the coil base address and the value, in units of 100 ms, of a timed unlock."""
        return _FLASH_ON if self._on_unlocks else _FLASH_OFF, max(1, round(seconds * 10))

    def _write_coil(self, first_coil: int, value: int) -> None:
        request = struct.pack(">HH", first_coil + self._settings.channel - 1, value)
        with self._translate_errors():
            # write_bit allows only on and off. This is the library's documented way to extend it.
            if self._board._perform_command(_WRITE_COIL, request) != request:
                raise minimalmodbus.InvalidResponseError
