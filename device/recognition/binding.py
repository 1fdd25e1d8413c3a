"""Checks that single frames show the same person as a fused face of the same visit."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from lensfr.arrays import Floats, Image
from lensfr.device.faces.embedding import compute_embedding
from lensfr.device.faces.face import Face
from lensfr.device.recognition.accessories import ACCESSORIES
from lensfr.device.recognition.fusion import MapFunction
from lensfr.device.recognition.pipeline import Pipeline

# A frame that matches at this FMR without restoration skips the UNet. Impostors score the same with
# and without it, so this adds a thousandth to the FMR of `Thresholds.same_track_threshold`.
_UNRESTORED_FMR = 1e-9


def matches_fused_face(
    pipeline: Pipeline, fused: Face, faces: Sequence[Face], map_function: MapFunction = map
) -> bool:
    """Return whether each of `faces` shows the person in `fused`.

    It uses the lightweight recogniser, which suffices for two images of one visit.
    """
    lightweight = pipeline.lightweight
    thresholds = lightweight.thresholds
    embed_pixels = partial(_embed_pixels, lightweight)
    reference, *embeddings = map_function(
        embed_pixels, [pipeline.get_restored_pixels(fused), *(face.pixels for face in faces)]
    )
    unrestored_threshold = thresholds.compute_threshold_at_fmr(_UNRESTORED_FMR)
    uncertain_faces = [
        face
        for face, embedding in zip(faces, embeddings, strict=True)
        if not embedding @ reference >= unrestored_threshold
    ]
    return all(
        embedding @ reference >= thresholds.same_track_threshold
        for embedding in map_function(
            lambda face: embed_pixels(pipeline.get_restored_pixels(face)), uncertain_faces
        )
    )


def _embed_pixels(pipeline: Pipeline, pixels: Image) -> Floats:
    """Return the whitened embedding. Its accessory components change no score, and are zero."""
    embedding = compute_embedding(pipeline.recogniser, pixels)
    return pipeline.thresholds.whiten_embeddings(np.pad(embedding, (0, len(ACCESSORIES))))
