"""Writes a DNG laid out like rpicam-still's: a thumbnail first, and the mosaic in a sub-image."""

import numpy as np
import tifffile


def write_dng(path, pixels, bayer_order, bit_depth, black_level):
    identity_matrix = [value for cell in np.eye(3, dtype=int).flat for value in (cell, 1)]
    camera_tags = [
        (271, "s", 0, "Raspberry Pi"),
        (272, "s", 0, "imx477"),
        (274, "H", 1, 1),
        (50706, "B", 4, (1, 1, 0, 0)),
        (50707, "B", 4, (1, 0, 0, 0)),
        (50708, "s", 0, "Raspberry Pi imx477"),
        (50721, "2i", 9, identity_matrix),
        (50728, "2I", 3, (1, 2, 1, 1, 1, 2)),
        (50778, "H", 1, 21),
    ]
    mosaic_tags = [
        (33421, "H", 2, (2, 2)),
        (33422, "B", 4, tuple("RGB".index(colour) for colour in bayer_order)),
        (50713, "H", 2, (2, 2)),
        (50714, "2I", 4, (black_level, 1) * 4),
        (50717, "I", 1, (1 << bit_depth) - 1),
    ]
    thumbnail = np.zeros((pixels.shape[0] >> 4, pixels.shape[1] >> 4, 3), np.uint8)
    with tifffile.TiffWriter(path) as file:
        file.write(thumbnail, subfiletype=1, subifds=1, extratags=camera_tags, metadata=None)
        file.write(pixels, photometric="cfa", extratags=mosaic_tags, metadata=None)
    return path
