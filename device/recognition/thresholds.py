"""Converts false match rates (FMR) into score thresholds, and whitens embeddings."""

import hashlib
import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from lensfr.arrays import Array, Floats
from lensfr.device.inference.manifest import Manifest
from lensfr.device.recognition.accessories import (
    ACCESSORIES,
    OCCLUSIONS,
    compute_presence,
    split_components,
)
from lensfr.errors import ModelError

# Each FMR applies to the demographic group and condition with the highest impostor scores.
_SAME_IDENTITY_FMR = 1e-3
_DIFFERENT_IDENTITY_FMR = 2e-2
_SAME_TRACK_FMR = 1e-6
# Limits how far an offset can lower the threshold, since the fit may not hold for another camera.
_MIN_TEMPLATE_OFFSET = np.float32(-0.025)
# Format 1 manifests were measured on single frames, and impostors score higher on fused frames.
# This factor keeps their thresholds as strict as for 45 match attempts instead of three.
_FORMAT_1_SAFETY_FACTOR = 15
# For a recogniser whose manifest has no measured offsets.
_DEFAULT_ACCESSORY_OFFSET = 0.15


class Thresholds:
    """The score thresholds and the whitening transform of one recogniser."""

    def __init__(self, recogniser: Manifest) -> None:
        if recogniser.strangers is None:
            raise ModelError(
                f"The recogniser {recogniser.name} has no measured thresholds, so it may not judge "
                "anyone. Measure them with `lensfr-train deploy MODEL FACES`."
            )
        self._whitening = recogniser.strangers.decode_whitening_matrix()
        self.whitening_fingerprint = hashlib.sha256(self._whitening.tobytes()).hexdigest()[:8]
        self.dimensions = self._whitening.shape[1] + len(ACCESSORIES)
        self._offset_weights = recogniser.strangers.decode_offset_weights()
        # No template is occluded, so those accessories need no offset.
        offsets = dict.fromkeys(OCCLUSIONS, 0.0) | recogniser.accessory_offsets
        self._accessory_offsets = np.array(
            [offsets.get(name, _DEFAULT_ACCESSORY_OFFSET) for name in ACCESSORIES], np.float32
        )
        self._tails = recogniser.strangers.tails
        self._fmr_safety_factor = recogniser.caution
        if recogniser.format == 1:
            self._fmr_safety_factor *= _FORMAT_1_SAFETY_FACTOR
        self._same_identity_threshold = self.compute_threshold_at_fmr(_SAME_IDENTITY_FMR)
        # Two embeddings from one track must reach this score.
        self.same_track_threshold = self.compute_threshold_at_fmr(_SAME_TRACK_FMR)
        # A lower score than this shows that two embeddings are of different people.
        self.different_identity_threshold = self.compute_threshold_at_fmr(_DIFFERENT_IDENTITY_FMR)

    def matches_template(self, probe: Floats, references: Sequence[Floats] | Floats) -> bool:
        """Return whether `probe` matches the mean of `references` at an FMR of 1e-3.

        The maximum over `references` is not used, because its FMR grows with their number.
        """
        template = average_embeddings(np.asarray(references))
        score = template @ probe - self._compute_accessory_offsets(template, probe)
        return float(score) >= self._same_identity_threshold

    def select_same_identity(
        self, embeddings: Floats, references: Floats | None = None
    ) -> list[int]:
        """Return the indices of the `embeddings` that show the same person as `references`.

        Each match joins the cluster that the rest are compared with. Without `references`, the
        result is the largest cluster grown from three seeds.
        """
        if references is None or not len(references):
            # Subtracting 2 from the diagonal keeps self-comparisons out of the maxima.
            scores = embeddings @ embeddings.T - 2 * np.eye(len(embeddings))
            seed_indices = 0, scores.sum(axis=1).argmax(), scores.max(axis=1).argmax()
            return max(
                (
                    self.select_same_identity(embeddings, embeddings[[seed]])
                    for seed in seed_indices
                ),
                key=len,
            )
        selected: list[int] = []
        cluster = list(references)
        previous_count = -1
        while len(selected) > previous_count:
            previous_count = len(selected)
            for index, embedding in enumerate(embeddings):
                if index not in selected and self.matches_template(embedding, cluster):
                    selected.append(index)
                    if not any(np.array_equal(embedding, member) for member in cluster):
                        cluster.append(embedding)
        return sorted(selected)

    def get_match_threshold(self, fmr: float) -> float:
        """Return the threshold for one comparison, at `fmr` ÷ the model's safety factor."""
        return self.compute_threshold_at_fmr(fmr / self._fmr_safety_factor)

    def compute_offsets(self, templates: Floats, probe: Floats) -> Floats:
        """Return the amount to add to the threshold when each template is compared with `probe`."""
        offsets = compute_template_offsets(split_components(templates)[0], self._offset_weights)
        return offsets + self._compute_accessory_offsets(templates, probe)

    def compute_threshold_at_fmr(self, fmr: float) -> float:
        """Return the score that impostors reach at `fmr`, in the worst group and condition."""
        return max(self.compute_thresholds_by_case(fmr).values())

    def compute_thresholds_by_case(self, fmr: float) -> dict[str, float]:
        """Return the score that impostors reach at `fmr`, for each group and condition."""
        z_score = -NormalDist().inv_cdf(fmr)
        return {
            name: math.tanh(mean + z_score * deviation)
            for name, (mean, deviation) in self._tails.items()
        }

    def whiten_embeddings(self, vectors: Array) -> Floats:
        """Return stored `vectors` as they are matched: whitened, with accessory components."""
        embeddings, components = split_components(vectors)
        return np.concatenate([whiten_embeddings(embeddings, self._whitening), components], axis=-1)

    def _compute_accessory_offsets(self, templates: Floats, probe: Floats) -> Floats:
        """Return the sum of the offsets for the accessories that both faces wear."""
        shared_presence = np.minimum(compute_presence(templates), compute_presence(probe))
        offsets: Floats = shared_presence @ self._accessory_offsets
        return offsets


def compute_template_offsets(templates: Floats, weights: Floats) -> Floats:
    """Return the amount by which each template raises or lowers the match threshold.

    Impostors score higher against some kinds of face and image. Without these offsets, every
    template would need the threshold of the worst kind. The last of `weights` is the bias.
    """
    offsets: Floats = np.maximum(templates @ weights[:-1] + weights[-1], _MIN_TEMPLATE_OFFSET)
    return offsets


def average_embeddings(embeddings: Floats) -> Floats:
    """Return the mean of the rows of `embeddings`, normalised to unit length."""
    total: Floats = embeddings.sum(axis=0)
    total /= np.linalg.norm(total)
    return total


def whiten_embeddings(embeddings: Array, whitening: Floats) -> Floats:
    """Return `embeddings` transformed by `whitening`, whose last row is a bias, and normalised.

    Whitening suppresses the directions that many faces share, such as sex, skin colour and image
    quality. Those cause high impostor scores within a demographic group.
    """
    vectors: Floats = embeddings @ whitening[:-1]
    vectors += whitening[-1]
    vectors /= np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors
