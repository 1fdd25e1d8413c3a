"""Row padding: the columns beyond the image in a camera's buffer, which saved files often keep.

If it is not cropped, its edge is the sharpest feature in the frame and corrupts the reconstruction.
"""

import numpy as np

from lensfr.arrays import Array
from lensfr.errors import FrameError

MAX_PADDING_PIXELS = 128
# Width × height of the Raspberry Pi sensors' modes whose rows may need padding.
_PADDED_MODE_SIZES = (
    *((4056, 3040), (2028, 1520), (2028, 1080), (1332, 990)),
    *((3280, 2464), (1640, 1232), (1456, 1088), (2592, 1944), (1296, 972)),
)
_STRIDE_ALIGNMENTS_PIXELS = (16, 32, 64)


def infer_mode_width(width: int, height: int) -> int:
    """Return the width of the Pi sensor mode that pads to this size, or `width` if none does."""
    for candidate_width, candidate_height in _PADDED_MODE_SIZES:
        padded_widths = [
            candidate_width + -candidate_width % alignment
            for alignment in _STRIDE_ALIGNMENTS_PIXELS
        ]
        if candidate_height == height and width in padded_widths:
            return candidate_width
    return width


def infer_unpadded_size(pixels: Array) -> tuple[int, int]:
    """Return the (width, height) without padding, for a camera that is not calibrated yet."""
    height = _count_unpadded_columns(pixels.swapaxes(0, 1))
    width = infer_mode_width(pixels.shape[1], height)
    if width >= pixels.shape[1]:
        width = _count_unpadded_columns(pixels[:height])
    return width, height


def crop_padding(pixels: Array, width: int, height: int) -> Array:
    """Return `pixels` cropped to `width` × `height` if the excess is padding, or else unchanged."""
    extra_rows = pixels.shape[0] - height
    extra_columns = pixels.shape[1] - width
    may_be_padding = (
        0 <= extra_rows <= MAX_PADDING_PIXELS and 0 <= extra_columns <= MAX_PADDING_PIXELS
    )
    if not may_be_padding or pixels[height:].any():
        return pixels
    if pixels[:, width:].any():
        # A frame that was flipped after capture has its padding on the left.
        if not pixels[:, :extra_columns].any():
            return np.ascontiguousarray(pixels[:height, extra_columns:])
        # Drivers need not zero the padding, so a known mode is cropped whatever it holds.
        if infer_mode_width(pixels.shape[1], height) != width:
            return pixels
    return np.ascontiguousarray(pixels[:height, :width])


def check_not_byte_buffer(pixels: Array) -> None:
    """Raise `FrameError` if `pixels` is a picamera2 buffer of padded rows, viewed as bytes."""
    if pixels.dtype == np.uint8 and pixels.ndim == 2:
        height, stride = pixels.shape
        if (
            stride % 2 == 0
            and (width := infer_mode_width(stride // 2, height), height) in _PADDED_MODE_SIZES
        ):
            raise FrameError(
                "These are the camera buffer's bytes, two for each pixel, with its row padding. "
                f"Save array.view(numpy.uint16)[:, :{width}] instead."
            )


def _count_unpadded_columns(pixels: Array) -> int:
    """Return the number of columns before the zero padding on the right.

    Padding starts at the same column in every row, whereas a dark region fades to zero gradually.
    """
    edge = pixels[:, -MAX_PADDING_PIXELS - 1 :]
    nonzero_fractions = (edge.any(axis=2) if edge.ndim == 3 else edge > 0).mean(axis=0)
    zero_column_count = int(np.argmax(nonzero_fractions[::-1] > 0))
    has_sharp_edge = nonzero_fractions[-1 - zero_column_count] > 0.9
    width: int = pixels.shape[1]
    return width - zero_column_count if has_sharp_edge else width
