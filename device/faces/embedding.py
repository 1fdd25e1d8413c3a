"""Runs the restoration and recognition networks on an aligned face crop."""

from typing import cast

import cv2
import numpy as np

from lensfr.arrays import Floats, Image
from lensfr.device.inference.session import Network


def restore_face(unet: Network, face: Image) -> Image:
    """Return `face` without the noise and artefacts of deconvolution."""
    planes = np.clip(unet(face)["face"], -1, 1)
    return cast(Image, cv2.convertScaleAbs(cv2.merge(list(planes)), alpha=127.5, beta=127.5))


def compute_embedding(recogniser: Network, face: Image) -> Floats:
    """Return a unit vector. The dot product of two such vectors is their cosine similarity."""
    vector = next(iter(recogniser(face).values())).ravel()
    embedding: Floats = vector / np.linalg.norm(vector)
    return embedding
