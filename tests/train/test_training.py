import json
import os
import subprocess
import sys
import zipfile

import cv2
import numpy as np
import pytest

from testbed.frames import IMPOSTOR_PHOTO, MEMBER_PHOTO, compute_correlation, read_png
from testbed.hardware import wait_until

torch = pytest.importorskip("torch", reason="needs the train extra: make test-training")

from lensfr.device.faces.embedding import compute_embedding, restore_face  # noqa: E402
from lensfr.device.inference.registry import PACKAGE_MODEL_DIRECTORY, ModelRegistry  # noqa: E402
from lensfr.device.simulation.optics.mask_file import write_mask  # noqa: E402
from lensfr.device.simulation.optics.masks import make_mura  # noqa: E402
from lensfr.errors import LensfrError  # noqa: E402
from lensfr.train import export  # noqa: E402
from lensfr.train.data.accessories import draw_accessories  # noqa: E402
from lensfr.train.data.augmentation import jitter_crops, normalise_images  # noqa: E402
from lensfr.train.data.portraits import split_sources  # noqa: E402
from lensfr.train.losses import PerceptualLoss  # noqa: E402
from lensfr.train.networks.teacher import Teacher  # noqa: E402
from lensfr.train.networks.unet import UNet  # noqa: E402

FAST_OPTIONS = ("--cameras", 1, "--workers", 0)
MSE_ONLY = ("--identity", 0, "--perceptual", 0)


@pytest.fixture(scope="module")
def faces(tmp_path_factory):
    """A zip laid out like FFHQ's, with its two image sizes."""
    path = tmp_path_factory.mktemp("faces") / "faces.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("LICENSE.txt", "terms")
        for index in range(40):
            photo = (MEMBER_PHOTO, IMPOSTOR_PHOTO)[index % 2]
            side = 1024 if index % 10 == 0 else 128
            data = cv2.imencode(".png", cv2.resize(photo[20:, 20:-20, ::-1], (side, side)))[1]
            archive.writestr(f"images/{index // 20:05}/{index:05}.png", data.tobytes())
    return path


def load_checkpoint(run_directory):
    return torch.load(run_directory / "checkpoint.pt")


def make_module_command(*arguments):
    return [sys.executable, "-m", *map(str, arguments)]


def test_split_sources_on_70000_names_splits_90_to_10(tmp_path):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for index in range(70_000):
            archive.writestr(f"{index // 1000:02}000/{index:05}.png", b"")
    (training,), (validation,) = split_sources([tmp_path / "all.zip"])
    assert len(validation.names) == pytest.approx(7000, rel=0.03)
    assert (
        len({*training.names, *validation.names})
        == len(training.names + validation.names)
        == 70_000
    )
    with pytest.raises(LensfrError, match="too few"):
        split_sources([tmp_path])


def test_run_after_a_kill_resumes_to_the_same_weights(empty_home_cli, faces, tmp_path):
    arguments = "unet", faces, "--steps", 15, *FAST_OPTIONS, *MSE_ONLY, "--out"
    empty_home_cli.train(*arguments, tmp_path / "whole")
    with subprocess.Popen(
        make_module_command("lensfr.train", *arguments, tmp_path / "killed")
    ) as process:
        wait_until((tmp_path / "killed/checkpoint.pt").exists, 120)
        process.kill()
    assert load_checkpoint(tmp_path / "killed")["position"]["step"] < 15
    assert "Resuming" in empty_home_cli.train(*arguments, tmp_path / "killed").stderr
    uninterrupted = load_checkpoint(tmp_path / "whole")
    resumed = load_checkpoint(tmp_path / "killed")
    torch.testing.assert_close(resumed["network"], uninterrupted["network"])
    assert (
        uninterrupted["history"][-1]["training mse"] < uninterrupted["history"][0]["training mse"]
    )
    assert {"losses.png", "samples.png", "whole.onnx"} <= {
        p.name for p in (tmp_path / "whole").iterdir()
    }
    assert (
        "seed" in empty_home_cli.train(*arguments, tmp_path / "whole", "--seed", 1, ok=False).stderr
    )


def test_example_cache_is_reused_only_with_the_same_cameras(empty_home_cli, faces, tmp_path):
    def list_cache_after_run(name, *options):
        empty_home_cli.train(
            "unet",
            faces,
            "--steps",
            2,
            *FAST_OPTIONS,
            *MSE_ONLY,
            "--out",
            tmp_path / name,
            *options,
        )
        return {path: path.stat().st_mtime_ns for path in (tmp_path / "examples").rglob("*.npz")}

    first = list_cache_after_run("first")
    assert first
    assert list_cache_after_run("second", "--rate", 0.01) == first
    assert len(list_cache_after_run("third", "--cameras", 2)) == 2 * len(first)


