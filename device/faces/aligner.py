"""Refines a face's landmarks with the aligner network, and validates the final crop.

Validation prevents false matches: crops that do not show one upright, well-aligned face have
similar embeddings, whoever is in them.
"""

from collections.abc import Callable
from typing import NamedTuple

import cv2

from lensfr.arrays import Array, Image
from lensfr.device.faces.alignment import (
    FACE_SIZE,
    REFERENCE_LANDMARKS,
    estimate_alignment,
    transform_points,
)
from lensfr.device.inference.session import Network

# Takes a 2×3 alignment matrix and a size, and returns that crop, exposed for skin.
CropFunction = Callable[[Array, int], Image]

_MAX_ITERATIONS = 4
_MIN_PROBABILITY_TO_REFINE = 0.1
_MIN_PROBABILITY_TO_ACCEPT = 0.95
_MAX_ALIGNMENT_ERROR_PIXELS = 3.0
# The limits for a stored sample are looser, because other models may have aligned it.
_MIN_STORED_PROBABILITY = 0.8
_MAX_STORED_ERROR_PIXELS = 10.0


class AlignedFace(NamedTuple):
    landmarks: Array
    crop: Image


def refine_alignment(
    aligner: Network, crop_face: CropFunction, landmarks: Array, rough: bool = True
) -> AlignedFace | None:
    """Return the refined landmarks and their crop, or None if the aligner does not accept a crop.

    If the landmarks are `rough`, as a detector's are, they are corrected at least once.
    """
    for iteration in range(_MAX_ITERATIONS):
        matrix = estimate_alignment(landmarks)
        crop = crop_face(matrix, FACE_SIZE)
        face_probability, predicted_landmarks = _predict_landmarks(aligner, crop)
        if face_probability < _MIN_PROBABILITY_TO_REFINE:
            break
        may_accept = iteration > 0 or not rough
        if (
            may_accept
            and _measure_alignment_error(predicted_landmarks) < _MAX_ALIGNMENT_ERROR_PIXELS
        ):
            if face_probability >= _MIN_PROBABILITY_TO_ACCEPT:
                return AlignedFace(landmarks, crop)
            return None
        landmarks = transform_points(predicted_landmarks, cv2.invertAffineTransform(matrix))
    return None


def is_aligned(aligner: Network, crop: Image) -> bool:
    """Return whether a stored sample's `crop` shows one upright, aligned face."""
    face_probability, predicted_landmarks = _predict_landmarks(aligner, crop)
    return (
        face_probability >= _MIN_STORED_PROBABILITY
        and _measure_alignment_error(predicted_landmarks) < _MAX_STORED_ERROR_PIXELS
    )


def _predict_landmarks(aligner: Network, crop: Image) -> tuple[float, Array]:
    """Return the probability that `crop` shows a face, and the landmarks in crop pixels."""
    outputs = aligner(crop)
    return outputs["is_face"].item(), REFERENCE_LANDMARKS + outputs["offsets"].reshape(5, 2)


def _measure_alignment_error(predicted_landmarks: Array) -> float:
    """Return the largest landmark displacement, in crop pixels, that realigning would cause."""
    return float(
        abs(
            transform_points(REFERENCE_LANDMARKS, estimate_alignment(predicted_landmarks))
            - REFERENCE_LANDMARKS
        ).max()
    )
