"""Classifies what a face wears, since people who wear the same thing resemble each other.

Every embedding that is stored or matched ends in the presence of each of `ACCESSORIES`. These
components are scaled down until they change no score, so they are cached, averaged into templates
and compared along with the rest of the vector.
"""

import cv2
import numpy as np

from lensfr.arrays import Array, Floats, Image
from lensfr.device.imaging.tone import decode_gamma, expose_for_skin
from lensfr.device.inference.session import Network

# The classifier's outputs in order, and the logits between which presence rises from 0 to 1.
# "glasses" includes sunglasses. The first three ranges are wide, because heavy frames and full
# beards give both higher logits and higher impostor scores than thin frames and stubble do.
_LOGIT_RANGES = {
    "glasses": (-2, 14),
    "headwear": (-2, 4),
    "beard": (-4, 8),
    "sunglasses": (-1, 1),
    "mask": (-1, 1),
}
ACCESSORIES = tuple(_LOGIT_RANGES)
CLASSIFIER_INPUT_SIZE = 56
# The accessories that hide too much of a face for it to be stored. Each is also a denial reason.
OCCLUSIONS = ("mask", "sunglasses")

_COMPONENT_SCALE = np.float32(1e-4)
_MIN_OCCLUSION_PRESENCE = 0.5


def prepare_classifier_input(crop: Image) -> Image:
    """Return the aligned `crop` at the classifier's size, with the exposure of a lensless face."""
    size = CLASSIFIER_INPUT_SIZE, CLASSIFIER_INPUT_SIZE
    resized: Array = cv2.resize(crop, size, interpolation=cv2.INTER_AREA)
    return expose_for_skin(decode_gamma(resized))


def classify_accessories(classifier: Network, crop: Image) -> Floats:
    """Return the accessory components for the aligned `crop`, averaged with its mirror image's."""
    image = prepare_classifier_input(crop)
    logits = (classifier(image)["accessories"] + classifier(image[:, ::-1])["accessories"]) / 2
    low, high = np.array(list(_LOGIT_RANGES.values()), np.float32).T
    components: Floats = _COMPONENT_SCALE * ((logits - low) / (high - low)).clip(0, 1)
    return components


def split_components(vectors: Floats) -> tuple[Floats, Floats]:
    """Return the recogniser's part of `vectors`, and their accessory components."""
    return vectors[..., : -len(ACCESSORIES)], vectors[..., -len(ACCESSORIES) :]


def compute_presence(vectors: Floats) -> Floats:
    """Return the degree, from 0 to 1, to which each face wears each of `ACCESSORIES`."""
    # Normalising a template lengthens its components a little.
    presence: Floats = (split_components(vectors)[1] / _COMPONENT_SCALE).clip(0, 1)
    return presence


def detect_occlusion(vector: Floats) -> str | None:
    """Return "mask" or "sunglasses" if the face of `vector` is covered, or else None."""
    presence = dict(zip(ACCESSORIES, compute_presence(vector), strict=True))
    return next((name for name in OCCLUSIONS if presence[name] >= _MIN_OCCLUSION_PRESENCE), None)
