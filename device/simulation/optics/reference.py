"""The reference camera and its conditions, from which all headline figures come."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from lensfr.arrays import Image
from lensfr.device.imaging.calibration import Calibration
from lensfr.device.imaging.lens_calibration import create_lens_calibration
from lensfr.device.imaging.psf_measurement import PsfMeasurement, measure_psf
from lensfr.device.simulation.optics.camera import SimulatedCamera, build_camera
from lensfr.device.simulation.optics.lens import Lens, LensCamera
from lensfr.device.simulation.optics.mask_file import read_mask
from lensfr.device.simulation.optics.masks import (
    Mask,
    Pinhole,
    ZonePlate,
    ZonePlates,
    make_random_squares,
    make_scattered_zone_plates,
)
from lensfr.device.simulation.optics.scene import Scene
from lensfr.device.simulation.optics.sensor import Sensor
from lensfr.errors import LensfrError

GAP_MM = 3.0
DISTANCES_MM = (350.0, 400.0, 500.0)
LUX = 500.0
_MAX_OFFSET_MM = 30.0

MASKS: dict[str, Callable[[np.random.Generator], Mask]] = {
    # What `lensfr-mask` finds with its defaults.
    "balanced": lambda _: ZonePlates((ZonePlate(0, 0, (575e-6 * GAP_MM) ** 0.5, 11),)),
    # The best plate for dim light, behind which the headline figures and thresholds are measured.
    "designed": lambda _: ZonePlates((ZonePlate(0, 0, (575e-6 * GAP_MM) ** 0.5, 17),)),
    "pinhole": lambda _: Pinhole(diameter=0.075, thickness=0.05),
    "zone-plates": lambda rng: make_scattered_zone_plates(rng, GAP_MM),
    "random": make_random_squares,
    # The lensless paper's 256×256 features, over 2.3 mm.
    "fine-random": lambda rng: make_random_squares(rng, 0.009, 256.5 * 0.009),
}


def build_reference_camera() -> SimulatedCamera:
    return build_named_camera("zone-plates")


def build_named_camera(mask: str) -> SimulatedCamera:
    """Return the camera for `mask`, which is "lens", a key of MASKS or the path of a PNG."""
    if mask.lower() == "lens":
        return LensCamera(Lens(), Sensor())
    if (make_mask := MASKS.get(mask.lower())) is not None:
        return build_camera(make_mask(np.random.default_rng(0)), GAP_MM, Sensor())
    if not Path(mask).is_file():
        names = ", ".join(["lens", *MASKS])
        raise LensfrError(f"{mask} is none of {names}, and no file. Name one of those.")
    return build_camera(*read_mask(Path(mask)))


def calibrate_simulated_camera(
    camera: SimulatedCamera, rng: np.random.Generator
) -> tuple[Calibration, PsfMeasurement | None]:
    """Return the calibration of `camera`, and its measurement unless it has a lens."""
    if isinstance(camera, LensCamera):
        return create_lens_calibration(camera.sensor.format), None
    measurement = measure_psf(camera.capture_point_source(rng))
    return measurement.calibration, measurement


def sample_reference_scene(
    photo: Image, pitch: float, background: Image, rng: np.random.Generator, lux: float = LUX
) -> Scene:
    """Return a scene at a random reference distance and offset, with `lux` on the face."""
    x, y = rng.uniform(-_MAX_OFFSET_MM, _MAX_OFFSET_MM, 2)
    distance = float(rng.choice(DISTANCES_MM))
    return Scene(photo, background, pitch, distance, (x, y), lux, background_lux=0.4 * lux)
