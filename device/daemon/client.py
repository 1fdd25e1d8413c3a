"""The one path by which a command reaches the lock, whatever state the daemon is in.

A `LockService` executes every command. Which process runs that service depends on the door lock
(see `acquire_door_lock`):

- A daemon that answers executes the command.
- If nobody holds the door lock, this process takes it and executes the command. A daemon that
  starts meanwhile waits for it.
- If its holder is starting or stopping, this process waits until one of the above applies.
- If its holder stays silent, a command that gives access fails. Any other command is executed in
  this process, and the holder adopts the result from the overrides file when it resumes.
"""

import time
from contextlib import ExitStack
from dataclasses import asdict

from lensfr.device.daemon import direct, ipc
from lensfr.device.door.commands import MAX_REQUEST_AGE_SECONDS, DoorCommand
from lensfr.device.door.state import DoorState, decode_door_state
from lensfr.device.storage.home import Home
from lensfr.device.storage.locks import acquire_door_lock
from lensfr.errors import InUseError, LockError, NotAnsweringError, NotRunningError

# Longer than a request's maximum age, so that one that timed out cannot give access afterwards.
_RESTRICTION_TIMEOUT_SECONDS = MAX_REQUEST_AGE_SECONDS + 0.5
_RETRY_INTERVAL_SECONDS = 0.05


def get_door_state(home: Home) -> DoorState:
    try:
        return decode_door_state(ipc.request_reply(home, {"command": "state"})["state"])
    except NotRunningError:
        return direct.read_door_state(home)


def send_command(home: Home, command: DoorCommand, actor: str) -> DoorState:
    """Execute `command`, log it under `actor`, and return the resulting state.

    Raises a `LensfrError` if it is refused or not saved, or if it should have locked the door and
    the relay could not be reached.
    """
    state = _route_command(home, command, actor)
    if not command.gives_access and state.lock == "unknown":
        raise LockError(
            "The command is recorded, but the relay cannot be reached, so the lock may be open. "
            f"{state.problems.get('lock', '')}".strip()
        )
    return state


def _route_command(home: Home, command: DoorCommand, actor: str) -> DoorState:
    timeout = ipc.DEFAULT_TIMEOUT_SECONDS if command.gives_access else _RESTRICTION_TIMEOUT_SECONDS
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        try:
            return _send_to_daemon(home, command, actor, timeout)
        except NotAnsweringError:
            if command.gives_access:
                # The daemon may have executed the command before it died, so it is not repeated.
                raise
        except NotRunningError:
            pass
        with ExitStack() as stack:
            try:
                stack.enter_context(acquire_door_lock(home, _RETRY_INTERVAL_SECONDS))
            except InUseError:
                continue
            return direct.execute_command(home, command, actor, is_daemon_frozen=False)
    if command.gives_access:
        raise InUseError(
            "Another lensfr process controls the lock and does not answer, so nothing was done. "
            "Try again, or run: sudo systemctl restart lensfr"
        )
    return direct.execute_command(home, command, actor, is_daemon_frozen=True)


def _send_to_daemon(home: Home, command: DoorCommand, actor: str, timeout: float) -> DoorState:
    request = {
        "command": "order",
        "order": asdict(command) | {"until": command.until and command.until.isoformat()},
        "by": actor,
        "sent": time.monotonic(),
    }
    return decode_door_state(ipc.request_reply(home, request, timeout)["state"])
