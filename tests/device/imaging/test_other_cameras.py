"""Cameras that differ from the reference: masks as large as the sensor, and sensor shading."""

import cv2
import numpy as np
import pytest

import lensfr
from testbed.frames import MEMBER_PHOTO, compute_correlation

HEIGHT, WIDTH = 240, 320
YS, XS = np.mgrid[-HEIGHT:HEIGHT, -WIDTH:WIDTH] + 0.5
SENSOR = np.s_[HEIGHT // 2 : -HEIGHT // 2, WIDTH // 2 : -WIDTH // 2]
PORTRAIT = cv2.resize((MEMBER_PHOTO / 255) ** 2.2, (96, 96), interpolation=cv2.INTER_AREA)


def make_radial_mask(rng):
    return (rng.random(90) < 0.45)[((np.arctan2(YS, XS) / np.pi + 1) * 45).astype(int)]


def make_random_mask(rng, side=4):
    return np.kron(rng.random((2 * HEIGHT // side, 2 * WIDTH // side)) < 0.4, np.ones((side, side)))


def make_compact_mask(rng):
    return make_random_mask(rng) * (np.hypot(YS, XS) < 40)


def make_band_pass_mask(rng):
    """Return a pattern with almost no low-frequency contrast, like a phase mask's PSF."""
    noise = rng.normal(size=YS.shape)
    waves = cv2.GaussianBlur(noise, (0, 0), 1) - cv2.GaussianBlur(noise, (0, 0), 1.5)
    return (waves > 0) * np.clip((100 - np.hypot(YS, XS)) / 30, 0, 1)


class FakeCamera:
    """A 12-bit colour sensor, centred in a PSF that may be larger than it."""

    def __init__(self, door, make_mask, rng):
        self.door = door
        self.rng = rng
        self.pattern = cv2.GaussianBlur(make_mask(rng).astype(float), (0, 0), 0.7)
        door.calibrate(
            [self.digitise_intensity(np.dstack([self.pattern[SENSOR]] * 3))], bit_depth=12
        )

    def digitise_intensity(self, intensity):
        counts = intensity * (3500 / intensity.max()) + self.rng.normal(0, 1.5, intensity.shape)
        return counts.clip(0).round().astype(np.uint16)

    def capture_frame(self, scene, shading=1.0):
        planes = (cv2.filter2D(self.pattern, -1, plane[::-1, ::-1]) for plane in cv2.split(scene))
        return self.digitise_intensity(np.dstack([plane[SENSOR] for plane in planes]) * shading)


@pytest.fixture
def make_camera(tmp_path, rng):
    with lensfr.Installation(tmp_path / "home") as door:
        yield lambda make_mask: FakeCamera(door, make_mask, rng)


def split_portrait(image):
    """Return the region that shows the portrait, and the background, which should be dark."""
    correlations = cv2.matchTemplate(image, PORTRAIT.astype(np.float32), cv2.TM_CCOEFF_NORMED)
    left, top = cv2.minMaxLoc(correlations)[3]
    inside = np.zeros(image.shape[:2], bool)
    inside[top : top + 96, left : left + 96] = True
    return image[inside].reshape(PORTRAIT.shape), image[~inside]


def get_chrominance(intensity):
    return intensity - intensity.mean(axis=-1, keepdims=True)


@pytest.mark.parametrize("make_mask", [make_radial_mask, make_random_mask])
def test_iterative_method_truncated_psf_reduces_artefacts(make_camera, make_mask):
    camera = make_camera(make_mask)
    frame = camera.capture_frame(PORTRAIT)
    (wiener, wiener_background), (portrait, background) = (
        split_portrait(camera.door.reconstruct(frame, method=method))
        for method in ("wiener", "iterative")
    )
    assert 1 - compute_correlation(portrait, PORTRAIT) < 0.7 * (
        1 - compute_correlation(wiener, PORTRAIT)
    )
    assert background.std() / portrait.std() < 0.5 * wiener_background.std() / wiener.std()
    assert compute_correlation(get_chrominance(portrait), get_chrominance(PORTRAIT)) > 0.8


@pytest.mark.parametrize("binning", [1, 2, 5])
def test_reconstruct_either_method_preserves_intensity(make_camera, binning):
    camera = make_camera(make_compact_mask)
    frame = camera.capture_frame(PORTRAIT)
    wiener, iterative = (
        camera.door.reconstruct(frame, method=method, binning=binning)
        for method in ("wiener", "iterative")
    )
    assert (iterative.dtype, iterative.shape) == (np.float32, wiener.shape)
    assert iterative.mean(axis=(0, 1)) == pytest.approx(frame.mean(axis=(0, 1)), rel=0.1)
    assert compute_correlation(iterative, wiener) > 0.97


def test_reconstruct_colour_shading_keeps_dark_regions_grey(make_camera):
    camera = make_camera(make_band_pass_mask)
    shading = 1 + 0.02 * np.dstack([np.sin(XS / 25), 0 * XS, np.cos(YS / 20)])[SENSOR]
    frame = camera.capture_frame(PORTRAIT, shading)
    portrait, background = split_portrait(camera.door.reconstruct(frame))
    assert get_chrominance(background).std() < 0.033 * portrait.mean()


@pytest.mark.parametrize("method", ["wiener", "iterative"])
@pytest.mark.parametrize("colour", [(1, 0, 0), (0, 1, 0), (0, 0, 1)])
def test_reconstruct_image_saturated_colour_is_not_clipped(make_camera, colour, method):
    camera = make_camera(make_compact_mask)
    frame = camera.capture_frame(PORTRAIT[..., 1:2] * colour)
    image = camera.door.reconstruct_image(frame, method=method)[..., np.argmax(colour)]
    assert image.max() > 230
    assert np.count_nonzero(image == 255) < 0.02 * PORTRAIT[..., 0].size
