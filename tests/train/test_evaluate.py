import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.metrics import structural_similarity

from lensfr.device.faces.alignment import estimate_alignment, warp_face
from lensfr.errors import LensfrError
from lensfr.train.evaluation import datasets, metrics
from lensfr.train.evaluation.image_metrics import compute_image_metrics, compute_ssim
from testbed.commands import parse_json_lines
from testbed.frames import IMPOSTOR_PHOTO, MEMBER_LANDMARKS, MEMBER_PHOTO


@pytest.fixture
def photos(save_image, tmp_path):
    for name, photo in (("Ada", MEMBER_PHOTO), ("Grace H", IMPOSTOR_PHOTO)):
        for number, variant in enumerate((photo, photo[:, ::-1], photo[8:, 8:]), 1):
            save_image(f"set/{name}/{name}_{number:04}.jpg", variant)
    return tmp_path / "set"


def parse_pairs(photos, text):
    (photos / "pairs.txt").write_bytes(text.encode())
    dataset = datasets.read_dataset(photos / "pairs.txt")
    return [
        (dataset.photos[first].stem, dataset.photos[second].stem, is_genuine)
        for (first, second), is_genuine in zip(dataset.pairs, dataset.is_genuine, strict=True)
    ]


A1 = "Ada/Ada_0001.jpg"
A2 = "Ada/Ada_0002.jpg"
G3 = "Grace H/Grace H_0003.jpg"


@pytest.mark.parametrize(
    "text",
    [
        "10\t1\nAda\t1\t2\nAda\t1\tGrace H\t3\n",
        "\ufeffMy pairs\r\n\r\nname;a;b;c\r\nAda;1;2;\r\n;;;\r\nAda;1;Grace H;3\r\n",
        f'{A1} {A2} 1\n# a comment\n{A1}  "{G3}"  0',
        f"first,second,same\n{A1}, {A2}, TRUE, checked\n{A1}, {G3}, False\n\n",
        f"1\t{A1}\t{A2}\n0\t{A1}\t{G3}".replace("/", "\\"),
        f",a,b,same\n0,{A1},{A2},1.000e+00\n1,{A1},{G3},0.0",
        f"id,a,b,Different\n0,{A1},{A2},no\n1,{A1},{G3},yes",
        f"{A1}\t7\n{A2}\t7\n{A1}\t0\n{G3}\t0",
    ],
)
def test_read_dataset_in_each_list_format_returns_the_same_pairs(photos, text):
    assert parse_pairs(photos, text) == [
        ("Ada_0001", "Ada_0002", True),
        ("Ada_0001", "Grace H_0003", False),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{A1},{A2},maybe", "line 1"),
        ("Ada\t1\t2\nAda\t1", "line 2"),
        ("Ada\t1\tx\nAda\t1\t2", "line 1"),
        (f"fold,a,b\n1,{A1},{A2}\n0,{A1},{G3}", "line 2"),
        (f"{A1} 1\n{A2} 0", "line 2"),
        (f"{A1} 1", "no partner"),
        ("Ada\t1\t9", "Ada_0009.jpg.*--images"),
        ("Ada\t1\t2", "both same-person and different"),
    ],
)
def test_read_dataset_with_an_ambiguous_list_names_the_cause(photos, text, message):
    with pytest.raises(LensfrError, match=message):
        parse_pairs(photos, text)


def make_scored_dataset(genuine, impostor):
    """Return embeddings and a dataset whose pairs have exactly these scores."""
    scores = np.array([*genuine, *impostor], float)
    second = np.column_stack([scores, np.sqrt(1 - scores**2)])
    pairs = np.column_stack([np.zeros(len(scores), int), 1 + np.arange(len(scores))])
    return np.vstack([[1, 0], second]), datasets.PairDataset(
        [], pairs, np.arange(len(scores)) < len(genuine), None
    )


SCORE_LISTS = st.lists(
    st.integers(-99, 99).map(lambda n: n / 100 + 0.0001), min_size=10, max_size=60
)


@given(SCORE_LISTS, SCORE_LISTS, st.sampled_from([0, 0.1, 0.3]))
def test_roc_for_any_scores_matches_an_exhaustive_threshold_search(genuine, impostor, max_fmr):
    curve = metrics.compute_roc(*make_scored_dataset(genuine, impostor))
    errors = [
        (np.mean(np.array(impostor) >= t), np.mean(np.array(genuine) < t))
        for t in [*genuine, *impostor, 2]
    ]
    assert curve.get_fnmr_at_fmr(max_fmr) == pytest.approx(
        min(fnmr for fmr, fnmr in errors if fmr <= max_fmr)
    )
    assert curve.equal_error_rate == pytest.approx(min(map(max, errors)))


