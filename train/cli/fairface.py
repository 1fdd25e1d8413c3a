"""`lensfr-train fairface`."""

from pathlib import Path

import click

from lensfr.device.cli.common import DIRECTORY_PATH, print_line, with_home
from lensfr.device.storage.home import Home
from lensfr.train.data.fairface import link_images


@click.command()
@click.option(
    "--set",
    "sets",
    type=(click.Path(True, file_okay=False, path_type=Path), click.Path(True, path_type=Path)),
    multiple=True,
    required=True,
    metavar="PICTURES LABELS",
    help="A directory of FairFace images, and its CSV of labels.",
)
@click.option("--out", type=DIRECTORY_PATH, required=True, help="The directory to fill with links.")
@with_home
def fairface(_: Home, sets: tuple[tuple[Path, Path], ...], out: Path) -> None:
    """Sort FairFace into women and men to train on, and adults held out for thresholds."""
    for split, count in sorted(link_images(sets, out).items()):
        print_line(f"{out / split}: {count:,}")
