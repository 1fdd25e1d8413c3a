"""The commands that train a model."""

import importlib.util
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import click

from lensfr.device.cli.common import DIRECTORY_PATH, print_line, reject_options, with_home
from lensfr.device.storage.home import Home
from lensfr.errors import LensfrError

_DISTILLED_ROLES = ["detector", "aligner", "recogniser"]
_INSTALL_COMMAND = "lensfr models install"
_EVALUATE_COMMAND = "lensfr-train evaluate SET --camera paper --method conjugate --unet"
_WEIGHT = click.FloatRange(0)
_COUNT = click.IntRange(1)
Command = Callable[..., None]


def _add_training_options(command: Command) -> Command:
    for option in (
        click.argument("faces", nargs=-1, required=True, type=click.Path(True, path_type=Path)),
        click.option(
            "--out", type=DIRECTORY_PATH, help="The run's directory, which names the model."
        ),
        click.option("--steps", type=_COUNT, default=20_000, help="Batches to train on."),
        click.option(
            "--minutes",
            type=click.FloatRange(0, min_open=True),
            help="Stop after this time, simulation included, in place of --steps.",
        ),
        click.option("--rate", type=click.FloatRange(0, min_open=True), help="Learning rate."),
        click.option("--start", metavar="MODEL", help="Continue from this model's weights."),
        click.option(
            "--cameras",
            type=_COUNT,
            help="Simulated cameras to train on.  [default: one for every 250 examples]",
        ),
        click.option(
            "--examples", type=_COUNT, default=12_000, help="Examples to simulate, at most."
        ),
        click.option(
            "--batch",
            type=click.IntRange(2),
            help="Examples in each step.  [default: by the model, and larger on a GPU]",
        ),
        click.option("--seed", type=click.IntRange(0), default=0),
        click.option(
            "--workers",
            type=click.IntRange(0),
            help="Processes that simulate.  [default: one for each core]",
        ),
    ):
        command = option(command)
    return command


@click.command(context_settings={"show_default": True})
@_add_training_options
@click.option("--mse", type=_WEIGHT, default=1.0, help="Weight of the pixel loss.")
@click.option("--perceptual", type=_WEIGHT, default=0.0, help="Weight of the VGG-16 loss.")
@click.option(
    "--identity",
    type=_WEIGHT,
    help="Weight of the recogniser's loss.  [default: 0.15, or 0.3 with --camera]",
)
@click.option(
    "--final-identity",
    type=_WEIGHT,
    help="Its weight in the last 30% of the run.  [default: --identity]",
)
@click.option(
    "--critic", metavar="MODEL", help="A distilled recogniser to add to the identity loss."
)
@click.option(
    "--calibration",
    type=click.Path(True, dir_okay=False, path_type=Path),
    help="Fine-tune the UNet in use for the device that has this calibration.npz.",
)
@click.option(
    "--mask",
    type=click.Path(True, dir_okay=False, path_type=Path),
    help="Fine-tune the UNet in use for cameras behind this PNG from lensfr-mask.",
)
@click.option(
    "--camera",
    metavar="paper",
    help="Train the lensless paper's whole-image UNet, for `evaluate --method conjugate`.",
)
@with_home
def unet(home: Home, calibration: Path | None, mask: Path | None, **options: Any) -> None:
    """Train the UNet on directories or zips of portraits.

    Each of FACES is sampled equally often. Repeat a command to resume its run.
    """
    if (calibration or options["camera"]) and options["cameras"] != 1:
        reject_options(["cameras"], "does not apply with --calibration or --camera")
    if options["camera"]:
        reject_options(["critic"], "does not apply with --camera")
    if options["identity"] == 0 and not options["final_identity"]:
        reject_options(["critic"], "does not apply with --identity 0")
    if options["mse"] == options["perceptual"] == options["identity"] == 0:
        raise click.UsageError("Give --mse, --perceptual or --identity a weight above 0.")
    if sum(map(bool, (calibration, mask, options["camera"]))) > 1:
        raise click.UsageError("Choose one of --calibration, --mask and --camera.")
    _resolve_run_length(options)
    manifest_path = _import_runs().train_unet(home.models, calibration, mask, options)
    _print_result(manifest_path, _EVALUATE_COMMAND if options["camera"] else _INSTALL_COMMAND)


@click.command(context_settings={"show_default": True})
@_add_training_options
@click.option(
    "--role",
    type=click.Choice(_DISTILLED_ROLES),
    help="Train only this one.  [default: all three]",
)
@click.option(
    "--lensless",
    type=click.FloatRange(0, 1),
    default=0.375,
    help="Fraction of the recogniser's examples that pass through a camera and the UNet.",
)
@with_home
def distil(home: Home, role: str | None, **options: Any) -> None:
    """Train a small detector, aligner and recogniser that imitate the models in use.

    Each of FACES is sampled equally often. Repeat a command to resume its run.
    """
    if role in ("detector", "aligner"):
        reject_options(["lensless"], "only applies to the recogniser")
    if role == "recogniser" and not options["lensless"]:
        reject_options(["cameras"], "does not apply with --lensless 0")
    if role is None and (options["out"] or options["start"]):
        raise click.UsageError("--out and --start name one model, so they need --role.")
    _resolve_run_length(options)
    runs = _import_runs()
    for selected_role in [role] if role else _DISTILLED_ROLES:
        _print_result(runs.distil_model(home.models, selected_role, options), _INSTALL_COMMAND)


@click.command(context_settings={"show_default": True})
@_add_training_options
@click.option(
    "--labels",
    type=click.Path(True, dir_okay=False, path_type=Path),
    required=True,
    help="A CSV file of what each portrait wears, with the columns file and accessories. "
    "Write none for a bare face, since unlisted portraits are skipped.",
)
@with_home
def classifier(home: Home, labels: Path, **options: Any) -> None:
    """Train the classifier of glasses, headwear, beards, sunglasses and masks.

    Repeat a command to resume its run.
    """
    _resolve_run_length(options)
    _print_result(_import_runs().train_classifier(home.models, labels, options), _INSTALL_COMMAND)


def _resolve_run_length(options: dict[str, Any]) -> None:
    """Let --minutes replace the default of --steps."""
    if options["minutes"]:
        reject_options(["steps"], "does not apply with --minutes")
        options["steps"] = None


def require_train_extra() -> None:
    if importlib.util.find_spec("torch") is None:
        raise LensfrError('Training needs the train extra. Install it: pip install "lensfr[train]"')


def _import_runs() -> ModuleType:
    """Import PyTorch and the recipes, which the other commands do not need."""
    require_train_extra()
    from lensfr.train import runs

    return runs


def _print_result(manifest_path: Path | None, next_command: str) -> None:
    if manifest_path:
        print_line(f"Wrote {manifest_path}. Use it with `{next_command} {manifest_path}`.")