def test_accuracy_counts_undetected_faces_as_errors_and_holds_each_fold_out():
    embeddings, dataset = make_scored_dataset([0.9] * 18 + [np.nan, 0.2], [0.1] * 19 + [np.nan])
    results = metrics.compute_metrics(embeddings, dataset, metrics.compute_roc(embeddings, dataset))
    assert results["accuracy"] == pytest.approx(37 / 40)
    assert results["accuracy_std"] == pytest.approx(np.std([1] * 9 + [1 / 4]))
    assert results["zerofmr"] == pytest.approx(1 / 20)
    assert results["tmr_at_fmr_1e-3"] is None


def test_evaluate_on_a_directory_passes_photos_through_the_camera(empty_home_cli, photos, tmp_path):
    arguments = (
        "evaluate",
        photos,
        "--unet",
        "unet",
        "--unet",
        "none",
        "--roc",
        tmp_path / "roc.png",
    )
    rows = parse_json_lines(empty_home_cli.train(*arguments, "--json"))
    assert [(row["unet"], row["eer"], row["stranger_pairs"]) for row in rows] == [
        ("unet", 0, 9),
        ("none", 0, 9),
    ]
    assert rows[0]["ssim"] > rows[1]["ssim"] > 0.3
    assert (tmp_path / "roc.png").stat().st_size > 5000
    dark = json.loads(empty_home_cli.train("evaluate", photos, "--lux", 0.05, "--json").stdout)
    assert dark["eer"] > 0.3
    assert "100.00%" in empty_home_cli.train("evaluate", photos, "--camera", "lens").stdout


def test_evaluate_with_a_calibration_scores_real_frames(
    calibrated_cli, frames, save_image, tmp_path
):
    directory = tmp_path / "set"
    calibration = "--calibration", calibrated_cli.home / "calibration.npz"
    save_image("set/Ada/1.png", np.load(frames.member))
    save_image("set/Ada/2.png", np.load(frames.member_again))
    save_image("set/Grace/1.png", np.load(frames.stranger))
    assert "--calibration" in calibrated_cli.train("evaluate", directory, ok=False).stderr
    shutil.copy(frames.stranger_left, directory / "Grace/2.npy")
    assert "--calibration" in calibrated_cli.train("evaluate", directory, ok=False).stderr

    def run_evaluate(*options):
        return json.loads(calibrated_cli.train("evaluate", *options, *calibration, "--json").stdout)

    row = run_evaluate(directory)
    assert (row["photos"], row["missed"], row["eer"], "psnr" in row) == (4, 0, 0, False)
    (directory / "pairs.csv").write_text("Grace/1.png,Grace/2.npy,1\nAda/1.png,Grace/2.npy,0")
    row = run_evaluate(directory / "pairs.csv")
    assert (row["eer"], row["accuracy"]) == (0, None)

    save_image("right/Ada.png", MEMBER_PHOTO)
    save_image("wrong/Ada/1.png", IMPOSTOR_PHOTO)
    right, wrong = (
        run_evaluate(directory, "--references", tmp_path / n) for n in ("right", "wrong")
    )
    assert (right["references"], wrong["references"]) == (2, 1)
    assert right["psnr"] > wrong["psnr"] + 3
    assert right["ssim"] > wrong["ssim"] + 0.2


def test_evaluate_with_unusable_frames_reports_an_error(
    calibrated_cli, frames, photos, save_image, tmp_path
):
    calibration = "--calibration", calibrated_cli.home / "calibration.npz"
    assert "Ada_0001.jpg" in calibrated_cli.train("evaluate", photos, *calibration, ok=False).stderr
    for name in ("a/1", "a/2", "b/1"):
        save_image(f"empty/{name}.npy", np.load(frames.nobody))
    result = calibrated_cli.train("evaluate", tmp_path / "empty", *calibration, ok=False)
    assert "No face was found" in result.stderr


def test_image_metrics_with_an_offset_measure_only_the_noise(rng):
    face = warp_face(MEMBER_PHOTO, estimate_alignment(MEMBER_LANDMARKS + 1)) // 2 + 0.0
    noisy = (face + rng.normal(0, 8, face.shape)).round().clip(0, 255).astype(np.uint8)
    assert compute_image_metrics(noisy, MEMBER_PHOTO, MEMBER_LANDMARKS).psnr == pytest.approx(
        30.1, abs=0.5
    )
    options = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 255}
    expected = structural_similarity(face, noisy / 1.0, channel_axis=2, **options)
    assert compute_ssim(face, noisy) == pytest.approx(expected)
