"""Scores the radial-mask captures against each person's brightest frame, with and without the UNet.

python benchmarks/real_captures.py $LENSFR_DATA/data/real/radial-small
"""

from pathlib import Path

import click
import numpy as np

from lensfr.arrays import Floats
from lensfr.device.camera.decoding import PartialFormat
from lensfr.device.camera.files import read_calibrated_frame, read_frame
from lensfr.device.cli.common import with_home
from lensfr.device.imaging.deconvolution import Deconvolver
from lensfr.device.imaging.psf_measurement import measure_psf
from lensfr.device.inference.registry import ModelRegistry
from lensfr.device.recognition.pipeline import Pipeline
from lensfr.device.storage.home import Home


@click.command()
@click.argument("directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
@with_home
def main(home: Home, directory: Path) -> None:
    calibration = measure_psf(
        [read_frame(directory / "point_source.tiff", PartialFormat())]
    ).calibration
    deconvolver = Deconvolver(calibration)
    store = ModelRegistry(home.models)
    people = sorted(path.name.partition("_")[0] for path in directory.glob("*_15000us.tiff"))

    def compute_embeddings(pipeline: Pipeline, microseconds: int) -> Floats:
        paths = (directory / f"{person}_{microseconds}us.tiff" for person in people)
        frames = (read_calibrated_frame(path, calibration.format) for path in paths)
        faces = [pipeline.process_frame(frame, deconvolver).face for frame in frames]
        return np.array(
            [
                pipeline.compute_raw_embedding(face) if face else np.full(128, np.nan)
                for face in faces
            ]
        )

    common_networks = [store.load_network(role) for role in ("detector", "aligner", "classifier")]
    for microseconds in (10000, 5000, 2000):
        for label, unet in (("Wiener", None), ("UNet", store.load_network("restorer"))):
            pipeline = Pipeline(*common_networks, unet, store.load_network("recogniser"))
            scores = (
                compute_embeddings(pipeline, microseconds) @ compute_embeddings(pipeline, 15000).T
            )
            genuine_scores = " ".join(f"{score:.3f}" for score in scores.diagonal())
            impostor_scores = scores[~np.eye(len(people), dtype=bool)]
            click.echo(
                f"{microseconds:5} µs  {label:7} own {genuine_scores}  "
                f"strangers: mean {np.nanmean(impostor_scores):.2f}, "
                f"highest {np.nanmax(impostor_scores):.2f}"
            )


if __name__ == "__main__":
    main()
