"""`lensfr events`."""

from __future__ import annotations

import json
import sys
from functools import partial
from itertools import islice

import click

import lensfr
from lensfr.device.audit.entry import LogEntry, write_csv
from lensfr.device.audit.event import EVENT_TYPES, format_event
from lensfr.device.cli.common import escape_text, json_option
from lensfr.device.cli.gallery import with_gallery

_LINES_PER_WRITE = 500


@click.command()
@click.option("--since", metavar="DATE", help="From this date, or date and time.")
@click.option("--until", metavar="DATE", help="Up to and including this date, or date and time.")
@click.option("--name", help="Only those whose name holds these words, whatever its accents.")
@click.option(
    "--event",
    "event_types",
    multiple=True,
    type=click.Choice(EVENT_TYPES, case_sensitive=False),
    metavar="KIND",
    help="Only this kind, such as granted or denied.",
)
@click.option("--last", type=click.IntRange(1, 10**9), metavar="N", help="Only the latest N.")
@click.option("--site", is_flag=True, help="Show every door of the site, from its server.")
@click.option("--door", "door_name", metavar="NAME", help="Only this door of the site.")
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print a table for a spreadsheet.")
@with_gallery
def events(
    installation: lensfr.Installation,
    since: str | None,
    until: str | None,
    name: str | None,
    event_types: tuple[str, ...],
    last: int | None,
    site: bool,
    door_name: str | None,
    as_json: bool,
    as_csv: bool,
) -> None:
    """Show the audit log, oldest first."""
    from lensfr.device.gallery.parsing import parse_period  # loads the database library

    if as_json and as_csv:
        raise click.UsageError("Choose one of --json and --csv.")
    entries = installation.events(
        *parse_period(since, until), name, event_types, last, door=door_name, site=site
    )
    if as_csv:
        write_csv(entries, sys.stdout, doors=bool(installation.site.name))
        return
    format_entry = _format_json if as_json else partial(_format_text, bool(site or door_name))
    lines = map(format_entry, entries)
    while batch := "".join(islice(lines, _LINES_PER_WRITE)):
        sys.stdout.write(batch)


def _format_json(entry: LogEntry) -> str:
    return json.dumps(entry.as_json()) + "\n"


def _format_text(with_door: bool, entry: LogEntry) -> str:
    event = format_event(entry.event, entry.name, entry.reason, entry.score)
    by = f" by {entry.by}" if entry.by else ""
    prefix = f"{entry.door}: " if with_door else ""
    return f"{entry.time.isoformat(' ')[:19]}  {escape_text(prefix + event + by)}\n"
