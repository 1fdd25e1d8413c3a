"""The daemon's components that run for as long as its configuration is unchanged."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from lensfr.device.clock import SystemClock
from lensfr.device.daemon.annunciator import Annunciator
from lensfr.device.daemon.credential_service import CredentialService
from lensfr.device.daemon.decision_executor import DecisionExecutor
from lensfr.device.daemon.event_writer import EventCallback, EventWriter
from lensfr.device.daemon.gallery_monitor import GalleryMonitor
from lensfr.device.daemon.lock_service import LockService
from lensfr.device.daemon.loop_channel import LoopChannel
from lensfr.device.daemon.overrides_file import OverridesFile
from lensfr.device.decision.authoriser import Authoriser
from lensfr.device.door.state import DoorState
from lensfr.device.hardware.inputs import monitor_inputs
from lensfr.device.storage.config import Config
from lensfr.device.storage.home import Home


class Daemon:
    """The daemon's long-lived components, none of which needs the camera or a model."""

    def __init__(
        self, home: Home, config: Config, events: EventWriter, clock: SystemClock | None = None
    ) -> None:
        self.home = home
        self.config = config
        self.events = events
        self.clock = clock or SystemClock(config.trust_clock)
        self.lock_service = LockService(
            config, OverridesFile(home), events, self.clock, home.is_simulated
        )
        self.gallery_monitor = GalleryMonitor(home, self.lock_service, events, self.clock)
        has_panel = config.lock.kind == "osdp"
        panel_display = self.lock_service.driver.reader.display if has_panel else None
        self.annunciator = Annunciator(config.signals, events, panel_display)
        self.lock_service.subscribers.append(self.annunciator.update_door_state)
        self.channel = LoopChannel()
        self.reload_requested = threading.Event()
        self.decision_subscribers: list[EventCallback] = []  # subscribers must not block
        self.authoriser = Authoriser(
            self.clock.get_local_time, self.is_lockdown, config.needs_two_credentials
        )
        self.executor = DecisionExecutor(
            events,
            self.lock_service,
            self.gallery_monitor,
            self.annunciator,
            self.clock,
            self.decision_subscribers,
        )
        self.credentials = CredentialService(
            home, self.authoriser, self.executor, self.annunciator, events, self.clock
        )
        # For each running integration, a function that returns its current fault or None.
        self.integration_checks: dict[str, Callable[[], str | None]] = {}

    @contextmanager
    def control_door(self) -> Iterator[None]:
        """Run the inputs, the lock, the indicators and the readers during the block."""
        with (
            # The inputs are read first, so that a restart during a fire does not lock the door.
            monitor_inputs(
                self.config.inputs, self.lock_service.update_input, self.events.set_fault
            ),
            self.gallery_monitor.check_in_background(),
            self.lock_service.drive_lock(),
            self.annunciator.play_in_background(),
            self.credentials.read_in_background(self.config.reader),
        ):
            yield

    def get_state(self) -> DoorState:
        cue = self.annunciator.indication.name
        return replace(self.lock_service.state, cue=cue, problems=self.events.faults)

    def is_lockdown(self) -> bool:
        return self.lock_service.state.lockdown
