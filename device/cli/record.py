"""The `lensfr record` command."""

from __future__ import annotations

from pathlib import Path

import click

import lensfr
from lensfr.device.cli.common import DIRECTORY_PATH, print_line, with_installation


@click.command()
@click.argument("output_directory", type=DIRECTORY_PATH, metavar="DIR")
@click.option("--frames", type=click.IntRange(1, 100_000), default=45, show_default=True)
@with_installation
def record(installation: lensfr.Installation, output_directory: Path, frames: int) -> None:
    """Save raw frames from the camera, for `run --replay`.

    The lamps take turns, and each name says which was on.
    Anyone who has the calibration can recover the faces in them.
    """
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("Recording", total=frames)
        installation.record(output_directory, frames, lambda: progress.advance(task))
    print_line(f"Saved {frames} frames. Play them with `lensfr run --replay {output_directory}`.")
