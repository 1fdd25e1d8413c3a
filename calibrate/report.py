"""Draws the one-page calibration report."""

import textwrap
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lensfr.arrays import Array
from lensfr.calibrate.assessment import Assessment
from lensfr.calibrate.summary import Summary
from lensfr.device.camera.frame import Frame
from lensfr.device.imaging.psf_measurement import PsfMeasurement
from lensfr.device.storage.files import write_atomically


def format_metrics(measurement: PsfMeasurement, verdict: Assessment) -> dict[str, str]:
    calibration = measurement.calibration
    raw = calibration.format
    binning = calibration.binning
    peak = measurement.peak_level
    metrics = {
        "Frames": f"{measurement.frame_count} of {raw}",
        "Centre": "x {:.0f}, y {:.0f}".format(*calibration.centre),
        "Working size": f"{raw.width // binning}×{raw.height // binning} (binned by {binning})",
        "Peak": "unknown, since floats have no white" if peak is None else f"{peak:.0%} of white",
        "Stray light": f"{measurement.stray_light_fraction:.0%}, removed",
        "Hot pixels": f"{len(calibration.hot_pixels)}, repaired",
        "Signal to noise": f"{verdict.signal_to_noise:.0f} dB",
        "Sharpness": f"{verdict.sharpness:.1f} dB",
    }
    if verdict.gap:
        metrics["Sharpness"] += f", where this aperture gives {verdict.expected_sharpness:.1f}"
        metrics["Gap"] = verdict.gap
    return metrics


def draw_report(measurement: PsfMeasurement, verdict: Assessment, path: Path) -> None:
    figure = Figure((13, 8), layout="constrained")
    figure.suptitle("lensfr calibration", fontsize=16)
    panels = figure.subplot_mosaic("PAS;NNT")
    calibration = measurement.calibration
    psf = _bin_image(calibration.psf, calibration.binning)
    raw = calibration.format
    panels["P"].imshow(np.sqrt(np.maximum(psf, 0)), "magma", extent=(0, raw.width, raw.height, 0))
    panels["P"].plot(*calibration.centre, "c+", markersize=12)
    panels["P"].set_title("Point spread function, and its centre")

    power = abs(np.fft.fft2(psf / psf.sum())) ** 2
    correlation = np.fft.fftshift(np.fft.ifft2(power).real)
    _show_image(
        panels["A"], np.sqrt(np.maximum(correlation, 0)), "Autocorrelation: one spot is best"
    )
    _show_image(
        panels["S"], np.log10(np.fft.fftshift(power) + 1e-9), "Spectrum: wide and even is best"
    )

    curves = panels["N"]
    curves.plot(measurement.cycles, 10 * np.log10(measurement.signal_power), label="PSF")
    curves.axhline(10 * np.log10(measurement.noise_power), color="tab:red", label="noise")
    curves.set(title="Signal and noise", xlabel="cycles across the frame", ylabel="dB below a lens")
    curves.legend()
    curves.grid(alpha=0.3)

    summary = Summary(verdict.verdict, verdict.advice, format_metrics(measurement, verdict))
    _save_with_summary(figure, panels["T"], summary, path)


def draw_summary(summary: Summary, path: Path) -> None:
    """Draw a report without pictures, for a calibration that has measured no PSF."""
    figure = Figure((5, 4), layout="constrained")
    _save_with_summary(figure, figure.subplots(), summary, path)


def _save_with_summary(figure: Figure, text: Axes, summary: Summary, path: Path) -> None:
    text.axis("off")
    colour = "darkorange" if summary.advice else "forestgreen"
    text.text(0, 1, f"Verdict: {summary.verdict}", color=colour, size=20, weight="bold", va="top")
    lines = [f"{name}: {value}" for name, value in summary.facts.items()]
    wrapped = [textwrap.fill(line, 52) for line in (*lines, "", *summary.advice)]
    text.text(0, 0.88, "\n".join(wrapped), va="top", size=10, linespacing=1.4)
    with write_atomically(path) as file:
        figure.savefig(file, format="png", dpi=100, metadata=summary.as_metadata())


def draw_refused_frame(frame: Frame, reason: str, path: Path) -> None:
    """Draw `frame` and its histogram, so that the installer can see why it was refused."""
    figure = Figure((13, 6), layout="constrained")
    figure.suptitle(textwrap.fill(f"Refused: {reason}", 130), parse_math=False)
    image_axes, histogram_axes = figure.subplots(1, 2, width_ratios=(3, 2))
    raw = frame.format
    # An even factor sums whole Bayer cells, which hides the mosaic.
    binned = _bin_image(frame.pixels - np.float32(raw.black_level), 2 * (1 + raw.width // 1500))
    _show_image(image_axes, np.sqrt(np.maximum(binned, 0)), f"First lit frame: {raw}")
    histogram_axes.hist(frame.pixels.ravel(), bins=128, range=(0, raw.white_level), log=True)
    histogram_axes.set(title="Pixels at the right edge are clipped", xlabel="counts")
    with write_atomically(path) as file:
        figure.savefig(file, format="png", dpi=100)


def _bin_image(image: Array, factor: int) -> Array:
    height = image.shape[0] // factor
    width = image.shape[1] // factor
    blocks = image[: height * factor, : width * factor].reshape(height, factor, width, -1)
    summed: Array = blocks.sum(axis=(1, 3))
    return summed


def _show_image(axes: Axes, values: Array, title: str) -> None:
    axes.imshow(values, "magma")
    axes.set(title=title, xticks=[], yticks=[])
