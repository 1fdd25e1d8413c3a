"""One guided enrolment at the running door's camera. Only the frame loop's thread uses it."""

from lensfr.device.audit import person_events
from lensfr.device.audit.event import Event
from lensfr.device.camera.frame import Frame
from lensfr.device.daemon.loop_channel import StartEnrolment
from lensfr.device.decision.pipeline import DecisionPipeline
from lensfr.device.door import indications
from lensfr.device.door.indications import Indication
from lensfr.device.enrolment.enrol import enrol_faces
from lensfr.device.enrolment.guided import PROMPTS, SampleCollector


class EnrolmentSession:
    def __init__(self, request: StartEnrolment, pipeline: DecisionPipeline) -> None:
        self.request = request
        self._pipeline = pipeline
        self._collector = SampleCollector(pipeline.processor.tracker)
        self._has_frames = False

    @property
    def is_complete(self) -> bool:
        return self._collector.is_finished

    @property
    def guidance(self) -> str:
        return self._collector.guidance if self._has_frames else "Waiting for the camera"

    @property
    def indication(self) -> Indication:
        if not self._has_frames:
            return indications.LOOKING
        if advice := self._collector.advice:
            return indications.create_advice_indication(advice)
        prompt_index = self._collector.step
        return indications.create_pose_indication(prompt_index + 1, PROMPTS[prompt_index])

    def add_frame(self, frame: Frame) -> None:
        """Process `frame`. Raises `GalleryError` if continuing could store the wrong face."""
        self._has_frames = True
        self._collector.add_frame(self._pipeline.processor.track_face(frame, "thorough"))

    def store_person(self) -> Event:
        """Store the samples and return the event to log, or raise `GalleryError`."""
        faces = self._collector.get_faces()
        request = self.request
        person = enrol_faces(self._pipeline.recognition, request.name, faces, request.access).person
        return person_events.build_enrolled_event(person)
