import cv2
import numpy as np
import pytest

from lensfr.device.imaging.tone import LUMINANCE_WEIGHTS, decode_gamma
from lensfr.errors import LensfrError
from lensfr.train.data.paper import PaperCamera
from testbed.commands import parse_json_lines
from testbed.frames import IMPOSTOR_PHOTO, MEMBER_PHOTO, compute_correlation

PHOTO = cv2.resize(MEMBER_PHOTO, (256, 256))


def test_wiener_filter_on_the_ideal_camera_recovers_the_photo():
    recovered = PaperCamera("paper").reconstruct_photo(PHOTO, "wiener").render_linear()
    assert (
        compute_correlation(recovered @ LUMINANCE_WEIGHTS, decode_gamma(PHOTO) @ LUMINANCE_WEIGHTS)
        > 0.995
    )


def test_conjugate_decoding_matches_equation_3_of_the_paper():
    camera = PaperCamera("paper:64:0.3")
    assert camera.psf.mean() == pytest.approx(0.3, abs=0.02)
    assert np.array_equal(camera.psf[::4, ::4], camera.psf[3::4, 3::4])
    mask = np.fft.fft2(camera.psf)
    expected = np.fft.ifft2(np.fft.fft2(decode_gamma(PHOTO).sum(axis=2)) * mask * mask.conj()).real
    assert (
        compute_correlation(camera.reconstruct_photo(PHOTO, "conjugate").luminance, expected)
        > 0.999
    )
    with pytest.raises(LensfrError, match="power of two"):
        PaperCamera("paper:100:0.5")


def test_evaluate_on_the_paper_camera_defaults_to_the_device_pipeline(
    empty_home_cli, save_image, tmp_path
):
    for name, photo in (("Ada", MEMBER_PHOTO), ("Grace", IMPOSTOR_PHOTO)):
        save_image(f"set/{name}/1.png", photo)
        save_image(f"set/{name}/2.png", photo[:, ::-1])
    arguments = "evaluate", tmp_path / "set", "--camera", "paper"
    (row,) = parse_json_lines(empty_home_cli.train(*arguments, "--json"))
    assert (row["unet"], row["missed"], row["eer"]) == ("unet", 0, 0)
    (row,) = parse_json_lines(empty_home_cli.train(*arguments, "--method", "iterative", "--json"))
    assert (row["method"], row["unet"], row["missed"], row["eer"]) == ("iterative", "unet", 0, 0)
    (row,) = parse_json_lines(empty_home_cli.train(*arguments, "--method", "conjugate", "--json"))
    assert (row["method"], row["unet"]) == ("conjugate", "none")
    result = empty_home_cli.train(*arguments, "--method", "conjugate", "--unet", "unet", ok=False)
    assert "other --method" in result.stderr
