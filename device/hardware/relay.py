"""The interface of a lock output, and the factory that connects the configured one."""

import importlib.util
from typing import Protocol

from lensfr.device.hardware.patterns import ReaderState
from lensfr.device.storage.config import LockSettings
from lensfr.errors import ConfigError


class Relay(Protocol):
    """A connected output. Every method but `close` raises `LockError` once it is unreachable."""

    def unlock_momentarily(self, seconds: float, card: int | None) -> None:
        """Unlock. A board with a timer relocks by itself after `seconds`.

        An OSDP panel is sent `card` instead.
        """

    def hold_unlocked(self, latched: bool) -> None:
        """Unlock until `lock` is called.

        Unless `latched`, a board with a timer relocks soon after the last `check_connection`.
        """

    def lock(self) -> None: ...

    def check_connection(self) -> None: ...

    def close(self) -> None: ...


class NoRelay:
    """The output of a door that has no lock configured."""

    def unlock_momentarily(self, seconds: float, card: int | None) -> None:
        pass

    def hold_unlocked(self, latched: bool) -> None:
        pass

    def lock(self) -> None:
        pass

    def check_connection(self) -> None:
        pass

    def close(self) -> None:
        pass


def connect_relay(settings: LockSettings, reader: ReaderState | None = None) -> Relay:
    if settings.kind == "none":
        return NoRelay()
    if settings.kind == "gpio":
        from lensfr.device.hardware.gpio_relay import GpioRelay

        return GpioRelay(settings)
    if settings.kind == "osdp":
        require_osdp()
        from lensfr.device.hardware.osdp.panel import PanelReader

        return PanelReader(settings, reader or ReaderState())
    from lensfr.device.hardware.serial_relays import SerialRelay, WaveshareRelay

    return WaveshareRelay(settings) if settings.kind == "waveshare" else SerialRelay(settings)


def require_osdp() -> None:
    if not importlib.util.find_spec("osdp"):
        raise ConfigError('lock.kind "osdp" needs its extra: pip install "lensfr[osdp]"')
