"""Events: what happened at the door, and what an administrator did."""

import re
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any


class EventType(StrEnum):
    """Every value of `Event.event`. Each is its member's name in lower case."""

    # Decisions
    GRANTED = auto()
    DENIED = auto()
    NOT_OPENED = auto()

    # The service
    STARTED = auto()
    STOPPED = auto()
    FAILED = auto()

    # The lock
    UNLOCKED = auto()
    EXIT_PRESSED = auto()
    DOORBELL_PRESSED = auto()
    ENTERED = auto()
    NOT_ENTERED = auto()
    PAIRED = auto()
    UNLOCKED_HOURS_SET = auto()

    # Overrides
    HOLD_OPEN_STARTED = auto()
    HOLD_OPEN_ENDED = auto()
    LOCKDOWN_STARTED = auto()
    LOCKDOWN_ENDED = auto()
    UNLOCKED_HOURS_STARTED = auto()
    UNLOCKED_HOURS_ENDED = auto()

    # Alarms
    FIRE_ALARM = auto()
    FIRE_ALARM_ENDED = auto()
    TAMPER = auto()
    TAMPER_ENDED = auto()
    FORCED_OPEN = auto()
    FORCED_OPEN_ENDED = auto()
    HELD_OPEN = auto()
    HELD_OPEN_ENDED = auto()
    EXIT_STUCK = auto()
    EXIT_STUCK_ENDED = auto()

    # Faults of components and inputs
    CAMERA_FAILED = auto()
    CAMERA_RECOVERED = auto()
    WINDOW_FAILED = auto()
    WINDOW_RECOVERED = auto()
    CONTRAST_FAILED = auto()
    CONTRAST_RECOVERED = auto()
    MASK_FAILED = auto()
    MASK_RECOVERED = auto()
    LIGHTS_FAILED = auto()
    LIGHTS_RECOVERED = auto()
    VISITS_FAILED = auto()
    VISITS_RECOVERED = auto()
    CLOCK_FAILED = auto()
    CLOCK_RECOVERED = auto()
    LOCK_FAILED = auto()
    LOCK_RECOVERED = auto()
    RECOGNITION_FAILED = auto()
    RECOGNITION_RECOVERED = auto()
    GALLERY_FAILED = auto()
    GALLERY_RECOVERED = auto()
    LOG_FAILED = auto()
    LOG_RECOVERED = auto()
    ORDERS_FAILED = auto()
    ORDERS_RECOVERED = auto()
    SIGNALS_FAILED = auto()
    SIGNALS_RECOVERED = auto()
    SITE_FAILED = auto()
    SITE_RECOVERED = auto()
    READER_FAILED = auto()
    READER_RECOVERED = auto()
    EXIT_BUTTON_FAILED = auto()
    EXIT_BUTTON_RECOVERED = auto()
    DOOR_CONTACT_FAILED = auto()
    DOOR_CONTACT_RECOVERED = auto()
    FIRE_ALARM_FAILED = auto()
    FIRE_ALARM_RECOVERED = auto()
    TAMPER_FAILED = auto()
    TAMPER_RECOVERED = auto()
    DOORBELL_FAILED = auto()
    DOORBELL_RECOVERED = auto()
    NOTIFICATIONS_FAILED = auto()
    NOTIFICATIONS_RECOVERED = auto()

    # People
    ENROLLED = auto()
    REMOVED = auto()
    ACCESS_CHANGED = auto()
    ACCESS_RESTORED = auto()
    RENAMED = auto()
    STAFF_NUMBER_CHANGED = auto()
    PIN_CHANGED = auto()
    LEARNING_RESET = auto()
    VIEW_REMOVED = auto()
    EXPORTED = auto()
    CHANGE_CONFIRMED = auto()

    # The installation
    GROUP_CHANGED = auto()
    HOLIDAYS_CHANGED = auto()
    SITE_CHANGED = auto()
    CALIBRATED = auto()
    MODELS_CHANGED = auto()
    TOKEN_CHANGED = auto()
    SIGNED_IN = auto()
    SIGN_IN_LOCKED_OUT = auto()
    BACKED_UP = auto()
    RESTORED = auto()


EVENT_TYPES = tuple(map(str, EventType))
DECISION_EVENT_TYPES = tuple(map(str, (EventType.GRANTED, EventType.DENIED, EventType.NOT_OPENED)))

_CARD_PATTERN = re.compile(r",? ?\bcard [0-9]+")


@dataclass(frozen=True)
class Event:
    event: str  # an `EventType`
    name: str | None = None
    reason: str | None = None
    score: float | None = None
    # What `score` had to reach. It is printed, and neither stored nor serialised.
    threshold: float | None = field(default=None, compare=False)

    def as_json(self) -> dict[str, Any]:
        return {"event": self.event, "name": self.name, "reason": self.reason, "score": self.score}

    def __str__(self) -> str:
        return format_event(self.event, self.name, self.reason, self.score, self.threshold)


def format_event(
    event_type: str,
    name: str | None,
    reason: str | None,
    score: float | None,
    threshold: float | None = None,
) -> str:
    details = [reason] if reason else []
    if score is not None:
        details.append(f"score {score:.2f}")
    if threshold is not None:
        details.append(f"threshold {threshold:.2f}")
    subject = f"{event_type} {name}" if name else str(event_type)
    return f"{subject} ({', '.join(details)})" if details else subject


def remove_card_numbers(reason: str) -> str:
    return _CARD_PATTERN.sub("", reason)


def redact_reason(event_type: str, reason: str | None) -> str | None:
    """Return the part of `reason` that may stay in an erased person's event."""
    if event_type in (EventType.ENROLLED, EventType.ACCESS_CHANGED):
        return reason and remove_card_numbers(reason)
    # The reasons of the other types can hold a name or a staff number.
    return reason if event_type in (EventType.GRANTED, EventType.DENIED) else None
