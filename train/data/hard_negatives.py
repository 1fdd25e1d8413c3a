"""Crops that do not show an upright, complete face, which the aligner must reject."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from lensfr.arrays import Array
from lensfr.device.faces.aligner import CropFunction, refine_alignment
from lensfr.device.faces.alignment import (
    FACE_SIZE,
    REFERENCE_LANDMARKS,
    estimate_alignment,
    transform_points,
)
from lensfr.device.faces.detection import Detector
from lensfr.device.faces.localisation import Preview
from lensfr.device.inference.session import Network
from lensfr.train.data.augmentation import expand_per_image

_MIN_LANDMARK_ERROR = 24.0  # mean template pixels between a false detection and every true face


class HardNegativeMiner:
    """Finds the false detections of the models in use."""

    def __init__(self, detectors: Sequence[Detector], aligner: Network) -> None:
        self._detectors = detectors
        self._aligner = aligner

    def find_false_detection(
        self, previews: Iterable[Preview], crop: CropFunction, true_faces: list[Array]
    ) -> Array | None:
        """Return a false detection's landmarks, preferring one that the aligner also accepts."""
        detected = [
            transform_points(detection.landmarks, to_source)
            for image, to_source, _ in previews
            for detector in self._detectors
            for detection in detector.detect_faces(image)[:3]
        ]
        alignments = [refine_alignment(self._aligner, crop, landmarks) for landmarks in detected]
        accepted = [result.landmarks for result in alignments if result]
        for landmarks in accepted + detected:
            if all(_is_far_from_face(landmarks, face) for face in true_faces):
                return landmarks
        return None


def sample_misalignments(count: int) -> tuple[Tensor, Tensor]:
    """Return complex scale-rotation factors and shifts that make a crop unacceptable."""
    selector, variant, magnitude, angle = torch.rand(4, count)
    scatter = torch.randn(count, dtype=torch.complex64)
    tilt, log_size = torch.randn(2, count)
    quarter_turns = torch.randint(1, 4, (count,))
    upright = torch.zeros(count)
    direction = torch.where(variant < 0.5, torch.pi / 2 + 0.4 * tilt, 2 * torch.pi * angle)

    # Each misalignment is a tuple of the rotation in degrees, the zoom and the shift in pixels.
    inverted_about_eyes = (
        180 + 8 * tilt,
        (0.2 * log_size).exp(),
        4 * scatter - 1j * (15 + 35 * magnitude),
    )
    rotated = (
        torch.where(variant < 0.4, 60 + 240 * angle, 90 * quarter_turns),
        (0.1 + 0.35 * log_size).exp(),
        21 * scatter,
    )
    wrongly_scaled = (
        upright,
        torch.where(variant < 0.6, 1.75 + 1.75 * magnitude, 0.38 + 0.17 * magnitude),
        17 * scatter,
    )
    shifted = upright, (0.2 + 0.3 * log_size).exp(), torch.polar(42 + 38 * magnitude, direction)

    indices = (4 * selector).long(), torch.arange(count)
    parameters = zip(inverted_about_eyes, rotated, wrongly_scaled, shifted, strict=True)
    degrees, zoom, shift = (torch.stack(values)[indices] for values in parameters)
    return torch.polar(1 / zoom, degrees.deg2rad()), shift


def truncate_faces(faces: Tensor, is_selected: Tensor) -> Tensor:
    """Black out the eyes, the mouth or one side of the selected faces, as an image border would."""
    count = len(faces)
    side = torch.tensor([0.55, 0.15, 0.15, 0.15]).multinomial(count, True)  # top first, clockwise
    angle = (side - 1) * torch.pi / 2 + 0.1 * torch.randn(count)
    border_distance = 6 - torch.rand(count) * torch.where(side == 0, 20, 14)
    x, y = (torch.arange(FACE_SIZE) - float(centre) for centre in REFERENCE_LANDMARKS.mean(axis=0))
    distance = x * expand_per_image(angle.cos()) + y[:, None] * expand_per_image(angle.sin())
    is_outside = distance >= expand_per_image(border_distance)
    return faces.masked_fill(expand_per_image(is_selected) & is_outside, -1)


def _is_far_from_face(landmarks: Array, face: Array) -> bool:
    errors = transform_points(face, estimate_alignment(landmarks)) - REFERENCE_LANDMARKS
    return bool(np.linalg.norm(errors, axis=1).mean() > _MIN_LANDMARK_ERROR)
