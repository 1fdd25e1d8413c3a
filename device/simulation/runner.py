"""Plays simulated visits and enrolments through the decision pipeline, without lock or log."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from lensfr.arrays import Image
from lensfr.device.audit import person_events
from lensfr.device.audit.event import Event
from lensfr.device.clock import PlaybackClock
from lensfr.device.decision.authoriser import Decision
from lensfr.device.decision.pipeline import DecisionPipeline, open_pipeline
from lensfr.device.decision.policy import ABSENCE_TIMEOUT_SECONDS
from lensfr.device.decision.visit import MATCH_TIMEOUT_SECONDS
from lensfr.device.enrolment.enrol import enrol_faces
from lensfr.device.enrolment.guided import SampleCollector
from lensfr.device.faces.face import Face
from lensfr.device.faces.photo import read_photo
from lensfr.device.hardware.readers import Credential, CredentialKind
from lensfr.device.inference.registry import ModelRegistry
from lensfr.device.recognition.observation import FaceObservation
from lensfr.device.recognition.tracker import TrackingResult
from lensfr.device.simulation import media
from lensfr.device.simulation.contact_sheet import ContactSheet
from lensfr.device.simulation.rig import Conditions, PresentationType, SimulatedRig, Subject
from lensfr.device.storage.config import Config, ReaderSettings
from lensfr.device.storage.config_file import read_config
from lensfr.device.storage.home import Home

_ENROLMENT_FRAME_COUNT = 4
# How many frames a simulated visitor waits for a decision, not counting those of a challenge.
_MAX_IDLE_FRAME_COUNT = round(MATCH_TIMEOUT_SECONDS / media.FRAME_SECONDS)


@dataclass
class SimulationRunner:
    rig: SimulatedRig
    pipeline: DecisionPipeline
    clock: PlaybackClock
    sheet: ContactSheet

    def enrol_sample_member(self) -> Iterator[Event]:
        name, photo = media.load_sample_member()
        face_observation = self._capture_fused_face(self.rig.create_subject(photo))
        recognition = self.pipeline.recognition
        if face_observation.face is None or face_observation.quality_problem:
            yield Event(
                "not_enrolled", name, face_observation.quality_problem or "no face was found"
            )
        elif recognition.identify_person([face_observation]).person is None:
            yield person_events.build_enrolled_event(
                enrol_faces(recognition, name, [face_observation.face]).person
            )

    def play_demo(self) -> Iterator[Event]:
        yield from self.enrol_sample_member()
        _, member = media.load_sample_member()
        create_subject = self.rig.create_subject
        yield from self._play_subjects([create_subject(member)], "The member", offset_mm=50)
        yield from self._play_subjects([create_subject(media.load_sample_impostor())], "A stranger")
        yield from self._play_subjects([create_subject(member, "print")], "A print of the member")

    def play_visit(
        self,
        source: Path | None,
        form: PresentationType,
        credentials: Sequence[Credential],
        local_time: datetime | None,
    ) -> Iterator[Event]:
        """Present `credentials` and then, unless they have admitted, the face in `source`."""
        self.clock.set_local_time(local_time)
        self.clock.elapsed_seconds += ABSENCE_TIMEOUT_SECONDS
        self.pipeline.delete_stale_samples()
        authoriser = self.pipeline.policy.authoriser
        gallery = self.pipeline.recognition.people
        for credential in credentials:
            now = self.clock.elapsed_seconds
            for decision in authoriser.present_credential(gallery, credential, now):
                yield self._record_decision(decision)
                if decision.is_granted:
                    return
        if source:
            is_photo = media.is_photo(source)
            images = [read_photo(source)] if is_photo else media.read_video_images(source)
            subjects = (self.rig.create_subject(image, form) for image in images)
            yield from self._play_subjects(subjects, source.name)
        yield from map(self._record_decision, authoriser.deny_claim(self.clock.elapsed_seconds))

    def capture_samples(self, source: Path, on_guidance: Callable[[str], None]) -> list[Face]:
        """Return faces to enrol: one from a photo, or several from a video or the webcam."""
        if media.is_photo(source):
            subject = self._create_sole_subject(read_photo(source))
            face_observation = self._capture_fused_face(subject)
            self.sheet.add_row(source.name, subject.photo)
            return [face_observation.get_face_for_enrolment()]
        collector = SampleCollector(self.pipeline.processor.tracker)

        def track_frames() -> Iterator[TrackingResult]:
            for subject in map(self._create_sole_subject, media.read_video_images(source)):
                previous_count = len(collector.faces)
                yield self._track_subject(subject)
                if len(collector.faces) > previous_count:
                    self.sheet.add_row(
                        f"{source.name}, sample {len(collector.faces)}", subject.photo
                    )

        return collector.collect_faces(track_frames(), on_guidance)

    def _create_sole_subject(self, image: Image) -> Subject:
        """Reject an image with a second face, which cropping to the nearest head would hide."""
        self.pipeline.recognition.pipeline.process_photo(image, thorough=True).require_single_face()
        return self.rig.create_subject(image)

    def _capture_fused_face(self, subject: Subject) -> FaceObservation:
        self.clock.elapsed_seconds += ABSENCE_TIMEOUT_SECONDS
        for _ in range(_ENROLMENT_FRAME_COUNT):
            face_observation, track, _time = self._track_subject(subject)
        return (
            self.pipeline.processor.tracker.fuse_frames(track.frames) if track else face_observation
        )

    def _track_subject(self, subject: Subject) -> TrackingResult:
        self._show_subject(subject, 0)
        return self.pipeline.processor.track_face(self.pipeline.camera.capture_frame())

    def _show_subject(self, subject: Subject, offset_mm: float) -> None:
        self.clock.elapsed_seconds += media.FRAME_SECONDS
        self.rig.subject = subject
        self.rig.extra_distance_mm = offset_mm

    def _play_subjects(
        self, subjects: Iterable[Subject], label: str, offset_mm: float = 0
    ) -> Iterator[Event]:
        """Show each subject for one frame, and yield the decisions, or else a "no_face" event."""
        self.clock.elapsed_seconds += ABSENCE_TIMEOUT_SECONDS
        subject = None
        has_decision = False
        for subject in self._repeat_last_subject(subjects):
            self._show_subject(subject, offset_mm)
            for decision in self.pipeline.process_next_frame():
                has_decision = True
                event = self._record_decision(decision)
                self.sheet.add_row(f"{label}: {event}", subject.photo)
                yield event
                if label.startswith("webcam"):
                    self.sheet.save_image()  # a webcam's stream has no end at which to save it
        final_events = [decision.to_event() for decision in self.pipeline.policy.end_visit()]
        if not (final_events or has_decision or self.pipeline.policy.authoriser.claim):
            final_events = [Event("no_face")]
        for event in final_events:
            if subject:
                self.sheet.add_row(f"{label}: {event}", subject.photo)
            yield event

    def _record_decision(self, decision: Decision) -> Event:
        """Store in the simulator's gallery what a real door stores after a grant."""
        if decision.is_granted and decision.person and (local_time := self.clock.get_local_time()):
            gallery = self.pipeline.recognition.people
            gallery.record_visit(decision.person.uid, local_time, decision.needed_pin)
            self.pipeline.learn_from_visits()
        return decision.to_event()

    def _repeat_last_subject(self, subjects: Iterable[Subject]) -> Iterator[Subject]:
        """Yield `subjects`, and then the last one again until the policy has decided."""
        subject = None
        for subject in subjects:
            yield subject
        policy = self.pipeline.policy
        idle_count = 0
        while subject and not policy.has_decided:
            if not policy.needs_challenge:
                if idle_count >= _MAX_IDLE_FRAME_COUNT:
                    return
                idle_count += 1
            yield subject


def create_credentials(card: int | str | None, pin: int | str | None) -> list[Credential]:
    values: dict[CredentialKind, int | str | None] = {"card": card, "pin": pin}
    return [
        Credential(kind, str(value).strip()) for kind, value in values.items() if value is not None
    ]


@contextmanager
def open_simulation(
    home: Home, conditions: Conditions, sheet_path: Path | None
) -> Iterator[SimulationRunner]:
    # Only a few configuration tables are used, because the others would reach hardware or a broker.
    real = read_config(home.config)
    reader = ReaderSettings(two_credentials=True) if real.needs_two_credentials else None
    config = Config(lights=real.lights, matching=real.matching, console=real.console, reader=reader)
    simulated_home = home.get_simulation_home()
    clock = PlaybackClock(trusted=True)
    rig = SimulatedRig(ModelRegistry(simulated_home.models), conditions)
    rig.calibration.write_file(simulated_home.calibration)
    with open_pipeline(
        simulated_home, config, rig.calibration, rig, rig, clock, random.Random(0)
    ) as pipeline:
        sheet = ContactSheet(pipeline.processor, sheet_path or simulated_home.picture)
        yield SimulationRunner(rig, pipeline, clock, sheet)
