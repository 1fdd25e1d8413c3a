"""Tests the research workflow: a user's own captures as input, and arrays as output."""

import cv2
import numpy as np
import pytest

import lensfr
from testbed.frames import MEMBER_PHOTO, compute_correlation


def test_reconstruct_float_input_matches_counts_up_to_scale(calibrated_cli, frames, rng):
    point = np.load(frames.point_source) - 256.0
    frame = np.load(frames.member) - 256.0
    stray_light = np.linspace(0, 2000, point.shape[1]) + rng.normal(0, 1, point.shape)
    with lensfr.Installation(calibrated_cli.home) as installation:
        expected = installation.reconstruct(frames.member)
        assert np.allclose(
            installation.reconstruct(1e-9 * frame) * 1e9, expected, atol=expected.max() / 1e3
        )
        with pytest.raises(lensfr.LensfrError, match="dark frames are brighter"):
            installation.calibrate(1e-9 * (point + stray_light), dark=stray_light, bayer="BGGR")
        raw_format = {"bayer": "BGGR", "bit_depth": 12, "black_level": 256}
        result = installation.calibrate(
            1e-9 * (point + stray_light)[None], dark=1e-9 * stray_light, **raw_format
        )
        assert (result.verdict, result.facts["Peak"][:7]) == ("good", "unknown")
        assert compute_correlation(installation.reconstruct(frames.member), expected) > 0.99


def test_reconstruct_npy_format_is_linear_at_any_binning(calibrated_cli, frames, tmp_path):
    def reconstruct_to_array(*options):
        calibrated_cli.run(
            "reconstruct", frames.member, "--out", tmp_path, "--format", "npy", *options
        )
        return np.load(tmp_path / "member.npy")

    fine = reconstruct_to_array("--binning", 6)
    coarse = reconstruct_to_array("--binning", 12)
    assert (fine.dtype, fine.shape, coarse.shape) == ("float32", (252, 336, 3), (124, 168, 3))
    counts = np.load(frames.member).mean() - 256
    # The reconstruction includes light that missed the sensor, so its mean can be higher.
    assert 0.8 * counts < coarse.mean() < 1.6 * counts
    assert fine.mean() == pytest.approx(coarse.mean(), rel=0.05)
    face = reconstruct_to_array("--face")
    assert (face.dtype, face.shape) == ("float32", (112, 112, 3))
    error = calibrated_cli.run_expecting_failure(
        "reconstruct", frames.member, "--out", tmp_path, "--binning", 3
    )
    assert "an even number from 2 to 30" in error
    overwriting_command = (
        "reconstruct",
        tmp_path / "member.npy",
        "--out",
        tmp_path,
        "--format",
        "npy",
    )
    assert "would replace a raw frame" in calibrated_cli.run_expecting_failure(*overwriting_command)


def test_identify_embedding_option_reproduces_score(enrolled_cli, frames):
    files = frames.member, frames.member_again, frames.nobody
    enrolled, again, nobody = enrolled_cli.json("identify", *files, "--embedding")
    cosine = np.dot(enrolled["embedding"], again["embedding"])
    assert cosine == pytest.approx(again["score"], abs=0.01)
    assert nobody["embedding"] is None
    assert "embedding" not in enrolled_cli.json("identify", frames.member)[0]


def test_identify_real_jpegs_warns_once_about_gamma(empty_home_cli, outside_data, save_image):
    def convert_to_jpeg(name):
        intensity = (
            cv2.imread(str(outside_data / f"data/real/radial-small/{name}.tiff"))[..., ::-1] / 255
        )
        return save_image(f"{name}.jpg", np.round(255 * intensity ** (1 / 2.2)).astype(np.uint8))

    empty_home_cli.calibrate("--point-source", convert_to_jpeg("point_source"))
    empty_home_cli.run("enroll", "Ada", outside_data / "data/real/radial-small/00006_15000us.tiff")
    result = empty_home_cli.run(
        "identify", convert_to_jpeg("00006_10000us"), convert_to_jpeg("00113_15000us")
    )
    assert [line.split(": ")[1][:5] for line in result.stdout.splitlines()] == ["match", "unkno"]
    assert result.stderr.count("gamma") == 1


def test_replay_float_recording_grants_access(enrolled_cli, frames, save_image, tmp_path):
    for index in range(10):
        side = "left" if index % 8 < 4 else "right"
        counts = np.load(getattr(frames, f"member_{side}"))
        save_image(f"floats/{index}-{side}.npy", (counts - np.float32(256)) / 4095)
    (decision,) = enrolled_cli.json("run", "--replay", tmp_path / "floats")
    assert (decision["event"], decision["name"]) == ("granted", "Ada")


@pytest.mark.parametrize(("hole_pixels", "open_fraction"), [(4, 0.5), (1, 0.05), (1, 0.003)])
def test_calibrate_binary_mask_as_psf_reconstructs_scene(
    empty_home_cli, rng, hole_pixels, open_fraction
):
    psf = np.pad(
        np.kron(
            rng.random((128 // hole_pixels,) * 2) < open_fraction,
            np.ones((hole_pixels, hole_pixels)),
        ),
        128,
    )
    scene = np.pad(cv2.resize(MEMBER_PHOTO[..., 1], (128, 128)) / 255, 128)
    frame = np.fft.irfft2(np.fft.rfft2(scene) * np.fft.rfft2(np.fft.ifftshift(psf)))
    with lensfr.Installation(empty_home_cli.home) as installation:
        installation.calibrate(psf)
        image = installation.reconstruct(frame, binning=1)[..., 1]
    template = scene[128:256, 128:256].astype("f4")
    assert cv2.matchTemplate(image, template, cv2.TM_CCOEFF_NORMED).max() > 0.95
