"""`lensfr site`."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Literal

import click

import lensfr
from lensfr.device.cli.common import add_common_options, json_option, print_line, with_installation
from lensfr.device.site.door_reports import UPGRADE_HINT
from lensfr.errors import SiteError

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_password_file_option = click.option(
    "--password-file", type=_FILE, help="Read the administrator's password here, and do not ask."
)
_ca_option = click.option(
    "--ca",
    type=_FILE,
    help="The server's certificate, or the one that signed it.  [default: the system's]",
)
_PROGRESS_INTERVAL_SECONDS = 5.0
_LOCK_LABELS = {
    "shut": "locked",
    "open": "unlocked",
    "unknown": "may be unlocked",
    "panel": "run by a panel",
    "none": "no lock",
}
_SECONDS_PER_UNIT = {"day": 86400, "hour": 3600, "minute": 60}


@click.group()
@add_common_options
def site() -> None:
    """Share one gallery among many doors, through PostgreSQL."""


@site.command()
@click.argument("url")
@click.option("--door", "name", metavar="NAME", help="This door's name in the site.")
@click.option(
    "--computer",
    metavar="NAME",
    help="Without --door, this machine joins to administer.  [default: its host name]",
)
@_ca_option
@_password_file_option
@click.option("--yes", is_flag=True, help="Apply the plan, even if it undoes a revocation.")
@click.option(
    "--keep",
    type=click.Choice(["door", "server"]),
    help="Which copy is right, when the server was restored or replaced.",
)
@with_installation
def join(
    installation: lensfr.Installation,
    url: str,
    name: str | None,
    computer: str | None,
    ca: Path | None,
    password_file: Path | None,
    yes: bool,
    keep: Literal["door", "server"] | None,
) -> None:
    """Join a site, or start one in an empty database.

    The URL is an administrator's. This door's people join too, and keep this door only. A device
    that joins under a dead one's name takes its place. The command shows its plan and asks.
    Without a terminal it goes ahead, unless that would undo a revocation or delete something.

    \b
        lensfr site join postgresql://admin@server.example/lensfr --door front --ca server.crt
    """
    printed_lines = set()

    def confirm_plan(plan: lensfr.JoinPlan) -> bool:
        is_unattended = not yes and not _has_terminal()
        if is_unattended and plan.needs_confirmation:
            raise SiteError(plan.format_refusal())
        for line in plan.describe():
            print_line(line)
            printed_lines.add(line)
        if yes or is_unattended or not printed_lines:
            return True
        return click.confirm("Join?", default=not plan.needs_confirmation)

    notes = installation.site.join(
        url,
        name,
        computer=computer,
        password=_read_password(password_file),
        ca=ca,
        confirm=confirm_plan,
        keep=keep,
        progress=_create_progress_printer(),
    )
    for note in notes:
        if note not in printed_lines:
            print_line(note)
    member_name = installation.site.name
    role = f"the door {member_name}" if name else f"{member_name}, to administer it"
    people = _format_people(installation.people.page(limit=0).total)
    print_line(f"Joined the site as {role}. It has {people}.")


@site.command()
@with_installation
def sync(installation: lensfr.Installation) -> None:
    """Send and fetch all that is pending. A running service does this by itself."""
    installation.site.sync(_create_progress_printer())
    click.echo("Up to date.")


@site.command()
@json_option
@with_installation
def status(installation: lensfr.Installation, as_json: bool) -> None:
    """Show each door's health, when it was last seen, and its pending changes."""
    site_status = installation.site.status()
    if as_json:
        for member in site_status.members:
            click.echo(json.dumps(asdict(member)))
    else:
        print_line(f"This is {site_status.name}, in the site at {site_status.server}.")
        width = max((len(member.name) for member in site_status.members), default=0)
        for member in site_status.members:
            print_line(f"  {member.name:{width}}  {_describe_member(member)}")
            for line in _describe_health(member, site_status):
                print_line(f"  {'':{width}}  {line}")
        if site_status.lockdown:
            print_line("The site is in lockdown. `lensfr site lockdown --end` ends that.")
        if site_status.log_retention:
            print_line(f"The server keeps {site_status.log_retention}.")
    if site_status.needs_upgrade:
        print_line(UPGRADE_HINT, err=True)
    if site_status.unsent_revocations or (site_status.problem and site_status.unsent_events):
        revocations = _format_count(site_status.unsent_revocations, "revocation")
        events = _format_count(site_status.unsent_events, "event")
        print_line(f"Pending upload: {revocations} and {events}.", err=as_json)
    if site_status.problem:
        raise click.ClickException(site_status.problem)


@site.command()
@click.option("--end", is_flag=True, help="End the site's lockdown.")
@json_option
@with_installation
def lockdown(installation: lensfr.Installation, end: bool, as_json: bool) -> None:
    """Let nobody in at any door. The exit buttons and the fire alarm still unlock.

    The exit status is 1 unless every door has confirmed. A door that is cut off takes the command
    when it returns.
    """
    result = installation.site.end_lockdown() if end else installation.site.lock_down()
    if as_json:
        click.echo(json.dumps(asdict(result)))
    elif result.confirmed:
        print_line(f"{'Not in' if end else 'In'} lockdown: {', '.join(result.confirmed)}.")
    for door, reason in result.unconfirmed.items():
        print_line(f"NOT confirmed by {door}: {reason}.", err=True)
    if result.unconfirmed:
        sys.exit(1)


