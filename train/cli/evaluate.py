"""`lensfr-train evaluate`."""

import importlib.util
import json
import math
import os
from pathlib import Path
from typing import Any

import click

from lensfr.device.cli.common import json_option, reject_options, with_home
from lensfr.device.imaging.methods import METHODS
from lensfr.device.storage.home import Home

_POSITIVE = click.FloatRange(0, min_open=True)
_PLOT_SUFFIXES = (".png", ".svg", ".pdf")
_OUTPUT_FILE = click.Path(dir_okay=False, path_type=Path)
_DIRECTORY = click.Path(exists=True, file_okay=False, path_type=Path)
_VIEW_SET_OPTIONS = ("features", "sets", "light_field", "shift_plot")


def _reject_nan(_: click.Context, __: click.Parameter, value: float | None) -> float | None:
    if value is not None and math.isnan(value):
        raise click.BadParameter("nan is not a number.")
    return value


safety_factor_option = click.option(
    "--safety-factor",
    type=click.FloatRange(1, 1e6),
    callback=_reject_nan,
    help="Divide the door's target false match rate by this.  [default: 50, or the manifest's "
    "own if the faces have a labels.csv]",
)
workers_option = click.option(
    "--workers", type=click.IntRange(1), help="[default: one for each core]"
)


@click.command(context_settings={"show_default": True})
@click.argument("path", metavar="SET", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--images",
    type=_DIRECTORY,
    help="The directory with a list's photos.  [default: the list's own]",
)
@click.option(
    "--calibration",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="SET holds raw frames from the real camera that has this calibration.npz.",
)
@click.option(
    "--references",
    type=_DIRECTORY,
    help="Photos of what those frames show, under the same names, for PSNR and SSIM.",
)
@click.option(
    "--camera",
    metavar="CAMERA",
    callback=lambda _, __, name: name if Path(name).suffix else name.lower(),
    default="reference",
    help="lens, paper, reference, a mask's name such as designed or random, or a file: a mask's "
    "PNG, a measured PSF or a calibration.npz.",
)
@click.option(
    "--gap",
    type=click.FloatRange(1, 8),
    help="From mask to sensor in mm, for a --camera file.  [default: a mask's own, or 3]",
)
@click.option(
    "--sensor",
    metavar="SENSOR",
    type=str.lower,
    help="As for lensfr-mask, for a --camera file.  [default: a mask's own, or imx477]",
)
@click.option(
    "--method",
    type=click.Choice(METHODS, case_sensitive=False),
    default="wiener",
    help="iterative refines the Wiener reconstruction, with a model of the sensor's crop. "
    "conjugate is the lensless paper's decoding, followed by any whole-image --unet.",
)
@click.option("--lux", type=_POSITIVE, default=500.0, help="The illuminance on the face.")
@click.option("--width", type=_POSITIVE, help="Of a photo, in mm.  [default: life size]")
@click.option("--detector", multiple=True, metavar="MODEL", help="A model's name or manifest.")
@click.option("--unet", multiple=True, metavar="MODEL", help="The same, or none.")
@click.option("--recogniser", multiple=True, metavar="MODEL", help="The same, or an ONNX file.")
@click.option("--scores", type=_OUTPUT_FILE, help="Write each pair's score to this CSV file.")
@click.option("--roc", type=_OUTPUT_FILE, help="Plot to this file.")
@click.option(
    "--protocol",
    multiple=True,
    type=click.Choice(["closed", "open"], case_sensitive=False),
    help="Compare sets of views by every set distance, instead of pairs of photos.",
)
@click.option(
    "--features",
    multiple=True,
    type=click.Choice(["arcface", "lbp", "lgbp"], case_sensitive=False),
    help="What a protocol compares.  [default: arcface]",
)
@click.option("--sets", metavar="REGEX", help="Loose photos with the same match form one set.")
@click.option("--light-field", is_flag=True, help="Render each set's first photo as 5×5 views.")
@click.option("--shift-plot", type=_OUTPUT_FILE, help="Plot feature distance against view shift.")
@click.option(
    "--write-thresholds",
    is_flag=True,
    help="Fit the recogniser's thresholds to SET's impostor scores.",
)
@safety_factor_option
@click.option("--seed", type=click.IntRange(0), default=0)
@workers_option
@json_option
@with_home
def evaluate(home: Home, path: Path, as_json: bool, **options: Any) -> None:
    """Measure recognition on SET, through the device's own pipeline.

    Photos go through a simulated camera first. With --calibration, they are a real camera's frames.
    SET is LFW's pairs.txt, a list of "photo photo 1|0" lines, an InsightFace .bin, or a directory
    with one directory for each person. For --protocol, each subdirectory of a person's is a set of
    views, such as a light field.
    Repeat a model option to compare several on the same frames.
    """
    # These import OpenCV and onnxruntime, which would slow --help down.
    from lensfr.train.data.paper import is_paper_camera
    from lensfr.train.evaluation import experiments, report, runner
    from lensfr.train.evaluation.cameras import CameraSpec
    from lensfr.train.evaluation.packed_sets import is_packed_set
    from lensfr.train.evaluation.threshold_measurement import write_thresholds

    _reject_ignored_options(path, options, is_paper_camera(options["camera"]))
    if is_packed_set(path):
        reason = "does not apply to a .bin set, which holds aligned photos"
        reject_options(["images", "calibration", "detector"], reason)
    _validate_options(path, options)
    calibration_path = options["calibration"]
    if options["method"] == "conjugate" and not options["unet"]:
        options["unet"] = ("none",)
    camera_name = calibration_path.name if calibration_path else options["camera"]
    evaluator = experiments.Evaluator(
        dataset_path=path,
        camera=CameraSpec(camera_name, options["gap"], options["sensor"]),
        method=options["method"],
        lux=options["lux"],
        photo_width_mm=options["width"],
        seed=options["seed"],
        models=runner.ModelSelection(
            directory=home.models,
            detectors=options["detector"] or (None,),
            restorers=options["unet"] or (None,),
            recognisers=options["recogniser"] or (None,),
        ),
        worker_count=options["workers"] or os.cpu_count() or 1,
        calibration_path=calibration_path,
    )
    if options["write_thresholds"]:
        rows = write_thresholds(evaluator, options["safety_factor"])
        print_rows = report.print_thresholds
    elif options["protocol"]:
        rows = experiments.evaluate_view_sets(
            evaluator,
            protocol_names=options["protocol"],
            feature_names=options["features"] or ["arcface"],
            set_pattern=options["sets"],
            render_light_field=options["light_field"],
            shift_plot_path=options["shift_plot"],
        )
        print_rows = report.print_protocols
    else:
        rows = experiments.evaluate_pairs(
            evaluator, options["images"], options["references"], options["roc"], options["scores"]
        )
        print_rows = report.print_metrics
    if as_json:
        click.echo("\n".join(map(json.dumps, rows)))
    else:
        print_rows(rows)


