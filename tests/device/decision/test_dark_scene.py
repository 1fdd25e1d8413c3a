"""Sensor noise in an empty, dark scene starts no visit."""

import numpy as np

from lensfr.device.clock import PlaybackClock
from lensfr.device.decision.pipeline import open_pipeline
from lensfr.device.imaging.calibration import Calibration
from lensfr.device.simulation.optics.scene import Scene
from lensfr.device.storage.config import Config
from lensfr.device.storage.home import Home
from testbed.frames import BACKGROUND, MEMBER_PHOTO


def test_processor_face_detected_in_noise_starts_no_visit_but_dim_face_does(calibrated_cli, camera):
    home = Home.open(calibrated_cli.home)
    calibration = Calibration.read_file(home.calibration)
    rng = np.random.default_rng(2)
    dark_scene = Scene(BACKGROUND[:1, :1], BACKGROUND, lux=0, background_lux=0)
    config = Config(liveness="off")
    with open_pipeline(home, config, calibration, None, None, PlaybackClock(True)) as door:
        for _ in range(100):
            door.processor.process_frame(camera.capture_frame(dark_scene, rng))
            assert not door.policy.in_visit
            if door.processor.latest[1].landmarks is not None:
                break
        assert door.processor.latest[1].landmarks is not None

        dim_face = Scene(MEMBER_PHOTO, BACKGROUND, lux=8, background_lux=3)
        door.processor.process_frame(camera.capture_frame(dim_face, rng))
        assert door.policy.in_visit
