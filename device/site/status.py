"""Which of a site's members are up to date."""

import time
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from lensfr.device.site.door_reports import (
    MAX_HEARTBEAT_AGE_SECONDS,
    DoorHealth,
    fetch_reports,
    has_operations,
)
from lensfr.device.site.retention import LogRetention

if TYPE_CHECKING:
    from lensfr.device.site.connection import SiteConnection

_CONFIRMATION_TIMEOUT_SECONDS = 2.0
_POLL_INTERVAL_SECONDS = 0.03
_MEMBERS = """
    SELECT name, is_door, extract(epoch FROM now() - heard)::float, count(kind),
        count(*) FILTER (WHERE kind = 'erasure'), awaited
    FROM lensfr.members LEFT JOIN lensfr.records ON position > confirmed
    GROUP BY name ORDER BY name
"""
_UNCONFIRMED_DOORS = f"""
    SELECT name, heard > now() - interval '{MAX_HEARTBEAT_AGE_SECONDS}s'
        AND role IN (SELECT usename FROM pg_stat_activity WHERE usename IS NOT NULL)
    FROM lensfr.members WHERE is_door AND confirmed < %s AND role != session_user ORDER BY name
"""


@dataclass(frozen=True)
class SiteMember:
    name: str
    is_door: bool  # False for an administrator's computer
    silent_seconds: float  # seconds since the member's last heartbeat
    unconfirmed_changes: int
    unconfirmed_removals: int  # included in `unconfirmed_changes`
    awaited_faces: int  # the number of samples that the member has yet to download
    health: DoorHealth | None = None  # None unless its service has reported recently

    @property
    def is_silent(self) -> bool:
        """Whether its last heartbeat is older than that of a running door can be."""
        return self.silent_seconds > MAX_HEARTBEAT_AGE_SECONDS


@dataclass(frozen=True)
class SiteStatus:
    name: str  # of this door or computer
    server: str
    problem: str | None  # why this member cannot replicate; `members` is then empty
    unsent_revocations: int
    unsent_events: int
    members: list[SiteMember]
    lockdown: bool = False  # whether a lockdown is ordered for the whole site
    log_retention: LogRetention | None = None  # None if the server cannot be used
    needs_upgrade: bool = False  # whether the server has only the tables of release 0.2.0


def fetch_members(connection: "SiteConnection") -> list[SiteMember]:
    reports = fetch_reports(connection) if has_operations(connection) else {}
    health = {door: report.health for door, report in reports.items()}
    members = [SiteMember(*row) for row in connection.execute(_MEMBERS)]
    return [replace(member, health=health.get(member.name)) for member in members]


def wait_for_confirmations(connection: "SiteConnection", sequence_number: int) -> list[str]:
    """Return the other doors that have not confirmed `sequence_number`.

    It waits briefly for those that are connected.
    """
    deadline = time.monotonic() + _CONFIRMATION_TIMEOUT_SECONDS
    while True:
        doors = dict(connection.execute(_UNCONFIRMED_DOORS, sequence_number))
        if not any(doors.values()) or time.monotonic() > deadline:
            return list(doors)
        time.sleep(_POLL_INTERVAL_SECONDS)
