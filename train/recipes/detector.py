"""Distils a small detector from a teacher's landmarks, on photos and on lensless previews.

The teacher labels only the clean photo, so the student can learn faces that the teacher would miss.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lensfr.arrays import Array
from lensfr.device.faces.alignment import (
    FACE_SIZE,
    REFERENCE_LANDMARKS,
    compute_scale,
    estimate_alignment,
    transform_points,
)
from lensfr.device.faces.detection import Detector
from lensfr.device.faces.localisation import generate_previews
from lensfr.train.data.augmentation import (
    expand_per_image,
    jitter_colour,
    jitter_crops,
    normalise_images,
    sample_bernoulli,
)
from lensfr.train.data.cache import Batch, DatasetSpec, Example, sample_rows
from lensfr.train.data.portraits import PortraitDataset
from lensfr.train.data.pseudo_labels import (
    erase_faces,
    predict_pseudo_labels,
    reorder_mirrored_landmarks,
)
from lensfr.train.data.renderer import Renderer
from lensfr.train.networks.detector import OUTPUT_NAMES, STRIDE, FaceDetector
from lensfr.train.recipes.recipe import Recipe, Sampler

_EXAMPLE_SIZE = 224  # pixels a side, as stored
_CROP_SIZE = 128  # pixels a side of each training crop
_LENSLESS_PROBABILITY = 0.6
_SMALL_PREVIEW_PROBABILITY = 0.5  # among the lensless examples
_OFF_CENTRE_PROBABILITY = 0.3  # artefacts at a reconstruction's edge resemble faces
_NO_FACE_PROBABILITY = 0.08
_CLOSE_UP_PROBABILITY = 0.15  # in a close-up, a neck or a collar is as large as a face
_ROTATED_PROBABILITY = 0.1
_FACE_WIDTH_MIN_MODE_MAX = (36, 125, 230)  # pixels of the aligned square in a photo example
_MAX_FACE_COUNT = 4
_BOX_SIZE = np.array([0.72, 0.95])  # width and height, as fractions of the aligned square
# Cells within this distance of a face's centre are positive, as a fraction of the face's width.
_POSITIVE_RADIUS = 0.17


class DetectorRecipe(Recipe):
    role = "detector"
    output_names = OUTPUT_NAMES
    requires_quality_filter = False
    cpu_batch_size = 64
    gpu_batch_size = 768
    uses_per_example = 12

    def __init__(self, renderer: Renderer, teacher: Detector) -> None:
        self.network = FaceDetector()
        self._renderer = renderer
        self._teacher = teacher

    def get_loss_weights(self, progress: float) -> Mapping[str, float]:
        return {"score": 1.0, "landmarks": 25.0, "box": 1.0}

    def get_dataset_specs(
        self, portraits: PortraitDataset, simulated_count: int
    ) -> list[DatasetSpec]:
        generate_example = partial(self._generate_example, portraits)
        return [DatasetSpec("scenes", generate_example, simulated_count, self._renderer.cache_key)]

    def make_sampler(self, *datasets: Batch) -> Sampler:
        return partial(_sample_batch, datasets[0])

    def compute_losses(self, output: tuple[Tensor, ...], batch: Batch) -> dict[str, Tensor]:
        face_scores, localisation_scores, boxes, landmarks = output
        cells, true_landmarks, widths, distances = _assign_nearest_faces(batch["landmarks"])
        is_positive = distances < torch.clamp(_POSITIVE_RADIUS * widths, min=0.75)
        # Cells between one and two radii from a face are neither positive nor negative.
        is_negative = distances > 2 * _POSITIVE_RADIUS * widths
        positive_count = is_positive.sum().clamp(min=1)

        true_offsets = true_landmarks[is_positive] - cells[is_positive][:, None]
        residuals = landmarks[is_positive].view(-1, 5, 2) - true_offsets
        landmark_errors = residuals.norm(dim=2).mean(1) / widths[is_positive]
        log_sizes = (widths[is_positive, None] * widths.new_tensor(_BOX_SIZE)).log()
        true_boxes = torch.cat([true_offsets.mean(1), log_sizes], 1)
        box_errors = (boxes[is_positive] - true_boxes).abs().mean(1)
        with torch.autocast(face_scores.device.type, enabled=False):
            face_losses = functional.binary_cross_entropy(
                face_scores[..., 0], is_positive.float(), reduction="none"
            )
            accuracy = torch.exp(-4 * landmark_errors.detach())
            localisation_loss = functional.binary_cross_entropy(
                localisation_scores[is_positive][:, 0], accuracy, reduction="sum"
            )
        face_loss = face_losses[is_positive | is_negative].sum()
        return {
            "score": (face_loss + localisation_loss) / positive_count,
            "landmarks": landmark_errors.sum() / positive_count,
            "box": box_errors.sum() / positive_count,
        }

    def _generate_example(
        self, portraits: PortraitDataset, example_index: int, rng: np.random.Generator
    ) -> Example:
        """Return an image and the complex landmarks of its faces, padded with NaN."""
        portrait = portraits.sample_portrait(rng)
        image: Array
        if rng.random() < _LENSLESS_PROBABILITY:
            capture = self._renderer.capture_portrait(portrait, example_index, rng)
            photo = capture.photo
            small_preview, large_preview = generate_previews(capture.reconstruction)
            is_small = rng.random() < _SMALL_PREVIEW_PROBABILITY
            image, image_to_reconstruction, _ = small_preview if is_small else large_preview
            homogeneous = np.vstack([capture.photo_to_reconstruction, [0, 0, 1]])
            photo_to_image = cv2.invertAffineTransform(image_to_reconstruction) @ homogeneous
            centre = transform_points(capture.landmarks, photo_to_image).mean(axis=0)
            if rng.random() < _OFF_CENTRE_PROBABILITY:
                centre = rng.uniform(0, image.shape[1::-1])
            zoom = 1.0
        else:
            image = photo = portrait.photo
            photo_to_image = np.eye(2, 3)
            centre = portrait.landmarks.mean(axis=0)
            face_width = float(np.exp(rng.triangular(*np.log(_FACE_WIDTH_MIN_MODE_MAX))))
            if rng.random() < _CLOSE_UP_PROBABILITY:
                centre = centre + np.ptp(portrait.landmarks[:, 1]) * rng.normal((0, 2), 0.6)
                face_width = rng.uniform(180, 400)
            zoom = face_width * compute_scale(estimate_alignment(portrait.landmarks)) / FACE_SIZE

        labels = predict_pseudo_labels(self._teacher, photo)
        faces = [transform_points(face, photo_to_image) for face in labels]
        matrix = cv2.getRotationMatrix2D(tuple(centre), 0, zoom)
        matrix[:, 2] += _EXAMPLE_SIZE / 2 - centre
        if rng.random() < _NO_FACE_PROBABILITY:
            image = erase_faces(image, faces, rng)
            faces = []
        if zoom < 0.7:
            image = cv2.GaussianBlur(image, (0, 0), 0.35 / zoom)  # against aliasing
        border = cv2.BORDER_REPLICATE if rng.random() < 0.6 else cv2.BORDER_CONSTANT
        landmarks = np.full((_MAX_FACE_COUNT, 5, 2), np.nan)
        for index, face in enumerate(faces[:_MAX_FACE_COUNT]):
            landmarks[index] = transform_points(face, matrix)
        image = cv2.warpAffine(image, matrix, (_EXAMPLE_SIZE, _EXAMPLE_SIZE), borderMode=border)
        return {"image": image, "landmarks": (landmarks @ [1, 1j]).astype(np.complex64)}


def _sample_batch(dataset: Batch, count: int) -> Batch:
    """Return random crops and their landmarks. Faces rotated by 90° or more are negatives."""
    rows = sample_rows(dataset, count)
    is_rotated = sample_bernoulli(count, _ROTATED_PROBABILITY)
    deviations = torch.tensor([18, 0.13, 7]).expand(count, 3)
    crops = jitter_crops(_CROP_SIZE, _EXAMPLE_SIZE / 2 * (1 + 1j), deviations, 0.5)
    quarter_turns = torch.where(is_rotated, torch.randint(1, 4, (count,)), 0)
    rotation = torch.polar(torch.ones(count), quarter_turns * torch.pi / 2)
    crops = replace(crops, pixel_step=crops.pixel_step * rotation)
    points = crops.transform_points(rows["landmarks"].flatten(1)).view(count, -1, 5)
    points = torch.view_as_real(reorder_mirrored_landmarks(points, crops.is_mirrored[:, None]))
    return {
        "input": jitter_colour(crops.warp_images(normalise_images(rows["image"])), 0.2),
        "landmarks": points.masked_fill(expand_per_image(is_rotated), torch.nan),
    }


def _assign_nearest_faces(landmarks: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return each cell's position and its nearest face's landmarks, width and distance.

    All are in units of cells.
    """
    coordinates = torch.arange(_CROP_SIZE // STRIDE, device=landmarks.device).float()
    cells = torch.cartesian_prod(coordinates, coordinates).flip(1).expand(len(landmarks), -1, -1)
    faces = (landmarks / STRIDE).nan_to_num(-1000.0)
    centres = faces.mean(2)
    spreads = (faces - centres[:, :, None]).square().sum((2, 3)).sqrt()
    widths = spreads * (
        FACE_SIZE / float(np.linalg.norm(REFERENCE_LANDMARKS - REFERENCE_LANDMARKS.mean(axis=0)))
    )
    distances, face_indices = torch.cdist(cells, centres).min(2)
    image_indices = torch.arange(len(faces), device=faces.device)[:, None]
    return cells, faces[image_indices, face_indices], widths[image_indices, face_indices], distances
