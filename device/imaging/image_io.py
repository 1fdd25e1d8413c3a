"""Encodes RGB images as PNG and JPEG."""

from pathlib import Path

import cv2

from lensfr.arrays import Array, Image
from lensfr.device.storage.files import write_atomically


def encode_png(image: Image) -> bytes:
    return cv2.imencode(".png", image[..., ::-1])[1].tobytes()


def encode_jpeg(image: Image, max_side: int) -> bytes:
    """Return a colour or grey `image` as JPEG, downscaled to at most `max_side` pixels a side."""
    scale = min(1, max_side / max(image.shape[:2]))
    size = [max(1, round(side * scale)) for side in image.shape[1::-1]]
    resized: Array = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    bgr = resized[..., ::-1] if resized.ndim == 3 else resized
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 88])[1].tobytes()


def save_png(path: Path, image: Image) -> None:
    with write_atomically(path, in_home=False) as file:
        file.write(encode_png(image))
