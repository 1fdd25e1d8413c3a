"""Only an image of one upright, well-aligned face is enrolled or matched."""

import sqlite3
from contextlib import closing, suppress

import cv2
import numpy as np
import pytest

import lensfr
from lensfr.device.faces.alignment import estimate_alignment, warp_face
from lensfr.device.faces.photo import read_photo
from lensfr.device.imaging.image_io import encode_png
from lensfr.device.simulation.optics.scene import Scene
from testbed.commands import RAW_FORMAT_OPTIONS
from testbed.frames import BACKGROUND, IMPOSTOR_PHOTO, MEMBER_LANDMARKS, MEMBER_PHOTO


def compose_two_faces(near, far, scale):
    photo = np.full((260, 520, 3), 120, np.uint8)
    side = round(260 * scale)
    photo[:, :260] = cv2.resize(near, (260, 260))
    photo[:side, 260 : 260 + side] = cv2.resize(far, (side, side))
    return photo


def get_gallery_status(commands):
    return next(row for row in commands.json("status") if row["part"] == "gallery")


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_enrol_rotated_photo_is_made_upright(empty_home_cli, save_image, turns):
    empty_home_cli.run(
        "enroll", "Ada", save_image("a.png", np.rot90(MEMBER_PHOTO, turns)), "--photo"
    )
    visitors = (
        save_image("b.png", MEMBER_PHOTO),
        save_image("c.png", np.rot90(IMPOSTOR_PHOTO, turns)),
    )
    assert empty_home_cli.identify_names(*visitors, "--photo") == ["Ada", "unknown"]


def test_identify_rotated_impostors_match_nobody(empty_home_cli, save_image, outside_data):
    people = sorted((outside_data / "data/london").iterdir())[34:50]
    rotated_paths = {
        person.name: save_image(
            f"{person.name}.png", np.rot90(read_photo(person / "neutral_front.jpg"), turns)
        )
        for person, turns in zip(people, [1, 2, 3, 2] * 4, strict=True)
    }
    for name in list(rotated_paths)[:4]:
        empty_home_cli.run("enroll", name, rotated_paths[name], "--photo")
    assert empty_home_cli.identify_names(*rotated_paths.values(), "--photo") == [
        *list(rotated_paths)[:4],
        *["unknown"] * 12,
    ]


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_enrol_wrong_rotation_reports_correct_angle(enrolled_cli, frames, degrees):
    enrolled_cli.calibrate(
        "--point-source", frames.point_source, *RAW_FORMAT_OPTIONS, "--rotate", degrees
    )
    assert "--rotate 0" in enrolled_cli.run_expecting_failure("enroll", "Grace", frames.stranger)
    (row,) = enrolled_cli.json("identify", frames.member)
    assert (row["status"], "--rotate 0" in row["reason"]) == ("poor_quality", True)


def test_guided_enrolment_wrong_rotation_fails_with_hint(calibrated_cli, frames, fake_camera):
    calibrated_cli.calibrate(
        "--point-source", frames.point_source, *RAW_FORMAT_OPTIONS, "--rotate", 180
    )
    fake_camera.set(scene=frames.member)
    assert "--rotate 0" in calibrated_cli.run_expecting_failure("enroll", "Ada")


def test_enrol_photo_of_neck_finds_no_face(empty_home_cli, outside_data):
    neck = outside_data / "data/faults/neck.jpg"
    assert "No face was found" in empty_home_cli.run_expecting_failure(
        "enroll", "Ada", neck, "--photo"
    )
    assert empty_home_cli.count_samples() == {}
    assert empty_home_cli.identify_names(neck, "--photo") == ["no_face"]


@pytest.mark.parametrize("part", [np.s_[115:], np.s_[:125], np.s_[:, 135:], np.s_[150:]])
def test_enrol_partial_face_fails(empty_home_cli, save_image, part):
    empty_home_cli.run_expecting_failure(
        "enroll",
        "Ada",
        save_image("a.png", cv2.resize(MEMBER_PHOTO[part], None, fx=2, fy=2)),
        "--photo",
    )
    assert empty_home_cli.count_samples() == {}


