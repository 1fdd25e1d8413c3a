"""Measures false matches between people who wear the same thing, and the classifier's errors.

python -m benchmarks.accessories pairs $LENSFR_DATA/data/london
python -m benchmarks.accessories refusals $LENSFR_DATA/data/fairface
"""

from collections import Counter
from pathlib import Path

import click
import numpy as np

from benchmarks.rig import BenchmarkRig, list_split_subjects
from lensfr.arrays import Array, Floats, Image
from lensfr.device.cli.common import with_home
from lensfr.device.faces.photo import read_photo
from lensfr.device.inference.registry import ModelRegistry
from lensfr.device.recognition.accessories import OCCLUSIONS, split_components
from lensfr.device.recognition.matcher import MAX_MATCH_ATTEMPTS
from lensfr.device.recognition.observation import FaceObservation
from lensfr.device.recognition.pipeline import Pipeline
from lensfr.device.recognition.thresholds import Thresholds
from lensfr.device.storage.config import MatchSettings
from lensfr.device.storage.home import Home
from lensfr.train.data import designs
from lensfr.train.data.labels import LABELS_FILE_NAME, read_labels
from lensfr.train.evaluation.visits import (
    VisitConditions,
    find_subject_landmarks,
    generate_visit_scenes,
)

_ACCESSORY_LABELS = Path(designs.__file__).with_name("fairface_accessories.csv")
_DIRECTORY = click.Path(exists=True, file_okay=False, path_type=Path)
_FUSED_FRAME_COUNT = 6
_GALLERY_SIZES = (1, 100)


@click.group()
def main() -> None:
    pass


@main.command("pairs")
@click.argument("directory", type=_DIRECTORY)
@click.option("--seed", default=100, help="Selects one design of each accessory.")
@click.option("--only", multiple=True, type=click.Choice(["none", *designs.DESIGN_GENERATORS]))
@click.option("--lower", is_flag=True, help="Use only the half on which settings may be chosen.")
@with_home
def measure_pairs(
    home: Home, directory: Path, seed: int, only: tuple[str, ...], lower: bool
) -> None:
    """Enrol London's neutral photos, and compare each with everyone's smiling, lensless face."""
    rig = BenchmarkRig(home)
    people = list_split_subjects(directory, lower=True)
    if not lower:
        people += list_split_subjects(directory)
    neutral = [_load_portrait(rig, person / "neutral_front.jpg") for person in people]
    smiling = [_load_portrait(rig, person / "smiling_front.jpg") for person in people]
    for name in only or ("none", *designs.DESIGN_GENERATORS):
        generate = designs.DESIGN_GENERATORS.get(name, lambda _: designs.Design([]))
        design = generate(np.random.default_rng(seed))
        photos = [rig.pipeline.process_photo(design.draw(*portrait)) for portrait in neutral]
        visits = [_capture_face(rig, design.draw(*portrait), portrait[1]) for portrait in smiling]
        click.echo(f"{name}: photos {_count_outcomes(photos)}; visits {_count_outcomes(visits)}")
        if name not in OCCLUSIONS:
            templates = _compute_embeddings(rig.pipeline, photos)
            probes = _compute_embeddings(rig.pipeline, visits)
            _print_matches("with accessory offsets", rig.pipeline.thresholds, templates, probes)
            split_components(probes)[1][:] = 0
            _print_matches("without them", rig.pipeline.thresholds, templates, probes)


@main.command("refusals")
@click.argument("directory", type=_DIRECTORY)
@with_home
def measure_refusals(home: Home, directory: Path) -> None:
    """Count FairFace's held-out photos that are refused as covered, by group and by accessory."""
    pipeline = Pipeline.from_registry(ModelRegistry(home.models))
    groups = read_labels(directory / LABELS_FILE_NAME, ["race", "gender"])
    totals = Counter[str]()
    refusals = Counter[str]()
    for file_name, (accessories,) in read_labels(_ACCESSORY_LABELS, ["accessories"]).items():
        if file_name not in groups or Path(file_name).stem[-1] not in "012":
            continue
        observation = pipeline.process_photo(read_photo(directory / file_name))
        if observation.face is None:
            continue
        keys = ["all uncovered", *groups[file_name], *accessories.split()]
        if "sunglasses" in keys:
            keys = ["sunglasses"]
        totals.update(keys)
        if observation.occlusion:
            refusals.update(keys)
    for key, total in sorted(totals.items()):
        click.echo(f"{key:16}{refusals[key]:4} of {total:5} {refusals[key] / total:6.1%}")


def _load_portrait(rig: BenchmarkRig, path: Path) -> tuple[Image, Array]:
    photo = read_photo(path)
    return photo, find_subject_landmarks(rig.pipeline, photo)


def _capture_face(rig: BenchmarkRig, photo: Image, landmarks: Array) -> FaceObservation:
    """Return the face in one capture that has the noise of several fused frames."""
    scene = next(generate_visit_scenes(photo, landmarks, VisitConditions(), rig.rng))
    binning = rig.deconvolver.calibration.binning
    planes = rig.camera.capture_binned(scene, binning, rig.rng, _FUSED_FRAME_COUNT)
    return rig.pipeline.process_reconstruction(rig.deconvolver.reconstruct_planes(planes))


def _count_outcomes(observations: list[FaceObservation]) -> dict[str, int]:
    return dict(
        Counter(
            observation.occlusion or ("usable" if _is_usable(observation) else "unusable")
            for observation in observations
        )
    )


def _is_usable(observation: FaceObservation) -> bool:
    return observation.face is not None and not observation.quality_problem


def _compute_embeddings(pipeline: Pipeline, observations: list[FaceObservation]) -> Floats:
    """Return a row for each observation, of NaNs where its face is unusable."""
    embeddings = np.full((len(observations), pipeline.thresholds.dimensions), np.nan, np.float32)
    for index, observation in enumerate(observations):
        if _is_usable(observation):
            embeddings[index] = pipeline.compute_embedding(observation.face)
    return embeddings


def _print_matches(label: str, thresholds: Thresholds, templates: Floats, probes: Floats) -> None:
    scores = np.stack(
        [templates @ probe - thresholds.compute_offsets(templates, probe) for probe in probes]
    )
    impostor_scores = scores[~np.eye(len(scores), dtype=bool) & ~np.isnan(scores)]
    summaries = []
    for size in _GALLERY_SIZES:
        fmr = 1 / (MatchSettings().stranger_odds * MAX_MATCH_ATTEMPTS * size)
        threshold = thresholds.get_match_threshold(fmr)
        summaries.append(
            f"gallery of {size}: {np.sum(impostor_scores >= threshold)} of {len(impostor_scores)} "
            f"impostors, {np.sum(scores.diagonal() >= threshold)} of {len(scores)} members"
        )
    click.echo(f"  {label:24}{'; '.join(summaries)}; best impostor {impostor_scores.max():.3f}")


if __name__ == "__main__":
    main()
