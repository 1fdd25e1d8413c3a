"""Passes real frames, or photos through a simulated camera, to the device's pipeline."""

import itertools
import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np

from lensfr.arrays import Array, Floats, Image
from lensfr.device.camera.frame import Frame
from lensfr.device.faces.alignment import (
    FACE_SIZE,
    REFERENCE_LANDMARKS,
    estimate_alignment,
    transform_points,
    warp_face,
)
from lensfr.device.faces.depth_prior import ALIGNED_CROP_WIDTH_MM
from lensfr.device.faces.detection import Detector
from lensfr.device.faces.embedding import restore_face
from lensfr.device.faces.face import Face
from lensfr.device.faces.photo import decode_photo, find_landmarks
from lensfr.device.imaging.deconvolution import Deconvolver
from lensfr.device.imaging.methods import Method
from lensfr.device.imaging.reconstruction import Reconstruction
from lensfr.device.inference.registry import ModelRegistry
from lensfr.device.recognition.observation import FaceObservation
from lensfr.device.recognition.pipeline import Pipeline
from lensfr.device.recognition.tracker import Tracker
from lensfr.device.simulation.light_field import render_sub_aperture_view
from lensfr.device.simulation.optics.reference import sample_reference_scene
from lensfr.device.simulation.optics.scene import Scene, compute_life_size_pitch
from lensfr.device.storage.directories import PHOTO_SUFFIXES
from lensfr.errors import LensfrError
from lensfr.train.data.cameras import Rig
from lensfr.train.data.paper import SENSOR_SIZE, PaperCamera, is_paper_camera, stretch_contrast
from lensfr.train.evaluation import metrics
from lensfr.train.evaluation.cameras import CameraSpec, load_rig, reconstruct_scene
from lensfr.train.evaluation.captures import read_capture
from lensfr.train.evaluation.datasets import PhotoSource
from lensfr.train.evaluation.image_metrics import ImageMetrics, compute_image_metrics
from lensfr.train.evaluation.packed_sets import PackedPhoto
from lensfr.train.evaluation.visits import (
    VisitConditions,
    capture_fused_face,
    find_subject_landmarks,
    generate_visit_scenes,
)

LOWEST_USABLE_LUX = 0.0  # requests the lowest illuminance that passes the quality check

_LUX_SEARCH_RANGE = (10.0, 500.0)
_LUX_BISECTION_COUNT = 4
_VISIT_FRAME_COUNT = 6
_PORTRAIT_CHECK_SAMPLE_SIZE = 12
_MIN_PORTRAIT_FRACTION = 0.25
_MIN_CAPTURES_PER_WORKER = 100  # fewer would not repay a process's start-up time

Observer = Callable[[Pipeline], FaceObservation]  # runs a pipeline on one fixed capture


@dataclass(frozen=True)
class CaptureSpec:
    source: PhotoSource  # a photo, or a real camera's frame
    lux: float  # the illuminance on the face, or `LOWEST_USABLE_LUX`
    view_index: int | None = None  # in a light field that is rendered from the photo
    visit: VisitConditions | None = None  # requests several fused frames instead of one
    reference: PhotoSource | None = None  # a photo of the same scene, for PSNR and SSIM


@dataclass(frozen=True)
class CaptureSettings:
    camera: CameraSpec
    photo_width_mm: float
    seed: int
    method: Method
    feature_names: tuple[str, ...] = ()  # hand-crafted features to compute beside the embedding
    calibration_path: Path | None = None  # a real camera's calibration, which replaces `camera`


@dataclass(frozen=True)
class ModelSelection:
    """Every combination of these models is run on the same frames. None is the model in use."""

    directory: Path
    detectors: tuple[str | None, ...]
    restorers: tuple[str | None, ...]  # "none" skips the UNet
    recognisers: tuple[str | None, ...]


@dataclass(frozen=True)
class CaptureResult:
    embedding: Floats | None  # None if no face was detected
    passes_quality_check: bool
    features: dict[str, Array]
    image_metrics: ImageMetrics | None = None


@cache
def load_pipelines(models: ModelSelection) -> list[Pipeline]:
    store = ModelRegistry(models.directory)
    combinations = itertools.product(
        [store.load_network("detector", name) for name in models.detectors],
        [store.load_network("aligner")],
        [store.load_network("classifier")],
        [
            None if name == "none" else store.load_network("restorer", name)
            for name in models.restorers
        ],
        [store.load_network("recogniser", name) for name in models.recognisers],
    )
    return list(itertools.starmap(Pipeline, combinations))


