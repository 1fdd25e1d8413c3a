"""The installer's live view, and the calibration of a lens."""

import re
import signal
from contextlib import closing

import numpy as np
import pytest

import lensfr
from lensfr.calibrate.terminal_view import show_views
from lensfr.calibrate.view import analyse_frame
from lensfr.device.imaging.calibration import Calibration
from lensfr.device.simulation.optics.camera import build_camera
from lensfr.device.simulation.optics.lens import Lens, LensCamera
from lensfr.device.simulation.optics.reference import MASKS
from lensfr.device.simulation.optics.scene import Scene
from lensfr.device.simulation.optics.sensor import Sensor
from testbed.commands import RAW_FORMAT_OPTIONS
from testbed.frames import BACKGROUND, DETECTOR, IMPOSTOR_PHOTO, MEMBER_PHOTO
from testbed.hardware import CliProcess, wait_until
from tests.support.daemon import get_door_state

UNFOCUSED_LENS = Lens(focus_distance=40)


class CalibrateProcess(CliProcess):
    command = (*CliProcess.command[:2], "from lensfr.calibrate.cli import main; main()")


def capture_through_lens(lens, rng, photo=MEMBER_PHOTO, **options):
    return LensCamera(lens, Sensor()).capture_frame(Scene(photo, BACKGROUND, **options), rng)


def test_watch_camera_shimmed_gap_raises_sharpness(empty_home_cli, fake_camera, save_image, rng):
    def watch_gap(gap, offset):
        camera = build_camera(MASKS["balanced"](rng), gap, Sensor())
        (frame,) = camera.capture_point_source(rng, frames=1, offset=offset)
        fake_camera.set(scene=save_image(f"{gap}.npy", frame.pixels), paced=False)
        return next(view for view in views if view.sharpness is not None)

    with lensfr.Installation(empty_home_cli.home) as door, closing(door.watch_camera()) as views:
        narrow = watch_gap(2.2, (150, 0))
        shimmed = watch_gap(3, (0, 0))
    assert narrow.target == "point source"
    assert "Widen it by about 0.8 mm" in narrow.advice[0]
    assert "to your right" in narrow.advice[1]
    assert narrow.aim == pytest.approx(150 / 400 * 2.2 / 6.287, abs=0.01)
    assert shimmed.advice == []
    assert shimmed.aim < 0.01
    assert shimmed.best_sharpness == shimmed.sharpness > narrow.sharpness + 6
    assert not (empty_home_cli.home / "calibration.npz").exists()


def test_view_of_face_gives_aim_and_focus(rng, capsys, monkeypatch):
    sharp = analyse_frame(capture_through_lens(Lens(), rng, offset=(0, 180)), DETECTOR, 0)
    blurred = analyse_frame(capture_through_lens(UNFOCUSED_LENS, rng), DETECTOR, 0)
    assert sharp.target == "face"
    assert "move up" in sharp.advice[0]
    assert sharp.sharpness > blurred.sharpness + 6

    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    show_views([sharp])
    assert re.search(r"▀.*Aim: \d+% off centre.*Sharpness: -?\d", capsys.readouterr().out, re.S)


def test_live_view_with_running_daemon_suspends_and_resumes_recognition(
    enrolled_cli, board, fake_camera, frames, spawn_lensfr
):
    fake_camera.set(scene=frames.nobody)
    enrolled_cli.write_config(board.config())
    daemon = spawn_lensfr(enrolled_cli.home, "run", "--json")
    daemon.wait_for_event("started")
    with closing(CalibrateProcess(enrolled_cli.home, "--live")) as view:
        wait_until(lambda: "live view" in str(get_door_state(enrolled_cli)["problems"]))
        fake_camera.set(scene=frames.member_again)
        wait_until(lambda: view.printed.count("best so far") > 3, 60)
        assert "Another live view" in enrolled_cli.calibrate("--live", ok=False).stderr
        assert "open" not in board.received_commands
        view.popen.send_signal(signal.SIGINT)
        assert view.finish()[0] == 0
    assert daemon.wait_for_event("granted")["name"] == "Ada"


@pytest.mark.parametrize("lens", [Lens(), Lens(6, 1.4)], ids=["3.2 mm", "6 mm"])
def test_calibrate_lens_from_file_recognises_member_only(empty_home_cli, save_image, rng, lens):
    def save_frame(name, photo, **options):
        return save_image(name, capture_through_lens(lens, rng, photo, **options).pixels)

    member = save_frame("member.npy", MEMBER_PHOTO)
    assert "good" in empty_home_cli.calibrate("--lens", member, *RAW_FORMAT_OPTIONS).stdout
    assert Calibration.read_file(empty_home_cli.home / "calibration.npz").has_lens
    empty_home_cli.run("enroll", "Ada", member)
    again = save_frame("again.npy", MEMBER_PHOTO, offset=(110, 30), distance=550)
    stranger = save_frame("stranger.npy", IMPOSTOR_PHOTO)
    assert empty_home_cli.identify_names(again, stranger) == ["Ada", "unknown"]


def test_calibrate_lens_blurred_or_blank_frame_is_not_good(empty_home_cli, frames, save_image, rng):
    unfocused = save_image("unfocused.npy", capture_through_lens(UNFOCUSED_LENS, rng).pixels)
    black = save_image("black.npy", np.full((1520, 2028), 256, np.uint16))
    for path in (unfocused, frames.member, black):
        output = empty_home_cli.calibrate("--lens", path, *RAW_FORMAT_OPTIONS).stdout
        assert "little fine detail" in output, path
