"""Measures genuine and impostor visits across days, on LFW, with the designed mask.

    python -m benchmarks.visits lfw --recogniser sface --recogniser mobilefacenet

Everyone with four photos or more is enrolled from their first three, or from the first alone, and
visits with the fourth for twelve frames, without the liveness check. Each photo is a separate
enrolment, and someone with none accepted counts as denied. Subjects with fewer photos fill the
largest gallery.
"""

import multiprocessing
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace

import click
import cv2
import numpy as np

from benchmarks.rig import (
    BenchmarkRig,
    create_policy,
    enrol_daily_faces,
    open_empty_gallery,
    run_until_decision,
)
from lensfr.arrays import Array, Floats, Image
from lensfr.device.audit.event import Event
from lensfr.device.cli.common import with_home
from lensfr.device.decision.authoriser import Authoriser
from lensfr.device.decision.observation import FrameObservation
from lensfr.device.decision.policy import AccessPolicy
from lensfr.device.faces.face import Face
from lensfr.device.faces.photo import read_photo
from lensfr.device.inference.registry import ModelRegistry
from lensfr.device.recognition.fusion import MapFunction
from lensfr.device.recognition.observation import FaceObservation
from lensfr.device.recognition.pipeline import Pipeline
from lensfr.device.recognition.results import Verdict
from lensfr.device.recognition.system import RecognitionSystem
from lensfr.device.recognition.track import TrackFrame
from lensfr.device.recognition.tracker import Tracker
from lensfr.device.storage.home import Home
from lensfr.train.evaluation.visits import (
    VisitConditions,
    capture_fused_face,
    find_subject_landmarks,
    generate_visit_scenes,
)

CONDITIONS = {
    "usual": VisitConditions(),
    "100 lux": VisitConditions(lux=100),
    "20° above": VisitConditions(degrees=20),
    "20° below": VisitConditions(degrees=-20),
    "7 mm a frame": VisitConditions(movement=7),
    "5,000 lux behind": VisitConditions(backlight=5000),
    "300 mm": VisitConditions(distance=300),
    "700 mm": VisitConditions(distance=700),
}
_GALLERY_SIZES = (10, 100, 1000)
_MAIN_GALLERY_SIZE = 100
VISIT_FRAMES = 12
ENROLMENT_FRAMES = 8


@dataclass(frozen=True, eq=False)
class EmbeddedFace(Face):
    """A face with each recogniser's stored vector, so that its frames are simulated only once."""

    embeddings: dict[str, Floats]


class CachedPipeline(Pipeline):
    def compute_stored_vector(self, face: Face, map_function: MapFunction = map) -> Floats:
        return face.embeddings[self.recogniser.manifest.name]


@dataclass
class RecordedVisit:
    """Each frame's observation without its probe, and the fused faces that the policy requested."""

    # (time, has_face, track_id), because a FrameObservation cannot be pickled by a worker.
    observations: list[tuple[float, bool, int | None]] = field(default_factory=list)
    faces: dict[int, EmbeddedFace | None] = field(default_factory=dict)


@dataclass
class Subject:
    name: str
    enrolments: dict[str, list[EmbeddedFace]]
    visits: dict[str, RecordedVisit]


@click.command()
@click.argument("directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--recogniser", "recognisers", multiple=True, help="[default: the one in use]")
@click.option("--only", multiple=True, type=click.Choice(list(CONDITIONS)))
@click.option(
    "--people", "max_visitor_count", type=int, help="Use only this many visitors, and nobody else."
)
@click.option("--workers", default=2)
@with_home
def main(
    home: Home,
    directory: Path,
    recognisers: tuple[str, ...],
    only: tuple[str, ...],
    max_visitor_count: int | None,
    workers: int,
) -> None:
    recognisers = recognisers or (
        ModelRegistry(home.models).get_active_manifest("recogniser").name,
    )
    albums = list_albums(directory)
    visitors = [album[:4] for album in albums if len(album) >= 4][:max_visitor_count]
    others = sorted((album for album in albums if 0 < len(album) < 4), key=len, reverse=True)
    others = [] if max_visitor_count else others[: max(_GALLERY_SIZES) - len(visitors)]
    simulate_subject = partial(_simulate_subject, home, recognisers, only or tuple(CONDITIONS))
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(workers, spawn, cv2.setNumThreads, (1,)) as pool:
        people = list(pool.map(simulate_subject, enumerate(visitors + others), chunksize=5))
    for name in recognisers:
        print_report(_load_pipeline(home, name, CachedPipeline), people)


