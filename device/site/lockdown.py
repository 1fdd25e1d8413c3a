"""Stores a site's lockdowns on its server.

A lockdown has a random id, and lasts until the server marks that id as ended. Lockdowns are not
gallery records, so no restore, join or rollback changes which ones a door holds.
"""

import time
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from lensfr.device.site.door_reports import DoorHealth, DoorReport, fetch_reports

if TYPE_CHECKING:
    from lensfr.device.site.connection import SiteConnection

_CONFIRMATION_TIMEOUT_SECONDS = 5.0
_POLL_INTERVAL_SECONDS = 0.05
_NO_ANSWER = "it has not answered, and takes the command when its service reaches the server"
_DOORS = """
    SELECT name, role IN (SELECT usename FROM pg_stat_activity WHERE usename IS NOT NULL)
        OR name IN (SELECT door FROM lensfr.door_reports WHERE time > now() - interval '3s')
    FROM lensfr.members WHERE is_door ORDER BY name
"""


@dataclass(frozen=True)
class SiteLockdownResult:
    confirmed: list[str]  # the doors that have executed the command
    unconfirmed: dict[str, str]  # the reason for each other door


def fetch_lockdowns(connection: "SiteConnection") -> dict[str, bool]:
    """Return whether each lockdown is ended, by id."""
    return dict(connection.execute("SELECT id, is_ended FROM lensfr.lockdowns"))


def add_lockdowns(connection: "SiteConnection", lockdown_ids: Collection[str]) -> datetime:
    """Add the `lockdown_ids` that the server lacks, and return the server's current time."""
    query = "SELECT now(), lensfr.add_lockdowns(%s)"
    server_time: datetime = connection.execute(query, list(lockdown_ids))[0][0]
    return server_time


def end_lockdowns(connection: "SiteConnection") -> datetime:
    """End every lockdown that the server has, and return the server's current time."""
    server_time: datetime = connection.execute("SELECT now(), lensfr.end_lockdowns()")[0][0]
    return server_time


def wait_for_doors(
    connection: "SiteConnection",
    lockdown_id: str | None,
    sent_at: datetime,
    known_outcomes: dict[str, str | None],
) -> SiteLockdownResult:
    """Wait for the connected doors to start `lockdown_id` or, for None, end the site's lockdowns.

    `known_outcomes` has the result of `find_objection` for each door that need not be asked.
    """
    deadline = time.monotonic() + _CONFIRMATION_TIMEOUT_SECONDS
    while True:
        is_connected = dict(connection.execute(_DOORS))
        outcomes = {
            door: find_objection(report.health, is_starting=lockdown_id is not None)
            for door, report in fetch_reports(connection).items()
            if report.time > sent_at and _reflects_command(report, lockdown_id)
        } | known_outcomes
        is_pending = any(is_connected[door] for door in is_connected.keys() - outcomes.keys())
        if not is_pending or time.monotonic() > deadline:
            break
        time.sleep(_POLL_INTERVAL_SECONDS)
    reasons = {door: outcomes.get(door, _NO_ANSWER) for door in is_connected}
    return SiteLockdownResult(
        confirmed=[door for door, reason in reasons.items() if reason is None],
        unconfirmed={door: reason for door, reason in reasons.items() if reason},
    )


def find_objection(health: DoorHealth, is_starting: bool) -> str | None:
    """Return why a door that has executed the command is not in the state that was ordered."""
    if not is_starting:
        if health.lockdown:
            return "it has a lockdown of its own, which `lensfr lockdown --end` ends there"
    elif health.lock == "unknown":
        return "it is in lockdown, but cannot reach its relay, so the lock may be open"
    elif "fire_alarm" in health.alarms:
        return "it is in lockdown, but the fire alarm keeps it unlocked"
    elif "orders" in health.problems:
        return "it is in lockdown, but cannot save that for a restart"
    return None


def _reflects_command(report: DoorReport, lockdown_id: str | None) -> bool:
    return lockdown_id in report.lockdown_ids if lockdown_id else not report.lockdown_ids
