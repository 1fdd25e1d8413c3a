"""Automatic exposure from raw values, with the exposure time capped to limit motion blur."""

import math

import numpy as np

from lensfr.device.camera.frame import Exposure, Frame

_TARGET_PEAK_LEVEL = 0.7  # as a fraction of the white level
_MIN_EXPOSURE_SECONDS = 30e-6
_MAX_HOT_PIXEL_COUNT = 30  # metering ignores this many of the brightest sampled pixels
_DEAD_BAND_FACTOR = 1.15  # a correction by less than this factor is not applied
_CLIPPED_LEVEL = 0.98
_CLIPPED_CORRECTION_FACTOR = 0.3  # used when clipping hides the true peak level
_MAX_CORRECTION_FACTOR = 8.0


def measure_peak_level(frame: Frame) -> float:
    """Return the sampled peak level, from 0 at black to 1 at white, ignoring hot pixels."""
    raw_format = frame.format
    sample = frame.sample_rows().ravel()
    peak = float(np.partition(sample, -_MAX_HOT_PIXEL_COUNT)[-_MAX_HOT_PIXEL_COUNT])
    return (peak - raw_format.black_level) / (raw_format.white_level - raw_format.black_level)


def round_to_flicker_period(seconds: float, flicker_period: float) -> float:
    """Round an exposure time down to a multiple of `flicker_period`, unless it is shorter.

    `flicker_period` is half the mains period, in seconds. With such an exposure, mains-powered
    lighting illuminates every row of a rolling shutter equally.
    """
    if seconds < flicker_period:
        return seconds
    return (seconds + 1e-6) // flicker_period * flicker_period


def compute_next_exposure(
    actual: Exposure,
    peak_level: float,
    max_seconds: float,
    max_gain: float,
    flicker_period: float = math.inf,
) -> Exposure:
    """Return the exposure that brings `peak_level` to the target level.

    `actual` is the exposure that the metered frame had, rather than the last one requested, so the
    sensor's control latency cannot cause overshoot. Analogue gain collects no more photons, so it
    rises only when the exposure time cannot.
    """
    if peak_level > _CLIPPED_LEVEL:
        correction = _CLIPPED_CORRECTION_FACTOR
    else:
        min_peak_level = _TARGET_PEAK_LEVEL / _MAX_CORRECTION_FACTOR
        correction = _TARGET_PEAK_LEVEL / max(peak_level, min_peak_level)
    if (
        1 / _DEAD_BAND_FACTOR < correction < _DEAD_BAND_FACTOR
        and actual.seconds <= max_seconds * 1.05
    ):
        return actual
    total_exposure = actual.seconds * actual.gain * correction
    seconds = min(max(total_exposure, _MIN_EXPOSURE_SECONDS), max_seconds)
    seconds = round_to_flicker_period(seconds, flicker_period)
    gain = min(max(total_exposure / seconds, 1.0), max_gain)
    return Exposure(seconds, gain)
