"""Targets for the detector and the aligner: a teacher's landmarks, and images without faces."""

import cv2
import numpy as np
import torch
from torch import Tensor

from lensfr.arrays import Array, Image
from lensfr.device.faces.alignment import transform_points
from lensfr.device.faces.detection import Detector

_MIRRORED_ORDER = [1, 0, 2, 4, 3]  # swaps the left and right landmarks


def predict_pseudo_labels(teacher: Detector, photo: Image) -> list[Array]:
    """Return each face's landmarks, averaged with those found in the mirror image."""
    mirror_matrix = np.array([[-1, 0, photo.shape[1] - 1], [0, 1, 0]])
    mirrored_faces = [
        transform_points(detection.landmarks, mirror_matrix)[_MIRRORED_ORDER]
        for detection in teacher.detect_faces(photo[:, ::-1])
    ]
    faces = []
    for detection in teacher.detect_faces(photo):
        landmarks = detection.landmarks
        max_distance = np.ptp(landmarks[:, 1]) / 2
        matches = [face for face in mirrored_faces if abs(face - landmarks).mean() < max_distance]
        faces.append(np.mean([landmarks, *matches[:1]], axis=0))
    return faces


def reorder_mirrored_landmarks(points: Tensor, is_mirrored: Tensor) -> Tensor:
    """Swap the left and right landmarks, given as complex points, of each mirrored face."""
    return torch.where(is_mirrored[..., None], points[..., _MIRRORED_ORDER], points)


def erase_faces(image: Image, faces: list[Array], rng: np.random.Generator) -> Array:
    """Return `image` with its `faces` scrambled or, with probability 0.2, blurred noise."""
    if rng.random() < 0.2:
        noise = rng.normal(rng.uniform(0, 150), rng.uniform(20, 150), image.shape)
        blurred = cv2.GaussianBlur(noise, (0, 0), rng.uniform(0.5, 3))
        return np.clip(blurred, 0, 255).astype(np.uint8)
    image = image.copy()
    for landmarks in faces:
        left, top = landmarks.min(axis=0)
        right, bottom = landmarks.max(axis=0)
        margin = 0.4 * (bottom - top)
        rows = slice(max(0, int(top - margin)), max(0, int(bottom + margin)))
        columns = slice(max(0, int(left - margin)), max(0, int(right + margin)))
        patch = image[rows, columns]
        patch[:] = np.roll(patch[::-1], patch.shape[1] // 2, axis=1)
    return image
