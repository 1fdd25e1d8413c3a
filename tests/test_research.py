"""Tests `lensfr.research`, the API on arrays."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy.signal import fftconvolve

from lensfr import LensfrError, research
from testbed.frames import IMPOSTOR_PHOTO, MEMBER_PHOTO


@pytest.fixture(scope="module")
def designed_camera():
    return research.Camera("designed")


def test_research_manual_example_runs_without_a_home(save_image, tmp_path, monkeypatch):
    for name, photo in (("Ada", MEMBER_PHOTO), ("Grace", IMPOSTOR_PHOTO)):
        save_image(f"people/{name}/1.jpg", photo)
        save_image(f"people/{name}/2.jpg", photo[:, ::-1])
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[1] / "docs/research.md").read_text("utf-8")
    (example,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    namespace = {}
    exec(example, namespace)
    assert {name: row["eer"] for name, row in namespace["results"].items()} == {
        "mine": 0,
        "lensfr × 0.3": 0,
        "lensfr × 1": 0,
        "lensfr × 3": 0,
    }
    assert [path.name for path in tmp_path.iterdir()] == ["people"]


def test_deconvolve_frame_of_a_convolved_scene_keeps_its_position_and_scale(designed_camera):
    psf = designed_camera.psf.sum(axis=2)
    scene = np.zeros(psf.shape)
    scene[120:160, 200:260] = 5e-4
    frame = fftconvolve(np.pad(scene, ((0, 1), (0, 1))), psf, "same")[1:, 1:]
    estimate = research.Deconvolver(psf).deconvolve_frame(frame)
    assert estimate[130:150, 210:250].mean() == pytest.approx(5e-4, rel=0.1)
    assert abs(estimate[170:200, 210:250]).mean() < 5e-5


def test_deconvolve_frame_with_more_regularisation_is_smoother(designed_camera):
    frame = designed_camera.simulate_capture(MEMBER_PHOTO, lux=50)
    assert np.array_equal(frame, designed_camera.simulate_capture(MEMBER_PHOTO, lux=50))
    frame.flags.writeable = False
    deconvolver = research.Deconvolver(designed_camera.psf)
    roughness = [
        np.diff(deconvolver.deconvolve_frame(frame, regularisation=weight), axis=0).std()
        for weight in (0.1, 1, 10)
    ]
    assert roughness[0] > 1.2 * roughness[1] > 1.44 * roughness[2]
    with pytest.raises(ValueError, match="positive"):
        deconvolver.deconvolve_frame(frame, regularisation=np.nan)
    with pytest.raises(LensfrError, match="the PSF's"):
        deconvolver.deconvolve_frame(frame[1:])


def test_compare_with_photo_of_the_same_person_scores_higher():
    models = research.Models()
    face = models.extract_face(MEMBER_PHOTO)
    assert models.compare_with_photo(face, MEMBER_PHOTO).ssim > 0.95
    assert models.compare_with_photo(face, IMPOSTOR_PHOTO).ssim < 0.6
    assert models.extract_face(np.zeros((128, 128, 3))) is None


def test_evaluate_embeddings_with_a_missed_face_counts_a_false_rejection():
    embeddings = [np.array([3.0, 0]), np.array([0.1, 0]), np.array([0, 2.0]), None]
    assert research.evaluate_embeddings(embeddings, ["a", "a", "b", "b"])["zerofmr"] == 0.5
    with pytest.raises(LensfrError, match="two people"):
        research.evaluate_embeddings(embeddings, ["a"] * 4)
