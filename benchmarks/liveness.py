"""Measures the liveness check on bona fide visits, and on print and screen attacks.

    python -m benchmarks.liveness $LENSFR_DATA/data/london $LENSFR_DATA/data/yale-b

A bona fide visitor is a London photo with the shading of a real face from Yale B. Attacks face the
weakest setting, which requires only the 3-D shading check.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

import click
import numpy as np

from benchmarks.rig import BenchmarkRig, create_policy, list_split_subjects, open_empty_gallery
from benchmarks.yale import YaleHead, read_faces
from lensfr.device.camera.illumination import LEFT, RIGHT, IlluminatorState
from lensfr.device.cli.common import with_home
from lensfr.device.decision.observation import FrameObservation
from lensfr.device.faces.photo import read_photo
from lensfr.device.recognition.system import RecognitionSystem
from lensfr.device.simulation.optics.scene import Scene
from lensfr.device.simulation.presentations import Print, Screen
from lensfr.device.simulation.rig import Conditions
from lensfr.device.storage.home import Home
from lensfr.train.evaluation.visits import (
    VisitConditions,
    find_subject_landmarks,
    generate_visit_scenes,
)

_LIVE_CONDITIONS = {  # lux of daylight on the face, and whether the illuminators have PWM
    "usual": (0, True),
    "switched lamps": (0, False),
    "1,000 lux": (1000, True),
    "2,000 lux": (2000, True),
    "4,000 lux": (4000, True),
}
_ATTACK_TYPES = (
    *("flat print", "tilted print", "bent print", "creased print", "shaken print"),
    *("print of a side-lit face", "screen", "shaken screen", "screen of a side-lit face"),
)
_ATTACK_FRAME_COUNT = 20
_DIRECTORY_TYPE = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command()
@click.argument("london", type=_DIRECTORY_TYPE)
@click.argument("yale", type=_DIRECTORY_TYPE)
@click.option("--live", default=102, help="Bona fide visits in each condition.")
@click.option("--only", multiple=True, type=click.Choice(list(_LIVE_CONDITIONS)))
@click.option("--spoofs", default=306)
@click.option("--lower", is_flag=True, help="Use the halves on which settings may be chosen.")
@with_home
def main(
    home: Home, london: Path, yale: Path, live: int, only: tuple[str, ...], spoofs: int, lower: bool
) -> None:
    rig = BenchmarkRig(home)
    people = list_split_subjects(london, lower)
    rng = rig.rng
    detector = rig.pipeline.detector
    shadings = read_faces(list_split_subjects(yale, lower), detector)
    photos = [read_photo(person / "smiling_front.jpg") for person in people]
    visitors = cycle([(photo, find_subject_landmarks(rig.pipeline, photo)) for photo in photos])
    with open_empty_gallery(rig.pipeline) as gallery:
        for person in people:
            rig.enrol_subject(gallery, person, VisitConditions())
        for label in only or _LIVE_CONDITIONS:
            daylight, dims = _LIVE_CONDITIONS[label]
            outcomes = Counter[str]()
            frame_counts = []
            illumination = Conditions(ambient=daylight)
            for index, (photo, landmarks) in enumerate(islice(visitors, live)):
                head = YaleHead(
                    shadings[index % len(shadings)], landmarks, illumination.ambient_fraction
                )
                conditions = VisitConditions(lux=illumination.lux + daylight)
                scenes = generate_visit_scenes(photo, landmarks, conditions, rng)
                event, frame_count = rig.simulate_visit(gallery, scenes, head, dims)
                outcomes[event.reason] += 1
                if event.event == "granted":
                    frame_counts.append(frame_count)
            median, percentile_95 = np.percentile(frame_counts or [0], [50, 95])
            click.echo(
                f"{label}: {dict(outcomes)}; {median:.0f} frames, 95% within {percentile_95:.0f}"
            )
        for attack_type in _ATTACK_TYPES:
            outcomes = Counter()
            for photo, landmarks in islice(visitors, spoofs // len(_ATTACK_TYPES)):
                scene = rig.make_scene(photo)
                if "side-lit" in attack_type:
                    head = YaleHead(shadings[rng.integers(len(shadings))], landmarks, 0)
                    shading = head.illuminate_scene(scene, (LEFT, RIGHT)[rng.integers(2)]).shading
                    scene = replace(scene, shading=shading ** rng.uniform(1, 2.5))
                outcomes[_simulate_attack(rig, gallery, scene, attack_type)] += 1
            click.echo(f"{attack_type}: {dict(outcomes)}")


def _simulate_attack(
    rig: BenchmarkRig, gallery: RecognitionSystem, scene: Scene, attack_type: str
) -> str:
    presentations = _generate_presentations(attack_type, rig.rng)
    jitter_sigma = 8 if "shaken" in attack_type else 2

    def observe_frame(setting: IlluminatorState) -> FrameObservation:
        return rig.observe_scene(
            rig.jitter_scene(
                next(presentations).illuminate_scene(scene, setting.duty_cycles), jitter_sigma
            ),
            setting,
        )

    rig.start_visit()
    # Requiring one bit of evidence makes the shading limits relax in apparent daylight.
    policy = create_policy(gallery, 1)
    event, _ = rig.run_challenge(policy, observe_frame, max_frame_count=_ATTACK_FRAME_COUNT)
    return event.reason


def _generate_presentations(attack_type: str, rng: np.random.Generator) -> Iterator[Print | Screen]:
    """Yield the print or screen for each frame, with hand tremor."""
    tilt = rng.normal(
        0, 0.3 if "tilted" in attack_type else 0.02 if "flat" in attack_type else 0.12, 2
    )
    is_bent = attack_type.split()[0] in ("bent", "shaken", "print")
    bend = np.array([rng.uniform(-1 / 300, 1 / 90), rng.uniform(0, 1 / 300)]) * is_bent
    crease = rng.uniform(0.15, 0.7)
    if "creased" not in attack_type:
        crease = 0.0
    tremor = 0.08 if "shaken" in attack_type else 0.02
    glare = rng.uniform(0, 0.1)
    while True:
        current_tilt = tuple(tilt + rng.normal(0, tremor, 2))
        current_bend = tuple(bend + rng.normal(0, tremor / 100, 2) * is_bent)
        yield (
            Screen(current_tilt, glare)
            if "screen" in attack_type
            else Print(current_tilt, current_bend, crease)
        )


if __name__ == "__main__":
    main()
