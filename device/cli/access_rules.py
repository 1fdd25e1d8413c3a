"""The commands under `lensfr people` that set when and where someone may come in."""

from __future__ import annotations

from datetime import datetime

import click

import lensfr
from lensfr.device.cli.gallery import parse_rule_options, with_gallery

_name_argument = click.argument("name")


@click.command()
@_name_argument
@with_gallery
def disable(installation: lensfr.Installation, name: str) -> None:
    """Refuse a person, and keep their enrolment."""
    _print_rules(installation.people.change(name, enabled=False))


@click.command()
@_name_argument
@with_gallery
def enable(installation: lensfr.Installation, name: str) -> None:
    """Admit a disabled person again."""
    _print_rules(installation.people.change(name, enabled=True))


@click.command()
@_name_argument
@click.argument("words", nargs=-1, required=True, metavar="DATE [TIME]")
@with_gallery
def start(installation: lensfr.Installation, name: str, words: tuple[str, ...]) -> None:
    """Set the day or the time from which a person may come in, or "none"."""
    _set_rules(installation, name, starts=" ".join(words))


@click.command()
@_name_argument
@click.argument("words", nargs=-1, required=True, metavar="DATE [TIME]")
@with_gallery
def expire(installation: lensfr.Installation, name: str, words: tuple[str, ...]) -> None:
    """Set the last day on which a person may come in, or the time when that ends, or "never"."""
    _set_rules(installation, name, expires=" ".join(words))


@click.command()
@_name_argument
@click.argument("periods", nargs=-1, required=True, metavar="HOURS")
@with_gallery
def hours(installation: lensfr.Installation, name: str, periods: tuple[str, ...]) -> None:
    """Set when a person may come in, or "always".

    \b
        lensfr people hours Ada "Mon-Fri 08:00-18:00; Sat 22:00-02:00"
    """
    _set_rules(installation, name, hours=" ".join(periods))


@click.command()
@_name_argument
@click.argument("number")
@with_gallery
def card(installation: lensfr.Installation, name: str, number: str) -> None:
    """Set a person's card number, for the door's reader or an OSDP panel, or "none"."""
    _set_rules(installation, name, card=number)


@click.command()
@_name_argument
@click.argument("names", nargs=-1, required=True, metavar="GROUP...")
@with_gallery
def groups(installation: lensfr.Installation, name: str, names: tuple[str, ...]) -> None:
    """Set all the groups that a person is in, or "none"."""
    _set_rules(installation, name, groups=",".join(names))


@click.command()
@_name_argument
@click.argument("names", nargs=-1, required=True, metavar="DOOR...")
@with_gallery
def doors(installation: lensfr.Installation, name: str, names: tuple[str, ...]) -> None:
    """Set the only doors of a site that a person may use, or "all"."""
    _set_rules(installation, name, doors=",".join(names))


ACCESS_RULE_COMMANDS = [disable, enable, start, expire, hours, card, groups, doors]


def _set_rules(installation: lensfr.Installation, name: str, **option_texts: str) -> None:
    from lensfr.device.gallery.access import compute_end_timestamp, compute_start_timestamp

    person = installation.people.change(name, **parse_rule_options(**option_texts))
    _print_rules(person)
    access = person.access
    if "expires" in option_texts and person.state == "expired":
        is_instant = isinstance(access.expires, datetime) and access.expires.tzinfo
        if person.door and not is_instant:
            click.echo("That has passed here. Each door refuses them once it has by its own clock.")
        else:
            click.echo("That day has passed, so they are refused from now on.")
    elif compute_start_timestamp(access.starts) > compute_end_timestamp(access.expires):
        click.echo("Their access ends before it starts, so they are always refused.")
    if "groups" in option_texts and access.groups and (access.hours or access.doors is not None):
        click.echo("Their own hours and doors still hold, as well as those of their groups.")


def _print_rules(person: lensfr.Person) -> None:
    click.echo(f"{person.name}: {person.access}")
