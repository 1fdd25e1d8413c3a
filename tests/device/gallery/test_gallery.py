import sqlite3
import stat
from contextlib import closing

import cv2
import numpy as np
import pytest

from lensfr.device.enrolment.enrol import enrol_faces
from lensfr.device.faces.face import Face
from lensfr.device.recognition.system import open_recognition
from lensfr.device.storage.config_file import read_config
from lensfr.device.storage.home import Home
from lensfr.errors import GalleryError
from testbed.frames import MEMBER_PHOTO


def test_identify_enrolled_face_matches_and_others_do_not(enrolled_cli, frames):
    files = frames.member_again, frames.stranger, frames.nobody, frames.point_source
    assert enrolled_cli.identify_names(*files) == ["Ada", "unknown", "no_face", "no_face"]
    assert enrolled_cli.identify_names(frames.member_in_the_dark)[0] in ("poor_quality", "no_face")
    assert "Ada" not in enrolled_cli.run("identify", frames.stranger).output
    assert ", threshold 0." in enrolled_cli.run("identify", frames.member).output


def test_identify_empty_gallery_is_unknown(calibrated_cli, frames):
    (row,) = calibrated_cli.json("identify", frames.member)
    assert (row["status"], row["name"], row["score"]) == ("unknown", None, None)


def test_enroll_photo_matches_lensless_frame(calibrated_cli, frames, save_image):
    calibrated_cli.run("enroll", "Ada", save_image("a.jpg", MEMBER_PHOTO), "--photo")
    assert calibrated_cli.identify_names(frames.member, frames.stranger) == ["Ada", "unknown"]


def test_enroll_existing_name_adds_only_new_samples(enrolled_cli, frames):
    enrolled_cli.run("enroll", "  ADA ", frames.member_again, frames.member)
    assert enrolled_cli.count_samples() == {"Ada": 2}


def test_enroll_same_face_under_second_name_fails(enrolled_cli, frames):
    assert "already enrolled as Ada" in enrolled_cli.run_expecting_failure(
        "enroll", "Eve", frames.member_again
    )
    assert enrolled_cli.count_samples() == {"Ada": 1}


def test_enroll_different_faces_under_one_name_fails(enrolled_cli, frames):
    assert "someone other" in enrolled_cli.run_expecting_failure(
        "enroll", "Ada", frames.member_again, frames.stranger
    )
    assert enrolled_cli.count_samples() == {"Ada": 1}
    enrolled_cli.run("people", "remove", "Ada")
    assert "someone other" in enrolled_cli.run_expecting_failure(
        "enroll", "Both", frames.member, frames.stranger
    )
    assert enrolled_cli.count_samples() == {}


def test_enrol_faces_borderline_sample_is_excluded(empty_home_cli, monkeypatch):
    with open_recognition(
        Home.open(empty_home_cli.home), read_config(Home.open(empty_home_cli.home).config).matching
    ) as recognition:
        axes = np.eye(recognition.thresholds.dimensions, dtype=np.float32)
        thresholds = recognition.thresholds
        similarity = thresholds.different_identity_threshold + 0.02
        vectors = [axes[0], 0.8 * axes[0] + 0.6 * axes[1], axes[2]]
        vectors[2] = similarity / 0.9 * axes[0] + (1 - (similarity / 0.9) ** 2) ** 0.5 * axes[2]
        monkeypatch.setattr(
            recognition.pipeline, "compute_stored_vector", lambda face: vectors[face.pixels.max()]
        )
        monkeypatch.setattr(recognition.pipeline, "is_aligned", lambda face: True)
        monkeypatch.setattr(thresholds, "whiten_embeddings", lambda embeddings: embeddings)
        faces = [Face(np.full((112, 112, 3), index, np.uint8), "photo") for index in (2, 0, 1)]
        with pytest.raises(GalleryError, match="too unlike"):
            enrol_faces(recognition, "Ada", faces[:2])
        person, excluded_indices = enrol_faces(recognition, "Ada", faces)
        assert (person.views, excluded_indices) == (2, [0])
        with pytest.raises(GalleryError, match="too unlike"):
            enrol_faces(recognition, "Ada", faces[:1])


