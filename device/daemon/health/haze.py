"""Measures how much of the light a dirty window scatters, from the darkest parts of a picture.

A film that scatters the fraction s of the light adds s times the local mean to every point, so no
point can be darker than that. Through a clean window, some hair, eye or shadow is far darker than
its surroundings, whatever the skin's tone and the level of the light.
"""

import cv2
import numpy as np

from lensfr.arrays import Array
from lensfr.device.faces.alignment import FACE_SIZE, estimate_alignment
from lensfr.device.imaging.reconstruction import Reconstruction

# The measured square is 1.5 aligned crops wide, to take in the hair and the neck. The margin round
# it only enters the local mean. Lengths are in pixels of the aligned crop.
_SIDE = 2 * FACE_SIZE
_MARGIN = FACE_SIZE // 4
_NOISE_SIGMA = 2
_LOCAL_MEAN_SIGMA = 16  # about 4° at 400 mm; a narrower halo counts only in part
_DARKEST_PERCENTILE = 1


def measure_face_haze(reconstruction: Reconstruction, landmarks: Array) -> float:
    """Return an upper bound on the fraction of the light that the window scatters."""
    alignment = estimate_alignment(landmarks)
    alignment[:, 2] += (_SIDE - FACE_SIZE) / 2
    return _measure_haze(reconstruction.warp_luminance(alignment, _SIDE))


def measure_scene_haze(reconstruction: Reconstruction) -> float:
    """Return that bound for the middle of the picture. A plain wall gives 1, as does paper."""
    height, width = reconstruction.luminance.shape
    side = min(height, width)
    top, left = (height - side) // 2, (width - side) // 2
    square = reconstruction.luminance[top : top + side, left : left + side]
    return _measure_haze(cv2.resize(square, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA))


def _measure_haze(luminance: Array) -> float:
    smoothed, local_mean = (
        cv2.GaussianBlur(luminance, (0, 0), sigma)[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
        for sigma in (_NOISE_SIGMA, _LOCAL_MEAN_SIGMA)
    )
    ratios = smoothed.clip(min=0) / local_mean.clip(min=1e-9)
    return float(np.percentile(ratios, _DARKEST_PERCENTILE))
