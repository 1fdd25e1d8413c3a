"""The `lensfr groups` commands."""

from __future__ import annotations

import json

import click

import lensfr
from lensfr.device.cli.common import add_common_options, json_option
from lensfr.device.cli.gallery import parse_rule_options, with_gallery

_hours_option = click.option(
    "--hours", metavar="HOURS", help='Such as "Mon-Fri 8-18", or "always".'
)
_doors_option = click.option(
    "--doors", metavar="DOORS", help='In a site: such as "front,lab", or "all".'
)


@click.group()
@add_common_options
def groups() -> None:
    """Give many people the same hours and doors. `lensfr people groups` puts someone in one."""


@groups.command("list")
@json_option
@with_gallery
def list_groups(installation: lensfr.Installation, as_json: bool) -> None:
    """Show every group."""
    installation.site.refresh()
    members = installation.groups.members()
    for group in installation.groups.all():
        count = members.get(group.name, 0)
        fields = {"name": group.name, "hours": group.hours and str(group.hours)}
        if as_json:
            click.echo(json.dumps({**fields, "doors": group.doors, "members": count}))
        else:
            click.echo(f"{group.name}  (members: {count:,}; {group.describe()})")
    if not members and not as_json:
        click.echo("There are no groups. Add one with `lensfr groups add`.")


@groups.command()
@click.argument("name")
@_hours_option
@_doors_option
@with_gallery
def add(installation: lensfr.Installation, name: str, **option_texts: str | None) -> None:
    """Make a group."""
    _print_group(installation.groups.add(name, **parse_rule_options(**option_texts)))


@groups.command()
@click.argument("name")
@_hours_option
@_doors_option
@with_gallery
def change(installation: lensfr.Installation, name: str, **option_texts: str | None) -> None:
    """Change a group's hours or doors, for all its members."""
    if not (rules := parse_rule_options(**option_texts)):
        raise click.UsageError("Give --hours, --doors or both.")
    _print_group(installation.groups.change(name, **rules))


@groups.command()
@click.argument("name")
@with_gallery
def remove(installation: lensfr.Installation, name: str) -> None:
    """Remove a group that has no members."""
    click.echo(f"Removed {installation.groups.remove(name).name}.")


def _print_group(group: lensfr.Group) -> None:
    click.echo(f"{group.name}: {group.describe()}")
