"""Reads the exit button, the door contact, the fire alarm, the tamper switch and the doorbell."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager

from lensfr.device.hardware.pins import InputPin
from lensfr.device.storage.config import InputName, InputSettings
from lensfr.device.worker import Worker
from lensfr.errors import PinError

_EDGE_TIMEOUT_SECONDS = 0.2
_RETRY_INTERVAL_SECONDS = 1.0

InputCallback = Callable[[InputName, bool], None]
FaultCallback = Callable[[str, str | None], None]


def read_input(settings: InputSettings) -> bool:
    """Return whether the input is active. Raises `PinError` if another process holds its pin."""
    with InputPin(settings.pin) as switch:
        return settings.is_active(switch.is_closed())


@contextmanager
def monitor_inputs(
    inputs: Mapping[InputName, InputSettings], on_level: InputCallback, on_fault: FaultCallback
) -> Iterator[None]:
    """Report each input's level and its changes. One failing pin does not affect the others.

    Every input has been read, or reported as faulty, before the block starts.
    """
    monitors = [_InputMonitor(*item, on_level, on_fault) for item in inputs.items()]
    with ExitStack() as stack:
        for monitor in monitors:
            stack.enter_context(monitor.worker)
        for monitor in monitors:
            monitor.first_attempt_done.wait()
        yield


class _InputMonitor:
    def __init__(
        self,
        name: InputName,
        settings: InputSettings,
        on_level: InputCallback,
        on_fault: FaultCallback,
    ) -> None:
        self.worker = Worker(name, self._report_levels, _RETRY_INTERVAL_SECONDS)
        self.first_attempt_done = threading.Event()
        self._name = name
        self._settings = settings
        self._on_level = on_level
        self._on_fault = on_fault

    def _report_levels(self) -> None:
        try:
            with InputPin(self._settings.pin) as switch:
                self._on_level(self._name, self._settings.is_active(switch.is_closed()))
                self._on_fault(self._name, None)
                self.first_attempt_done.set()
                while not self.worker.is_stopping:
                    for is_closed in switch.wait_for_edges(_EDGE_TIMEOUT_SECONDS):
                        self._on_level(self._name, self._settings.is_active(is_closed))
        except PinError as error:
            self._on_fault(self._name, str(error))
        finally:
            self.first_attempt_done.set()
