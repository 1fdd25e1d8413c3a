"""The frame loop: take a frame, process it, execute its decisions, and learn from a grant."""

import time
from collections.abc import Callable
from datetime import datetime
from functools import partial

from lensfr.device.audit.event import Event
from lensfr.device.camera.frame import Frame
from lensfr.device.camera.motion import MotionDetector
from lensfr.device.daemon.enrolment import EnrolmentSession
from lensfr.device.daemon.health.monitor import HealthMonitor
from lensfr.device.daemon.loop_channel import (
    CancelEnrolment,
    LoopSnapshot,
    RefreshPreview,
    StartEnrolment,
    TimedEvent,
)
from lensfr.device.daemon.preview import PreviewBuilder
from lensfr.device.daemon.service import Daemon
from lensfr.device.daemon.standby import StandbyController
from lensfr.device.decision.authoriser import Decision
from lensfr.device.decision.pipeline import DecisionPipeline
from lensfr.device.door import indications
from lensfr.device.door.commands import MAX_REQUEST_AGE_SECONDS
from lensfr.device.door.indications import Indication
from lensfr.device.gallery.person import Person
from lensfr.errors import (
    CameraError,
    GalleryError,
    LensfrError,
    RefusedError,
    StorageError,
)

# Frames to capture before the camera counts as recovered, so that an intermittent fault cannot
# flood the log.
_CAMERA_RECOVERY_FRAME_COUNT = 15
_PREVIEW_ACTIVE_SECONDS = 1.0
_STILL_PREVIEW_INTERVAL_SECONDS = 1.0
_SAMPLE_PRUNE_INTERVAL_SECONDS = 600.0
_MAX_DECISION_AGE_SECONDS = 0.75 * MAX_REQUEST_AGE_SECONDS


