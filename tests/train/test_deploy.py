"""Tests `lensfr-train deploy`. Simulating 500 people is slow, so their embeddings are random."""

import numpy as np
import pytest

from lensfr.device.inference.manifest import Manifest
from lensfr.device.inference.registry import PACKAGE_MODEL_DIRECTORY, ModelRegistry
from lensfr.device.recognition.thresholds import Thresholds
from lensfr.train.evaluation import runner
from testbed.commands import parse_json_lines
from testbed.frames import MEMBER_PHOTO

BUILT_IN = Manifest.read_file(PACKAGE_MODEL_DIRECTORY / "small-recogniser.json")


@pytest.fixture
def model_path(tmp_path):
    # Appending a doc_string field changes the hash, so the model has no manifest.
    weights = (PACKAGE_MODEL_DIRECTORY / BUILT_IN.file).read_bytes() + b"\x32\x04mine"
    (tmp_path / "mine.onnx").write_bytes(weights)
    return tmp_path / "mine.onnx"


@pytest.fixture
def create_faces(save_image, monkeypatch, rng):
    """A function that makes a directory of people, whose captures have the given noise."""

    def create_directory(person_count, noise=0.3):
        first = save_image("faces/0.jpg", MEMBER_PHOTO)
        for index in range(1, person_count):
            first.with_stem(str(index)).symlink_to(first)
        dimensions = BUILT_IN.strangers.decode_whitening_matrix().shape[1]
        identities = rng.normal(size=(person_count, dimensions))

        def process_captures(specs, *_):
            for spec in specs:
                vector = identities[int(spec.source.stem)] + rng.normal(0, noise, dimensions)
                yield [runner.CaptureResult(vector / np.linalg.norm(vector), True, {})]

        monkeypatch.setattr(runner, "process_captures", process_captures)
        monkeypatch.setattr(runner, "validate_portraits", lambda *_: None)
        monkeypatch.setattr(runner, "estimate_photo_width", lambda *_: 375.0)
        return first.parent

    return create_directory


def get_active_recogniser(cli):
    return ModelRegistry(cli.home / "models").get_active_manifest("recogniser")


def test_deploy_unlabelled_faces_installs_with_the_safety_factor(
    enrolled_cli, frames, model_path, create_faces
):
    (row,) = parse_json_lines(enrolled_cli.train("deploy", model_path, create_faces(500), "--json"))
    assert (row["people"], row["safety_factor"], row["self_match_rate"]) == (500, 50, 1)
    model_path.unlink()
    manifest = get_active_recogniser(enrolled_cli)
    thresholds = Thresholds(manifest)
    assert manifest.name == "mine"
    assert thresholds.get_match_threshold(1e-4) == thresholds.compute_threshold_at_fmr(1e-4 / 50)
    assert enrolled_cli.identify_names(frames.member_again) == ["Ada"]


@pytest.mark.parametrize(
    ("person_count", "noise", "message"), [(20, 0.3, "shows 20 people"), (500, 9, "not installed")]
)
def test_deploy_failed_measurement_keeps_the_active_recogniser(
    empty_home_cli, model_path, create_faces, person_count, noise, message
):
    result = empty_home_cli.train("deploy", model_path, create_faces(person_count, noise), ok=False)
    assert message in result.stderr
    assert get_active_recogniser(empty_home_cli) == BUILT_IN


def test_write_thresholds_for_an_onnx_file_saves_a_manifest_beside_it(
    empty_home_cli, model_path, create_faces
):
    arguments = "evaluate", create_faces(500), "--write-thresholds", "--recogniser", model_path
    assert "factor of 8" in " ".join(
        empty_home_cli.train(*arguments, "--safety-factor", 8).stdout.split()
    )
    assert "mine.json exists" in empty_home_cli.train(*arguments, ok=False).stderr
    empty_home_cli.run("models", "install", model_path.with_suffix(".json"))
    assert get_active_recogniser(empty_home_cli).caution == 8
