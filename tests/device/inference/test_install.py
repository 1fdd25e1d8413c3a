import functools
import json
import shutil
import subprocess
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from lensfr.device.inference.input_convention import infer_input_convention
from lensfr.device.inference.install import FALLBACK_URLS
from lensfr.device.inference.registry import PACKAGE_MODEL_DIRECTORY
from lensfr.device.recognition.system import open_recognition
from lensfr.device.storage.config import MatchSettings
from lensfr.device.storage.home import Home
from testbed.frames import MEMBER_PHOTO

RECOGNISER = PACKAGE_MODEL_DIRECTORY / "small-recogniser.onnx"


def get_active_models(commands):
    return {row["role"]: row["name"] for row in commands.json("models", "list") if row["in_use"]}


@pytest.fixture
def published_model(empty_home_cli, tmp_path):
    """Register a model called "remote", and serve its weights from a local HTTP server."""
    (server_root := tmp_path / "site").mkdir()
    shutil.copy(RECOGNISER, server_root / "remote.onnx")
    handler = functools.partial(SimpleHTTPRequestHandler, directory=server_root)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        manifest = json.loads(RECOGNISER.with_suffix(".json").read_bytes())
        url = f"http://127.0.0.1:{server.server_port}/remote.onnx"
        (empty_home_cli.home / "models").mkdir(parents=True)
        text = json.dumps(manifest | {"name": "remote", "file": "remote.onnx", "url": url})
        (empty_home_cli.home / "models/remote.json").write_text(text)
        yield server_root / "remote.onnx"
        server.shutdown()


def test_models_install_replaces_and_restores_built_in_models(empty_home_cli, outside_data):
    built_in = {"detector": "small-detector", "recogniser": "small-recogniser"}
    built_in |= {"aligner": "aligner", "classifier": "accessories", "restorer": "unet"}
    assert get_active_models(empty_home_cli) == built_in
    empty_home_cli.run("models", "install", "--from", outside_data / "models")
    assert get_active_models(empty_home_cli) == built_in | {"recogniser": "mobilefacenet"}
    empty_home_cli.run("models", "install", "yunet")
    assert get_active_models(empty_home_cli)["detector"] == "yunet"
    empty_home_cli.run("models", "install", "small-detector", "Small-Recogniser")
    assert get_active_models(empty_home_cli) == built_in


def test_packaged_models_total_size_is_under_8_megabytes():
    assert sum(path.stat().st_size for path in PACKAGE_MODEL_DIRECTORY.glob("*.onnx")) < 8e6


def test_models_install_download_becomes_active(empty_home_cli, published_model):
    assert "100%" in empty_home_cli.run("models", "install", "remote").stderr
    assert get_active_models(empty_home_cli)["recogniser"] == "remote"
    assert (empty_home_cli.home / "models/remote.onnx").read_bytes() == published_model.read_bytes()


@pytest.mark.parametrize(
    ("corrupt_file", "message"),
    [
        (lambda path: path.write_bytes(b"other"), "pinned hash"),
        (lambda path: path.unlink(), "--from"),
    ],
)
@pytest.mark.parametrize("from_directory", [False, True])
def test_models_install_corrupt_or_missing_file_changes_nothing(
    empty_home_cli, published_model, corrupt_file, message, from_directory
):
    corrupt_file(published_model)
    options = ["--from", published_model.parent] if from_directory else []
    error = empty_home_cli.run_expecting_failure("models", "install", "remote", *options)
    assert message in error or (from_directory and "There is no remote.onnx" in error)
    assert [path.name for path in (empty_home_cli.home / "models").iterdir()] == ["remote.json"]


def test_identify_modified_model_file_fails_until_reinstalled(
    empty_home_cli, published_model, save_image
):
    empty_home_cli.run("models", "install", "remote")
    (empty_home_cli.home / "models/remote.onnx").write_bytes(b"other")
    assert "hash" in empty_home_cli.run_expecting_failure(
        "identify", save_image("a.png", MEMBER_PHOTO), "--photo"
    )
    empty_home_cli.run("models", "install", "remote")
    assert empty_home_cli.identify_names(save_image("a.png", MEMBER_PHOTO), "--photo") == [
        "unknown"
    ]


def test_identify_custom_recogniser_without_thresholds_fails(enrolled_cli, frames, tmp_path):
    # Appending a doc_string field to the protobuf changes its hash, making it a custom model.
    (custom_path := tmp_path / "mine.onnx").write_bytes(RECOGNISER.read_bytes() + b"\x32\x04mine")
    assert "lensfr-train deploy" in enrolled_cli.run("models", "install", custom_path).stdout
    assert "no measured thresholds" in enrolled_cli.run_expecting_failure("identify", frames.member)
    first, second, nobody = enrolled_cli.json(
        "identify", frames.member, frames.member_again, frames.nobody, "--embedding"
    )
    assert (first["status"], first["score"], nobody["embedding"]) == ("unknown", None, None)
    assert np.dot(first["embedding"], second["embedding"]) > 0.7


