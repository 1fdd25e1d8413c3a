"""Reads ordinary photos, taken with a lens, and finds landmarks in them."""

import io
import warnings
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
import pillow_heif

from lensfr.arrays import Array, Image
from lensfr.device.faces.alignment import (
    FACE_SIZE,
    compute_scale,
    estimate_alignment,
    transform_points,
    warp_face,
)
from lensfr.device.faces.detection import Detector
from lensfr.device.imaging.tone import decode_gamma, expose_for_skin
from lensfr.errors import FrameError

# Pillow's other formats include some that it decodes by running an external program.
_PILLOW_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "PPM", "AVIF", "GIF", "HEIF")
_MAX_FILE_BYTES = 200 << 20
# The longer sides of the searched images. The second finds a small face in a large photo.
_SEARCH_SIDES_PIXELS = (256, 768)
# A face that alignment would magnify more than this is detected again at a higher resolution.
_MAX_UNREFINED_ALIGNMENT_SCALE = 1.6

pillow_heif.register_heif_opener()


def decode_photo(data: bytes, name: str) -> Image:
    """Return the RGB image in `data` as a viewer shows it: upright, and opaque on white.

    The format is detected from the content. Errors quote `name`.
    """
    try:
        # Pillow warns of malformed metadata, and of images above half its pixel limit.
        with warnings.catch_warnings(action="ignore"):
            image = PIL.Image.open(io.BytesIO(data), formats=_PILLOW_FORMATS)
            PIL.ImageOps.exif_transpose(image, in_place=True)
            return np.array(_flatten_image(image))
    except MemoryError:
        raise
    except PIL.Image.DecompressionBombError as error:
        raise FrameError(f"{name} has too many pixels. Save it at a lower resolution.") from error
    except Exception as error:
        # Each decoder raises its own exception types for a corrupt file.
        raise FrameError(f"{name} is not a readable picture. Save it as JPEG or PNG.") from error


def _flatten_image(image: PIL.Image.Image) -> PIL.Image.Image:
    """Return `image` as 8-bit RGB, composited over white if it has transparency."""
    if image.mode.startswith("I"):  # Pillow's own conversion clips 16-bit grey at 255
        image = PIL.Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        background = PIL.Image.new("RGBA", image.size, "white")
        image = PIL.Image.alpha_composite(background, image.convert("RGBA"))
    return image.convert("RGB")


def read_photo(path: Path) -> Image:
    if path.stat().st_size > _MAX_FILE_BYTES:
        raise FrameError(
            f"The file is over {_MAX_FILE_BYTES >> 20} MiB, so it is no photo. Move it."
        )
    return decode_photo(path.read_bytes(), "The file")


def generate_search_images(photo: Image) -> Iterator[tuple[Image, Array]]:
    """Yield downscaled copies of increasing size, each with its affine transform to `photo`."""
    for side in _SEARCH_SIDES_PIXELS:
        scale = min(1.0, side / max(photo.shape[:2]))
        size = max(1, round(photo.shape[1] * scale)), max(1, round(photo.shape[0] * scale))
        downscaled: Array = cv2.resize(photo, size, interpolation=cv2.INTER_AREA)
        to_photo = np.column_stack([np.eye(2) / scale, np.full(2, 0.5 / scale - 0.5)])
        yield downscaled, to_photo
        if scale == 1:
            break


def crop_for_aligner(photo: Image, matrix: Array, size: int) -> Image:
    """Return the crop that `matrix` defines, exposed for skin like a lensless crop."""
    return expose_for_skin(decode_gamma(warp_face(photo, matrix, size)))


def find_landmarks(detector: Detector, photo: Image) -> Array | None:
    """Return the nearest face's landmarks, or None, without using the aligner (for training)."""
    for downscaled, to_photo in generate_search_images(photo):
        if face := detector.detect_nearest_face(downscaled):
            landmarks = transform_points(face.landmarks, to_photo)
            if (
                compute_scale(to_photo) > 1.25
                and compute_scale(estimate_alignment(face.landmarks))
                > _MAX_UNREFINED_ALIGNMENT_SCALE
            ):
                return _refine_landmarks(detector, photo, landmarks)
            return landmarks
    return None


def _refine_landmarks(detector: Detector, photo: Image, landmarks: Array) -> Array:
    """Return the landmarks detected again in an aligned crop with a margin around the face."""
    matrix = estimate_alignment(landmarks)
    matrix[:, 2] += FACE_SIZE / 2
    face = detector.detect_nearest_face(warp_face(photo, matrix, 2 * FACE_SIZE))
    return (
        transform_points(face.landmarks, cv2.invertAffineTransform(matrix)) if face else landmarks
    )
