"""The `lensfr report` command."""

from __future__ import annotations

from pathlib import Path

import click

import lensfr
from lensfr.device.cli.common import print_line, with_installation


@click.command()
@click.option(
    "--out",
    "output_path",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    metavar="FILE.zip",
    help="The file to write.",
)
@with_installation
def report(installation: lensfr.Installation, output_path: Path) -> None:
    """Write a zip file to attach to a bug report.

    It holds versions, settings, health and recent failures, but no face, name or credential.
    """
    installation.write_report(output_path)
    print_line(f"Saved {output_path}.")