def test_enrol_two_faces_fails_unless_one_is_in_background(empty_home_cli, save_image):
    two_face_path = save_image(
        "staff/Ada/both.png", compose_two_faces(MEMBER_PHOTO, IMPOSTOR_PHOTO, 0.8)
    )
    for command in (
        ("enroll", "Ada", two_face_path, "--photo"),
        ("enroll", "Ada", two_face_path, "--simulate"),
        ("people", "import", two_face_path.parents[1]),
    ):
        assert "more than one face" in empty_home_cli.run_expecting_failure(*command)
    empty_home_cli.run(
        "enroll",
        "Ada",
        save_image("far.png", compose_two_faces(MEMBER_PHOTO, IMPOSTOR_PHOTO, 0.35)),
        "--photo",
    )
    assert empty_home_cli.identify_names(save_image("a.png", MEMBER_PHOTO), "--photo") == ["Ada"]


def test_enrol_at_camera_with_bystander_fails(calibrated_cli, camera, rng, save_image, fake_camera):
    photo = compose_two_faces(IMPOSTOR_PHOTO, MEMBER_PHOTO, 1)[:, 40:-40]
    frame = save_image(
        "both.npy", camera.capture_frame(Scene(photo, BACKGROUND, 1.2, lux=1000), rng).pixels
    )
    fake_camera.set(scene=frame)
    assert "ore than one face" in calibrated_cli.run_expecting_failure("enroll", "Bob")
    assert "more than one face" in calibrated_cli.run_expecting_failure("enroll", "Bob", frame)
    assert calibrated_cli.count_samples() == {}
    assert calibrated_cli.identify_names(frame) == ["unknown"]


@pytest.mark.parametrize(("turn", "zoom"), [(90, 1), (180, 1), (0, 2.2), (0, 0.5)])
def test_identify_misaligned_stored_sample_is_ignored(enrolled_cli, frames, turn, zoom):
    misalignment = np.vstack([cv2.getRotationMatrix2D((56, 60), turn, zoom), [0, 0, 1]])
    crop = warp_face(
        MEMBER_PHOTO,
        (misalignment @ np.vstack([estimate_alignment(MEMBER_LANDMARKS), [0, 0, 1]]))[:2],
    )
    with closing(sqlite3.connect(enrolled_cli.home / "gallery.db")) as database, database:
        database.execute("UPDATE faces SET kind = 'photo', png = ?", [encode_png(crop)])
        database.execute("DELETE FROM embeddings")
    assert enrolled_cli.json("identify", frames.member)[0]["score"] is None
    assert (
        get_gallery_status(enrolled_cli)["ok"],
        "Ada" in get_gallery_status(enrolled_cli)["detail"],
    ) == (
        False,
        True,
    )
    enrolled_cli.run("enroll", "Ada", frames.member)
    assert (enrolled_cli.count_samples(), get_gallery_status(enrolled_cli)["ok"]) == (
        {"Ada": 1},
        True,
    )


def test_enrol_poor_or_impostor_photo_is_skipped(empty_home_cli, save_image):
    photos = (
        MEMBER_PHOTO,
        IMPOSTOR_PHOTO,
        MEMBER_PHOTO[:, ::-1],
        cv2.GaussianBlur(MEMBER_PHOTO, (0, 0), 2) // 9,
    )
    files = [save_image(f"{index}.png", photo) for index, photo in enumerate(photos)]
    stderr = empty_home_cli.run("enroll", "Ada", *files, "--photo").stderr
    assert ("1.png" in stderr, "3.png" in stderr, empty_home_cli.count_samples()) == (
        True,
        True,
        {"Ada": 2},
    )
    assert empty_home_cli.identify_names(*files[:2], "--photo") == ["Ada", "unknown"]


@pytest.mark.parametrize(
    "make_unusable", [lambda near: near[:, 118:], np.rot90], ids=["cropped", "rotated"]
)
def test_enrol_unusable_nearest_face_does_not_use_bystander(
    empty_home_cli, save_image, make_unusable
):
    near = make_unusable(MEMBER_PHOTO)
    photo = np.full((260, near.shape[1] + 140, 3), 120, np.uint8)
    photo[:, :-140] = near
    photo[60:190, -135:-5] = cv2.resize(IMPOSTOR_PHOTO, (130, 130))
    with suppress(lensfr.LensfrError), lensfr.Installation(empty_home_cli.home) as door:
        door.enroll("Ada", photo, photo=True)
    assert empty_home_cli.identify_names(save_image("grace.png", IMPOSTOR_PHOTO), "--photo") == [
        "unknown"
    ]
