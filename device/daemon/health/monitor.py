"""Connects the monitors of the optics, the pictures and the denials to the daemon's faults."""

from collections.abc import Iterator
from contextlib import contextmanager

from lensfr.device.audit.event import Event
from lensfr.device.camera.frame import Frame
from lensfr.device.daemon.health.denial_monitor import DenialMonitor
from lensfr.device.daemon.health.optics_monitor import OpticsMonitor
from lensfr.device.daemon.health.picture_monitor import PictureMonitor
from lensfr.device.daemon.service import Daemon
from lensfr.device.decision.pipeline import DecisionPipeline


class HealthMonitor:
    """Runs the health monitors.

    It does nothing on a simulated door, which has no hardware that could fail.
    """

    def __init__(self, pipeline: DecisionPipeline, daemon: Daemon) -> None:
        events = daemon.events
        self._daemon = daemon
        self._policy = pipeline.policy
        self._processor = pipeline.processor
        self._recorded_frame_time: float | None = None
        self._pictures = PictureMonitor(pipeline.processor.tracker.deconvolver, events.set_fault)
        self._denials = DenialMonitor(events.set_fault)
        self._optics = OpticsMonitor(
            pipeline.camera, daemon.config.lights, lambda: events.faults, events.set_fault
        )

    @contextmanager
    def observe_decisions(self) -> Iterator[None]:
        self._daemon.decision_subscribers.append(self._record_decision)
        try:
            yield
        finally:
            self._daemon.decision_subscribers.remove(self._record_decision)

    def consume_frame(self, frame: Frame, is_enrolling: bool) -> bool:
        """Return whether `frame` belongs to a test of the illuminators, and must be skipped."""
        if self._daemon.home.is_simulated:
            return False
        is_undecided = self._policy.in_visit and not self._policy.has_decided
        is_camera_needed = is_enrolling or is_undecided
        if (latest := self._processor.latest) and latest[0].time != self._recorded_frame_time:
            self._recorded_frame_time = latest[0].time
            self._pictures.record_frame(*latest, self._policy.in_visit)
        self._pictures.update_visit(self._policy.in_visit, is_camera_needed)
        return self._optics.consume_frame(frame, is_camera_needed)

    def _record_decision(self, event: Event) -> None:
        if not self._daemon.home.is_simulated:
            self._denials.record_decision(event)
            self._optics.record_decision(event)
            self._pictures.record_decision(event)
