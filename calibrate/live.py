"""Guides a calibration with the device's own camera."""

import time
from typing import NamedTuple, Protocol

import numpy as np

from lensfr.calibrate.assessment import check_centring
from lensfr.device.camera.exposure import compute_next_exposure
from lensfr.device.camera.frame import Exposure, Frame
from lensfr.device.camera.picamera import PiCamera
from lensfr.device.imaging.hot_pixels import find_hot_pixels, repair_hot_pixels
from lensfr.device.imaging.psf_measurement import measure_psf
from lensfr.errors import CalibrationError, CameraError

INITIAL_EXPOSURE = Exposure(0.01)
_MAX_EXPOSURE_SECONDS = 1.0
_MAX_GAIN = 8.0
_FRAME_COUNT = 8
_MAX_CONTROL_DELAY_FRAMES = 30
_MAX_EXPOSURE_ITERATIONS = 14


class Installer(Protocol):
    """The dialogue with the person who holds the point source."""

    def say(self, message: str) -> None: ...

    def wait_for(self, step: str) -> None: ...

    def ask(self, question: str) -> bool: ...


class PointSourceFrames(NamedTuple):
    lit: list[Frame]
    dark: list[Frame]


def capture_interactively(camera: PiCamera, rotate: int, installer: Installer) -> PointSourceFrames:
    installer.wait_for(
        "Darken the room, and switch on one small white light where a visitor's face will be"
    )
    while True:
        exposure = find_exposure(camera)
        installer.say(f"Exposure: {exposure.seconds * 1000:.2f} ms at gain {exposure.gain:.1f}.")
        lit_frames = capture_frames(camera, exposure, _FRAME_COUNT)
        try:
            hint = check_centring(measure_psf(lit_frames, rotate=rotate).calibration)
        except CalibrationError as error:
            hint = str(error)
        if hint:
            installer.say(hint)
        if not hint or not installer.ask("Try again once you have done that?"):
            break
    installer.wait_for("Switch the light off, and change nothing else")
    dark_frames = capture_frames(camera, exposure, _FRAME_COUNT)
    if measure_peak(dark_frames[0]) > 0.5 * measure_peak(lit_frames[0]) > 0.1:
        raise CalibrationError("The dark frames are not dark. Switch the light off when asked.")
    return PointSourceFrames(lit_frames, dark_frames)


def find_exposure(camera: PiCamera) -> Exposure:
    exposure = INITIAL_EXPOSURE
    for _ in range(_MAX_EXPOSURE_ITERATIONS):
        (frame,) = capture_frames(camera, exposure, 1)
        next_exposure = compute_next_exposure(
            exposure, measure_peak(frame), _MAX_EXPOSURE_SECONDS, _MAX_GAIN
        )
        if next_exposure.is_near(exposure):
            break
        exposure = next_exposure
    return exposure


def measure_peak(frame: Frame) -> float:
    """Return the peak as a fraction of white, at full resolution and without hot pixels."""
    raw = frame.format
    intensity = frame.pixels.astype(np.float32) - np.float32(raw.black_level)
    repair_hot_pixels(intensity, find_hot_pixels(intensity, None, raw))
    return float(intensity.max()) / (raw.white_level - raw.black_level)


def capture_frames(camera: PiCamera, exposure: Exposure, count: int) -> list[Frame]:
    """Return `count` consecutive new frames whose metadata confirms `exposure`."""
    camera.set_exposure(exposure)
    frames: list[Frame] = []
    for attempt in range(count + _MAX_CONTROL_DELAY_FRAMES):
        frame = camera.capture_frame(since=time.monotonic() if attempt == 0 else None)
        frames = [*frames, frame] if frame.exposure and frame.exposure.is_near(exposure) else []
        if len(frames) == count:
            return frames
    raise CameraError("The camera does not take the exposure that it is given. Upgrade picamera2.")
