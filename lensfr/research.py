"""Simulation, deconvolution, restoration, embedding and evaluation on arrays.

Nothing here reads or writes a data directory. A photo or a face is height × width × RGB in uint8. A
frame, a PSF or a scene is height × width × RGB in floats that are proportional to the light.
"""

import math
import os
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from lensfr.api.inputs import read_photos
from lensfr.arrays import Array, Floats, Image
from lensfr.device.camera.binning import bin_frame
from lensfr.device.camera.decoding import PartialFormat
from lensfr.device.camera.files import read_frame
from lensfr.device.camera.frame import Frame
from lensfr.device.faces.alignment import FACE_SIZE, estimate_alignment, warp_face
from lensfr.device.faces.detection import Detector
from lensfr.device.faces.face import Face
from lensfr.device.faces.photo import find_landmarks
from lensfr.device.imaging import deconvolution
from lensfr.device.imaging.calibration import Calibration
from lensfr.device.imaging.methods import METHODS, Method
from lensfr.device.imaging.psf import compute_centroid
from lensfr.device.imaging.tone import encode_gamma, expose_for_skin
from lensfr.device.inference.registry import PACKAGE_MODEL_DIRECTORY, ModelRegistry
from lensfr.device.recognition.pipeline import Pipeline
from lensfr.device.simulation.optics.reference import LUX, sample_reference_scene
from lensfr.device.simulation.optics.scene import compute_life_size_pitch
from lensfr.errors import FrameError, LensfrError
from lensfr.train.evaluation import metrics
from lensfr.train.evaluation.cameras import CameraSpec, build_calibrated_camera
from lensfr.train.evaluation.datasets import pair_by_identity
from lensfr.train.evaluation.image_metrics import ImageMetrics, compute_image_metrics

__all__ = ["Camera", "Deconvolver", "ImageMetrics", "Models", "evaluate_embeddings"]

_PathLike = str | os.PathLike[str]


