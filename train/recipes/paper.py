"""The lensless paper's method: a UNet restores the whole of a conjugate decoding."""

from functools import partial

import cv2
import numpy as np
from torch import Tensor
from torch.nn import functional

from lensfr.arrays import Array
from lensfr.device.faces.alignment import FACE_SIZE, estimate_alignment
from lensfr.device.inference.session import Network
from lensfr.train.data.augmentation import normalise_images
from lensfr.train.data.cache import Batch, DatasetSpec, Example, sample_rows
from lensfr.train.data.paper import SENSOR_SIZE, PaperCamera, stretch_contrast
from lensfr.train.data.portraits import PortraitDataset
from lensfr.train.networks.teacher import Teacher
from lensfr.train.recipes.recipe import Sampler
from lensfr.train.recipes.restorer import BaseRestorerRecipe, LossWeights

_MARGIN = 60  # pixels round the aligned face, about as in LFW


class PaperRecipe(BaseRestorerRecipe):
    cpu_batch_size = 4
    gpu_batch_size = 48
    uses_per_example = 4

    def __init__(self, camera: PaperCamera, teacher: Network, weights: LossWeights) -> None:
        super().__init__(weights)
        self._camera = camera
        if weights.uses_identity:
            self._loss_networks["teacher"] = Teacher(teacher)

    def get_dataset_specs(
        self, portraits: PortraitDataset, simulated_count: int
    ) -> list[DatasetSpec]:
        generate_example = partial(self._generate_example, portraits)
        return [DatasetSpec("conjugates", generate_example, simulated_count, self._camera.name)]

    def make_sampler(self, *datasets: Batch) -> Sampler:
        def sample_batch(count: int) -> Batch:
            rows = sample_rows(datasets[0], count)
            return {key: normalise_images(images) for key, images in rows.items()}

        return sample_batch

    def crop_faces(self, images: Tensor, batch: Batch) -> Tensor:
        faces = images[..., _MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
        return functional.interpolate(faces, FACE_SIZE, mode="bilinear")

    def compute_identity_loss(self, restored: Tensor, target: Tensor) -> Tensor:
        """Return the paper's loss: the squared distance between the teacher's unit embeddings."""
        teacher = self._loss_networks["teacher"]
        differences: Tensor = teacher(restored)[0] - teacher(target)[0]
        return differences.square().sum(1).mean()

    def _generate_example(
        self, portraits: PortraitDataset, _: int, rng: np.random.Generator
    ) -> Example:
        portrait = portraits.sample_portrait(rng)
        matrix = estimate_alignment(portrait.landmarks) * (SENSOR_SIZE - 2 * _MARGIN) / FACE_SIZE
        matrix[:, 2] += _MARGIN
        photo: Array = cv2.warpAffine(
            portrait.photo, matrix, (SENSOR_SIZE, SENSOR_SIZE), borderMode=cv2.BORDER_REPLICATE
        )
        decoded = stretch_contrast(self._camera.reconstruct_photo(photo, "conjugate"))
        return {"input": decoded, "target": photo}
