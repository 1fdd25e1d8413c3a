"""The interface between the training loop and one model's data and losses."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from torch import Tensor, nn

from lensfr.device.inference.manifest import Role
from lensfr.train.data.cache import Batch, DatasetSpec
from lensfr.train.data.portraits import PortraitDataset

Sampler = Callable[[int], Batch]  # returns the given number of random samples


class Recipe(ABC):
    """A recipe creates tensors on the default device, with PyTorch's global random generator."""

    role: ClassVar[Role]
    output_names: ClassVar[tuple[str, ...]]  # in the exported model
    requires_quality_filter: ClassVar[bool] = True  # whether blurred faces and profiles are skipped
    cpu_batch_size: ClassVar[int]
    gpu_batch_size: ClassVar[int]
    uses_per_example: ClassVar[int]  # limits how many examples a short run simulates

    network: nn.Module

    def get_frozen_networks(self) -> list[nn.Module]:
        """Return the networks that the sampler and the losses use, and that are not trained."""
        return []

    @abstractmethod
    def get_dataset_specs(
        self, portraits: PortraitDataset, simulated_count: int
    ) -> list[DatasetSpec]:
        """Return the datasets to generate before training."""

    @abstractmethod
    def make_sampler(self, *datasets: Batch) -> Sampler:
        """Return a sampler over the generated datasets.

        The key "input" holds the network's input.
        """

    @abstractmethod
    def get_loss_weights(self, progress: float) -> Mapping[str, float]:
        """Return the weight of each loss term at `progress` (0 to 1) through the run."""

    @abstractmethod
    def compute_losses(self, output: Any, batch: Batch) -> dict[str, Tensor]:
        """Return the unweighted loss terms by name."""

    def get_preview_rows(self, output: Any, batch: Batch) -> list[Tensor]:
        """Return the rows of images, from −1 to 1, for samples.png."""
        return [batch["input"]]
