"""Builds an int8 model and its manifest from portraits."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from lensfr.device.faces.detection import Detector
from lensfr.device.inference.manifest import INSIGHTFACE_INPUT, Manifest, Role, compute_sha256
from lensfr.train import export
from lensfr.train.data.portraits import PortraitDataset, split_sources
from lensfr.train.loop import RunConfig, is_leader, train_network
from lensfr.train.recipes.recipe import Recipe

_DETECTION_THRESHOLD = 0.5  # a detector's score is a probability
# Thresholds are measured on the dataset that the recogniser was trained on, and its false-match
# rate is higher on other datasets. The manifest's `caution` allows for that.
_FMR_SAFETY_FACTOR = 4


def build_model(
    create_recipe: Callable[[], Recipe],
    portrait_paths: Sequence[Path],
    detector: Detector,
    config: RunConfig,
    initial_model_path: Path | None,
    provenance: dict[str, Any],
) -> Path | None:
    """Train a model and export it under the name of `config.output_directory`.

    Return the path of the int8 model's manifest in the leader process, and None in the others.
    """
    training_sources, validation_sources = split_sources(portrait_paths)
    config.output_directory.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(config.seed)
    recipe = create_recipe()
    inputs, step_count = train_network(
        recipe,
        PortraitDataset(training_sources, detector, recipe.requires_quality_filter),
        PortraitDataset(validation_sources, detector, recipe.requires_quality_filter),
        initial_model_path,
        config,
    )
    if not is_leader():
        return None

    name = config.output_directory.resolve().name
    float_path = config.output_directory / f"{name}-float.onnx"
    int8_path = config.output_directory / f"{name}.onnx"
    has_dynamic_size = recipe.role == "detector"
    export.export_float(recipe.network, inputs, recipe.output_names, has_dynamic_size, float_path)
    export.quantise_model(float_path, inputs, recipe.requires_quality_filter, int8_path)
    source_counts = [
        {
            "source": training.path.name,
            "training": len(training.names),
            "validation": len(validation.names),
        }
        for training, validation in zip(training_sources, validation_sources, strict=True)
    ]
    options = config.options | {"steps": step_count}
    for path in (float_path, int8_path):
        _write_manifest(path, recipe.role, {"data": source_counts, "recipe": options, **provenance})
    return int8_path.with_suffix(".json")


def _write_manifest(model_path: Path, role: Role, provenance: dict[str, Any]) -> None:
    Manifest(
        format=2,
        name=model_path.stem,
        role=role,
        file=model_path.name,
        sha256=compute_sha256(model_path.read_bytes()),
        licence="That of its training data",
        credit="Trained with lensfr-train",
        input=INSIGHTFACE_INPUT,
        thresholds={"face": _DETECTION_THRESHOLD} if role == "detector" else {},
        caution=_FMR_SAFETY_FACTOR if role == "recogniser" else 1,
        provenance=provenance,
    ).write_file(model_path.with_suffix(".json"))
