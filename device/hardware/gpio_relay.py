"""A relay on a GPIO pin."""

from lensfr.device.hardware.pins import OutputPin
from lensfr.device.storage.config import LockSettings
from lensfr.errors import LockError, PinError


class GpioRelay:
    def __init__(self, settings: LockSettings) -> None:
        assert settings.pin is not None
        self._is_latched = False
        # The pin's active state always means unlocked, so claiming or closing it locks the door.
        active_low = settings.active_low != (settings.relay_on == "locks")
        try:
            self._pin = OutputPin(settings.pin, active_low)
        except PinError as error:
            raise LockError(str(error)) from error

    def unlock_momentarily(self, seconds: float, card: int | None) -> None:
        self.hold_unlocked(latched=False)

    def hold_unlocked(self, latched: bool) -> None:
        self._is_latched = latched
        self._pin.set_level(True)

    def lock(self) -> None:
        self._is_latched = False
        self._pin.set_level(False)

    def check_connection(self) -> None:
        """Do nothing, since an output pin gives no feedback."""

    def close(self) -> None:
        self._pin.close(leave_on=self._is_latched)
