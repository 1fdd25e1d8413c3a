"""Turns events into messages. A message holds no image, and no name of a person."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from lensfr.device.audit.event import Event, EventType

DOORBELL_TOPIC = "doorbell_pressed"

Severity = Literal["info", "success", "failure"]

# For each alarm: the summary of its start, and of its end.
_ALARM_SUMMARIES = {
    "fire_alarm": ("The fire alarm is on", "The fire alarm has ended"),
    "tamper": ("The enclosure is open", "The enclosure is closed again"),
    "forced_open": ("The door was forced open", "The door that was forced is closed again"),
    "held_open": ("The door has been open too long", "The door is no longer held open"),
    "exit_stuck": ("The exit button seems to be stuck", "The exit button is released"),
    "lockdown": ("A lockdown has started", "The lockdown has ended"),
}


@dataclass(frozen=True)
class Message:
    topic: str  # the start and the end of one alarm or fault have the same topic
    severity: Severity
    summary: str
    detail: str | None
    time: datetime

    def format_body(self) -> str:
        return " ".join(filter(None, (f"{self._format_time()} {self.summary}.", self.detail)))

    def _format_time(self) -> str:
        return f"{self.time:%Y-%m-%d %H:%M:%S %Z}:"


def create_message(event: Event, time: datetime) -> Message | None:
    """Return the message for `event`, which happened at `time`, or None if it needs none."""
    kind = event.event
    if kind == EventType.DOORBELL_PRESSED:
        return Message(DOORBELL_TOPIC, "info", "Someone rang the doorbell", None, time)
    alarm = kind.removesuffix("_started").removesuffix("_ended")
    if alarm in _ALARM_SUMMARIES:
        start_summary, end_summary = _ALARM_SUMMARIES[alarm]
        if kind.endswith("_ended"):
            return Message(alarm, "success", end_summary, None, time)
        return Message(alarm, "failure", start_summary, None, time)
    component, _, outcome = kind.rpartition("_")
    if component and outcome in ("failed", "recovered"):
        label = component.replace("_", " ")
        topic = f"{component}_fault"
        if outcome == "failed":
            return Message(topic, "failure", f"Problem with {label}", event.reason, time)
        return Message(topic, "success", f"The problem with {label} is resolved", None, time)
    return None
