"""Trains the aligner to predict a teacher's landmarks, and to reject all but upright faces."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lensfr.arrays import Array
from lensfr.device.faces.aligner import CropFunction
from lensfr.device.faces.alignment import (
    FACE_SIZE,
    REFERENCE_LANDMARKS,
    estimate_alignment,
    estimate_yaw,
    transform_points,
    warp_face,
)
from lensfr.device.faces.detection import Detector
from lensfr.device.faces.localisation import Preview, generate_previews
from lensfr.device.faces.photo import crop_for_aligner
from lensfr.train.data.augmentation import (
    jitter_colour,
    jitter_crops,
    normalise_images,
    normalise_skin_exposure,
    sample_bernoulli,
)
from lensfr.train.data.cache import Batch, DatasetSpec, Example, sample_rows
from lensfr.train.data.hard_negatives import HardNegativeMiner, sample_misalignments, truncate_faces
from lensfr.train.data.portraits import Portrait, PortraitDataset
from lensfr.train.data.pseudo_labels import (
    erase_faces,
    predict_pseudo_labels,
    reorder_mirrored_landmarks,
)
from lensfr.train.data.renderer import Renderer
from lensfr.train.networks.aligner import Aligner
from lensfr.train.recipes.recipe import Recipe, Sampler

_MARGIN = 64  # pixels stored round the aligned square, so that each step can misalign it anew
_EXAMPLE_SIZE = FACE_SIZE + 2 * _MARGIN
_PHOTO_PROBABILITY = 0.3  # the other examples are lensless
_HARD_NEGATIVE_PROBABILITY = 0.25
_HARD_NEGATIVE_PHOTO_PROBABILITY = 0.6
_NO_FACE_PROBABILITY = 0.04
_MISALIGNED_PROBABILITY = 0.2
_TRUNCATED_PROBABILITY = 0.02
_TEMPLATE_CENTRE = complex(*REFERENCE_LANDMARKS.mean(axis=0))
# A portrait with more yaw is sampled again once, since visitors are more frontal than FairFace.
_FRONTAL_YAW = 0.3
# The standard deviations of a poor detection's shift (pixels), log scale and rotation (degrees).
_DETECTION_ERROR = (5.0, 0.1, 6.0)


class AlignerRecipe(Recipe):
    role = "aligner"
    output_names = ("is_face", "offsets")
    requires_quality_filter = False
    cpu_batch_size = 96
    gpu_batch_size = 1152
    uses_per_example = 20

    def __init__(self, renderer: Renderer, teacher: Detector, miner: HardNegativeMiner) -> None:
        self.network = Aligner()
        self._renderer = renderer
        self._teacher = teacher
        self._miner = miner

    def get_loss_weights(self, progress: float) -> Mapping[str, float]:
        return {"score": 3.0, "landmarks": 0.5, "alignment": 0.5}

    def get_dataset_specs(
        self, portraits: PortraitDataset, simulated_count: int
    ) -> list[DatasetSpec]:
        generate_example = partial(self._generate_example, portraits)
        return [DatasetSpec("crops", generate_example, simulated_count, self._renderer.cache_key)]

    def make_sampler(self, *datasets: Batch) -> Sampler:
        return partial(_sample_batch, datasets[0])

    def compute_losses(self, output: tuple[Tensor, Tensor], batch: Batch) -> dict[str, Tensor]:
        scores, offsets = output
        is_face = ~batch["offsets"][:, 0, 0].isnan()
        with torch.autocast(offsets.device.type, enabled=False):
            differences = offsets.view(-1, 5, 2) - batch["offsets"].float()
            errors = torch.view_as_complex(differences)[is_face]
            # Only the errors' projection onto a similarity transform moves the aligned face.
            template = errors.new_tensor(
                (REFERENCE_LANDMARKS - REFERENCE_LANDMARKS.mean(axis=0)) @ [1, 1j]
            )
            scale_rotation = errors @ template.conj() / template.abs().square().sum()
            alignment_errors = errors.mean(1, keepdim=True) + scale_rotation[:, None] * template
            landmark_count = 5 * is_face.sum().clamp(min=1)
            return {
                "score": functional.binary_cross_entropy(scores[:, 0], is_face.float()),
                "landmarks": errors.abs().sum() / landmark_count,
                "alignment": alignment_errors.abs().sum() / landmark_count,
            }

    def _generate_example(
        self, portraits: PortraitDataset, example_index: int, rng: np.random.Generator
    ) -> Example:
        """Return a crop and its complex landmarks, which are NaN if it shows no face."""
        portrait = portraits.sample_portrait(rng)
        if estimate_yaw(portrait.landmarks) > _FRONTAL_YAW:
            portrait = portraits.sample_portrait(rng)
        portrait = self._average_landmarks(portrait)
        mine_negative = rng.random() < _HARD_NEGATIVE_PROBABILITY
        photo_probability = (
            _HARD_NEGATIVE_PHOTO_PROBABILITY if mine_negative else _PHOTO_PROBABILITY
        )
        crop: CropFunction
        if rng.random() < photo_probability:
            landmarks = portrait.landmarks
            crop = partial(crop_for_aligner, portrait.photo)
            previews = [_sample_misleading_preview(portrait, rng)]
            true_faces = [landmarks, *predict_pseudo_labels(self._teacher, portrait.photo)]
        else:
            capture = self._renderer.capture_portrait(portrait, example_index, rng)
            landmarks = transform_points(capture.landmarks, capture.photo_to_reconstruction)
            crop = capture.reconstruction.render_face
            rotated = replace(capture.reconstruction, quarter_turns=int(rng.integers(4)))
            previews = list(generate_previews(rotated)) if mine_negative else []
            true_faces = [landmarks]

        negative = None
        if mine_negative:
            negative = self._miner.find_false_detection(previews, crop, true_faces)
        if negative is not None:
            image, _ = _crop_with_margin(crop, negative)
            landmarks = np.full((5, 2), np.nan)
        elif rng.random() < _NO_FACE_PROBABILITY:
            image = _crop_without_face(crop, landmarks, rng)
            landmarks = np.full((5, 2), np.nan)
        else:
            image, landmarks = _crop_with_margin(crop, landmarks)
        return {"image": image, "landmarks": (landmarks @ [1, 1j]).astype(np.complex64)}

    def _average_landmarks(self, portrait: Portrait) -> Portrait:
        """Return `portrait` with the mean of the teacher's landmarks on two upright crops."""
        predictions = []
        for size, zoom in ((128, 0.75), (160, 1.05)):
            matrix = estimate_alignment(portrait.landmarks) * zoom
            matrix[:, 2] += (size - zoom * FACE_SIZE) / 2
            faces = predict_pseudo_labels(self._teacher, warp_face(portrait.photo, matrix, size))
            predictions += [
                transform_points(face, cv2.invertAffineTransform(matrix)) for face in faces
            ]
        max_distance = np.ptp(portrait.landmarks[:, 1]) / 4
        matches = [
            face for face in predictions if abs(face - portrait.landmarks).mean() < max_distance
        ]
        return Portrait(portrait.photo, np.mean(matches or [portrait.landmarks], axis=0))