def validate_portraits(paths: Sequence[Path], pipeline: Pipeline) -> None:
    """Raise an error if `paths` look like raw frames, which as photos would silently score 0%."""
    hint = "For a lensless camera's raw frames, add --calibration FILE."
    for path in paths:
        if path.suffix.lower() not in PHOTO_SUFFIXES:
            raise LensfrError(f"{path} is not a photo. {hint}")
    sample = paths[:: max(1, len(paths) // _PORTRAIT_CHECK_SAMPLE_SIZE)]
    face_count = sum(pipeline.process_photo(_read_photo(path)).face is not None for path in sample)
    if face_count < _MIN_PORTRAIT_FRACTION * len(sample):
        raise LensfrError(
            f"Of {len(sample)} sampled images, {face_count} show a face, so these are not "
            f"portraits. {hint}"
        )


def estimate_photo_width(sources: Sequence[PhotoSource], detector: Detector) -> float:
    """Return the photo width in mm at which the dataset's median face is life size."""
    if isinstance(sources[0], PackedPhoto):
        return ALIGNED_CROP_WIDTH_MM
    widths = []
    for source in sources[:: max(1, len(sources) // 100)]:
        photo = _read_photo(source)
        if (landmarks := find_landmarks(detector, photo)) is not None:
            widths.append(compute_life_size_pitch(landmarks) * photo.shape[1])
    # Rounding to 25 mm makes the result independent of the detector.
    return 25.0 * round(float(np.median(widths or [375])) / 25)


def process_captures(
    specs: Sequence[CaptureSpec],
    settings: CaptureSettings,
    models: ModelSelection,
    max_worker_count: int,
) -> Iterator[list[CaptureResult]]:
    """Yield, for each of `specs` in order, the result of each pipeline."""
    shuffled_indices = np.random.default_rng(settings.seed).permutation(len(specs)).tolist()
    backgrounds = [specs[index].source for index in shuffled_indices]
    arguments = range(len(specs)), specs, backgrounds
    process_capture = partial(_process_capture, settings, models)
    worker_count = min(max_worker_count, len(specs) // _MIN_CAPTURES_PER_WORKER)
    if worker_count <= 1:
        yield from map(process_capture, *arguments)
        return
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(worker_count, context, cv2.setNumThreads, (1,)) as pool:
        yield from pool.map(process_capture, *arguments, chunksize=10)


def stack_embeddings(results: Sequence[CaptureResult]) -> Array:
    """Return a row for each result, of NaNs where no face was detected."""
    return metrics.stack_embeddings([result.embedding for result in results])


def _process_capture(
    settings: CaptureSettings,
    models: ModelSelection,
    index: int,
    spec: CaptureSpec,
    background: PhotoSource,
) -> list[CaptureResult]:
    pipelines = load_pipelines(models)
    if settings.calibration_path:
        assert isinstance(spec.source, Path)
        frame, deconvolver = read_capture(spec.source, settings.calibration_path)
        observe = _make_frame_observer(frame, deconvolver, settings.method)
    else:
        rng = np.random.default_rng([settings.seed, index, 1])
        detector = pipelines[0].detector
        observe = _make_simulated_observer(settings, spec, background, detector, rng)
    reference_photo = _read_photo(spec.reference) if spec.reference else None
    reference = FaceObservation(None)
    if reference_photo is not None:
        is_aligned = isinstance(spec.reference, PackedPhoto)
        reference = _observe_photo(reference_photo, is_aligned, pipelines[0])

    observations: dict[object, FaceObservation] = {}
    results = []
    for pipeline in pipelines:
        # Except under conjugate decoding, the UNet runs after detection, so pipelines that share
        # a detector share an observation.
        key = pipeline if settings.method == "conjugate" else pipeline.detector.network
        if key not in observations:
            observations[key] = observe(pipeline)
        face = observations[key].face
        if not face:
            results.append(CaptureResult(None, False, {}))
            continue
        features = {
            name: _extract_feature(name, pipeline.get_restored_pixels(face))
            for name in settings.feature_names
        }
        image_metrics = None
        if reference_photo is not None and reference.face and reference.landmarks is not None:
            restored = pipeline.get_restored_pixels(face)
            image_metrics = compute_image_metrics(restored, reference_photo, reference.landmarks)
        is_usable = not observations[key].quality_problem
        results.append(
            CaptureResult(pipeline.compute_raw_embedding(face), is_usable, features, image_metrics)
        )
    return results


def _extract_feature(name: str, face: Image) -> Array:
    from lensfr.train.evaluation.features import EXTRACTORS  # needs the features extra

    return EXTRACTORS[name](face)


def _make_simulated_observer(
    settings: CaptureSettings,
    spec: CaptureSpec,
    background: PhotoSource,
    detector: Detector,
    rng: np.random.Generator,
) -> Observer:
    photo = _read_photo(spec.source)
    is_aligned = isinstance(spec.source, PackedPhoto)
    if spec.view_index is not None and (landmarks := find_landmarks(detector, photo)) is not None:
        photo = render_sub_aperture_view(photo, landmarks, spec.view_index)
    if spec.visit:
        return partial(_observe_visit, settings, photo, spec.visit, rng)
    if settings.camera.name == "lens":
        return partial(_observe_photo, photo, is_aligned)
    if is_paper_camera(settings.camera.name):
        paper_camera = _get_paper_camera(settings.camera.name)
        reconstruction = paper_camera.reconstruct_photo(photo, settings.method)
        aligned_landmarks = (REFERENCE_LANDMARKS + 0.5) * SENSOR_SIZE / FACE_SIZE - 0.5
    else:
        rig = load_rig(settings.camera, settings.seed)
        pitch = settings.photo_width_mm / photo.shape[1]
        scene = sample_reference_scene(photo, pitch, _read_photo(background), rng, spec.lux)
        if spec.lux == LOWEST_USABLE_LUX:
            return partial(_observe_at_lowest_lux, rig, scene, rng)
        reconstruction = reconstruct_scene(rig, scene, settings.method, rng)
        to_reconstruction = rig.compute_photo_transform(scene)
        aligned_landmarks = transform_points(REFERENCE_LANDMARKS, to_reconstruction)
    known_landmarks = aligned_landmarks if is_aligned else None
    if settings.method == "conjugate":
        return partial(_observe_conjugate_decoding, reconstruction, known_landmarks)
    if is_aligned:
        return lambda pipeline: pipeline.process_known_face(reconstruction, aligned_landmarks)
    return lambda pipeline: pipeline.process_reconstruction(reconstruction)


def _make_frame_observer(frame: Frame, deconvolver: Deconvolver, method: Method) -> Observer:
    if method == "conjugate":
        return partial(_observe_conjugate_decoding, deconvolver(frame, method), None)
    return partial(Pipeline.process_frame, frame=frame, deconvolver=deconvolver, method=method)


def _observe_photo(photo: Image, is_aligned: bool, pipeline: Pipeline) -> FaceObservation:
    if not is_aligned:
        return pipeline.process_photo(photo)
    face = Face(photo, "photo")
    problem = pipeline.check_photo_quality(face, REFERENCE_LANDMARKS)
    return FaceObservation(face, problem, REFERENCE_LANDMARKS)


def _observe_visit(
    settings: CaptureSettings,
    photo: Image,
    conditions: VisitConditions,
    rng: np.random.Generator,
    pipeline: Pipeline,
) -> FaceObservation:
    if (landmarks := find_subject_landmarks(pipeline, photo)) is None:
        return FaceObservation(None)
    rig = load_rig(settings.camera, settings.seed)
    scenes = generate_visit_scenes(photo, landmarks, conditions, rng)
    tracker = Tracker(pipeline, rig.deconvolver)
    return capture_fused_face(rig.camera, tracker, scenes, _VISIT_FRAME_COUNT, rng)


def _observe_conjugate_decoding(
    reconstruction: Reconstruction, known_landmarks: Array | None, pipeline: Pipeline
) -> FaceObservation:
    """Follow the paper: restore the whole image, and then align the face by the detector alone."""
    decoded = stretch_contrast(reconstruction)
    photo = restore_face(pipeline.restorer, decoded) if pipeline.restorer else decoded
    if known_landmarks is None:
        landmarks = find_landmarks(pipeline.detector, photo)
    else:
        crop_origin = (np.array(reconstruction.luminance.shape[::-1]) - SENSOR_SIZE) // 2
        landmarks = known_landmarks - crop_origin
    if landmarks is None:
        return FaceObservation(None)
    face = Face(warp_face(photo, estimate_alignment(landmarks)), "photo")
    return FaceObservation(face, pipeline.check_photo_quality(face, landmarks), landmarks)


def _observe_at_lowest_lux(
    rig: Rig, scene: Scene, rng: np.random.Generator, pipeline: Pipeline
) -> FaceObservation:
    """Bisect the illuminance, and return the dimmest observation that passes the quality check."""
    failing_lux, passing_lux = _LUX_SEARCH_RANGE
    dimmest = FaceObservation(None)
    for _ in range(_LUX_BISECTION_COUNT):
        lux = (failing_lux * passing_lux) ** 0.5
        dimmed_scene = replace(scene, lux=lux, background_lux=0.4 * lux)
        planes = rig.camera.capture_binned(dimmed_scene, rig.deconvolver.calibration.binning, rng)
        observation = pipeline.process_reconstruction(rig.deconvolver.reconstruct_planes(planes))
        if observation.face and not observation.quality_problem:
            passing_lux = lux
            dimmest = observation
        else:
            failing_lux = lux
    return dimmest


_get_paper_camera = cache(PaperCamera)


def _read_photo(source: PhotoSource) -> Image:
    if isinstance(source, Path):
        return decode_photo(source.read_bytes(), str(source))
    photo = decode_photo(source.data, source.name)
    height, width = photo.shape[:2]
    if (width, height) != (FACE_SIZE, FACE_SIZE):
        raise LensfrError(
            f"{source.name} is {width}×{height}. A .bin set must hold faces that are aligned to "
            f"the ArcFace template at {FACE_SIZE}×{FACE_SIZE}."
        )
    return photo
