"""A snapshot of the door, for the commands, the console and Home Assistant."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, get_args

from pydantic_core import to_jsonable_python

from lensfr.device.door.alarms import ALARMS_BY_INPUT, Alarm
from lensfr.device.storage.config import InputName
from lensfr.device.storage.records import validate_record

# "shut" is locked and "open" is unlocked. The door's position is the input "door_contact".
LockState = Literal["shut", "open", "unknown", "panel", "none"]
Reason = Literal["fire", "exit", "lockdown", "administrator", "schedule", "face"]
REASONS_BY_PRECEDENCE: tuple[Reason, ...] = get_args(Reason)

# For each input: its subject, its inactive state and its active state.
_INPUT_LABELS = {
    "exit_button": ("The exit button", "not pressed", "pressed"),
    "door_contact": ("The door", "closed", "open"),
    "fire_alarm": ("The fire alarm", "off", "on"),
    "tamper": ("The enclosure", "closed", "open"),
    "doorbell": ("The doorbell", "not pressed", "pressed"),
}
_ALARM_LABELS = {
    "forced_open": "was opened while it was locked",
    "held_open": "has been open too long",
    "exit_stuck": "seems to be stuck",
}
_REASON_LABELS = {
    "fire": "by the fire alarm",
    "exit": "by the exit button",
    "administrator": "by an administrator",
    "schedule": "for the unlocked hours",
    "face": "for a member",
}


@dataclass(frozen=True)
class DoorState:
    running: bool
    lock: LockState  # the last command to the relay; "unknown" if the relay is unreachable
    reason: Reason | None
    hold_open_until: datetime | None
    lockdown: bool
    lockdown_until: datetime | None
    unlocked_hours: str | None
    unlocked_hours_until: datetime | None  # set once the first person has entered
    clock_is_trusted: bool
    inputs: dict[InputName, bool]  # true if pressed, open or sounding
    alarms: list[Alarm]
    problems: dict[str, str]  # the cause and remedy of each fault, by component
    # The end of a period of the unlocked hours that a "lock" command has cancelled.
    unlocked_hours_cancelled_until: datetime | None = None
    cue: str | None = None  # the name of the indication that the visitor is given

    def as_json(self) -> dict[str, Any]:
        return dict(to_jsonable_python(self))

    def __str__(self) -> str:
        if not self.running:
            suffix = ", and the door is locked" if self.lock == "shut" else ""
            return f"The service is not running{suffix}"
        return {
            "open": f"The door is unlocked {_REASON_LABELS.get(self.reason or '')}",
            "shut": "The door is locked",
            "unknown": "The relay cannot be reached, so the door may be unlocked",
            "panel": "The access-control panel controls the lock",
            "none": "No lock is configured",
        }[self.lock]

    def orders(self) -> list[str]:
        """Return one line for each of the lockdown, hold-open and unlock schedule that is set."""
        clock_note = "" if self.clock_is_trusted else ", but not until the clock is synchronised"
        lines = []
        if self.lockdown:
            lines.append(f"Lockdown {_format_end(self.lockdown_until)}")
        if self.hold_open_until:
            lines.append(f"Held open {_format_end(self.hold_open_until)}{clock_note}")
        if self.unlocked_hours:
            end = self.unlocked_hours_until
            status = f"begun, until {end:%H:%M}" if end else f"not in force now{clock_note}"
            if cancelled_until := self.unlocked_hours_cancelled_until:
                status = f"ended by a lock command, until {cancelled_until:%H:%M}"
            lines.append(f"Unlocked hours {self.unlocked_hours} ({status})")
        return lines

    def describe_input(self, name: InputName) -> str:
        subject, inactive, active = _INPUT_LABELS[name]
        clauses = [f"{subject} is {active if self.inputs[name] else inactive}"]
        for alarm in ALARMS_BY_INPUT[name]:
            if alarm in self.alarms and alarm in _ALARM_LABELS:
                clauses.append(_ALARM_LABELS[alarm])
        return ", and ".join(clauses)


def decode_door_state(values: object) -> DoorState:
    """Return the state whose `as_json` is `values`. A newer daemon may have sent more keys."""
    return validate_record(DoorState, values, extra="ignore")


def _format_end(end: datetime | None) -> str:
    return f"until {end.astimezone():%Y-%m-%d %H:%M}" if end else "until someone ends it"