def _crop_with_margin(crop: CropFunction, landmarks: Array) -> tuple[Array, Array]:
    """Return the aligned square with its margin, and the landmarks in it."""
    matrix = estimate_alignment(landmarks)
    matrix[:, 2] += _MARGIN
    return crop(matrix, _EXAMPLE_SIZE), transform_points(landmarks, matrix)


def _crop_without_face(crop: CropFunction, landmarks: Array, rng: np.random.Generator) -> Array:
    """Return a scrambled crop, usually from beside the face."""
    shift = np.exp(2j * np.pi * rng.random()) * np.ptp(landmarks[:, 1]) * rng.uniform(2, 5)
    if rng.random() < 0.7:
        landmarks = landmarks + np.array([shift.real, shift.imag])
    image, landmarks = _crop_with_margin(crop, landmarks)
    return erase_faces(image, [landmarks], rng)


def _sample_misleading_preview(portrait: Portrait, rng: np.random.Generator) -> Preview:
    """Return a rotated photo or a close-up, such as of the neck, which causes false detections."""
    photo_size = max(portrait.photo.shape[:2])
    centre = portrait.landmarks.mean(axis=0)
    degrees = 90 * int(rng.integers(4))
    zoom = 256 / photo_size
    if degrees == 0 or rng.random() < 0.3:
        centre = centre + rng.normal((0, 0.25), 0.15) * photo_size
        zoom *= rng.uniform(1.5, 3.5)
    matrix = cv2.getRotationMatrix2D(tuple(centre), degrees, zoom)
    matrix[:, 2] += 128 - centre
    return Preview(warp_face(portrait.photo, matrix, 256), cv2.invertAffineTransform(matrix), 0)


def _sample_batch(dataset: Batch, count: int) -> Batch:
    """Return crops with a detector's errors, and their landmarks' offsets from the template."""
    rows = sample_rows(dataset, count)
    is_misaligned = sample_bernoulli(count, _MISALIGNED_PROBABILITY)
    is_truncated = sample_bernoulli(count, _TRUNCATED_PROBABILITY)
    error_scale = torch.tensor([0.3, 1.1, 1.6])[torch.randint(3, (count,))]
    error_scale *= 0.3 + 0.7 * torch.rand(count)
    deviations = torch.tensor(_DETECTION_ERROR) * error_scale[:, None]
    crops = jitter_crops(FACE_SIZE, _TEMPLATE_CENTRE + _MARGIN * (1 + 1j), deviations, 0.5)
    scale_rotation, shift = sample_misalignments(count)
    pixel_step = crops.pixel_step * torch.where(is_misaligned, scale_rotation, 1)
    # Crops rotate and scale about the template's centre, which is below the square's centre.
    centre_offset = (FACE_SIZE - 1) / 2 * (1 + 1j) - _TEMPLATE_CENTRE
    centre = crops.centre + torch.where(is_misaligned, shift, 0) + pixel_step * centre_offset
    crops = replace(crops, pixel_step=pixel_step, centre=centre)

    points = crops.transform_points(rows["landmarks"])
    points = reorder_mirrored_landmarks(points, crops.is_mirrored)
    offsets = torch.view_as_real(points) - torch.tensor(REFERENCE_LANDMARKS, dtype=torch.float32)
    faces = truncate_faces(crops.warp_images(normalise_images(rows["image"])), is_truncated)
    # The device normalises the exposure of every crop, whether or not it is a face.
    faces = normalise_skin_exposure(faces)
    return {
        "input": jitter_colour(faces, 0.06),
        "offsets": offsets.masked_fill((is_misaligned | is_truncated)[:, None, None], torch.nan),
    }
