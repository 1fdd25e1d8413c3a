"""The serial channel to the control panel, and the OSDP peripheral device on it."""

import termios
from collections.abc import Callable
from contextlib import suppress

import osdp
import serial

from lensfr.device.hardware.osdp.address_filter import AddressFilter
from lensfr.device.storage.config import LockSettings
from lensfr.errors import LockError

_READ_SIZE_BYTES = 4096  # a tty's whole input buffer
_CAPABILITIES = [
    (osdp.Capability.CardDataFormat, 1, 1),
    (osdp.Capability.LEDControl, 4, 1),  # one light, with three colours and timed commands
    (osdp.Capability.AudibleControl, 2, 1),  # one buzzer, with timed commands
]


class SerialChannel(osdp.Channel):
    """libosdp calls these methods on its own thread, so they store an error instead of raising."""

    def __init__(self, port: str, baud: int, address: int) -> None:
        try:
            self.port = serial.Serial(port, baud, timeout=0, write_timeout=0.2)
        except (OSError, termios.error) as error:
            raise LockError(f"{port} cannot be opened ({error}). Check the adapter.") from error
        self.failure: Exception | None = None
        self.reply_count = 0  # not counting retransmissions
        self._last_reply = b""
        self._filter = AddressFilter(address)
        self._unread = b""

    def read(self, max_bytes: int) -> bytes:
        try:
            self._unread += self._filter.extract_packets(self.port.read(_READ_SIZE_BYTES))
        except (OSError, termios.error) as error:
            self.failure = error
        result = self._unread[:max_bytes]
        self._unread = self._unread[max_bytes:]
        return result

    def write(self, buf: bytes) -> int:
        if buf != self._last_reply:
            self.reply_count += 1
        self._last_reply = bytes(buf)
        try:
            self.port.write(buf)
        except (OSError, termios.error) as error:
            self.failure = error
        return len(buf)

    def flush(self) -> None:
        """Do nothing, since libosdp resynchronises on the next packet."""

    def close(self) -> None:
        with suppress(OSError, termios.error):
            self.port.reset_output_buffer()
        self.port.close()


def create_peripheral_device(
    channel: SerialChannel,
    settings: LockSettings,
    flags: list[osdp.LibFlag],
    handler: Callable[[osdp.commands.Command], osdp.commands.Command | None],
) -> osdp.PeripheralDevice:
    """Return a peripheral device which, once started, calls `handler` on its own thread."""
    assert settings.key
    key = bytes.fromhex(settings.key)
    info = osdp.PDInfo(settings.address, channel, key, flags=flags, baud_rate=settings.baud)
    capabilities = osdp.PDCapabilities([*_CAPABILITIES])
    return osdp.PeripheralDevice(info, capabilities, osdp.LogLevel.Emergency, handler)
