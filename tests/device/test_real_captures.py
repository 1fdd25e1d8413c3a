"""Tests on captures from third-party cameras, with default options apart from the raw format."""

import cv2
import numpy as np
import pytest

import lensfr
from lensfr.device.faces.embedding import compute_embedding
from lensfr.device.inference.registry import ModelRegistry
from testbed.commands import RAW_FORMAT_OPTIONS
from testbed.frames import read_png

PEOPLE = ("00006", "00113", "00114")


@pytest.fixture(params=["built-in", "pretrained"])
def cli(request, empty_home_cli, outside_data):
    """An uncalibrated CLI harness, with the built-in or the pretrained models."""
    if request.param == "pretrained":
        empty_home_cli.run(
            "models", "install", "yunet", "mobilefacenet", "--from", outside_data / "models"
        )
    return empty_home_cli


@pytest.mark.parametrize("impostor", PEOPLE)
def test_identify_radial_mask_matches_members_and_rejects_impostor(cli, outside_data, impostor):
    directory = outside_data / "data/real/radial-small"
    cli.calibrate("--point-source", directory / "point_source.tiff")
    for name in set(PEOPLE) - {impostor}:
        cli.run("enroll", name, directory / f"{name}_15000us.tiff")
    for name in PEOPLE:
        *bright_results, dim_result = cli.identify_names(
            *(
                directory / f"{name}_{exposure_us}us.tiff"
                for exposure_us in (15000, 10000, 5000, 2000)
            )
        )
        assert bright_results == ["unknown" if name == impostor else name] * 3
        assert dim_result in (name, "unknown", "poor_quality", "no_face")


def test_identify_independent_simulation_matches_only_member(cli, outside_data):
    directory = outside_data / "data/raw-bayer"
    cli.calibrate("--point-source", directory / "point_source.png", *RAW_FORMAT_OPTIONS)
    cli.run("enroll", "001", directory / "001_neutral_400mm.png")
    probes = directory / "001_smiling_500mm.png", directory / "002_smiling_350mm.png"
    assert cli.identify_names(*probes) == ["001", "unknown"]


def test_reconstruct_diffuser_capture_resolves_fingers(empty_home_cli, outside_data, tmp_path):
    directory = outside_data / "data/real/diffuser"
    empty_home_cli.calibrate("--point-source", directory / "point_source.tif", "--black-level", 34)
    empty_home_cli.run("reconstruct", directory / "hand.tif", "--out", tmp_path)
    image = read_png(tmp_path / "hand.png")[..., 0].astype(float)
    height, width = image.shape
    across_fingers = image[int(0.3 * height) : int(0.72 * height), int(0.67 * width)] > 100
    assert np.count_nonzero(np.diff(across_fingers.astype(int)) == 1) in (3, 4)
    assert image[height // 2, width // 2] > 4 * np.median(image)


def test_reconstruct_white_cat_has_low_chroma_noise(empty_home_cli, outside_data, tmp_path):
    directory = outside_data / "data/real/cat"
    empty_home_cli.calibrate("--point-source", directory / "psf.tif")
    empty_home_cli.run("reconstruct", directory / "cat.tif", "--out", tmp_path, "--format", "npy")
    intensity = cv2.GaussianBlur(np.load(tmp_path / "cat.npy"), (0, 0), 4)
    intensity /= intensity[190:270, 180:280].mean(axis=(0, 1))
    assert np.std(intensity - intensity.mean(axis=2, keepdims=True)) < 0.04


@pytest.mark.parametrize("method", ["wiener", "iterative"])
def test_reconstruct_circles_capture_separates_discs(
    empty_home_cli, outside_data, tmp_path, method
):
    directory = outside_data / "data/real/circles"
    empty_home_cli.calibrate("--point-source", directory / "psf.png")
    empty_home_cli.run(
        "reconstruct", directory / "circles.png", "--out", tmp_path, "--method", method
    )
    blue = read_png(tmp_path / "circles.png")[..., 2]
    assert np.mean(blue == 255) < 0.002
    assert cv2.connectedComponents(np.uint8(blue > 200))[0] > 7


def test_reconstruct_iterative_with_full_sensor_mask_beats_wiener(pretrained_cli, outside_data):
    small, full = (outside_data / "data/real" / name for name in ("radial-small", "radial-full"))
    with lensfr.Installation(pretrained_cli.home) as installation:
        installation.calibrate([small / "point_source.tiff"])
        reference_face = installation.reconstruct_face(small / "00006_15000us.tiff")
        installation.calibrate([full / "point_source.tiff"])
        faces = [
            installation.reconstruct_face(full / "00006_2000us.tiff", method=method)
            for method in ("wiener", "iterative")
        ]
    recogniser = ModelRegistry(pretrained_cli.home / "models").load_network("recogniser")
    wiener, iterative = (
        compute_embedding(recogniser, face) @ compute_embedding(recogniser, reference_face)
        for face in faces
    )
    assert iterative > wiener


def test_commands_saturated_frame_report_overexposure(empty_home_cli, outside_data, tmp_path):
    directory = outside_data / "data/real/radial-full"
    result = empty_home_cli.calibrate("--point-source", directory / "point_source.tiff")
    assert "runs off the sensor" in result.stdout
    frame = directory / "00006_15000us.tiff"
    assert "overexposed" in empty_home_cli.run("reconstruct", frame, "--out", tmp_path).stderr
    assert "poor quality, overexposed" in empty_home_cli.run("identify", frame).stdout


@pytest.mark.parametrize(
    "scene",
    ["diffuser/hand.tif", "radial-small/00006_15000us.tiff", "radial-full/00006_2000us.tiff"],
)
def test_calibrate_real_scene_as_point_source_fails(empty_home_cli, outside_data, scene):
    result = empty_home_cli.calibrate(
        "--point-source", outside_data / "data/real" / scene, ok=False
    )
    assert "scene" in result.stderr
