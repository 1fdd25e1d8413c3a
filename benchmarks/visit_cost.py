"""Measures the CPU time of one member's visit, relative to detecting and embedding one photo.

    python -m benchmarks.visit_cost

It needs yunet, mobilefacenet and sface. The frames are simulated beforehand.
"""

import random
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import click
import cv2
import numpy as np

from benchmarks.rig import DEFAULT_EVIDENCE_BITS, BenchmarkRig, create_policy, open_empty_gallery
from lensfr.device.camera.frame import FRAME_RATE, Frame
from lensfr.device.camera.illumination import FrameIllumination
from lensfr.device.cli.common import with_home
from lensfr.device.decision.processor import FrameProcessor
from lensfr.device.enrolment.enrol import enrol_faces
from lensfr.device.faces.alignment import estimate_alignment, warp_face
from lensfr.device.faces.detection import Detector
from lensfr.device.faces.embedding import compute_embedding
from lensfr.device.inference.registry import ModelRegistry
from lensfr.device.inference.session import Network
from lensfr.device.liveness.challenge import ChallengeGenerator
from lensfr.device.recognition.pipeline import Pipeline
from lensfr.device.recognition.system import RecognitionSystem
from lensfr.device.recognition.tracker import Tracker
from lensfr.device.simulation.presentations import Head
from lensfr.device.storage.home import Home
from lensfr.train.evaluation.visits import VisitConditions, generate_visit_scenes
from testbed.frames import MEMBER_LANDMARKS, MEMBER_PHOTO

_VISIT_COUNT = 7
_VISIT_FRAME_COUNT = 20
_ROUND_COUNT = 3


@click.command()
@with_home
def main(home: Home) -> None:
    cv2.setNumThreads(1)
    rig = BenchmarkRig(home)
    load = ModelRegistry(home.models).load_network
    visits = [_simulate_frames(rig, seed) for seed in range(_VISIT_COUNT)]
    detector = Detector(load("detector", "yunet"))
    baselines = {
        name: partial(_embed_photo, detector, load("recogniser", name))
        for name in ("mobilefacenet", "sface")
    }
    for name in ("sface", "small-recogniser"):
        pipeline = Pipeline(
            *map(load, ("detector", "aligner", "classifier", "restorer")), load("recogniser", name)
        )
        with open_empty_gallery(pipeline) as gallery:
            enrol_faces(
                gallery, "Ada", [pipeline.process_photo(MEMBER_PHOTO).get_face_for_enrolment()]
            )
            ratios = [
                [
                    _measure_cpu_seconds(partial(_process_visit, rig, gallery, frames))
                    / _measure_cpu_seconds(baseline, 5)
                    for baseline in baselines.values()
                ]
                for frames in visits * _ROUND_COUNT
            ]
        photos = (
            f"{ratio:.1f} photos with YuNet and {baseline}"
            for baseline, ratio in zip(baselines, np.median(ratios, 0), strict=True)
        )
        click.echo(f"A visit with {name} costs {', or '.join(photos)}")


def _simulate_frames(rig: BenchmarkRig, seed: int) -> list[Frame]:
    generator = ChallengeGenerator(True, random.Random(seed))
    frames = []
    scenes = generate_visit_scenes(MEMBER_PHOTO, MEMBER_LANDMARKS, VisitConditions(), rig.rng)
    for frame_index in range(_VISIT_FRAME_COUNT):
        scene = Head(MEMBER_LANDMARKS).illuminate_scene(next(scenes), generator.state.duty_cycles)
        frame = rig.camera.capture_frame(scene, rig.rng)
        now = frame_index / FRAME_RATE
        frames.append(
            replace(frame, illumination=FrameIllumination.from_state(generator.state), time=now)
        )
        generator.advance_state(frame_index > 0, now)
    return frames


def _process_visit(rig: BenchmarkRig, gallery: RecognitionSystem, frames: list[Frame]) -> None:
    # As at the door, an early probe costs CPU time even if it is discarded.
    with ThreadPoolExecutor(1) as probe_executor:
        tracker = Tracker(gallery.pipeline, rig.deconvolver, map, probe_executor)
        processor = FrameProcessor(tracker, create_policy(gallery, DEFAULT_EVIDENCE_BITS))
        decisions = next(filter(None, map(processor.process_frame, frames)), [])
    # A slow visit uses all its frames without a decision.
    assert [decision.is_granted for decision in decisions] in ([], [True])


def _embed_photo(detector: Detector, recogniser: Network) -> None:
    photo = np.ascontiguousarray(MEMBER_PHOTO[:250, :250])
    compute_embedding(
        recogniser,
        warp_face(photo, estimate_alignment(detector.detect_nearest_face(photo).landmarks)),
    )


def _measure_cpu_seconds(function: Callable[[], None], repeat_count: int = 1) -> float:
    started = time.process_time()
    for _ in range(repeat_count):
        function()
    return (time.process_time() - started) / repeat_count


if __name__ == "__main__":
    main()
