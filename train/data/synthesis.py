"""Synthesises new faces from the parts of real ones.

Some thousands of people are too few to train a recogniser. Distillation needs no identity labels,
so synthetic faces serve as well.
"""

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lensfr.arrays import Array, Image
from lensfr.device.faces.alignment import (
    FACE_SIZE,
    compose_affine,
    compute_scale,
    estimate_alignment,
    transform_points,
    warp_face,
)
from lensfr.train.data.augmentation import (
    expand_per_image,
    jitter_crops,
    sample_bernoulli,
    sample_smooth_noise,
)

_PARTNER_CANDIDATE_COUNT = 40
_BLEND_MASK_SIZE = 16  # cells a side, before interpolation
_SEAM_WIDTH = 12  # template pixels over which a grafted face fades into its host
_TEMPLATE_CORNERS = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * (FACE_SIZE - 16) + 8


class SimilarFaceIndex:
    """Samples pairs of faces with similar pose and lighting, which can be blended."""

    def __init__(self, faces: Tensor, weights: Tensor) -> None:
        """`faces` is uint8, batch × rows × columns × RGB, and is sampled in ratio to `weights`."""
        thumbnails = faces[:, 30:-10:6, 22:-22:6, 1].flatten(1).float()
        self._descriptors = functional.normalize(thumbnails - thumbnails.mean(1, keepdim=True))
        self._weights = weights

    def sample_indices(self, count: int) -> Tensor:
        return self._weights.multinomial(count, replacement=True)

    def sample_similar_pairs(self, count: int) -> tuple[Tensor, Tensor]:
        """Return `count` random indices, and for each the most similar of its candidates."""
        indices = self.sample_indices(count * (1 + _PARTNER_CANDIDATE_COUNT)).view(count, -1)
        first = indices[:, 0]
        candidates = indices[:, 1:]
        similarities = (self._descriptors[candidates] @ self._descriptors[first, :, None])[..., 0]
        return first, candidates.gather(1, similarities.argmax(1, keepdim=True))[:, 0]


def blend_faces(first: Tensor, second: Tensor, probability: float) -> Tensor:
    """With `probability`, replace parts of each `first` face with `second`, in matched colour.

    Further images of the same faces may follow in the channels, and are blended with the same mask.
    """
    count, _, size, _ = first.shape
    cheeks = (..., slice(size * 4 // 9, size * 4 // 5, 3), slice(size // 3, size * 2 // 3, 3))
    first_skin = first[cheeks].mean((2, 3), keepdim=True) + 1.02
    second_skin = second[cheeks].mean((2, 3), keepdim=True) + 1.02
    masks = _sample_blend_masks(count) * expand_per_image(sample_bernoulli(count, probability))
    masks = functional.interpolate(masks, size, mode="bilinear")
    matched = _apply_gains(second, first_skin / second_skin).clamp_(max=1)
    return torch.lerp(first, matched, masks)


def deform_faces(faces: Tensor, strength: float) -> Tensor:
    """Return aligned crops of `faces`, with random proportions and alignment errors."""
    count = len(faces)
    centre = (faces.shape[3] - 1) / 2 * (1 + 1j)
    crops = jitter_crops(FACE_SIZE, centre, torch.tensor([0.9, 0.02, 1.3]).expand(count, 3), 0.5)
    # The deformation is mostly symmetric, as the differences between real faces are.
    knots = torch.randn(count, 2, 7, 7)
    knots += 0.8 * knots.flip(3) * torch.tensor([-1.0, 1.0])[:, None, None]
    knots *= expand_per_image(1.3 * strength * torch.rand(count))
    positions = torch.linspace(-0.5, 0.5, 7) * FACE_SIZE
    aspect_change = 0.035 * strength * torch.randn(count, 1, 1)
    knots[:, 0] += aspect_change * positions * torch.where(crops.is_mirrored, -1, 1)[:, None, None]
    knots[:, 1] -= aspect_change * positions[:, None]
    displacement = functional.interpolate(knots, FACE_SIZE, mode="bilinear", align_corners=True)
    return crops.warp_images(faces, displacement, "bicubic").clamp_(-1, 1)


def shade_faces(faces: Tensor) -> Tensor:
    """Multiply each face by a smooth random illumination field."""
    count = len(faces)
    noise = sample_smooth_noise(count, 1, 3, faces.shape[3])
    gains = noise.mul_(expand_per_image(0.15 * torch.rand(count))).add_(1)
    return _apply_gains(faces, gains).clamp_(-1, 1)


def contains_aligned_crop(photo: Image, landmarks: Array) -> bool:
    """Return whether `photo` covers the aligned face, but for 8 template pixels at each edge."""
    corners = transform_points(
        _TEMPLATE_CORNERS, cv2.invertAffineTransform(estimate_alignment(landmarks))
    )
    return bool(((corners >= 0) & (corners < photo.shape[1::-1])).all())


def graft_face(
    photo: Image, landmarks: Array, host_photo: Image, host_landmarks: Array
) -> tuple[Image, Array]:
    """Return `host_photo` with its face replaced by that of `photo`, and the new landmarks.

    This gives a tightly cropped face a forehead and a background.
    """
    matrix = compose_affine(
        estimate_alignment(landmarks), cv2.invertAffineTransform(estimate_alignment(host_landmarks))
    )
    size = host_photo.shape[1::-1]
    face = cv2.warpAffine(photo, matrix, size, None, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE)
    seam_pixels = _SEAM_WIDTH / compute_scale(estimate_alignment(landmarks))
    row_ramp, column_ramp = (
        np.minimum(np.arange(length), np.arange(length)[::-1]) / seam_pixels
        for length in photo.shape[:2]
    )
    opacity = np.minimum.outer(row_ramp, column_ramp).clip(0, 1).astype(np.float32)
    mask = cv2.warpAffine(opacity, matrix, size)
    gains = _measure_skin(photo, landmarks) / _measure_skin(host_photo, host_landmarks)
    tinted_host = cv2.transform(host_photo, np.diag(np.clip(gains, 0.5, 1.7)))
    blended: Array = cv2.blendLinear(face, tinted_host, mask, 1 - mask)
    return blended, transform_points(landmarks, matrix)


def _measure_skin(photo: Image, landmarks: Array) -> Array:
    """Return the mean RGB of the face's centre, plus 10 so that ratios are stable in the dark."""
    centre = warp_face(photo, estimate_alignment(landmarks))[40:90, 35:77]
    return np.array(cv2.mean(centre)[:3]) + 10


def _apply_gains(images: Tensor, gains: Tensor) -> Tensor:
    """Return `(images + 1) * gains - 1`, which scales images whose black level is −1."""
    return torch.addcmul(gains - 1, images, gains)


def _sample_blend_masks(count: int) -> Tensor:
    """Return random blend masks: all below a line, symmetric patches, or a constant."""
    heights = torch.linspace(0, 1, _BLEND_MASK_SIZE)[:, None].expand(-1, _BLEND_MASK_SIZE)
    line, softness, level, selector = map(expand_per_image, torch.rand(4, count))
    below_line = (0.5 + (heights - 0.48 - 0.27 * line) / (0.06 + 0.2 * softness)).clamp(0, 1)
    noise = sample_smooth_noise(count, 1, 6, _BLEND_MASK_SIZE)
    patches = torch.sigmoid(4 * (noise + noise.flip(3)))
    constant = 0.25 + 0.25 * level
    return torch.where(selector < 0.4, below_line, torch.where(selector < 0.8, patches, constant))
