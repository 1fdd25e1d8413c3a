"""Shows the installer's live view in a terminal."""

from collections.abc import Iterable

import click
import cv2
from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from lensfr.arrays import Image
from lensfr.calibrate.view import CameraView

_TEXT_ROW_COUNT = 9  # reserved below the picture
_MAX_PICTURE_COLUMNS = 100


def show_views(views: Iterable[CameraView]) -> None:
    """Redraw each view in place. If the output is not a terminal, print a line for each."""
    console = Console(highlight=False)
    if not console.is_terminal:
        for view in views:
            click.echo("; ".join(_format_lines(view)))
        return
    with Live(console=console, auto_refresh=False) as live:
        for view in views:
            picture = _render_picture(view.image, console.width, console.height - _TEXT_ROW_COUNT)
            text = Text("\n".join([*_format_lines(view), "Press Ctrl-C to finish."]))
            live.update(Group(picture, text), refresh=True)


def _format_lines(view: CameraView) -> list[str]:
    return [*(f"{name}: {value}" for name, value in view.format_figures().items()), *view.advice]


def _render_picture(image: Image, max_columns: int, max_rows: int) -> Text:
    """Return `image` in half-block characters, each of which shows two pixels."""
    height, width = image.shape[:2]
    scale = min(min(max_columns, _MAX_PICTURE_COLUMNS) / width, 2 * max_rows / height)
    size = max(1, int(width * scale)), 2 * max(1, int(height * scale / 2))
    pixels = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    rows = [
        Text.assemble(
            *(
                ("▀", f"#{upper.tobytes().hex()} on #{lower.tobytes().hex()}")
                for upper, lower in zip(upper_row, lower_row, strict=True)
            )
        )
        for upper_row, lower_row in zip(pixels[::2], pixels[1::2], strict=True)
    ]
    return Text("\n").join(rows)
