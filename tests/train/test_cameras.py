import numpy as np
import PIL.Image
import pytest
from scipy.io import savemat

from lensfr.device.camera.binning import bin_frame
from lensfr.device.camera.decoding import PartialFormat
from lensfr.device.camera.files import read_frame
from lensfr.device.faces.alignment import compute_scale
from lensfr.device.simulation.optics.scene import Scene
from lensfr.errors import FrameError, LensfrError
from lensfr.train.evaluation.cameras import CameraSpec, load_rig, reconstruct_scene
from testbed.commands import parse_json_lines
from testbed.frames import BACKGROUND, IMPOSTOR_PHOTO, MEMBER_PHOTO


@pytest.fixture(scope="module")
def grey_psf(camera):
    (frame,) = camera.capture_point_source(np.random.default_rng(0), 1)
    return bin_frame(frame, 4).sum(axis=0)


@pytest.mark.parametrize("name", ["psf.mat", "psf.npz"])
def test_read_frame_archive_with_one_image_returns_it(tmp_path, rng, name):
    def save_arrays(**arrays):
        path = tmp_path / name
        savemat(path, arrays) if path.suffix == ".mat" else np.savez_compressed(path, **arrays)
        return path

    pixels = rng.integers(0, 4096, (100, 120, 3), np.uint16)
    path = save_arrays(psf=pixels, wavelengths=np.arange(3), note="green")
    assert np.array_equal(read_frame(path, PartialFormat()).pixels, pixels)
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(FrameError, match="This is not"):
        read_frame(path, PartialFormat())
    with pytest.raises(FrameError, match="psf, dark"):
        read_frame(save_arrays(psf=pixels, dark=pixels), PartialFormat())


def test_read_frame_calibration_file_raises(calibrated_cli):
    with pytest.raises(FrameError, match="is a calibration"):
        read_frame(calibrated_cli.home / "calibration.npz", PartialFormat())


def test_evaluate_with_a_measured_psf_recognises_the_photos(
    empty_home_cli, grey_psf, save_image, tmp_path
):
    savemat(tmp_path / "psf.mat", {"psf": grey_psf})
    for name, photo in (("Ada", MEMBER_PHOTO), ("Grace", IMPOSTOR_PHOTO)):
        save_image(f"set/{name}/1.png", photo)
        save_image(f"set/{name}/2.png", photo[:, ::-1])
    options = "--camera", tmp_path / "psf.mat", "--scores", tmp_path / "scores.csv", "--json"
    (row,) = parse_json_lines(empty_home_cli.train("evaluate", tmp_path / "set", *options))
    assert (row["missed"], row["eer"]) == (0, 0)
    assert "\nAda/1.png,Ada/2.png,1,1,0." in (tmp_path / "scores.csv").read_text()


def test_measured_camera_with_a_grey_psf_has_no_colour_cast(grey_psf, save_image, rng):
    rig = load_rig(CameraSpec(str(save_image("psf.npy", grey_psf))), 0)
    reconstruction = reconstruct_scene(rig, Scene(BACKGROUND, BACKGROUND), "wiener", rng)
    assert reconstruction.tint == pytest.approx([1, 1, 1], abs=0.02)


def test_camera_file_with_a_gap_scales_the_image(grey_psf, save_image):
    path = save_image("psf.png", (grey_psf / grey_psf.max() * 60000).clip(0).astype(np.uint16))
    scene = Scene(MEMBER_PHOTO, BACKGROUND)
    default, doubled = (
        compute_scale(load_rig(CameraSpec(str(path), gap_mm), 0).compute_photo_transform(scene))
        for gap_mm in (None, 6)
    )
    assert doubled == pytest.approx(2 * default)


def test_mask_file_without_metadata_takes_the_gap_and_sensor(tmp_path, rng):
    PIL.Image.fromarray(rng.random((30, 30)) < 0.4).save(tmp_path / "mask.png", dpi=(1016, 1016))
    camera = load_rig(CameraSpec(str(tmp_path / "mask.png"), 2.0, "ov5647"), 0).camera
    assert (camera.gap, camera.sensor.format.width) == (2, 1296)
    assert camera.psf.mask.side == pytest.approx(0.75)


def test_camera_file_with_a_bayer_mosaic_asks_for_a_calibration(frames):
    with pytest.raises(LensfrError, match="--bayer"):
        load_rig(CameraSpec(str(frames.point_source)), 0)
