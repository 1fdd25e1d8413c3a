"""Measures a recogniser's impostor scores on a directory of faces, for its manifest."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lensfr.arrays import Array
from lensfr.device.inference.manifest import Manifest
from lensfr.device.inference.registry import ModelRegistry
from lensfr.device.recognition.thresholds import Thresholds, whiten_embeddings
from lensfr.errors import LensfrError
from lensfr.train.data.labels import LABELS_FILE_NAME
from lensfr.train.evaluation import report, runner, thresholds
from lensfr.train.evaluation.cameras import CameraSpec
from lensfr.train.evaluation.datasets import read_dataset
from lensfr.train.evaluation.experiments import Evaluator, PipelineRun, Row
from lensfr.train.evaluation.runner import CaptureResult, CaptureSpec
from lensfr.train.evaluation.visits import VisitConditions

# Without demographic labels, one tail is fitted to everyone. A group that the directory lacks then
# had up to 24 times the fitted false match rate (benchmarks/unlabelled_thresholds.py).
UNLABELLED_SAFETY_FACTOR = 50.0
MIN_UNLABELLED_PEOPLE = 500
MIN_USABLE_UNLABELLED_PEOPLE = 200  # who pass the quality check under each condition

_MAX_UNLABELLED_PEOPLE = 1500  # the fit's memory grows with the square of this
_HARD_VISIT = VisitConditions(degrees=-20, movement=5, backlight=5000)
_SINGLE_MEMBER_FMR = 1 / 30_000  # what a gallery of one needs by default


class ThresholdMeasurement(NamedTuple):
    manifest: Manifest
    row: Row  # keyed as in --json


class _Subjects(NamedTuple):
    photos: Sequence[Path]
    person_ids: Array
    groups: Array | None  # None without demographic labels


def write_thresholds(evaluator: Evaluator, safety_factor: float | None) -> list[Row]:
    """Measure each recogniser, and save its manifest. That of an ONNX file is saved beside it."""
    names = evaluator.models.recognisers
    for path in (Path(name) for name in names if name and name.lower().endswith(".onnx")):
        if (manifest_path := path.with_suffix(".json")).exists():
            raise LensfrError(f"{manifest_path} exists. Give it as --recogniser, or move it.")
    registry = ModelRegistry(evaluator.models.directory)
    rows = []
    for name, (manifest, row) in zip(
        names, measure_thresholds(evaluator, safety_factor), strict=True
    ):
        rows.append(row | {"written": str(registry.save_manifest(manifest, name))})
    return rows


def measure_thresholds(
    evaluator: Evaluator, safety_factor: float | None
) -> list[ThresholdMeasurement]:
    """Return each recogniser's manifest with new impostor statistics.

    If `safety_factor` is None, the manifest keeps its own, which is raised for unlabelled faces.
    """
    photos, person_ids, groups = _read_subjects(evaluator.dataset_path)

    def run_condition(
        camera: CameraSpec, lux: float = evaluator.lux, visit: VisitConditions | None = None
    ) -> list[PipelineRun]:
        specs = [CaptureSpec(photo, lux, visit=visit) for photo in photos]
        return replace(evaluator, camera=camera).run_pipelines(specs)

    photo_runs = run_condition(CameraSpec("lens"))
    person_ids = thresholds.merge_duplicate_identities(
        person_ids, [runner.stack_embeddings(run.results) for run in photo_runs]
    )
    # The reference camera applies to single frames only. Visits use the designed mask by default.
    is_reference = evaluator.camera.name == "reference"
    visit_camera = CameraSpec("designed") if is_reference else evaluator.camera
    runs_by_condition = {
        "one frame": run_condition(evaluator.camera),
        "dimmest frame": run_condition(evaluator.camera, runner.LOWEST_USABLE_LUX),
        "visit": run_condition(visit_camera, visit=VisitConditions(evaluator.lux)),
        "hard visit": run_condition(visit_camera, visit=replace(_HARD_VISIT, lux=evaluator.lux)),
    }
    measurements = []
    for index, pipeline in enumerate(runner.load_pipelines(evaluator.models)):
        probes = {
            condition: _stack_usable_embeddings(runs[index].results)
            for condition, runs in runs_by_condition.items()
        }
        photo_embeddings = _stack_usable_embeddings(photo_runs[index].results)
        templates = {
            "photo": [photo_embeddings],
            "pooled": [photo_embeddings, probes["one frame"], probes["visit"]],
        }
        manifest = pipeline.recogniser.manifest
        if groups is None:
            statistics = thresholds.fit_impostor_statistics(
                probes,
                np.full(len(photos), "everyone"),
                person_ids,
                templates,
                MIN_USABLE_UNLABELLED_PEOPLE,
            )
            default_factor = max(manifest.caution, UNLABELLED_SAFETY_FACTOR)
        else:
            statistics = thresholds.fit_impostor_statistics(probes, groups, person_ids, templates)
            default_factor = manifest.caution
        row = runs_by_condition["one frame"][index].description | {"people": len(set(person_ids))}
        manifest = manifest.model_copy(
            update={
                "format": 2,
                "strangers": statistics,
                "caution": safety_factor or default_factor,
                "provenance": manifest.provenance | {"strangers": row},
            }
        )
        scores = Thresholds(manifest).compute_thresholds_by_case(report.REPORTED_FMR)
        row = row | {
            "safety_factor": manifest.caution,
            "self_match_rate": _compute_match_rate(manifest, photo_embeddings, probes["visit"]),
            f"score_at_{report.REPORTED_FMR:g}": scores,
        }
        measurements.append(ThresholdMeasurement(manifest, row))
    return measurements


def _read_subjects(directory: Path) -> _Subjects:
    """Return every photo of a labelled directory, or else one photo of each person."""
    dataset = read_dataset(directory)
    assert dataset.person_ids is not None
    if (directory / LABELS_FILE_NAME).is_file():
        groups = thresholds.read_demographic_groups(directory, dataset.photos)
        return _Subjects(dataset.photos, dataset.person_ids, groups)
    _, first_indices = np.unique(dataset.person_ids, return_index=True)
    if len(first_indices) < MIN_UNLABELLED_PEOPLE:
        raise LensfrError(
            f"{directory} shows {len(first_indices)} people, and thresholds need "
            f"{MIN_UNLABELLED_PEOPLE}. Each subdirectory, and each photo outside one, is a person."
        )
    indices = np.random.default_rng(0).permutation(first_indices)[:_MAX_UNLABELLED_PEOPLE]
    return _Subjects(
        [dataset.photos[index] for index in indices.tolist()], np.arange(len(indices)), None
    )


def _stack_usable_embeddings(results: Sequence[CaptureResult]) -> Array:
    """Return a row for each result, of NaNs where the face failed the quality check."""
    embeddings = runner.stack_embeddings(results)
    embeddings[[not result.passes_quality_check for result in results]] = np.nan
    return embeddings


def _compute_match_rate(manifest: Manifest, templates: Array, probes: Array) -> float:
    """Return the fraction of usable `probes` that match their own row of `templates`."""
    assert manifest.strangers is not None
    whitening = manifest.strangers.decode_whitening_matrix()
    products = whiten_embeddings(templates, whitening) * whiten_embeddings(probes, whitening)
    scores = products.sum(axis=1)
    threshold = Thresholds(manifest).get_match_threshold(_SINGLE_MEMBER_FMR)
    return float(np.sum(scores >= threshold) / max(1, np.isfinite(scores).sum()))
