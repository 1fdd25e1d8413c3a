"""The `lensfr check-lights` command."""

from __future__ import annotations

import json
from dataclasses import asdict

import click

import lensfr
from lensfr.device.cli.common import print_line, with_installation


@click.command("check-lights")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@with_installation
def check_lights(installation: lensfr.Installation, as_json: bool) -> None:
    """Try the lamps on your face, and say what to change.

    Stop the service first. Stand 40 cm from the camera, and hold still for about five seconds.
    The exit status is 1 if members would be kept out.
    """
    print_line("Face the camera, and hold still.")
    report = installation.check_lights()
    if as_json:
        click.echo(json.dumps(asdict(report)))
    else:
        for lamp in report.lamps:
            side = f"lights the {lamp.side} of the picture" if lamp.side else "side unknown"
            click.echo(
                f"{lamp.name.capitalize()} lamp, GPIO {lamp.pin}: {side}; gives {lamp.share:.0%} "
                f"of the light, {lamp.margin:.1f} times the least that will do."
            )
        if margins := ", ".join(f"{name} {value:.1f}" for name, value in report.margins.items()):
            click.echo(f"3-D shading margins, each of which must reach 1: {margins}.")
        if report.seconds:
            click.echo(f"Liveness detection passed in {report.seconds:.1f} s. The lamps work.")
        for line in (*report.faults, *report.advice):
            click.echo(line)
    if report.faults:
        raise click.exceptions.Exit(1)
