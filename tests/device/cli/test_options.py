"""No command takes an option that it would ignore, or recommends one that it lacks."""

import pytest
from click.testing import CliRunner

from lensfr.calibrate.mask.cli import main as mask
from testbed.commands import RAW_FORMAT_OPTIONS
from testbed.frames import MEMBER_PHOTO


@pytest.fixture(autouse=True)
def _use_temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()


@pytest.mark.parametrize(
    ("program", "command", "ignored"),
    [
        ("run", "reconstruct file --out .", "--unet"),
        ("run", "reconstruct file --out .", "--no-unet"),
        ("run", "identify file", "--embedding"),
        ("run", "enroll Ada file --simulate", "--photo"),
        ("run", "enroll Ada file", "--lux 500"),
        ("run", "run --simulate", "--as print"),
        ("run", "run --replay .", "--as print"),
        ("run", "token --new", "--simulate"),
        ("run", "people import file", "--bring-back"),
        ("run", "models install mine.onnx", "--from ."),
        ("train", "distil . --role detector", "--lensless 0.25"),
        ("train", "distil . --role aligner", "--lensless 0.5"),
        ("train", "distil . --role recogniser --lensless 0", "--cameras 2"),
        ("train", "unet . --calibration file", "--cameras 2"),
        ("train", "unet . --camera paper", "--cameras 2"),
        ("train", "evaluate . --camera lens", "--lux 500"),
        ("train", "evaluate . --camera lens", "--unet unet"),
        ("train", "evaluate . --camera lens", "--method conjugate"),
        ("train", "evaluate . --camera paper", "--width 300"),
        ("train", "evaluate . --calibration file", "--camera designed"),
        ("train", "evaluate . --calibration file", "--write-thresholds"),
        ("train", "evaluate .", "--references ."),
        ("train", "evaluate .", "--images ."),
        ("train", "evaluate .", "--gap 2"),
        ("train", "evaluate . --protocol open", "--scores scores.csv"),
        ("train", "evaluate .", "--light-field"),
        ("train", "evaluate . --protocol open --features lbp", "--recogniser sface"),
    ],
)
def test_commands_inapplicable_option_is_usage_error(empty_home_cli, program, command, ignored):
    result = getattr(empty_home_cli, program)(*command.split(), *ignored.split(), ok=False)
    assert result.exit_code == 2
    assert f"Error: {ignored.split()[0]} " in result.stderr


def test_mask_command_seed_for_mura_is_usage_error():
    result = CliRunner().invoke(mask, ["--out", "a.png", "--kind", "mura", "--seed", "1"])
    assert result.exit_code == 2
    assert "Error: --seed " in result.stderr


def test_calibrate_format_contradicted_by_file_fails(empty_home_cli, save_image):
    result = empty_home_cli.calibrate(
        "--point-source", save_image("a.png", MEMBER_PHOTO[..., 0]), *RAW_FORMAT_OPTIONS, ok=False
    )
    assert "own bit depth is 8" in result.stderr


@pytest.mark.parametrize("name", ["a.jpg", "a.webp", "a.png"])
def test_photo_hint_appears_only_in_commands_that_accept_photos(calibrated_cli, save_image, name):
    photo = save_image(name, MEMBER_PHOTO[..., 0] if name == "a.png" else MEMBER_PHOTO)
    assert "--photo" in calibrated_cli.run_expecting_failure("identify", photo)
    assert "--photo" in calibrated_cli.run_expecting_failure("enroll", "Ada", photo)
    assert "--" not in calibrated_cli.run_expecting_failure("reconstruct", photo, "--out", "out")
    assert "--photo" not in calibrated_cli.calibrate("--point-source", photo, ok=False).stderr
