"""Compares both deconvolutions with LenslessPiCam's ADMM, which runs in an environment of its own.

python -m venv peer && peer/bin/pip install lensless==1.0.8
python -m benchmarks.peer peer/bin/python $LENSFR_DATA/data/london
python -m benchmarks.peer peer/bin/python $LENSFR_DATA/data/real

Faces of London's upper half are reported, behind the random mask, after the peer has been tuned on
the lower half. The real captures hold one usable frame behind the full radial mask, so there the
peer is tuned on the same frame that is reported, which favours it.
"""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import click
import cv2
import numpy as np

from benchmarks.rig import list_split_subjects
from lensfr.arrays import Array, Floats, Image
from lensfr.device.camera.binning import bin_frame
from lensfr.device.camera.files import PartialFormat, read_calibrated_frame, read_frame
from lensfr.device.camera.frame import Frame
from lensfr.device.cli.common import with_home
from lensfr.device.faces.alignment import FACE_SIZE, estimate_alignment, transform_points
from lensfr.device.faces.embedding import compute_embedding
from lensfr.device.faces.face import Face
from lensfr.device.faces.photo import read_photo
from lensfr.device.imaging.calibration import Calibration
from lensfr.device.imaging.deconvolution import Deconvolver
from lensfr.device.imaging.fourier import compute_frequencies
from lensfr.device.imaging.psf import compute_otf, compute_source_colour
from lensfr.device.imaging.psf_measurement import measure_psf
from lensfr.device.imaging.tone import expose_for_skin
from lensfr.device.inference.registry import ModelRegistry
from lensfr.device.recognition.pipeline import Pipeline
from lensfr.device.simulation.optics.reference import build_named_camera, sample_reference_scene
from lensfr.device.storage.home import Home

_TUNING_FACE_COUNT = 3
_REPORTED_FACE_COUNT = 16
# Initial settings, taken from a wider search, and the iteration count used while tuning.
_LONDON_START = {"tau": 5e-6, "mu2": 10, "mu1": 0.03, "mu3": 0.01}, 30
_RADIAL_START = {"tau": 1.3e-6, "mu2": 0.14, "mu1": 0.0018, "mu3": 1.5e-5}, 100
_STEP_FACTOR = 3  # the factor by which each setting is varied
_MIN_IMPROVEMENT = 0.001
_ITERATION_COUNTS = 5, 10, 20, 30, 50, 100
_PEER_PROGRAM = """
import json, sys, time, numpy, lensless
inputs, results = numpy.load(sys.argv[1]), []
solver = lensless.ADMM(inputs["psf"][None], **json.loads(sys.argv[2]))
for frame in inputs["frames"]:
    solver.set_data(frame[None])
    solver.reset()
    seconds = 0
    for count in numpy.diff(inputs["iterations"], prepend=0):
        started = time.process_time()
        picture = solver.apply(n_iter=count, disp_iter=None, plot=False, reset=False)[0].copy()
        seconds += time.process_time() - started
        results.append((picture, seconds))
numpy.savez(sys.argv[1], pictures=[r[0] for r in results], seconds=[r[1] for r in results])
"""


@dataclass(frozen=True)
class Case:
    frame: Frame
    alignment: Array  # shared by all methods, to exclude detector variance
    reference: Floats