def list_albums(directory: Path) -> list[list[Path]]:
    """Return the paths of each subject's photos, with the subjects in a fixed random order."""
    albums = [sorted(path.glob("*.jpg")) for path in sorted(directory.iterdir())]
    return [albums[index] for index in np.random.default_rng(0).permutation(len(albums))]


def print_report(pipeline: Pipeline, people: list[Subject]) -> None:
    visitors = [person for person in people if person.visits]
    click.echo(f"\n{pipeline.model_names[-1]}: {len(visitors)} visitors")
    for kind in people[0].enrolments:
        for size in (size for size in _GALLERY_SIZES if size <= len(people)):
            condition_names = list(visitors[0].visits)[: None if size == _MAIN_GALLERY_SIZE else 1]
            outcomes = {name: Counter[str]() for name in condition_names}
            impostor_counters = {name: _ImpostorCounter() for name in condition_names}
            for start in range(0, len(visitors), size):
                members = (people * 2)[start : start + size]
                with open_empty_gallery(pipeline) as gallery:
                    for person in members:
                        enrol_daily_faces(gallery, person.name, person.enrolments[kind])
                    threshold = gallery.matcher.compute_threshold()
                    for name in condition_names:
                        for person in visitors[start : start + size]:
                            outcomes[name][_get_outcome(gallery, person, name)] += 1
                        impostor_counters[name].count_false_accepts(gallery, visitors, name)
            click.echo(f"Enrolled from {kind}, {size:,} members, threshold {threshold:.3f}")
            for name, counts in outcomes.items():
                admitted = counts.pop("admitted", 0) / len(visitors)
                click.echo(f"  {name:17}{admitted:6.1%}  {dict(counts)}; {impostor_counters[name]}")


def _get_outcome(gallery: RecognitionSystem, person: Subject, condition_name: str) -> str:
    if not gallery.people.find_by_name(person.name):
        return "not enrolled"
    event = _replay_visit(
        create_policy(gallery, None), gallery.pipeline, person.visits[condition_name]
    )
    if event.name == person.name:
        return "admitted"
    return "wrong name" if event.name else event.reason


def _replay_visit(policy: AccessPolicy, pipeline: Pipeline, visit: RecordedVisit) -> Event:
    def compute_probe(index: int) -> Floats | None:
        face = visit.faces.get(index)
        return None if face is None else pipeline.compute_embedding(face)

    observations = (
        FrameObservation(*fields, partial(compute_probe, index))
        for index, fields in enumerate(visit.observations)
    )
    return run_until_decision(policy, observations)


class _ImpostorCounter:
    """Counts visits in which any probe reaches the threshold against another subject's template."""

    def __init__(self) -> None:
        self.visits = 0
        self.admitted = list[str]()

    def count_false_accepts(
        self, gallery: RecognitionSystem, visitors: Sequence[Subject], condition_name: str
    ) -> None:
        owners, templates = gallery.embeddings.get_index().templates
        names = np.array([gallery.people.find_by_id(int(owner)).name for owner in owners])
        threshold = gallery.matcher.compute_threshold()
        for person in visitors:
            self.visits += 1
            for probe in _compute_probes(gallery.pipeline, person.visits[condition_name]):
                offsets = gallery.thresholds.compute_offsets(templates, probe)
                scores = np.where(names == person.name, -1, templates @ probe - offsets)
                if scores.max(initial=-1) >= threshold:
                    self.admitted.append(f"{person.name} as {names[scores.argmax()]}")
                    break

    def __str__(self) -> str:
        return f"strangers: {len(self.admitted)} of {self.visits:,} {self.admitted or ''}"


