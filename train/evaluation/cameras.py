"""Builds the simulated camera that a name, a mask file, a measured PSF or a calibration gives."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import PIL.Image

from lensfr.arrays import Array
from lensfr.device.camera.array_files import is_calibration_file
from lensfr.device.camera.decoding import PartialFormat
from lensfr.device.camera.files import read_frame
from lensfr.device.camera.frame import Frame
from lensfr.device.imaging.calibration import Calibration
from lensfr.device.imaging.deconvolution import Deconvolver
from lensfr.device.imaging.methods import Method
from lensfr.device.imaging.psf_measurement import measure_psf
from lensfr.device.imaging.reconstruction import Reconstruction
from lensfr.device.simulation.optics.camera import SimulatedCamera, build_camera
from lensfr.device.simulation.optics.mask_file import read_mask
from lensfr.device.simulation.optics.reference import GAP_MM, MASKS, build_named_camera
from lensfr.device.simulation.optics.scene import Scene
from lensfr.device.simulation.optics.sensor import SENSORS
from lensfr.errors import CalibrationError, FrameError, LensfrError
from lensfr.train.data.cameras import Rig, build_measured_camera

_GAP_RANGE_MM = (1.0, 8.0)
_MIN_MASK_DPI = 1000  # image editors write at most 600 by default
# Between the mean intensities at the four positions of a 2×2 block.
_MAX_GREY_SITE_RATIO = 1.25


@dataclass(frozen=True)
class CameraSpec:
    name: str  # "lens", "paper", "reference", a mask's name, or a file's path
    gap_mm: float | None = None  # this and `sensor_name` override a file's own values
    sensor_name: str | None = None


class CalibratedCamera(NamedTuple):
    camera: SimulatedCamera
    calibration: Calibration
    true_psf_centre: tuple[float, float]


def build_calibrated_camera(spec: CameraSpec, seed: int) -> CalibratedCamera:
    """Return the lensless camera for `spec`. `seed` determines the noise of its calibration."""
    _validate_overrides(spec)
    name = "zone-plates" if spec.name == "reference" else spec.name
    path = Path(name)
    if name in MASKS:
        if spec.gap_mm or spec.sensor_name:
            raise LensfrError(
                f"The camera {spec.name} has a fixed gap and sensor. For others, design a mask "
                "file with lensfr-mask."
            )
        camera = build_named_camera(name)
    elif not path.is_file():
        names = ", ".join(["reference", *MASKS])
        raise LensfrError(f"{name} is none of {names}, and no file. Name one of those.")
    elif _is_mask_file(path):
        mask, gap_mm, sensor = read_mask(path)
        sensor = SENSORS[spec.sensor_name] if spec.sensor_name else sensor
        camera = build_camera(mask, spec.gap_mm or gap_mm, sensor)
    else:
        calibration = _read_measured_calibration(path)
        sensor = SENSORS[spec.sensor_name or "imx477"]
        camera = build_measured_camera(calibration, spec.gap_mm or GAP_MM, sensor)
        return CalibratedCamera(camera, calibration, calibration.centre)
    calibration = measure_psf(camera.capture_point_source(np.random.default_rng(seed))).calibration
    raw_format = calibration.format
    sensor_centre = (raw_format.width - 1) / 2, (raw_format.height - 1) / 2
    return CalibratedCamera(camera, calibration, sensor_centre)


@cache
def load_rig(spec: CameraSpec, seed: int) -> Rig:
    camera, calibration, true_psf_centre = build_calibrated_camera(spec, seed)
    return Rig(camera, Deconvolver(calibration), true_psf_centre)


def reconstruct_scene(
    rig: Rig, scene: Scene, method: Method, rng: np.random.Generator
) -> Reconstruction:
    """Capture one frame of `scene`, and deconvolve it."""
    if rig.camera.sensor.format.is_bayer:
        return rig.deconvolver(rig.camera.capture_frame(scene, rng), method)
    # The simulator makes raw frames only for a Bayer sensor.
    planes = rig.camera.capture_binned(scene, rig.deconvolver.calibration.binning, rng)
    return rig.deconvolver.reconstruct_planes(planes, method)


def _validate_overrides(spec: CameraSpec) -> None:
    min_gap_mm, max_gap_mm = _GAP_RANGE_MM
    if spec.gap_mm is not None and not min_gap_mm <= spec.gap_mm <= max_gap_mm:
        raise LensfrError(f"The gap is {spec.gap_mm:g} mm. Give {min_gap_mm:g} to {max_gap_mm:g}.")
    if spec.sensor_name is not None and spec.sensor_name not in SENSORS:
        raise LensfrError(f"There is no sensor {spec.sensor_name}. Give {', '.join(SENSORS)}.")


def _is_mask_file(path: Path) -> bool:
    """Return whether `path` is a PNG that is square or has a mask's resolution, unlike a frame."""
    if path.suffix.lower() != ".png":
        return False
    try:
        with PIL.Image.open(path, formats=["PNG"]) as image:
            return image.width == image.height or image.info.get("dpi", (0, 0))[0] >= _MIN_MASK_DPI
    except (OSError, ValueError, PIL.Image.DecompressionBombError):
        return True  # `read_mask` reports the cause


def _read_measured_calibration(path: Path) -> Calibration:
    """Return the calibration in `path`, or that of its point-source frame, without rotation."""
    if is_calibration_file(path):
        calibration = Calibration.read_file(path)
        if calibration.has_lens:
            raise LensfrError(f"{path} is for a lens, and has no measured PSF. Use --camera lens.")
        return replace(calibration, rotate=0)
    try:
        frame = read_frame(path, PartialFormat())
        _check_not_mosaic(frame)
        return measure_psf([frame]).calibration
    except (FrameError, CalibrationError) as error:
        raise LensfrError(f"{path} is not a usable PSF. {error}") from error


def _check_not_mosaic(frame: Frame) -> None:
    """Raise `FrameError` if a grey frame's 2×2 blocks have the imbalance of a Bayer mosaic."""
    if frame.format.layout != "grey":
        return
    rows, columns = (side // 2 for side in frame.pixels.shape)
    signal: Array = frame.pixels[: 2 * rows, : 2 * columns] - np.median(frame.pixels)
    blocks = signal.reshape(rows, 2, columns, 2).swapaxes(1, 2).reshape(-1, 4)
    block_sums = blocks.sum(axis=1)
    bright_blocks = blocks[block_sums > np.quantile(block_sums, 0.99)]
    if not len(bright_blocks):
        return
    # The limit keeps a few sharp foci, which fall on single pixels, from deciding the result.
    means = np.minimum(bright_blocks, np.quantile(bright_blocks, 0.9)).mean(axis=0)
    if means.min() > 0 and means.max() > _MAX_GREY_SITE_RATIO * means.min():
        raise FrameError(
            "It looks like a Bayer mosaic. Run `lensfr-calibrate --point-source` on it with "
            "--bayer, and give the calibration.npz."
        )