class Camera:
    """A simulated lensless camera, whose frames and `psf` are binned to the same RGB grid."""

    def __init__(
        self, name: _PathLike = "reference", *, gap: float | None = None, sensor: str | None = None
    ) -> None:
        """`name` is a mask's name, or the path of a mask, a measured PSF or a calibration.

        For a file, `gap` is the distance from mask to sensor in mm, and `sensor` a sensor's name.
        """
        spec = CameraSpec(os.fspath(name), gap, sensor)
        self._camera, calibration, _ = build_calibrated_camera(spec, seed=0)
        self._binning = calibration.binning
        raw_format = replace(calibration.format, black_level=0)
        planes = bin_frame(Frame(calibration.psf, raw_format), self._binning)
        _, height, width = planes.shape
        x, y = (int(coordinate / self._binning) for coordinate in calibration.centre)
        centred = np.roll(planes, (height // 2 - y, width // 2 - x), axis=(1, 2))
        psf = np.broadcast_to(centred, (3, height, width)).transpose(1, 2, 0)
        # Centred, and with a sum of 1 over the three channels.
        self.psf: Floats = np.ascontiguousarray(psf / psf.sum())

    def simulate_capture(
        self, photo: Image, *, lux: float = LUX, width: float | None = None, seed: int = 0
    ) -> Floats:
        """Return a noisy frame of `photo`, which is `width` mm wide, or else life size.

        `seed` determines the noise, and the photo's distance and offset.
        """
        (photo,) = read_photos(photo)
        _check_positive("lux", lux)
        if width is not None:
            _check_positive("width", width)
            pitch = width / photo.shape[1]
        elif (landmarks := find_landmarks(self._detector, photo)) is not None:
            pitch = compute_life_size_pitch(landmarks)
        else:
            raise FrameError("The photo shows no face to set its scale by. Give its width in mm.")
        rng = np.random.default_rng(seed)
        scene = sample_reference_scene(photo, pitch, photo[::-1], rng, lux)
        planes = self._camera.capture_binned(scene, self._binning, rng)
        return np.ascontiguousarray(planes.transpose(1, 2, 0))

    @cached_property
    def _detector(self) -> Detector:
        return Detector(ModelRegistry(PACKAGE_MODEL_DIRECTORY).load_network("detector"))


class Deconvolver:
    """The door's deconvolution, for a grey or RGB `psf` that is free of stray light."""

    def __init__(self, psf: Array) -> None:
        frame = _convert_to_frame(psf)
        if frame.pixels.sum() <= 0:
            raise FrameError("The PSF's sum is not positive. Check the subtracted background.")
        centre = compute_centroid(frame.pixels, frame.format)
        calibration = Calibration(frame.format, frame.pixels, centre, 1, np.zeros((0, 2), int))
        self._deconvolver = deconvolution.Deconvolver(calibration)
        self._shape = frame.pixels.shape[:2]

    def deconvolve_frame(
        self, frame: Array, *, regularisation: float = 1.0, method: Method = "wiener"
    ) -> Floats:
        """Return the scene, with each side rounded down to a multiple of 4 pixels.

        `regularisation` multiplies the weight that the Wiener filter estimates from `frame`.
        """
        _check_positive("regularisation", regularisation)
        if method not in METHODS:
            raise ValueError(f"The method is one of {', '.join(METHODS)}, not {method!r}.")
        if method != "wiener" and regularisation != 1:
            raise ValueError(f"regularisation applies to the method 'wiener', not {method!r}.")
        scaled = _convert_to_frame(frame)
        if (shape := scaled.pixels.shape[:2]) != self._shape:
            raise FrameError(f"The frame's shape is {shape}, but the PSF's is {self._shape}.")
        planes = bin_frame(scaled, 1)
        reconstruction = self._deconvolver.reconstruct_planes(planes, method, regularisation)
        return reconstruction.render_linear() * np.float32(scaled.unit / len(planes))


class Models:
    """The door's networks. They are the built-in ones, unless a file is given."""

    def __init__(self, *, recogniser: _PathLike | None = None, unet: _PathLike | None = None):
        """`recogniser` is an ArcFace ONNX file or a manifest, and `unet` is a manifest."""
        registry = ModelRegistry(PACKAGE_MODEL_DIRECTORY)
        self._pipeline = Pipeline.from_registry(registry)
        if recogniser:
            self._pipeline.recogniser = registry.load_network("recogniser", os.fspath(recogniser))
        if unet:
            self._pipeline.restorer = registry.load_network("restorer", os.fspath(unet))

    def extract_face(self, image: Array) -> Image | None:
        """Return the nearest face of a photo or a scene, aligned at 112×112, or None.

        A scene's face is exposed and white-balanced for its skin, as at the door.
        """
        if image.dtype.kind != "f":
            face = self._pipeline.process_photo(read_photos(image)[0]).face
            return face.pixels if face else None
        scene = np.atleast_3d(_convert_to_frame(image).pixels) * np.ones(3, np.float32)
        height, width, _ = scene.shape
        # Meter the centre, because the edges of a reconstruction are dark or hold artefacts.
        highlight = np.quantile(scene[height // 4 : -height // 4, width // 4 : -width // 4], 0.99)
        preview = encode_gamma(scene / np.float32(max(highlight, 1e-9)))
        observation = self._pipeline.process_photo(preview)
        if observation.face is None or observation.landmarks is None:
            return None
        return expose_for_skin(warp_face(scene, estimate_alignment(observation.landmarks)))

    def restore_face(self, face: Image) -> Image:
        """Return an aligned lensless `face` after the UNet."""
        return self._pipeline.get_restored_pixels(Face(_validate_face(face), "lensless"))

    def compute_embedding(self, face: Image) -> Floats:
        """Return the unit-length embedding of an aligned `face`, without whitening."""
        return self._pipeline.compute_raw_embedding(Face(_validate_face(face), "photo"))

    def compare_with_photo(self, face: Image, photo: Image) -> ImageMetrics:
        """Return the PSNR and SSIM of an aligned `face`, against the same face in `photo`."""
        (photo,) = read_photos(photo)
        observation = self._pipeline.process_photo(photo)
        if observation.face is None or observation.landmarks is None:
            raise FrameError("The photo shows no face. Give the portrait that was captured.")
        return compute_image_metrics(_validate_face(face), photo, observation.landmarks)


def evaluate_embeddings(
    embeddings: Sequence[Array | None] | Array, labels: Sequence[Hashable] | Array
) -> dict[str, float | None]:
    """Return the verification metrics of `lensfr-train evaluate`, for cosine scores.

    `labels` identifies the person of each embedding. None stands for a face that was missed.
    """
    if len(embeddings) != len(labels):
        raise ValueError(f"There are {len(embeddings)} embeddings, but {len(labels)} labels.")
    id_by_label = {label: index for index, label in enumerate(dict.fromkeys(labels))}
    if not 1 < len(id_by_label) < len(labels):
        raise LensfrError("Give embeddings of at least two people, and two of at least one.")
    person_ids = np.array([id_by_label[label] for label in labels])
    dataset = pair_by_identity(range(len(labels)), person_ids)
    rows = metrics.stack_embeddings(list(embeddings))
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    return metrics.compute_metrics(rows, dataset, metrics.compute_roc(rows, dataset))


def _convert_to_frame(pixels: Array) -> Frame:
    """Validate `pixels`, and return them as a frame of floats without a black level."""
    is_integer = pixels.dtype.kind in "iu"
    return read_frame(pixels.astype(np.float32) if is_integer else pixels, PartialFormat())


def _validate_face(face: Image) -> Image:
    (face,) = read_photos(face)
    if face.shape[:2] != (FACE_SIZE, FACE_SIZE):
        raise FrameError(f"The face's shape is {face.shape}. Give the result of extract_face.")
    return face


def _check_positive(name: str, value: float) -> None:
    if not 0 < value < math.inf:
        raise ValueError(f"{name} must be a positive number, not {value}.")
