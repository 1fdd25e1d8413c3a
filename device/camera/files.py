"""Reads raw frames from files and arrays.

The raw format is taken from the file's metadata, then from the caller, then from the integer type.
Pixel values are used to validate the format, but never to infer it.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from lensfr.arrays import Array
from lensfr.device.camera import floats, padding
from lensfr.device.camera.array_files import MIN_SIDE_PIXELS
from lensfr.device.camera.decoding import MAX_PIXEL_COUNT, PartialFormat, decode_frame_file
from lensfr.device.camera.frame import Frame, RawFormat
from lensfr.errors import FrameError, NotRawError


def read_frame(
    source: Path | Array, expected: PartialFormat, size: tuple[int, int] | None = None
) -> Frame:
    """Read a frame from a file or an array, and crop any row padding.

    `expected` supplies the format fields that the file does not specify. `size` is the sensor
    mode's (width, height), if known.
    """
    pixels, metadata = (
        decode_frame_file(source) if isinstance(source, Path) else (source, PartialFormat())
    )
    pixels = _normalise_axes(pixels)
    floats.check_pixel_values(pixels)
    padding.check_not_byte_buffer(pixels)
    width, height = size or padding.infer_unpadded_size(pixels)
    pixels = padding.crop_padding(pixels, width, height)
    if pixels.dtype == np.uint8:
        metadata = replace(metadata, bit_depth=metadata.bit_depth or 8)
    if metadata.bayer and expected.bayer and metadata.bayer != expected.bayer:
        raise FrameError(
            f"The file's Bayer order is {metadata.bayer}, not {expected.bayer}. "
            "A flip changes it, so capture with the same flips and rotation throughout."
        )
    if metadata.is_monochrome and expected.bayer:
        raise FrameError(
            f"The file is from a monochrome sensor, so it has no {expected.bayer} mosaic. "
            "Calibrate with this camera's frames, without --bayer."
        )
    bayer = metadata.bayer or expected.bayer
    if bayer and pixels.ndim == 3:
        raise NotRawError(
            f"This is a colour picture, not a raw {bayer} mosaic. Give the sensor's raw frame."
        )
    specified_bit_depth = metadata.bit_depth or expected.bit_depth
    bit_depth = specified_bit_depth or 16
    black_level = metadata.black_level
    if black_level is None:
        extra_bits = bit_depth - (expected.bit_depth or bit_depth)
        black_level = (expected.black_level or 0) * 2.0**extra_bits
    if black_level >= 1 << bit_depth - 1:
        raise FrameError(
            f"A black level of {black_level:g} is too high for {bit_depth} bits. Check both."
        )
    layout = bayer or ("colour" if pixels.ndim == 3 else "grey")
    height, width = pixels.shape[:2]
    raw_format = RawFormat(width, height, layout, bit_depth, black_level)
    is_float = pixels.dtype.kind == "f"
    is_in_count_range = is_float and floats.is_in_count_range(pixels, raw_format)
    if is_float:
        if size and black_level and is_in_count_range:
            floats.warn_about_black_level(
                source.parent if isinstance(source, Path) else None, raw_format
            )
        is_raw_counts = (
            bool(specified_bit_depth) and is_in_count_range and _is_integer_valued(pixels)
        )
    else:
        is_raw_counts = pixels.dtype.kind == "u" or pixels.min() >= 0
    if not is_raw_counts:
        return floats.scale_to_frame(pixels, raw_format, has_black_level=is_in_count_range)
    if (peak := int(pixels.max())) > raw_format.white_level:
        raise FrameError(
            f"The frame has values up to {peak}, but {bit_depth}-bit data ends at "
            f"{raw_format.white_level}. Save frames as you did for the calibration or as floats, "
            "or calibrate with the right bit depth (16 for a Pi 5's left-aligned data)."
        )
    if pixels.dtype != np.uint8:
        pixels = pixels.astype(np.uint16, copy=False)
    return Frame(pixels, raw_format)


def read_calibrated_frame(source: Path | Array, calibrated_format: RawFormat) -> Frame:
    """Read a frame, and raise `FrameError` unless it is compatible with `calibrated_format`."""
    bayer = calibrated_format.layout if calibrated_format.is_bayer else None
    expected = PartialFormat(bayer, calibrated_format.bit_depth, calibrated_format.black_level)
    frame = read_frame(source, expected, (calibrated_format.width, calibrated_format.height))
    raw_format = frame.format
    if (raw_format.width, raw_format.height) != (calibrated_format.width, calibrated_format.height):
        may_be_padded = (
            0 < abs(raw_format.width - calibrated_format.width) <= padding.MAX_PADDING_PIXELS
        )
        hint = "One of them may include row padding: crop that off. " if may_be_padded else ""
        raise NotRawError(
            f"The frame is {raw_format.width}×{raw_format.height}, but the calibration is for "
            f"{calibrated_format.width}×{calibrated_format.height}. "
            f"{hint}Use that sensor mode or calibrate again."
        )
    if raw_format.is_bayer and not bayer:
        raise FrameError(
            f"The frame is a {raw_format.layout} mosaic, "
            f"but the calibration is {calibrated_format.layout}. "
            "Calibrate again from frames saved the same way."
        )
    _check_bit_depth(frame)
    return frame


def _check_bit_depth(frame: Frame) -> None:
    """Raise `FrameError` if the values suggest a lower bit depth than the frame's format has.

    A dark frame stays at the black level, whereas data of fewer bits has a black level that is 4 to
    64 times lower.
    """
    raw_format = frame.format
    sample = frame.sample_rows()
    if not 0 < (peak := int(sample.max())) <= raw_format.white_level >> 2:
        return
    first_percentile = np.percentile(sample, 1)
    if first_percentile < raw_format.black_level * (0.9 if peak < raw_format.black_level else 0.5):
        raise FrameError(
            f"The frame's values ({first_percentile:.0f} to {peak}) start far below the black "
            f"level of this {raw_format.bit_depth}-bit calibration ({raw_format.black_level:g}), "
            "so it has fewer bits, like a 12-bit frame under a 16-bit calibration, or its black "
            "level was subtracted. Save frames as you did for the calibration, or calibrate with "
            "their bit depth and black level."
        )


def _normalise_axes(pixels: Array) -> Array:
    """Return `pixels` as height × width, or height × width × RGB, in native byte order.

    Singleton axes and an alpha channel are dropped, and a leading channel axis is moved last.
    """
    shape = pixels.shape
    pixels = pixels.squeeze()
    if pixels.ndim == 3 and len(pixels) in (3, 4):
        pixels = np.moveaxis(pixels, 0, 2)
    if pixels.ndim == 3 and pixels.shape[2] == 4:
        pixels = pixels[..., :3]
    is_single_image = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] == 3)
    if not is_single_image or min(pixels.shape[:2]) < MIN_SIDE_PIXELS:
        raise FrameError(
            f"The frame's shape is {shape}. It must be one picture, grey or RGB, and at least "
            f"{MIN_SIDE_PIXELS} pixels a side."
        )
    if pixels.shape[0] * pixels.shape[1] > MAX_PIXEL_COUNT:
        raise FrameError(f"The frame is over {MAX_PIXEL_COUNT:,} pixels. Use a binned sensor mode.")
    return np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("="))


def _is_integer_valued(pixels: Array) -> bool:
    return np.array_equal(pixels, np.floor(pixels))
