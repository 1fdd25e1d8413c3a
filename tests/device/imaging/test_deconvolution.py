from dataclasses import replace

import cv2
import numpy as np
import pytest

from lensfr.device.camera.frame import RawFormat
from lensfr.device.imaging.boundary_padding import _RowPredictor
from lensfr.device.imaging.deconvolution import Deconvolver
from lensfr.device.imaging.hot_pixels import repair_hot_pixels
from lensfr.device.imaging.psf_measurement import measure_psf
from lensfr.device.simulation.optics.camera import SimulatedCamera
from lensfr.device.simulation.optics.diffraction import compute_psf
from lensfr.device.simulation.optics.masks import make_scattered_zone_plates
from lensfr.device.simulation.optics.reference import build_named_camera
from lensfr.device.simulation.optics.scene import Scene
from lensfr.device.simulation.optics.sensor import Sensor
from testbed.frames import BACKGROUND, MEMBER_PHOTO, compute_correlation


def extract_photo_region(reconstruction, camera, scene, calibration, origin=None):
    """Return the region of `reconstruction` that shows the scene's photo, in photo pixels."""
    raw = calibration.format
    origin = origin or ((raw.width - 1) / 2, (raw.height - 1) / 2)
    placement = camera.compute_photo_transform(scene, calibration.binning)
    placement[:, 2] += np.subtract(calibration.centre, origin) / calibration.binning
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(
        reconstruction.render_image(), placement, scene.photo.shape[1::-1], flags=flags
    )


@pytest.fixture(scope="module")
def calibration(camera):
    return measure_psf(camera.capture_point_source(np.random.default_rng(0))).calibration


def test_deconvolver_wiener_recovers_scene_and_conjugate_does_not(camera, calibration, rng):
    scene = Scene(MEMBER_PHOTO, BACKGROUND, offset=(20, -10))
    deconvolver = Deconvolver(calibration)
    frame = camera.capture_frame(scene, rng)
    wiener, conjugate = (
        extract_photo_region(deconvolver(frame, method), camera, scene, calibration)
        for method in ("wiener", "conjugate")
    )
    # Noise and vignetting account for the remaining difference.
    assert compute_correlation(wiener, MEMBER_PHOTO) > 0.85
    assert 0.1 < compute_correlation(conjugate, MEMBER_PHOTO) < 0.7
    balance = wiener.mean(axis=(0, 1)) / MEMBER_PHOTO.mean(axis=(0, 1))
    assert balance / balance[1] == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize(
    ("raw", "pitch", "binning"),
    [
        (RawFormat(1296, 972, "GBRG", 10, 16), 0.0028, 2),
        (RawFormat(2304, 1296, "RGGB", 10, 64), 0.0028, 4),
        (RawFormat(1640, 1232, "GRBG", 16, 4096), 0.00224, 4),
    ],
)
def test_deconvolver_other_sensors_need_no_configuration(rng, raw, pitch, binning):
    psf = compute_psf(make_scattered_zone_plates(rng, 2.5), 2.5, pitch)
    camera = SimulatedCamera(psf, 2.5, Sensor(raw, pitch))
    scene = Scene(MEMBER_PHOTO, BACKGROUND, 1.2)
    calibration = measure_psf(camera.capture_point_source(rng)).calibration
    reconstruction = Deconvolver(calibration)(camera.capture_frame(scene, rng))
    assert calibration.binning == binning
    assert (
        compute_correlation(
            extract_photo_region(reconstruction, camera, scene, calibration), MEMBER_PHOTO
        )
        > 0.88
    )


def test_calibration_off_axis_source_does_not_shift_image(camera, calibration, rng):
    off_axis_calibration = measure_psf(
        camera.capture_point_source(rng, offset=(150, -90))
    ).calibration
    frame = camera.capture_frame(Scene(MEMBER_PHOTO, BACKGROUND), rng)
    assert (
        compute_correlation(
            Deconvolver(off_axis_calibration)(frame).render_image(),
            Deconvolver(calibration)(frame).render_image(),
        )
        > 0.95
    )


