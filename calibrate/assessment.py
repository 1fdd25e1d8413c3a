"""Assesses the quality of a calibration, and gives advice on improving it."""

from dataclasses import dataclass

import numpy as np

from lensfr.calibrate.aperture import ApertureFit, fit_aperture
from lensfr.device.camera.frame import RawFormat
from lensfr.device.camera.picamera import SENSORS
from lensfr.device.imaging.calibration import Calibration
from lensfr.device.imaging.psf_measurement import PsfMeasurement

_MAX_CENTRE_OFFSET = 0.1  # as a fraction of the frame
_UNUSUAL_MODE_SENSORS = {
    (4056, 3040): "imx477",
    (2028, 1080): "imx477",
    (1332, 990): "imx477",
    (3280, 2464): "imx219",
    (4608, 2592): "imx708",
    (1536, 864): "imx708",
    (2592, 1944): "ov5647",
}
_FACE_BAND = (20, 120)  # cycles across the frame that carry a face's features
# The spatial frequencies, in cycles across the frame, at which sharpness is measured.
FINE_DETAIL_BAND = (60, 120)
# How far the measured sharpness may be below the expected one. The measurement varies by about 3 dB
# with the position of a sharp PSF on the colour mosaic.
_MAX_SHORTFALL_DB = 5.0
_MIN_GAP_ERROR = 0.08  # as a fraction of the focal length; the fit cannot resolve less
_PINHOLE_GAP_RATIOS = (0.6, 2.1)


@dataclass(frozen=True)
class Assessment:
    signal_to_noise: float  # dB, at the frequencies that carry a face
    sharpness: float  # dB of fine detail against a perfect lens; it peaks at the right gap
    # `expected_sharpness` and `gap` are None unless the aperture is a pinhole or one zone plate.
    expected_sharpness: float | None
    gap: str | None
    signal_advice: list[str]
    setup_advice: list[str]  # advice on the mask-to-sensor gap and the aim

    @property
    def advice(self) -> list[str]:
        return [*self.setup_advice, *self.signal_advice]

    @property
    def verdict(self) -> str:
        return "usable" if self.advice else "good"


def assess_calibration(measurement: PsfMeasurement) -> Assessment:
    band = (measurement.cycles >= _FACE_BAND[0]) & (measurement.cycles <= _FACE_BAND[1])
    snr_db = float(np.mean(10 * np.log10(measurement.signal_power[band] / measurement.noise_power)))
    is_dim = measurement.peak_level is not None and measurement.peak_level < 0.2
    # `lensfr status` and the console repeat this advice, so each option names its command.
    checks = {
        "The PSF is noisy. Average more frames, or use a brighter source at a lower gain.": (
            snr_db < 20
        ),
        "The source is dim. Expose for a peak near 70% of white, and check "
        "`lensfr-calibrate --bit-depth`.": is_dim,
        "Some of the PSF is clipped. Shorten the exposure a little.": measurement.clipped_fraction
        > 0.01,
        "There was much stray light. Darken the room, add dark frames, or check "
        "`lensfr-calibrate --black-level`.": measurement.stray_light_fraction > 0.3,
        "The pattern has an echo. Look for a second light or a reflection.": (
            measurement.ghost_strength > 0.19
        ),
        "The frames look like a colour mosaic. Give its order with `lensfr-calibrate --bayer`.": (
            _is_mosaic(measurement.calibration)
        ),
        "The pattern runs off the sensor. Centre the source, or use a smaller mask.": (
            measurement.is_truncated
        ),
    }
    advice = [text for text, applies in checks.items() if applies]
    fine_band = band & (measurement.cycles >= FINE_DETAIL_BAND[0])
    sharpness = float(10 * np.log10(measurement.signal_power[fine_band].mean()))
    calibration = measurement.calibration
    raw = calibration.format
    expected_sharpness = gap = focus_advice = None
    if fit := fit_aperture(calibration.psf, raw, calibration.centre):
        frequencies = measurement.cycles[fine_band] / max(raw.width, raw.height)
        expected_sharpness = float(10 * np.log10(fit.compute_expected_power(frequencies)))
        gap = _describe_gap(fit, raw)
        focus_advice = _check_focus(fit, expected_sharpness - sharpness, raw)
    return Assessment(
        snr_db,
        sharpness,
        expected_sharpness,
        gap,
        signal_advice=list(filter(None, [*advice, check_sensor_mode(calibration)])),
        setup_advice=list(filter(None, [focus_advice, check_centring(calibration)])),
    )


