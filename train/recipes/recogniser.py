"""Distils a small recogniser from a teacher, mostly on synthetic faces.

An embedding is a weak training signal, so the student also predicts the teacher's feature maps.
These are the hints of Romero et al., "FitNets", 2015.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from lensfr.device.inference.session import Network
from lensfr.train.data.accessories import draw_accessories
from lensfr.train.data.augmentation import (
    degrade_images,
    expand_per_image,
    jitter_colour,
    normalise_images,
    sample_bernoulli,
)
from lensfr.train.data.cache import Batch, DatasetSpec
from lensfr.train.data.faces import PairSampler, define_clean_faces, define_lensless_pairs
from lensfr.train.data.portraits import PortraitDataset
from lensfr.train.data.renderer import Renderer
from lensfr.train.data.synthesis import SimilarFaceIndex, blend_faces, deform_faces, shade_faces
from lensfr.train.export import load_frozen_network
from lensfr.train.losses import compute_cosine_loss, compute_mse
from lensfr.train.networks.recogniser import Recogniser, crop_inner_face
from lensfr.train.networks.teacher import MAX_STATISTICS_FACES, TeacherTargets
from lensfr.train.networks.unet import UNet
from lensfr.train.precision import enable_autocast
from lensfr.train.recipes.recipe import Recipe, Sampler

_ACCESSORY_PROBABILITY = 0.15
_DEGRADATION_PROBABILITY = 0.15
_INITIAL_HINT_WEIGHT = 0.15


class RecogniserRecipe(Recipe):
    role = "recogniser"
    output_names = ("embedding",)
    cpu_batch_size = 256
    gpu_batch_size = 1024
    uses_per_example = 20

    def __init__(
        self, renderer: Renderer, teacher: Network, restorer: Network, lensless_fraction: float
    ) -> None:
        """`lensless_fraction` of the samples pass through a simulated camera and `restorer`."""
        self._targets = TeacherTargets(teacher)
        self.network = Recogniser(self._targets.embedding_size, self._targets.map_channels)
        self._renderer = renderer
        self._restorer = load_frozen_network(UNet(), restorer.path) if lensless_fraction else None
        self._lensless_fraction = lensless_fraction

    def get_frozen_networks(self) -> list[nn.Module]:
        return [self._targets, self._restorer] if self._restorer else [self._targets]

    def get_loss_weights(self, progress: float) -> Mapping[str, float]:
        """Return the loss weights.

        The hints' weight falls to a tenth between 35% and 80% of the run.
        """
        hint_factor = min(1, max(0.1, (0.85 - progress) / 0.5))
        return {"embedding": 1.0, "hints": _INITIAL_HINT_WEIGHT * hint_factor}

    def get_dataset_specs(
        self, portraits: PortraitDataset, simulated_count: int
    ) -> list[DatasetSpec]:
        specs = [define_clean_faces(portraits)]
        if self._lensless_fraction:
            specs.append(define_lensless_pairs(portraits, self._renderer, simulated_count))
        return specs

    def make_sampler(self, *datasets: Batch) -> Sampler:
        faces = datasets[0]["face"]
        sources = datasets[0]["source"]
        weights = datasets[0]["source_weight"] / sources.bincount()[sources]
        index = SimilarFaceIndex(faces, weights)
        pair_sampler = PairSampler(datasets[1]) if self._lensless_fraction else None
        if not self._targets.is_fitted:
            count = min(MAX_STATISTICS_FACES, 4 * len(faces))
            self._targets.fit_statistics(_synthesise_faces(faces, index, count))

        def sample_batch(count: int) -> Batch:
            person_count = count // 2
            lensless_count = min(round(person_count * self._lensless_fraction), person_count - 1)
            true = _synthesise_faces(faces, index, person_count - lensless_count)
            inputs = draw_accessories(true, _ACCESSORY_PROBABILITY)
            inputs = degrade_images(inputs, _DEGRADATION_PROBABILITY)
            if pair_sampler and lensless_count:
                restored, lensless_true = self._sample_restored_faces(pair_sampler, lensless_count)
                inputs = torch.cat([inputs, draw_accessories(restored, _ACCESSORY_PROBABILITY)])
                true = torch.cat([true, lensless_true])
            return self._label_faces(inputs, true)

        return sample_batch

    def compute_losses(
        self, output: Tensor | tuple[Tensor, ...], batch: Batch
    ) -> dict[str, Tensor]:
        if isinstance(output, Tensor):  # in evaluation mode, the network returns no hints
            return {"embedding": compute_cosine_loss(output, batch["embedding"])}
        embedding, hint14, hint7 = output
        return {
            "embedding": compute_cosine_loss(embedding, batch["embedding"]),
            "hints": compute_mse(hint14, batch["map14"]) + compute_mse(hint7, batch["map7"]),
        }

    def _sample_restored_faces(self, sampler: PairSampler, count: int) -> tuple[Tensor, Tensor]:
        """Return restored and true faces. Some keep part of their noise, as with another UNet."""
        assert self._restorer
        lensless, true = deform_faces(sampler.sample_pairs(count, 0.7), 0.7).chunk(2, 1)
        with enable_autocast(lensless.device):
            restored = self._restorer(lensless.contiguous(memory_format=torch.channels_last))
        noise_fractions = expand_per_image(0.5 * torch.rand(count) * sample_bernoulli(count, 0.3))
        return torch.lerp(restored.float().clamp(-1, 1), lensless, noise_fractions), true

    def _label_faces(self, inputs: Tensor, true: Tensor) -> Batch:
        """Return each input and its mirror image. They share the sum of their two embeddings."""
        embeddings, map14, map7 = self._targets(torch.cat([true, true.flip(3)]))
        original, mirrored = embeddings.chunk(2)
        return {
            "input": torch.cat([inputs, inputs.flip(3)]),
            "embedding": (original + mirrored).repeat(2, 1),
            "map14": crop_inner_face(map14, 8),
            "map7": crop_inner_face(map7, 16),
        }


def _synthesise_faces(faces: Tensor, index: SimilarFaceIndex, count: int) -> Tensor:
    """Return blends of up to three of `faces`, deformed and under random lighting."""
    first, second = (normalise_images(faces[i]) for i in index.sample_similar_pairs(count))
    blends = blend_faces(first, second, 0.75)
    third = normalise_images(faces[index.sample_indices(count)])
    blends = blend_faces(blends, third, 0.15)
    blends = shade_faces(deform_faces(blends, 1.25))
    is_recoloured = expand_per_image(sample_bernoulli(count, 0.7))
    return torch.where(is_recoloured, jitter_colour(blends, 0.2), blends)
