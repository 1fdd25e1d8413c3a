"""`lensfr-train deploy`."""

import json
import os
from pathlib import Path

import click

import lensfr
from lensfr.device.cli.common import json_option, print_line, with_home
from lensfr.device.storage.home import Home
from lensfr.train.cli.evaluate import safety_factor_option, workers_option


@click.command()
@click.argument("model", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("faces", type=click.Path(exists=True, file_okay=False, path_type=Path))
@safety_factor_option
@workers_option
@json_option
@with_home
def deploy(
    home: Home,
    model: Path,
    faces: Path,
    safety_factor: float | None,
    workers: int | None,
    as_json: bool,
) -> None:
    """Measure your own recogniser's thresholds, and then install it.

    MODEL is an ArcFace ONNX file or its manifest. FACES is a directory with photos of at least 500
    different people, on whom MODEL was not trained. Nobody has to enrol again.
    """
    # These import OpenCV and onnxruntime, which would slow --help down.
    from lensfr.train.evaluation.deployment import deploy_recogniser
    from lensfr.train.evaluation.runner import ModelSelection

    if model.suffix.lower() not in (".onnx", ".json"):
        raise click.UsageError(f"MODEL must be an .onnx or a .json file, and {model} is neither.")
    models = ModelSelection(home.models, (None,), (None,), (str(model),))
    with lensfr.Installation(home) as installation:
        row = deploy_recogniser(
            installation, models, faces, safety_factor, workers or os.cpu_count() or 1
        )
    if as_json:
        click.echo(json.dumps(row))
    else:
        print_line(
            f"The recogniser is now {row['recogniser']}, with thresholds from {row['people']:,} "
            f"people and a safety factor of {row['safety_factor']:g}. It matched "
            f"{row['self_match_rate']:.0%} of simulated visits to their own photo."
        )