def check_sensor_mode(calibration: Calibration) -> str | None:
    """Return advice if the calibration's sensor mode, which the door will use, is unusual."""
    raw = calibration.format
    if not raw.is_bayer or (sensor := _UNUSUAL_MODE_SENSORS.get((raw.width, raw.height))) is None:
        return None
    depth, (width, height) = SENSORS[sensor]
    return (
        f"{raw.width}×{raw.height} is not the door's usual mode for an {sensor.upper()}. It is "
        "slower or cropped, and a Pi 5 compresses it with loss unless told otherwise. For a door, "
        f"capture with `rpicam-still --raw --mode {width}:{height}:{depth}:U`."
    )


def _is_mosaic(calibration: Calibration) -> bool:
    """Return whether frames declared as grey show a Bayer pattern."""
    if calibration.format.layout != "grey":
        return False
    sums = [calibration.psf[row::2, column::2].sum() for row, column in np.ndindex(2, 2)]
    return bool(min(sums) < 0.8 * max(sums))


def _check_pinhole_gap(fit: ApertureFit) -> str | None:
    """Return advice if the gap does not suit the hole. Sharpness hardly depends on that gap."""
    if fit.gap_ratio < _PINHOLE_GAP_RATIOS[0]:
        return "The gap is too narrow for this pinhole. Widen it, or use a smaller hole."
    if fit.gap_ratio > _PINHOLE_GAP_RATIOS[1]:
        return "The gap is too wide for this pinhole. Narrow it, or use a larger hole."
    return None


def _check_focus(fit: ApertureFit, shortfall_db: float, raw: RawFormat) -> str | None:
    """Return advice if the sharpness is far below what the aperture should give."""
    if fit.zones == 1 and (advice := _check_pinhole_gap(fit)):
        return advice
    if shortfall_db < _MAX_SHORTFALL_DB:
        return None
    symptom = f"The pattern is {shortfall_db:.0f} dB less sharp than this aperture should give."
    if fit.zones == 1 or abs(fit.gap_ratio - 1) < _MIN_GAP_ERROR:
        return f"{symptom} Use a light at most 1 mm wide, and clean the mask and the filter."
    if not fit.is_direction_known:
        return f"{symptom} Check the gap with `lensfr-calibrate --live`."
    error = abs(fit.gap_ratio - 1)
    focal_length = fit.compute_focal_length(raw)
    amount = f"{error * focal_length:.1f} mm" if focal_length else f"{error / fit.gap_ratio:.0%}"
    state, verb = ("narrow", "Widen") if fit.gap_ratio < 1 else ("wide", "Narrow")
    return f"{symptom} The gap is too {state}. {verb} it by about {amount}."


def _describe_gap(fit: ApertureFit, raw: RawFormat) -> str:
    focal_length = fit.compute_focal_length(raw)
    if focal_length is None:
        return f"about {fit.gap_ratio:.0%} of the aperture's focal length"
    gap = f"about {fit.gap_ratio * focal_length:.1f} mm"
    if fit.zones == 1:
        return f"{gap}, behind a pinhole"
    return f"{gap}, behind a zone plate for {focal_length:.1f} mm"


def compute_upright_offset(calibration: Calibration) -> complex:
    """Return the PSF's offset from the centre as right + j × down, in fractions of the frame."""
    raw = calibration.format
    (x, y) = calibration.centre
    return complex(x / raw.width - 0.5, y / raw.height - 0.5) * 1j ** (calibration.rotate // 90)


def list_offset_directions(offset: complex) -> list[str]:
    """Return the moves, for someone who faces the camera, that correct a large `offset`."""
    # The image's left is the right of someone who faces the camera.
    moves = {
        "to your right": offset.real > _MAX_CENTRE_OFFSET,
        "to your left": offset.real < -_MAX_CENTRE_OFFSET,
        "up": offset.imag > _MAX_CENTRE_OFFSET,
        "down": offset.imag < -_MAX_CENTRE_OFFSET,
    }
    return [move for move, applies in moves.items() if applies]


def check_centring(calibration: Calibration) -> str | None:
    """Return where to move a point source that is far off the axis, or None."""
    if moves := list_offset_directions(compute_upright_offset(calibration)):
        return f"The source is off centre. Facing the camera, move it {' and '.join(moves)}."
    return None
