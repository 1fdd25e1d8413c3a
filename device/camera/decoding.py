"""Decodes the pixels and the format metadata of PNG, TIFF, PGM, JPEG, DNG and array files."""

import re
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from lensfr.arrays import Array
from lensfr.device.camera.array_files import ARCHIVE_SUFFIXES, read_array_file
from lensfr.device.camera.frame import BAYER_ORDERS
from lensfr.errors import FrameError, NotRawError

LINEAR_SUFFIXES = (".png", ".tif", ".tiff", ".pgm", ".npy", ".dng")
JPEG_SUFFIXES = (".jpg", ".jpeg")
FRAME_SUFFIXES = LINEAR_SUFFIXES + JPEG_SUFFIXES
JPEG_NOTE = (
    "JPEG frames are read by undoing sRGB's gamma. Compression has removed fine detail, and a "
    "camera's own tone curve stays in, so raw frames give better pictures."
)
MAX_PIXEL_COUNT = 1 << 26  # five times the largest Raspberry Pi sensor
_MAX_FILE_BYTES = 8 * MAX_PIXEL_COUNT
_JPEG_SIGNATURE = b"\xff\xd8"
_PGM_HEADER_FIELD_PATTERN = rb"(?:\s|#[^\n]*\n)+(\d+)"


@dataclass(frozen=True)
class PartialFormat:
    """The fields of a raw format that a file or a caller specifies. None means unspecified."""

    bayer: str | None = None
    bit_depth: int | None = None
    # In counts at `bit_depth`.
    black_level: float | None = None
    is_monochrome: bool = False  # the file states that its sensor has no colour filter


def is_jpeg(source: Path | Array) -> bool:
    return isinstance(source, Path) and source.suffix.lower() in JPEG_SUFFIXES


def decode_frame_file(path: Path) -> tuple[Array, PartialFormat]:
    """Return a frame file's pixels, and the format fields that the file specifies."""
    suffix = path.suffix.lower()
    if path.stat().st_size > _MAX_FILE_BYTES:
        raise FrameError(f"The file is over {_MAX_FILE_BYTES >> 20} MiB. Save one frame per file.")
    if suffix not in (suffixes := FRAME_SUFFIXES + ARCHIVE_SUFFIXES):
        raise NotRawError(f"Frames are {', '.join(suffixes)} files. Save it as one of those.")
    if suffix == ".dng":
        return _decode_dng(path)
    if suffix in (".npy", *ARCHIVE_SUFFIXES):
        return read_array_file(path), PartialFormat()
    return _decode_image(path.read_bytes())


def _decode_image(data: bytes) -> tuple[Array, PartialFormat]:
    """Decode an image file in sensor orientation, ignoring any EXIF orientation tag."""
    try:
        pixels: Array | None = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    except cv2.error:
        pixels = None
    if pixels is None:
        raise FrameError("The file is damaged, cut short or far too large. Save the frame again.")
    if pixels.ndim == 3:
        pixels = pixels[..., 2::-1]  # BGR or BGRA to RGB
    if data.startswith(_JPEG_SIGNATURE):
        return _linearise_srgb(pixels), PartialFormat(bit_depth=16, black_level=0)
    header = re.match(rb"P[25]" + 3 * _PGM_HEADER_FIELD_PATTERN, data[:1024])
    # Most writers set a PGM's maximum value to 65535 at any bit depth, so that value is ignored.
    if header and 255 < (white_level := int(header[3])) < 65535:
        return pixels, PartialFormat(bit_depth=white_level.bit_length())
    return pixels, PartialFormat()


def _linearise_srgb(pixels: Array) -> Array:
    """Convert 8-bit sRGB to linear counts, using 16 bits to keep the dark levels distinct."""
    encoded = np.arange(256) / 255
    linear = np.where(encoded <= 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)
    counts: Array = np.round(65535 * linear).astype(np.uint16)[pixels]
    return counts


def _decode_dng(path: Path) -> tuple[Array, PartialFormat]:
    try:
        import rawpy
    except ImportError as error:
        raise FrameError('Reading DNG needs the dng extra: pip install "lensfr[dng]"') from error
    try:
        with path.open("rb") as file, rawpy.imread(file) as dng:
            pixels = dng.raw_image_visible.copy()
            black_level = float(np.mean(dng.black_level_per_channel))
            bit_depth = int(dng.white_level).bit_length()
            if dng.num_colors == 1 and pixels.ndim == 2:
                return pixels, PartialFormat(None, bit_depth, black_level, is_monochrome=True)
            # A demosaiced DNG has no pattern, and an X-Trans sensor's is 6×6.
            bayer = None
            if dng.raw_pattern is not None and dng.raw_pattern.shape == (2, 2):
                colour_indices = dng.raw_colors_visible[:2, :2].ravel()
                bayer = "".join(chr(dng.color_desc[index]) for index in colour_indices)
    except (rawpy.LibRawError, RuntimeError) as error:
        raise FrameError("This is not a readable Bayer DNG. Save the frame again.") from error
    if bayer not in BAYER_ORDERS:
        raise FrameError(
            "This DNG is not a Bayer mosaic or monochrome. Save it with `rpicam-still --raw`."
        )
    return pixels, PartialFormat(bayer, bit_depth, black_level)
