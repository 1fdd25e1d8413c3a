"""The rate-limited queue of one address. It has no clock, thread or I/O.

Each topic has a token bucket of its own, so that a flapping fault never delays a fire alarm.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field

from lensfr.device.integrations.notifications.messages import DOORBELL_TOPIC, Message

BURST_SIZE = 4
REFILL_SECONDS = 300.0
MAX_DOORBELL_AGE_SECONDS = 120.0  # an older doorbell message is dropped: the visitor has left
MAX_BATCH_SIZE = 6


@dataclass
class Batch:
    """The events of one topic that are sent as one notification."""

    topic: str
    messages: list[Message] = field(default_factory=list)  # the first and the latest messages
    omitted_count: int = 0
    updated_at: float = 0.0

    def add_message(self, message: Message) -> None:
        self.messages.append(message)
        if len(self.messages) > MAX_BATCH_SIZE:
            del self.messages[1]
            self.omitted_count += 1

    @property
    def headline(self) -> Message:
        """The latest message that is not a recovery, so that a brief alarm is not overlooked."""
        starts = [message for message in self.messages if message.severity != "success"]
        return (starts or self.messages)[-1]

    def format_body(self) -> str:
        lines = [message.format_body() for message in self.messages]
        if self.omitted_count:
            lines.insert(1, f"({self.omitted_count:,} more are in the log.)")
        return "\n".join(lines)


class Outbox:
    """Not thread-safe. Every `now` is a monotonic time in seconds."""

    def __init__(self) -> None:
        self._batches: dict[str, Batch] = {}
        self._bucket_full_at: dict[str, float] = defaultdict(lambda: -math.inf)

    def add_message(self, message: Message, now: float) -> None:
        batch = self._batches.setdefault(message.topic, Batch(message.topic))
        batch.add_message(message)
        batch.updated_at = now

    def take_batch(self, now: float) -> Batch | None:
        """Remove and return a batch that is due. Call `record_delivery` or `return_batch` next."""
        doorbell = self._batches.get(DOORBELL_TOPIC)
        if doorbell and now - doorbell.updated_at > MAX_DOORBELL_AGE_SECONDS:
            del self._batches[DOORBELL_TOPIC]
        for topic in self._batches:
            if self._get_due_time(topic) <= now:
                return self._batches.pop(topic)
        return None

    def record_delivery(self, batch: Batch, now: float) -> None:
        if batch.topic != DOORBELL_TOPIC:  # the door's controller limits the doorbell's rate
            full_at = max(now, self._bucket_full_at[batch.topic])
            self._bucket_full_at[batch.topic] = full_at + REFILL_SECONDS

    def return_batch(self, batch: Batch) -> None:
        """Queue `batch` again behind the other topics, with any events that arrived meanwhile."""
        if newer := self._batches.pop(batch.topic, None):
            for message in newer.messages:
                batch.add_message(message)
            batch.omitted_count += newer.omitted_count
            batch.updated_at = newer.updated_at
        self._batches[batch.topic] = batch

    def compute_delay(self, now: float) -> float:
        """Return the seconds until a batch is due, or infinity if none is queued."""
        return max(0, min(map(self._get_due_time, self._batches), default=math.inf) - now)

    def _get_due_time(self, topic: str) -> float:
        return self._bucket_full_at[topic] - (BURST_SIZE - 1) * REFILL_SECONDS
