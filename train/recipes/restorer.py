"""Trains the UNet to map a lensless face to the image that a lens would have formed."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from lensfr.device.faces.alignment import FACE_SIZE
from lensfr.device.inference.session import Network
from lensfr.train.data.augmentation import (
    expand_per_image,
    jitter_crops,
    resample_images,
    sample_bernoulli,
)
from lensfr.train.data.cache import Batch, DatasetSpec
from lensfr.train.data.faces import PairSampler, define_lensless_pairs
from lensfr.train.data.portraits import PortraitDataset
from lensfr.train.data.renderer import Renderer
from lensfr.train.export import load_frozen_network
from lensfr.train.losses import PerceptualLoss, compute_cosine_loss, compute_mse
from lensfr.train.networks.recogniser import Recogniser
from lensfr.train.networks.teacher import MAX_STATISTICS_FACES, TeacherTargets
from lensfr.train.networks.unet import UNet
from lensfr.train.recipes.recipe import Recipe, Sampler

_PERCEPTUAL_STRIDE = 12  # VGG costs far more than the UNet, so it gets one face in this many
# On a processor the identity loss is estimated from every third face of a batch, because the
# teacher's passes would otherwise take about as long as the UNet's.
_CPU_IDENTITY_STRIDE = 3
_FINAL_PHASE_START = 0.7  # as a fraction of the run
_FEATURE_MAP_WEIGHT = 0.25  # within the identity loss
_BLEND_PROBABILITY = 0.6
_CLEAN_PROBABILITY = 0.12  # the probability that an input is clean or nearly so
# Standard deviations of the shift (pixels), log scale and rotation (degrees).
_CROP_JITTER = (1.2, 0.02, 1.5)


@dataclass(frozen=True)
class LossWeights:
    mse: float
    perceptual: float
    identity: float
    final_identity: float  # replaces `identity` for the last 30% of the run

    @property
    def uses_identity(self) -> bool:
        return bool(self.identity or self.final_identity)


class BaseRestorerRecipe(Recipe):
    """The UNet and its losses. Subclasses supply the examples and the identity loss."""

    role = "restorer"
    output_names = ("face",)

    def __init__(self, weights: LossWeights) -> None:
        self.network = UNet()
        self._weights = weights
        self._loss_networks = nn.ModuleDict()
        if weights.perceptual:
            self._loss_networks["perceptual"] = PerceptualLoss()

    def get_frozen_networks(self) -> list[nn.Module]:
        return list(self._loss_networks.values())

    def get_loss_weights(self, progress: float) -> Mapping[str, float]:
        weights = self._weights
        identity = weights.identity if progress < _FINAL_PHASE_START else weights.final_identity
        return {"mse": weights.mse, "perceptual": weights.perceptual, "identity": identity}

    def compute_losses(self, output: Tensor, batch: Batch) -> dict[str, Tensor]:
        losses = {"mse": compute_mse(output, batch["target"])}
        restored = self.crop_faces(output.float(), batch)
        target = self.crop_faces(batch["target"], batch)
        if self._weights.perceptual:
            stride = _PERCEPTUAL_STRIDE if self.network.training else 1
            perceptual_loss = self._loss_networks["perceptual"]
            losses["perceptual"] = perceptual_loss(restored[::stride], target[::stride])
        if self._weights.uses_identity:
            stride = _CPU_IDENTITY_STRIDE if self.network.training and target.is_cpu else 1
            losses["identity"] = self.compute_identity_loss(restored[::stride], target[::stride])
        return losses

    def get_preview_rows(self, output: Tensor, batch: Batch) -> list[Tensor]:
        return [batch["input"], output.float(), batch["target"]]

    @abstractmethod
    def crop_faces(self, images: Tensor, batch: Batch) -> Tensor:
        """Return the aligned faces on which the perceptual and identity losses are computed."""

    @abstractmethod
    def compute_identity_loss(self, restored: Tensor, target: Tensor) -> Tensor: ...


class RestorerRecipe(BaseRestorerRecipe):
    cpu_batch_size = 16
    gpu_batch_size = 256
    uses_per_example = 3

    def __init__(
        self, renderer: Renderer, teacher: Network, critic: Network | None, weights: LossWeights
    ) -> None:
        """`critic` is a distilled recogniser, whose embedding joins the identity loss."""
        super().__init__(weights)
        self._renderer = renderer
        self._targets = None
        if weights.uses_identity:
            self._targets = self._loss_networks["teacher"] = TeacherTargets(teacher)
            if critic:
                student = Recogniser(self._targets.embedding_size, self._targets.map_channels)
                self._loss_networks["critic"] = load_frozen_network(student, critic.path)

    def get_dataset_specs(
        self, portraits: PortraitDataset, simulated_count: int
    ) -> list[DatasetSpec]:
        return [define_lensless_pairs(portraits, self._renderer, simulated_count)]

    def make_sampler(self, *datasets: Batch) -> Sampler:
        pair_sampler = PairSampler(datasets[0])
        if self._targets and not self._targets.is_fitted:
            count = min(MAX_STATISTICS_FACES, 2 * len(datasets[0]["true"]))
            _, true = pair_sampler.sample_pairs(count, _BLEND_PROBABILITY).chunk(2, 1)
            self._targets.fit_statistics(true)

        def sample_batch(count: int) -> Batch:
            pairs = pair_sampler.sample_pairs(count, _BLEND_PROBABILITY)
            is_mirrored = expand_per_image(sample_bernoulli(count, 0.5))
            lensless, true = torch.where(is_mirrored, pairs.flip(3), pairs).chunk(2, 1)
            clean_fractions = (0.4 + 1.2 * torch.rand(count)).clamp(max=1)
            clean_fractions *= sample_bernoulli(count, _CLEAN_PROBABILITY)
            deviations = torch.tensor(_CROP_JITTER).expand(count, 3)
            crops = jitter_crops(FACE_SIZE, (FACE_SIZE - 1) / 2 * (1 + 1j), deviations, 0.5)
            return {
                "input": torch.lerp(lensless, true, expand_per_image(clean_fractions)),
                "target": true,
                "crop_grid": crops.compute_grid(FACE_SIZE),
            }

        return sample_batch

    def crop_faces(self, images: Tensor, batch: Batch) -> Tensor:
        """Return jittered crops, so that no fixed adversarial pattern can lower the losses."""
        return resample_images(images, batch["crop_grid"])

    def compute_identity_loss(self, restored: Tensor, target: Tensor) -> Tensor:
        teacher = self._loss_networks["teacher"]
        embedding, map14, map7 = teacher(restored)
        true_embedding, true_map14, true_map7 = teacher(target)
        map_loss = compute_mse(map14, true_map14) + compute_mse(map7, true_map7)
        loss = compute_cosine_loss(embedding, true_embedding) + _FEATURE_MAP_WEIGHT * map_loss
        if "critic" in self._loss_networks:
            critic = self._loss_networks["critic"]
            loss = loss + compute_cosine_loss(critic(restored), critic(target))
        return loss
