"""Runs a `LockService` in the calling process, for a command that no daemon answers."""

import logging
import threading
import time
from contextlib import closing, nullcontext, suppress
from dataclasses import replace

from lensfr.device.clock import SystemClock
from lensfr.device.daemon import ipc
from lensfr.device.daemon.event_writer import EventWriter
from lensfr.device.daemon.lock_service import LockService
from lensfr.device.daemon.overrides_file import OverridesFile
from lensfr.device.daemon.signals import Shutdown, handle_signals
from lensfr.device.door.commands import DoorCommand
from lensfr.device.door.state import DoorState
from lensfr.device.hardware.direct_lock import lock_relays
from lensfr.device.hardware.inputs import monitor_inputs
from lensfr.device.storage.config import Config
from lensfr.device.storage.config_file import read_config_or_wiring, save_wiring
from lensfr.device.storage.home import Home
from lensfr.errors import LockError, NotRunningError, RefusedError, SiteError

_log = logging.getLogger(__name__)


def read_door_state(home: Home) -> DoorState:
    """Return the stored state of a door whose daemon is not running. Nothing is written."""
    config, _ = read_config_or_wiring(home)
    return _create_lock_service(home, config, EventWriter(home)).state


def execute_command(
    home: Home, command: DoorCommand, actor: str, is_daemon_frozen: bool
) -> DoorState:
    """Execute `command`. Unless `is_daemon_frozen`, the caller must hold the door lock.

    An "unlock" returns when its pulse has ended.
    """
    config, config_error = read_config_or_wiring(home)
    if not config.lock.is_relay:
        _require_door(home)
        if config_error and command.gives_access:
            raise config_error
    if command.kind == "hold_open":
        raise NotRunningError(
            "The service is not running, so nothing would lock the door again. Start it first."
        )
    # Events are written when the block ends, so that the relay never waits for the log.
    with closing(EventWriter(home)) as events:
        service = _create_lock_service(home, config, events)
        if command.kind == "unlock":
            state = _unlock_once(home, config, service, events, actor)
        elif command.gives_access:
            service.execute_command(command, actor, time.monotonic())
            state = service.state
        else:
            state = _restrict_access(home, service, command, actor, is_daemon_frozen)
    if fault := events.faults.get("log"):
        _log.warning("The command is not in the log. %s", fault)
    return state


def _unlock_once(
    home: Home, config: Config, service: LockService, events: EventWriter, actor: str
) -> DoorState:
    shutdown = Shutdown(lock_service=service)
    is_main_thread = threading.current_thread() is threading.main_thread()
    with (
        handle_signals(shutdown) if is_main_thread else nullcontext(),
        monitor_inputs(config.inputs, service.update_input, events.set_fault),
        service.drive_lock(),
    ):
        save_wiring(home, config)
        service.execute_command(DoorCommand("unlock"), actor, time.monotonic())
        shutdown.requested.wait(config.lock.seconds)
    if service.state.lock == "unknown":
        raise LockError(
            "The relay could not be reached at the end of the pulse, so the door may still be "
            "unlocked. Check the relay's cable, and run `lensfr lock`."
        )
    return service.state


def _restrict_access(
    home: Home, service: LockService, command: DoorCommand, actor: str, is_daemon_frozen: bool
) -> DoorState:
    """Execute a command that takes access away, and lock the relay even if that raises."""
    try:
        service.execute_command(command, actor, time.monotonic())
    finally:
        state = _lock_door(home, service.state, is_daemon_frozen)
    if is_daemon_frozen:
        _log.warning("%s", ipc.NOT_ANSWERING_MESSAGE)
    return state


def _lock_door(home: Home, state: DoorState, is_daemon_frozen: bool) -> DoorState:
    """Lock the relays, and return `state` with the outcome."""
    state = replace(state, running=is_daemon_frozen)
    if is_daemon_frozen and state.reason in ("administrator", "schedule"):
        # The command left the hold-open or the scheduled unlock in force.
        return replace(state, lock="open")
    try:
        result = lock_relays(home, is_daemon_frozen)
    except LockError as error:
        prefix = "The lockdown is in force. " if state.lockdown else ""
        raise LockError(f"{prefix}{error}") from error
    if result.relay_errors or (result.config_errors and not result.locked_count):
        faults = state.problems | {"lock": " ".join(result.relay_errors + result.config_errors)}
        return replace(state, lock="unknown", problems=faults)
    for message in result.config_errors:
        _log.warning("%s", message)
    if result.locked_count:
        return replace(state, lock="shut")
    return replace(state, lock="panel" if state.lock == "panel" else "none")


def _require_door(home: Home) -> None:
    """Raise `RefusedError` on a site's administration computer, whose commands reach no door."""
    from lensfr.device.site.membership import read_membership

    with suppress(SiteError, OSError):
        if not read_membership(home).is_door:
            raise RefusedError(
                "This is an administrator's computer, so no door was affected. Run the command "
                "at each door, or use each door's console. `lensfr site lockdown` reaches them all."
            )


def _create_lock_service(home: Home, config: Config, events: EventWriter) -> LockService:
    clock = SystemClock(config.trust_clock or home.is_simulated)
    return LockService(config, OverridesFile(home), events, clock, home.is_simulated)
