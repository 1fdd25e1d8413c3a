"""The two datasets of aligned faces on which the recogniser and the UNet are trained."""

import numpy as np
import torch
from torch import Tensor

from lensfr.device.faces.alignment import FACE_SIZE, estimate_alignment, warp_face
from lensfr.device.imaging.tone import decode_gamma, expose_for_skin
from lensfr.train.data.augmentation import normalise_images
from lensfr.train.data.cache import Batch, DatasetSpec, Example
from lensfr.train.data.portraits import PortraitDataset
from lensfr.train.data.renderer import Renderer
from lensfr.train.data.synthesis import SimilarFaceIndex, blend_faces

_MARGIN = 6  # pixels round a clean face, which deformation may pull into the crop


def define_clean_faces(portraits: PortraitDataset) -> DatasetSpec:
    """Return a dataset of each usable portrait's "face", with its "source" and "source_weight"."""

    def generate_example(index: int, rng: np.random.Generator) -> Example | None:
        source_index, portrait = portraits.get_portrait(index, rng)
        if portrait is None:
            return None
        matrix = estimate_alignment(portrait.landmarks)
        matrix[:, 2] += _MARGIN
        face = warp_face(portrait.photo, matrix, FACE_SIZE + 2 * _MARGIN)
        return {
            "face": expose_for_skin(decode_gamma(face)),
            "source": np.array(source_index),
            "source_weight": np.array(portraits.get_source_weight(source_index), np.float32),
        }

    return DatasetSpec("faces", generate_example, len(portraits))


def define_lensless_pairs(
    portraits: PortraitDataset, renderer: Renderer, example_count: int
) -> DatasetSpec:
    """Return a dataset of pairs: a "lensless" face, and the "true" one with the same alignment."""

    def generate_example(index: int, rng: np.random.Generator) -> Example:
        capture = renderer.capture_portrait(portraits.sample_portrait(rng), index, rng)
        lensless, true = capture.crop_face_pair(rng)
        return {"lensless": lensless, "true": true}

    return DatasetSpec("lensless-faces", generate_example, example_count, renderer.cache_key)


class PairSampler:
    """Samples from a dataset of lensless pairs."""

    def __init__(self, dataset: Batch) -> None:
        self._pairs = torch.cat([dataset["lensless"], dataset["true"]], dim=3)
        self._index = SimilarFaceIndex(dataset["true"], torch.ones(len(self._pairs)))

    def sample_pairs(self, count: int, blend_probability: float) -> Tensor:
        """Return images of six channels: the lensless face, and then the true one."""
        indices = self._index.sample_similar_pairs(count)
        first, second = (normalise_images(self._pairs[i]) for i in indices)
        return blend_faces(first, second, blend_probability)
