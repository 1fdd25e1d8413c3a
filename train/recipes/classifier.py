"""Trains the classifier on drawn accessories, and on the real ones that a label file lists."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lensfr.arrays import Array
from lensfr.device.faces.alignment import REFERENCE_LANDMARKS, estimate_alignment, warp_face
from lensfr.device.recognition.accessories import (
    ACCESSORIES,
    CLASSIFIER_INPUT_SIZE,
    prepare_classifier_input,
)
from lensfr.errors import LensfrError
from lensfr.train.data.augmentation import (
    degrade_images,
    jitter_colour,
    jitter_crops,
    normalise_images,
)
from lensfr.train.data.cache import Batch, DatasetSpec, Example, sample_rows
from lensfr.train.data.designs import DESIGN_GENERATORS
from lensfr.train.data.labels import read_labels
from lensfr.train.data.portraits import Portrait, PortraitDataset
from lensfr.train.data.renderer import Renderer
from lensfr.train.networks.classifier import Classifier
from lensfr.train.recipes.recipe import Recipe, Sampler

# The probability that each design is drawn, and the labels that it adds. Later ones go on top.
_DRAWINGS = {
    "beard": (0.24, {"beard"}),
    "glasses": (0.24, {"glasses"}),
    "sunglasses": (0.2, {"glasses", "sunglasses"}),
    "headscarf": (0.1, {"headwear"}),
    "mask": (0.18, {"mask"}),
    "cap": (0.18, {"headwear"}),
}
_DRAWN_VARIANT_COUNT = 3  # of each photo
_LENSLESS_DRAWN_PROBABILITY = 0.6
_DESIGN_LANDMARK_DEVIATION = 1.5  # pixels
_ALIGNMENT_ERROR = (1.2, 0.05, 3.0)  # input pixels, log scale and degrees


class ClassifierRecipe(Recipe):
    role = "classifier"
    output_names = ("accessories",)
    requires_quality_filter = False
    cpu_batch_size = 96
    gpu_batch_size = 768
    uses_per_example = 20

    def __init__(self, renderer: Renderer, labels_path: Path) -> None:
        self.network = Classifier()
        self._renderer = renderer
        self._labels = {
            file_name: set(accessories.split())
            for file_name, (accessories,) in read_labels(labels_path, ["accessories"]).items()
        }
        self._cache_key = renderer.cache_key, labels_path.read_text()

    def get_loss_weights(self, progress: float) -> Mapping[str, float]:
        return {"accessories": 1.0}

    def get_dataset_specs(
        self, portraits: PortraitDataset, simulated_count: int
    ) -> list[DatasetSpec]:
        generate_photos = partial(self._generate_photos, portraits)
        generate_lensless = partial(self._generate_lensless_face, portraits)
        return [
            DatasetSpec("worn-photos", generate_photos, len(portraits), self._cache_key),
            DatasetSpec("worn-lensless", generate_lensless, simulated_count, self._cache_key),
        ]

    def make_sampler(self, *datasets: Batch) -> Sampler:
        photos, lensless = datasets
        if not (photos and lensless):
            raise LensfrError("The file of --labels lists too few of the portraits in FACES.")
        originals = {key: values[:, 0] for key, values in photos.items()}
        drawn = {key: values[:, 1:].flatten(0, 1) for key, values in photos.items()}
        return partial(_sample_batch, [(originals, 0.4), (drawn, 0.35), (lensless, 0.25)])

    def compute_losses(self, output: Tensor, batch: Batch) -> dict[str, Tensor]:
        return {"accessories": functional.binary_cross_entropy_with_logits(output, batch["labels"])}

    def _generate_photos(
        self, portraits: PortraitDataset, index: int, rng: np.random.Generator
    ) -> Example | None:
        """Return a photo's face as it is, followed by variants with drawn accessories."""
        labels = self._labels.get(portraits.get_file_name(index))
        if labels is None or (portrait := portraits.get_portrait(index, rng)[1]) is None:
            return None
        crop = warp_face(portrait.photo, estimate_alignment(portrait.landmarks))
        variants = [(crop, labels)]
        for _ in range(_DRAWN_VARIANT_COUNT):
            landmarks = rng.normal(REFERENCE_LANDMARKS, _DESIGN_LANDMARK_DEVIATION)
            variant, variant_labels = _draw_designs(Portrait(crop, landmarks), labels, rng)
            variants.append((variant.photo, variant_labels))
        return {
            "faces": np.stack([prepare_classifier_input(face) for face, _ in variants]),
            "labels": np.stack([_encode_labels(names) for _, names in variants]),
        }

    def _generate_lensless_face(
        self, portraits: PortraitDataset, index: int, rng: np.random.Generator
    ) -> Example | None:
        labels = self._labels.get(portraits.get_file_name(index))
        if labels is None or (portrait := portraits.get_portrait(index, rng)[1]) is None:
            return None
        if rng.random() < _LENSLESS_DRAWN_PROBABILITY:
            portrait, labels = _draw_designs(portrait, labels, rng)
        face, _ = self._renderer.capture_portrait(portrait, index, rng).crop_face_pair(rng)
        return {"faces": prepare_classifier_input(face), "labels": _encode_labels(labels)}


def _draw_designs(
    portrait: Portrait, labels: set[str], rng: np.random.Generator
) -> tuple[Portrait, set[str]]:
    """Return `portrait` with random accessories drawn on it, and its new labels."""
    photo = portrait.photo
    for name, (probability, added_labels) in _DRAWINGS.items():
        if rng.random() < probability:
            photo = DESIGN_GENERATORS[name](rng).draw(photo, portrait.landmarks)
            labels = labels | added_labels
    if "mask" in labels:
        labels = labels - {"beard"}
    return Portrait(photo, portrait.landmarks), labels


def _encode_labels(labels: set[str]) -> Array:
    return np.array([name in labels for name in ACCESSORIES], np.float32)


def _sample_batch(datasets: list[tuple[Batch, float]], count: int) -> Batch:
    """Return about `count` augmented examples, with the given fraction from each dataset."""
    parts = [sample_rows(dataset, round(count * fraction)) for dataset, fraction in datasets]
    faces = normalise_images(torch.cat([part["faces"] for part in parts]))
    centre = (CLASSIFIER_INPUT_SIZE - 1) / 2 * (1 + 1j)
    deviations = torch.tensor(_ALIGNMENT_ERROR).expand(len(faces), 3)
    faces = jitter_crops(CLASSIFIER_INPUT_SIZE, centre, deviations, 0.5).warp_images(faces)
    return {
        "input": degrade_images(jitter_colour(faces, 0.12), 0.3),
        "labels": torch.cat([part["labels"] for part in parts]),
    }
