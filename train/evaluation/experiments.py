"""The experiments of `lensfr-train evaluate`. Each returns rows of results, keyed as in --json."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rich.console import Console
from rich.progress import track

from lensfr.arrays import Array
from lensfr.device.camera.decoding import JPEG_NOTE, is_jpeg
from lensfr.device.imaging.methods import Method
from lensfr.device.recognition.pipeline import Pipeline
from lensfr.errors import LensfrError
from lensfr.train.data.paper import is_paper_camera
from lensfr.train.evaluation import metrics, protocols, report, runner
from lensfr.train.evaluation.cameras import CameraSpec
from lensfr.train.evaluation.captures import find_references
from lensfr.train.evaluation.datasets import (
    PairDataset,
    PhotoSource,
    read_dataset,
    read_packed_dataset,
)
from lensfr.train.evaluation.packed_sets import is_packed_set
from lensfr.train.evaluation.runner import CaptureResult, CaptureSpec
from lensfr.train.evaluation.view_sets import read_view_sets

Row = dict[str, Any]

_log = logging.getLogger(__name__)


class PipelineRun(NamedTuple):
    description: Row  # the settings, the models and the counts of faces
    results: list[CaptureResult]


@dataclass(frozen=True)
class Evaluator:
    dataset_path: Path
    camera: CameraSpec
    method: Method
    lux: float
    photo_width_mm: float | None  # None is life size
    seed: int
    models: runner.ModelSelection
    worker_count: int
    calibration_path: Path | None = None  # the real camera's calibration, for raw frames

    def run_pipelines(
        self, specs: Sequence[CaptureSpec], feature_names: tuple[str, ...] = ()
    ) -> list[PipelineRun]:
        """Run every combination of the models on the same captures."""
        pipelines = runner.load_pipelines(self.models)
        self._validate_restorers(pipelines)
        sources = [spec.source for spec in specs]
        paths = [source for source in sources if isinstance(source, Path)]
        if not self.calibration_path:
            runner.validate_portraits(paths, pipelines[0])
        elif any(map(is_jpeg, paths)):
            _log.warning(JPEG_NOTE)
        width_mm = self.photo_width_mm or 0.0
        if self._simulates_scene and not width_mm:
            width_mm = runner.estimate_photo_width(sources, pipelines[0].detector)
        settings = runner.CaptureSettings(
            self.camera, width_mm, self.seed, self.method, feature_names, self.calibration_path
        )
        pending = runner.process_captures(specs, settings, self.models, self.worker_count)
        console = Console(stderr=True)
        by_capture = list(track(pending, "Measuring", len(specs), console=console, transient=True))
        by_pipeline = [list(results) for results in zip(*by_capture, strict=True)]
        has_face = any(result.embedding is not None for row in by_capture for result in row)
        if self.calibration_path and not has_face:
            raise LensfrError(
                f"No face was found in any frame of {self.dataset_path}. Check that "
                f"{self.calibration_path} is this camera's, and that `lensfr reconstruct` gives "
                "upright images with it."
            )
        return [
            PipelineRun(self._describe_run(pipeline, results, width_mm), results)
            for pipeline, results in zip(pipelines, by_pipeline, strict=True)
        ]

    @property
    def _simulates_scene(self) -> bool:
        name = self.camera.name
        return not (self.calibration_path or name == "lens" or is_paper_camera(name))

    def _validate_restorers(self, pipelines: Sequence[Pipeline]) -> None:
        for manifest in (pipeline.restorer.manifest for pipeline in pipelines if pipeline.restorer):
            is_paper_unet = bool(manifest.provenance.get("recipe", {}).get("camera"))
            if is_paper_unet != (self.method == "conjugate"):
                raise LensfrError(
                    f"{manifest.name} is for another --method. Conjugate decoding needs a UNet "
                    "from `lensfr-train unet --camera paper`, which no other method can use."
                )

    def _describe_run(
        self, pipeline: Pipeline, results: Sequence[CaptureResult], width_mm: float
    ) -> Row:
        row: Row = {"set": self.dataset_path.name, "camera": self.camera.name}
        if self.camera.gap_mm:
            row["gap_mm"] = self.camera.gap_mm
        if self.camera.sensor_name:
            row["sensor"] = self.camera.sensor_name
        if self.method != "wiener":
            row["method"] = self.method
        if self._simulates_scene:
            row |= {"lux": self.lux, "photo_width_mm": width_mm}
        restorer = None if self.camera.name == "lens" else pipeline.restorer
        detector_name = pipeline.detector.network.manifest.name
        detected = [result for result in results if result.embedding is not None]
        return row | {
            "detector": "none" if is_packed_set(self.dataset_path) else detector_name,
            "unet": restorer.manifest.name if restorer else "none",
            "recogniser": pipeline.recogniser.manifest.name,
            "photos": len(results),
            "missed": len(results) - len(detected),
            "poor_quality": sum(not result.passes_quality_check for result in detected),
        }


def evaluate_pairs(
    evaluator: Evaluator,
    image_directory: Path | None,
    reference_directory: Path | None,
    roc_path: Path | None,
    scores_path: Path | None,
) -> list[Row]:
    """Return each pipeline's metrics, and write the ROC curves and scores to the given paths."""
    path = evaluator.dataset_path
    photo_directory = path if path.is_dir() else image_directory or path.parent
    dataset: PairDataset[Any] = (
        read_packed_dataset(path) if is_packed_set(path) else read_dataset(path, image_directory)
    )
    if not dataset.is_genuine.any():
        raise LensfrError(f"Nobody in {path} has two photos. Give each person a directory of them.")
    references: Sequence[PhotoSource | None]
    if reference_directory:
        references = find_references(dataset.photos, photo_directory, reference_directory)
    elif evaluator.calibration_path or evaluator.camera.name == "lens":
        references = [None] * len(dataset.photos)
    else:
        references = dataset.photos  # a simulated camera's scene is the photo itself
    specs = [
        CaptureSpec(photo, evaluator.lux, reference=reference)
        for photo, reference in zip(dataset.photos, references, strict=True)
    ]
    rows = []
    curves = []
    scores = []
    for description, results in evaluator.run_pipelines(specs):
        embeddings = runner.stack_embeddings(results)
        curve = metrics.compute_roc(embeddings, dataset)
        row = description | {"stranger_pairs": curve.impostor_count}
        row |= metrics.compute_metrics(embeddings, dataset, curve)
        if any(references):
            row |= _average_image_metrics(results)
        rows.append(row)
        curves.append(curve)
        scores.append(metrics.compute_pair_scores(embeddings, dataset))
    if scores_path:
        names = [_get_photo_name(photo, photo_directory) for photo in dataset.photos]
        report.write_scores(rows, scores, replace(dataset, photos=names), scores_path)
    if roc_path:
        report.plot_roc(rows, curves, roc_path)
    return rows


