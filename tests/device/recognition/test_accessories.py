"""A covered face is never stored, and two people who wear the same thing are not confused."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

from lensfr.device.enrolment.guided import SampleCollector
from lensfr.device.faces.alignment import estimate_alignment, warp_face
from lensfr.device.faces.face import Face
from lensfr.device.faces.photo import find_landmarks, read_photo
from lensfr.device.imaging.deconvolution import Deconvolver
from lensfr.device.imaging.image_io import encode_png
from lensfr.device.imaging.psf_measurement import measure_psf
from lensfr.device.inference.registry import PACKAGE_MODEL_DIRECTORY, ModelRegistry
from lensfr.device.recognition.accessories import split_components
from lensfr.device.recognition.pipeline import Pipeline
from lensfr.device.recognition.tracker import Tracker
from lensfr.device.simulation.optics.scene import Scene
from lensfr.errors import GalleryError
from lensfr.train.data.designs import DESIGN_GENERATORS
from lensfr.train.evaluation.visits import find_subject_landmarks, track_scene
from testbed.frames import (
    BACKGROUND,
    DETECTOR,
    IMPOSTOR_PHOTO,
    MEMBER_LANDMARKS,
    MEMBER_PHOTO,
)

OCCLUSIONS = ["sunglasses", "mask"]
PERMITTED_ACCESSORIES = ["glasses", "cap", "headscarf", "beard"]


@pytest.fixture(scope="module")
def pipeline():
    return Pipeline.from_registry(ModelRegistry(PACKAGE_MODEL_DIRECTORY))


def draw_accessory(name, photo=MEMBER_PHOTO, seed=6):
    design = DESIGN_GENERATORS[name](np.random.default_rng(seed))
    return design.draw(photo, find_landmarks(DETECTOR, photo))


def crop_member(photo):
    return Face(warp_face(photo, estimate_alignment(MEMBER_LANDMARKS)), "photo")


@pytest.mark.parametrize("name", OCCLUSIONS + PERMITTED_ACCESSORIES)
def test_detect_occlusion_random_designs_reports_only_sunglasses_and_masks(pipeline, name):
    faces = [crop_member(draw_accessory(name, seed=seed)) for seed in range(20)]
    expected = name if name in OCCLUSIONS else None
    assert {pipeline.detect_occlusion(face) for face in faces} == {expected}


@pytest.mark.parametrize("name", OCCLUSIONS)
def test_enrol_covered_photo_says_what_to_take_off(empty_home_cli, save_image, name):
    path = save_image("ada.png", draw_accessory(name))
    stderr = empty_home_cli.run_expecting_failure("enroll", "Ada", path, "--photo")
    assert f"take off the {name}" in stderr.lower()
    assert empty_home_cli.count_samples() == {}


@pytest.mark.parametrize("name", OCCLUSIONS)
def test_enrol_covered_frame_is_left_out(calibrated_cli, camera, frames, rng, tmp_path, name):
    frame = camera.capture_frame(Scene(draw_accessory(name), BACKGROUND), rng)
    np.save(tmp_path / "covered.npy", frame.pixels)
    result = calibrated_cli.run("enroll", "Ada", frames.member, tmp_path / "covered.npy")
    assert f"take off the {name}" in result.stderr.lower()
    assert calibrated_cli.count_samples() == {"Ada": 1}


def test_import_covered_photo_is_not_stored(empty_home_cli, tmp_path):
    directory = tmp_path / "staff"
    directory.mkdir()
    (directory / "Ada.png").write_bytes(encode_png(draw_accessory("sunglasses")))
    (directory / "Grace.png").write_bytes(encode_png(IMPOSTOR_PHOTO))
    result = empty_home_cli.run("people", "import", directory, ok=False)
    assert "Take off the sunglasses" in result.output
    assert empty_home_cli.count_samples() == {"Grace": 1}


def test_guided_enrolment_in_sunglasses_takes_no_sample(pipeline, camera, rng):
    calibration = measure_psf(camera.capture_point_source(rng)).calibration
    tracker = Tracker(pipeline, Deconvolver(calibration))
    collector = SampleCollector(tracker)
    scene = Scene(draw_accessory("sunglasses"), BACKGROUND)
    for frame_index in range(5):
        collector.add_frame(track_scene(camera, tracker, scene, frame_index, rng))
    assert collector.faces == []
    with pytest.raises(GalleryError, match="Take off the sunglasses"):
        collector.get_faces()


@pytest.mark.parametrize("name", OCCLUSIONS)
def test_identify_covered_impostor_gives_the_accessory_as_reason(enrolled_cli, save_image, name):
    path = save_image("impostor.png", draw_accessory(name, IMPOSTOR_PHOTO))
    (result,) = enrolled_cli.json("identify", path, "--photo")
    assert result["name"] is None
    assert name in result["reason"]


@pytest.mark.parametrize("name", OCCLUSIONS)
def test_stored_covered_sample_is_unused_until_replaced(enrolled_cli, frames, name):
    png = encode_png(crop_member(draw_accessory(name)).pixels)
    with closing(sqlite3.connect(enrolled_cli.home / "gallery.db")) as database, database:
        database.execute("UPDATE faces SET kind = 'photo', png = ?", [png])
        database.execute("UPDATE embeddings SET model = 'an earlier release'")

    def get_gallery_status():
        return next(row for row in enrolled_cli.json("status") if row["part"] == "gallery")

    assert enrolled_cli.json("identify", frames.member)[0]["score"] is None
    assert "Ada shows sunglasses or a mask" in get_gallery_status()["detail"]
    enrolled_cli.run("enroll", "Ada", frames.member)
    assert get_gallery_status()["ok"]
    assert enrolled_cli.count_samples() == {"Ada": 1}


def test_status_gallery_over_scan_limit_says_so_and_names_covered_sample(enrolled_cli, monkeypatch):
    monkeypatch.setattr("lensfr.api.health._MAX_SCANNED_BYTES", 1000)

    def get_details():
        return {row["part"]: row["detail"] for row in enrolled_cli.json("status")}

    details = get_details()
    assert details["gallery"].startswith("1 enrolled; too large to check for damage")
    assert "too large to check for damage" in details["log"]
    png = encode_png(crop_member(draw_accessory("mask")).pixels)
    with closing(sqlite3.connect(enrolled_cli.home / "gallery.db")) as database, database:
        database.execute("UPDATE faces SET kind = 'photo', png = ?", [png])
        database.execute("DELETE FROM embeddings")
    assert "Ada shows sunglasses or a mask" in get_details()["gallery"]


@pytest.mark.parametrize("name", PERMITTED_ACCESSORIES)
def test_identify_same_accessory_matches_only_member(empty_home_cli, save_image, name):
    member = draw_accessory(name)
    empty_home_cli.run("enroll", "Ada", save_image("ada.png", member), "--photo")
    visitors = (
        save_image("again.png", member[:, ::-1]),
        save_image("impostor.png", draw_accessory(name, IMPOSTOR_PHOTO)),
    )
    assert empty_home_cli.identify_names(*visitors, "--photo") == ["Ada", "unknown"]


def test_compute_offsets_rises_only_if_both_faces_wear_glasses(pipeline):
    bare, wearing = (
        pipeline.compute_embedding(crop_member(photo))
        for photo in (MEMBER_PHOTO, draw_accessory("glasses", seed=102))
    )
    compute_offsets = pipeline.thresholds.compute_offsets
    rise = compute_offsets(wearing, wearing) - compute_offsets(wearing, bare)
    full_offset = pipeline.recogniser.manifest.accessory_offsets["glasses"]
    assert 0.5 * full_offset < rise < 1.001 * full_offset
    assert compute_offsets(bare, wearing) == compute_offsets(bare, bare)
    assert np.linalg.norm(split_components(wearing)[0]) == pytest.approx(np.linalg.norm(wearing))


@pytest.mark.parametrize("name", ["glasses", "cap"])
def test_identify_lookalike_in_same_accessory_is_unknown(empty_home_cli, outside_data, name):
    directory = outside_data / "data/faults/accessories"
    files = directory / f"{name}-member.jpg", directory / f"{name}-stranger.jpg"
    empty_home_cli.run("enroll", "Ada", files[0], "--photo")
    assert empty_home_cli.identify_names(*files, "--photo") == ["Ada", "unknown"]


@pytest.mark.parametrize(
    ("file_stem", "name"),
    [("sunglasses-member", "sunglasses"), ("mask-member", "mask"), ("black-mask", "mask")],
)
def test_enrol_independently_drawn_cover_is_refused(empty_home_cli, outside_data, file_stem, name):
    path = outside_data / f"data/faults/accessories/{file_stem}.jpg"
    stderr = empty_home_cli.run_expecting_failure("enroll", "Ada", path, "--photo")
    assert f"take off the {name}" in stderr.lower()


def test_enrol_mask_detected_as_inverted_cap_is_refused(
    pipeline, empty_home_cli, outside_data, save_image
):
    photo = read_photo(outside_data / "data/london/042/neutral_front.jpg")
    design = DESIGN_GENERATORS["mask"](np.random.default_rng(103))
    path = save_image("ada.png", design.draw(photo, find_subject_landmarks(pipeline, photo)))
    stderr = empty_home_cli.run_expecting_failure("enroll", "Ada", path, "--photo")
    assert "take off the mask" in stderr.lower()
