"""The alarms that the door's inputs raise. Each has an event for its start and for its end."""

from typing import Literal

from lensfr.device.audit.event import Event
from lensfr.device.storage.config import DEFAULT_HELD_OPEN_SECONDS, ContactSettings, InputName

Alarm = Literal["fire_alarm", "tamper", "forced_open", "held_open", "exit_stuck"]
ALARMS_BY_INPUT: dict[InputName, tuple[Alarm, ...]] = {
    "fire_alarm": ("fire_alarm",),
    "tamper": ("tamper",),
    "door_contact": ("forced_open", "held_open"),
    "exit_button": ("exit_stuck",),
    "doorbell": (),
}
EXIT_STUCK_SECONDS = 30.0


class AlarmMonitor:
    def __init__(self, contact: ContactSettings | None) -> None:
        self.active: list[Alarm] = []
        self._held_open_seconds = (
            contact.held_open_seconds if contact else DEFAULT_HELD_OPEN_SECONDS
        )
        self._reports_forced_open = contact.report_forced if contact else True
        self._active_since: dict[InputName, float] = {}

    def update_input(
        self, name: InputName, is_active: bool, now: float, is_unauthorised: bool
    ) -> list[Event]:
        """Return the events that a change of the input `name` causes.

        `is_unauthorised` is true if the input became active while the door was locked.
        """
        if not is_active:
            self._active_since.pop(name, None)
            return self._clear_alarms(*ALARMS_BY_INPUT[name])
        self._active_since[name] = now
        if name == "door_contact":
            is_forced = is_unauthorised and self._reports_forced_open
            return self._raise_alarm("forced_open") if is_forced else []
        return [] if name == "exit_button" or name == "doorbell" else self._raise_alarm(name)

    def advance_time(self, now: float, may_stand_open: bool) -> list[Event]:
        """Return the events of the timed alarms. `may_stand_open` suppresses `held_open`."""
        events = []
        if may_stand_open and "door_contact" in self._active_since:
            self._active_since["door_contact"] = now
            events += self._clear_alarms("held_open")
        if now - self._active_since.get("door_contact", now) >= self._held_open_seconds:
            events += self._raise_alarm("held_open")
        if now - self._active_since.get("exit_button", now) >= EXIT_STUCK_SECONDS:
            events += self._raise_alarm("exit_stuck")
        return events

    def _raise_alarm(self, alarm: Alarm) -> list[Event]:
        if alarm in self.active:
            return []
        self.active.append(alarm)
        return [Event(alarm)]

    def _clear_alarms(self, *alarms: Alarm) -> list[Event]:
        cleared = [alarm for alarm in self.active if alarm in alarms]
        self.active = [alarm for alarm in self.active if alarm not in alarms]
        return [Event(f"{alarm}_ended") for alarm in cleared]
