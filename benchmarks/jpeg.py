"""Measures how JPEG compression of the radial-mask captures lowers their similarity scores.

python benchmarks/jpeg.py $LENSFR_DATA/data/real/radial-small
"""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import cv2
import numpy as np

import lensfr
from lensfr.device.cli.common import with_home
from lensfr.device.storage.home import Home


def convert_to_jpeg(path: Path, quality: int, directory: Path) -> Path:
    """Save `path` in `directory` as an sRGB JPEG, with no tone curve or denoising."""
    intensity = cv2.imread(str(path)) / 255
    encoded = np.where(
        intensity <= 0.0031308, 12.92 * intensity, 1.055 * intensity ** (1 / 2.4) - 0.055
    )
    target = directory / f"{path.stem}.jpg"
    pixels = np.round(255 * encoded).astype(np.uint8)
    cv2.imwrite(str(target), pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return target


@click.command()
@click.argument("directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
@with_home
def main(home: Home, directory: Path) -> None:
    people = sorted(path.name.partition("_")[0] for path in directory.glob("*_15000us.tiff"))
    with (
        TemporaryDirectory() as temporary_directory,
        lensfr.Installation(temporary_directory) as installation,
    ):
        if home.models.exists():
            shutil.copytree(home.models, installation.home.models, dirs_exist_ok=True)

        def prepare_frame(name: str, quality: int | None) -> Path:
            path = directory / f"{name}.tiff"
            return convert_to_jpeg(path, quality, Path(temporary_directory)) if quality else path

        installation.calibrate(prepare_frame("point_source", None))
        references = [
            installation.identify(prepare_frame(f"{person}_15000us", None)).embedding
            for person in people
        ]
        for quality in (None, 95, 75):
            installation.calibrate(prepare_frame("point_source", quality))
            for microseconds in (10000, 5000):
                frames = (prepare_frame(f"{person}_{microseconds}us", quality) for person in people)
                probes = [installation.identify(frame).embedding for frame in frames]
                pairs = zip(probes, references, strict=True)
                scores = (
                    "refused" if probe is None else f"{probe @ reference:.2f}"
                    for probe, reference in pairs
                )
                click.echo(f"{quality or 'raw':3} {microseconds:5} µs  {', '.join(scores)}")


if __name__ == "__main__":
    main()
