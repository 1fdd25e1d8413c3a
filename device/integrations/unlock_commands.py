"""Validates MQTT unlock commands. Each carries its time, so that a late one unlocks nothing."""

import logging
from collections.abc import Callable
from datetime import UTC, datetime

from pydantic import AwareDatetime, BaseModel, ValidationError

_MAX_PAYLOAD_BYTES = 1024
_MAX_CLOCK_DIFFERENCE_SECONDS = 2.0
_log = logging.getLogger(__name__)


class _Command(BaseModel):
    time: AwareDatetime


class UnlockCommandFilter:
    def __init__(self, on_unlock: Callable[[float], None]) -> None:
        """`on_unlock` receives the age in seconds of each valid command."""
        self._on_unlock = on_unlock
        self._latest_time = datetime.now(UTC)

    def handle_message(self, payload: bytes, is_retained: bool) -> None:
        try:
            sent_at = _Command.model_validate_json(payload[:_MAX_PAYLOAD_BYTES]).time
        except ValidationError:
            _log_refusal('Send it like {"time": "2027-12-31T17:30:00+01:00"}.')
            return
        age = (datetime.now(UTC) - sent_at).total_seconds()
        if is_retained:
            _log_refusal("It was retained. Send it without the retain flag.")
        elif abs(age) > _MAX_CLOCK_DIFFERENCE_SECONDS:
            _log_refusal(f"Its time is {abs(age):.0f} s from the door's. Check both clocks.")
        elif sent_at <= self._latest_time:
            _log_refusal("It repeats an earlier command.")
        else:
            self._latest_time = sent_at
            self._on_unlock(max(age, 0))


def _log_refusal(cause: str) -> None:
    _log.warning("A command to unlock was refused. %s", cause)
