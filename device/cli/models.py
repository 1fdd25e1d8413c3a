"""The `lensfr models` commands."""

from __future__ import annotations

import json
from pathlib import Path

import click

import lensfr
from lensfr.device.cli.common import (
    add_common_options,
    json_option,
    print_line,
    reject_options,
    with_installation,
)


@click.group()
@add_common_options
def models() -> None:
    """Install and list the detector, aligner, classifier, UNet and recogniser."""


@models.command()
@click.argument("names", nargs=-1, metavar="[MODEL]...")
@click.option(
    "--from",
    "source",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Take the files from this directory and download nothing.",
)
@with_installation
def install(installation: lensfr.Installation, names: tuple[str, ...], source: Path | None) -> None:
    """Install models and use them from now on.

    MODEL is a name from `lensfr models list`, a manifest that lensfr-train wrote, or an ArcFace
    ONNX file. Without any, this installs SFace, or the best recogniser that --from holds. Nobody
    has to enrol again.
    """
    if names and all(Path(name).suffix.lower() in (".json", ".onnx") for name in names):
        reject_options(["source"], "only applies to a model's name, and not to a path")
    for model in installation.models.install(*names, source=source):
        print_line(f"The {model.role} is now {model.name}. Licence: {model.licence}.")
        if model.role == "recogniser" and not model.has_thresholds:
            click.echo(
                "It opens no door until its thresholds are measured: "
                "lensfr-train deploy MODEL FACES"
            )


@models.command("list")
@json_option
@with_installation
def list_models(installation: lensfr.Installation, as_json: bool) -> None:
    """Show the models, and which are in use."""
    for model in installation.models.all():
        if as_json:
            keys = "name", "role", "licence", "accuracy", "installed", "in_use"
            click.echo(json.dumps({key: getattr(model, key) for key in keys}))
        else:
            state = (
                "in use" if model.in_use else "installed" if model.installed else "not installed"
            )
            print_line(f"{'*' if model.in_use else ' '} {model.name} ({model.role}, {state})")
            print_line(f"    {model.accuracy or 'Accuracy not measured'}")
            print_line(f"    {model.credit}. Licence: {model.licence}")