def test_commands_bad_file_report_it_and_process_others(calibrated_cli, frames, tmp_path):
    error = calibrated_cli.run_expecting_failure(
        "enroll", "Ada", tmp_path / "gone.png", frames.nobody, frames.member
    )
    assert "gone.png: No such file" in error
    assert "nobody.npy: No face" in error
    rows = calibrated_cli.json("identify", tmp_path, frames.member_again, ok=False)
    assert [row["name"] for row in rows] == ["Ada"]


@pytest.mark.parametrize(
    "name", ["Zoë O'Brien", "山田 太郎", "می‌خواهم", 'x"); DROP TABLE people;--', "<b>[red]%s$x"]
)
def test_enroll_unusual_name_is_stored_verbatim(calibrated_cli, frames, name):
    calibrated_cli.run("enroll", name, frames.member)
    assert calibrated_cli.identify_names(frames.member_again) == [name]
    calibrated_cli.run("people", "remove", name.upper().replace("Ë", "E\u0308"))
    assert calibrated_cli.count_samples() == {}


@pytest.mark.parametrize("name", ["", "  ", "a\nb", "a\x1b[2J", "a\u202eb", "\u200d", "x" * 201])
def test_enroll_invalid_name_fails(calibrated_cli, frames, name):
    assert "name" in calibrated_cli.run_expecting_failure("enroll", name, frames.member)


def test_remove_with_other_connection_open_erases_biometric_data(enrolled_cli, frames):
    with closing(sqlite3.connect(enrolled_cli.home / "gallery.db")) as connection:
        connection.execute("SELECT 1 FROM people").fetchall()
        enrolled_cli.run("enroll", "Ada", frames.member_again)
        blobs = connection.execute(
            "SELECT png FROM faces UNION SELECT vector FROM embeddings"
        ).fetchall()
        enrolled_cli.run("enroll", "Grace", frames.stranger)
        enrolled_cli.run("people", "remove", "Ada")
        file_bytes = b"".join(path.read_bytes() for path in enrolled_cli.home.glob("gallery.db*"))
    assert len(blobs) == 4
    assert not any(
        blob[offset : offset + 32] in file_bytes
        for (blob,) in blobs
        for offset in range(64, len(blob) - 64, 400)
    )
    assert enrolled_cli.identify_names(frames.member, frames.stranger) == ["unknown", "Grace"]


def test_data_directory_after_enrolment_is_owner_only(empty_home_cli, save_image):
    empty_home_cli.run("enroll", "Ada", save_image("a.png", MEMBER_PHOTO), "--photo")
    for path in (empty_home_cli.home, *empty_home_cli.home.iterdir()):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0


def test_identify_after_model_change_recomputes_embeddings(enrolled_cli, frames, outside_data):
    before = enrolled_cli.json("identify", frames.member_again)[0]
    enrolled_cli.run("models", "install", "--from", outside_data / "models")
    after = enrolled_cli.json("identify", frames.member_again)[0]
    assert before["name"] == after["name"] == "Ada"
    assert before["score"] != after["score"]
    with closing(sqlite3.connect(enrolled_cli.home / "gallery.db")) as database:
        assert database.execute("SELECT count(*) FROM embeddings").fetchone() == (1,)
    assert enrolled_cli.identify_names(frames.stranger) == ["unknown"]


def test_gallery_newer_or_corrupt_is_refused_and_unchanged(enrolled_cli, frames):
    path = enrolled_cli.home / "gallery.db"
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version=99")
    assert "newer lensfr" in enrolled_cli.run_expecting_failure("people", "list")
    junk = b"junk" * 2000
    path.write_bytes(junk)
    assert "damaged" in enrolled_cli.run_expecting_failure("identify", frames.member)
    assert path.read_bytes() == junk