class Comparison:
    """Scores deconvolution methods as (similarity, similarity after the UNet, CPU seconds)."""

    def __init__(self, python: str, pipeline: Pipeline, calibration: Calibration) -> None:
        self._python = python
        self._pipeline = pipeline
        self._calibration = calibration
        self._deconvolver = Deconvolver(calibration)

    def score_method(self, cases: list[Case], method: str) -> Array:
        self._deconvolver(cases[0].frame, method)  # warm-up; no method's initialisation is timed
        scores = []
        for case in cases:
            started = time.process_time()
            picture = self._deconvolver(case.frame, method)
            seconds = time.process_time() - started
            scores.append(
                self._score_face(picture.render_face(case.alignment, FACE_SIZE), case, seconds)
            )
        return np.array(scores)

    def score_peer(self, cases: list[Case], settings: dict, iterations: tuple[int, ...]) -> Array:
        """Return the peer's scores, with shape (cases, iteration counts, 3)."""
        raw = self._calibration.format
        binning = self._calibration.binning
        white = compute_source_colour(self._calibration.psf, raw)
        frames = [bin_frame(case.frame, binning).transpose(1, 2, 0) / white for case in cases]
        with tempfile.TemporaryDirectory() as temporary_directory:
            file = Path(temporary_directory, "exchange.npz")
            psf = _normalise_l2(self._compute_psf(frames[0].shape))
            np.savez(file, psf=psf, frames=list(map(_normalise_l2, frames)), iterations=iterations)
            command = [self._python, "-c", _PEER_PROGRAM, file, json.dumps(settings)]
            subprocess.run(command, check=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
            with np.load(file) as result:
                runs = zip(result["pictures"], result["seconds"], strict=True)
        scores = [
            self._score_face(self._extract_face(picture, case), case, seconds)
            for case in cases
            for _, (picture, seconds) in zip(iterations, runs, strict=False)
        ]
        return np.reshape(scores, (len(cases), len(iterations), -1))

    def search_peer_settings(
        self, cases: list[Case], initial_settings: dict, iterations: int
    ) -> tuple[dict, int]:
        """Return the peer's settings and iteration count that maximise similarity on `cases`."""

        @cache
        def compute_objective(steps: tuple[int, ...]) -> float:
            similarity = self.score_peer(
                cases, _scale_settings(initial_settings, steps), (iterations,)
            )[..., :2].mean()
            click.echo(
                f"{_format_settings(_scale_settings(initial_settings, steps))}: {similarity:.3f}",
                err=True,
            )
            return similarity

        # Coordinate ascent, until no step in any setting improves the objective.
        steps = (0,) * len(initial_settings)
        previous_steps = None
        moves = np.eye(len(initial_settings), dtype=int)
        while steps != previous_steps:
            previous_steps = steps
            for move in (sign * move for move in moves for sign in (1, -1)):
                while (
                    compute_objective(tuple(steps + move))
                    > compute_objective(steps) + _MIN_IMPROVEMENT
                ):
                    steps = tuple(steps + move)
        best = _scale_settings(initial_settings, steps)
        by_iterations = self.score_peer(cases, best, _ITERATION_COUNTS)[..., :2].mean(axis=(0, 2))
        return best, _ITERATION_COUNTS[by_iterations.argmax()]

    def _compute_psf(self, shape: tuple[int, ...]) -> Array:
        """Return the calibrated PSF, without stray light or aliasing, in sensor coordinates."""
        calibration = self._calibration
        fy, fx = compute_frequencies(shape[:2], self._calibration.binning)
        spectra = compute_otf(
            calibration.psf, calibration.format, calibration.centre, calibration.binning, fy, fx
        )
        psf = np.roll(np.fft.irfft2(spectra, shape[:2]), self._centre, (1, 2))
        return np.broadcast_to(psf.transpose(1, 2, 0), shape)

    @property
    def _centre(self) -> Array:
        return np.array(self._calibration.centre[::-1], int) // self._calibration.binning

    def _extract_face(self, picture: Array, case: Case) -> Image:
        """Return the face in the peer's `picture`, aligned and tone-mapped as lensfr's own is.

        The peer assumes that the PSF is centred in the frame, so `picture` is shifted first.
        """
        template = replace(self._deconvolver(case.frame), chrominance=None, tint=np.ones(3))
        picture = np.roll(picture, self._centre - np.add(picture.shape[:2], 1) // 2, (0, 1))
        planes = (replace(template, luminance=plane) for plane in cv2.split(picture))
        intensity = [plane.warp_linear_rgb(case.alignment, FACE_SIZE)[..., 0] for plane in planes]
        return expose_for_skin(np.dstack(intensity) / np.mean(intensity))

    def _score_face(self, face: Image, case: Case, seconds: float) -> list[float]:
        faces = face, self._pipeline.get_restored_pixels(Face(face, "lensless"))
        return [
            *(
                compute_embedding(self._pipeline.recogniser, image) @ case.reference
                for image in faces
            ),
            seconds,
        ]


@click.command()
@click.argument("python", type=click.Path(exists=True, dir_okay=False))
@click.argument("directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
@with_home
def main(home: Home, python: str, directory: Path) -> None:
    cv2.setNumThreads(1)
    pipeline = Pipeline.from_registry(ModelRegistry(home.models))
    is_real = (directory / "radial-full").is_dir()
    load_cases, start = (
        (_load_radial_cases, _RADIAL_START) if is_real else (_load_london_cases, _LONDON_START)
    )
    calibration, tuning, reported = load_cases(pipeline, directory)
    comparison = Comparison(python, pipeline, calibration)
    settings, iterations = comparison.search_peer_settings(tuning, *start)
    rows = {
        "Wiener": comparison.score_method(reported, "wiener"),
        "Iterative": comparison.score_method(reported, "iterative"),
        f"Peer, {iterations} iterations": comparison.score_peer(reported, settings, (iterations,))[
            :, 0
        ],
    }
    click.echo(f"{len(reported)} faces. The peer's best settings: {_format_settings(settings)}.")
    baseline = rows["Iterative"]
    for label, scores in rows.items():
        plain, restored, seconds = scores.mean(axis=0)
        click.echo(
            f"{label:21} likeness {plain:.3f}, with the UNet {restored:.3f}; "
            f"{seconds / baseline[:, 2].mean():.3f} of the iterative method's time "
            f"({seconds:.3f} s); "
            f"behind it on {np.count_nonzero(scores[:, 0] < baseline[:, 0])} faces"
        )


def _load_london_cases(
    pipeline: Pipeline, directory: Path
) -> tuple[Calibration, list[Case], list[Case]]:
    rng = np.random.default_rng(0)
    camera = build_named_camera("random")
    calibration = measure_psf(camera.capture_point_source(rng)).calibration
    middle = (np.array([calibration.format.width, calibration.format.height]) - 1) / 2
    shift = (calibration.centre - middle) / calibration.binning

    def generate_cases(people: list[Path]) -> Iterator[Case]:
        for person in people:
            photo = read_photo(person / "neutral_front.jpg")
            reference = pipeline.process_photo(photo)
            scene = sample_reference_scene(photo, 1, photo[::-1], rng)
            landmarks = (
                transform_points(
                    reference.landmarks, camera.compute_photo_transform(scene, calibration.binning)
                )
                + shift
            )
            yield Case(
                camera.capture_frame(scene, rng),
                estimate_alignment(landmarks),
                pipeline.compute_raw_embedding(reference.face),
            )

    tuning = list_split_subjects(directory, lower=True)[:_TUNING_FACE_COUNT]
    return (
        calibration,
        list(generate_cases(tuning)),
        list(generate_cases(list_split_subjects(directory)[:_REPORTED_FACE_COUNT])),
    )


def _load_radial_cases(
    pipeline: Pipeline, directory: Path
) -> tuple[Calibration, list[Case], list[Case]]:
    """Return the full-mask capture, with the same portrait behind the small mask as reference."""

    def process_capture(path: Path) -> tuple:
        calibration = measure_psf(
            [read_frame(path.parent / "point_source.tiff", PartialFormat())]
        ).calibration
        frame = read_calibrated_frame(path, calibration.format)
        return calibration, frame, pipeline.process_frame(frame, Deconvolver(calibration))

    reference = process_capture(directory / "radial-small/00006_15000us.tiff")[2]
    calibration, frame, observation = process_capture(directory / "radial-full/00006_2000us.tiff")
    cases = [
        Case(
            frame,
            estimate_alignment(observation.landmarks),
            pipeline.compute_raw_embedding(reference.face),
        )
    ]
    return calibration, cases, cases


def _scale_settings(initial_settings: dict, steps: tuple[int, ...]) -> dict:
    guesses = zip(initial_settings.items(), steps, strict=True)
    return {name: value * _STEP_FACTOR ** int(step) for (name, value), step in guesses}


def _format_settings(settings: dict) -> str:
    return ", ".join(f"{name} {value:.2g}" for name, value in settings.items())


def _normalise_l2(values: Array) -> Array:
    """Return `values` scaled to an L2 norm of 1, as the peer expects of the PSF and the frame."""
    return (values / np.linalg.norm(values)).astype(np.float32)


if __name__ == "__main__":
    main()
