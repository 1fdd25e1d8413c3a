"""A depth map of an average adult face, fitted to five landmarks. Lengths are in millimetres."""

import numpy as np

from lensfr.arrays import Array

ALIGNED_CROP_WIDTH_MM = 200.0

# The head is an ellipsoid with these semi-axes: horizontal, vertical and towards the camera.
_HEAD_SEMI_AXES_MM = 80.0, 125.0, 80.0


def compute_face_depth(x: Array, y: Array, landmarks: Array) -> Array:
    """Return the surface's height towards the camera at each (`x`, `y`), for an upright face."""
    eyes = landmarks[:2]
    nose_tip = landmarks[2]
    mouth = landmarks[3:].mean(axis=0)
    nose_bridge = eyes.mean(axis=0)

    def compute_gaussian(centre: Array, sigma_x: float, sigma_y: float) -> Array:
        gaussian: Array = np.exp(
            -0.5 * (((x - centre[0]) / sigma_x) ** 2 + ((y - centre[1]) / sigma_y) ** 2)
        )
        return gaussian

    half_width, half_height, depth = _HEAD_SEMI_AXES_MM
    head_centre = (nose_bridge + mouth) / 2
    radius = np.hypot((x - head_centre[0]) / half_width, (y - nose_bridge[1] - 10) / half_height)
    # A softplus rounds the outline, because hair and ears hide a real head's steep edge.
    height: Array = depth * np.sqrt(np.logaddexp(0, 12 * (1 - radius**2)) / 12)

    # The nose is a ridge that grows higher and wider from its bridge to its tip.
    nose_fraction = np.clip((y - nose_bridge[1]) / max(nose_tip[1] - nose_bridge[1], 10), 0, 1)
    ridge_x = nose_bridge[0] + nose_fraction * (nose_tip[0] - nose_bridge[0])
    end_distance = np.minimum(y - nose_bridge[1], 0) / 14 + np.maximum(y - nose_tip[1] - 3, 0) / 7
    ridge_distance = (x - ridge_x) / (5.5 + 4 * nose_fraction)
    height += (8 + 14 * nose_fraction) * np.exp(-0.5 * (ridge_distance**2 + end_distance**2))
    # Each eyeball protrudes from a recessed socket.
    for eye in eyes:
        socket_centre = eye + (nose_bridge - eye) * 0.2
        height += 3 * compute_gaussian(eye, 8, 6) - 7 * compute_gaussian(socket_centre, 14, 12)
    height += 6 * compute_gaussian(mouth, 20, 16)
    return height