def test_classifier_trains_a_model_that_can_be_installed(empty_home_cli, faces, tmp_path):
    labels = tmp_path / "labels.csv"
    rows = [f"{index:05}.png,none\n" for index in range(40)]
    labels.write_text("".join(["file,accessories\n", *rows]))
    options = "--labels", labels, "--steps", 2, *FAST_OPTIONS, "--out", tmp_path / "worn"
    empty_home_cli.train("classifier", faces, *options)
    result = empty_home_cli.run("models", "install", tmp_path / "worn/worn.json")
    assert "The classifier is now worn" in result.stdout


def test_crops_transform_points_as_they_warp_images():
    torch.manual_seed(0)
    images = torch.zeros(20, 1, 90, 90)
    images[..., 39:42, 51:54] = 1
    crops = jitter_crops(
        60, 45 + 45j, torch.tensor([4, 0.1, 30]).expand(20, 3), mirror_probability=0.5
    )
    warped = crops.warp_images(images)[:, 0]
    axis = torch.arange(60)
    centroids = (warped * (axis + 1j * axis[:, None])).sum((1, 2)) / warped.sum((1, 2))
    assert (
        centroids - crops.transform_points(torch.full((20, 1), 52 + 40j))[:, 0]
    ).abs().max() < 0.2


def test_distil_with_start_continues_from_the_shipped_recogniser(pretrained_cli, faces, tmp_path):
    options = "--role", "recogniser", "--steps", 1, "--batch", 12, "--rate", 1e-6, "--lensless", 0
    start = "--start", "small-recogniser", "--out", tmp_path / "on"
    pretrained_cli.train("distil", faces, *options, "--workers", 0, *start)
    face = cv2.resize(MEMBER_PHOTO[40:200, 45:205], (112, 112))
    store = ModelRegistry(PACKAGE_MODEL_DIRECTORY)
    names = str(tmp_path / "on/on-float.json"), "small-recogniser"
    new, shipped = (
        compute_embedding(store.load_network("recogniser", name), face) for name in names
    )
    assert new @ shipped > 0.98


def test_torchrun_with_a_time_limit_trains_one_model(faces, tmp_path):
    launcher = (
        "torch.distributed.run",
        "--nproc-per-node",
        2,
        "--master-addr",
        "127.0.0.1",
        "--master-port",
        20000 + os.getpid() % 10000,
    )
    arguments = (
        "-m",
        "lensfr.train",
        "unet",
        faces,
        "--minutes",
        0.2,
        *FAST_OPTIONS,
        *MSE_ONLY,
        "--out",
        tmp_path / "two",
    )
    output = subprocess.check_output(
        make_module_command(*launcher, *arguments), text=True, timeout=240
    )
    assert output.count("Wrote") == 1
    assert load_checkpoint(tmp_path / "two")["position"]["progress"] == 1


def test_unet_with_a_calibration_fine_tunes_the_shipped_model(
    enrolled_cli, faces, frames, tmp_path
):
    calibration = enrolled_cli.home / "calibration.npz"
    enrolled_cli.train(
        "unet",
        faces,
        "--calibration",
        calibration,
        "--steps",
        4,
        "--rate",
        1e-4,
        *FAST_OPTIONS,
        *MSE_ONLY,
        "--out",
        tmp_path / "mine",
    )
    enrolled_cli.run("reconstruct", frames.member, "--face", "--out", tmp_path / "before")
    enrolled_cli.run("models", "install", tmp_path / "mine/mine.json")
    enrolled_cli.run("reconstruct", frames.member, "--face", "--out", tmp_path / "after")
    assert (
        0.97
        < compute_correlation(
            *(read_png(tmp_path / f"{when}/member.png") for when in ("before", "after"))
        )
        < 1
    )
    assert (
        load_checkpoint(tmp_path / "mine")["history"][-1]["mse"] < 0.06
    )  # untrained, it is over 0.2
    assert enrolled_cli.identify_names(frames.member_again, frames.stranger) == ["Ada", "unknown"]


@pytest.mark.parametrize("shipped", ["small-detector", "aligner", "small-recogniser"])
def test_distilled_model_installs_and_runs(pretrained_cli, faces, tmp_path, save_image, shipped):
    role = shipped.removeprefix("small-")
    start = "--start", shipped, "--rate", 1e-5, "--batch", 24
    pretrained_cli.train(
        "distil",
        faces,
        "--role",
        role,
        "--steps",
        2,
        *start,
        *FAST_OPTIONS,
        "--out",
        tmp_path / "mine",
    )
    pretrained_cli.run("models", "install", tmp_path / "mine/mine.json")
    manifest = json.loads((tmp_path / "mine/mine.json").read_bytes())
    assert manifest["provenance"]["data"][0]["source"] == "faces.zip"
    result = pretrained_cli.run(
        "identify", "--photo", save_image("a.png", MEMBER_PHOTO), ok=role != "recogniser"
    )
    assert ("unknown" if role != "recogniser" else "no measured thresholds") in result.output


@pytest.mark.parametrize("name", ["unet", "small-detector", "aligner", "small-recogniser"])
def test_shipped_model_runs_every_convolution_in_int8(name):
    assert export.count_float_convolutions(PACKAGE_MODEL_DIRECTORY / f"{name}.onnx") == 0


