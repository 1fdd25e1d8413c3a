"""Makes a door follow its site's lockdowns, and reports its health to the site."""

import logging
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from lensfr.device.daemon.lock_service import LockService
from lensfr.device.door.commands import DoorCommand
from lensfr.device.door.overrides import DoorOverrides
from lensfr.device.door.state import DoorState
from lensfr.device.site import door_reports, lockdown
from lensfr.device.site.door_reports import DoorHealth
from lensfr.errors import LockError, StorageError

if TYPE_CHECKING:
    from lensfr.device.site.connection import SiteConnection

_ACTOR = "site"
_log = logging.getLogger(__name__)


def list_site_commands(lockdowns: dict[str, bool], overrides: DoorOverrides) -> list[DoorCommand]:
    """Return the commands by which a door follows `lockdowns`, from `fetch_lockdowns`.

    Starts come first, so that the door is never released between two lockdowns.
    """
    held_ids = overrides.site_lockdown_ids
    known_ids = {*held_ids, *overrides.dismissed_lockdown_ids}
    new_ids = [key for key, is_ended in lockdowns.items() if not is_ended and key not in known_ids]
    ended_ids = [key for key in held_ids if lockdowns.get(key)]
    return [
        *(DoorCommand("lock_down", site_lockdown_id=key) for key in new_ids),
        *(DoorCommand("end_lockdown", site_lockdown_id=key) for key in ended_ids),
    ]


def extract_health(state: DoorState) -> DoorHealth:
    return DoorHealth(state.lock, state.lockdown, list(state.alarms), state.problems)


class SiteAgent:
    def __init__(self, get_lock_service: Callable[[], LockService | None]) -> None:
        """`get_lock_service` returns the running `LockService`, since a reload replaces it."""
        self._get_lock_service = get_lock_service
        self._last_health: DoorHealth | None = None
        self._last_error: str | None = None

    def exchange_state(self, connection: "SiteConnection", is_due: bool) -> None:
        """Follow the lockdowns and send a report, if `is_due` or if the health has changed."""
        service = self._get_lock_service()
        if service is None or not service.state.running:
            self._last_health = None
            return
        health = extract_health(service.state)
        if health == self._last_health and not is_due:
            return
        self._last_health = health
        if not door_reports.has_operations(connection):
            return
        lockdowns = lockdown.fetch_lockdowns(connection)
        for command in list_site_commands(lockdowns, service.overrides):
            self._execute_command(service, command)
        # Read the ids before the door's state, so that no report lists a lockdown that has yet to
        # take effect.
        held_ids = service.overrides.site_lockdown_ids
        # The server lacks a lockdown that was ordered during an outage, or lost in a rollback.
        if missing_ids := set(held_ids) - lockdowns.keys():
            lockdown.add_lockdowns(connection, missing_ids)
        door_reports.send_report(connection, list(held_ids), extract_health(service.state))

    def _execute_command(self, service: LockService, command: DoorCommand) -> None:
        """Execute `command`. A refused "end_lockdown" is retried at the next exchange."""
        try:
            service.execute_command(command, _ACTOR, time.monotonic())
        except (LockError, StorageError) as error:
            if str(error) != self._last_error:
                _log.warning("The site's command %s failed. %s", command.kind, error)
            self._last_error = str(error)
