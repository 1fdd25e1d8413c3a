"""`lensfr people inactive`."""

from __future__ import annotations

import json

import click

import lensfr
from lensfr.device.cli.common import json_option, print_line
from lensfr.device.cli.gallery import with_gallery


@click.command("inactive")
@click.option(
    "--days",
    type=click.IntRange(0),
    default=0,
    help="Only those who have been so for at least this many days.",
)
@click.option("--erase", is_flag=True, help="Erase the people who are listed, after asking.")
@click.option("--yes", "-y", is_flag=True, help="With --erase, do not ask.")
@json_option
@with_gallery
def list_inactive(
    installation: lensfr.Installation, days: int, erase: bool, yes: bool, as_json: bool
) -> None:
    """List the people who have expired or are disabled, longest ago first."""
    if yes and not erase:
        raise click.UsageError("--yes applies only with --erase.")
    entries = installation.people.list_inactive(days)
    for entry in entries:
        if as_json:
            click.echo(json.dumps(entry.as_json()))
        else:
            age = "1 day" if entry.days == 1 else f"{entry.days:,} days"
            print_line(f"{entry.person.name}  ({entry.cause} {entry.since:%Y-%m-%d}, {age} ago)")
    if not entries:
        print_line("Nobody fits that.", err=as_json)
    elif erase:
        if not yes:
            click.confirm(f"Erase these {len(entries):,} for good?", abort=True, err=True)
        erased_count = len(installation.people.erase_inactive(entries))
        print_line(f"Erased {erased_count:,}.", err=as_json)
        if kept_count := len(entries) - erased_count:
            print_line(f"Left {kept_count:,}, whom someone changed meanwhile.", err=True)
