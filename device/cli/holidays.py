"""The `lensfr holidays` commands."""

from __future__ import annotations

import json
from datetime import date

import click

import lensfr
from lensfr.device.cli.common import add_common_options, json_option
from lensfr.device.cli.gallery import with_gallery

_first_argument = click.argument("first", metavar="DATE")
_last_argument = click.argument("last", metavar="[LAST]", required=False)


@click.group()
@add_common_options
def holidays() -> None:
    """Days on which people with hours are refused, and unlocked hours do not begin."""


@holidays.command("list")
@json_option
@with_gallery
def list_holidays(installation: lensfr.Installation, as_json: bool) -> None:
    """Show every holiday."""
    installation.site.refresh()
    all_holidays = installation.holidays.all()
    for day, name in all_holidays:
        text = f"{day:%a %Y-%m-%d}  {name}".rstrip()
        click.echo(json.dumps({"day": str(day), "name": name}) if as_json else text)
    if not all_holidays and not as_json:
        click.echo("There are no holidays. Add one with `lensfr holidays add`.")


@holidays.command()
@_first_argument
@_last_argument
@click.option("--name", default="", help="What to call it in the list.")
@with_gallery
def add(installation: lensfr.Installation, first: str, last: str | None, name: str) -> None:
    """Add one day, or each day from DATE to LAST."""
    days = _parse_days(first, last)
    installation.holidays.add(*days, name=name)
    click.echo(f"Added {' to '.join(f'{day:%a %Y-%m-%d}' for day in days)}.")


@holidays.command()
@_first_argument
@_last_argument
@with_gallery
def remove(installation: lensfr.Installation, first: str, last: str | None) -> None:
    """Make one day, or each day from DATE to LAST, an ordinary one again."""
    installation.holidays.remove(*_parse_days(first, last))
    click.echo("Removed.")


def _parse_days(first: str, last: str | None) -> list[date]:
    from lensfr.device.gallery.parsing import parse_day

    return [parse_day(text) for text in (first, last) if text is not None]
