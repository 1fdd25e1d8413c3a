"""Sends readiness and watchdog notifications to systemd."""

import os
import socket
import time
from contextlib import suppress


def send_notification(state: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        if address.startswith("@"):  # the abstract namespace
            address = "\0" + address[1:]
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as connection, suppress(OSError):
            connection.setblocking(False)
            connection.sendto(state.encode(), address)


class Watchdog:
    def __init__(self) -> None:
        timeout_seconds = int(os.environ.get("WATCHDOG_USEC", "30000000")) / 1e6
        # Feed the watchdog far more often than its timeout, because one iteration of the frame loop
        # can take seconds.
        self._interval_seconds = min(1.0, timeout_seconds / 4)
        self._next_heartbeat_at = 0.0

    def send_heartbeat(self) -> None:
        if (now := time.monotonic()) >= self._next_heartbeat_at:
            self._next_heartbeat_at = now + self._interval_seconds
            send_notification("WATCHDOG=1")
