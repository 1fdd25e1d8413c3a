"""Locks the relay without the daemon, even if `config.toml` has become invalid."""

from contextlib import closing, suppress
from dataclasses import dataclass, field, replace

from lensfr.device.hardware.inputs import read_input
from lensfr.device.hardware.relay import connect_relay
from lensfr.device.storage.config import InputSettings, LockSettings
from lensfr.device.storage.config_file import (
    read_fire_alarm,
    read_lock_settings,
    read_wiring,
    save_wiring,
)
from lensfr.device.storage.home import Home
from lensfr.errors import LensfrError, LockError, PinError

FIRE_ALARM_MESSAGE = (
    "The fire alarm is on, so the door was not locked. A running service locks it when the alarm "
    "ends. Otherwise, run `lensfr lock` then."
)


@dataclass
class DirectLockResult:
    locked_count: int = 0
    relay_errors: list[str] = field(default_factory=list)
    config_errors: list[str] = field(default_factory=list)


def has_relay_changed(home: Home, settings: LockSettings) -> bool:
    """Return whether the relay that was last driven may differ from `settings`."""
    with suppress(LensfrError, OSError):
        previous = read_lock_settings(home.last_lock)
        return home.last_lock.exists() and _get_identity(previous) != _get_identity(settings)
    return True


def lock_relays(home: Home, is_daemon_frozen: bool = False) -> DirectLockResult:
    """Lock the relay that was last driven and the one that is configured.

    Raises `LockError`, and drives neither, if the fire alarm is or may be on.
    """
    result = DirectLockResult()
    relays: dict[LockSettings, LockSettings] = {}
    fire_alarm = None
    for path in (home.last_lock, home.config):
        try:
            if (settings := read_lock_settings(path)).is_relay:
                relays[_get_identity(settings)] = settings
                fire_alarm = read_fire_alarm(path) or fire_alarm
        except (LensfrError, OSError) as error:
            result.config_errors.append(str(error))
    if fire_alarm:
        _require_no_fire(fire_alarm, is_daemon_frozen)
    for settings in relays.values():
        try:
            with closing(connect_relay(settings)) as relay:
                relay.lock()
            result.locked_count += 1
        except (LensfrError, OSError) as error:
            result.relay_errors.append(str(error))
    if result.locked_count and not home.last_lock.exists():
        save_wiring(home, read_wiring(home))
    return result


def _require_no_fire(fire_alarm: InputSettings, is_daemon_frozen: bool) -> None:
    try:
        if read_input(fire_alarm):
            raise LockError(FIRE_ALARM_MESSAGE)
    except PinError as error:
        # If no daemon is running, the fire alarm cannot have unlocked the door, so an unreadable
        # pin does not prevent locking.
        if is_daemon_frozen:
            raise LockError(
                "The service does not answer, and holds the fire alarm's pin, so the lock was "
                "left as it is. Run: sudo systemctl restart lensfr"
            ) from error


def _get_identity(settings: LockSettings) -> LockSettings:
    """Return a key that is equal for settings that address the same output."""
    return replace(settings, seconds=0)
