"""What an installer can do and see before any calibration has succeeded."""

import numpy as np
import pytest

from lensfr import Installation
from lensfr.device.camera.decoding import PartialFormat
from lensfr.device.camera.files import read_frame
from lensfr.device.camera.frame import RawFormat
from lensfr.errors import CalibrationError, FrameError
from testbed.frames import read_png


def test_calibrate_refused_frame_is_drawn_until_next_attempt(tmp_path):
    installation = Installation(tmp_path)
    drawing = tmp_path / "calibration-refused.png"
    with pytest.raises(CalibrationError, match=drawing.name):
        installation.calibrate(np.full((128, 128), 255, np.uint8))
    assert read_png(drawing).std() > 10
    pattern = np.zeros((128, 128), np.uint8)
    pattern[44:84, 44:84] = 180 * np.random.default_rng(0).integers(0, 2, (40, 40))
    installation.calibrate(pattern)
    assert not drawing.exists()


def test_record_without_calibration_saves_raw_frames(
    empty_home_cli, fake_camera, spawn_lensfr, tmp_path
):
    fake_camera.set(model="imx296", board=5, paced=False)
    recorder = spawn_lensfr(empty_home_cli.home, "record", tmp_path / "frames", "--frames", 2)
    status, errors = recorder.finish()
    assert status == 0, errors
    assert "1456×1088 grey, 10-bit" in errors
    recorded = [np.load(path) for path in (tmp_path / "frames").iterdir()]
    assert [pixels.shape for pixels in recorded] == [(1088, 1456)] * 2
    assert 60 < recorded[0].mean() < 1024


def test_read_frame_monochrome_dng_is_grey_and_refuses_bayer_order(outside_data):
    path = outside_data / "data/faults/mono-point.dng"
    assert read_frame(path, PartialFormat()).format == RawFormat(1014, 760, "grey", 12, 256)
    with pytest.raises(FrameError, match="monochrome sensor"):
        read_frame(path, PartialFormat("RGGB"))
