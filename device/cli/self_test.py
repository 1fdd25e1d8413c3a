"""The `lensfr self-test` command."""

from __future__ import annotations

from functools import partial

import click

import lensfr
from lensfr.device.cli.common import json_option, with_installation
from lensfr.device.cli.status import print_finding


@click.command("self-test")
@click.option("--unattended", is_flag=True, help="Skip the checks that need your answers.")
@json_option
@with_installation
def run_self_test(installation: lensfr.Installation, unattended: bool, as_json: bool) -> None:
    """Test the camera, the lamps, the pins, the relay and the clock, and say what to change.

    Stop the service first. Light the room, and put a sheet of white paper 40 cm from the camera.
    The door is unlocked only if you agree. The exit status is 1 if a check fails.
    """
    findings = installation.run_self_test(
        confirm=lambda question: not unattended and click.confirm(question, err=True),
        on_finding=partial(print_finding, as_json=as_json),
    )
    click.echo("`lensfr report` now includes these results.", err=True)
    if not all(finding.ok for finding in findings):
        raise click.exceptions.Exit(1)
