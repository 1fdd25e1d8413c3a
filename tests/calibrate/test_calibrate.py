from dataclasses import replace

import numpy as np
import pytest

from lensfr.device.imaging.calibration import Calibration
from testbed.commands import RAW_FORMAT_OPTIONS
from testbed.frames import compute_correlation, read_png
from tests.support.dng import write_dng


def load_calibration(cli):
    return Calibration.read_file(cli.home / "calibration.npz")


def to_counts(values):
    return np.clip(values, 0, 4095).round().astype(np.uint16)


def test_calibrate_clean_source_is_good_and_writes_report(empty_home_cli, frames):
    output = empty_home_cli.calibrate(
        "--point-source", frames.point_source, *RAW_FORMAT_OPTIONS
    ).stdout
    assert "good" in output
    assert "507×380" in output
    assert read_png(empty_home_cli.home / "calibration.png").shape == (800, 1300, 3)


@pytest.mark.parametrize("with_darks", [False, True])
def test_calibrate_hot_pixels_and_stray_light_are_removed(
    enrolled_cli, frames, save_image, rng, with_darks
):
    baseline = load_calibration(enrolled_cli)
    point = np.load(frames.point_source)
    rows, columns = np.mgrid[:1520, :2028]
    contamination = 40 * np.exp(-((rows - 500) ** 2 + (columns - 1400) ** 2) / 900**2)
    hot_pixels = rng.integers(0, (1520, 2028), (300, 2))
    contamination[tuple(hot_pixels.T)] = rng.uniform(1000, 5000, 300)

    def save_contaminated_frame(name, pixels):
        return save_image(
            name, to_counts(pixels + contamination + rng.normal(0, 3, contamination.shape))
        )

    dark_frames = [save_contaminated_frame("d1.npy", 256), save_contaminated_frame("d2.npy", 256)]
    dark_options = ["--dark", *dark_frames] if with_darks else []
    enrolled_cli.calibrate(
        "--point-source",
        save_contaminated_frame("lit.npy", point),
        *dark_options,
        *RAW_FORMAT_OPTIONS,
    )
    result = load_calibration(enrolled_cli)
    assert 290 <= len(result.hot_pixels) <= 305
    assert result.centre == pytest.approx(baseline.centre, abs=8)
    assert result.psf.sum() == pytest.approx(baseline.psf.sum(), rel=0.15)
    assert compute_correlation(result.psf, baseline.psf) > 0.9
    assert enrolled_cli.identify_names(
        save_contaminated_frame("visit.npy", np.load(frames.member_again))
    ) == ["Ada"]


def test_calibrate_few_clipped_pixels_is_accepted(enrolled_cli, frames, save_image):
    bright = to_counts((np.load(frames.point_source) - 256.0) * 1.9 + 256)
    assert np.count_nonzero(bright == 4095) > 1
    enrolled_cli.calibrate("--point-source", save_image("a.npy", bright), *RAW_FORMAT_OPTIONS)
    assert enrolled_cli.identify_names(frames.member_again) == ["Ada"]


@pytest.mark.parametrize(
    ("make_frame", "message"),
    [
        (lambda point, scene, rng: (point - 256) * 20 + 256, "Shorten the exposure"),
        (lambda point, scene, rng: point * 0 + 4095, "Shorten the exposure"),
        (lambda point, scene, rng: rng.normal(256, 4, point.shape), "no point source"),
        (lambda point, scene, rng: point * 0, "no point source"),
        (lambda point, scene, rng: scene, "scene"),
        (
            lambda point, scene, rng: (
                (point - 256) * np.tile([[0, 0], [0, 1]], (760, 1014)) * 9 + 256
            ),
            "white",
        ),
        (lambda point, scene, rng: (point + np.roll(point, 120, axis=1)) / 2, "appears twice"),
    ],
    ids=["clipped", "white", "dark", "black", "scene", "red", "two"],
)
def test_calibrate_bad_source_fails_and_keeps_previous_calibration(
    calibrated_cli, frames, save_image, rng, make_frame, message
):
    before = (calibrated_cli.home / "calibration.npz").read_bytes()
    pixels = to_counts(
        make_frame(np.load(frames.point_source).astype(float), np.load(frames.member), rng)
    )
    error = calibrated_cli.calibrate(
        "--point-source", save_image("a.npy", pixels), *RAW_FORMAT_OPTIONS, ok=False
    ).stderr
    assert message in error
    assert "previous calibration is kept" in error
    assert (calibrated_cli.home / "calibration.npz").read_bytes() == before


def test_calibrate_reflection_or_missing_option_is_reported(empty_home_cli, frames, save_image):
    signal = np.load(frames.point_source) - 256.0
    reflected = save_image(
        "a.npy", to_counts(256 + signal + 0.5 * np.roll(signal, (54, -78), (0, 1)))
    )
    assert (
        "reflection"
        in empty_home_cli.calibrate("--point-source", reflected, *RAW_FORMAT_OPTIONS).stdout
    )
    output_without_options = empty_home_cli.calibrate(
        "--point-source", frames.point_source, "--bit-depth", 12
    ).stdout
    assert "--bayer" in output_without_options
    assert "--black-level" in output_without_options


