"""The images shown to the simulated camera: photos, a video, a webcam, or the samples."""

import re
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from lensfr.arrays import Image
from lensfr.device.faces.photo import read_photo
from lensfr.device.storage.directories import PHOTO_SUFFIXES
from lensfr.errors import FrameError

FRAME_SECONDS = 0.2  # simulating a frame takes about half of this


def is_photo(source: Path) -> bool:
    return source.suffix.lower() in PHOTO_SUFFIXES


def read_video_images(source: Path) -> Iterator[Image]:
    """Yield an image for each FRAME_SECONDS of a video file, or of "webcam" or "webcam:N"."""
    webcam = re.fullmatch("webcam(?::([0-9]{1,2}))?", str(source))
    if not webcam:
        source.stat()  # OpenCV would take a missing file's name for a URL
    capture = (
        cv2.VideoCapture(int(webcam[1] or 0)) if webcam else cv2.VideoCapture(source.resolve())
    )
    try:
        if not capture.grab():
            raise FrameError(
                "The webcam cannot be opened. Connect it, and let your terminal use it."
                if webcam
                else "This is not a readable photo or video. Use JPEG, PNG or MP4."
            )
        capture.set(cv2.CAP_PROP_BUFFERSIZE, 1)
        frame_rate = capture.get(cv2.CAP_PROP_FPS) or 25
        frame_index = 0
        next_image_time = 0.0
        start_time = time.monotonic()
        while True:
            now = time.monotonic() - start_time if webcam else frame_index / frame_rate
            if now >= next_image_time - 1e-6 and (image := capture.retrieve()[1]) is not None:
                next_image_time = max(next_image_time, now - FRAME_SECONDS) + FRAME_SECONDS
                yield np.ascontiguousarray(image[..., ::-1])
            frame_index += 1
            if not capture.grab():
                return
    finally:
        capture.release()


def load_sample_member() -> tuple[str, Image]:
    """Return the name and the public-domain NASA portrait of the sample member."""
    return "Eileen Collins", read_photo(Path(__file__).with_name("samples") / "member.webp")


def load_sample_impostor() -> Image:
    """Return the public-domain US Navy portrait of Grace Hopper, which matplotlib ships."""
    import matplotlib

    return read_photo(Path(matplotlib.get_data_path(), "sample_data", "grace_hopper.jpg"))