def _get_photo_name(photo: PhotoSource, directory: Path) -> str:
    if not isinstance(photo, Path):
        return photo.name
    return (photo.relative_to(directory) if photo.is_relative_to(directory) else photo).as_posix()


def _average_image_metrics(results: Sequence[CaptureResult]) -> Row:
    """Return the means over the faces that were detected in both a frame and its reference."""
    values = [result.image_metrics for result in results if result.image_metrics]
    psnr, ssim = np.mean(values, axis=0).tolist() if values else (None, None)
    return {"psnr": psnr, "ssim": ssim, "references": len(values)}


def evaluate_view_sets(
    evaluator: Evaluator,
    protocol_names: Sequence[str],
    feature_names: Sequence[str],
    set_pattern: str | None,
    render_light_field: bool,
    shift_plot_path: Path | None,
) -> list[Row]:
    """Return a row for each combination of feature, protocol and set distance."""
    path = evaluator.dataset_path
    view_sets = read_view_sets(path, set_pattern, render_light_field, evaluator.lux)
    if not view_sets:
        raise LensfrError(f"{path} holds no sets of views. Give each person a directory.")
    specs = [spec for view_set in view_sets for spec in view_set.captures]
    hand_crafted_names = tuple(name for name in feature_names if name != "arcface")
    ((description, results),) = evaluator.run_pipelines(specs, hand_crafted_names)
    if description["missed"] == description["photos"]:
        raise LensfrError(f"No face was found in {path}. Give portraits.")
    person_ids = np.array([view_set.person_id for view_set in view_sets])
    set_sizes = [len(view_set.captures) for view_set in view_sets]
    rows = []
    shift_curves = {}
    for feature_name in feature_names:
        view_features = _group_features_by_set(feature_name, results, set_sizes)
        trials = protocols.Trials(view_features, person_ids)
        for protocol in protocol_names:
            for distance_name, distances in trials.distances.items():
                labels = {"protocol": protocol, "features": feature_name, "distance": distance_name}
                rows.append(description | labels | protocols.PROTOCOLS[protocol](trials, distances))
        if shift_plot_path:
            shift_curves[feature_name] = protocols.compute_shift_curve(view_features)
    if shift_plot_path:
        report.plot_shift_curves(shift_curves, shift_plot_path)
    return rows


def _group_features_by_set(
    feature_name: str, results: Sequence[CaptureResult], set_sizes: Sequence[int]
) -> list[Array]:
    """Return a matrix for each set, with a row for each view in which a face was detected."""
    vectors = [
        result.embedding if feature_name == "arcface" else result.features.get(feature_name)
        for result in results
    ]
    dimension = max(len(vector) for vector in vectors if vector is not None)
    remaining = iter(vectors)
    matrices = []
    for size in set_sizes:
        rows = [vector for vector in islice(remaining, size) if vector is not None]
        matrices.append(np.reshape(rows, (-1, dimension)))
    return matrices
