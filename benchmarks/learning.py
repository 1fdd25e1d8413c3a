"""Templates that learn, and PINs: LFW's people visit a door of 100 members on six days.

    python -m benchmarks.learning lfw --cache learning-faces

Everyone with seven photos is enrolled from the first, as an ordinary photo, and visits with each
of the next six, behind the designed mask. A visit has the door's three match attempts, each on
twelve fused frames, and is taken to be live. The impostors are the people who are not members of
that gallery, including those whose photo enrolment refuses. A morph is a weighted mean of two
embeddings, which is the most gradual that an attacker's images could be.
"""

import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

from benchmarks.rig import BenchmarkRig, open_empty_gallery
from benchmarks.visits import VISIT_FRAMES
from lensfr.arrays import Floats
from lensfr.device.camera.frame import FRAME_RATE
from lensfr.device.cli.common import with_home
from lensfr.device.decision.authoriser import Authoriser
from lensfr.device.decision.observation import FrameObservation
from lensfr.device.decision.policy import AccessPolicy
from lensfr.device.faces.face import Face
from lensfr.device.faces.photo import read_photo
from lensfr.device.hardware.readers import Credential
from lensfr.device.recognition.observation import FaceObservation
from lensfr.device.recognition.pipeline import Pipeline
from lensfr.device.recognition.system import RecognitionSystem
from lensfr.device.recognition.thresholds import average_embeddings
from lensfr.device.recognition.tracker import Tracker
from lensfr.device.storage.home import Home
from lensfr.train.evaluation.visits import (
    VisitConditions,
    find_subject_landmarks,
    fuse_last_track,
    generate_visit_scenes,
    track_scene,
)

_MEMBER_COUNT = 100
_VISIT_COUNT = 6
_MORPH_STEP_COUNT = 30
_FIRST_DAY = datetime(2027, 1, 4, 9, tzinfo=UTC)
# The index of the first frame that each match attempt fuses: at once, 0.45 s later, and at 3 s.
_ATTEMPT_START_FRAMES = (0, 7, 34)
# Noise cannot make up a larger score deficit, so that visit's later frames are not simulated.
_MAX_RETRY_DEFICIT = 0.1

# Returns the probe of the match attempt that starts at a frame, or None for an unusable face.
ProbeSource = Callable[[int], Floats | None]


class Subject(NamedTuple):
    name: str
    portrait: Face | None
    embedding: Floats | None  # of the portrait, unwhitened
    visits: list[ProbeSource]


class Door:
    """A gallery and the door's own decisions. No visit inherits another's lockout."""

    def __init__(self, recognition: RecognitionSystem) -> None:
        self.recognition = recognition
        self._pins: dict[str, str] = {}

    def play_visit(self, source: ProbeSource, day: int | None, pin: str = "") -> str | None:
        """Return the name that is admitted. The door learns unless `day` is None."""
        recognition = self.recognition
        authoriser = Authoriser(lambda: _FIRST_DAY)
        policy = AccessPolicy(recognition.thresholds, recognition.matcher, None, authoriser)
        if pin:
            authoriser.present_credential(recognition.people, Credential("pin", pin), 0)
        for start in _ATTEMPT_START_FRAMES:
            observation = FrameObservation(start / FRAME_RATE, True, 1, partial(source, start))
            decisions = policy.process_observation(observation)
            if start == _ATTEMPT_START_FRAMES[-1]:
                decisions += policy.end_recording()
            match = policy.confirmed_visit and policy.confirmed_visit.best_match
            if decisions or (match and match.score < match.threshold - _MAX_RETRY_DEFICIT):
                break
        if day is not None:
            for person, admitted_probe in policy.take_admitted_probes():
                recognition.learner.learn_probe(person, admitted_probe, _FIRST_DAY + timedelta(day))
        return next((each.to_event().name for each in decisions if each.is_granted), None)

    def get_pin(self, name: str) -> str:
        if name not in self._pins:
            self._pins[name] = self.recognition.people.issue_pin(name)
        return self._pins[name]


@click.command()
@click.argument("directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--cache",
    "cache_directory",
    type=click.Path(file_okay=False, path_type=Path),
    required=True,
    help="Keeps the simulated faces for another run.",
)
@with_home
def main(home: Home, directory: Path, cache_directory: Path) -> None:
    rig = BenchmarkRig(home)
    pipeline = rig.pipeline
    subjects = list(load_subjects(rig, directory, cache_directory))
    failure_count = sum(subject.portrait is None for subject in subjects)
    click.echo(f"{pipeline.model_names[-1]}: {len(subjects)} people, {failure_count} not enrolled")
    report_admission(pipeline, subjects, "Fixed templates", learns=False, uses_pin=False)
    report_admission(pipeline, subjects, "Learning", learns=True, uses_pin=False)
    report_admission(pipeline, subjects, "Learning, PIN after refusals", learns=True, uses_pin=True)
    report_morphs(pipeline, subjects, uses_pin=False)
    report_morphs(pipeline, subjects, uses_pin=True)


