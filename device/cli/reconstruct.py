"""The `lensfr reconstruct` command."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import click

import lensfr
from lensfr.device.cli.common import (
    DIRECTORY_PATH,
    FILE_PATH,
    FileBatch,
    print_line,
    reject_options,
    with_installation,
)
from lensfr.device.imaging.methods import METHODS, Method

if TYPE_CHECKING:
    from lensfr.arrays import Array


@click.command()
@click.argument("frames", nargs=-1, required=True, type=FILE_PATH, metavar="FRAME...")
@click.option("--out", required=True, type=DIRECTORY_PATH, help="The directory for the pictures.")
@click.option(
    "--format",
    "file_format",
    type=click.Choice(["png", "npy"], case_sensitive=False),
    default="png",
    show_default=True,
    help="png is exposed for looking at, and npy is linear light as float32.",
)
@click.option(
    "--binning",
    type=click.IntRange(1),
    metavar="N",
    help="Make each pixel from N×N of the sensor's.  [default: the calibration's]",
)
@click.option("--face", is_flag=True, help="Write the 112×112 face that the recogniser gets.")
@click.option("--unet/--no-unet", default=True, help="Whether the UNet restores that face.")
@click.option(
    "--method",
    type=click.Choice(METHODS),
    default="wiener",
    show_default=True,
    help="iterative is slower, and clearer where the pattern runs off the sensor. "
    "conjugate multiplies by the PSF's conjugate spectrum, and inverts nothing.",
)
@with_installation
def reconstruct(
    installation: lensfr.Installation,
    frames: tuple[Path, ...],
    out: Path,
    file_format: str,
    binning: int | None,
    face: bool,
    unet: bool,
    method: Method,
) -> None:
    """Turn raw frames into pictures, each saved as OUT/<name>.png or OUT/<name>.npy."""
    import numpy as np

    from lensfr.device.imaging.image_io import encode_png
    from lensfr.device.imaging.tone import decode_gamma
    from lensfr.device.storage.files import write_atomically

    if not face:
        reject_options(["unet"], "only applies with --face")
    _check_output_paths(frames, out, file_format)
    is_linear = file_format == "npy"

    def convert_frame(path: Path) -> Path | None:
        pixels: Array
        if face:
            image = installation.reconstruct_face(path, method=method, binning=binning, unet=unet)
            if image is None:
                return None
            pixels = decode_gamma(image) if is_linear else image
        else:
            reconstruct_frame = (
                installation.reconstruct if is_linear else installation.reconstruct_image
            )
            pixels = reconstruct_frame(path, method=method, binning=binning)
        out.mkdir(parents=True, exist_ok=True)
        target = out / f"{path.stem}.{file_format}"
        with write_atomically(target, in_home=False) as file:
            if is_linear:
                np.save(file, pixels)
            else:
                file.write(encode_png(pixels.astype(np.uint8)))
        return target

    batch = FileBatch()
    for path, target in batch.process_files(convert_frame, frames):
        print_line(f"{path}: {target or 'no face'}")
    batch.exit_if_failed()


def _check_output_paths(frames: tuple[Path, ...], out: Path, file_format: str) -> None:
    sources = {path.resolve() for path in frames}
    stems = Counter(path.stem.casefold() for path in set(frames))
    for path in frames:
        target = out / f"{path.stem}.{file_format}"
        if target.resolve() in sources or (
            target.exists() and path.exists() and target.samefile(path)
        ):
            raise click.UsageError(f"{target} would replace a raw frame. Choose another --out.")
        if stems[path.stem.casefold()] > 1:
            raise click.UsageError(f"Two frames would both become {target}. Convert them apart.")
