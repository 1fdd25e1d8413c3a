"""Compares decisions on an emulated Cortex-A72, with aarch64 wheels, with native decisions."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from testbed.commands import RAW_FORMAT_OPTIONS

pytestmark = pytest.mark.arm


def calibrate_and_replay(python, home, frames, recording):
    def run_program(module, *arguments):
        program = f"from lensfr.{module} import main; main()"
        command = [python, "-c", program, "--home", home, *arguments]
        result = subprocess.run(
            list(map(str, command)), capture_output=True, text=True, check=False, timeout=900
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    run_program("calibrate.cli", "--point-source", frames.point_source, *RAW_FORMAT_OPTIONS)
    run_program("device.cli.main", "enroll", "Ada", frames.member_again)
    events = run_program("device.cli.main", "run", "--replay", recording, "--json")
    return [json.loads(line) for line in events.splitlines()]


def test_replay_on_emulated_pi_matches_native_decisions(frames, tmp_path):
    subprocess.run([Path(__file__).parents[2] / ".ci/pi4", tmp_path], check=True, timeout=1800)
    emulated_python = tmp_path / "python"
    machine = subprocess.check_output(
        [emulated_python, "-c", "import os; print(os.uname().machine)"], timeout=120
    )
    assert machine == b"aarch64\n"
    recording = tmp_path / "recording"
    recording.mkdir()
    sequence = [
        (subject, side)
        for subject in ("member", "stranger", "stranger")
        for side in ("left", "right")
    ]
    for index, (subject, side) in enumerate(sequence):
        (recording / f"{index}-{side}.npy").symlink_to(getattr(frames, f"{subject}_{side}"))

    native_events = calibrate_and_replay(sys.executable, tmp_path / "here", frames, recording)
    emulated_events = calibrate_and_replay(emulated_python, tmp_path / "there", frames, recording)
    print(native_events, emulated_events, sep="\n")
    assert [(event["name"], event["reason"]) for event in native_events] == [
        ("Ada", "recognised"),
        (None, "unknown"),
    ]
    for native_event, emulated_event in zip(native_events, emulated_events, strict=True):
        assert emulated_event == native_event | {
            "score": pytest.approx(native_event["score"], abs=0.03)
        }