def test_losses_rank_a_blurred_face_between_itself_and_another(pretrained_cli):
    face, other = (
        cv2.resize(photo[40:200, 45:205], (112, 112)) for photo in (MEMBER_PHOTO, IMPOSTOR_PHOTO)
    )
    images = normalise_images(
        torch.from_numpy(np.stack([face, cv2.blur(face, (4, 4)), other]))
    ).requires_grad_()
    recogniser = ModelRegistry(pretrained_cli.home / "models").load_network("recogniser")
    embedding = torch.from_numpy(compute_embedding(recogniser, face))
    teacher = Teacher(recogniser)
    for loss, target in (
        (lambda image, target: (teacher(image)[0] - target).square().sum(), embedding),
        (PerceptualLoss(), images[:1].detach()),
    ):
        same, blurred, different = (loss(image[None], target) for image in images)
        assert same < 0.01 < blurred < different
        assert torch.autograd.grad(blurred, images)[0][1].abs().sum() > 0


def test_paper_unet_evaluates_but_cannot_be_installed(
    empty_home_cli, pretrained_cli, faces, save_image, tmp_path
):
    options = "--camera", "paper:64:0.5", "--steps", 3, "--workers", 0, "--out", tmp_path / "whole"
    empty_home_cli.train("unet", faces, *options, "--identity", 0.05)
    for index, photo in enumerate((MEMBER_PHOTO, MEMBER_PHOTO, IMPOSTOR_PHOTO)):
        save_image(f"set/{index // 2}/{index}.png", photo)
    model = tmp_path / "whole/whole.json"
    conjugate = "--camera", "paper:64:0.5", "--method", "conjugate", "--unet", model, "--json"
    assert (
        json.loads(empty_home_cli.train("evaluate", tmp_path / "set", *conjugate).stdout)["unet"]
        == "whole"
    )
    assert "112" in empty_home_cli.run_expecting_failure("models", "install", model)


def test_unet_with_a_mask_fine_tunes_the_shipped_model(empty_home_cli, faces, tmp_path):
    write_mask(tmp_path / "mask.png", make_mura(7, 0.04), 2.5, "imx477", 0.005)
    options = "--mask", tmp_path / "mask.png", "--steps", 2, "--out", tmp_path / "mine"
    empty_home_cli.train("unet", faces, *options, *FAST_OPTIONS, *MSE_ONLY)
    recipe = json.loads((tmp_path / "mine/mine.json").read_bytes())["provenance"]["recipe"]
    assert (recipe["mask"], recipe["start"]) == ("mask.png", "unet")


def test_draw_accessories_changes_the_requested_fraction_of_faces():
    torch.manual_seed(0)
    faces = torch.ones(400, 3, 112, 112)
    changed_fractions = (draw_accessories(faces, 0.25) != faces).float().mean((1, 2, 3))
    assert (changed_fractions > 0).float().mean().item() == pytest.approx(0.25, abs=0.06)
    assert changed_fractions.max() < 0.5


def test_frozen_unet_with_the_shipped_weights_matches_onnxruntime(rng):
    shipped = ModelRegistry(PACKAGE_MODEL_DIRECTORY).load_network("restorer", "unet")
    face = cv2.resize(MEMBER_PHOTO[40:200, 45:205], (112, 112))
    noisy = (face + rng.normal(0, 20, face.shape)).clip(0, 255).astype(np.uint8)
    inputs, expected = (
        normalise_images(torch.from_numpy(np.stack([image])))
        for image in (noisy, restore_face(shipped, noisy))
    )
    actual = export.load_frozen_network(UNet(), shipped.path)(inputs).clamp(-1, 1)
    assert (actual - expected).abs().mean() < 0.2 * (inputs - expected).abs().mean()


def test_unet_with_a_final_identity_weight_diverges_only_at_the_end(
    pretrained_cli, faces, tmp_path
):
    def train_variant(name, final_weight):
        options = "--steps", 6, "--batch", 2, "--critic", "small-recogniser", "--workers", 0
        variant = "--final-identity", final_weight, "--out", tmp_path / name
        pretrained_cli.train("unet", faces, *options, *variant)
        return load_checkpoint(tmp_path / name)["history"]

    soft = train_variant("soft", 0.06)
    sharp = train_variant("sharp", 0.4)
    assert soft[:-1] == sharp[:-1]
    assert soft[-1]["identity"] != sharp[-1]["identity"]


def test_accessories_writes_offsets_to_the_manifest(empty_home_cli, outside_data):
    faces = outside_data / "data/fairface"
    empty_home_cli.train("accessories", faces, "--people", 10, "--designs", 2)
    registry = ModelRegistry(empty_home_cli.home / "models")
    offsets = registry.get_active_manifest("recogniser").accessory_offsets
    assert (empty_home_cli.home / "models/small-recogniser.json").exists()
    assert offsets.keys() == {"glasses", "headwear", "beard"}
    assert 0 < max(offsets.values()) < 0.5
