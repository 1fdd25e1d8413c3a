import cv2
import numpy as np
import pytest

from lensfr.device.faces.alignment import REFERENCE_LANDMARKS, estimate_alignment, transform_points
from lensfr.device.faces.detection import Detection
from lensfr.device.faces.localisation import generate_previews, locate_face
from lensfr.device.imaging.deconvolution import Deconvolver
from lensfr.device.imaging.psf_measurement import measure_psf
from lensfr.device.inference.registry import PACKAGE_MODEL_DIRECTORY, ModelRegistry
from lensfr.device.simulation.optics.reference import build_reference_camera
from lensfr.device.simulation.optics.scene import Scene
from testbed.frames import BACKGROUND, DETECTOR, MEMBER_LANDMARKS, MEMBER_PHOTO

ALIGNER = ModelRegistry(PACKAGE_MODEL_DIRECTORY).load_network("aligner")


@pytest.fixture(scope="module")
def capture_scene():
    camera = build_reference_camera()
    rng = np.random.default_rng(0)
    deconvolver = Deconvolver(measure_psf(camera.capture_point_source(rng)).calibration)
    binning = deconvolver.calibration.binning
    raw_format = camera.sensor.format
    # The reconstruction's origin is the PSF's centroid, which is offset from the sensor's centre.
    shift = (
        deconvolver.calibration.centre - np.array([raw_format.width, raw_format.height]) / 2
    ) / binning

    def reconstruct_with_landmarks(photo, **scene_options):
        scene = Scene(photo, BACKGROUND, **scene_options)
        reconstruction = deconvolver.reconstruct_planes(camera.capture_binned(scene, binning, rng))
        return reconstruction, transform_points(
            MEMBER_LANDMARKS, camera.compute_photo_transform(scene, binning)
        ) + shift

    return reconstruct_with_landmarks


class FakeDetector:
    """Reports one face at the given landmarks, with a confidence of 1."""

    def __init__(self, reconstruction, landmarks):
        self.reconstruction = reconstruction
        self.landmarks = landmarks

    def detect_faces(self, preview):
        to_reconstruction = self.reconstruction.render_preview(max(preview.shape))[1]
        return [
            Detection(
                transform_points(self.landmarks, cv2.invertAffineTransform(to_reconstruction)), 1.0
            )
        ]


def locate_landmarks(reconstruction, detector=DETECTOR):
    face = locate_face(
        detector, ALIGNER, generate_previews(reconstruction), reconstruction.render_face
    ).face
    return face and face.landmarks


def measure_landmark_errors(actual, expected):
    """Return each landmark's error, in pixels of the aligned crop."""
    return np.linalg.norm(
        transform_points(actual, estimate_alignment(expected))
        - transform_points(expected, estimate_alignment(expected)),
        axis=1,
    )


@pytest.mark.parametrize("distance", [300, 400, 700])
def test_locate_face_near_or_far_gives_accurate_landmarks(capture_scene, distance):
    reconstruction, expected = capture_scene(MEMBER_PHOTO, distance=distance, lux=1500)
    assert measure_landmark_errors(locate_landmarks(reconstruction), expected).mean() < 2.5


@pytest.mark.parametrize("shift", [(9, 0), (-9, 0), (0, 9), (0, -9)])
def test_locate_face_shifted_detection_is_corrected(capture_scene, shift):
    reconstruction, expected = capture_scene(MEMBER_PHOTO)
    shifted = transform_points(
        REFERENCE_LANDMARKS + shift, cv2.invertAffineTransform(estimate_alignment(expected))
    )
    assert (
        measure_landmark_errors(
            locate_landmarks(reconstruction, FakeDetector(reconstruction, shifted)), expected
        ).mean()
        < 2.5
    )


def test_locate_face_false_detection_is_rejected(capture_scene):
    reconstruction, _ = capture_scene(BACKGROUND)
    centred_landmarks = (
        REFERENCE_LANDMARKS + np.array(reconstruction.luminance.shape[::-1]) / 2 - 56
    )
    assert locate_landmarks(reconstruction, FakeDetector(reconstruction, centred_landmarks)) is None


@pytest.mark.parametrize("scale", [0.4, 0.55, 0.7, 1.4, 1.8, 2.5])
def test_locate_face_wrong_scale_is_corrected_or_rejected(capture_scene, scale):
    reconstruction, expected = capture_scene(MEMBER_PHOTO, offset=(0, 145))
    scaled = expected[2] + (expected - expected[2]) * scale
    actual = locate_landmarks(reconstruction, FakeDetector(reconstruction, scaled))
    assert actual is None or measure_landmark_errors(actual, expected).mean() < 3.5
