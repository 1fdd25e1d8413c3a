"""Runs the frame loop on the main thread, and restarts it after a failure."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import TYPE_CHECKING

from lensfr.device.audit.event import Event, EventType
from lensfr.device.clock import UNSYNCHRONISED_MESSAGE
from lensfr.device.daemon import systemd
from lensfr.device.daemon.restart import RestartPolicy, RestartRequiredError
from lensfr.device.daemon.service import Daemon
from lensfr.device.storage.locks import is_live_view_running
from lensfr.errors import CameraError, LensfrError

if TYPE_CHECKING:
    from lensfr.device.decision.pipeline import DecisionPipeline
    from lensfr.device.decision.policy import AccessPolicy

PipelineFactory = Callable[[Daemon], AbstractContextManager["DecisionPipeline"]]

_MIN_RETRY_SECONDS = 2.0
_MAX_RETRY_SECONDS = 30.0
_POLL_INTERVAL_SECONDS = 0.1
_RESOLUTION_CHECK_SECONDS = 0.5
_PRUNE_INTERVAL_SECONDS = 600.0
# The time allowed for clock synchronisation after a boot, before a fault is reported.
_CLOCK_GRACE_SECONDS = 45.0
_log = logging.getLogger(__name__)


class RecognitionSupervisor:
    def __init__(self, open_pipeline: PipelineFactory, stop_requested: threading.Event) -> None:
        self._open_pipeline = open_pipeline
        self._stop_requested = stop_requested
        self._last_policy: AccessPolicy | None = None  # kept so that its lockout survives a reload
        self._watchdog = systemd.Watchdog()
        self._restart_policy = RestartPolicy()
        self._clock_deadline = time.monotonic() + _CLOCK_GRACE_SECONDS
        self._next_prune_at = 0.0

    def run_recognition(self, daemon: Daemon, has_console: bool) -> None:
        """Recognise faces until a stop or a reload is requested.

        Raises only if a restart is required, or if recognition has never started and the daemon
        has no other duty.
        """
        retry_seconds = _MIN_RETRY_SECONDS
        while not self._is_interrupted(daemon):
            if is_live_view_running(daemon.home):
                self._wait_for_live_view(daemon)
                continue
            try:
                self._run_frame_loop(daemon)
            except RestartRequiredError:
                raise
            except Exception as error:
                if not (self._last_policy or has_console or _has_other_duties(daemon)):
                    raise
                _report_failure(daemon, error)
                self._restart_policy.record_failure(error)
                retry_at = time.monotonic() + retry_seconds
                retry_seconds = min(2 * retry_seconds, _MAX_RETRY_SECONDS)
                while self._maintain_service(daemon) and time.monotonic() < retry_at:
                    self._stop_requested.wait(_POLL_INTERVAL_SECONDS)
        reason = "reloading" if daemon.reload_requested.is_set() else None
        daemon.events.enqueue_event(Event(EventType.STOPPED, reason=reason))

    def suspend_recognition(
        self, daemon: Daemon, cause: LensfrError, is_resolved: Callable[[], bool]
    ) -> None:
        """Report `cause`, and recognise nobody until `is_resolved` or a stop is requested."""
        _report_failure(daemon, cause)
        while not (self._stop_requested.wait(_RESOLUTION_CHECK_SECONDS) or is_resolved()):
            self._feed_watchdog(daemon)

    def _wait_for_live_view(self, daemon: Daemon) -> None:
        """Leave the camera closed for as long as the installer's live view needs it."""
        self.suspend_recognition(
            daemon,
            LensfrError("The live view is using the camera. Stop it to resume recognition."),
            lambda: self._is_interrupted(daemon) or not is_live_view_running(daemon.home),
        )

    def _run_frame_loop(self, daemon: Daemon) -> None:
        # OpenCV and onnxruntime take most of a second to import, which the lock must not wait for.
        from lensfr.device.daemon.frame_loop import FrameLoop

        def report_ready() -> None:
            daemon.events.write_events(Event(EventType.STARTED))
            daemon.events.set_fault("recognition", None)
            systemd.send_notification("READY=1")
            self._last_policy = pipeline.policy

        daemon.events.close_log()
        with self._open_pipeline(daemon) as pipeline:
            if self._last_policy:
                pipeline.policy.inherit_state(self._last_policy)
            # A wrong sensor mode raises here, before the service reports that it is ready.
            with suppress(CameraError):
                pipeline.camera.capture_frame()
            should_run = partial(self._maintain_service, daemon)
            FrameLoop(pipeline, daemon).process_frames(report_ready, should_run)

    def _maintain_service(self, daemon: Daemon) -> bool:
        """Run the periodic tasks. Return whether recognition should continue."""
        self._feed_watchdog(daemon)
        self._check_clock(daemon)
        self._restart_policy.raise_if_due(daemon.get_state(), daemon.channel.snapshot.frame_count)
        if time.monotonic() >= self._next_prune_at:
            self._next_prune_at = time.monotonic() + _PRUNE_INTERVAL_SECONDS
            # An unsynchronised clock must not be able to empty the log.
            max_age_days = daemon.config.log.days if daemon.clock.get_local_time() else None
            daemon.events.prune_log(max_age_days, daemon.config.log.events)
        return not (self._is_interrupted(daemon) or is_live_view_running(daemon.home))

    def _check_clock(self, daemon: Daemon) -> None:
        is_overdue = not daemon.clock.get_local_time() and time.monotonic() > self._clock_deadline
        daemon.events.set_fault("clock", UNSYNCHRONISED_MESSAGE if is_overdue else None)

    def _feed_watchdog(self, daemon: Daemon) -> None:
        if daemon.lock_service.is_responsive:
            self._watchdog.send_heartbeat()

    def _is_interrupted(self, daemon: Daemon) -> bool:
        return self._stop_requested.is_set() or daemon.reload_requested.is_set()


def _has_other_duties(daemon: Daemon) -> bool:
    state = daemon.lock_service.state
    config = daemon.config
    has_connections = config.inputs or config.reader or config.mqtt or config.notifications
    return bool(has_connections or state.hold_open_until or state.lock == "open")


def _report_failure(daemon: Daemon, error: Exception) -> None:
    message = str(error)
    if not isinstance(error, LensfrError | OSError):
        message = f"Recognition failed with {error!r}. See `journalctl -u lensfr`."
        with suppress(OSError):
            _log.exception("Recognition failed.")
    daemon.events.set_fault("recognition", message)
    systemd.send_notification("READY=1")
