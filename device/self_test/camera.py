"""Checks the sensor's raw format, black level, exposure controls and timestamps."""

import time

import numpy as np

from lensfr.device.camera.exposure import compute_next_exposure, measure_peak_level
from lensfr.device.camera.frame import FRAME_RATE, Exposure, Frame
from lensfr.device.camera.picamera import PiCamera
from lensfr.device.self_test.outcome import REPORT_HINT, SkippedCheckError
from lensfr.errors import CameraError

MAX_EXPOSURE = Exposure(0.06, 2)
_MIN_EXPOSURE_SECONDS = 60e-6
# Two in the sensor and four queued requests, with a margin.
_MAX_CONTROL_DELAY_FRAMES = 10
_MAX_METERING_STEP_COUNT = 10
_FLICKER_PERIOD_SECONDS = 0.01
# Light levels are fractions of the sensor's range.
_MAX_BLACK_LEVEL_ERROR = 0.002
_MIN_USABLE_LEVEL = 0.005
_MAX_LINEARITY_ERROR = 0.15
_TIMESTAMP_FRAME_COUNT = 15
# From the end of a frame's readout to its delivery. The readout time is an upper bound.
_MIN_DELIVERY_SECONDS = -0.02
_MAX_DELIVERY_SECONDS = 0.5
_MAX_PERIOD_ERROR = 0.05


def check_raw_format(camera: PiCamera) -> str:
    """`PiCamera` refuses packed formats and oversized values. This detects undersized ones."""
    frame = camera.capture_frame()
    if np.median(frame.sample_rows()) < frame.format.black_level / 2:
        raise CameraError(
            f"The values are far below the black level of {frame.format}, so their bits are not "
            f"aligned as expected. Upgrade picamera2. {REPORT_HINT}"
        )
    return f"{camera.model}, {frame.format}"


def check_timestamps(camera: PiCamera) -> str:
    """Check that timestamps are on the monotonic clock, and spaced by the stated period."""
    timings = []
    delivery_delays = []
    for _ in range(_TIMESTAMP_FRAME_COUNT):
        timing = camera.capture_frame().timing
        assert timing
        timings.append(timing)
        delivery_delays.append(time.monotonic() - timing.start - timing.seconds - timing.readout)
    # The minima are not affected by dropped or queued frames.
    delay = min(delivery_delays)
    period = float(np.diff([timing.start for timing in timings]).min())
    if not _MIN_DELIVERY_SECONDS < delay < _MAX_DELIVERY_SECONDS:
        raise CameraError(
            f"Frames arrive {delay * 1000:.0f} ms after their stated readout, so the timestamps "
            f"are not on the system's monotonic clock. Upgrade Raspberry Pi OS. {REPORT_HINT}"
        )
    if abs(period / max(1 / FRAME_RATE, timings[0].readout) - 1) > _MAX_PERIOD_ERROR:
        raise CameraError(
            f"Frames come at {1 / period:.1f} a second instead of {FRAME_RATE}. Close other "
            "programs, and check the Pi's supply and cooling with `vcgencmd get_throttled`."
        )
    return f"{1 / period:.1f} frames a second, delivered {delay * 1000:.0f} ms after readout"


def check_black_level(camera: PiCamera) -> str:
    """Extrapolate two exposures to zero, so that the sensor need not be covered."""
    long_frame = meter_exposure(camera)
    assert long_frame.exposure
    short_frame, _ = apply_exposure(
        camera, Exposure(_MIN_EXPOSURE_SECONDS, long_frame.exposure.gain)
    )
    assert short_frame.exposure
    ratio = short_frame.exposure.total / long_frame.exposure.total
    if ratio > 0.1:
        raise SkippedCheckError("There is too much light. Shade the camera.")
    error = (short_frame.measure_mean_level() - ratio * long_frame.measure_mean_level()) / (
        1 - ratio
    )
    raw = long_frame.format
    measured = raw.black_level + error * (raw.white_level - raw.black_level)
    summary = f"{measured:.1f} counts, and the driver states {raw.black_level:g}"
    if abs(error) > _MAX_BLACK_LEVEL_ERROR:
        raise CameraError(
            f"It is {summary}. Remove any tuning file of your own (LIBCAMERA_RPI_TUNING_FILE), and "
            f"calibrate again. {REPORT_HINT}"
        )
    return summary


def check_exposure_control(camera: PiCamera) -> str:
    """Check that the first frame whose metadata states a halved exposure has half the signal."""
    long_frame = meter_exposure(camera)
    assert long_frame.exposure
    if long_frame.measure_mean_level() < _MIN_USABLE_LEVEL:
        raise SkippedCheckError("There is too little light. Light the room, or uncover the camera.")
    short_frame, delay_frames = apply_exposure(
        camera, Exposure(long_frame.exposure.seconds / 2, long_frame.exposure.gain)
    )
    assert short_frame.exposure
    expected = short_frame.exposure.total / long_frame.exposure.total
    measured = short_frame.measure_mean_level() / long_frame.measure_mean_level()
    if abs(measured / expected - 1) > _MAX_LINEARITY_ERROR:
        raise CameraError(
            f"A frame that states {expected:.0%} of the exposure has {measured:.0%} of the signal. "
            f"Repeat the test in steady light. If it fails again: {REPORT_HINT}"
        )
    return f"{expected:.0%} of the exposure gives {measured:.0%}, after {delay_frames} frames"


def meter_exposure(camera: PiCamera) -> Frame:
    """Run automatic exposure until it converges, and return a frame at that exposure."""
    exposure = MAX_EXPOSURE
    for _ in range(_MAX_METERING_STEP_COUNT):
        frame, _ = apply_exposure(camera, exposure)
        previous = exposure
        exposure = compute_next_exposure(
            previous,
            measure_peak_level(frame),
            MAX_EXPOSURE.seconds,
            MAX_EXPOSURE.gain,
            _FLICKER_PERIOD_SECONDS,
        )
        if exposure.is_near(previous):
            return frame
    raise CameraError("Automatic exposure does not converge. Repeat the test in steady light.")


def apply_exposure(camera: PiCamera, exposure: Exposure) -> tuple[Frame, int]:
    """Return the first frame that states `exposure`, and the number of frames before it."""
    camera.set_exposure(exposure)
    for index in range(_MAX_CONTROL_DELAY_FRAMES + 1):
        frame = camera.capture_frame()
        if frame.exposure and frame.exposure.is_near(exposure):
            return frame, index
    raise CameraError(
        f"An exposure of {exposure.seconds * 1000:g} ms at gain {exposure.gain:.1f} was not "
        f"applied within {_MAX_CONTROL_DELAY_FRAMES} frames. Upgrade picamera2. {REPORT_HINT}"
    )
