"""Assembles a recipe and a run from the options of `lensfr-train`'s training commands.

`options` maps each option's name to its value. Checkpoints and manifests record it.
"""

import os
import shlex
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch

from lensfr.device.faces.detection import Detector
from lensfr.device.imaging.calibration import Calibration
from lensfr.device.inference.manifest import Role, compute_sha256
from lensfr.device.inference.registry import ModelRegistry
from lensfr.train.build import build_model
from lensfr.train.data import cameras
from lensfr.train.data.hard_negatives import HardNegativeMiner
from lensfr.train.data.paper import PaperCamera
from lensfr.train.data.renderer import Renderer
from lensfr.train.loop import RunConfig
from lensfr.train.recipes.aligner import AlignerRecipe
from lensfr.train.recipes.classifier import ClassifierRecipe
from lensfr.train.recipes.detector import DetectorRecipe
from lensfr.train.recipes.paper import PaperRecipe
from lensfr.train.recipes.recipe import Recipe
from lensfr.train.recipes.recogniser import RecogniserRecipe
from lensfr.train.recipes.restorer import LossWeights, RestorerRecipe

_LEARNING_RATES = {"detector": 0.004, "aligner": 0.004, "restorer": 0.003, "recogniser": 0.0025}
_BUILT_IN_DETECTOR = "small-detector"
_CLASSIFIER_LEARNING_RATE = 0.004
_PAPER_LEARNING_RATE = 0.004
_FINE_TUNING_LEARNING_RATE = 0.001
_IDENTITY_WEIGHT = 0.15
_PAPER_IDENTITY_WEIGHT = 0.3

Options = dict[str, Any]


def train_unet(
    model_directory: Path, calibration_path: Path | None, mask_path: Path | None, options: Options
) -> Path | None:
    """Train a UNet. Return the path of its manifest in the leader process, and else None."""
    store = ModelRegistry(model_directory)
    detector = Detector(store.load_network("detector"))
    teacher = store.load_network("recogniser")
    options = options.copy()
    if options["identity"] is None:
        options["identity"] = _PAPER_IDENTITY_WEIGHT if options["camera"] else _IDENTITY_WEIGHT
    if options["final_identity"] is None:
        options["final_identity"] = options["identity"]
    weights = LossWeights(
        options["mse"], options["perceptual"], options["identity"], options["final_identity"]
    )
    if options["camera"]:
        create_paper_recipe = partial(PaperRecipe, PaperCamera(options["camera"]), teacher, weights)
        return _run_recipe(
            store, detector, "restorer", create_paper_recipe, _PAPER_LEARNING_RATE, options
        )
    renderer = _create_renderer(options, calibration_path, mask_path)
    options |= {
        "calibration": calibration_path and calibration_path.name,
        "mask": mask_path and mask_path.name,
    }
    if (calibration_path or mask_path) and not options["start"]:
        options["start"] = store.load_network("restorer").manifest.name
    critic = store.load_network("recogniser", options["critic"]) if options["critic"] else None
    create_recipe = partial(RestorerRecipe, renderer, teacher, critic, weights)
    return _run_recipe(
        store, detector, "restorer", create_recipe, _LEARNING_RATES["restorer"], options
    )


def distil_model(model_directory: Path, role: Role, options: Options) -> Path | None:
    """Distil the model in use. Return the manifest's path in the leader process, and else None."""
    store = ModelRegistry(model_directory)
    renderer = _create_renderer(options)
    detector = Detector(store.load_network("detector"))
    create_recipe: Callable[[], Recipe]
    if role == "detector":
        create_recipe = partial(DetectorRecipe, renderer, detector)
    elif role == "aligner":
        detectors = [detector]
        if detector.network.manifest.name != _BUILT_IN_DETECTOR:
            detectors.append(Detector(store.load_network("detector", _BUILT_IN_DETECTOR)))
        miner = HardNegativeMiner(detectors, store.load_network("aligner"))
        create_recipe = partial(AlignerRecipe, renderer, detector, miner)
    else:
        teacher = store.load_network("recogniser")
        restorer = store.load_network("restorer")
        create_recipe = partial(RecogniserRecipe, renderer, teacher, restorer, options["lensless"])
    return _run_recipe(store, detector, role, create_recipe, _LEARNING_RATES[role], options)


def train_classifier(model_directory: Path, labels_path: Path, options: Options) -> Path | None:
    """Train a classifier. Return the path of its manifest in the leader process, and else None."""
    create_recipe = partial(ClassifierRecipe, _create_renderer(options), labels_path)
    store = ModelRegistry(model_directory)
    detector = Detector(store.load_network("detector"))
    return _run_recipe(
        store, detector, "classifier", create_recipe, _CLASSIFIER_LEARNING_RATE, options
    )


def _create_renderer(
    options: Options, calibration_path: Path | None = None, mask_path: Path | None = None
) -> Renderer:
    if calibration_path:
        calibration = Calibration.read_file(calibration_path)
        design_id = compute_sha256(calibration_path.read_bytes())
        return Renderer(lambda _: cameras.create_device_rig(calibration), 1, design_id)
    if mask_path:
        create_rig = partial(cameras.create_mask_rig, mask_path, options["seed"])
        return Renderer(create_rig, options["cameras"], compute_sha256(mask_path.read_bytes()))
    create_rig = partial(cameras.create_random_rig, options["seed"])
    return Renderer(create_rig, options["cameras"], "random")


def _run_recipe(
    store: ModelRegistry,
    detector: Detector,
    role: Role,
    create_recipe: Callable[[], Recipe],
    default_rate: float,
    options: Options,
) -> Path | None:
    options = options.copy()
    # --out and --workers may change when a run is resumed, so they are not recorded.
    output_directory = options.pop("out") or Path("runs", f"my-{role}")
    worker_count = options.pop("workers")
    portrait_paths = options["faces"]
    options["faces"] = [path.resolve().name for path in portrait_paths]
    initial_model = store.load_network(role, options["start"]) if options["start"] else None
    if not options["rate"]:
        options["rate"] = _FINE_TUNING_LEARNING_RATE if initial_model else default_rate

    process_count = int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    core_count = max(1, (os.cpu_count() or 1) // process_count)
    torch.set_num_threads(min(torch.get_num_threads(), core_count))
    config = RunConfig(
        output_directory=output_directory,
        step_count=options["steps"],
        limit_seconds=options["minutes"] and 60 * options["minutes"],
        learning_rate=options["rate"],
        seed=options["seed"],
        batch_size=options["batch"],
        max_example_count=options["examples"],
        cache_directory=output_directory.resolve().parent / "examples",
        worker_count=core_count if worker_count is None else worker_count,
        options=options,
    )
    provenance: dict[str, Any] = {"command": shlex.join(["lensfr-train", *sys.argv[1:]])}
    if initial_model:
        provenance["started_from"] = initial_model.manifest.provenance
    initial_path = initial_model.path if initial_model else None
    return build_model(create_recipe, portrait_paths, detector, config, initial_path, provenance)
