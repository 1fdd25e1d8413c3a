"""Face image quality assessment. Low-quality images of different people can match each other.

Each `check_*` function returns the reason for rejection with a hint for the user, or None.
"""

import cv2
import numpy as np

from lensfr.arrays import Array, Image
from lensfr.device.faces.alignment import FACE_SIZE, compute_scale, estimate_alignment, estimate_yaw

# Clipping violates the linear forward model, so it corrupts the whole reconstruction.
_MAX_CLIPPED_FRACTION = 0.02
_MIN_CYCLES_PER_FACE = 8.0
# About a three-quarter view, in the units of `estimate_yaw`.
_MAX_YAW = 0.65
# The ratio of fine-scale to coarse-scale curvature, which is 3 to 4 for a sharp face.
_MIN_SHARPNESS_RATIO = 2.4
_MAX_RELATIVE_NOISE = 0.16
_MIN_MEAN_GREY_LEVEL = 25
_MAX_MEAN_GREY_LEVEL = 240


def check_exposure(clipped_fraction: float) -> str | None:
    if clipped_fraction > _MAX_CLIPPED_FRACTION:
        return f"overexposed ({clipped_fraction:.0%} of the frame is clipped): shorten the exposure"
    return None


def compute_cycles_per_face(landmarks: Array, cutoff_frequency: float) -> float:
    """Return the resolved cycles across the aligned crop, for a cutoff in cycles per pixel."""
    return cutoff_frequency * FACE_SIZE / compute_scale(estimate_alignment(landmarks))


def check_resolution_and_pose(landmarks: Array, cutoff_frequency: float) -> str | None:
    if compute_cycles_per_face(landmarks, cutoff_frequency) < _MIN_CYCLES_PER_FACE:
        return "too little detail: come closer or add light"
    if estimate_yaw(landmarks) > _MAX_YAW:
        return "turned away: face the camera"
    return None


def estimate_relative_noise(face: Image) -> float:
    """Return the mean absolute high-pass residual, as a fraction of the mean grey level."""
    grey = _crop_inner_face(face)
    return float(abs(grey - cv2.GaussianBlur(grey, (7, 7), 1.5)).mean() / max(grey.mean(), 1))


def check_brightness_and_noise(face: Image) -> str | None:
    """Check the crop before restoration, which would remove the noise."""
    if not _MIN_MEAN_GREY_LEVEL <= _crop_inner_face(face).mean() <= _MAX_MEAN_GREY_LEVEL:
        return "too dark or too bright: change the light"
    if estimate_relative_noise(face) > _MAX_RELATIVE_NOISE:
        return "too noisy: come closer or add light"
    return None


def check_sharpness(restored: Image) -> str | None:
    """Check the crop after restoration, because noise in the unrestored crop masks blur."""
    fine, coarse = (_measure_curvature(_crop_inner_face(restored), sigma) for sigma in (1, 3))
    return "blurred: hold still" if fine <= _MIN_SHARPNESS_RATIO * coarse else None


def _crop_inner_face(face: Image) -> Array:
    """Return the region from the eyebrows to the chin, in greyscale."""
    return cv2.cvtColor(face[38:102, 28:84], cv2.COLOR_RGB2GRAY).astype(np.float32)


def _measure_curvature(grey: Array, sigma: float) -> float:
    """Return the mean absolute second derivative after a Gaussian blur of `sigma` pixels.

    The two axes are combined by their geometric mean, so motion blur along either one lowers it.
    """
    smoothed = cv2.GaussianBlur(grey, (0, 0), sigma)
    vertical, horizontal = (abs(np.diff(smoothed, 2, axis)).mean() for axis in (0, 1))
    return float(np.sqrt(vertical * horizontal))
