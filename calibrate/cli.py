"""The `lensfr-calibrate` command."""

from __future__ import annotations

from contextlib import closing, suppress
from pathlib import Path

import click

import lensfr
from lensfr.device.cli.common import FILE_PATH, print_line, with_installation


class _Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Let `--dark dark*.png` name several files. They would otherwise count as lit frames."""
        expanded_args: list[str] = []
        option = ""
        for argument in args:
            if argument.startswith("-"):
                option = argument.partition("=")[0]
            elif option == "--dark" and expanded_args[-1] != "--dark":
                expanded_args.append("--dark")
            expanded_args.append(argument)
        return super().parse_args(ctx, expanded_args)


@click.command(cls=_Command)
@click.option("--point-source", is_flag=True, help="Calibrate from frames of one small light.")
@click.option("--lens", is_flag=True, help="Calibrate a camera that still has a lens.")
@click.option("--live", is_flag=True, help="Show aim and sharpness until Ctrl-C. Saves nothing.")
@click.argument("frames", nargs=-1, type=FILE_PATH, metavar="[FRAME]...")
@click.option(
    "--dark", multiple=True, type=FILE_PATH, metavar="FRAME...", help="With the light off."
)
@click.option(
    "--rotate",
    type=click.Choice(["0", "90", "180", "270"]),
    help="Degrees clockwise that turn the pictures upright.  [default: as last time, or 0]",
)
@click.option(
    "--bayer",
    type=click.Choice(["RGGB", "BGGR", "GRBG", "GBRG"], case_sensitive=False),
    metavar="RGGB|BGGR|GRBG|GBRG",
    help="The mosaic's order. Without it, one-channel frames are grey.",
)
@click.option("--bit-depth", type=click.IntRange(8, 16), help="[default: the file's]")
@click.option(
    "--black-level", type=click.FloatRange(0), help="In counts.  [default: the file's, or 0]"
)
@click.version_option(package_name="lensfr")
@with_installation
def main(
    installation: lensfr.Installation,
    point_source: bool,
    lens: bool,
    live: bool,
    frames: tuple[Path, ...],
    dark: tuple[Path, ...],
    rotate: str | None,
    bayer: str | None,
    bit_depth: int | None,
    black_level: float | None,
) -> None:
    """Measure the camera's point spread function.

    Put a white light, at most 1 mm wide, where a visitor's face will be, in a dark room.
    Without frames, this guides you through it with the device's own camera.
    A camera with a lens needs only --lens, in a lit room.

    \b
        lensfr-calibrate --point-source lit*.dng --dark dark*.dng
    """
    if [point_source, lens, live].count(True) != 1:
        raise click.UsageError("Give one of --point-source, --lens and --live.")
    if live and frames:
        raise click.UsageError("--live shows the device's camera, so give no frames.")
    if lens and (dark or len(frames) > 1):
        raise click.UsageError("--lens takes at most one frame, and no --dark.")
    if not frames and (dark or bayer or bit_depth or black_level is not None):
        raise click.UsageError("Give the lit frames first, before --dark, or no options for files.")
    degrees = int(rotate) if rotate else None
    if live:
        from lensfr.calibrate.terminal_view import show_views

        with (
            suppress(KeyboardInterrupt),
            closing(installation.watch_camera(rotate=degrees)) as views,
        ):
            show_views(views)
        return
    if lens:
        result = installation.calibrate_lens(
            frames[0] if frames else None,
            rotate=degrees,
            bayer=bayer,
            bit_depth=bit_depth,
            black_level=black_level,
        )
    elif frames:
        result = installation.calibrate(
            frames,
            dark=dark,
            rotate=degrees,
            bayer=bayer,
            bit_depth=bit_depth,
            black_level=black_level,
        )
    else:
        result = installation.calibrate_at_camera(_TerminalInstaller(), rotate=degrees)
    for name, value in (result.facts | {"Verdict": result.verdict}).items():
        click.echo(f"{name + ':':17}{value}")
    for advice in result.advice:
        click.echo(f"  {advice}")
    print_line(f"Saved {installation.home.calibration}. The report is {result.report}")


class _TerminalInstaller:
    def say(self, message: str) -> None:
        click.echo(message)

    def wait_for(self, step: str) -> None:
        click.prompt(f"{step}. Then press Enter", "", show_default=False, prompt_suffix=".")

    def ask(self, question: str) -> bool:
        return click.confirm(question, True)
