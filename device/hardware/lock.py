"""Drives the lock's output, and reconnects to it after a failure."""

from collections.abc import Callable
from contextlib import suppress

from lensfr.device.hardware.patterns import ReaderState
from lensfr.device.hardware.relay import Relay, connect_relay
from lensfr.device.storage.config import LockSettings
from lensfr.errors import LockError, RefusedError


class LockDriver:
    """Each method raises `LockError` if its command was not delivered. Nothing is queued."""

    def __init__(self, settings: LockSettings) -> None:
        self.reader = ReaderState()
        self._settings = settings
        self._relay: Relay | None = None
        self._connection_fault: str | None = None
        self._device_fault: str | None = None  # reported by an output that is connected

    @property
    def fault(self) -> str | None:
        return self._connection_fault or self._device_fault

    def send_pulse(self, seconds: float, card_number: int | None = None) -> None:
        self._call_relay(lambda relay: relay.unlock_momentarily(seconds, card_number))

    def send_hold(self, latched: bool) -> None:
        self._call_relay(lambda relay: relay.hold_unlocked(latched))

    def send_lock(self) -> None:
        self._call_relay(lambda relay: relay.lock())

    def check_connection(self) -> None:
        """Test the connection. On a board with a timer, this also renews a hold."""
        try:
            self._call_relay(lambda relay: relay.check_connection())
            self._device_fault = None
        except RefusedError as error:
            self._device_fault = str(error)

    def close(self) -> None:
        if relay := self._relay:
            self._relay = None
            with suppress(Exception):
                relay.close()

    def _call_relay(self, action: Callable[[Relay], None]) -> None:
        try:
            self._relay = self._relay or connect_relay(self._settings, self.reader)
            action(self._relay)
        except RefusedError:
            raise
        except Exception as error:  # the caller must survive any driver error, to lock the door
            self.close()
            self._connection_fault = str(error) or repr(error)
            raise LockError(self._connection_fault) from error
        self._connection_fault = None
