"""The simulated cameras for training: random designs, a given mask, or a calibrated device."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from lensfr.arrays import Array, Floats
from lensfr.device.imaging.calibration import Calibration
from lensfr.device.imaging.deconvolution import Deconvolver
from lensfr.device.imaging.off_axis import ON_AXIS, Direction
from lensfr.device.imaging.psf import compute_source_colour
from lensfr.device.imaging.psf_measurement import measure_psf
from lensfr.device.simulation.optics import masks, reference
from lensfr.device.simulation.optics.camera import SimulatedCamera
from lensfr.device.simulation.optics.diffraction import Psf, compute_psf
from lensfr.device.simulation.optics.mask_file import read_mask
from lensfr.device.simulation.optics.scene import Scene
from lensfr.device.simulation.optics.sensor import Sensor

# A real mask's open area, which varies far less than illuminance does.
_ASSUMED_OPEN_AREA_MM2 = 0.5
# Successive cameras take these types of mask in turn.
_MASK_TYPES = (
    *("scattered", "single", "squares", "single", "spokes", "scattered"),
    *("single", "single", "squares", "spokes", "scattered", "single"),
)


@dataclass(frozen=True)
class Rig:
    """A simulated camera and its calibration."""

    camera: SimulatedCamera
    deconvolver: Deconvolver
    true_psf_centre: tuple[float, float]  # a calibration with this centre would cause no shift
    # A camera has one off-axis direction, because each direction needs a PSF of its own.
    off_axis_direction: Direction = ON_AXIS

    def compute_photo_transform(self, scene: Scene) -> Array:
        """Return the affine map from the photo of `scene` to its reconstruction."""
        calibration = self.deconvolver.calibration
        matrix = self.camera.compute_photo_transform(scene, calibration.binning)
        matrix[:, 2] += np.subtract(calibration.centre, self.true_psf_centre) / calibration.binning
        return matrix


def create_random_rig(seed: int, camera_index: int) -> Rig:
    """Return a camera with a random mask, gap, sensor and calibration error."""
    rng = np.random.default_rng([seed, camera_index, 1])
    gap_mm = rng.uniform(2.5, 3.6)
    sensor = Sensor(gain=int(rng.choice([4, 8, 8])), read_noise=rng.uniform(2.5, 5))
    psf = compute_psf(_sample_mask(camera_index, gap_mm, rng), gap_mm, sensor.pitch)
    return _calibrate_rig(psf, gap_mm, sensor, camera_index, rng)


def create_mask_rig(mask_path: Path, seed: int, camera_index: int) -> Rig:
    """Return a camera behind the mask in `mask_path`, with a gap error of up to 0.2 mm."""
    rng = np.random.default_rng([seed, camera_index, 1])
    mask, gap_mm, sensor = read_mask(mask_path)
    gap_mm += rng.uniform(-0.2, 0.2)
    psf = compute_psf(mask, gap_mm, sensor.pitch)
    return _calibrate_rig(psf, gap_mm, sensor, camera_index, rng)


def create_device_rig(calibration: Calibration) -> Rig:
    """Return a camera with a real device's PSF, and the reference noise and field of view."""
    camera = build_measured_camera(calibration, reference.GAP_MM, Sensor())
    return Rig(camera, Deconvolver(replace(calibration, rotate=0)), calibration.centre)


def build_measured_camera(
    calibration: Calibration, gap_mm: float, sensor: Sensor
) -> SimulatedCamera:
    """Return a camera with the PSF of `calibration`, whose frame spans the width of `sensor`."""
    raw_format = calibration.format
    width, height = raw_format.width, raw_format.height
    layout = raw_format.layout if raw_format.is_bayer else "colour"
    scale = sensor.format.width / max(width, height)
    # A unit of area collects as much light as on `sensor`, in the point source's proportions.
    mean_sensitivity = np.mean([sensor.sensitivity[site.plane] for site in sensor.format.sites])
    area_fractions = np.array([0.25, 0.5, 0.25] if raw_format.is_bayer else [1, 1, 1])
    colour = np.broadcast_to(compute_source_colour(calibration.psf, raw_format), 3)
    red, green, blue = (mean_sensitivity * colour / colour.sum() / area_fractions).tolist()
    sensor = replace(
        sensor,
        format=replace(sensor.format, width=width, height=height, layout=layout),
        pitch=sensor.pitch * scale,
        sensitivity=(red, green, blue),
        full_well=sensor.full_well * scale**2,
    )
    psf = _extract_centred_psf(calibration)
    psf *= _ASSUMED_OPEN_AREA_MM2 / sensor.pitch**2 / psf.sum(axis=(1, 2), keepdims=True)
    return SimulatedCamera(Psf(psf, psf, psf), gap_mm, sensor)