def _reject_ignored_options(path: Path, options: dict[str, Any], is_paper_camera: bool) -> None:
    """Raise a usage error for an option that was given but would have no effect."""
    scene_options = ["lux", "width", "seed"]
    if options["calibration"]:
        simulation_options = ["camera", *scene_options, "light_field", "write_thresholds"]
        reject_options(
            simulation_options, "is for a simulated camera, and does not apply with --calibration"
        )
    else:
        reject_options(["references"], "only applies with --calibration")
    if options["camera"] == "lens":
        reject_options([*scene_options, "method"], "does not apply with --camera lens")
        if set(options["unet"]) - {"none"}:
            reject_options(["unet"], "does not apply with --camera lens, whose faces skip the UNet")
    if is_paper_camera:
        reject_options(scene_options, "does not apply to the paper's camera, which is ideal")
    if not Path(options["camera"]).suffix or is_paper_camera:
        reject_options(["gap", "sensor"], "only applies when --camera is a file")
    if options["protocol"] or options["write_thresholds"]:
        reject_options(["scores"], "only applies when pairs are compared")
    if not options["write_thresholds"]:
        reject_options(["safety_factor"], "only applies with --write-thresholds")
    if path.is_dir():
        reject_options(["images"], "only applies when SET is a list")
    if not options["protocol"]:
        reject_options(_VIEW_SET_OPTIONS, "only applies with --protocol")
    else:
        reject_options(["references"], "does not apply with --protocol")
    if options["features"] and "arcface" not in options["features"]:
        reject_options(["recogniser"], "only applies to --features arcface")


def _validate_options(path: Path, options: dict[str, Any]) -> None:
    for plot_path in filter(None, (options["roc"], options["shift_plot"])):
        if plot_path.suffix.lower() not in _PLOT_SUFFIXES or not plot_path.parent.is_dir():
            raise click.UsageError(
                f"{plot_path} must be a .png, .svg or .pdf in a directory that exists."
            )
    if scores_path := options["scores"]:
        if scores_path.suffix.lower() != ".csv" or not scores_path.parent.is_dir():
            raise click.UsageError(f"{scores_path} must be a .csv in a directory that exists.")
        if scores_path.exists() and scores_path.samefile(path):
            raise click.UsageError(f"--scores would overwrite SET, {path}. Name another file.")
    if sum(bool(options[name]) for name in ("roc", "protocol", "write_thresholds")) > 1:
        raise click.UsageError("Choose one of --roc, --protocol and --write-thresholds.")
    if (options["protocol"] or options["write_thresholds"]) and not path.is_dir():
        raise click.UsageError("--protocol and --write-thresholds need a directory as SET.")
    is_ideal_camera = options["camera"].partition(":")[0] in ("lens", "paper")
    has_several_pipelines = len(options["detector"]) > 1 or len(options["unet"]) > 1
    if options["write_thresholds"] and (
        is_ideal_camera or has_several_pipelines or options["method"] != "wiener"
    ):
        raise click.UsageError(
            "Thresholds need a physical camera, the Wiener filter, one detector and one UNet."
        )
    if set(options["features"]) - {"arcface"} and not importlib.util.find_spec("skimage"):
        raise click.UsageError('lbp and lgbp need their extra: pip install "lensfr[features]"')
    if options["protocol"] and (has_several_pipelines or len(options["recogniser"]) > 1):
        raise click.UsageError("--protocol takes one --detector, one --unet and one --recogniser.")