def _compute_probes(pipeline: Pipeline, visit: RecordedVisit) -> list[Floats]:
    return [pipeline.compute_embedding(face) for face in visit.faces.values() if face]


_get_rig = cache(BenchmarkRig)


@cache
def _load_pipeline(
    home: Home, recogniser: str, pipeline_class: type[Pipeline] = Pipeline
) -> Pipeline:
    load = ModelRegistry(home.models).load_network
    return pipeline_class(
        load("detector"),
        load("aligner"),
        load("classifier"),
        load("restorer"),
        load("recogniser", recogniser),
    )


def _simulate_subject(
    home: Home, recognisers: Sequence[str], only: Sequence[str], job: tuple[int, list[Path]]
) -> Subject:
    rig = _get_rig(home)
    index, album = job
    rig.rng = rng = np.random.default_rng(index)
    pipelines = [_load_pipeline(home, name) for name in recognisers]
    photos = [read_photo(path) for path in album]
    located = [(photo, find_subject_landmarks(rig.pipeline, photo)) for photo in photos]

    def embed_face(observation: FaceObservation) -> EmbeddedFace | None:
        if (face := observation.face) is None or observation.quality_problem:
            return None
        return EmbeddedFace(
            face.pixels,
            face.kind,
            {
                pipeline.model_names[-1]: pipeline.compute_stored_vector(face)
                for pipeline in pipelines
            },
        )

    def capture_enrolment_face(photo: Image, landmarks: Array) -> EmbeddedFace | None:
        scenes = generate_visit_scenes(photo, landmarks, VisitConditions(), rng)
        tracker = Tracker(rig.pipeline, rig.deconvolver)
        return embed_face(capture_fused_face(rig.camera, tracker, scenes, ENROLMENT_FRAMES, rng))

    def record_visit(conditions: VisitConditions) -> RecordedVisit:
        recorded_visit = RecordedVisit()
        photo, landmarks = located[3]
        if landmarks is None:
            return recorded_visit

        def compute_probe(index: int, frames: Sequence[TrackFrame]) -> Floats | None:
            if index not in recorded_visit.faces:
                recorded_visit.faces[index] = embed_face(rig.tracker.fuse_frames(frames))
            face = recorded_visit.faces[index]
            return None if face is None else cached_pipeline.compute_embedding(face)

        cached_pipeline = _load_pipeline(home, recognisers[0], CachedPipeline)
        # A policy that never matches requests every probe that any gallery would need.
        matcher = SimpleNamespace(match_probes=lambda _: Verdict("unknown"))
        policy = AccessPolicy(cached_pipeline.thresholds, matcher, None, Authoriser(lambda: None))
        scenes = generate_visit_scenes(photo, landmarks, conditions, rng)
        rig.start_visit()
        for index in range(VISIT_FRAMES):
            observation, track, time = rig.track_frame(next(scenes))
            fields = time, observation.landmarks is not None, track and track.track_id
            recorded_visit.observations.append(fields)
            policy.process_observation(
                FrameObservation(*fields, partial(compute_probe, index, track and track.frames))
            )
        policy.end_recording()
        return recorded_visit

    days = [
        None if landmarks is None else capture_enrolment_face(photo, landmarks)
        for photo, landmarks in located[:3]
    ]
    observation = rig.pipeline.process_photo(photos[0], thorough=True)
    portrait = None if observation.has_second_face else embed_face(observation)
    enrolments = {"three days": days, "one day": days[:1], "one ordinary photo": [portrait]}
    return Subject(
        album[0].parent.name,
        {kind: [face for face in faces if face] for kind, faces in enrolments.items()},
        {name: record_visit(CONDITIONS[name]) for name in only if len(album) == 4},
    )


if __name__ == "__main__":
    main()
