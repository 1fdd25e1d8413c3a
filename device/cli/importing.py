"""`lensfr people import`."""

from __future__ import annotations

import json
from functools import partial
from pathlib import Path
from typing import Any

import click

import lensfr
from lensfr.device.cli.common import json_option, print_line, reject_options
from lensfr.device.cli.gallery import format_person_details, with_gallery


def _parse_roles(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    roles: dict[str, str] = {}
    for pair in pairs:
        heading, _sign, role = map(str.strip, pair.rpartition("="))
        role = role.lower()
        if not heading or roles.get(heading, role) != role:
            raise click.BadParameter('Give each heading one role, like "Contract end=expires".')
        roles[heading] = role
    return roles


@click.command("import")
@click.argument(
    "source", metavar="[DIR|ROSTER]", required=False, type=click.Path(True, path_type=Path)
)
@click.option(
    "--csv",
    "roster",
    metavar="ROSTER",
    type=click.Path(True, dir_okay=False, path_type=Path),
    help="A CSV or .xlsx file with headings such as name, card, expires and hours.  "
    "[default: the one in DIR]",
)
@click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="HEADING=ROLE",
    callback=_parse_roles,
    help="What a column means: name, first, last, staff, card, expires, starts, hours, days, "
    "group, doors, enabled, disabled or consent.",
)
@click.option(
    "--ignore-column", "ignore", multiple=True, metavar="HEADING", help="Leave this column out."
)
@click.option(
    "--ignore-other-columns",
    "ignore_others",
    is_flag=True,
    help="Leave out every column that is not understood.",
)
@click.option("--sheet", metavar="NAME", help="Read only this sheet of a workbook.")
@click.option(
    "--encoding",
    metavar="NAME",
    help="Of a CSV file, such as cp1250 or mac_roman.  [default: Unicode, or else cp1252]",
)
@click.option("--disable-missing", is_flag=True, help="Disable whoever is not in the roster.")
@click.option(
    "--bring-back", is_flag=True, help="Also enrol people and face samples that were erased."
)
@click.option(
    "--without-photos", is_flag=True, help="Add whoever has a card and no photo, without a face."
)
@click.option(
    "--confirm",
    multiple=True,
    metavar="NAME",
    help="Apply this person's row even if it undoes a manual revocation, gives them an unrelated "
    "name, or brings them back.",
)
@click.option("--dry-run", is_flag=True, help="Show what would change, and change nothing.")
@json_option
@with_gallery
def import_people(
    installation: lensfr.Installation,
    source: Path | None,
    roster: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Enrol many people, or set their access rules from a roster.

    DIR holds a directory of photos for each person, or one photo, under their name or staff
    number. A column that is not understood stops the import. Whoever has a problem is reported,
    and the others are still imported. Repeating an import undoes nothing that was revoked by hand.

    \b
        lensfr people import staff --csv staff.xlsx --dry-run
        lensfr people import leavers.csv --column "Left on=expires"
    """
    directory = source if source and source.is_dir() else None
    if not directory:
        if bool(source) == bool(roster):
            raise click.UsageError("Give a directory of photos, one roster, or both.")
        if not options["without_photos"]:
            reject_options(["bring_back"], "needs a directory of photos to enrol people from")
        roster = roster or source
    dry_run = options["dry_run"]
    print_person = partial(_print_person, as_json=as_json, dry_run=dry_run)
    result = installation.people.import_from(directory, roster, progress=print_person, **options)
    for person in result.missing:
        if person.changed or person.problem:
            print_person(person)
        elif person.after:
            print_line(f"Not in the roster: {person.name} ({person.after.access})", err=True)
    has_enabled_missing = any(
        person.after and person.after.access.enabled for person in result.missing
    )
    if has_enabled_missing and not options["disable_missing"]:
        print_line("To disable whoever is not in the roster, add --disable-missing.", err=True)
    for note in result.notes:
        print_line(note, err=True)
    print_line(_format_summary(result, bool(directory), dry_run), err=as_json)
    if not result.ok:
        raise click.exceptions.Exit(1)


def _format_summary(result: lensfr.Import, has_photos: bool, dry_run: bool) -> str:
    success_count = sum(not person.problem for person in result.people)
    count = f"{success_count} of {len(result.people)} {'people' if has_photos else 'rows'}"
    if dry_run:
        verb = "enrol" if has_photos else "apply"
        return f"Would {verb} {count}. This was a dry run: nothing has changed."
    return f"{'Enrolled' if has_photos else 'Applied'} {count}."


def _print_person(result: lensfr.ImportedPerson, as_json: bool, dry_run: bool) -> None:
    after = result.after
    for note in result.left_out:
        if note not in (result.problem or ""):
            print_line(f"Left out: {result.name!r}: {note}", err=True)
    if result.problem:
        verb = "would be" if dry_run else "is"
        owner = "Their" if not after or after.name == result.name else f"{after.name}'s"
        access = f" {owner} access {verb}: {after.access}." if after else ""
        print_line(f"Error: {result.name!r}: {result.problem}{access}", err=True)
    for reason in result.confirmed:
        print_line(f"Confirmed: {result.name!r}: {reason}", err=True)
    if after and (result.changed or (result.photos and not result.problem)):
        print_line(
            f"{after.name} ({format_person_details(after)}): {_describe_change(result, after)}",
            err=True,
        )
    if as_json:
        fields = {
            "name": result.name,
            "enrolled": not result.problem,
            "reason": result.problem,
            "listed": result.listed,
            "changed": result.changed,
            "before": result.before and str(result.before.access),
            "access": after and str(after.access),
            "views": after.views if after else 0,
            "left_out": result.left_out,
            "unconfirmed": result.unconfirmed,
        }
        click.echo(json.dumps(fields))


def _describe_change(result: lensfr.ImportedPerson, after: lensfr.Person) -> str:
    before = result.before
    if not before:
        return "new"
    if before.name != after.name:
        return f"was {before.name} ({format_person_details(before)})"
    if not result.changed:
        return "unchanged"
    is_missing = not result.listed and not result.photos
    return f"was {format_person_details(before)}{', not in the roster' if is_missing else ''}"
