"""The commands that an administrator can send to the lock."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

CommandKind = Literal["unlock", "lock", "hold_open", "lock_down", "end_lockdown", "set_hours"]

# A request to unlock is refused after this long, because the requester may have left.
MAX_REQUEST_AGE_SECONDS = 2.0


@dataclass(frozen=True)
class DoorCommand:
    kind: CommandKind
    until: datetime | None = None  # timezone-aware; for "hold_open" and "lock_down"
    hours: str | None = None  # for "set_hours"; None removes the unlock schedule
    keep_overrides: bool = False  # for "lock": leave a hold-open or scheduled unlock in force
    site_lockdown_id: str | None = None  # for "lock_down" and "end_lockdown", if a site ordered it

    @property
    def gives_access(self) -> bool:
        """Whether the command can let someone in.

        Such a command is executed only after it is logged.
        """
        return self.kind in ("unlock", "hold_open", "end_lockdown") or self.hours is not None