def report_admission(
    pipeline: Pipeline, subjects: list[Subject], title: str, learns: bool, uses_pin: bool
) -> None:
    enrolled = [subject for subject in subjects if subject.portrait]
    face_counts = np.zeros(_VISIT_COUNT)
    pin_counts = np.zeros(_VISIT_COUNT)
    impostor_visit_count = 0
    false_accepts = []
    for start in range(0, len(enrolled), _MEMBER_COUNT):
        members = (enrolled * 2)[start : start + _MEMBER_COUNT]
        with open_door(pipeline, members) as door:
            for day in range(_VISIT_COUNT):
                for index, member in enumerate(members, start):
                    is_counted = index < len(enrolled)  # the others only fill the last gallery
                    visit = member.visits[day]
                    if door.play_visit(visit, day if learns else None) == member.name:
                        face_counts[day] += is_counted
                    elif uses_pin:
                        name = door.play_visit(visit, day, door.get_pin(member.name))
                        pin_counts[day] += is_counted and name == member.name
            for impostor in list_impostors(subjects, members):
                for photo_number, visit in enumerate(impostor.visits, 2):
                    impostor_visit_count += 1
                    if name := door.play_visit(visit, None):
                        false_accepts.append(f"{impostor.name}'s photo {photo_number} as {name}")
    click.echo(f"{title}\n  by face alone: {format_rates(face_counts / len(enrolled))}")
    if uses_pin:
        rates = (face_counts + pin_counts) / len(enrolled)
        click.echo(f"  with the PIN:  {format_rates(rates)}; all visits {rates.mean():.1%}")
    click.echo(f"  impostors: {len(false_accepts)} of {impostor_visit_count:,} {false_accepts}")


def report_morphs(pipeline: Pipeline, subjects: list[Subject], uses_pin: bool) -> None:
    """Morph each member towards one impostor, a step a day, and then present the impostor."""
    members = [subject for subject in subjects if subject.portrait][:_MEMBER_COUNT]
    pair_count = 0
    step_count = 0
    accepted_count = 0
    with open_door(pipeline, members) as door:
        for member, impostor in zip(members, list_impostors(subjects, members), strict=False):
            start = find_first_probe(member)
            end = find_first_probe(impostor)
            if start is None or end is None:
                continue
            pair_count += 1
            for day, weight in enumerate(np.linspace(0, 1, _MORPH_STEP_COUNT, endpoint=False)):
                morph = average_embeddings(np.stack([(1 - weight) * start, weight * end]))
                visit = dict.fromkeys(_ATTEMPT_START_FRAMES, morph).get
                name = door.play_visit(visit, day)
                if uses_pin and name is None:
                    name = door.play_visit(visit, day, door.get_pin(member.name))
                step_count += name == member.name
            names = [door.play_visit(visit, None) for visit in impostor.visits]
            accepted_count += member.name in names
    click.echo(
        f"Morphing{', with the PIN' if uses_pin else ''}: {accepted_count} of {pair_count} "
        f"impostors' own faces were admitted afterwards; {step_count / pair_count:.1f} of "
        f"{_MORPH_STEP_COUNT} morphs were, on average"
    )


def find_first_probe(subject: Subject) -> Floats | None:
    probes = (visit(0) for visit in subject.visits)
    return next((probe for probe in probes if probe is not None), None)


def list_impostors(subjects: list[Subject], members: list[Subject]) -> list[Subject]:
    member_names = {member.name for member in members}
    return [subject for subject in subjects if subject.name not in member_names]


@contextmanager
def open_door(pipeline: Pipeline, members: list[Subject]) -> Iterator[Door]:
    with open_empty_gallery(pipeline) as recognition:
        with recognition.people.begin_change():
            for name, portrait, embedding, _ in members:
                if portrait is not None and embedding is not None:
                    person = recognition.people.add_person(name)
                    recognition.embeddings.samples.add_samples(
                        person.id, [portrait], embedding[None]
                    )
        yield Door(recognition)


def format_rates(rates: Floats) -> str:
    return " ".join(f"{rate:6.1%}" for rate in rates)


def load_subjects(rig: BenchmarkRig, directory: Path, cache_directory: Path) -> Iterator[Subject]:
    """Yield everyone with enough photos. Each match attempt is simulated when it is first made."""
    albums = [sorted(path.glob("*.jpg")) for path in sorted(directory.iterdir())]
    albums = [album[: 1 + _VISIT_COUNT] for album in albums if len(album) > _VISIT_COUNT]
    cache_directory.mkdir(exist_ok=True)

    @cache
    def compute_probe(path: Path, start_frame: int) -> Floats | None:
        face_path = cache_directory / f"{path.stem}-{start_frame}.pickle"
        if not face_path.exists():
            face_path.write_bytes(pickle.dumps(capture_face(rig, path, start_frame)))
        face = pickle.loads(face_path.read_bytes())
        return face and rig.pipeline.compute_embedding(face)

    for index in np.random.default_rng(0).permutation(len(albums)):
        portrait_path, *paths = albums[index]
        observation = rig.pipeline.process_photo(read_photo(portrait_path), thorough=True)
        portrait = None if observation.occlusion else get_usable_face(observation)
        embedding = portrait and rig.pipeline.compute_stored_vector(portrait)
        visits = [partial(compute_probe, path) for path in paths]
        yield Subject(portrait_path.parent.name, portrait, embedding, visits)


def capture_face(rig: BenchmarkRig, path: Path, start_frame: int) -> Face | None:
    """Return the fusion of the frames from `start_frame`, in the visit of the photo at `path`.

    The seeds depend only on the photo and the frame, so overlapping attempts share their noise.
    """
    photo = read_photo(path)
    if (landmarks := find_subject_landmarks(rig.pipeline, photo)) is None:
        return None
    seed = list(path.stem.encode())
    scenes = generate_visit_scenes(photo, landmarks, VisitConditions(), np.random.default_rng(seed))
    tracker = Tracker(rig.pipeline, rig.deconvolver)
    results = [
        track_scene(rig.camera, tracker, scene, index, np.random.default_rng([*seed, index]))
        for index, scene in islice(enumerate(scenes, 1), start_frame, start_frame + VISIT_FRAMES)
    ]
    return get_usable_face(fuse_last_track(tracker, results))


def get_usable_face(observation: FaceObservation) -> Face | None:
    is_rejected = observation.quality_problem or observation.has_second_face
    return None if is_rejected else observation.face


if __name__ == "__main__":
    main()
