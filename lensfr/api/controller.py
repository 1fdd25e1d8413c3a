"""`Installation.controller`: commands to the lock, and the door's state.

The lock commands import this module alone, so it loads no database or model.
"""

from contextlib import closing
from datetime import datetime

from lensfr.device.audit.actor import get_administrator_name
from lensfr.device.daemon import ipc
from lensfr.device.daemon.client import get_door_state, send_command
from lensfr.device.door.commands import DoorCommand
from lensfr.device.door.state import DoorState, decode_door_state
from lensfr.device.gallery.schedule import Hours
from lensfr.device.hardware.direct_lock import FIRE_ALARM_MESSAGE
from lensfr.device.storage.config import INPUTS, InputName
from lensfr.device.storage.home import Home
from lensfr.errors import LockError


class ControllerApi:
    """A time without a zone is local. A command returns the resulting state, or raises."""

    def __init__(self, home: Home, actor: str | None = None) -> None:
        self._home = home
        self._actor = actor or get_administrator_name()

    def state(self) -> DoorState:
        return get_door_state(self._home)

    def unlock(self) -> DoorState:
        """Unlock for one pulse. Without a daemon, this returns when the pulse has ended."""
        return self._send_command(DoorCommand("unlock"))

    def hold_open(self, until: datetime) -> DoorState:
        return self._send_command(DoorCommand("hold_open", until.astimezone()))

    def lock_down(self, until: datetime | None = None) -> DoorState:
        """Let only the exit button and the fire alarm unlock. This never shortens a lockdown."""
        return self._send_command(DoorCommand("lock_down", until and until.astimezone()))

    def end_lockdown(self) -> DoorState:
        return self._send_command(DoorCommand("end_lockdown"))

    def set_unlocked_hours(self, hours: Hours | None) -> DoorState:
        """Set the schedule in which the door stays unlocked once a member has entered."""
        return self._send_command(DoorCommand("set_hours", hours=str(hours) if hours else None))

    def lock(self, keep_orders: bool = False) -> bool:
        """Lock the door, and return whether there is a relay.

        This ends a hold-open and the current unlocked hours, unless `keep_orders` is true. It
        raises `LockError` if the door stays unlocked, as it does for the fire alarm.
        """
        state = self._send_command(DoorCommand("lock", keep_overrides=keep_orders))
        if state.reason == "fire":
            raise LockError(FIRE_ALARM_MESSAGE)
        if state.lock == "open":
            raise LockError(f"{state}, and locks when that ends.")
        return state.lock == "shut"

    def simulate_input(self, name: InputName, on: bool) -> DoorState:
        """Activate or deactivate an input of a simulated door that is running."""
        if name not in INPUTS:
            raise ValueError(f"name must be one of {', '.join(INPUTS)}, not {name!r}.")
        reply = ipc.request_reply(self._home, {"command": "input", "name": name, "on": on})
        return decode_door_state(reply["state"])

    def pair(self, seconds: float = 120) -> bool:
        """Accept a key from an OSDP panel, and return whether the panel then connected with it."""
        from lensfr.api.context import Context
        from lensfr.api.pairing import pair_panel

        with closing(Context(self._home, self._actor)) as context:
            return pair_panel(context, seconds)

    def _send_command(self, command: DoorCommand) -> DoorState:
        return send_command(self._home, command, self._actor)
