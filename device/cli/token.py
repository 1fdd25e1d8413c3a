"""`lensfr token`."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING

import click

import lensfr
from lensfr.device.cli.common import print_line, reject_options, with_installation

if TYPE_CHECKING:
    from lensfr.device.storage.tokens import Holder, Role


@click.command()
@click.option("--new", is_flag=True, help="Replace the door's own token.")
@click.option("--add", metavar="NAME", help="Make a token for this person, and show it once.")
@click.option(
    "--role",
    type=click.Choice(["viewer", "operator", "admin"]),
    default="admin",
    show_default=True,
    help="What the new token may do.",
)
@click.option("--expires", metavar="DATE", help="The new token's last day, or last time.")
@click.option("--withdraw", metavar="NAME", help="End this person's token at once.")
@click.option("--list", "listing", is_flag=True, help="Show who has a token.")
@click.option("--simulate", is_flag=True, help="Act on the simulated door's tokens.")
@with_installation
def token(
    installation: lensfr.Installation,
    new: bool,
    add: str | None,
    role: Role,
    expires: str | None,
    withdraw: str | None,
    listing: bool,
    simulate: bool,
) -> None:
    """Show the door's own token for the console, or give each of its users one.

    The log names whoever makes a change with a token of their own.
    """
    if sum((new, add is not None, withdraw is not None, listing)) > 1:
        raise click.UsageError("Choose one of --new, --add, --withdraw and --list.")
    if add is None:
        reject_options(["role", "expires"], "only applies with --add")
    if add is None and withdraw is None and not listing:
        reject_options(["simulate"], "only applies with --add, --withdraw or --list")
    tokens = (installation.simulated() if simulate else installation).tokens
    if add is not None:
        from lensfr.device.gallery.parsing import parse_expiry

        expiry = None if expires is None else parse_expiry(expires)
        click.echo(tokens.add(add, role=role, expires=expiry))
    elif withdraw is not None:
        print_line(f"The token of {tokens.withdraw(withdraw)} no longer works.")
    elif listing:
        for holder in tokens.all():
            print_line(_describe_holder(holder))
    else:
        click.echo(installation.daemon.token(new))


def _describe_holder(holder: Holder) -> str:
    from lensfr.device.gallery.access import format_time_limit

    issued_on = datetime.fromisoformat(str(holder.made)).astimezone().date()
    expiry = f", until {format_time_limit(holder.expires)}" if holder.expires else ""
    return f"{holder.name}  ({holder.role} since {issued_on}{expiry})"
