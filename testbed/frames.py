"""Raw frames of the two sample portraits, from the reference camera."""

import cv2
import numpy as np

from lensfr.device.camera.illumination import LEFT, OFF, RIGHT
from lensfr.device.faces.detection import Detector
from lensfr.device.faces.photo import find_landmarks
from lensfr.device.inference.registry import PACKAGE_MODEL_DIRECTORY, ModelRegistry
from lensfr.device.simulation.media import load_sample_impostor, load_sample_member
from lensfr.device.simulation.optics.scene import Scene
from lensfr.device.simulation.presentations import Head

_AVERAGED_FRAME_COUNT = 4
MEMBER_PHOTO = np.ascontiguousarray(load_sample_member()[1][:260, 95:355])
IMPOSTOR_PHOTO = cv2.resize(load_sample_impostor()[:500], (230, 225), interpolation=cv2.INTER_AREA)
BACKGROUND = np.full((8, 8, 3), 140, np.uint8)
DETECTOR = Detector(ModelRegistry(PACKAGE_MODEL_DIRECTORY).load_network("detector"))
MEMBER_LANDMARKS = find_landmarks(DETECTOR, MEMBER_PHOTO)


class FrameFiles:
    """Renders a fixed set of raw frames into `directory`. Each attribute is a path, or a list."""

    def __init__(self, camera, directory):
        rng = np.random.default_rng(1)

        def save_frame(name, pixels):
            np.save(directory / f"{name}.npy", pixels)
            return directory / f"{name}.npy"

        def capture_photo(name, photo, **scene_options):
            return save_frame(
                name, camera.capture_frame(Scene(photo, BACKGROUND, **scene_options), rng).pixels
            )

        point_frames = [frame.pixels for frame in camera.capture_point_source(rng)]
        self.point_source = save_frame(
            "point", np.mean(point_frames, axis=0).round().astype(np.uint16)
        )
        self.member = capture_photo("member", MEMBER_PHOTO)
        self.member_again = capture_photo("again", MEMBER_PHOTO, offset=(25, -15), photo_pitch=1.35)
        self.member_in_the_dark = capture_photo("dark", MEMBER_PHOTO, lux=8, background_lux=3)
        self.poses = [
            capture_photo(f"at-{distance_mm}", MEMBER_PHOTO, distance=distance_mm, lux=1200)
            for distance_mm in (300, 345, 400, 460, 530)
        ]
        self.stranger = capture_photo("stranger", IMPOSTOR_PHOTO)
        self.nobody = capture_photo("nobody", BACKGROUND[:1, :1])
        for name, photo in (("member", MEMBER_PHOTO), ("stranger", IMPOSTOR_PHOTO)):
            for side, duty_cycles in (("left", LEFT), ("right", RIGHT)):
                scene = Head(find_landmarks(DETECTOR, photo)).illuminate_scene(
                    Scene(photo, BACKGROUND), duty_cycles
                )
                path = save_frame(f"{name}-{side}", camera.capture_frame(scene, rng).pixels)
                setattr(self, f"{name}_{side}", path)


def render_illuminated_frames(camera, presentation, scene, directory, pins=(12, 13)):
    """Return the fake camera's state for `presentation` under the illuminators on `pins`.

    The frames saved in `directory` are averages, to which the fake camera adds new noise.
    """
    rng = np.random.default_rng(2)
    paths = []
    for name, duty_cycles in (("left", LEFT), ("right", RIGHT), ("unlit", OFF)):
        frames = [
            camera.capture_frame(presentation.illuminate_scene(scene, duty_cycles), rng)
            for _ in range(_AVERAGED_FRAME_COUNT)
        ]
        if duty_cycles == LEFT:
            exposure = frames[0].exposure.seconds
        signal = np.mean([frame.pixels for frame in frames], axis=0, dtype=np.float32) - 256
        paths.append(directory / f"{name}-{len(list(directory.iterdir()))}.npy")
        np.save(paths[-1], signal * np.float32(exposure / frames[0].exposure.seconds) + 256)
    return {"lit": dict(zip(pins, paths[:2], strict=True)), "unlit": paths[2], "noisy": True}


def compute_correlation(first, second):
    """Return the Pearson correlation of two images."""
    return np.corrcoef(np.ravel(first), np.ravel(second))[0, 1]


def read_png(path):
    return cv2.imread(str(path))[..., ::-1]
