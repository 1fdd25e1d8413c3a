"""How long the site's server keeps events."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from lensfr.device.site.door_reports import has_operations
from lensfr.errors import SiteError

if TYPE_CHECKING:
    from lensfr.device.site.connection import SiteConnection

_PRUNE_BATCH_SIZE = 10_000
_PRUNE_TIMEOUT_SECONDS = 60.0


@dataclass(frozen=True)
class LogRetention:
    """The limits of `[log]`, for the server. None is no limit."""

    days: int | None = None
    events: int | None = None  # the maximum number of events for each door

    def __str__(self) -> str:
        if not (self.days or self.events):
            return "every event, without a time limit"
        count = f"at most {self.events:,} events of each door" if self.events else "events"
        return f"{count}, for {self.days:,} days" if self.days else count


def create_retention(days: int | None, events: int | None) -> LogRetention:
    """Return the limits, or raise `SiteError` for a value that `[log]` would not accept."""
    # Every command on people imports this module, and few need the settings.
    from pydantic_core import ValidationError

    from lensfr.device.storage.config import LogSettings
    from lensfr.device.storage.records import validate_record

    limits = {"days": days, "events": events}
    try:
        validate_record(
            LogSettings,
            {key: limits[key] for key in limits if limits[key] is not None},
            strict=True,
        )
    except ValidationError as error:
        detail = error.errors()[0]
        raise SiteError(f"{detail['loc'][0]}: {detail['msg']}.") from error
    return LogRetention(days, events)


def fetch_retention(connection: "SiteConnection") -> LogRetention:
    if not has_operations(connection):
        return LogRetention()
    (row,) = connection.execute("SELECT days, events_per_door FROM lensfr.log_retention")
    return LogRetention(*row)


def store_retention(admin: "SiteConnection", retention: LogRetention) -> None:
    query = "UPDATE lensfr.log_retention SET days = %s, events_per_door = %s"
    admin.execute(query, retention.days, retention.events)


def prune_events(connection: "SiteConnection") -> None:
    """Delete the events that are too old, and this member's that are too many."""
    if fetch_retention(connection) == LogRetention():
        return
    query = "SELECT lensfr.prune_events(%s)"
    while True:
        rows = connection.execute(query, _PRUNE_BATCH_SIZE, timeout=_PRUNE_TIMEOUT_SECONDS)
        if rows[0][0] < _PRUNE_BATCH_SIZE:
            return
