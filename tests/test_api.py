"""Tests the Python API, and that `lensfr` is the only top-level package that it needs."""

import re
import subprocess
import sys
from contextlib import closing
from datetime import date
from pathlib import Path

import numpy as np
import pytest

import lensfr
from lensfr.api.context import Context
from lensfr.device.storage.home import Home
from testbed.frames import IMPOSTOR_PHOTO, MEMBER_PHOTO


def test_api_manual_examples_run_without_error(frames, save_image, tmp_path, monkeypatch):
    raw_paths = {"point": frames.point_source, "ada": frames.member, "visitor": frames.member_again}
    for name, frame in raw_paths.items():
        save_image(f"{name}.png", np.load(frame))
    save_image("grace.jpg", IMPOSTOR_PHOTO)
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[1] / "docs/api.md").read_text("utf-8")
    examples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    namespace = {}
    for example in examples:
        exec(example, namespace)
    assert len(examples) >= 6


def test_api_array_input_matches_file_input_and_is_not_modified(enrolled_cli, frames):
    pixels = np.load(frames.member_again)
    photo = MEMBER_PHOTO.copy()
    pixels.flags.writeable = photo.flags.writeable = False
    with lensfr.Installation(enrolled_cli.home) as installation:
        assert installation.identify(pixels) == installation.identify(str(frames.member_again))
        assert installation.identify(photo, photo=True).name == "Ada"
        assert installation.enroll("Ada", pixels).person.views == 2
        with pytest.raises(lensfr.LensfrError, match="uint8"):
            installation.identify(photo / 255, photo=True)


def test_installation_changed_by_another_program_sees_changes(enrolled_cli, frames):
    with lensfr.Installation(enrolled_cli.home) as installation:
        assert installation.identify(frames.stranger).name is None
        enrolled_cli.run("enroll", "Grace", frames.stranger)
        assert installation.identify(frames.stranger).name == "Grace"
        enrolled_cli.run("enroll", "Ada", frames.member_again)
        previous_score = installation.identify(frames.member).score
        enrolled_cli.write_config('[matching]\ndistance = "min"')
        assert (
            previous_score
            < installation.identify(frames.member).score
            == pytest.approx(1, abs=0.05)
        )


@pytest.mark.parametrize(
    "change", [{"enabled": "no"}, {"expires": "31/12/27"}, {"hours": "9-5"}, {"expiry": date.max}]
)
def test_people_change_invalid_argument_raises_type_error(enrolled_cli, change):
    with pytest.raises(TypeError, match=next(iter(change))):
        lensfr.Installation(enrolled_cli.home).people.change("Ada", **change)
    assert len(enrolled_cli.json("events")) == 1


def test_import_user_modules_with_same_names_do_not_interfere(tmp_path):
    for name in ("models", "device", "train", "calibrate"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('imported')")
    code = "import lensfr; print(sum(m.in_use for m in lensfr.Installation('home').models.all()))"
    command = [sys.executable, "-c", code]
    assert subprocess.check_output(command, cwd=tmp_path, text=True, timeout=60) == "5\n"


def test_replay_diagnostics_appear_only_with_verbose(enrolled_cli, frames, tmp_path):
    enrolled_cli.write_config('liveness = "off"')
    (tmp_path / "visit").mkdir()
    (tmp_path / "visit/1.npy").symlink_to(frames.member_again)
    assert enrolled_cli.run("run", "--replay", tmp_path / "visit").stderr == ""
    assert "Fused 1" in enrolled_cli.run("--verbose", "run", "--replay", tmp_path / "visit").stderr


def test_shared_networks_are_reused_until_the_models_change(tmp_path):
    def load_recogniser():
        with closing(Context(Home.open(tmp_path), None)) as context:
            context.shares_networks = True
            return context.get_pipeline().recogniser

    recogniser = load_recogniser()
    assert load_recogniser() is recogniser
    lensfr.Installation(tmp_path).models.install("small-recogniser")
    assert load_recogniser() is not recogniser
