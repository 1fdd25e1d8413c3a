import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lensfr.device.camera.binning import bin_frame
from lensfr.device.camera.frame import BAYER_ORDERS, Frame, RawFormat


@given(
    st.sampled_from(["grey", "colour", *BAYER_ORDERS]),
    st.sampled_from([8, 10, 12, 14, 16]),
    st.integers(1, 8),
    st.integers(0, 3),
)
def test_bin_frame_values_near_white_gives_exact_sums(layout, bit_depth, factor, extra_pixels):
    factor *= 2 if layout in BAYER_ORDERS else 1
    height, width = 3 * factor + extra_pixels % factor, 5 * factor + extra_pixels % factor
    shape = (height, width, 3) if layout == "colour" else (height, width)
    pixels = (1 << bit_depth) - 1 - np.random.default_rng(bit_depth).integers(0, 9, shape)
    raw_format = RawFormat(width, height, layout, bit_depth, 16)
    expected = np.zeros((raw_format.plane_count, 3, 5))
    for row, column in np.ndindex(3 * factor, 5 * factor):
        plane = (
            "RGB".index(layout[row % 2 * 2 + column % 2]) if raw_format.is_bayer else slice(None)
        )
        expected[plane, row // factor, column // factor] += pixels[row, column] - 16
    frame = Frame(pixels.astype(np.uint8 if bit_depth == 8 else np.uint16), raw_format)
    assert np.array_equal(bin_frame(frame, factor), expected)