def _calibrate_rig(
    psf: Psf, gap_mm: float, sensor: Sensor, camera_index: int, rng: np.random.Generator
) -> Rig:
    """Calibrate a camera from a few noisy frames of a randomly positioned point source."""
    camera = SimulatedCamera(psf, gap_mm, sensor, serial=int(rng.integers(1, 1 << 31)))
    distance_mm = rng.uniform(320, 560)
    offset_mm = rng.uniform(-30, 30, 2)
    frame_count = int(rng.integers(1, 6))
    frames = camera.capture_point_source(
        rng, frame_count, distance_mm, (offset_mm[0], offset_mm[1])
    )
    sensor_centre = (np.array([sensor.format.width, sensor.format.height]) - 1) / 2
    x, y = sensor_centre + offset_mm * gap_mm / distance_mm / sensor.pitch
    # Only calibration needs the oversampled PSF, which is most of a camera's memory.
    camera = SimulatedCamera(replace(psf, fine=psf.direct), gap_mm, sensor, serial=camera_index + 1)
    direction = rng.normal(0, 0.08), rng.choice([-1, 1]) * rng.uniform(0.2, 0.44)
    return Rig(camera, Deconvolver(measure_psf(frames).calibration), (x, y), direction)


def _sample_mask(camera_index: int, gap_mm: float, rng: np.random.Generator) -> masks.Mask:
    mask_type = _MASK_TYPES[camera_index % len(_MASK_TYPES)]
    if mask_type == "single":
        radius = (rng.uniform(520e-6, 610e-6) * gap_mm) ** 0.5
        zone_count = 2 * int(rng.integers(4, 12)) + 1
        return masks.ZonePlates((masks.ZonePlate(0, 0, radius, zone_count),))
    if mask_type == "scattered":
        plate_count = int(rng.integers(5, 13))
        zone_count = int(rng.choice([7, 9, 9, 11, 13]))
        focal_length = gap_mm + rng.uniform(-0.15, 0.15)
        packed_radius = (plate_count * zone_count * masks.GREEN * focal_length / 1.5) ** 0.5
        spread = rng.uniform(1.9, 2.4) * 2 * packed_radius
        return masks.make_scattered_zone_plates(rng, focal_length, plate_count, zone_count, spread)
    if mask_type == "squares":
        feature_mm = rng.uniform(0.025, 0.045)
        side_mm = rng.uniform(1.0, 2.2)
        return masks.make_random_squares(rng, feature_mm, side_mm, rng.uniform(0.2, 0.5))
    is_open = rng.random(rng.integers(40, 120)) < 0.45
    return masks.Spokes(is_open, rng.uniform(0.7, 1.6))


def _extract_centred_psf(calibration: Calibration) -> Floats:
    """Return the PSF as three square RGB planes about its centre."""
    raw_format = calibration.format
    rows, columns = np.nonzero(calibration.psf)[:2]
    x, y = calibration.centre
    size = 2 * int(max(abs(columns - x).max(), abs(rows - y).max())) + 2
    shift = np.array([[1, 0, (size - 1) / 2 - x], [0, 1, (size - 1) / 2 - y]])
    planes = np.zeros((raw_format.plane_count, raw_format.height, raw_format.width), np.float32)
    for site in raw_format.sites:
        # The zeros between one colour's pixels add only frequencies that are too high to simulate.
        pixels = site.select_pixels(calibration.psf)
        planes[site.plane, site.row :: site.step, site.column :: site.step] = pixels
    squares = [cv2.warpAffine(plane, shift, (size, size)) for plane in planes]
    return np.stack(squares * (3 // raw_format.plane_count))
