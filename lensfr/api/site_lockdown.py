"""`Installation.site.lock_down` and `end_lockdown`. Neither needs the gallery."""

import logging
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from lensfr.api.context import Context
from lensfr.device.audit.actor import get_administrator_name
from lensfr.device.audit.event import Event, EventType
from lensfr.device.daemon.client import get_door_state, send_command
from lensfr.device.daemon.overrides_file import OverridesFile
from lensfr.device.daemon.site_agent import extract_health, list_site_commands
from lensfr.device.door.commands import DoorCommand
from lensfr.device.site import lockdown
from lensfr.device.site.door_reports import UPGRADE_HINT, has_operations
from lensfr.device.site.lockdown import SiteLockdownResult
from lensfr.device.site.membership import Membership, read_membership
from lensfr.device.site.session import connect_as_member
from lensfr.errors import LensfrError, SiteError, StorageError

if TYPE_CHECKING:
    from lensfr.device.site.connection import SiteConnection

_logger = logging.getLogger(__name__)


def start_site_lockdown(context: Context) -> SiteLockdownResult:
    """Lock down this door, which needs no server, and then the other doors."""
    membership = read_membership(context.home)
    lockdown_id = secrets.token_hex(16)
    outcomes: dict[str, str | None] = {}
    if membership.is_door:
        command = DoorCommand("lock_down", site_lockdown_id=lockdown_id)
        outcomes[membership.name] = _execute_locally(context, [command], is_starting=True)
    try:
        with _connect(membership) as connection:
            sent_at = lockdown.add_lockdowns(connection, [lockdown_id])
            return lockdown.wait_for_doors(connection, lockdown_id, sent_at, outcomes)
    except SiteError as error:
        raise SiteError(f"{_describe_outage(context, membership, outcomes)} {error}") from error
    finally:
        try:
            context.record_events(Event(EventType.SITE_CHANGED, reason="ordered a lockdown"))
        except StorageError as error:
            _logger.warning("%s", error)


def end_site_lockdown(context: Context) -> SiteLockdownResult:
    """End the site's lockdowns.

    Like every command that gives access, this is logged before it takes effect.
    """
    membership = read_membership(context.home)
    with _connect(membership) as connection:
        try:
            context.record_events(Event(EventType.SITE_CHANGED, reason="ended the lockdown"))
        except StorageError as error:
            raise StorageError(
                "The command cannot be logged, so the lockdown continues. See `lensfr status`."
            ) from error
        # A service that is stopped has not sent the lockdowns that were ordered in an outage.
        if held_ids := OverridesFile(context.home).stored.site_lockdown_ids:
            lockdown.add_lockdowns(connection, held_ids)
        sent_at = lockdown.end_lockdowns(connection)
        outcomes: dict[str, str | None] = {}
        if membership.is_door:
            overrides = OverridesFile(context.home).stored
            commands = list_site_commands(lockdown.fetch_lockdowns(connection), overrides)
            outcomes[membership.name] = _execute_locally(context, commands, is_starting=False)
        return lockdown.wait_for_doors(connection, None, sent_at, outcomes)


@contextmanager
def _connect(membership: Membership) -> Iterator["SiteConnection"]:
    with connect_as_member(membership) as connection:
        if not has_operations(connection):
            raise SiteError(UPGRADE_HINT)
        yield connection


def _execute_locally(
    context: Context, commands: list[DoorCommand], is_starting: bool
) -> str | None:
    """Execute `commands` at this door, and return why it cannot confirm, or None."""
    try:
        state = None
        for command in commands:
            state = send_command(context.home, command, context.by or get_administrator_name())
        health = extract_health(state or get_door_state(context.home))
    except (LensfrError, OSError) as error:
        return str(error).removesuffix(".")
    return lockdown.find_objection(health, is_starting)


def _describe_outage(
    context: Context, membership: Membership, outcomes: dict[str, str | None]
) -> str:
    doors = []
    with suppress(LensfrError, OSError), context.open_gallery() as gallery:
        doors = [door for door in gallery.groups.list_door_names() if door != membership.name]
    message = (
        f"The lockdown is NOT confirmed by {', '.join(doors) or 'any other door'}. Run "
        "`lensfr lockdown` at each door, or use its console."
    )
    if not membership.is_door:
        return f"{message} This computer does not send it later."
    if reason := outcomes[membership.name]:
        return f"{message} This door has not confirmed either: {reason}."
    return f"{message} This door is in lockdown, and its service sends that when it can."
