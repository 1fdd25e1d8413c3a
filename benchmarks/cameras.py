"""Compares cameras in every condition of `benchmarks.visits`, with the active recogniser.

    python -m benchmarks.cameras lfw --people 100

The first `--people` visitors of that benchmark form one gallery for each camera, enrolled through
it from three photos. Each visit ends at the door's first decision, so no impostors are counted.
"""

from collections import Counter
from functools import cache
from itertools import islice
from pathlib import Path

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
from benchmarks.visits import CONDITIONS, ENROLMENT_FRAMES, VISIT_FRAMES, list_albums
from lensfr.arrays import Array, Image
from lensfr.device.cli.common import with_home
from lensfr.device.decision.observation import create_observation
from lensfr.device.faces.photo import read_photo
from lensfr.device.recognition.pipeline import Pipeline
from lensfr.device.recognition.system import RecognitionSystem
from lensfr.device.recognition.tracker import Tracker
from lensfr.device.storage.home import Home
from lensfr.train.evaluation.visits import (
    VisitConditions,
    capture_fused_face,
    find_subject_landmarks,
    generate_visit_scenes,
)


@click.command()
@click.argument("directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--camera", "cameras", multiple=True, default=("lens", "pinhole", "balanced"))
@click.option("--only", multiple=True, type=click.Choice(list(CONDITIONS)))
@click.option("--people", "person_count", default=100)
@with_home
def main(
    home: Home, directory: Path, cameras: tuple[str, ...], only: tuple[str, ...], person_count: int
) -> None:
    cv2.setNumThreads(1)
    albums = [album for album in list_albums(directory) if len(album) >= 4][:person_count]
    for camera in cameras:
        rig = BenchmarkRig(home, camera)
        with open_empty_gallery(rig.pipeline) as gallery:
            for index, album in enumerate(albums):
                rig.rng = np.random.default_rng(index)
                _enrol_subject(rig, gallery, album[:3])
            for name in only or CONDITIONS:
                outcomes = Counter[str]()
                for index, album in enumerate(albums):
                    rig.rng = np.random.default_rng(len(albums) + index)
                    outcomes[_simulate_visit(rig, gallery, album[3], CONDITIONS[name])] += 1
                admitted = outcomes.pop("admitted", 0) / len(albums)
                click.echo(f"{camera:10}{name:17}{admitted:6.1%}  {dict(outcomes)}")


@cache
def _load_photo(pipeline: Pipeline, path: Path) -> tuple[Image, Array | None]:
    photo = read_photo(path)
    return photo, find_subject_landmarks(pipeline, photo)


def _enrol_subject(rig: BenchmarkRig, gallery: RecognitionSystem, paths: list[Path]) -> None:
    faces = []
    for path in paths:
        photo, landmarks = _load_photo(rig.pipeline, path)
        if landmarks is None:
            continue
        scenes = generate_visit_scenes(photo, landmarks, VisitConditions(), rig.rng)
        tracker = Tracker(rig.pipeline, rig.deconvolver)
        observation = capture_fused_face(rig.camera, tracker, scenes, ENROLMENT_FRAMES, rig.rng)
        if observation.face and not observation.quality_problem:
            faces.append(observation.face)
    enrol_daily_faces(gallery, paths[0].parent.name, faces)


def _simulate_visit(
    rig: BenchmarkRig, gallery: RecognitionSystem, path: Path, conditions: VisitConditions
) -> str:
    """Return "admitted", or else the reason why the person in the photo at `path` was not."""
    name = path.parent.name
    if not gallery.people.find_by_name(name):
        return "not enrolled"
    photo, landmarks = _load_photo(rig.pipeline, path)
    if landmarks is None:
        return "no_face"
    rig.start_visit()
    scenes = islice(generate_visit_scenes(photo, landmarks, conditions, rig.rng), VISIT_FRAMES)
    observations = (
        create_observation(rig.tracker, rig.track_frame(scene), None) for scene in scenes
    )
    event = run_until_decision(create_policy(gallery, None), observations)
    if event.name == name:
        return "admitted"
    return "wrong name" if event.name else event.reason


if __name__ == "__main__":
    main()
