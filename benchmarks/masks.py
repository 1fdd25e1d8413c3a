"""Designs each kind of mask for each gap and feature size, and measures recognition with it.

    python -m benchmarks.masks $LENSFR_DATA/data/london

Each cell is the mean cosine similarity of a restored face to its source photo, with the active
recogniser.
"""

from functools import cache
from pathlib import Path

import click
import numpy as np

from benchmarks.rig import list_split_subjects
from lensfr.calibrate.mask.objective import MaskObjective
from lensfr.calibrate.mask.search import SEARCHES, Design, Limits
from lensfr.device.cli.common import with_home
from lensfr.device.faces.photo import read_photo
from lensfr.device.imaging.deconvolution import Deconvolver
from lensfr.device.imaging.psf_measurement import measure_psf
from lensfr.device.inference.registry import ModelRegistry
from lensfr.device.recognition.pipeline import Pipeline
from lensfr.device.simulation.optics.camera import build_camera
from lensfr.device.simulation.optics.reference import MASKS, sample_reference_scene
from lensfr.device.simulation.optics.sensor import Sensor
from lensfr.device.storage.home import Home

_GAPS_MM = (2, 3, 4)
_FEATURE_SIZES_UM = (5, 10, 25)
_SIDE_MM = 3.5


@click.command()
@click.argument("directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
@with_home
def main(home: Home, directory: Path) -> None:
    pipeline = Pipeline.from_registry(ModelRegistry(home.models))
    photos = [read_photo(person / "neutral_front.jpg") for person in list_split_subjects(directory)]
    references = [
        pipeline.compute_raw_embedding(pipeline.process_photo(photo).get_face_for_enrolment())
        for photo in photos
    ]

    def format_mean_similarity(mask: Design, gap: float) -> str:
        rng = np.random.default_rng(0)
        camera = build_camera(mask, gap, Sensor())
        calibration = measure_psf(camera.capture_point_source(rng)).calibration
        deconvolver = Deconvolver(calibration)
        total = 0.0
        for photo, reference in zip(photos, references, strict=True):
            scene = sample_reference_scene(photo, 1.0, photo[::-1], rng)
            planes = camera.capture_binned(scene, calibration.binning, rng)
            if face := pipeline.process_reconstruction(deconvolver.reconstruct_planes(planes)).face:
                total += pipeline.compute_raw_embedding(face) @ reference
        return f"{total / len(photos):.2f}"

    @cache
    def format_cell(kind: str, gap: float, feature: float) -> str:
        candidates = SEARCHES[kind][0](
            MaskObjective(Sensor(), gap), Limits(feature / 1000, _SIDE_MM), np.random.default_rng(0)
        )
        _, mask = max(candidates, key=lambda candidate: candidate[0])
        return format_mean_similarity(mask, gap) + (
            f" ({len(mask.plates)})" if kind == "zone-plates" else ""
        )

    click.echo("| Kind | Feature, µm | " + " | ".join(f"{gap} mm" for gap in _GAPS_MM) + " |")
    for kind in ("zone-plates", "random", "mura"):
        for feature in _FEATURE_SIZES_UM:
            # A grid mask's squares exceed every feature size, so one design serves all rows.
            cells = (
                format_cell(kind, gap, feature if kind == "zone-plates" else max(_FEATURE_SIZES_UM))
                for gap in _GAPS_MM
            )
            click.echo(f"| {kind} | {feature} | {' | '.join(cells)} |")
    zone_plates, default = (
        MASKS[name](np.random.default_rng(0)) for name in ("zone-plates", "balanced")
    )
    click.echo(f"The reference zone plates at 3 mm: {format_mean_similarity(zone_plates, 3)}")
    similarities = [format_mean_similarity(default, gap) for gap in (2.8, 3.2)]
    click.echo(f"The default at 2.8 and 3.2 mm: {', '.join(similarities)}")


if __name__ == "__main__":
    main()
