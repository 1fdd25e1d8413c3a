"""`lensfr run`."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

import lensfr
from lensfr.device.audit.event import Event
from lensfr.device.cli.common import (
    FILE_PATH,
    FileBatch,
    escape_text,
    json_option,
    reject_options,
    with_installation,
)
from lensfr.device.cli.simulation import (
    add_simulate_options,
    open_simulator,
    reject_simulate_options,
)

EventPrinter = Callable[[Event], None]


@click.command()
@click.argument("scenes", nargs=-1, type=FILE_PATH, metavar="[SCENE]...")
@click.option(
    "--replay",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Play this directory's frames in name order, as if at 15 a second. A name that ends in "
    "-left, -right or -off says which lamp was on.",
)
@click.option(
    "--as",
    "form",
    type=click.Choice(["head", "print", "screen"], case_sensitive=False),
    help="What each simulated SCENE is shown as.  [default: head]",
)
@click.option("--pin", help="A PIN that each simulated visitor types first.")
@click.option("--card", type=int, help="A card that each simulated visitor presents first.")
@click.option(
    "--console",
    "listen",
    metavar="HOST:PORT",
    help="Serve the console here, such as 127.0.0.1:8080. With --simulate, this keeps running.",
)
@add_simulate_options
@json_option
@with_installation
def run(
    installation: lensfr.Installation,
    scenes: tuple[Path, ...],
    replay: Path | None,
    listen: str | None,
    simulate: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Run the door, and print each decision.

    With --simulate, each SCENE is a visitor: a photo, a video, or the word webcam. Without any, a
    sample member, a stranger and a print of the member come to the door. Simulations
    and replays unlock and log nothing.
    """

    def print_event(event: Event) -> None:
        score = event.score and round(event.score, 4)
        click.echo(
            json.dumps(event.as_json() | {"score": score}) if as_json else escape_text(event)
        )

    if simulate and replay:
        raise click.UsageError("Choose one of --simulate and --replay.")
    if listen and (replay or scenes or options["form"] or options["picture"]):
        raise click.UsageError("--console takes no replay, scenes, --as or --picture.")
    if listen and simulate:
        reject_options(["pin", "card"], "does not apply with --console, which has a reader")
    if simulate and options["form"] and not scenes:
        raise click.UsageError("--as needs a SCENE to show, such as a photo.")
    if simulate:
        return _run_simulation(installation, scenes, listen, options, print_event)
    reject_simulate_options(options)
    if scenes:
        raise click.UsageError(
            "Scenes need --simulate. For a directory of raw frames, use --replay."
        )
    if not replay:
        return installation.daemon.run(print_event, listen)
    batch = FileBatch()
    for event in installation.replay(replay, batch.report_error):
        print_event(event)
    return batch.exit_if_failed()


def _run_simulation(
    installation: lensfr.Installation,
    scenes: tuple[Path, ...],
    listen: str | None,
    options: dict[str, Any],
    print_event: EventPrinter,
) -> None:
    batch = FileBatch()
    form: Any = options.pop("form") or "head"
    pin = options.pop("pin")
    card = options.pop("card")
    with open_simulator(installation, options) as simulator, suppress(KeyboardInterrupt):

        def play_scene(scene: Path | None) -> None:
            is_demo = (scene, pin, card) == (None, None, None)
            events = (
                simulator.demo() if is_demo else simulator.visit(scene, form, pin=pin, card=card)
            )
            for event in events:
                print_event(event)

        if listen:
            simulator.serve(listen, print_event)
        elif scenes:
            list(batch.process_files(play_scene, scenes))
        else:
            play_scene(None)
    batch.exit_if_failed()
