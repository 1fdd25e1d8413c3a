"""Tone mapping: exposure, white balance and gamma, between linear intensity and 8-bit images."""

from typing import cast

import cv2
import numpy as np

from lensfr.arrays import Array, Floats, Image

LUMINANCE_WEIGHTS = np.array([0.3, 0.59, 0.11], np.float32)

# The median linear skin colour of FairFace's training faces.
_REFERENCE_SKIN_RGB = np.array([0.309, 0.142, 0.096], np.float32)
# 0 leaves a face's colour unchanged, and 1 would give every face the reference skin colour.
_WHITE_BALANCE_STRENGTH = 0.5
_MID_GREY = 0.2
GAMMA = 2.2
_GAMMA_DECODING_TABLE = ((np.arange(256) / 255) ** GAMMA).astype(np.float32)


def decode_gamma(image: Array) -> Floats:
    """Return the linear intensity, from 0 to 1, of an 8-bit image."""
    return cast(Floats, cv2.LUT(image, _GAMMA_DECODING_TABLE))


def encode_gamma(linear: Array, gamma: float = GAMMA) -> Image:
    """Return the 8-bit image of `linear`, which is clipped to the range from 0 to 1."""
    return cast(Image, cv2.convertScaleAbs(cv2.pow(np.clip(linear, 1e-7, 1), 1 / gamma), alpha=255))


def expose_for_skin(face: Array) -> Image:
    """Return a linear, aligned face as an 8-bit image, exposed and white-balanced on its skin."""
    skin_rgb = np.array(cv2.mean(face[get_metering_region(len(face))])[:3], np.float32)
    return encode_gamma(cv2.transform(face, np.diag(compute_skin_gains(skin_rgb))))


def get_metering_region(size: int) -> tuple[slice, slice]:
    """Return the rows and columns of the cheeks and nose, in an aligned face of `size` pixels."""
    return slice(size * 4 // 9, size * 6 // 7), slice(size * 4 // 15, size * 11 // 15)


def compute_skin_gains(skin_rgb: Floats) -> Floats:
    """Return the RGB gains that bring skin to mid-grey luminance and towards the reference colour.

    The last axis of `skin_rgb` is the skin's mean linear RGB.
    """
    # Noise can make one channel of a dark face zero or negative.
    skin_rgb = np.maximum(skin_rgb, 0.1 * abs(skin_rgb).max(axis=-1, keepdims=True) + 1e-9)
    gains: Floats = (_REFERENCE_SKIN_RGB / skin_rgb) ** _WHITE_BALANCE_STRENGTH
    gains *= _MID_GREY / (gains * skin_rgb @ LUMINANCE_WEIGHTS)[..., None]
    return gains
