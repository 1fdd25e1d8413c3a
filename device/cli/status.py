"""The `lensfr status` command."""

from __future__ import annotations

import json
from dataclasses import asdict

import click

import lensfr
from lensfr.device.cli.common import escape_message, json_option, with_simulate_option


@click.command()
@json_option
@with_simulate_option("Act on the simulated door.")
def status(installation: lensfr.Installation, as_json: bool) -> None:
    """Show each component's state, and the remedy for whatever is wrong."""
    for finding in installation.status():
        print_finding(finding, as_json)


def print_finding(finding: lensfr.Finding, as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps(asdict(finding)))
    else:
        label = click.style("ok     ", "green") if finding.ok else click.style("PROBLEM", "red")
        label = click.style("WARNING", "yellow") if finding.warning else label
        click.echo(f"{label} {finding.part:14}{escape_message(finding.detail)}")
