"""A background thread that repeats one function."""

import logging
import math
import threading
from collections.abc import Callable
from typing import Self

_log = logging.getLogger(__name__)


class Worker:
    """Calls `step` repeatedly on its own thread for the duration of a `with` block.

    After each call it waits for the number of seconds that `step` returned, or for
    `interval_seconds` if `step` returned None or raised. An exception is logged.
    """

    def __init__(
        self, name: str, step: Callable[[], float | None], interval_seconds: float
    ) -> None:
        self.is_stopping = False
        self._step = step
        self._interval_seconds = interval_seconds
        self._wakeup = threading.Event()
        self._thread = threading.Thread(target=self._run_steps, name=name, daemon=True)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.request_stop()
        self._thread.join()

    def start(self) -> None:
        self._thread.start()

    def request_stop(self) -> None:
        """Prevent further calls of `step`, without waiting for the current one."""
        self.is_stopping = True
        self._wakeup.set()

    def interrupt_wait(self) -> None:
        """Make the next call of `step` happen without delay. Any thread may call this."""
        self._wakeup.set()

    def _run_steps(self) -> None:
        while not self.is_stopping:
            delay_seconds = None
            try:
                delay_seconds = self._step()
            except Exception:
                _log.exception("The %s worker failed, and will retry.", self._thread.name)
            if delay_seconds is None:
                delay_seconds = self._interval_seconds
            self._wakeup.wait(None if math.isinf(delay_seconds) else delay_seconds)
            self._wakeup.clear()
