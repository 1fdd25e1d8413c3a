"""Prints evaluation results as tables, plots them, and writes the scores of pairs."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from lensfr.arrays import Array
from lensfr.device.audit.entry import escape_formula
from lensfr.device.storage.files import write_atomically
from lensfr.train.evaluation.datasets import PairDataset
from lensfr.train.evaluation.metrics import RocCurve, assign_folds

REPORTED_FMR = 1e-6  # the rate at which thresholds are shown

_MODEL_KEYS = ("detector", "unet", "recogniser")
_LABELS_AND_FORMATS = {
    "detector": ("Detector", ""),
    "unet": ("UNet", ""),
    "recogniser": ("Recogniser", ""),
    "accuracy": ("Ten-fold accuracy", ".2%"),
    "accuracy_std": ("Its standard deviation over folds", ".2%"),
    "eer": ("EER", ".2%"),
    "fmr1000": ("FMR1000", ".2%"),
    "zerofmr": ("ZeroFMR", ".2%"),
    "tmr_at_fmr_1e-3": ("TMR at FMR 1e-3", ".2%"),
    "tmr_at_fmr_1e-4": ("TMR at FMR 1e-4", ".2%"),
    "psnr": ("PSNR in dB", ".1f"),
    "ssim": ("SSIM", ".3f"),
    "photos": ("Photos", ","),
    "missed": ("Faces missed", ","),
    "poor_quality": ("Failed the quality check", ","),
    "stranger_pairs": ("Impostor pairs", ","),
    "references": ("Faces with a reference", ","),
}


def print_metrics(rows: list[dict[str, Any]]) -> None:
    table = Table(title=_format_title(rows[0]), show_header=False)
    for key, (label, format_spec) in _LABELS_AND_FORMATS.items():
        if key in rows[0]:
            cells = [
                "too few pairs" if row[key] is None else format(row[key], format_spec)
                for row in rows
            ]
            table.add_row(label, *map(Text, cells))
    Console().print(table)


def print_protocols(rows: list[dict[str, Any]]) -> None:
    labels = {"eer": "Validation EER", "far": "FAR", "frr": "FRR", "accuracy": "Accuracy"}
    title = _format_title(rows[0])
    distance = Column("Distance", no_wrap=True)  # shortened, two names would be the same
    table = Table("Protocol", "Features", distance, *labels.values(), title=title)
    for row in rows:
        rates = (f"{row[key]:.2%}" for key in labels)
        table.add_row(row["protocol"], row["features"], row["distance"], *rates)
    Console().print(table)


def print_thresholds(rows: list[dict[str, Any]]) -> None:
    title = f"The score that one impostor pair in {1 / REPORTED_FMR:,.0f} reaches"
    table = Table("Group and condition", title=title)
    for row in rows:
        table.add_column(Text(row["recogniser"]))
    columns = [row[f"score_at_{REPORTED_FMR:g}"] for row in rows]
    for group in columns[0]:
        table.add_row(Text(group), *(f"{scores[group]:.3f}" for scores in columns))
    lines = (
        Text(f"Wrote {row['written']}, with a safety factor of {row['safety_factor']:g}")
        for row in rows
    )
    Console().print(table, *lines, sep="\n")


def write_scores(
    rows: list[dict[str, Any]], scores_by_row: Sequence[Array], names: PairDataset[str], path: Path
) -> None:
    """Write a CSV line for each pair under each of `rows`. A missed face gives an empty score."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["first", "second", "same", "fold", "score", *_MODEL_KEYS])
    folds = assign_folds(names.is_genuine) + 1
    for row, scores in zip(rows, scores_by_row, strict=True):
        model_names = [escape_formula(row[key]) for key in _MODEL_KEYS]
        for pair, is_genuine, fold, score in zip(
            names.pairs, names.is_genuine, folds, scores, strict=True
        ):
            photo_names = [escape_formula(names.photos[index]) for index in pair]
            score_text = "" if np.isnan(score) else f"{score:.6f}"
            writer.writerow([*photo_names, int(is_genuine), fold, score_text, *model_names])
    with write_atomically(path, in_home=False) as file:
        file.write(text.getvalue().encode(errors="backslashreplace"))


def plot_roc(rows: list[dict[str, Any]], curves: list[RocCurve], path: Path) -> None:
    figure = Figure((7, 5), layout="constrained")
    axes = figure.subplots()
    for row, curve in zip(rows, curves, strict=True):
        is_positive = curve.fmr > 0
        label = " + ".join(row[key] for key in _MODEL_KEYS).replace("$", r"\$")
        axes.semilogx(curve.fmr[is_positive], 1 - curve.fnmr[is_positive], label=label)
    axes.set(xlabel="False-match rate", ylabel="True-match rate", ylim=(0, 1.01))
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(path)


def plot_shift_curves(curves: dict[str, tuple[Array, Array]], path: Path) -> None:
    figure = Figure((6, 4), layout="constrained")
    axes = figure.subplots()
    for name, (shifts, distances) in curves.items():
        (markers,) = axes.plot(shifts, distances, "o", label=name, alpha=0.6)
        linear_fit = np.polynomial.Polynomial.fit(shifts, distances, 1)
        axes.plot(*linear_fit.linspace(), color=markers.get_color())
    axes.set(xlabel="View shift, √(rows + columns)", ylabel="Normalised distance from the corner")
    axes.legend(loc="lower right")
    figure.savefig(path)


def _format_title(row: dict[str, Any]) -> Text:
    return Text(f"{row['set']} through {row['camera']}")
