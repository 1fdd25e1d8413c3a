"""Answers the requests on the daemon's socket. Each request runs on a thread of its own."""

import queue
import statistics
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from typing import TYPE_CHECKING

from pydantic import TypeAdapter

from lensfr.device.daemon.ipc import Message, Replies
from lensfr.device.daemon.loop_channel import (
    CancelEnrolment,
    LoopSnapshot,
    RefreshPreview,
    StartEnrolment,
)
from lensfr.device.daemon.service import Daemon
from lensfr.device.door.commands import DoorCommand
from lensfr.device.gallery.access import AccessChanges
from lensfr.device.gallery.schema import decode_time_limit
from lensfr.device.storage.tokens import get_environment_token, hash_token
from lensfr.errors import LensfrError

if TYPE_CHECKING:
    from lensfr.device.daemon.preview import EncodedImages, PreviewSnapshot

# A failed write of the guidance is how a client that has disconnected is detected.
_GUIDANCE_INTERVAL_SECONDS = 0.25
# The minimum interval between two encodings of the preview, however many clients are watching.
_MIN_IMAGE_INTERVAL_SECONDS = 0.15
_IMAGE_NAMES = ("sensor", "reconstruction", "face")
_COMMAND_SCHEMA = TypeAdapter(DoorCommand)


