"""Measures an owner's recogniser, and installs it only if the measurement succeeds."""

import tempfile
from pathlib import Path

import lensfr
from lensfr.device.inference.install import validate_custom_name
from lensfr.device.simulation.optics.reference import LUX
from lensfr.errors import ModelError
from lensfr.train.evaluation.cameras import CameraSpec
from lensfr.train.evaluation.experiments import Evaluator, Row
from lensfr.train.evaluation.runner import ModelSelection, load_pipelines
from lensfr.train.evaluation.threshold_measurement import measure_thresholds

_MIN_SELF_MATCH_RATE = 0.5


def deploy_recogniser(
    installation: lensfr.Installation,
    models: ModelSelection,
    face_directory: Path,
    safety_factor: float | None,
    worker_count: int,
) -> Row:
    """Install the one recogniser of `models`, with thresholds measured on `face_directory`."""
    (pipeline,) = load_pipelines(models)
    validate_custom_name(pipeline.recogniser.manifest)
    evaluator = Evaluator(
        dataset_path=face_directory,
        camera=CameraSpec("reference"),
        method="wiener",
        lux=LUX,
        photo_width_mm=None,
        seed=0,
        models=models,
        worker_count=worker_count,
    )
    ((manifest, row),) = measure_thresholds(evaluator, safety_factor)
    if row["self_match_rate"] < _MIN_SELF_MATCH_RATE:
        raise ModelError(
            f"{manifest.name} matched only {row['self_match_rate']:.0%} of simulated visits to "
            "their own photo, so it is not installed. Check its input convention."
        )
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, manifest.file).symlink_to(pipeline.recogniser.path.resolve())
        manifest_path = Path(directory, f"{manifest.name}.json")
        manifest.write_file(manifest_path)
        installation.models.install(manifest_path)
    return row
