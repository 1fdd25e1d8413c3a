"""Counts the frames from a member's arrival to the grant, with and without the lamps' standby.

    python -m benchmarks.standby [--visits N] [--arrival NAME]...

The doorway is pitch-dark, so the illuminators give all the light. The member walks up or steps in
from the side at 1 m/s, turns to the camera four frames after appearing, or appears facing it. The
clock is simulated, so the counts are repeatable.
"""

import math
import random
import tempfile
from itertools import chain, repeat
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

from benchmarks.daemon import prepare_home
from lensfr.device.camera.frame import FRAME_RATE, Frame
from lensfr.device.camera.illumination import OFF, DutyCycles
from lensfr.device.camera.motion import MotionDetector
from lensfr.device.cli.common import with_home
from lensfr.device.clock import PlaybackClock
from lensfr.device.daemon.standby import STANDBY_DELAY_SECONDS, StandbyController
from lensfr.device.decision.pipeline import open_pipeline
from lensfr.device.imaging.calibration import Calibration
from lensfr.device.simulation.optics.camera import SimulatedCamera
from lensfr.device.simulation.optics.reference import build_named_camera
from lensfr.device.simulation.optics.scene import Scene
from lensfr.device.simulation.presentations import Head
from lensfr.device.storage.config import Config
from lensfr.device.storage.home import Home
from testbed.frames import BACKGROUND, MEMBER_LANDMARKS, MEMBER_PHOTO

_STANDING_DISTANCE_MM = 400
_LUX_AT_STANDING_DISTANCE = 500
_STEP_MM = 1000 / FRAME_RATE
_MAX_FRAME_COUNT = 45


class Position(NamedTuple):
    offset_mm: float = 0
    distance_mm: float = _STANDING_DISTANCE_MM
    shows_face: bool = True


_APPROACHES: dict[str, list[Position]] = {
    "walks up": [Position(0, _STANDING_DISTANCE_MM + _STEP_MM * step) for step in range(12, 0, -1)],
    "steps in": [Position(_STEP_MM * step) for step in range(6, 0, -1)],
    "turns round": [Position(shows_face=False)] * 4,
    "appears": [],
}


class NightRig:
    """Acts as both the frame source and the illuminators."""

    description = "simulated"
    is_recorded = False
    dims = True

    def __init__(self, optics: SimulatedCamera, seed: int) -> None:
        self.position: Position | None = None  # None while nobody is there
        self.duty_cycles = OFF
        self._optics = optics
        self._rng = np.random.default_rng(seed)

    def light(self, power: DutyCycles) -> None:
        self.duty_cycles = power

    def capture_frame(self, hold_exposure: bool = False, fast: bool = False) -> Frame:
        scene = Scene(BACKGROUND[:1, :1], BACKGROUND, lux=0, background_lux=0)
        if self.position:
            offset, distance, shows_face = self.position
            radius = math.hypot(offset, distance)
            falloff = (_STANDING_DISTANCE_MM / radius) ** 2 * (distance / radius) ** 2
            lux = _LUX_AT_STANDING_DISTANCE * falloff
            photo = MEMBER_PHOTO if shows_face else np.full_like(MEMBER_PHOTO, 100)
            scene = Scene(photo, BACKGROUND, 1.5, distance, (offset, 0), lux, 0)
            scene = Head(MEMBER_LANDMARKS, ambient=0).illuminate_scene(scene, self.duty_cycles)
        return self._optics.capture_frame(scene, self._rng)


@click.command()
@click.option("--visits", default=5)
@click.option("--arrival", "arrivals", type=click.Choice(_APPROACHES), multiple=True)
@with_home
def main(home: Home, visits: int, arrivals: tuple[str, ...]) -> None:
    with tempfile.TemporaryDirectory() as name:
        optics = build_named_camera("designed")
        door_home = Home.open(prepare_home(home, Path(name), optics).home)
        for arrival in arrivals or _APPROACHES:
            for uses_standby in (False, True):
                results = [
                    _run_visit(door_home, optics, _APPROACHES[arrival], uses_standby, seed)
                    for seed in range(visits)
                ]
                click.echo(f"{arrival}, standby {'on' if uses_standby else 'off'}: {results}")


def _run_visit(
    home: Home, optics: SimulatedCamera, approach: list[Position], uses_standby: bool, seed: int
) -> int | str:
    """Return the number of frames from the end of `approach` to the grant, or the denial reason."""
    calibration = Calibration.read_file(home.calibration)
    rig = NightRig(optics, seed)
    clock = PlaybackClock(trusted=True)
    with open_pipeline(home, Config(), calibration, rig, rig, clock, random.Random(seed)) as door:
        standby = StandbyController(door.camera)
        motion_detector = MotionDetector()
        idle_positions = [None] * 5
        standing_positions = repeat(Position(), _MAX_FRAME_COUNT)
        positions = chain(idle_positions, approach, standing_positions)
        # Each iteration does what the daemon's frame loop does.
        for count, position in enumerate(positions, 1 - len(idle_positions) - len(approach)):
            if position and not rig.position:
                assert (max(rig.duty_cycles) < 1) == uses_standby
            rig.position = position
            clock.elapsed_seconds += 1 / FRAME_RATE if position else STANDBY_DELAY_SECONDS
            door.camera.is_challenging = door.policy.needs_challenge
            frame = door.camera.capture_frame()
            if uses_standby:
                standby.update_standby(frame, door.policy.in_visit)
            if motion_detector.should_process_frame(frame, frame.time) or door.policy.in_visit:
                for decision in door.processor.process_frame(frame):
                    return count if decision.is_granted else decision.reason
    return "undecided"


if __name__ == "__main__":
    main()