def test_cutoff_frequency_less_light_is_lower(camera, calibration, rng):
    scenes = (
        Scene(MEMBER_PHOTO, BACKGROUND, lux=lux, background_lux=lux / 3) for lux in (30, 150, 600)
    )
    cutoffs = [
        Deconvolver(calibration)(camera.capture_frame(scene, rng)).cutoff_frequency
        for scene in scenes
    ]
    assert cutoffs[0] * 1.3 < cutoffs[1] < cutoffs[2] / 1.2


@pytest.fixture(scope="module")
def random_mask():
    camera = build_named_camera("random")
    return camera, measure_psf(camera.capture_point_source(np.random.default_rng(0))).calibration


def test_iterative_method_random_mask_recovers_more_detail(random_mask, rng):
    camera, calibration = random_mask
    scene = Scene(MEMBER_PHOTO, BACKGROUND)
    frame = camera.capture_frame(scene, rng)
    deconvolver = Deconvolver(calibration)
    extracted = (
        extract_photo_region(deconvolver(frame, method), camera, scene, calibration)
        for method in ("wiener", "iterative")
    )
    expected_detail, *details = (
        image.astype(float) - cv2.blur(image, (21, 21)) for image in (MEMBER_PHOTO, *extracted)
    )
    wiener, iterative = (compute_correlation(detail, expected_detail) for detail in details)
    assert iterative > wiener + 0.03


def test_boundary_padding_bright_surround_reduces_error(random_mask, rng, monkeypatch):
    camera, calibration = random_mask
    bright_surround = cv2.copyMakeBorder(
        MEMBER_PHOTO, *[30] * 4, cv2.BORDER_CONSTANT, value=[255] * 3
    )
    scene = Scene(bright_surround, BACKGROUND, distance=350, offset=(0, 30))
    frame = camera.capture_frame(scene, rng)

    def measure_face_similarity():
        extracted = extract_photo_region(
            Deconvolver(calibration)(frame), camera, scene, calibration
        )
        return compute_correlation(
            *(cv2.blur(image, (5, 5))[70:220, 90:230] for image in (extracted, bright_surround))
        )

    predicted = measure_face_similarity()
    monkeypatch.setattr(_RowPredictor, "predict_padding", lambda *_: None)
    assert 1 - predicted < 0.9 * (1 - measure_face_similarity())


@pytest.mark.parametrize("method", ["wiener", "iterative"])
@pytest.mark.parametrize("level", [0, 256, 4095])
def test_deconvolver_blank_frame_gives_finite_values(camera, calibration, rng, level, method):
    frame = camera.capture_frame(Scene(MEMBER_PHOTO, BACKGROUND), rng)
    reconstruction = Deconvolver(calibration)(
        replace(frame, pixels=np.full_like(frame.pixels, level)), method
    )
    assert np.isfinite(reconstruction.luminance).all()
    assert np.isfinite(reconstruction.chrominance).all()


def test_deconvolver_hot_pixels_are_repaired_without_modifying_frame(camera, calibration, rng):
    frame = camera.capture_frame(Scene(MEMBER_PHOTO, BACKGROUND), rng)
    hot_positions = np.array([[700, 1000], [701, 1000], [801, 1001], [0, 0], [1519, 2027]])
    frame.pixels[tuple(hot_positions.T)] = 4095
    repaired = replace(frame, pixels=repair_hot_pixels(frame.pixels.copy(), hot_positions))
    frame.pixels.flags.writeable = False
    reconstruction = Deconvolver(replace(calibration, hot_pixels=hot_positions))(frame)
    expected = Deconvolver(replace(calibration, hot_pixels=hot_positions[:0]))(repaired)
    assert np.array_equal(reconstruction.luminance, expected.luminance)
