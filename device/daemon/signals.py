"""Locks the door and stops the service on a signal, and prevents job-control suspension.

A suspended process could not end a pulse, would keep the camera and the relay reserved, and would
act on old frames when it resumed.
"""

import logging
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from lensfr.device.daemon.lock_service import LockService

_SHUTDOWN_TIMEOUT_SECONDS = 5.0
# Signals that terminate a process by default. Each is handled unless the host program handles it.
_OPTIONAL_STOP_SIGNALS = (
    *("SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGALRM"),
    *("SIGVTALRM", "SIGPROF", "SIGXCPU", "SIGPWR"),
)
_SUSPEND_WARNING = "The service cannot be suspended, and is still running. Ctrl-C stops it."
_log = logging.getLogger(__name__)


@dataclass
class Shutdown:
    requested: threading.Event = field(default_factory=threading.Event)
    # The running lock service, which a signal stops at once.
    lock_service: LockService | None = None


@contextmanager
def handle_signals(shutdown: Shutdown) -> Iterator[None]:
    """Request `shutdown` on a stop signal, and exit the process if the block does not end in time.

    Python runs signal handlers on the main thread, which may be blocked in the camera's driver, so
    a separate thread reads the signal numbers from the wakeup pipe.
    """
    read_descriptor, write_descriptor = os.pipe()
    os.set_blocking(write_descriptor, False)
    finished = threading.Event()
    stop_signals = _get_stop_signals()

    def dispatch_signals() -> None:
        while data := os.read(read_descriptor, 1):
            if data[0] == signal.SIGTSTP:
                if service := shutdown.lock_service:
                    service.cancel_pulses()
                # A write to a terminal can block.
                threading.Thread(target=_log.warning, args=[_SUSPEND_WARNING], daemon=True).start()
            elif data[0] in stop_signals:
                shutdown.requested.set()
                if service := shutdown.lock_service:
                    service.stop_driving()
                if not finished.wait(_SHUTDOWN_TIMEOUT_SECONDS):
                    os._exit(1)
        os.close(read_descriptor)

    previous_handlers = {
        number: signal.signal(number, lambda *_: None) for number in (*stop_signals, signal.SIGTSTP)
    }
    # Ignoring the terminal I/O signals lets a background job print. With a handler, the write would
    # retry for ever.
    for number in (signal.SIGTTIN, signal.SIGTTOU):
        previous_handlers[number] = signal.signal(number, signal.SIG_IGN)
    previous_descriptor = signal.set_wakeup_fd(write_descriptor)
    threading.Thread(target=dispatch_signals, name="signals", daemon=True).start()
    try:
        yield
    finally:
        finished.set()
        signal.set_wakeup_fd(previous_descriptor)
        os.close(write_descriptor)
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


def _get_stop_signals() -> set[signal.Signals]:
    available = [getattr(signal, name) for name in _OPTIONAL_STOP_SIGNALS if hasattr(signal, name)]
    unhandled = {number for number in available if signal.getsignal(number) == signal.SIG_DFL}
    return {signal.SIGTERM, signal.SIGINT, signal.SIGHUP} | unhandled
