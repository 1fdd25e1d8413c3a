"""The three stages of docs/build.md, followed with the real daemon on the fake hardware."""

import re
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from lensfr.calibrate.mask.cli import main as design_mask
from lensfr.device.simulation.optics.reference import build_named_camera
from lensfr.device.simulation.optics.scene import Scene
from lensfr.device.simulation.presentations import Head
from testbed.commands import RAW_FORMAT_OPTIONS
from testbed.frames import (
    BACKGROUND,
    MEMBER_LANDMARKS,
    MEMBER_PHOTO,
    render_illuminated_frames,
)
from testbed.hardware import DIMMED, follow_pose_prompts, wait_until

GUIDE = (Path(__file__).parents[2] / "docs/build.md").read_text("utf-8")
DISTANCES_MM = (300, 345, 400, 460, 530)


def read_guide_arguments(stage, program):
    """Return the arguments of each command of `program` in the guide's section on `stage`."""
    section = GUIDE.split(f"\n## Stage {stage}")[1].split("\n## ")[0]
    commands = re.findall(rf"^(?:sudo )?{program} ([^#\n]*)", section, re.MULTILINE)
    return [command.split() for command in commands]


@pytest.mark.parametrize("stage", [1, 2, 3], ids=["lens", "pinhole", "mask"])
def test_build_stage_followed_from_guide_unlocks(
    stage,
    empty_home_cli,
    board,
    fake_camera,
    pins,
    spawn_lensfr,
    save_image,
    rng,
    monkeypatch,
    tmp_path,
):
    cli = empty_home_cli
    monkeypatch.chdir(tmp_path)
    aperture = "lens"
    for arguments in read_guide_arguments(stage, "lensfr-mask"):
        assert CliRunner().invoke(design_mask, [*arguments, "--no-report"]).exit_code == 0
        aperture = next(argument for argument in arguments if argument.endswith(".png"))
    camera = build_named_camera(aperture)

    def save_scene(name, photo=MEMBER_PHOTO, **options):
        frame = camera.capture_frame(Scene(photo, BACKGROUND, **options), rng)
        return save_image(f"{name}.npy", frame.pixels)

    if stage == 1:
        fake_camera.set(scene=save_scene("room"))
    else:
        point = np.mean([frame.pixels for frame in camera.capture_point_source(rng)], axis=0)
        # The installer switches the point source on at the first prompt, and off at the second.
        scenes = [save_image("off.npy", point * 0 + 256), save_image("on.npy", point)]
        monkeypatch.setattr("click.prompt", lambda *_, **__: fake_camera.set(scene=scenes.pop()))
    live_arguments, arguments = read_guide_arguments(stage, "lensfr-calibrate")
    assert live_arguments == ["--live"]
    assert re.search(r"Verdict: +good", cli.calibrate(*arguments).stdout)

    pins.add_pwm()
    cli.write_config(board.config().replace('liveness = "off"', "trust_clock = true") + DIMMED)
    nobody = save_scene("nobody", BACKGROUND[:1, :1])
    poses = [save_scene(f"at-{distance}", distance=distance) for distance in DISTANCES_MM]
    fake_camera.set(scene=nobody)
    enrolment = spawn_lensfr(cli.home, "enroll", "Ada")
    guidance = follow_pose_prompts(enrolment, fake_camera, poses)
    assert enrolment.finish()[0] == 0, guidance

    fake_camera.set(scene=nobody)
    daemon = spawn_lensfr(cli.home, "run", "--json")
    daemon.wait_for_event("started")
    visit = Scene(MEMBER_PHOTO, BACKGROUND, distance=430, offset=(25, -15))
    lit = render_illuminated_frames(camera, Head(MEMBER_LANDMARKS), visit, tmp_path)
    assert "open" not in board.received_commands
    fake_camera.set(**lit | {"noisy": False})
    assert daemon.wait_for_event("granted")["name"] == "Ada"
    wait_until(lambda: "open" in board.received_commands)


def test_enrolment_through_lens_still_matches_through_pinhole(empty_home_cli, save_image, rng):
    scene = Scene(MEMBER_PHOTO, BACKGROUND)
    sharp = save_image("lens.npy", build_named_camera("lens").capture_frame(scene, rng).pixels)
    empty_home_cli.calibrate("--lens", sharp, *RAW_FORMAT_OPTIONS)
    empty_home_cli.run("enroll", "Ada", sharp)
    pinhole = build_named_camera("pinhole")
    point = save_image("point.npy", pinhole.capture_point_source(rng, frames=1)[0].pixels)
    empty_home_cli.calibrate("--point-source", point, *RAW_FORMAT_OPTIONS)
    visit = save_image("visit.npy", pinhole.capture_frame(scene, rng).pixels)
    assert empty_home_cli.identify_names(visit) == ["Ada"]
