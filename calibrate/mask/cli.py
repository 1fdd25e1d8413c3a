"""The `lensfr-mask` command."""

import importlib.util
import json
from pathlib import Path

import click

from lensfr.device.cli.common import json_option, print_line, reject_options, report_errors
from lensfr.errors import LensfrError

_SUFFIXES = (".png", ".svg", ".gds", ".dxf")


@click.command(context_settings={"show_default": True})
@click.option("--gap", type=click.FloatRange(1, 8), default=3.0, help="Mask to sensor, in mm.")
@click.option(
    "--out",
    "paths",
    multiple=True,
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="A .png, .svg, .gds or .dxf file. Repeat it for several.",
)
@click.option(
    "--feature",
    type=click.FloatRange(2, 200),
    default=5.0,
    help="The narrowest line or space that the maker can print, in µm.",
)
@click.option(
    "--kind",
    type=click.Choice(["zone-plates", "pinhole", "random", "mura"], case_sensitive=False),
    default="zone-plates",
)
@click.option(
    "--thickness", type=click.FloatRange(0, 150), default=50.0, help="Of a pinhole's foil, in µm."
)
@click.option(
    "--sensor",
    type=click.Choice(["imx477", "imx219", "imx708", "imx296", "ov5647"], case_sensitive=False),
    default="imx477",
)
@click.option("--side", type=click.FloatRange(0.1, 4), default=3.5, help="At most, in mm.")
@click.option("--seed", type=click.IntRange(0), default=0)
@click.option("--report/--no-report", default=True, help="Draw <first out>-report.png.")
@click.option("--overwrite", is_flag=True, help="Replace files that exist.")
@json_option
@click.version_option(package_name="lensfr")
def main(
    gap: float,
    paths: tuple[Path, ...],
    feature: float,
    kind: str,
    thickness: float,
    sensor: str,
    side: float,
    seed: int,
    report: bool,
    overwrite: bool,
    as_json: bool,
) -> None:
    """Design the mask that shows the most of a face, and write it true to scale.

    A PNG is white where the mask is open, and is what the simulator and lensfr-train take.
    """
    import numpy as np
    from rich.console import Console
    from rich.progress import track

    from lensfr.calibrate.mask import report as reports
    from lensfr.calibrate.mask.export import POLARITY, WRITERS
    from lensfr.calibrate.mask.objective import MaskObjective
    from lensfr.calibrate.mask.search import SEARCHES, Limits
    from lensfr.device.simulation.optics.mask_file import write_mask
    from lensfr.device.simulation.optics.sensor import SENSORS

    if np.isnan([gap, feature, side, thickness]).any():
        raise click.UsageError("--gap, --feature, --side and --thickness must be numbers.")
    if kind == "mura":
        reject_options(["seed"], "does not apply to a MURA, which has nothing random in it")
    if kind == "pinhole":
        reject_options(["seed", "feature", "side"], "does not apply to a pinhole, a stock part")
    else:
        reject_options(["thickness"], "only applies to --kind pinhole")
    with report_errors():
        _check_output_paths(paths, overwrite)
        objective = MaskObjective(SENSORS[sensor], gap)
        (search, count) = SEARCHES[kind]
        limits = Limits(feature / 1000, side, thickness / 1000)
        candidates = search(objective, limits, np.random.default_rng(seed))
        console = Console(stderr=True)
        console.print(f"Searching {kind} for a gap of {gap:g} mm…", highlight=False)
        _, mask = max(
            track(candidates, "Searching", count, console=console, transient=True),
            key=lambda c: c[0],
        )
        for path in paths:
            if path.suffix.lower() == ".png":
                write_mask(path, mask, gap, sensor, feature / 1000)
            else:
                WRITERS[path.suffix.lower()][0](mask, path)
        metrics = reports.compute_metrics(mask, objective)
        written_paths = list(paths)
        order = "Order it as a precision pinhole." if kind == "pinhole" else POLARITY
        click.echo(
            json.dumps(metrics) if as_json else f"{reports.format_summary(metrics)}\n{order}"
        )
        report_path = paths[0].with_name(f"{paths[0].stem}-report.png")
        if report and report_path not in paths:
            written_paths.append(report_path)
            reports.draw_report(mask, objective, reports.format_summary(metrics), report_path)
        print_line(f"Wrote {', '.join(map(str, written_paths))}", err=True)


def _check_output_paths(paths: tuple[Path, ...], overwrite: bool) -> None:
    from lensfr.calibrate.mask.export import WRITERS

    for path in paths:
        if path.suffix.lower() not in _SUFFIXES or not path.parent.is_dir():
            raise click.UsageError(
                f"{path} must be a {', '.join(_SUFFIXES)} in a directory that exists."
            )
        # A mask that has been ordered may not be reproducible from its options in another release.
        if path.exists() and not overwrite:
            raise LensfrError(f"{path} already exists. Choose another name, or add --overwrite.")
        _, library = WRITERS.get(path.suffix.lower(), (None, None))
        if library and not importlib.util.find_spec(library):
            raise LensfrError(
                f'{path.suffix} files need the mask extra: pip install "lensfr[mask]"'
            )
