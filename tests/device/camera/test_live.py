import os
import sys
from contextlib import closing

import numpy as np
import pytest

from lensfr.device.camera.exposure import measure_peak_level
from lensfr.device.camera.frame import Exposure, Frame, RawFormat
from lensfr.device.camera.live import LiveCamera
from lensfr.device.camera.motion import MotionDetector
from lensfr.device.camera.picamera import PiCamera
from lensfr.device.storage.config import CameraSettings
from lensfr.errors import CalibrationError, CameraError, LensfrError

IMX477 = RawFormat(2028, 1520, "BGGR", 12, 256)


@pytest.mark.parametrize("board", [4, 5])
@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("imx477", IMX477),
        ("imx219", RawFormat(1640, 1232, "BGGR", 10, 64)),
        ("imx708_wide", RawFormat(2304, 1296, "BGGR", 10, 64)),
        ("imx296", RawFormat(1456, 1088, "grey", 10, 60)),
        ("ov5647", RawFormat(1296, 972, "GBRG", 10, 16)),
    ],
)
def test_pi_camera_either_board_returns_native_counts(fake_camera, board, model, expected):
    fake_camera.set(board=board, model=model, paced=False)
    with closing(PiCamera(None, Exposure(0.066, 2))) as camera:
        # More frames than the driver has buffers.
        for _ in range(6):
            frame = camera.capture_frame()
    assert frame.format == expected
    assert frame.exposure == Exposure(0.066, 2)
    assert frame.pixels.shape == (expected.height, expected.width)
    light = 500 / (1 << 12 - expected.bit_depth)
    assert np.all(frame.pixels[1:] == expected.black_level + light)


@pytest.mark.parametrize(
    "calibrated_format",
    [
        RawFormat(2028, 1080, "BGGR", 12, 256),
        RawFormat(2028, 1520, "RGGB", 12, 256),
        RawFormat(2028, 1520, "BGGR", 10, 64),
    ],
)
def test_pi_camera_mode_differs_from_calibration_raises(fake_camera, calibrated_format):
    with pytest.raises(CalibrationError, match="lensfr-calibrate"):
        PiCamera(calibrated_format, Exposure(0.01))
    PiCamera(RawFormat(2028, 1520, "BGGR", 16, 4096), Exposure(0.01)).close()


@pytest.mark.parametrize(
    ("light", "seconds", "gain", "level"),
    [(100_000, 0.0035, 1, 0.7), (4000, 0.06, 1.5, 0.7), (100, 0.06, 2, 0.024)],
)
def test_auto_exposure_any_light_raises_time_before_gain(
    fake_camera, save_image, light, seconds, gain, level
):
    fake_camera.set(
        scene=save_image("a.npy", np.full((1520, 2028), 256 + light, np.float32)), paced=False
    )
    with LiveCamera(IMX477, CameraSettings()) as camera:
        levels = [measure_peak_level(camera.capture_frame()) for _ in range(32)]
    assert levels[-8:] == pytest.approx([level] * 8, rel=0.17)
    assert camera.exposure.seconds == pytest.approx(seconds, rel=0.17)
    assert camera.exposure.gain == pytest.approx(gain, rel=0.17)


@pytest.mark.parametrize(
    ("fault", "message"), [("hang", "in time"), ("absent", "No such"), ("repeat", "repeats")]
)
def test_live_camera_after_failure_reopens(fake_camera, fault, message):
    with LiveCamera(IMX477, CameraSettings()) as camera:
        camera.capture_frame()
        fake_camera.set(fault=fault)
        with pytest.raises(CameraError, match=message):
            camera.capture_frame()
        fake_camera.set(fault=None)
        assert camera.capture_frame().format == IMX477


@pytest.mark.parametrize(
    ("light", "hertz", "expected_exposures"),
    [(100, 50, [0.04, 0.06]), (100, 60, [5 / 120, 7 / 120]), (13_000, 50, [0.02, 0.02])],
)
def test_live_camera_fast_mode_shortens_frame_period_until_it_ends(
    fake_camera, save_image, light, hertz, expected_exposures
):
    fake_camera.set(
        scene=save_image("a.npy", np.full((1520, 2028), 256 + light, np.float32)), paced=False
    )
    with LiveCamera(IMX477, CameraSettings(mains_hz=hertz)) as camera:
        timings = [
            [camera.capture_frame(fast=fast) for _ in range(16)][-1].timing
            for fast in (True, False)
        ]
    assert [timing.seconds for timing in timings] == pytest.approx(expected_exposures, rel=0.01)
    expected_periods = [max(1 / 25, expected_exposures[0]), 1 / 15]
    assert [timing.period for timing in timings] == pytest.approx(expected_periods, rel=0.01)


