"""Lets a panel connect with OSDP's well-known default key, once, to set a key of its own.

No card is ever sent meanwhile, since the daemon is not running.
"""

import time
from collections.abc import Callable, Sized
from contextlib import closing

import osdp

from lensfr.device.hardware.osdp.channel import SerialChannel, create_peripheral_device
from lensfr.device.hardware.osdp.commands import handle_panel_command
from lensfr.device.hardware.patterns import ReaderState
from lensfr.device.storage.config import LockSettings
from lensfr.errors import LockError

_DEFAULT_KEY = bytes(range(0x30, 0x40))
_FLAGS = [osdp.LibFlag.InstallMode, osdp.LibFlag.EnableNotification]
_CONFIRMATION_TIMEOUT_SECONDS = 20.0


def pair_with_panel(
    settings: LockSettings, save_key: Callable[[str], None], timeout: float
) -> bool:
    """Wait `timeout` seconds for the panel to set a key, and pass it to `save_key`.

    Return whether the panel then opened a secure session with that key.
    """
    outcomes: list[Exception | None] = []
    sessions: list[object] = []  # secure sessions opened after the key was set

    def handle_command(command: osdp.commands.Command) -> osdp.commands.Command | None:
        if isinstance(command, osdp.commands.Notification) and command.active and outcomes:
            sessions.append(command)
        if not isinstance(command, osdp.commands.Keyset) or outcomes:
            return handle_panel_command(ReaderState(), command)
        try:  # the key is saved before the command is acknowledged
            if command.data == _DEFAULT_KEY:
                raise LockError("The panel offered the default key. Give it a key of its own.")
            save_key(command.data.hex())
        except Exception as error:
            outcomes.append(error)
            raise osdp.NakError(osdp.NakCode.Record) from error
        outcomes.append(None)
        return None

    assert settings.port
    with closing(SerialChannel(settings.port, settings.baud, settings.address)) as line:
        reader = create_peripheral_device(line, settings, _FLAGS, handle_command)
        reader.start()
        try:
            if not _wait_until_nonempty(outcomes, timeout):
                raise LockError(
                    f"No panel set a key within {timeout:g} seconds. Check the line, lock.address "
                    "and lock.baud, start the panel's own pairing, and try again."
                )
            if failure := outcomes[0]:
                raise failure
            return _wait_until_nonempty(sessions, _CONFIRMATION_TIMEOUT_SECONDS)
        finally:
            reader.teardown()


def _wait_until_nonempty(items: Sized, timeout: float) -> bool:
    deadline = time.monotonic() + timeout
    while not items and time.monotonic() < deadline:
        time.sleep(0.05)
    return bool(items)
