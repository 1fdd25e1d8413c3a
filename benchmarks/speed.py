"""Times each stage against the lensed pipeline, on one core, in one run.

    python benchmarks/speed.py [--home DIR]

The unit is YuNet and MobileFaceNet on a 250 px photo, so both must be installed.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import time
from collections import defaultdict
from collections.abc import Callable

import click
import cv2
import numpy as np

from lensfr.device.camera.binning import bin_frame
from lensfr.device.cli.common import with_home
from lensfr.device.faces.alignment import estimate_alignment, warp_face
from lensfr.device.faces.embedding import compute_embedding, restore_face
from lensfr.device.imaging.deconvolution import Deconvolver
from lensfr.device.imaging.psf_measurement import measure_psf
from lensfr.device.inference.registry import ModelRegistry
from lensfr.device.recognition.pipeline import Pipeline
from lensfr.device.simulation.media import load_sample_member
from lensfr.device.simulation.optics.reference import build_reference_camera
from lensfr.device.simulation.optics.scene import Scene
from lensfr.device.storage.home import Home

_ROUND_COUNT = 300


@click.command()
@with_home
def main(home: Home) -> None:
    cv2.setNumThreads(1)
    store = ModelRegistry(home.models)
    rng = np.random.default_rng(0)
    camera = build_reference_camera()
    common_networks = [store.load_network(role) for role in ("aligner", "classifier", "restorer")]
    pretrained, built_in = (
        Pipeline(
            store.load_network("detector", detector_name),
            *common_networks,
            store.load_network("recogniser", recogniser_name),
        )
        for detector_name, recogniser_name in (
            ("yunet", "mobilefacenet"),
            ("small-detector", "small-recogniser"),
        )
    )
    photo = np.ascontiguousarray(load_sample_member()[1][:250, 100:350])
    deconvolver = Deconvolver(measure_psf(camera.capture_point_source(rng)).calibration)
    frame = camera.capture_frame(Scene(photo, photo), rng)
    picture = deconvolver(frame)
    face = pretrained.process_reconstruction(picture).get_face_for_enrolment()

    def embed_photo() -> object:
        landmarks = pretrained.detector.detect_nearest_face(photo).landmarks
        return compute_embedding(
            pretrained.recogniser, warp_face(photo, estimate_alignment(landmarks))
        )

    def embed_frame(pipeline: Pipeline) -> object:
        return pipeline.compute_raw_embedding(
            pipeline.process_frame(frame, deconvolver).get_face_for_enrolment()
        )

    stages: dict[str, Callable[[], object]] = {
        "Photo to embedding, pretrained": embed_photo,
        "Binning": lambda: bin_frame(frame, deconvolver.calibration.binning),
        "Binning and Wiener filter": lambda: deconvolver(frame),
        "Finding and aligning the face": lambda: built_in.detect_face(picture),
        "UNet": lambda: restore_face(pretrained.restorer, face.pixels),
        "MobileFaceNet": lambda: compute_embedding(pretrained.recogniser, face.pixels),
        "Built-in recogniser": lambda: compute_embedding(built_in.recogniser, face.pixels),
        "Raw frame to embedding, pretrained": lambda: embed_frame(pretrained),
        "Raw frame to embedding, built-in": lambda: embed_frame(built_in),
    }
    # The stages are interleaved, so that background load affects them equally.
    seconds = defaultdict(list)
    for _ in range(_ROUND_COUNT):
        for name, stage in stages.items():
            started = time.perf_counter()
            stage()
            seconds[name].append(time.perf_counter() - started)
    baseline_seconds = np.median(next(iter(seconds.values())))
    for name, times in seconds.items():
        median_seconds = np.median(times)
        ratio = median_seconds / baseline_seconds
        click.echo(f"{name:40}{ratio:5.2f}  ({1000 * median_seconds:.2f} ms)")


if __name__ == "__main__":
    main()
