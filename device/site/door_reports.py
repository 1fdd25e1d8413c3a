"""The state that each running door reports to the site's server."""

import json
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from lensfr.device.site.connection import SiteConnection

MAX_HEARTBEAT_AGE_SECONDS = 30
UPGRADE_HINT = (
    "The site's server has the tables of release 0.2.0, which lack lockdowns, the doors' health "
    "and inactive people. To add them, run `lensfr site join` again at any one door."
)
_CURRENT_REPORTS = f"""
    SELECT door, time, lockdown_ids, health FROM lensfr.door_reports
    WHERE time > now() - interval '{MAX_HEARTBEAT_AGE_SECONDS}s'
"""


@dataclass(frozen=True)
class DoorHealth:
    """These fields of a `DoorState`. Their names are stored on the server."""

    lock: str
    lockdown: bool
    alarms: list[str]
    problems: dict[str, str]


class DoorReport(NamedTuple):
    time: datetime  # by the server's clock
    lockdown_ids: list[str]
    health: DoorHealth


def has_operations(connection: "SiteConnection") -> bool:
    """Return whether the server has what `operations.sql` creates."""
    return bool(connection.execute("SELECT 1 WHERE to_regclass('lensfr.lockdowns') IS NOT NULL"))


def send_report(connection: "SiteConnection", lockdown_ids: list[str], health: DoorHealth) -> None:
    # PostgreSQL rejects the surrogates with which Python represents a path's undecodable bytes.
    text = json.dumps(asdict(health), ensure_ascii=False).encode(errors="replace").decode()
    connection.execute("SELECT lensfr.store_door_report(%s, %s::jsonb)", lockdown_ids, text)


def fetch_reports(connection: "SiteConnection") -> dict[str, DoorReport]:
    """Return the report of each door whose service has sent one recently."""
    return {
        door: DoorReport(
            time,
            lockdown_ids,
            DoorHealth(health["lock"], health["lockdown"], health["alarms"], health["problems"]),
        )
        for door, time, lockdown_ids, health in connection.execute(_CURRENT_REPORTS)
    }
