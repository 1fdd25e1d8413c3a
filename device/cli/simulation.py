"""The options that `run --simulate` and `enroll --simulate` share."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import lensfr
from lensfr.device.cli.common import reject_options

if TYPE_CHECKING:
    from lensfr.api.simulator import Simulator


def add_simulate_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option(
            "--picture",
            type=click.Path(dir_okay=False, path_type=Path),
            help="Where to save the simulation's PNG.  [default: in the data directory]",
        ),
        click.option(
            "--backlight", type=click.FloatRange(0, 1e5), help="Lux on the street behind the head."
        ),
        click.option(
            "--ambient", type=click.FloatRange(0, 1e5), help="Lux of daylight on the face as well."
        ),
        click.option(
            "--lux",
            type=click.FloatRange(1, 1e5),
            help="Light on the face. The lamps give three quarters, up to 500.  [default: 500]",
        ),
        click.option(
            "--movement", type=click.FloatRange(0, 30), help="In mm a frame.  [default: 1]"
        ),
        click.option(
            "--height",
            type=click.FloatRange(-500, 500),
            help="Of the face above the camera, in mm.  [default: 0]",
        ),
        click.option("--distance", type=click.FloatRange(150, 2000), help="In mm.  [default: 400]"),
        click.option(
            "--mask",
            metavar="MASK",
            help="lens, pinhole, balanced, designed, zone-plates, random, or a PNG from "
            "lensfr-mask.  [default: designed]",
        ),
        click.option(
            "--simulate", is_flag=True, help="Use a simulated camera, and its own gallery."
        ),
    ):
        command = option(command)
    return command


def reject_simulate_options(options: dict[str, Any]) -> None:
    reject_options(options, "only applies with --simulate")


def open_simulator(
    installation: lensfr.Installation, options: dict[str, Any]
) -> AbstractContextManager[Simulator]:
    specified = {name: value for name, value in options.items() if value is not None}
    for name, value in specified.items():
        if isinstance(value, float) and math.isnan(value):
            raise click.UsageError(f"--{name} must be a number.")
    picture = options["picture"]
    if picture and (picture.suffix.lower() != ".png" or not picture.parent.is_dir()):
        raise click.UsageError("--picture must be a .png in a directory that exists.")
    return installation.simulate(**specified)
