"""Off-axis effects: vignetting, and diffraction over a longer effective mask-to-sensor gap."""

import numpy as np

from lensfr.arrays import Array, Floats
from lensfr.device.camera.frame import RawFormat

# The tangents of a ray's angle to the optical axis, rightwards and downwards.
Direction = tuple[float, float]
ON_AXIS: Direction = 0.0, 0.0

# A pixel's response to the angle of incidence is modelled as a Gaussian.
_ACCEPTANCE_SIGMA_RADIANS = np.radians(25)
_NOMINAL_GAP_MM = 3.0
# The width in mm of each Raspberry Pi sensor, by the width in pixels of its full-area modes.
_SENSOR_WIDTHS_MM = {
    **dict.fromkeys((4056, 2028), 6.287),
    **dict.fromkeys((3280, 1640), 3.674),
    **dict.fromkeys((4608, 2304), 6.451),
    **dict.fromkeys((2592, 1296), 3.629),
    1456: 5.023,
}
# A higher gain would amplify only noise.
_MAX_FLAT_FIELD_GAIN = 6.0


def compute_relative_illumination(angle: Array) -> Floats:
    """Return a pixel's response to light at `angle` radians off the axis, relative to 1 on it."""
    acceptance = np.exp(-0.5 * (angle / _ACCEPTANCE_SIGMA_RADIANS) ** 2)
    return np.asarray(np.cos(angle) ** 4 * acceptance, np.float32)


def get_pixel_pitch(raw_format: RawFormat) -> float | None:
    """Return the pitch in mm of a Raspberry Pi sensor's full-area mode, or None for any other."""
    sensor_width = _SENSOR_WIDTHS_MM.get(raw_format.width)
    return sensor_width and sensor_width / raw_format.width


def compute_flat_field_gain(raw_format: RawFormat, shape: tuple[int, int]) -> Floats | None:
    """Return the gain that corrects vignetting in an image of `shape`, or None if it is unknown.

    Without it, a short visitor's chin is a third as bright as their forehead.
    """
    if raw_format.width not in _SENSOR_WIDTHS_MM:
        return None
    ys, xs = (np.arange(side) - (side - 1) / 2 for side in shape)
    tangents = (
        np.hypot(ys[:, None], xs) * _SENSOR_WIDTHS_MM[raw_format.width] / shape[1] / _NOMINAL_GAP_MM
    )
    gain = 1 / compute_relative_illumination(np.arctan(tangents))
    return np.asarray(np.minimum(gain, _MAX_FLAT_FIELD_GAIN), np.float32)


def compute_effective_gap_ratio(fy: Array, fx: Array, direction: Direction) -> Floats:
    """Return the ratio of the effective to the physical gap, at the frequencies `fy` × `fx`.

    At an angle θ, it is 1 ÷ cos³θ along the plane of incidence and 1 ÷ cos θ across it.
    """
    x, y = direction
    squared_frequency = np.maximum(fx**2 + fy[:, None] ** 2, 1e-12)
    squared_projection = (fx * x + fy[:, None] * y) ** 2 / squared_frequency
    return np.asarray((1 + x * x + y * y) ** 0.5 * (1 + squared_projection), np.float32)