def test_calibrate_cropped_sensor_mode_recommends_full_mode(empty_home_cli, frames, save_image):
    cropped = save_image("cropped.npy", np.load(frames.point_source)[220:1300])
    output = empty_home_cli.calibrate("--point-source", cropped, *RAW_FORMAT_OPTIONS).stdout
    assert "usable" in output
    assert "2028:1520:12:U" in output


def test_calibrate_frames_of_different_sizes_fails(empty_home_cli, frames, save_image):
    other = save_image("a.npy", np.load(frames.point_source)[:1080])
    result = empty_home_cli.calibrate("--point-source", frames.point_source, other, ok=False)
    assert "differ" in result.stderr


def test_calibrate_pi5_dng_without_options_identifies_pi4_dng(enrolled_cli, frames, tmp_path):
    point = write_dng(tmp_path / "point.dng", np.load(frames.point_source) << 4, "BGGR", 16, 4096)
    enrolled_cli.calibrate("--point-source", point)
    visit = write_dng(tmp_path / "visit.dng", np.load(frames.member_again), "BGGR", 12, 256)
    assert enrolled_cli.identify_names(visit) == ["Ada"]


def test_calibrate_live_off_axis_source_sets_exposure_and_gives_direction(
    enrolled_cli, camera, frames, fake_camera, save_image, rng, monkeypatch
):
    def save_point_source(name, offset):
        pixels = np.mean(
            [f.pixels for f in camera.capture_point_source(rng, offset=offset)], axis=0
        )
        return save_image(name, (pixels - 256) * 40 + 256)

    scenes = iter(
        [
            save_point_source("aside.npy", (120, 0)),
            save_point_source("ahead.npy", (0, 0)),
            save_image("off.npy", np.full((1520, 2028), 256)),
        ]
    )

    def show_next_scene():
        fake_camera.set(scene=next(scenes))
        return ""

    monkeypatch.setattr("click.prompt", lambda *_, **__: show_next_scene())
    monkeypatch.setattr("click.confirm", lambda *_, **__: not show_next_scene())
    fake_camera.set(board=5, paced=False)
    output = enrolled_cli.calibrate("--point-source").stdout
    assert output.count("move it to your right") == 1
    peak_percent = int(output.split("Peak:")[1].split("%")[0])
    assert 55 < peak_percent < 85
    assert enrolled_cli.identify_names(frames.member_again) == ["Ada"]


def test_calibrate_clipped_frame_without_bit_depth_fails(empty_home_cli, frames, save_image):
    overexposed = save_image("a.png", to_counts((np.load(frames.point_source) - 256.0) * 30 + 256))
    assert "--bit-depth" in empty_home_cli.calibrate("--point-source", overexposed, ok=False).stderr


def test_calibrate_ambient_light_keeps_psf_centre(calibrated_cli, frames, save_image):
    baseline = load_calibration(calibrated_cli)
    room = np.roll(np.load(frames.member) - 256.0, -500, axis=1)
    calibrated_cli.calibrate(
        "--point-source",
        save_image("a.npy", to_counts(np.load(frames.point_source) + room / 25)),
        *RAW_FORMAT_OPTIONS,
    )
    assert load_calibration(calibrated_cli).centre == pytest.approx(baseline.centre, abs=15)


def test_calibrate_repeated_without_rotate_keeps_rotation(empty_home_cli, frames):
    for options, degrees in ((("--rotate", 90), 90), ((), 90), (("--rotate", 0), 0)):
        empty_home_cli.calibrate(
            "--point-source", frames.point_source, *RAW_FORMAT_OPTIONS, *options
        )
        assert load_calibration(empty_home_cli).rotate == degrees


def pad_rows(pixels, width):
    return np.pad(pixels, ((0, 0), (0, width - pixels.shape[1])))


def test_calibrate_padded_frames_match_unpadded_frames(enrolled_cli, frames, save_image):
    baseline = load_calibration(enrolled_cli)
    padded_paths = [
        save_image(f"{width}.npy", pad_rows(np.load(frames.point_source), width))
        for width in (2032, 2048)
    ]
    enrolled_cli.calibrate("--point-source", padded_paths[0], *RAW_FORMAT_OPTIONS)
    assert np.array_equal(load_calibration(enrolled_cli).psf, baseline.psf)
    assert (
        "good"
        in enrolled_cli.calibrate("--point-source", *padded_paths, *RAW_FORMAT_OPTIONS).stdout
    )
    visit = save_image("visit.npy", pad_rows(np.load(frames.member_again), 2048))
    assert enrolled_cli.identify_names(visit, frames.member_again) == ["Ada", "Ada"]


@pytest.mark.parametrize("had_darks", [True, False])
def test_calibration_stored_with_padding_is_cropped_or_refused(enrolled_cli, frames, had_darks):
    baseline = load_calibration(enrolled_cli)
    psf = pad_rows(baseline.psf, 2048) if had_darks else pad_rows(baseline.psf + 256, 2048) - 154
    old = replace(baseline, format=replace(baseline.format, width=2048), psf=psf)
    old.write_file(enrolled_cli.home / "calibration.npz")
    if had_darks:
        assert enrolled_cli.identify_names(frames.member_again) == ["Ada"]
    else:
        assert "row padding" in enrolled_cli.run_expecting_failure("identify", frames.member_again)
        assert "row padding" in enrolled_cli.run("status").stdout
