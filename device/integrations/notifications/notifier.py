"""Sends the daemon's events. Each address has a thread, and no other thread waits for it."""

import math
import threading
import time
from collections.abc import Callable
from datetime import datetime

from lensfr.device.audit.event import Event
from lensfr.device.integrations.notifications.address import Address, list_addresses
from lensfr.device.integrations.notifications.messages import (
    DOORBELL_TOPIC,
    Message,
    create_message,
)
from lensfr.device.integrations.notifications.outbox import Outbox
from lensfr.device.storage.config import NotificationSettings
from lensfr.device.worker import Worker
from lensfr.errors import ConfigError, LensfrError

_MIN_RETRY_SECONDS = 2.0
_MAX_RETRY_SECONDS = 60.0


class Notifier:
    def __init__(self, report_fault: Callable[[str | None], None]) -> None:
        self._report_fault = report_fault
        self._senders: dict[Address, _Sender] = {}
        self._fault_mutex = threading.Lock()

    def apply_settings(self, settings: NotificationSettings | None) -> None:
        """Start and stop senders. An address that is unchanged keeps its queue."""
        previous = self._senders
        self._senders = {
            address: previous.get(address) or _Sender(address, self._update_fault)
            for address in (list_addresses(settings) if settings else [])
        }
        for address in previous.keys() - self._senders.keys():
            previous[address].worker.request_stop()
        for address in self._senders.keys() - previous.keys():
            self._senders[address].worker.start()
        self._update_fault()

    def close(self) -> None:
        """Stop without waiting for any server, and discard what is queued."""
        for sender in self._senders.values():
            sender.worker.request_stop()

    def handle_event(self, event: Event) -> None:
        """Queue the message for `event`, if it has one. Any thread may call this."""
        if message := create_message(event, datetime.now().astimezone()):
            is_doorbell = message.topic == DOORBELL_TOPIC
            for address, sender in self._senders.items():
                if address.gets_doorbell if is_doorbell else address.gets_alarms:
                    sender.enqueue_message(message)

    def _update_fault(self) -> None:
        with self._fault_mutex:
            faults = dict.fromkeys(sender.fault for sender in self._senders.values())
            self._report_fault(" ".join(filter(None, faults)) or None)


class _Sender:
    def __init__(self, address: Address, on_fault_change: Callable[[], None]) -> None:
        self.fault: str | None = None
        self.worker = Worker("notifications", self._send_next_batch, _MAX_RETRY_SECONDS)
        self._address = address
        self._on_fault_change = on_fault_change
        self._outbox = Outbox()
        self._mutex = threading.Lock()  # guards the outbox; never held during a delivery
        self._retry_seconds = 0.0  # zero unless the last delivery failed

    def enqueue_message(self, message: Message) -> None:
        with self._mutex:
            self._outbox.add_message(message, time.monotonic())
        if not self._retry_seconds:
            self.worker.interrupt_wait()

    def _send_next_batch(self) -> float:
        """Send one batch if one is due, and return the seconds to wait."""
        try:
            self._address.check_url()
        except ConfigError as error:
            self._set_fault(str(error))
            return math.inf
        with self._mutex:
            batch = self._outbox.take_batch(time.monotonic())
            if batch is None:
                self._retry_seconds = 0
                return self._outbox.compute_delay(time.monotonic())
        headline = batch.headline
        try:
            self._address.send_notification(
                headline.severity, headline.summary, batch.format_body()
            )
        except LensfrError as error:
            with self._mutex:
                self._outbox.return_batch(batch)
            if self._retry_seconds:  # a single failure is not reported
                self._set_fault(str(error))
            self._retry_seconds = min(
                2 * self._retry_seconds or _MIN_RETRY_SECONDS, _MAX_RETRY_SECONDS
            )
            return self._retry_seconds
        with self._mutex:
            self._outbox.record_delivery(batch, time.monotonic())
        self._retry_seconds = 0
        self._set_fault(None)
        return 0

    def _set_fault(self, fault: str | None) -> None:
        self.fault = fault
        self._on_fault_change()
