"""Measures how soon a dirty window or a moved mask is reported, and how often a healthy door is.

    python -m benchmarks.health $LENSFR_DATA/data/fairface --mask balanced

Each visit is one raw frame of the next photo. The first 1,900 set the limits, and are skipped.
With --same-face, each run of visits is by one person, who is never recognised.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle, islice, repeat
from pathlib import Path

import click

from benchmarks.rig import BenchmarkRig
from lensfr.arrays import Array, Image
from lensfr.device.camera.illumination import LEFT
from lensfr.device.cli.common import with_home
from lensfr.device.daemon.health.picture_monitor import PictureMonitor
from lensfr.device.faces.photo import read_photo
from lensfr.device.simulation.optics.camera import SimulatedCamera, build_camera
from lensfr.device.simulation.optics.film import Film
from lensfr.device.simulation.optics.masks import ZonePlates
from lensfr.device.simulation.presentations import Head, Print
from lensfr.device.storage.home import Home
from lensfr.train.evaluation.visits import (
    VisitConditions,
    find_subject_landmarks,
    generate_visit_scenes,
)

_TUNING_PHOTO_COUNT = 1900
_VISITS_PER_RUN = 6
_VISIT_INTERVAL_SECONDS = 60
_HEALTHY_CONDITIONS = {
    "usual": VisitConditions(),
    "50 lux": VisitConditions(lux=50),
    "1,500 lux": VisitConditions(lux=1500),
    "1,000 lux behind": VisitConditions(backlight=1000),
    "2,500 lux behind": VisitConditions(backlight=2500),
    "10 mm a frame": VisitConditions(movement=10),
    "12° below": VisitConditions(degrees=-12),
    "900 mm": VisitConditions(distance=900),
    "print": VisitConditions(),
}
_FILMS = Film(0.4, 8), Film(0.6, 8), Film(0.75, 15), Film(0.9, 15)
_GAP_FACTORS = 0.75, 0.85, 1.15, 1.25
_ROTATIONS_DEGREES = 10, 180

Visitor = tuple[Image, Array]


@click.command()
@click.argument("directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--mask", default="balanced")
@click.option("--runs", "run_count", default=5, help=f"Of up to {_VISITS_PER_RUN} visits each.")
@click.option("--same-face", "has_same_face", is_flag=True)
@click.option("--only", multiple=True, help="The start of a case's name.")
@with_home
def main(
    home: Home,
    directory: Path,
    mask: str,
    run_count: int,
    has_same_face: bool,
    only: tuple[str, ...],
) -> None:
    rig = BenchmarkRig(home, mask)
    visitors = _generate_visitors(rig, directory)
    for name, camera in _generate_cameras(rig.camera):
        if name.startswith(only or ""):
            outcomes = Counter(
                _play_run(rig, camera, name, repeat(next(visitors)) if has_same_face else visitors)
                for _ in range(run_count)
            )
            click.echo(f"{name:24}{dict(sorted(outcomes.items()))}")


def _generate_visitors(rig: BenchmarkRig, directory: Path) -> Iterator[Visitor]:
    for path in cycle(sorted(directory.glob("*.jpg"))[_TUNING_PHOTO_COUNT:]):
        photo = read_photo(path)
        if (landmarks := find_subject_landmarks(rig.pipeline, photo)) is not None:
            yield photo, landmarks


def _generate_cameras(camera: SimulatedCamera) -> Iterator[tuple[str, SimulatedCamera]]:
    """Yield each case's name and its camera, which is valid until the next one."""
    yield from zip(_HEALTHY_CONDITIONS, repeat(camera))
    for film in _FILMS:
        camera.film = film
        yield f"film, {film.scattered_fraction:.0%} by {film.scatter_degrees}°", camera
    if mask := camera.psf.mask:
        for factor in _GAP_FACTORS:
            yield f"gap × {factor}", build_camera(mask, factor * camera.gap, camera.sensor)
    if isinstance(mask, ZonePlates) and len(mask.plates) > 1:
        for degrees in _ROTATIONS_DEGREES:
            turned = build_camera(mask.rotate_plates(degrees), camera.gap, camera.sensor)
            yield f"turned {degrees}°", turned


def _play_run(
    rig: BenchmarkRig, camera: SimulatedCamera, name: str, visitors: Iterator[Visitor]
) -> str:
    """Return the first fault that a run of visits raises, and at which visit."""
    faults: dict[str, str | None] = {}
    monitor = PictureMonitor(rig.deconvolver, faults.__setitem__)
    conditions = _HEALTHY_CONDITIONS.get(name, VisitConditions())
    for index, (photo, landmarks) in enumerate(islice(visitors, _VISITS_PER_RUN)):
        scene = next(generate_visit_scenes(photo, landmarks, conditions, rig.rng))
        if name == "print":
            scene = Print(bend=(1 / 400, 0)).illuminate_scene(replace(scene, outline=None), LEFT)
        else:
            scene = Head(landmarks).illuminate_scene(scene, LEFT)
        frame = replace(camera.capture_frame(scene, rig.rng), time=index * _VISIT_INTERVAL_SECONDS)
        monitor.record_frame(frame, rig.pipeline.detect_face(rig.deconvolver(frame)), in_visit=True)
        monitor.update_visit(in_visit=False, is_undecided=False)
        if raised := [component for component, message in faults.items() if message]:
            return f"{' and '.join(raised)} at {index + 1}"
    return "nothing"


if __name__ == "__main__":
    main()
