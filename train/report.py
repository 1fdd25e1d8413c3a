"""Shows a training run: a progress bar, a line for each validation, loss curves and samples."""

import time
from collections import defaultdict
from pathlib import Path
from typing import Self

import torch
from matplotlib.figure import Figure
from rich.console import Console
from rich.progress import Progress
from torch import Tensor

from lensfr.device.imaging.image_io import save_png
from lensfr.train.schedule import Position

_PREVIEW_COLUMN_COUNT = 10

History = list[dict[str, float]]  # for each validation, the step and the mean losses


class TrainingReporter:
    def __init__(
        self, output_directory: Path, position: Position, history: History, quiet: bool
    ) -> None:
        """Follow `position` as the run updates it, and append each validation to `history`."""
        self._output_directory = output_directory
        self._position = position
        self._history = history
        self._progress_bar = Progress(console=Console(stderr=True, quiet=quiet, soft_wrap=True))
        self._task = self._progress_bar.add_task("Training", total=1, completed=0)
        self._recent_losses: dict[str, list[Tensor]] = defaultdict(list)
        self._interval_start_time = time.perf_counter()
        self._face_count = 0
        if position.step:
            self._progress_bar.console.print(f"Resuming after step {position.step}.")

    def __enter__(self) -> Self:
        self._progress_bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._progress_bar.stop()

    def record_step(self, losses: dict[str, Tensor], face_count: int) -> None:
        for term, value in losses.items():
            self._recent_losses[term].append(value.detach())  # item() would synchronise a GPU
        self._face_count += face_count
        self._progress_bar.update(self._task, completed=self._position.progress)

    def record_validation(self, losses: dict[str, float], preview_rows: list[Tensor]) -> None:
        """Print the mean losses since the last validation, and update both PNG files."""
        training_losses = {
            f"training {term}": torch.stack(values).mean().item()
            for term, values in self._recent_losses.items()
        }
        self._history.append({"step": self._position.step, **training_losses, **losses})
        seconds = time.perf_counter() - self._interval_start_time
        summary = "  ".join(
            f"{term} {training_losses[f'training {term}']:.4f}/{value:.4f}"
            for term, value in losses.items()
        )
        self._progress_bar.console.print(
            f"step {self._position.step} ({self._position.progress:.0%})  "
            f"training/validation: {summary}  "
            f"{seconds:.0f} s, {self._face_count / seconds:,.0f} faces a second"
        )
        self._recent_losses.clear()
        self._interval_start_time = time.perf_counter()
        self._face_count = 0
        self._save_loss_curves(list(losses))
        self._save_previews(preview_rows)

    def _save_loss_curves(self, terms: list[str]) -> None:
        figure = Figure((4 * len(terms), 3), layout="constrained")
        steps = [row["step"] for row in self._history]
        for axes, term in zip(figure.subplots(1, len(terms), squeeze=False)[0], terms, strict=True):
            for key, label in ((f"training {term}", "training"), (term, "validation")):
                axes.plot(steps, [row[key] for row in self._history], label=label)
            axes.set(title=term, xlabel="step")
            axes.legend()
        figure.savefig(self._output_directory / "losses.png")

    def _save_previews(self, rows: list[Tensor]) -> None:
        strips = [torch.cat(list(row[:_PREVIEW_COLUMN_COUNT].cpu()), dim=2) for row in rows]
        grid = torch.cat(strips, dim=1).clamp(-1, 1)
        image = ((grid + 1) * 127.5).byte().permute(1, 2, 0).numpy()
        save_png(self._output_directory / "samples.png", image)
