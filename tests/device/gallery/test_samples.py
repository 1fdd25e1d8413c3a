"""The detection of damage in a stored sample's image."""

import numpy as np

from lensfr.device.gallery.samples import decode_face
from lensfr.device.imaging.image_io import encode_png


def test_decode_face_any_truncation_or_flipped_byte_returns_none(rng):
    pixels = rng.integers(0, 256, (8, 8, 3), np.uint8)
    png = encode_png(pixels)
    np.testing.assert_array_equal(decode_face(png, is_photo=True).pixels, pixels)
    for index, byte in enumerate(png):
        flipped = png[:index] + bytes([byte ^ 0x40]) + png[index + 1 :]
        assert decode_face(flipped, is_photo=True) is None
        assert decode_face(png[:index], is_photo=True) is None
