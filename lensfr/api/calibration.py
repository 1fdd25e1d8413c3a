"""Calibrating, from frames or with the device's camera."""

import logging
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path

from lensfr.api.context import Context
from lensfr.api.results import CalibrationResult
from lensfr.arrays import Array
from lensfr.calibrate import live, report
from lensfr.calibrate.assessment import assess_calibration
from lensfr.device.audit.event import Event, EventType
from lensfr.device.camera.decoding import PartialFormat
from lensfr.device.camera.files import read_frame
from lensfr.device.camera.frame import Frame, RawFormat
from lensfr.device.camera.picamera import PiCamera
from lensfr.device.imaging.calibration import Calibration
from lensfr.device.imaging.psf_measurement import PsfMeasurement, measure_psf
from lensfr.device.storage.home import Home
from lensfr.device.storage.locks import acquire_instance_lock
from lensfr.errors import CalibrationError, FrameError

_log = logging.getLogger(__name__)


def calibrate_camera(
    context: Context, rotate: int | None, get_frames: Callable[[int], live.PointSourceFrames]
) -> CalibrationResult:
    """Calibrate from the frames that `get_frames` returns for a rotation in degrees."""
    home = context.home
    rotation = resolve_rotation(home, rotate)
    try:
        measurement = _measure_or_save_preview(home, get_frames(rotation), rotation)
    except CalibrationError as error:
        suffix = " The previous calibration is kept." if home.calibration.exists() else ""
        raise CalibrationError(f"{error}{suffix}") from error
    assessment = assess_calibration(measurement)
    measurement.calibration.write_file(home.calibration)
    report.draw_report(measurement, assessment, home.calibration_report)
    context.reload_and_record(Event(EventType.CALIBRATED, reason=assessment.verdict))
    metrics = report.format_metrics(measurement, assessment)
    return CalibrationResult(
        assessment.verdict, assessment.advice, metrics, home.calibration_report
    )


def read_frames(sources: Iterable[Path | Array], known: PartialFormat) -> list[Frame]:
    frames = []
    for frame_number, source in enumerate(sources, 1):
        try:
            frames.append(read_frame(source, known))
            _check_stated_format(frames[-1].format, known)
        except FrameError as error:
            label = source if isinstance(source, Path) else f"Frame {frame_number}"
            raise CalibrationError(f"{label}: {error}") from error
    return frames


def _check_stated_format(raw: RawFormat, known: PartialFormat) -> None:
    """Raise if the file's own metadata contradicts the options in `known`."""
    for name, file_value, stated_value in (
        ("bit depth", raw.bit_depth, known.bit_depth),
        ("black level", raw.black_level, known.black_level),
    ):
        if stated_value is not None and abs(file_value - stated_value) >= 1:
            raise FrameError(
                f"The file's own {name} is {file_value:g}. Leave out the {stated_value:g} you gave."
            )


def capture_point_source(
    home: Home, installer: live.Installer, rotate: int
) -> live.PointSourceFrames:
    with acquire_instance_lock(home), closing(PiCamera(None, live.INITIAL_EXPOSURE)) as camera:
        return live.capture_interactively(camera, rotate, installer)


def _measure_or_save_preview(
    home: Home, frames: live.PointSourceFrames, rotate: int
) -> PsfMeasurement:
    """Return the measurement. If the frames are refused, draw the first one and raise."""
    home.refused_calibration.unlink(missing_ok=True)
    try:
        return measure_psf(frames.lit, frames.dark, rotate)
    except CalibrationError as error:
        report.draw_refused_frame(frames.lit[0], str(error), home.refused_calibration)
        raise CalibrationError(f"{error} {home.refused_calibration} shows the frame.") from error


def resolve_rotation(home: Home, rotate: int | None) -> int:
    """Return `rotate` in degrees. For None, return the stored calibration's, or else 0."""
    if rotate not in (None, 0, 90, 180, 270):
        raise CalibrationError(f"Pictures cannot turn by {rotate}°. Give 0, 90, 180 or 270.")
    if rotate is not None:
        return rotate
    try:
        degrees = Calibration.read_file(home.calibration).rotate
    except CalibrationError:
        return 0
    if degrees:
        _log.info("Pictures turn by %d°, as before. To change that, give --rotate.", degrees)
    return degrees
