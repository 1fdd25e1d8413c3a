"""Measures replay attacks: an ideal screen plays a member's video, without knowing the challenge.

    python -m benchmarks.videos $LENSFR_DATA/data/london $LENSFR_DATA/data/yale-b

Light is additive, so each frame is a weighted sum of a few simulated ones: the member under each
illuminator, and each illuminator's glare on the dark screen. The real access policy decides.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path

import click
import numpy as np

from benchmarks.rig import (
    DEFAULT_EVIDENCE_BITS,
    BenchmarkRig,
    create_policy,
    list_split_subjects,
    open_empty_gallery,
)
from benchmarks.yale import YaleHead, read_faces
from lensfr.arrays import Array, Image
from lensfr.device.camera.frame import FRAME_RATE
from lensfr.device.camera.illumination import (
    LEFT,
    RIGHT,
    DutyCycles,
    FrameIllumination,
    IlluminatorState,
)
from lensfr.device.cli.common import with_home
from lensfr.device.decision.observation import FrameObservation
from lensfr.device.faces.alignment import estimate_alignment
from lensfr.device.faces.patch import INNER_REGION, Patch
from lensfr.device.faces.photo import read_photo
from lensfr.device.liveness.challenge import ChallengeGenerator
from lensfr.device.simulation.presentations import AMBIENT_FRACTION, Screen
from lensfr.device.storage.home import Home
from lensfr.train.evaluation.visits import VisitConditions, find_subject_landmarks

_TAKE_COUNT = 10
_MEMBER_COUNT = 4
_DIRECTORY_TYPE = click.Path(exists=True, file_okay=False, path_type=Path)

Video = Iterator[DutyCycles]  # the illuminator duty cycles recorded in each frame


@dataclass
class Recording:
    takes: list[list[FrameObservation]]  # under the left illuminator, then the right
    glare: list[Array]  # of each illuminator, scaled to the face's brightness

    def compose_observation(
        self,
        displayed_power: DutyCycles,
        glare: float,
        illuminators: IlluminatorState,
        rng: np.random.Generator,
    ) -> FrameObservation:
        takes = [side[rng.integers(_TAKE_COUNT)] for side in self.takes]
        level = AMBIENT_FRACTION / sum(displayed_power) + 1 - AMBIENT_FRACTION
        parts = zip(displayed_power, takes, illuminators.duty_cycles, self.glare, strict=True)
        light = sum(
            weight
            * level
            * take.challenge_frame.patch.luminance
            * take.challenge_frame.patch.mean_luminance
            + glare * power * glare_image
            for weight, take, power, glare_image in parts
        )
        take = takes[np.argmax(displayed_power)]
        mean = float(light[INNER_REGION].mean())
        patch = Patch(np.float32(light / mean), take.challenge_frame.patch.landmarks, mean)
        return replace(
            take,
            challenge_frame=replace(
                take.challenge_frame,
                illumination=FrameIllumination.from_state(illuminators),
                patch=patch,
            ),
        )


@click.command()
@click.argument("london", type=_DIRECTORY_TYPE)
@click.argument("yale", type=_DIRECTORY_TYPE)
@click.option("--visits", default=10_000, help="The total number of attacks.")
@click.option("--switched", is_flag=True, help="Use on/off illuminators instead of PWM.")
@with_home
def main(home: Home, london: Path, yale: Path, visits: int, switched: bool) -> None:
    rig = BenchmarkRig(home)
    shadings = read_faces(list_split_subjects(yale), rig.pipeline.detector)
    rng = rig.rng
    with open_empty_gallery(rig.pipeline) as gallery:
        recordings = []
        for person, shading in zip(
            list_split_subjects(london)[:_MEMBER_COUNT], shadings, strict=False
        ):
            rig.enrol_subject(gallery, person, VisitConditions())
            photo = read_photo(person / "smiling_front.jpg")
            recordings.append(
                record_takes(
                    rig,
                    photo,
                    YaleHead(shading, find_subject_landmarks(rig.pipeline, photo)),
                )
            )

        def is_granted(observe_frame: Callable[[IlluminatorState], FrameObservation]) -> bool:
            policy = create_policy(gallery, DEFAULT_EVIDENCE_BITS)
            return rig.run_challenge(policy, observe_frame, not switched)[0].event == "granted"

        def is_replay_granted(recording: Recording, video: Video, glare: float) -> bool:
            return is_granted(
                lambda illuminators: recording.compose_observation(
                    next(video), glare, illuminators, rng
                )
            )

        control_grant_count = sum(
            is_granted(
                lambda illuminators, recording=recording: recording.compose_observation(
                    illuminators.duty_cycles, 0, illuminators, rng
                )
            )
            for recording in recordings * 5
        )
        click.echo(
            "As a control, a screen that knows the challenge: "
            f"{control_grant_count} of {5 * _MEMBER_COUNT} get in"
        )
        videos = {
            "An even rhythm": partial(_generate_periodic_video, rng),
            "An earlier visit": partial(_generate_recorded_video, rig, not switched),
        }
        for name, video in videos.items():
            for glare in (0, 1):
                attempts = range(visits // 4)
                grant_count = sum(
                    is_replay_granted(
                        recordings[index % _MEMBER_COUNT], video(), glare * rng.uniform(0.02, 0.6)
                    )
                    for index in attempts
                )
                screen = "glare of 2% to 60% of the face's light" if glare else "no glare"
                click.echo(f"{name}, with {screen}: {grant_count} of {len(attempts):,} get in")


def record_takes(rig: BenchmarkRig, photo: Image, head: YaleHead) -> Recording:
    scene = rig.make_scene(photo)
    rig.start_visit()
    observations = [
        rig.observe_scene(
            rig.jitter_scene(head.illuminate_scene(scene, power), 0.5), IlluminatorState("left")
        )
        for _ in range(_TAKE_COUNT)
        for power in (LEFT, RIGHT)
    ]
    landmarks = rig.track_frame(scene).observation.landmarks
    glare = []
    for power in (LEFT, RIGHT):
        dark = Screen(glare=0.2).illuminate_scene(replace(scene, photo=0 * photo), power)
        binning = rig.deconvolver.calibration.binning
        planes = rig.camera.capture_binned(dark, binning, rig.rng, frames=1000)
        patch = Patch.from_reconstruction(
            rig.deconvolver.reconstruct_planes(planes), landmarks, estimate_alignment(landmarks)
        )
        glare.append(patch.luminance * observations[0].challenge_frame.patch.mean_luminance)
    observations = [replace(observation, track_id=1) for observation in observations]
    return Recording([observations[0::2], observations[1::2]], glare)


def _generate_periodic_video(rng: np.random.Generator) -> Video:
    """Yield a square wave that starts on the illuminated side, which an attacker can observe."""
    period = rng.choice([2, 3, 4, 5, 6, 8, 15])
    for frame_index in count(rng.uniform(0, period)):
        right = np.mean((frame_index + np.arange(4) / 4) // period % 2)
        yield DutyCycles(1 - right, right)


def _generate_recorded_video(rig: BenchmarkRig, dims: bool) -> Video:
    """Yield an independent challenge, synchronised with the camera: the attacker's best case."""
    illuminators = ChallengeGenerator(dims, rig.challenge_rng)
    for frame_index in count():
        yield illuminators.state.duty_cycles
        illuminators.advance_state(frame_index > 0, frame_index / FRAME_RATE)


if __name__ == "__main__":
    main()
