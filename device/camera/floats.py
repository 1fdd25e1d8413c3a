"""Floating-point frames, which hold linear intensity at any scale and have no white level."""

import logging
from functools import lru_cache
from pathlib import Path

import numpy as np

from lensfr.arrays import Array
from lensfr.device.camera.frame import Frame, RawFormat
from lensfr.errors import FrameError

# The peak is scaled to this fraction of the format's range, like a well-exposed frame's.
_SCALED_PEAK_LEVEL = 0.7
# Noise takes under 1% of raw counts below this fraction of the black level.
_MIN_BLACK_LEVEL_FRACTION = 0.7
_log = logging.getLogger(__name__)


def check_pixel_values(pixels: Array) -> None:
    """Raise `FrameError` unless `pixels` holds finite real numbers that are not all negative."""
    if pixels.dtype.kind not in "iuf":
        raise FrameError(f"The array holds {pixels.dtype}. Save it as integers or floats.")
    if pixels.dtype.kind == "f" and (non_finite_count := np.count_nonzero(~np.isfinite(pixels))):
        raise FrameError(
            f"The array holds NaN or infinity in {non_finite_count:,} of its values. "
            "Replace those, for example with their neighbours' values."
        )
    if pixels.dtype.kind != "u" and pixels.max() < 0:
        raise FrameError("Every value is negative. Check the background that was subtracted.")


def is_in_count_range(pixels: Array, raw_format: RawFormat) -> bool:
    """Return whether the values lie between the black and white levels, as averaged frames do."""
    return bool(
        pixels.min() >= 0
        and float(pixels.max()) <= raw_format.white_level
        and np.percentile(pixels[::31], 1) >= _MIN_BLACK_LEVEL_FRACTION * raw_format.black_level
    )


@lru_cache(1)  # once for a series of frames
def warn_about_black_level(directory: Path | None, raw_format: RawFormat) -> None:
    """Say how floats in the range of counts are read, since their values cannot settle that."""
    _log.warning(
        "The floats%s may or may not still hold the black level (%g), which is now subtracted. "
        "If you had subtracted it already, divide them by %d and run this again.",
        f" in {directory}" if directory else "",
        raw_format.black_level,
        raw_format.white_level,
    )


def scale_to_frame(pixels: Array, raw_format: RawFormat, has_black_level: bool) -> Frame:
    """Return a frame with `pixels` scaled, without rounding, into the range of `raw_format`.

    Thresholds that are defined in raw counts then apply to it too.
    """
    intensity = pixels.astype(np.float64)
    if has_black_level:
        intensity -= raw_format.black_level
    peak = float(max(intensity.max(), -intensity.min()))
    unit = peak / (_SCALED_PEAK_LEVEL * (raw_format.white_level - raw_format.black_level))
    intensity /= unit or 1
    intensity += raw_format.black_level
    return Frame(intensity.astype(np.float32), raw_format, unit=unit)