@site.command()
@click.argument("url")
@click.option("--days", type=int, help="Delete the events that are older than this.")
@click.option("--events", type=int, help="Keep at most this many events of each door.")
@click.option("--unlimited", is_flag=True, help="Keep every event, as a new site does.")
@_ca_option
@_password_file_option
@with_installation
def retention(
    installation: lensfr.Installation,
    url: str,
    days: int | None,
    events: int | None,
    unlimited: bool,
    ca: Path | None,
    password_file: Path | None,
) -> None:
    """Set how long the server keeps events, and delete older ones. The URL is an administrator's.

    This replaces both limits, so one that you leave out no longer applies.
    """
    if unlimited == (days is not None or events is not None):
        raise click.UsageError("Give --days, --events or both, or else --unlimited.")
    limits = installation.site.set_log_retention(
        url, days=days, events=events, password=_read_password(password_file), ca=ca
    )
    print_line(f"The server keeps {limits}.")


@site.command("copy-access")
@click.argument("source")
@click.argument("target")
@with_installation
def copy_access(installation: lensfr.Installation, source: str, target: str) -> None:
    """Let the people who may use the door SOURCE use the door TARGET too."""
    result = installation.site.copy_access(source, target)
    print_line(f"{_format_people(len(result.people))} may now use {target} too.")
    for person in result.skipped:
        print_line(f"{person.name}'s doors were set by hand, and stay. See `lensfr people doors`.")


@site.command()
@click.option("--force", is_flag=True, help="Leave even if the server cannot be reached.")
@with_installation
def leave(installation: lensfr.Installation, force: bool) -> None:
    """Make this a door on its own again. It keeps the people who may use it."""
    deleted_count = installation.site.leave(force=force)
    kept = _format_people(installation.people.page(limit=0).total)
    deleted = f", and no longer holds the other {deleted_count:,}" if deleted_count else ""
    click.echo(f"Left the site. This door keeps {kept}{deleted}.")


@site.command("shut-out")
@click.argument("url")
@click.option("--door", "name", metavar="NAME", required=True, help="The door or computer.")
@_ca_option
@_password_file_option
@with_installation
def shut_out(
    installation: lensfr.Installation,
    url: str,
    name: str,
    ca: Path | None,
    password_file: Path | None,
) -> None:
    """End a lost or stolen device's use of the server. The URL is an administrator's."""
    installation.site.shut_out(url, name, password=_read_password(password_file), ca=ca)
    print_line(f"{name} is shut out. To see what it did, use `lensfr events --site`.")


def _has_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def _read_password(path: Path | None) -> str | Callable[[], str]:
    """Return the password in `path`, or else a function that prompts for it."""
    if path:
        return path.read_text("utf-8-sig", errors="replace").strip("\r\n")
    return lambda: str(click.prompt("The administrator's password", hide_input=True, err=True))


def _create_progress_printer() -> Callable[[int], None]:
    next_print_time = time.monotonic() + _PROGRESS_INTERVAL_SECONDS

    def print_progress(remaining_count: int) -> None:
        nonlocal next_print_time
        if time.monotonic() > next_print_time:
            click.echo(f"Fetching faces: {remaining_count:,} to go.", err=True)
            next_print_time = time.monotonic() + _PROGRESS_INTERVAL_SECONDS

    return print_progress


def _describe_member(member: lensfr.SiteMember) -> str:
    duration = _format_duration(member.silent_seconds)
    heartbeat = f"last seen {duration} ago"
    pending = []
    if member.unconfirmed_changes:
        changes = _format_count(member.unconfirmed_changes, "change")
        if member.unconfirmed_removals:
            changes += f", with {_format_count(member.unconfirmed_removals, 'removal')}"
        pending.append(f"pending: {changes}")
    if member.awaited_faces:
        pending.append(f"pending download: {_format_count(member.awaited_faces, 'face')}")
    if not pending:
        # A member that is not connected may hold revocations of which the server knows nothing.
        is_current = member.is_door and not member.is_silent
        pending.append("up to date" if is_current else "had every change then")
    suffix = "" if member.is_door else " (an administrator's computer)"
    return "; ".join([heartbeat, *pending]) + suffix


def _describe_health(member: lensfr.SiteMember, site_status: lensfr.SiteStatus) -> list[str]:
    if not member.is_door or site_status.needs_upgrade:
        return []
    if (health := member.health) is None:
        return ["health unknown: its service is not reporting"]
    summary = [_LOCK_LABELS.get(health.lock, health.lock)]
    if health.lockdown or site_status.lockdown:
        summary.append("in lockdown" if health.lockdown else "NOT in lockdown")
    summary += [f"ALARM: {alarm.replace('_', ' ')}" for alarm in health.alarms]
    if not (health.alarms or health.problems):
        summary.append("no problems")
    problems = [
        f"PROBLEM with {component.replace('_', ' ')}: {' '.join(fault.split())}"
        for component, fault in health.problems.items()
    ]
    return ["; ".join(summary), *problems]


def _format_duration(seconds: float) -> str:
    """Return `seconds` in the largest unit of which it has at least two."""
    for unit, unit_seconds in _SECONDS_PER_UNIT.items():
        if seconds >= 2 * unit_seconds:
            return _format_count(int(seconds // unit_seconds), unit)
    return _format_count(int(max(seconds, 0)), "second")


def _format_people(count: int) -> str:
    return "1 person" if count == 1 else f"{count:,} people"


def _format_count(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
