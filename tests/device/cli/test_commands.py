import subprocess
import sys

import numpy as np
import pytest

from testbed.commands import RAW_FORMAT_OPTIONS
from testbed.frames import compute_correlation, read_png
from testbed.hardware import LIGHTS, follow_pose_prompts


def summarise_decisions(rows):
    """Return (event type, name or else reason) for each event in `rows`."""
    return [(row["event"], row["name"] or row["reason"]) for row in rows]


def test_reconstruct_face_option_writes_only_detected_faces(calibrated_cli, frames, tmp_path):
    calibrated_cli.run("reconstruct", frames.member, frames.nobody, "--out", tmp_path / "whole")
    calibrated_cli.run(
        "reconstruct", frames.member, frames.nobody, "--out", tmp_path / "faces", "--face"
    )
    assert read_png(tmp_path / "whole/nobody.png").shape == (380, 504, 3)
    assert [path.name for path in (tmp_path / "faces").iterdir()] == ["member.png"]
    assert read_png(tmp_path / "faces/member.png").shape == (112, 112, 3)


def test_reconstruct_with_unet_increases_correlation_of_captures(calibrated_cli, frames, tmp_path):
    correlations = {}
    for flag in ("--unet", "--no-unet"):
        calibrated_cli.run(
            "reconstruct", frames.member, frames.member_again, "--out", tmp_path, "--face", flag
        )
        correlations[flag] = compute_correlation(
            read_png(tmp_path / "member.png"), read_png(tmp_path / "again.png")
        )
    assert correlations["--unet"] > correlations["--no-unet"] > 0.8


def test_reconstruct_output_path_conflict_fails(calibrated_cli, frames, save_image, tmp_path):
    pixels = np.load(frames.member)
    raw = save_image("a.png", pixels)
    same_stem = save_image("b/a.npy", pixels)
    assert "replace a raw frame" in calibrated_cli.run_expecting_failure(
        "reconstruct", raw, "--out", tmp_path
    )
    assert "Two frames" in calibrated_cli.run_expecting_failure(
        "reconstruct", raw, same_stem, "--out", tmp_path / "out"
    )


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_identify_rotated_camera_matches(enrolled_cli, frames, save_image, degrees):
    def save_rotated_frame(path):
        return save_image(path.name, np.ascontiguousarray(np.rot90(np.load(path), degrees // 90)))

    bayer_order = "".join(np.rot90(np.array([["B", "G"], ["G", "R"]]), degrees // 90).flat)
    enrolled_cli.calibrate(
        "--point-source",
        save_rotated_frame(frames.point_source),
        *RAW_FORMAT_OPTIONS,
        "--bayer",
        bayer_order,
        "--rotate",
        degrees,
    )
    assert enrolled_cli.identify_names(save_rotated_frame(frames.member_again)) == ["Ada"]


def test_identify_noise_or_empty_scene_matches_nobody(enrolled_cli, frames, save_image, rng):
    shape = (1520, 2028)
    files = [frames.nobody]
    for level, sigma in ((256, 4), (300, 20), (1500, 40), (2000, 1000)):
        noise = rng.normal(level, sigma, shape).clip(0, 4095).astype(np.uint16)
        files.append(save_image(f"{level}.npy", noise))
    assert set(enrolled_cli.identify_names(*files)) <= {"no_face", "poor_quality"}


def test_identify_overexposed_frame_is_poor_quality(enrolled_cli, frames, save_image):
    overexposed = np.minimum((np.load(frames.member).astype(int) - 256) * 8 + 256, 4095).clip(0)
    (row,) = enrolled_cli.json("identify", save_image("a.npy", overexposed))
    assert (row["status"], row["name"]) == ("poor_quality", None)
    assert "overexposed" in row["reason"]


def test_commands_missing_prerequisite_give_hints(empty_home_cli, frames, tmp_path):
    assert "lensfr-calibrate" in empty_home_cli.run_expecting_failure("identify", frames.member)
    assert "people list" in empty_home_cli.run_expecting_failure("people", "remove", "Nobody")
    assert "--home" in empty_home_cli.run_expecting_failure(
        "--home", frames.member, "people", "list"
    )
    assert "--home" in empty_home_cli.run_expecting_failure(
        "people", "list", "--home", frames.member
    )


def test_commands_without_recognition_import_no_model_libraries(empty_home_cli):
    invocation = "import sys, lensfr.device.cli.main as m; m.main(standalone_mode=False)"
    code = f"{invocation}; print(*sys.modules)"
    for command in (["--help"], ["lock"], ["people", "list"]):
        output = subprocess.check_output(
            [sys.executable, "-c", code, *command], text=True, timeout=60
        )
        assert not {"cv2", "onnxruntime", "scipy", "torch"} & set(output.split())


def test_replay_decides_without_unlocking_or_logging(enrolled_cli, frames, board, tmp_path):
    enrolled_cli.write_config(board.config())
    directory = tmp_path / "replay"
    directory.mkdir()
    sequence = [frames.member_again] * 3 + [frames.nobody] * 25 + [frames.stranger] * 3
    for index, frame in enumerate(sequence):
        (directory / f"{index}.npy").symlink_to(frame)
    assert summarise_decisions(enrolled_cli.json("run", "--replay", directory)) == [
        ("granted", "Ada"),
        ("denied", "unknown"),
    ]
    enrolled_cli.run("people", "expire", "Ada", "2020-01-31")
    enrolled_cli.write_config("trust_clock = true\n" + board.config())
    assert enrolled_cli.json("run", "--replay", directory)[0]["reason"] == "expired"
    assert board.received_commands == []
    assert enrolled_cli.json("events", "--event", "granted", "--event", "denied") == []


def test_record_with_illuminators_replays_to_grant(
    enrolled_cli, frames, fake_camera, spawn_lensfr, tmp_path
):
    enrolled_cli.write_config(LIGHTS)
    fake_camera.set(board=5, lit={23: frames.member_left, 24: frames.member_right})
    # The lit side changes at random, and 30 frames almost certainly include a change.
    assert (
        spawn_lensfr(enrolled_cli.home, "record", tmp_path / "visit", "--frames", 30).finish()[0]
        == 0
    )
    assert summarise_decisions(enrolled_cli.json("run", "--replay", tmp_path / "visit")) == [
        ("granted", "Ada")
    ]
    assert "not empty" in enrolled_cli.run_expecting_failure("record", tmp_path / "visit")


def test_enroll_without_daemon_opens_camera(calibrated_cli, frames, fake_camera, spawn_lensfr):
    enrolment = spawn_lensfr(calibrated_cli.home, "enroll", "Ada")
    assert "Turn your head" in follow_pose_prompts(enrolment, fake_camera, frames.poses)
    assert enrolment.finish()[0] == 0
    assert calibrated_cli.count_samples() == {"Ada": 5}
