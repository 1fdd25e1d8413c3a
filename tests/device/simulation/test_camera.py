import numpy as np
import pytest

from lensfr.device.camera.binning import bin_frame
from lensfr.device.faces.alignment import transform_points
from lensfr.device.simulation.optics.diffraction import compute_psf, propagate_light
from lensfr.device.simulation.optics.masks import GREEN, Squares, ZonePlate, ZonePlates
from lensfr.device.simulation.optics.scene import Scene
from lensfr.device.simulation.presentations import Head
from testbed.frames import BACKGROUND, MEMBER_LANDMARKS, MEMBER_PHOTO


def test_psf_random_mask_conserves_transmitted_light(rng):
    mask = Squares(rng.random((12, 12)) < 0.5, 0.031)
    area = compute_psf(mask, 3, 0.0031).direct.sum(axis=(1, 2)) * 0.0031**2
    assert area == pytest.approx(mask.is_open.sum() * 0.031**2, rel=0.03)


def test_psf_zone_plate_focuses_design_wavelength():
    psf = compute_psf(ZonePlates((ZonePlate(0, 0, (GREEN * 3) ** 0.5, 5),)), 3, 0.0031)
    red, green, blue = psf.fine.max(axis=(1, 2))
    assert green == pytest.approx(4 * 3**2, rel=0.15)  # three open zones
    assert max(red, blue) < 0.75 * green


def test_capture_white_scene_matches_photometry(camera, rng):
    scene = Scene(np.full((300, 300, 3), 255, np.uint8), BACKGROUND, 2, lux=100, background_lux=0)
    green = camera.capture_frame(scene, rng).pixels[750:770:2, 1005:1025:2].mean() - 256
    open_area = sum(5 * np.pi * plate**2 for plate in [(GREEN * 3) ** 0.5] * 9)
    lux = 0.8 * 100 / np.pi * open_area / 3**2 * 0.86  # the plates lie about 10° off the axis
    assert green == pytest.approx(lux * 2200 * 3.1**2 / 15 * 3839 * 8 / 30_000, rel=0.08)


def test_capture_variance_is_shot_plus_read_noise(camera, rng):
    first, second = (
        camera.capture_frame(Scene(MEMBER_PHOTO, BACKGROUND), rng).pixels - 256.0 for _ in range(2)
    )
    gain = camera.sensor.counts_per_electron
    expected = first.mean() * gain + (3.5**2 + (5 / 8) ** 2) * gain**2
    assert np.var(first - second) / 2 == pytest.approx(expected, rel=0.02)


def test_capture_bright_scene_shortens_exposure(camera, rng):
    pixels = camera.capture_frame(Scene(MEMBER_PHOTO, BACKGROUND, lux=20_000), rng).pixels
    assert (np.percentile(pixels, 99.99) - 256) / 3839 == pytest.approx(0.7, abs=0.04)


def test_capture_binned_same_scene_matches_binned_capture(camera, rng):
    scene = Scene(MEMBER_PHOTO, BACKGROUND, offset=(12, 7))
    binned, second_binned = (bin_frame(camera.capture_frame(scene, rng), 4) for _ in range(2))
    directly_binned = camera.capture_binned(scene, 4, rng)
    assert directly_binned.mean(axis=(1, 2)) == pytest.approx(binned.mean(axis=(1, 2)), rel=0.005)
    assert np.std(directly_binned - binned) == pytest.approx(
        np.std(second_binned - binned), rel=0.06
    )


def test_propagate_oblique_light_matches_wider_gap():
    slope = np.tan(np.radians(20))
    cosine = np.cos(np.radians(20))
    slit = Squares(np.pad(np.ones((1, 21), bool), ((10, 10), (0, 0))), 0.03)  # a horizontal slit
    for direction, gap in (((0, slope), 3 / cosine**3), ((slope, 0), 3 / cosine)):
        oblique, expected, on_axis = (
            propagate_light(slit, distance, 0.002, 768, slopes)[1, :, 384]
            for distance, slopes in ((3, direction), (gap, (0, 0)), (3, (0, 0)))
        )
        assert abs(oblique - expected).max() < 0.3 * abs(on_axis - expected).max()


def test_backdrop_head_outline_occludes_background(camera, rng):
    outline = Head(MEMBER_LANDMARKS).compute_matte(MEMBER_PHOTO)
    scene = Scene(MEMBER_PHOTO, BACKGROUND, background_lux=5000, outline=outline)
    placement = scene.compute_grid_transform(0.004, (200, 150))
    background = scene.render_background((300, 400), placement)[1]
    x, y = transform_points(MEMBER_LANDMARKS[2], placement).astype(int)  # the nose
    corner = transform_points(np.array([8, 8]), placement)
    assert background[y, x] < 0.01 * background[int(corner[1]), int(corner[0])]
