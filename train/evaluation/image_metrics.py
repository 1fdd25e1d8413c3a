"""PSNR and SSIM between a reconstructed face and a photo of the same scene."""

from contextlib import suppress
from typing import NamedTuple

import cv2
import numpy as np

from lensfr.arrays import Array, Image
from lensfr.device.faces.alignment import compose_affine, estimate_alignment, warp_face
from lensfr.device.imaging.tone import decode_gamma, encode_gamma, get_metering_region

_ECC_TERMINATION = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 1e-4)
_SSIM_WINDOW_SIZE = 11
_SSIM_WINDOW_SIGMA = 1.5


class ImageMetrics(NamedTuple):
    psnr: float  # dB
    ssim: float


def compute_image_metrics(face: Image, photo: Image, landmarks: Array) -> ImageMetrics:
    """Compare `face` with `photo`, after matching its position, exposure and white balance.

    The pipeline chooses those three freely, so a difference in them is not an error.
    """
    intensity = decode_gamma(_register_photo(face, photo, landmarks))
    skin = get_metering_region(len(face))
    gains = decode_gamma(face)[skin].mean(axis=(0, 1)) / (intensity[skin].mean(axis=(0, 1)) + 1e-6)
    reference = encode_gamma(intensity * gains)
    return ImageMetrics(cv2.PSNR(face, reference), compute_ssim(face, reference))


def compute_ssim(first: Image, second: Image) -> float:
    """Return the SSIM of Wang, Bovik, Sheikh and Simoncelli, averaged over the colour channels."""
    x = first / 255
    y = second / 255
    mean_x = _compute_local_mean(x)
    mean_y = _compute_local_mean(y)
    mean_product = mean_x * mean_y
    mean_squares = mean_x**2 + mean_y**2
    covariance = _compute_local_mean(x * y) - mean_product
    variance_sum = _compute_local_mean(x * x + y * y) - mean_squares
    luminance = (2 * mean_product + 0.01**2) / (mean_squares + 0.01**2)
    return float(np.mean(luminance * (2 * covariance + 0.03**2) / (variance_sum + 0.03**2)))


def _compute_local_mean(values: Array) -> Array:
    """Return the Gaussian-weighted mean of every window that lies wholly inside `values`."""
    border = _SSIM_WINDOW_SIZE // 2
    blurred = cv2.GaussianBlur(values, (_SSIM_WINDOW_SIZE, _SSIM_WINDOW_SIZE), _SSIM_WINDOW_SIGMA)
    return blurred[border:-border, border:-border]


def _register_photo(face: Image, photo: Image, landmarks: Array) -> Image:
    """Return `photo` aligned by its landmarks, and then registered to `face` by ECC.

    Landmarks alone leave an offset of about a pixel, which would outweigh most noise.
    """
    matrix = estimate_alignment(landmarks)
    face_grey = cv2.cvtColor(face, cv2.COLOR_RGB2GRAY)
    photo_grey = cv2.cvtColor(warp_face(photo, matrix), cv2.COLOR_RGB2GRAY)
    with suppress(cv2.error):  # ECC does not converge on unrelated images
        identity = np.eye(2, 3, dtype=np.float32)
        _, face_to_photo = cv2.findTransformECC(
            face_grey, photo_grey, identity, cv2.MOTION_AFFINE, _ECC_TERMINATION
        )
        matrix = compose_affine(matrix, cv2.invertAffineTransform(face_to_photo))
    return warp_face(photo, matrix)
