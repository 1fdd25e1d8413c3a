"""Measures the grant rate on the London set: neutral enrolment, smiling visits, and liveness.

python -m benchmarks.london $LENSFR_DATA/data/london
"""

from collections import Counter
from pathlib import Path

import click
import numpy as np

from benchmarks.rig import BenchmarkRig, list_split_subjects, open_empty_gallery
from lensfr.arrays import Array, Image
from lensfr.device.cli.common import with_home
from lensfr.device.faces.alignment import estimate_alignment, warp_face
from lensfr.device.faces.photo import read_photo
from lensfr.device.simulation.presentations import Head
from lensfr.device.storage.home import Home
from lensfr.train.evaluation.visits import (
    VisitConditions,
    find_subject_landmarks,
    generate_visit_scenes,
)

CONDITIONS = {
    "usual": VisitConditions(),
    "5,000 lux behind": VisitConditions(backlight=5000),
    "22° above": VisitConditions(degrees=22),
    "22° below": VisitConditions(degrees=-22),
    "130 lux": VisitConditions(lux=130),
    "650 mm": VisitConditions(distance=650),
}


@click.command()
@click.argument("directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--visits", default=3, help="Visits by each person in each condition.")
@click.option("--only", multiple=True, type=click.Choice(list(CONDITIONS)))
@click.option("--lower", is_flag=True, help="Use the half on which settings may be chosen.")
@with_home
def main(home: Home, directory: Path, visits: int, only: tuple[str, ...], lower: bool) -> None:
    rig = BenchmarkRig(home)
    people = list_split_subjects(directory, lower)
    photos = {person.name: read_photo(person / "smiling_front.jpg") for person in people}
    smiles = {
        name: (photo, find_subject_landmarks(rig.pipeline, photo)) for name, photo in photos.items()
    }
    darkest = sorted(smiles, key=lambda name: _measure_skin_luminance(*smiles[name]))[
        : len(smiles) // 3
    ]
    with open_empty_gallery(rig.pipeline) as gallery:
        for person in people:
            rig.enrol_subject(gallery, person, VisitConditions())
        click.echo(f"{len(people)} enrolled, threshold {gallery.matcher.compute_threshold():.3f}")
        for label in only or CONDITIONS:
            admitted = {True: [], False: []}
            denial_reasons = Counter[str]()
            frame_counts = []
            for name, (photo, landmarks) in list(smiles.items()) * visits:
                scenes = generate_visit_scenes(photo, landmarks, CONDITIONS[label], rig.rng)
                event, frame_count = rig.simulate_visit(gallery, scenes, Head(landmarks))
                admitted[name in darkest].append(event.name == name)
                if event.name == name:
                    frame_counts.append(frame_count)
                else:
                    denial_reasons["wrong name" if event.name else event.reason] += 1
            click.echo(
                f"{label:17}{len(frame_counts)} of {len(people) * visits}; darkest third "
                f"{np.mean(admitted[True]):.1%}, the rest {np.mean(admitted[False]):.1%}; "
                f"a median of {np.median(frame_counts):.0f} frames; {dict(denial_reasons)}"
            )


def _measure_skin_luminance(photo: Image, landmarks: Array) -> float:
    """Return the mean pixel value of the cheeks and nose. The set has uniform illumination."""
    return float(warp_face(photo, estimate_alignment(landmarks))[60:82, 32:80].mean())


if __name__ == "__main__":
    main()
