"""A random walk that models the sway of a standing person. Lengths are in mm."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lensfr.device.simulation.optics.scene import Scene

# The standard deviation of the change in direction from one frame to the next.
_HEADING_DEVIATION_RADIANS = 0.25
_MAX_DRIFT_MM = 35.0  # beyond this, the head moves back towards its start
_ROLL_RADIANS_PER_MM = 0.004  # head roll for each mm of sideways displacement


def generate_drifting_scenes(
    scene: Scene, speed: float, rng: np.random.Generator
) -> Iterator[Scene]:
    """Yield `scene` for each frame, moved by `speed` mm and with the matching motion blur."""
    position = 0j
    heading = np.exp(2j * np.pi * rng.random())
    while True:
        step = speed * heading
        offset = scene.offset[0] + position.real, scene.offset[1] + position.imag
        motion = step.real, step.imag
        yield replace(
            scene,
            offset=offset,
            motion=motion,
            roll=scene.roll + _ROLL_RADIANS_PER_MM * position.real,
        )
        position += step
        if abs(position) > _MAX_DRIFT_MM:
            heading = -position / abs(position)
        heading *= np.exp(1j * rng.normal(0, _HEADING_DEVIATION_RADIANS))
