import csv
import pickle
from pathlib import Path

import cv2
import numpy as np
import pytest

from lensfr.device.faces.alignment import estimate_alignment, warp_face
from lensfr.device.faces.embedding import compute_embedding
from lensfr.device.faces.photo import find_landmarks
from lensfr.device.inference.registry import PACKAGE_MODEL_DIRECTORY, ModelRegistry
from lensfr.errors import LensfrError
from lensfr.train.evaluation.packed_sets import read_packed_set
from testbed.commands import parse_json_lines
from testbed.frames import DETECTOR, IMPOSTOR_PHOTO, MEMBER_PHOTO

ADA, GRACE = (
    warp_face(photo, estimate_alignment(find_landmarks(DETECTOR, photo)))
    for photo in (MEMBER_PHOTO, IMPOSTOR_PHOTO)
)
FACES = [ADA, ADA[:, ::-1], ADA, GRACE, GRACE, GRACE[:, ::-1], GRACE[:, ::-1], ADA[:, ::-1]]
LABELS = [True, False, True, False]


def write_packed_set(path, faces=FACES):
    images = [cv2.imencode(".png", face[..., ::-1])[1].tobytes() for face in faces]
    path.write_bytes(pickle.dumps((images, LABELS), 2))
    return path


def read_scores(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
@pytest.mark.parametrize(
    ("convert_image", "convert_labels"),
    [
        (bytes, list),
        (bytearray, lambda labels: list(np.array(labels))),
        (lambda data: np.frombuffer(data, np.uint8)[:, None].copy(), np.array),
    ],
)
def test_read_packed_set_any_protocol_returns_the_same_pairs(
    tmp_path, protocol, convert_image, convert_labels
):
    images = [convert_image(data) for data in (b"\xffa", b"b", b"\xffa", b"c")]
    (path := tmp_path / "set.bin").write_bytes(
        pickle.dumps((images, convert_labels([True, False])), protocol)
    )
    photos, pairs, is_genuine = read_packed_set(path)
    assert [photo.data for photo in photos] == [b"\xffa", b"b", b"c"]
    assert (pairs.tolist(), is_genuine.tolist()) == ([[0, 1], [0, 2]], [True, False])


def test_read_packed_set_from_python_2_returns_bytes(tmp_path):
    (path := tmp_path / "set.bin").write_bytes(b"\x80\x02](U\x01\xffU\x01be]\x88a\x86.")
    assert [photo.data for photo in read_packed_set(path)[0]] == [b"\xff", b"b"]


def test_read_packed_set_with_a_call_refuses_without_running_it(tmp_path):
    class FileCreator:
        def __reduce__(self):
            return Path.touch, (tmp_path / "created",)

    (path := tmp_path / "set.bin").write_bytes(pickle.dumps(([FileCreator()] * 2, [True])))
    with pytest.raises(LensfrError, match="only plain data"):
        read_packed_set(path)
    assert not (tmp_path / "created").exists()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pickle.dumps(([b"a"], [True])), "two images for each"),
        (pickle.dumps(([b"a", b"b"], [2])), "neither True nor False"),
        (pickle.dumps(([1, 2], [True])), "not bytes"),
        (pickle.dumps((np.array([b"a", b"b"], object), [True])), "array of O8"),
        (pickle.dumps({"images": []}), "dictionary"),
        (pickle.dumps(([b"a", b"b"], [True]))[:-5], "not an InsightFace"),
        (b"\x80\x02]r\xff\xff\xff\x7f.", "memo index"),
    ],
)
def test_read_packed_set_malformed_file_names_the_cause(tmp_path, data, message):
    (path := tmp_path / "set.bin").write_bytes(data)
    with pytest.raises(LensfrError, match=message):
        read_packed_set(path)


def test_evaluate_packed_set_with_an_onnx_file_scores_the_crops_unchanged(empty_home_cli, tmp_path):
    # Appending a doc_string field changes the hash, so the model has no manifest.
    weights = (PACKAGE_MODEL_DIRECTORY / "small-recogniser.onnx").read_bytes() + b"\x32\x04mine"
    (model_path := tmp_path / "mine.onnx").write_bytes(weights)
    path = write_packed_set(tmp_path / "=set.bin")
    options = "--camera", "lens", "--recogniser", model_path, "--scores", tmp_path / "scores.csv"
    (row,) = parse_json_lines(empty_home_cli.train("evaluate", path, *options, "--json"))
    assert (row["recogniser"], row["accuracy"], row["accuracy_std"]) == ("mine", 1, 0)
    assert not (empty_home_cli.home / "models").exists()

    network = ModelRegistry(tmp_path).load_network("recogniser", str(model_path))
    embeddings = np.array([compute_embedding(network, face) for face in FACES])
    scores = read_scores(tmp_path / "scores.csv")
    assert [float(pair["score"]) for pair in scores] == pytest.approx(
        (embeddings[::2] * embeddings[1::2]).sum(axis=1), abs=1e-5
    )
    assert [pair["same"] for pair in scores] == ["1", "0", "1", "0"]
    assert (scores[1]["first"], scores[1]["second"]) == ("'=set.bin#0", "'=set.bin#3")


@pytest.mark.parametrize("camera_name", ["paper", "reference", "home/calibration.npz"])
def test_evaluate_packed_set_through_a_camera_keeps_the_alignment(
    calibrated_cli, tmp_path, monkeypatch, camera_name
):
    monkeypatch.chdir(tmp_path)
    # No detector finds an inverted face, so only the known alignment can recover these crops.
    path = write_packed_set(tmp_path / "set.bin", [face[::-1] for face in FACES])
    options = "--camera", camera_name, "--unet", "none", "--json"
    result = calibrated_cli.train("evaluate", path, *options)
    (row,) = parse_json_lines(result)
    assert (row["missed"], row["references"]) == (0, 4)
    assert row["psnr"] > 18


def test_evaluate_packed_set_of_unaligned_photos_names_the_size(empty_home_cli, tmp_path):
    path = write_packed_set(tmp_path / "set.bin", [MEMBER_PHOTO] * 8)
    assert "260×260" in empty_home_cli.train("evaluate", path, "--camera", "lens", ok=False).stderr
