import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lensfr.device.faces.alignment import REFERENCE_LANDMARKS, estimate_alignment, transform_points
from testbed.frames import IMPOSTOR_PHOTO, MEMBER_PHOTO


@given(st.floats(-180, 180), st.floats(0.2, 10), st.floats(-500, 500), st.floats(-500, 500))
def test_alignment_any_similarity_transform_is_inverted(angle, scale, x, y):
    landmarks = transform_points(REFERENCE_LANDMARKS, cv2.getRotationMatrix2D((x, y), angle, scale))
    assert transform_points(landmarks, estimate_alignment(landmarks)) == pytest.approx(
        REFERENCE_LANDMARKS, abs=1e-3
    )


def test_identify_two_faces_uses_nearest(empty_home_cli, save_image):
    empty_home_cli.run("enroll", "Ada", save_image("ada.png", MEMBER_PHOTO), "--photo")
    photo_paths = []
    for near, far in ((MEMBER_PHOTO, IMPOSTOR_PHOTO), (IMPOSTOR_PHOTO, MEMBER_PHOTO)):
        photo = np.zeros((300, 480, 3), np.uint8)
        photo[:, :300] = cv2.resize(near, (300, 300))
        photo[:180, 300:] = cv2.resize(far, (180, 180))
        photo_paths.append(save_image(f"{len(photo_paths)}.png", photo))
    assert empty_home_cli.identify_names(*photo_paths, "--photo") == ["Ada", "unknown"]


def test_identify_large_photo_finds_face_of_any_size(empty_home_cli, save_image):
    empty_home_cli.run("enroll", "Ada", save_image("ada.png", MEMBER_PHOTO), "--photo")
    small_in_large = np.full((2400, 3200, 3), 120, np.uint8)
    small_in_large[900:1420, 1500:2020] = cv2.resize(MEMBER_PHOTO, (520, 520))
    photos = (
        save_image("a.jpg", small_in_large),
        save_image("b.jpg", cv2.resize(MEMBER_PHOTO, (3000, 3000))),
    )
    assert empty_home_cli.identify_names(*photos, "--photo") == ["Ada", "Ada"]
