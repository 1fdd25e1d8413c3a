"""Turns the frames and photos passed to the API into reconstructions and faces."""

import logging
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from lensfr.api.context import Context
from lensfr.api.inputs import read_photos
from lensfr.arrays import Array, Floats
from lensfr.device.camera.decoding import JPEG_NOTE, is_jpeg
from lensfr.device.camera.files import read_calibrated_frame
from lensfr.device.camera.frame import Frame
from lensfr.device.faces.quality import check_exposure
from lensfr.device.imaging.deconvolution import Deconvolver
from lensfr.device.imaging.methods import METHODS, Method
from lensfr.device.imaging.reconstruction import Reconstruction
from lensfr.device.recognition.observation import FaceObservation
from lensfr.device.recognition.thresholds import average_embeddings
from lensfr.errors import NotRawError

_log = logging.getLogger(__name__)


def observe_faces(
    context: Context, source: Path | Array, photo: bool, thorough: bool
) -> list[FaceObservation]:
    pipeline = context.get_pipeline()
    if photo or (isinstance(source, Path) and source.is_dir()):
        return [pipeline.process_photo(image, thorough) for image in read_photos(source)]
    deconvolver = context.get_deconvolver()
    try:
        frame = _read_frame(context, source, deconvolver)
    except NotRawError as error:
        raise NotRawError(f"{error} For a picture taken with a lens, add --photo.") from error
    return [pipeline.process_frame(frame, deconvolver, thorough)]


def compute_raw_embedding(context: Context, observations: list[FaceObservation]) -> Floats | None:
    """Return the mean unwhitened embedding of the observed faces, or None if there is none."""
    pipeline = context.get_pipeline()
    faces = [observation.face for observation in observations if observation.face]
    embeddings = [pipeline.compute_raw_embedding(face) for face in faces]
    return average_embeddings(np.stack(embeddings)) if embeddings else None


def reconstruct_source(
    context: Context, source: Path | Array, method: Method, binning: int | None
) -> Reconstruction:
    return _deconvolve_source(context, source, method, binning)[0]


def reconstruct_linear(
    context: Context, source: Path | Array, method: Method, binning: int | None
) -> Floats:
    """Return linear RGB in the units of one unbinned pixel of `source`."""
    reconstruction, scale = _deconvolve_source(context, source, method, binning)
    return reconstruction.render_linear() * np.float32(scale)


def warn_about_jpegs(context: Context, sources: Iterable[Path | Array]) -> None:
    if not context.has_noted_jpeg and any(map(is_jpeg, sources)):
        context.has_noted_jpeg = True
        _log.warning(JPEG_NOTE)


def _deconvolve_source(
    context: Context, source: Path | Array, method: Method, binning: int | None
) -> tuple[Reconstruction, float]:
    if method not in METHODS:
        raise ValueError(f"The method is one of {', '.join(METHODS)}, not {method!r}.")
    deconvolver = context.get_deconvolver(binning)
    frame = _read_frame(context, source, deconvolver)
    if fault := check_exposure(frame.measure_clipped_fraction()):
        _log.warning("%s is %s.", source if isinstance(source, Path) else "The frame", fault)
    pixels_per_bin = deconvolver.calibration.binning**2 * (3 if frame.pixels.ndim == 3 else 1)
    return deconvolver(frame, method), frame.unit / pixels_per_bin


def _read_frame(context: Context, source: Path | Array, deconvolver: Deconvolver) -> Frame:
    frame = read_calibrated_frame(source, deconvolver.calibration.format)
    warn_about_jpegs(context, [source])
    return frame
