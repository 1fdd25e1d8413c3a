"""The calibration's comparison of sharpness with what the aperture should give."""

import re
from dataclasses import replace

import cv2
import numpy as np
import pytest

from lensfr.calibrate.assessment import assess_calibration
from lensfr.device.camera.decoding import PartialFormat
from lensfr.device.camera.files import read_frame
from lensfr.device.imaging.psf_measurement import measure_psf
from lensfr.device.simulation.optics.camera import build_camera
from lensfr.device.simulation.optics.masks import Pinhole
from lensfr.device.simulation.optics.reference import MASKS
from lensfr.device.simulation.optics.sensor import SENSORS
from testbed.commands import RAW_FORMAT_OPTIONS


def capture_point_source(mask, gap, rng, sensor="imx477"):
    camera = build_camera(mask, gap, SENSORS[sensor])
    return camera.capture_point_source(rng, frames=1, offset=(7, -4))[0]


@pytest.mark.parametrize(("gap", "direction", "error_mm"), [(2, "Widen", 1), (4.5, "Narrow", 1.5)])
def test_calibrate_wrong_gap_is_not_good_and_gives_correction(
    empty_home_cli, save_image, rng, gap, direction, error_mm
):
    path = save_image("a.npy", capture_point_source(MASKS["designed"](rng), gap, rng).pixels)
    output = empty_home_cli.calibrate("--point-source", path, *RAW_FORMAT_OPTIONS).stdout
    assert re.search(r"Verdict: +usable", output)
    correction = re.search(rf"{direction} it by about ([\d.]+) mm", output)
    assert float(correction[1]) == pytest.approx(error_mm, abs=0.2)


@pytest.mark.parametrize(
    ("name", "gap", "sensor"),
    [("designed", 3, "imx477"), ("balanced", 2.9, "imx219"), ("pinhole", 3.3, "imx708")],
)
def test_assessment_right_gap_is_good_and_estimates_gap(rng, name, gap, sensor):
    frame = capture_point_source(MASKS[name](rng), gap, rng, sensor)
    assessment = assess_calibration(measure_psf([frame]))
    assert assessment.advice == []
    assert assessment.sharpness == pytest.approx(assessment.expected_sharpness, abs=3)
    assert float(assessment.gap.split()[1]) == pytest.approx(gap, abs=0.25)


def test_assessment_oversized_pinhole_asks_for_wider_gap(rng):
    frame = capture_point_source(Pinhole(0.125, 0.05), 3, rng)
    assert "too narrow for this pinhole" in assess_calibration(measure_psf([frame])).advice[0]


def test_assessment_broad_source_blames_light_and_not_gap(rng):
    frame = capture_point_source(MASKS["balanced"](rng), 3, rng)
    pixels = frame.pixels.astype(np.float32)
    for site in frame.format.sites:
        site.select_pixels(pixels)[:] = cv2.GaussianBlur(site.select_pixels(pixels), (0, 0), 2.2)
    blurred = np.round(256 + 8 * (pixels - 256)).astype(np.uint16)
    advice = assess_calibration(measure_psf([replace(frame, pixels=blurred)])).setup_advice
    assert len(advice) == 1
    assert "at most 1 mm wide" in advice[0]


def test_assessment_real_cameras_get_no_gap_advice(outside_data):
    paths = sorted((outside_data / "data/real").glob("*/p[so]*"))
    assert len(paths) == 5
    for path in paths:
        assessment = assess_calibration(measure_psf([read_frame(path, PartialFormat())]))
        assert assessment.gap is None, path
        assert not any("gap" in text for text in assessment.advice), path