def test_identify_two_equal_scores_is_ambiguous(enrolled_cli, frames):
    enrolled_cli.run("enroll", "Twin", frames.stranger)
    with closing(sqlite3.connect(enrolled_cli.home / "gallery.db")) as database, database:
        database.execute("UPDATE embeddings SET vector = (SELECT vector FROM embeddings LIMIT 1)")
    (row,) = enrolled_cli.json("identify", frames.member_again)
    assert (row["status"], row["name"], row["reason"]) == ("unknown", None, "ambiguous")


def test_threshold_more_comparisons_is_higher(enrolled_cli, frames):
    def compute_threshold():
        with open_recognition(
            Home.open(enrolled_cli.home), read_config(Home.open(enrolled_cli.home).config).matching
        ) as recognition:
            return recognition.matcher.compute_threshold()

    enrolled_cli.write_config('[matching]\ndistance = "min"')
    one_sample_threshold = compute_threshold()
    enrolled_cli.run("enroll", "Ada", *frames.poses[:4])
    enrolled_cli.run("enroll", "Grace", frames.stranger, frames.stranger_left)
    seven_sample_threshold = compute_threshold()
    assert seven_sample_threshold > one_sample_threshold
    for distance in ("mean", "pooled"):
        enrolled_cli.write_config(f'[matching]\nstranger_odds = 35_000\ndistance = "{distance}"')
        assert compute_threshold() == pytest.approx(seven_sample_threshold)


@pytest.mark.parametrize(
    ("change", "expected_reason"),
    [
        (lambda photo: cv2.GaussianBlur(photo, (0, 0), 3), "blurred"),
        (lambda photo: photo // 8, "too dark"),
        (lambda photo: cv2.resize(photo, None, fx=0.28, fy=0.28), "too little detail"),
    ],
    ids=["blurred", "dark", "small"],
)
def test_identify_poor_photo_is_poor_quality(pretrained_cli, save_image, change, expected_reason):
    (row,) = pretrained_cli.json("identify", save_image("a.png", change(MEMBER_PHOTO)), "--photo")
    assert row["status"] == "poor_quality"
    assert expected_reason in row["reason"]


def test_embedding_index_after_each_change_equals_reloaded_index(enrolled_cli, frames, tmp_path):
    home = Home.open(enrolled_cli.home)
    changes = [
        ("backup", tmp_path / "ada.zip"),
        ("enroll", "Grace", frames.stranger),
        ("enroll", "Ada", frames.member_again),
        ("people", "remove", "Grace"),
        ("restore", tmp_path / "ada.zip", "--yes"),
        ("enroll", "Eve", frames.stranger_left),
        ("people", "remove", "Ada"),
        ("people", "remove", "Eve"),
    ]
    with open_recognition(home, read_config(home.config).matching) as running:
        for change in changes:
            enrolled_cli.run(*change)
            if change[0] != "restore":  # no refresh here, so that Eve reuses ids still in the cache
                with open_recognition(home, read_config(home.config).matching) as reloaded:
                    assert np.array_equal(
                        running.embeddings.get_index().person_ids,
                        reloaded.embeddings.get_index().person_ids,
                    )
                    assert np.allclose(
                        running.embeddings.get_index().vectors,
                        reloaded.embeddings.get_index().vectors,
                        atol=1e-6,
                    )


def test_remove_blocked_by_reader_is_logged_and_completed_on_retry(enrolled_cli, monkeypatch):
    monkeypatch.setattr("lensfr.device.storage.database._BUSY_TIMEOUT_SECONDS", 0.1)
    with closing(sqlite3.connect(enrolled_cli.home / "gallery.db")) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM people").fetchall()
        assert "traces remain" in enrolled_cli.run_expecting_failure("people", "remove", "Ada")
        assert enrolled_cli.json("events", "--last", 1)[0]["event"] == "removed"
        reader.rollback()
        enrolled_cli.run_expecting_failure("people", "remove", "Ada")
        assert (enrolled_cli.home / "gallery.db-wal").stat().st_size == 0
