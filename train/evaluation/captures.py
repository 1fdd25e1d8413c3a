"""Reads frames from a real camera, which replace simulated ones."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from lensfr.device.camera.files import read_calibrated_frame
from lensfr.device.camera.frame import Frame
from lensfr.device.imaging.calibration import Calibration
from lensfr.device.imaging.deconvolution import Deconvolver
from lensfr.device.storage.directories import PHOTO_SUFFIXES, list_visible_paths
from lensfr.errors import FrameError, LensfrError


def read_capture(path: Path, calibration_path: Path) -> tuple[Frame, Deconvolver]:
    deconvolver = _load_deconvolver(calibration_path)
    try:
        return read_calibrated_frame(path, deconvolver.calibration.format), deconvolver
    except FrameError as error:
        raise FrameError(f"{path}: {error}") from error


def find_references(
    frame_paths: Sequence[Path], frame_directory: Path, reference_directory: Path
) -> list[Path | None]:
    """Return each frame's reference photo: for Ada/1.png, the photo Ada/1 or else the photo Ada."""
    photos_by_stem = {
        path.relative_to(reference_directory).with_suffix(""): path
        for path in list_visible_paths(reference_directory)
        if path.suffix.lower() in PHOTO_SUFFIXES
    }
    names = [
        path.relative_to(frame_directory) if path.is_relative_to(frame_directory) else path
        for path in frame_paths
    ]
    references = [
        photos_by_stem.get(name.with_suffix("")) or photos_by_stem.get(name.parent)
        for name in names
    ]
    if not any(references):
        expected_path = reference_directory / names[0].with_suffix(".png")
        raise LensfrError(
            f"{reference_directory} holds no reference for any frame. That of {frame_paths[0]} "
            f"would be {expected_path}, or a photo named after the frame's directory."
        )
    return references


@cache
def _load_deconvolver(calibration_path: Path) -> Deconvolver:
    return Deconvolver(Calibration.read_file(calibration_path))
