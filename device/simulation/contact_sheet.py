"""A contact sheet of simulated visits: scene, sensor frame, reconstruction and face."""

import warnings
from collections import deque
from pathlib import Path

from lensfr.arrays import Array, Image
from lensfr.device.daemon.preview import render_stages
from lensfr.device.decision.processor import FrameProcessor
from lensfr.device.storage.files import write_atomically

_TITLES = ("Scene", "What the sensor sees", "Deconvolved", "Restored face")
_MAX_ROW_COUNT = 6


class ContactSheet:
    def __init__(self, processor: FrameProcessor, path: Path) -> None:
        self.path = path
        self._processor = processor
        self._rows: deque[tuple[str, list[Array | None]]] = deque(maxlen=_MAX_ROW_COUNT)

    def add_row(self, caption: str, scene: Image) -> None:
        """Add a row for the frame that was processed last."""
        latest = self._processor.latest
        pipeline = self._processor.tracker.pipeline
        pictures = render_stages(*latest, pipeline) if latest else (None, None, None)
        self._rows.append((caption, [scene, *pictures]))

    def save_image(self) -> bool:
        """Write the PNG file. Return False, and write nothing, if there are no rows."""
        from matplotlib.figure import Figure

        if not self._rows:
            return False
        figure = Figure((10, 2.5 * len(self._rows)), layout="constrained")
        strips = figure.subfigures(len(self._rows), squeeze=False)[:, 0]
        for strip, (caption, pictures) in zip(strips, self._rows, strict=True):
            strip.suptitle(caption, x=0.01, ha="left", weight="bold", parse_math=False)
            panels = strip.subplots(1, len(_TITLES), width_ratios=[3, 4, 4, 3])
            for axes, title, picture in zip(panels, _TITLES, pictures, strict=True):
                axes.axis("off")
                axes.set_title(title, fontsize=9)
                if picture is not None:
                    axes.imshow(picture, "gray", interpolation="lanczos")
        # The font lacks some names' letters, which only affects the caption.
        with (
            write_atomically(self.path, in_home=False) as file,
            warnings.catch_warnings(action="ignore"),
        ):
            figure.savefig(file, format="png", dpi=100)
        return True
