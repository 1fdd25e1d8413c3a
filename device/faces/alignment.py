"""Aligns a face to the five reference landmarks that ArcFace recognisers are trained on."""

from operator import mul

import cv2
import numpy as np

from lensfr.arrays import Array, Image

FACE_SIZE = 112
# The (x, y) of the eyes, the nose tip and the mouth corners in the aligned crop.
REFERENCE_LANDMARKS = np.array(
    [
        [38.2946, 51.6963],
        [73.5318, 51.5014],
        [56.0252, 71.7366],
        [41.5493, 92.3655],
        [70.7299, 92.2041],
    ]
)
_REFERENCE_POINTS: list[complex] = (REFERENCE_LANDMARKS @ [1, 1j]).tolist()
_REFERENCE_CENTROID = sum(_REFERENCE_POINTS) / len(_REFERENCE_POINTS)
# Interpolating directly at a smaller scale than this would alias.
_MIN_WARP_SCALE = 0.6


def estimate_alignment(landmarks: Array) -> Array:
    """Return the least-squares 2×3 similarity transform from `landmarks` to the reference ones."""
    # With points as complex numbers, the transform is one multiplication and one addition.
    # For five points, Python's complex type is faster than NumPy.
    points = [complex(x, y) for x, y in landmarks.tolist()]
    compute_centroid = sum(points) / len(points)
    centred_conjugates = [(point - compute_centroid).conjugate() for point in points]
    squared_norm = sum(abs(point) ** 2 for point in centred_conjugates) or 1e-12
    factor = sum(map(mul, centred_conjugates, _REFERENCE_POINTS)) / squared_norm
    shift = _REFERENCE_CENTROID - factor * compute_centroid
    return np.array(
        [[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag]]
    )


def transform_points(points: Array, matrix: Array) -> Array:
    """Return the (x, y) `points` transformed by the 2×3 affine `matrix`."""
    result: Array = points @ matrix[:, :2].T + matrix[:, 2]
    return result


def compose_affine(first: Array, second: Array) -> Array:
    """Return the 2×3 affine transform that applies `first` and then `second`."""
    matrix: Array = second @ np.vstack([first, [0, 0, 1]])
    return matrix


def compute_scale(matrix: Array) -> float:
    """Return the scale factor of a 2×3 similarity transform."""
    return float(np.hypot(*matrix[0, :2]))


def warp_face(photo: Image, matrix: Array, size: int = FACE_SIZE) -> Image:
    """Return `photo` warped by the 2×3 `matrix` to `size` × `size` pixels, with anti-aliasing."""
    source: Array = photo
    if compute_scale(matrix) < _MIN_WARP_SCALE:
        # Crop first, so that only the region around the face is downsampled.
        face_centre = transform_points(np.full(2, size / 2), cv2.invertAffineTransform(matrix))
        box = face_centre + np.array([[-1], [1]]) * size / compute_scale(matrix)
        max_coordinates = np.array(photo.shape[1::-1]) - 1
        (left, top), (right, bottom) = np.clip(box, 0, max_coordinates).astype(int)
        source = photo[top : bottom + 1, left : right + 1]
        matrix = compose_affine(np.array([[1, 0, left], [0, 1, top]]), matrix)
    while compute_scale(matrix) < _MIN_WARP_SCALE:
        source = cv2.pyrDown(source)
        matrix = matrix * [2, 2, 1]
    crop: Array = cv2.warpAffine(source, matrix, (size, size), flags=cv2.INTER_CUBIC)
    return crop


def estimate_yaw(landmarks: Array) -> float:
    """Return a measure of yaw: the nose tip's offset from the midline, in interocular distances."""
    left_eye, right_eye, nose, *mouth = landmarks @ [1, 1j]
    centre = (left_eye + right_eye + sum(mouth)) / 4
    return float(abs(((nose - centre) / (right_eye - left_eye)).real))