def test_models_install_file_is_not_a_recogniser_fails(empty_home_cli, tmp_path):
    (invalid_path := tmp_path / "junk.onnx").write_bytes(b"junk")
    (unet := tmp_path / "u.onnx").write_bytes(
        (PACKAGE_MODEL_DIRECTORY / "unet.onnx").read_bytes() + b"\x32\x00"
    )
    assert "not an ONNX model" in empty_home_cli.run_expecting_failure(
        "models", "install", invalid_path
    )
    assert "recogniser's outputs" in empty_home_cli.run_expecting_failure("models", "install", unet)


def test_import_lensfr_disables_telemetry_before_onnxruntime_loads():
    expressions = "os.environ['ORT_DISABLE_TELEMETRY'], 'onnxruntime' in sys.modules"
    code = f"import os, sys, lensfr; print({expressions})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == [
        "1",
        "False",
    ]


def write_custom_manifest(directory, **changes):
    shutil.copy(RECOGNISER, directory / "mine.onnx")
    manifest = json.loads(RECOGNISER.with_suffix(".json").read_bytes())
    text = json.dumps(manifest | {"name": "mine", "file": "mine.onnx"} | changes)
    (directory / "mine.json").write_text(text)
    return directory / "mine.json"


@pytest.mark.parametrize(
    "changes",
    [
        {"strangers": {"whitening": "AAAAAA==", "tails": {}}},
        {"strangers": {"whitening": "AAAAAA==", "tails": {"all": [0, -0.1]}}},
        {"strangers": {"whitening": "AAAA", "tails": {"all": [0, 0.1]}}},
        {"role": "detector"},
        {"name": "../outside"},
    ],
)
def test_models_install_invalid_manifest_fails(empty_home_cli, tmp_path, changes):
    assert "not a model manifest" in empty_home_cli.run_expecting_failure(
        "models", "install", write_custom_manifest(tmp_path, **changes)
    )


def test_embeddings_changed_input_convention_are_recomputed(enrolled_cli, frames, tmp_path):
    reversed_colours = {"order": "BGR", "mean": [100] * 3, "deviation": [90] * 3}
    enrolled_cli.run("models", "install", write_custom_manifest(tmp_path, input=reversed_colours))
    assert enrolled_cli.json("identify", frames.member)[0]["score"] == 1


def test_models_install_without_names_requires_sface(empty_home_cli, tmp_path):
    assert "sface" in empty_home_cli.run_expecting_failure("models", "install", "--from", tmp_path)


def test_threshold_format_1_manifest_keeps_safety_factor(enrolled_cli, tmp_path):
    def install_and_get_thresholds(**changes):
        enrolled_cli.run("models", "install", write_custom_manifest(tmp_path, **changes))
        with open_recognition(Home.open(enrolled_cli.home), MatchSettings()) as recognition:
            return recognition.matcher.compute_threshold(), recognition.thresholds

    old, thresholds = install_and_get_thresholds(format=1, caution=1)
    new, _ = install_and_get_thresholds(format=2, caution=1)
    stricter, _ = install_and_get_thresholds(format=2, caution=4)
    assert old == thresholds.compute_threshold_at_fmr(1 / 450_000)
    assert new == thresholds.compute_threshold_at_fmr(1 / 30_000)
    assert stricter == thresholds.compute_threshold_at_fmr(1 / 120_000)


def test_enrol_and_status_built_in_recogniser_show_upgrade_hint(enrolled_cli, frames, outside_data):
    def check_hints():
        outputs = (
            enrolled_cli.run("enroll", "Ada", frames.member_again).stderr,
            enrolled_cli.run("status").stdout,
        )
        return ["For a better one: lensfr models install" in text for text in outputs]

    assert check_hints() == [True, True]
    enrolled_cli.run("models", "install", "--from", outside_data / "models")
    assert check_hints() == [False, False]


def test_models_install_first_address_fails_uses_fallback(
    empty_home_cli, published_model, monkeypatch
):
    url = json.loads((empty_home_cli.home / "models/remote.json").read_text())["url"]
    published_model.rename(published_model.with_suffix(".copy"))
    assert "HTTP 404" in empty_home_cli.run_expecting_failure("models", "install", "remote")
    monkeypatch.setitem(FALLBACK_URLS, "remote", url.replace(".onnx", ".copy"))
    empty_home_cli.run("models", "install", "remote")
    assert get_active_models(empty_home_cli)["recogniser"] == "remote"


@pytest.mark.parametrize(
    ("operators", "expected_mean"),
    [("Sub Mul Conv", 0), ("Constant Sub Constant Div Conv", 0), ("Conv Sub Mul", 127.5)],
)
def test_infer_input_convention_self_normalising_graph_gets_raw_values(operators, expected_mean):
    def encode_field(number, value):
        return bytes([number << 3 | 2, len(value)]) + value

    nodes = [encode_field(1, encode_field(4, name.encode())) for name in operators.split()]
    model = b"\x08\x07" + encode_field(7, b"".join(nodes))
    assert infer_input_convention(model).mean == (expected_mean,) * 3