class RequestHandler:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._routes: dict[str, Callable[[Message], Message]] = {
            "order": self._execute_command,
            "state": self._get_state,
            "reload": self._request_reload,
            "cancel": self._cancel_enrolment,
            "status": self._get_status,
            "preview": self._get_preview,
        }
        self._image_mutex = threading.Lock()
        self._images_encoded_at = 0.0
        self._encoded_preview: PreviewSnapshot | None = None
        self._images: EncodedImages | None = None

    def handle_request(self, request: Message) -> Replies:
        if request["command"] == "enrol":
            yield from self._enrol_person(request)
        elif route := self._routes.get(request["command"]):
            yield {"done": True} | route(request)
        else:
            raise LensfrError("Only a simulated door does that: `lensfr run --simulate`.")

    def _enrol_person(self, request: Message) -> Replies:
        """Yield guidance until the frame loop has finished the enrolment, and then its result."""
        channel = self._daemon.channel
        enrolment = StartEnrolment(request["name"], request["by"], _decode_access(request))
        self._require_recognition()
        channel.requests.put(enrolment)
        try:
            result = None
            while result is None:
                with suppress(queue.Empty):
                    result = enrolment.result.get(timeout=_GUIDANCE_INTERVAL_SECONDS)
                if result is None and enrolment.result.empty():
                    self._require_recognition()
                    snapshot = channel.snapshot
                    has_started = snapshot.enrolment is enrolment
                    guidance = snapshot.enrolment_guidance if has_started else None
                    yield {"guidance": guidance or "Waiting for the camera"}
        finally:
            enrolment.abandoned.set()
        if isinstance(result, LensfrError):
            raise result
        yield {"done": True, **asdict(result)}

    def _require_recognition(self) -> None:
        if not self._daemon.channel.snapshot.is_running:
            fault = self._get_recognition_fault()
            raise LensfrError(fault or "Recognition is starting. Try again in a moment.")

    def _execute_command(self, request: Message) -> Message:
        command = _COMMAND_SCHEMA.validate_python(request["order"])
        try:
            self._daemon.lock_service.execute_command(command, request["by"], request["sent"])
        finally:
            self._daemon.events.flush_events()
        return self._get_state(request)

    def _get_state(self, _: Message) -> Message:
        return {"state": self._daemon.get_state().as_json()}

    def _request_reload(self, _: Message) -> Message:
        if not self._daemon.home.is_simulated:
            self._daemon.reload_requested.set()
        return {}

    def _cancel_enrolment(self, _: Message) -> Message:
        if self._daemon.channel.snapshot.is_running:
            self._daemon.channel.requests.put(CancelEnrolment("The enrolment was cancelled."))
        return {}

    def _get_status(self, request: Message) -> Message:
        daemon = self._daemon
        snapshot = daemon.channel.snapshot
        durations = snapshot.frame_durations
        checks = daemon.integration_checks.copy()
        return self._get_state(request) | {
            "simulated": daemon.home.is_simulated,
            "given_token_sha256": get_environment_token()
            and hash_token(get_environment_token().encode()),
            "camera": snapshot.camera_description,
            "frames": snapshot.frame_count,
            "frame_ms": 1000 * statistics.median(durations) if durations else None,
            "unknown_card": daemon.credentials.last_unknown_card,
            "models": snapshot.model_names,
            "integrations": {name: get_fault() for name, get_fault in checks.items()},
            "config": asdict(daemon.config),
        }

    def _get_preview(self, request: Message) -> Message:
        """Return the live view. With `"pictures": false`, it causes no image processing."""
        daemon = self._daemon
        snapshot = daemon.channel.snapshot
        preview = snapshot.preview
        images: dict[str, str] = {}
        if snapshot.is_running and request.get("pictures", True):
            daemon.channel.requests.put(RefreshPreview())
            preview, images = self._encode_preview()
        if self._get_recognition_fault() or not (preview and preview.is_current):
            preview = None
            images = {}
        state = daemon.get_state()
        decision = preview.decision if preview else snapshot.last_decision
        reader_decision = daemon.credentials.last_decision
        return {name: images.get(name) for name in _IMAGE_NAMES} | {
            "guidance": self._describe_scene(snapshot, preview),
            "visit": preview.visit_stage if preview and not snapshot.enrolment else None,
            "wait": preview.lockout_seconds if preview else 0,
            "decision": decision and decision.as_json(),
            "reader_decision": reader_decision and reader_decision.as_json(),
            "unknown_card": daemon.credentials.last_unknown_card,
            "is_open": state.lock == "open" if daemon.lock_service.has_relay else None,
            "lock_problem": state.problems.get("lock"),
            "door": state.as_json(),
            "enrolling": snapshot.enrolment and snapshot.enrolment.name,
            "events": daemon.events.event_count,
            "simulated": daemon.home.is_simulated,
        }

    def _encode_preview(self) -> tuple["PreviewSnapshot | None", dict[str, str]]:
        """Return a recent preview and its images, which all clients share."""
        with self._image_mutex:
            preview = self._daemon.channel.snapshot.preview
            is_due = time.monotonic() - self._images_encoded_at > _MIN_IMAGE_INTERVAL_SECONDS
            if preview and preview is not self._encoded_preview and is_due:
                self._images = preview.encode_images(self._images)
                self._encoded_preview = preview
                self._images_encoded_at = time.monotonic()
            return self._encoded_preview, self._images.urls if self._images else {}

    def _describe_scene(self, snapshot: LoopSnapshot, preview: "PreviewSnapshot | None") -> str:
        if (fault := self._get_recognition_fault()) or not snapshot.is_running:
            return fault or "Recognition is starting"
        if snapshot.enrolment_guidance:
            return snapshot.enrolment_guidance
        if preview is None:
            return "Waiting for a picture"
        if problem := preview.face_observation.quality_problem:
            return problem.capitalize()
        return (
            "Someone is at the door" if preview.face_observation.face else "Nobody is at the door"
        )

    def _get_recognition_fault(self) -> str | None:
        faults = self._daemon.events.faults
        return faults.get("recognition") or faults.get("camera") or faults.get("window")


def _decode_access(request: Message) -> AccessChanges:
    """Return the end time and the groups that an "enrol" request sets."""
    access = AccessChanges()
    if request.get("expires"):
        access["expires"] = decode_time_limit(request["expires"])
    if request.get("groups"):
        access["groups"] = tuple(request["groups"])
    return access