@pytest.mark.parametrize(("hertz", "half_periods"), [(50, 2), (60, 3)])
def test_auto_exposure_mains_frequency_gives_whole_flicker_periods(
    fake_camera, save_image, hertz, half_periods
):
    fake_camera.set(
        scene=save_image("a.npy", np.full((1520, 2028), 13_000, np.float32)), paced=False
    )
    with LiveCamera(IMX477, CameraSettings(mains_hz=hertz)) as camera:
        frame = [camera.capture_frame() for _ in range(32)][-1]
    assert frame.exposure.seconds * 2 * hertz == pytest.approx(half_periods, abs=0.01)
    assert measure_peak_level(frame) == pytest.approx(0.7, rel=0.17)


@pytest.mark.parametrize(("fault", "message"), [("absent", "none is connected"), ("busy", "other")])
def test_pi_camera_open_failure_leaks_no_descriptors(fake_camera, fault, message):
    fake_camera.set(fault=fault)
    descriptor_count = len(os.listdir("/proc/self/fd"))  # noqa: PTH208
    for _ in range(50):
        with pytest.raises(CameraError, match=message):
            PiCamera(IMX477, Exposure(0.01))
    assert len(os.listdir("/proc/self/fd")) <= descriptor_count  # noqa: PTH208


def test_pi_camera_incompatible_numpy_raises_with_hint(tmp_path, monkeypatch):
    (tmp_path / "picamera2.py").write_text("raise ValueError('numpy.dtype size changed')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "picamera2", raising=False)
    with pytest.raises(LensfrError, match=r"dtype size changed.*install\.sh"):
        PiCamera(IMX477, Exposure(0.01))


def test_fake_camera_illuminator_switch_follows_rolling_shutter(fake_camera, pins, save_image):
    fake_camera.set(lit={23: save_image("lit.npy", np.full((1520, 2028), 1256, np.uint16))})
    with closing(PiCamera(IMX477, Exposure(0.033, 4))) as camera:
        timing = camera.capture_frame().timing
        switch_time = timing.start + 8 * timing.period + 0.033
        pins.set_level(23, 1, at=switch_time)
        frames = [camera.capture_frame() for _ in range(10)]
    for frame in frames:
        row_end_times = (
            frame.timing.start + 0.033 + frame.timing.readout * np.arange(1, 1520) / 1520
        )
        expected = 256 + 1000 * np.clip((row_end_times - switch_time) / 0.033, 0, 1)
        assert frame.pixels[1:, 0] == pytest.approx(expected, abs=1.5)


def test_motion_detector_noise_is_ignored_and_visitor_is_detected(frames, rng):
    empty_scene = np.load(frames.nobody)
    motion_detector = MotionDetector()
    assert motion_detector.should_process_frame(Frame(empty_scene, IMX477), 100)
    noisy = (empty_scene + rng.normal(0, 25, empty_scene.shape)).round().astype(np.uint16)
    assert not motion_detector.should_process_frame(Frame(noisy, IMX477), 102)
    assert motion_detector.should_process_frame(Frame(np.load(frames.member), IMX477), 102.1)


@pytest.mark.parametrize(
    ("model", "calibrated_format", "expected_seconds"),
    [
        ("imx477", IMX477, 0.025),
        ("imx477", RawFormat(4056, 3040, "BGGR", 12, 256), 0.085),
        ("imx296", None, 0),
    ],
)
def test_pi_camera_readout_time_follows_mode(
    fake_camera, model, calibrated_format, expected_seconds
):
    fake_camera.set(model=model, paced=False)
    with closing(PiCamera(calibrated_format, Exposure(0.01))) as camera:
        assert camera.capture_frame().timing.readout == pytest.approx(expected_seconds, abs=0.001)