class FrameLoop:
    def __init__(self, pipeline: DecisionPipeline, daemon: Daemon) -> None:
        self._pipeline = pipeline
        self._policy = pipeline.policy
        self._daemon = daemon
        self._frames = pipeline.create_frame_queue()
        self._motion_detector = MotionDetector()
        self._standby = StandbyController(pipeline.camera)
        self._health = HealthMonitor(pipeline, daemon)
        self._frame_count = daemon.channel.snapshot.frame_count
        self._last_decision = daemon.channel.snapshot.last_decision
        self._preview = PreviewBuilder(pipeline.processor, self._last_decision)
        self._enrolment: EnrolmentSession | None = None
        self._preview_active_until = 0.0
        self._camera_recovery_frame = 0
        self._next_sample_prune_at = 0.0

    def process_frames(self, on_ready: Callable[[], None], should_run: Callable[[], bool]) -> None:
        """Call `on_ready` once requests are accepted, and then loop while `should_run`."""
        try:
            self._publish_snapshot()
            on_ready()
            with self._frames, self._health.observe_decisions():
                while should_run():
                    self._run_iteration()
                    self._publish_snapshot()
        finally:
            self._daemon.annunciator.update_visitor(None, None, is_challenging=False)
            if self._enrolment:
                self._policy.ignore_current_visitor(self._pipeline.clock.get_monotonic_time())
                message = "The service is stopping or reloading. Enrol them again."
                self._enrolment.request.result.put(LensfrError(message))
            self._daemon.channel.snapshot = LoopSnapshot(self._frame_count, self._last_decision)

    def _run_iteration(self) -> None:
        # Start the check of clock synchronisation before a visitor needs its result.
        self._pipeline.clock.get_local_time()
        if time.monotonic() >= self._next_sample_prune_at and not self._policy.in_visit:
            self._next_sample_prune_at = time.monotonic() + _SAMPLE_PRUNE_INTERVAL_SECONDS
            self._pipeline.delete_stale_samples()
        self._update_indication()
        self._pipeline.camera.prefers_fast_frames = not (
            self._enrolment or self._policy.needs_long_exposure
        )
        try:
            frame, picture = self._frames.take_frame(self._policy.needs_challenge)
        except CameraError as error:
            self._handle_requests()
            self._finish_enrolment(error)
            self._camera_recovery_frame = self._frame_count + _CAMERA_RECOVERY_FRAME_COUNT
            self._daemon.events.set_fault("camera", str(error))
            return
        self._frame_count += 1
        if self._frame_count >= self._camera_recovery_frame:
            self._daemon.events.set_fault("camera", None)
        self._handle_requests()
        if self._health.consume_frame(frame, is_enrolling=self._enrolment is not None):
            return
        is_camera_needed = self._enrolment or self._policy.in_visit or self._daemon.authoriser.claim
        self._standby.update_standby(frame, bool(is_camera_needed))
        if self._enrolment:
            self._continue_enrolment(self._enrolment, frame)
        elif self._should_process(frame):
            for decision in self._pipeline.processor.process_frame(frame, picture):
                self._execute_decision(decision, frame.time)
            self._pipeline.learn_from_visits()
        self._preview.update_preview(self._last_decision)

    def _should_process(self, frame: Frame) -> bool:
        return (
            self._policy.needs_challenge
            or self._motion_detector.should_process_frame(frame, frame.time)
            or self._policy.in_visit
            or self._daemon.authoriser.claim is not None
            or self._is_preview_due()
        )

    def _is_preview_due(self) -> bool:
        """Return whether a console is showing the preview, and its still scene needs a refresh."""
        now = time.monotonic()
        preview = self._preview.latest
        is_recent = preview and now - preview.created_at < _STILL_PREVIEW_INTERVAL_SECONDS
        return now < self._preview_active_until and not is_recent

    def _execute_decision(self, decision: Decision, captured_at: float) -> None:
        event = self._daemon.executor.execute_decision(
            decision,
            self._pipeline.recognition.people,
            partial(self._confirm_presence, captured_at),
            shows_denial=self._policy.has_decided,  # false if the visitor has already left
        )
        self._last_decision = TimedEvent(event, datetime.now().astimezone())

    def _confirm_presence(self, captured_at: float, person: Person) -> float:
        """Return the system's monotonic time at which `person` was last seen, or raise."""
        self._handle_requests()
        if self._enrolment:
            raise RefusedError("An enrolment began.")
        clock = self._pipeline.clock
        if clock.get_monotonic_time() - captured_at >= _MAX_DECISION_AGE_SECONDS:
            captured_at = self._reconfirm_grant(person) or captured_at
        # The lock service uses the system's clock, behind which a simulated one may lag.
        age = clock.get_monotonic_time() - captured_at
        return time.monotonic() - age

    def _reconfirm_grant(self, person: Person) -> float | None:
        """After a slow decision, return the time of a new frame that still shows `person`."""
        current = self._pipeline.recognition.people.find_by_uid(person.uid)
        if current is None or current.refusal(self._pipeline.clock.get_local_time()):
            raise RefusedError("Their access ended before the door was unlocked.")
        frame, _ = self._frames.take_frame(challenge=False)
        return frame.time if self._pipeline.processor.shows_same_person(frame) else None

    def _handle_requests(self) -> None:
        if self._enrolment and self._enrolment.request.abandoned.is_set():
            self._finish_enrolment(LensfrError("The enrolment was abandoned."))
        requests = self._daemon.channel.requests
        while not requests.empty():
            match request := requests.get():
                case StartEnrolment() if self._enrolment:
                    message = "Someone else is being enrolled. Try again when that has finished."
                    request.result.put(LensfrError(message))
                case StartEnrolment() if not request.abandoned.is_set():
                    self._enrolment = EnrolmentSession(request, self._pipeline)
                case CancelEnrolment():
                    self._finish_enrolment(LensfrError(request.message))
                case RefreshPreview():
                    self._preview_active_until = time.monotonic() + _PREVIEW_ACTIVE_SECONDS

    def _continue_enrolment(self, enrolment: EnrolmentSession, frame: Frame) -> None:
        self._policy.ignore_current_visitor(frame.time)
        try:
            enrolment.add_frame(frame)
            self._handle_requests()  # a cancellation during this frame must prevent the write
            if self._enrolment is enrolment and enrolment.is_complete:
                event = enrolment.store_person()
                self._daemon.events.enqueue_event(event, enrolment.request.actor)
                self._daemon.events.flush_events()
                self._finish_enrolment(event)
        except (GalleryError, StorageError) as error:
            self._finish_enrolment(error)

    def _finish_enrolment(self, result: Event | LensfrError) -> None:
        if (enrolment := self._enrolment) is None:
            return
        self._enrolment = None
        self._policy.ignore_current_visitor(self._pipeline.clock.get_monotonic_time())
        enrolment.request.result.put(result)
        outcome = indications.ENROLLED if isinstance(result, Event) else indications.NOT_ENROLLED
        self._daemon.annunciator.show_outcome(outcome)

    def _update_indication(self) -> None:
        enrolment = self._enrolment.indication if self._enrolment else None
        self._daemon.annunciator.update_visitor(
            self._select_visitor_indication(), enrolment, self._policy.needs_challenge
        )

    def _select_visitor_indication(self) -> Indication | None:
        latest = self._pipeline.processor.latest
        if not self._policy.in_visit or self._policy.has_decided or latest is None:
            return None
        if self._policy.lockout_seconds > 0:
            return indications.WAIT
        _, face_observation = latest
        if face_observation.quality_problem and not self._policy.needs_challenge:
            if occlusion := face_observation.occlusion:
                speech = f"Please take off your {occlusion}, and face the camera"
                return indications.create_advice_indication(speech)
            return indications.COME_CLOSER
        return indications.LOOKING

    def _publish_snapshot(self) -> None:
        enrolment = self._enrolment
        self._daemon.channel.snapshot = LoopSnapshot(
            frame_count=self._frame_count,
            last_decision=self._last_decision,
            is_running=True,
            camera_description=self._pipeline.camera.source.description,
            model_names=self._pipeline.recognition.pipeline.model_names,
            frame_durations=tuple(self._pipeline.processor.durations),
            preview=self._preview.latest,
            in_visit=self._policy.in_visit,
            has_decided=self._policy.has_decided,
            needs_challenge=self._policy.needs_challenge,
            enrolment=enrolment.request if enrolment else None,
            enrolment_guidance=enrolment.guidance if enrolment else None,
        )
