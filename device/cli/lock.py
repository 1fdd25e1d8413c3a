"""The commands that unlock the door, lock it, and show its state."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

import lensfr
from lensfr.device.cli.common import escape_message, json_option, print_line, with_home
from lensfr.device.storage.home import Home

if TYPE_CHECKING:
    from lensfr.api.controller import ControllerApi


def _create_controller(home: Home) -> ControllerApi:
    """Return the controller without an `Installation`, which would load the databases."""
    from lensfr.api.controller import ControllerApi

    return ControllerApi(home)


def _pass_controller(command: Callable[..., None]) -> Callable[..., None]:
    """Add `--home` and `--simulate`, and pass the selected door's controller first."""

    @click.option("--simulate", is_flag=True, help="Act on the simulated door.")
    @with_home
    @functools.wraps(command)
    def invoke_command(home: Home, simulate: bool, **options: Any) -> None:
        command(_create_controller(home.get_simulation_home() if simulate else home), **options)

    return invoke_command


@click.command()
@_pass_controller
def unlock(controller: ControllerApi) -> None:
    """Unlock the door for one pulse, and log who asked.

    This needs no camera, model or gallery, and works whether or not the service is running, so it
    also tests the relay's wiring.
    """
    state = controller.unlock()
    print_line(
        "The fire alarm is on, so the door stays unlocked."
        if state.reason == "fire"
        else "Unlocked."
    )


@click.command()
@click.option(
    "--keep-orders",
    is_flag=True,
    help="Let a hold-open and unlocked hours resume. This is for a service that has stopped.",
)
@_pass_controller
def lock(controller: ControllerApi, keep_orders: bool) -> None:
    """Lock the door now, and end a hold-open or today's unlocked hours.

    This needs no camera, model or gallery, and works even if config.toml has been broken since
    the service last ran. It never overrides the fire alarm.
    """
    has_relay = controller.lock(keep_orders)
    print_line("The door is locked." if has_relay else "No relay is configured in config.toml.")


@click.command("hold-open")
@click.argument("until", nargs=-1, required=True, metavar="UNTIL")
@_pass_controller
def hold_open(controller: ControllerApi, until: tuple[str, ...]) -> None:
    """Keep the door unlocked for a while. `lensfr lock` ends that early.

    UNTIL is a time today, a duration, or a date and a time: 17:30, 5pm, 45m, 2h or
    "2027-12-31 17:30".
    """
    from lensfr.device.door.parsing import parse_until

    _print_state(controller.hold_open(parse_until(" ".join(until))))


@click.command()
@click.option("--until", metavar="UNTIL", help="When it ends by itself, such as 17:30 or 2h.")
@click.option("--end", is_flag=True, help="End the lockdown.")
@_pass_controller
def lockdown(controller: ControllerApi, until: str | None, end: bool) -> None:
    """Let nobody in. The exit button and the fire alarm still unlock the door.

    This never shortens a lockdown that is in force. To do that, end the lockdown first.
    """
    if end and until is not None:
        raise click.UsageError("Choose one of --until and --end.")
    if end:
        controller.end_lockdown()
        print_line("The door is not in lockdown.")
    elif until is None:
        _print_state(controller.lock_down())
    else:
        from lensfr.device.door.parsing import parse_until

        _print_state(controller.lock_down(parse_until(until)))


@click.command("unlocked-hours")
@click.argument("hours", nargs=-1, required=True, metavar="HOURS")
@_pass_controller
def unlocked_hours(controller: ControllerApi, hours: tuple[str, ...]) -> None:
    """Set the weekly hours in which the door stays unlocked, once a member has entered.

    Write HOURS like "Mon-Fri 08:00-18:00", or give the word never.
    """
    from lensfr.device.door.parsing import parse_unlocked_hours

    state = controller.set_unlocked_hours(parse_unlocked_hours(" ".join(hours)))
    if state.unlocked_hours:
        _print_state(state)
    else:
        print_line("There are no unlocked hours.")


@click.command("door")
@json_option
@_pass_controller
def show_door_state(controller: ControllerApi, as_json: bool) -> None:
    """Show the lock, the overrides, the inputs and any alarm."""
    state = controller.state()
    if as_json:
        click.echo(json.dumps(state.as_json(), ensure_ascii=False, separators=(",", ":")))
    else:
        _print_state(state)


@click.command("simulate-input")
@click.argument(
    "name",
    type=click.Choice(["exit-button", "door-contact", "fire-alarm", "tamper", "doorbell"], False),
)
@click.argument("level", type=click.Choice(["on", "off"], False))
@with_home
def simulate_input(home: Home, name: Any, level: str) -> None:
    """Toggle an input of the door that `run --simulate --console` is running.

    On means that a button is pressed, the door or the enclosure is open, or the alarm sounds.
    """
    controller = _create_controller(home.get_simulation_home())
    _print_state(controller.simulate_input(name.replace("-", "_"), level == "on"))


@click.command()
@click.option(
    "--seconds",
    type=click.IntRange(1, 900),
    default=120,
    show_default=True,
    help="How long to wait for the panel.",
)
@with_home
def pair(home: Home, seconds: int) -> None:
    """Let an OSDP panel set the secure channel's key, once. Stop the service first."""
    print_line("Waiting for the panel. Start its pairing now.", err=True)
    if _create_controller(home).pair(seconds):
        print_line("The panel has connected with its new key. Start the service again.")
    else:
        print_line(
            "The panel set a key, but has not used it. Start the service, and see `lensfr status`."
        )


def _print_state(state: lensfr.DoorState) -> None:
    for line in (state, *state.orders(), *map(state.describe_input, state.inputs)):
        print_line(f"{line}.")
    for component, fault in state.problems.items():
        click.echo(escape_message(f"Problem with {component.replace('_', ' ')}: {fault}"))
