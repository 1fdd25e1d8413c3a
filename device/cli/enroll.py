"""`lensfr enroll`."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import lensfr
from lensfr.device.cli.common import (
    FILE_PATH,
    photo_option,
    print_line,
    reject_options,
    with_installation,
)
from lensfr.device.cli.gallery import expires_option, group_option, parse_rule_options
from lensfr.device.cli.simulation import (
    add_simulate_options,
    open_simulator,
    reject_simulate_options,
)


@click.command()
@click.argument("name")
@click.argument("files", nargs=-1, type=FILE_PATH, metavar="[FILE]...")
@photo_option
@expires_option
@group_option
@add_simulate_options
@with_installation
def enroll(
    door: lensfr.Installation,
    name: str,
    files: tuple[Path, ...],
    photo: bool,
    expires: str | None,
    groups: tuple[str, ...],
    simulate: bool,
    **options: Any,
) -> None:
    """Enrol a person, or add face samples to one who is enrolled.

    Without files, this guides them at the door's camera. With --simulate, each FILE is a photo,
    a video, or the word webcam.
    """
    from lensfr.device.inference.install import get_upgrade_hint  # loads onnxruntime

    if simulate:
        reject_options(["photo"], "does not apply with --simulate, which takes photos anyway")
    else:
        reject_simulate_options(options)
    if not files and (photo or simulate):
        raise click.UsageError(f"Give the files to enrol {name} from.")
    access = parse_rule_options(expires=expires, groups=",".join(groups) if groups else None)
    if simulate:
        with open_simulator(door, options) as simulator:
            result = simulator.enroll(name, files, _make_guidance_printer(), **access)
    elif files:
        result = door.enroll(name, files, photo=photo, **access)
    else:
        result = lensfr.Enrolment(
            door.enroll_at_camera(name, _make_guidance_printer(), **access), []
        )
    for picture in result.left_out:
        print_line(f"{'Error' if picture.is_error else 'Left out'}: {picture}", err=True)
    click.echo(f"Enrolled {result.person.name} (face samples: {result.person.views}).")
    if access:
        click.echo(f"{result.person.name}: {result.person.access}")
    recognisers = (model for model in door.models.all() if model.role == "recogniser")
    if advice := get_upgrade_hint(next(model.name for model in recognisers if model.in_use)):
        click.echo(advice, err=True)
    if any(picture.is_error for picture in result.left_out):
        raise click.exceptions.Exit(1)


def _make_guidance_printer() -> Callable[[str], None]:
    """Return a function that prints guidance whenever it differs from the previous guidance."""
    previous_guidance = ""

    def print_guidance(guidance: str) -> None:
        nonlocal previous_guidance
        if guidance != previous_guidance:
            click.echo(f"{guidance}.", err=True)
        previous_guidance = guidance

    return print_guidance
