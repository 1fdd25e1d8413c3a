"""The `lensfr people` commands."""

from __future__ import annotations

import json
from pathlib import Path

import click

import lensfr
from lensfr.device.cli.access_rules import ACCESS_RULE_COMMANDS
from lensfr.device.cli.common import add_common_options, json_option, print_line, reject_options
from lensfr.device.cli.gallery import (
    expires_option,
    format_person_details,
    group_option,
    parse_rule_options,
    require_nonempty,
    with_gallery,
)
from lensfr.device.cli.importing import import_people
from lensfr.device.cli.inactive import list_inactive


@click.group(commands=[import_people, list_inactive, *ACCESS_RULE_COMMANDS])
@add_common_options
def people() -> None:
    """List and manage the people who are enrolled. Changes hold from the door's next frame."""


@people.command("list")
@click.argument("words", nargs=-1)
@click.option("--group", metavar="NAME", help="Only this group's members.")
@json_option
@with_gallery
def list_people(
    installation: lensfr.Installation, words: tuple[str, ...], group: str | None, as_json: bool
) -> None:
    """Show everyone, or those whose name, staff number or card holds all the WORDS."""
    installation.site.refresh()
    if words or group:
        matches = installation.people.page(" ".join(words), group=group, limit=1 << 31).people
        empty_message = "Nobody fits that."
    else:
        matches = installation.people.all()
        empty_message = "Nobody is enrolled. Add someone with `lensfr enroll`."
    lines = [
        json.dumps(person.as_json()) if as_json else _format_person(person) + _format_visits(person)
        for person in matches
    ]
    if lines or not as_json:
        click.echo("\n".join(lines) or empty_message)


@people.command()
@click.argument("name")
@click.option("--card", metavar="NUMBER", help="Their card's number.")
@expires_option
@group_option
@with_gallery
def add(
    installation: lensfr.Installation,
    name: str,
    card: str | None,
    expires: str | None,
    groups: tuple[str, ...],
) -> None:
    """Add a person without a face, who comes in with a card or a visitor's PIN."""
    group_names = ",".join(groups) if groups else None
    access = parse_rule_options(card=card, expires=expires, groups=group_names)
    click.echo(_format_person(installation.people.add(name, **access)))


@people.command()
@click.argument("name")
@click.option(
    "--with-face", is_flag=True, help="Require a face with it, even if they have an end time."
)
@click.option("--withdraw", is_flag=True, help="Take their PIN away.")
@with_gallery
def pin(installation: lensfr.Installation, name: str, with_face: bool, withdraw: bool) -> None:
    """Give a person a new PIN, and print it. Their previous one stops working."""
    from lensfr.device.gallery.pins import STANDALONE_PIN_LENGTH

    if withdraw:
        reject_options(["with_face"], "does not apply with --withdraw")
        click.echo(_format_person(installation.people.withdraw_pin(name)))
        return
    digits = installation.people.issue_pin(name, with_face)
    click.echo(digits)
    is_standalone = len(digits) >= STANDALONE_PIN_LENGTH
    effect = "by itself, until their access ends" if is_standalone else "together with their face"
    click.echo(f"This PIN admits {effect}. It cannot be shown again.", err=True)


@people.command("reset-learning")
@click.argument("name")
@with_gallery
def reset_learning(installation: lensfr.Installation, name: str) -> None:
    """Erase what this door has learnt of a person's face. Their enrolment stays."""
    person = installation.people.reset_learning(name)
    click.echo(f"{person.name} is now recognised from their enrolment alone.")


@people.command()
@click.argument("name", metavar="OLD")
@click.argument("new_name", metavar="NEW")
@with_gallery
def rename(installation: lensfr.Installation, name: str, new_name: str) -> None:
    """Change a person's name. They keep their faces, access rules and history."""
    click.echo(f"Renamed to {installation.people.rename(name, new_name).name}.")


@people.command("staff-number")
@click.argument("name")
@click.argument("number")
@with_gallery
def staff_number(installation: lensfr.Installation, name: str, number: str) -> None:
    """Set the number by which an import finds a person, or "none"."""
    click.echo(_format_person(installation.people.set_staff_number(name, require_nonempty(number))))


@people.command()
@click.argument("name")
@click.option(
    "--out",
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Save a zip, in which the faces are pictures and the events a table.",
)
@json_option
@with_gallery
def export(installation: lensfr.Installation, name: str, out: Path | None, as_json: bool) -> None:
    """Print all that is held on a person as JSON: their access rules, events and faces."""
    from lensfr.device.storage.files import write_atomically

    if out and (out.exists() or not out.parent.is_dir()):
        reason = "already exists" if out.exists() else "is in a directory that does not exist"
        raise click.ClickException(f"{out} {reason}. Choose another name.")
    exported = installation.people.export(name)
    if out:
        with write_atomically(out, in_home=False) as file:
            file.write(exported.as_zip())
        print_line(
            f"Saved {out} (face samples: {len(exported.faces)}; events: {len(exported.events):,}).",
            err=as_json,
        )
    if as_json or not out:
        click.echo(json.dumps(exported.as_json()))


@people.command()
@click.argument("name")
@click.option(
    "--view",
    type=click.IntRange(1, 1 << 62),
    metavar="ID",
    help="Erase only this one of the faces that `export` gives.",
)
@with_gallery
def remove(installation: lensfr.Installation, name: str, view: int | None) -> None:
    """Erase a person, with their faces, and take their name and card out of the log."""
    if view:
        click.echo(_format_person(installation.people.remove_face(name, view)))
    else:
        person = installation.people.remove(name)
        click.echo(f"Removed {person.name}.")


def _format_person(person: lensfr.Person) -> str:
    return f"{person.name}  ({format_person_details(person)})"


def _format_visits(person: lensfr.Person) -> str:
    if person.last_visit is None:
        return ""
    hint = "; often needs their PIN" if person.often_needs_pin else ""
    return f"  last in {person.last_visit:%Y-%m-%d %H:%M}{hint}"
