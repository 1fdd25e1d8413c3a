"""Setting up a camera without a point source: the live view, and the calibration of a lens."""

import time
from collections.abc import Generator
from contextlib import closing

from lensfr.api.calibration import resolve_rotation
from lensfr.api.context import Context
from lensfr.api.results import CalibrationResult
from lensfr.calibrate import live, report
from lensfr.calibrate.assessment import check_sensor_mode
from lensfr.calibrate.summary import Summary
from lensfr.calibrate.view import CameraView, generate_views, measure_scene_sharpness
from lensfr.device.audit.event import Event, EventType
from lensfr.device.camera.frame import Frame
from lensfr.device.camera.picamera import PiCamera
from lensfr.device.faces.detection import Detector
from lensfr.device.imaging.lens_calibration import create_lens_calibration
from lensfr.device.inference.registry import ModelRegistry
from lensfr.device.storage.home import Home
from lensfr.device.storage.locks import acquire_instance_lock, acquire_live_view_lock
from lensfr.errors import CameraError, LensfrError

# The time that a running daemon may take to close the camera.
_CAMERA_RELEASE_TIMEOUT_SECONDS = 8.0
_RETRY_INTERVAL_SECONDS = 0.25
_MIN_LENS_SHARPNESS_DB = -12.0


def watch_camera(home: Home, rotate: int | None) -> Generator[CameraView]:
    if home.is_simulated:
        raise LensfrError("The live view needs a real camera, and this door is simulated.")
    detector = Detector(ModelRegistry(home.models).load_network("detector"))
    rotation = resolve_rotation(home, rotate)
    with acquire_live_view_lock(home), closing(_open_released_camera()) as camera:
        yield from generate_views(camera, detector, rotation)


def calibrate_lens(context: Context, frame: Frame | None, rotate: int | None) -> CalibrationResult:
    """Store a lens's calibration for the format of `frame`, or else of the device's camera."""
    home = context.home
    rotation = resolve_rotation(home, rotate)
    frame = frame or _capture_scene(home)
    calibration = create_lens_calibration(frame.format, rotation)
    sharpness = measure_scene_sharpness(frame)
    advice = list(filter(None, [check_sensor_mode(calibration)]))
    if sharpness < _MIN_LENS_SHARPNESS_DB:
        advice.append(
            "The frame showed little fine detail. Light the room, focus the lens with "
            "`lensfr-calibrate --live`, and calibrate again. A pinhole or a mask needs "
            "`lensfr-calibrate --point-source`."
        )
    metrics = {
        "Aperture": "a lens",
        "Frames": str(frame.format),
        "Sharpness": f"{sharpness:.1f} dB, of the scene",
    }
    summary = Summary("usable" if advice else "good", advice, metrics)
    calibration.write_file(home.calibration)
    report.draw_summary(summary, home.calibration_report)
    context.reload_and_record(Event(EventType.CALIBRATED, reason=summary.verdict))
    return CalibrationResult(*summary, home.calibration_report)


def _capture_scene(home: Home) -> Frame:
    with acquire_instance_lock(home), closing(PiCamera(None, live.INITIAL_EXPOSURE)) as camera:
        return live.capture_frames(camera, live.find_exposure(camera), 1)[0]


def _open_released_camera() -> PiCamera:
    deadline = time.monotonic() + _CAMERA_RELEASE_TIMEOUT_SECONDS
    while True:
        try:
            return PiCamera(None, live.INITIAL_EXPOSURE)
        except CameraError:
            if time.monotonic() > deadline:
                raise
        time.sleep(_RETRY_INTERVAL_SECONDS)
