"""The daemon's start-up sequence, for real and simulated doors. The lock starts first."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from lensfr.device.audit.event import Event, EventType
from lensfr.device.audit.log import AuditLog
from lensfr.device.clock import SystemClock
from lensfr.device.daemon import ipc
from lensfr.device.daemon.automatic_erasure import erase_in_background
from lensfr.device.daemon.event_writer import EventCallback, EventWriter
from lensfr.device.daemon.handlers import RequestHandler
from lensfr.device.daemon.integrations import run_integrations
from lensfr.device.daemon.service import Daemon
from lensfr.device.daemon.signals import Shutdown, handle_signals
from lensfr.device.daemon.site_agent import SiteAgent
from lensfr.device.daemon.supervisor import PipelineFactory, RecognitionSupervisor
from lensfr.device.hardware.direct_lock import has_relay_changed, lock_relays
from lensfr.device.integrations.notifications.notifier import Notifier
from lensfr.device.site.replicator import run_replicator
from lensfr.device.storage.config import Config
from lensfr.device.storage.config_file import (
    read_config_or_wiring,
    read_notification_settings,
    save_wiring,
)
from lensfr.device.storage.home import Home
from lensfr.device.storage.locks import acquire_door_lock, acquire_instance_lock
from lensfr.errors import ConfigError, LensfrError, LockError

if TYPE_CHECKING:
    from lensfr.device.decision.pipeline import DecisionPipeline

# A command holds the door lock for at most one pulse, which lasts up to 30 s.
_DOOR_LOCK_TIMEOUT_SECONDS = 40.0
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DoorProfile:
    """Everything in which a simulated door differs from a real one."""

    home: Home
    console_home: Home  # holds the console's tokens
    load_config: Callable[[], tuple[Config, ConfigError | None]]  # see `read_config_or_wiring`
    open_pipeline: PipelineFactory
    create_handler: Callable[[Daemon], RequestHandler]
    clock: SystemClock | None = None  # the clock that timestamps frames; None for the system's


def create_live_profile(home: Home) -> DoorProfile:
    load_config = partial(read_config_or_wiring, home)
    return DoorProfile(home, home, load_config, _open_live_pipeline, RequestHandler)


def run_daemon(profile: DoorProfile, listen: str | None, on_event: EventCallback) -> None:
    """Run the door until SIGTERM or SIGINT. `listen` overrides the console's address."""
    home = profile.home
    shutdown = Shutdown()
    events = EventWriter(home, on_event)
    notifier = Notifier(partial(events.set_fault, "notifications"))
    events.subscribers.append(notifier.handle_event)
    site_agent = SiteAgent(lambda: shutdown.lock_service)
    supervisor = RecognitionSupervisor(profile.open_pipeline, shutdown.requested)
    with (
        acquire_instance_lock(home),
        acquire_door_lock(home, _DOOR_LOCK_TIMEOUT_SECONDS),
        handle_signals(shutdown),
        _log_fatal_error(home),
        events.write_in_background(),
        closing(notifier),
        run_replicator(home, partial(events.set_fault, "site"), site_agent.exchange_state),
    ):
        while not shutdown.requested.is_set():  # repeated when the configuration changes
            config, config_error = profile.load_config()
            # An exit would disable the inputs, and release the relay's pin.
            if config_error and not (config.inputs or config.lock.is_on_while_undriven):
                _lock_relays(home, events)
                raise config_error
            notifier.apply_settings(
                read_notification_settings(home.config) if config_error else config.notifications
            )
            if has_relay_changed(home, config.lock):
                _lock_relays(home, events)
            daemon = Daemon(home, config, events, profile.clock)
            shutdown.lock_service = daemon.lock_service
            with daemon.control_door(), _serve_requests(profile, daemon):
                if config_error:
                    _wait_for_valid_config(profile, daemon, supervisor, config_error)
                else:
                    save_wiring(home, config)
                    _run_until_reconfigured(profile, daemon, supervisor, listen, shutdown)


def _run_until_reconfigured(
    profile: DoorProfile,
    daemon: Daemon,
    supervisor: RecognitionSupervisor,
    listen: str | None,
    shutdown: Shutdown,
) -> None:
    """Run the integrations and recognition. A reload restarts both, and leaves the lock alone."""
    while not shutdown.requested.is_set():
        with (
            run_integrations(daemon, profile.console_home, listen),
            erase_in_background(daemon.home, daemon.clock, daemon.config.privacy.erase_after_days),
        ):
            supervisor.run_recognition(daemon, has_console=bool(listen or daemon.config.console))
        daemon.reload_requested.clear()
        config, config_error = profile.load_config()
        if config_error:
            _log.warning("The service keeps its current settings. %s", config_error)
        elif config != daemon.config:
            return


def _wait_for_valid_config(
    profile: DoorProfile, daemon: Daemon, supervisor: RecognitionSupervisor, error: ConfigError
) -> None:
    """Keep only the lock and the inputs running, so that people can still get out."""
    _log.warning("Only the lock and its inputs are running. %s", error)
    previous: Config | None = None

    def is_config_valid() -> bool:
        # Two equal readings are required, because an editor empties the file before it writes.
        nonlocal previous
        config, config_error = profile.load_config()
        is_stable = config == previous
        previous = None if config_error else config
        return is_stable and not config_error

    supervisor.suspend_recognition(daemon, error, is_config_valid)


@contextmanager
def _serve_requests(profile: DoorProfile, daemon: Daemon) -> Iterator[None]:
    handler = profile.create_handler(daemon)
    with ExitStack() as stack:
        try:
            stack.enter_context(ipc.serve_requests(daemon.home, handler.handle_request))
        except OSError as error:  # the inputs must also work on a read-only disk
            _log.warning("The control socket cannot be created: %s", error)
        # The door is locked first, because the socket takes a moment to close.
        stack.callback(daemon.lock_service.stop_driving)
        yield


def _open_live_pipeline(daemon: Daemon) -> AbstractContextManager["DecisionPipeline"]:
    # This imports OpenCV and onnxruntime, which the lock must not wait for.
    from lensfr.device.decision.pipeline import open_live_pipeline

    return open_live_pipeline(daemon.home, daemon.config, daemon.authoriser)


def _lock_relays(home: Home, events: EventWriter) -> None:
    """Lock the relays that this run will not drive, unless the fire alarm is on."""
    with suppress(LockError):
        for message in lock_relays(home).relay_errors:
            reason = f"The previous lock may be open. {message}"
            if _read_last_reason(home) != reason:
                events.enqueue_event(Event(EventType.LOCK_FAILED, reason=reason))


@contextmanager
def _log_fatal_error(home: Home) -> Iterator[None]:
    """Log why the daemon exits, for `lensfr status`. A restart loop logs each cause once."""
    try:
        yield
    except (LensfrError, OSError) as error:
        if _read_last_reason(home) != str(error):
            with suppress(LensfrError, OSError), AuditLog(home.log) as log:
                log.add_event(Event(EventType.FAILED, reason=str(error)))
        raise


def _read_last_reason(home: Home) -> str | None:
    with suppress(LensfrError, OSError), AuditLog(home.log) as log:
        for entry in list(log.search_events(last=1)):
            return entry.reason
    return None
