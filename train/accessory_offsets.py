"""Measures how much higher two people score when they wear the same design of an accessory."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lensfr.device.faces.alignment import estimate_alignment, estimate_yaw, warp_face
from lensfr.device.faces.face import Face
from lensfr.device.recognition.accessories import compute_presence
from lensfr.device.recognition.pipeline import Pipeline
from lensfr.errors import LensfrError
from lensfr.train.data.designs import DESIGN_GENERATORS, Design
from lensfr.train.data.portraits import Portrait, PortraitDataset, split_sources

_DESIGN_NAMES = {
    "glasses": ("glasses",),
    "headwear": ("cap", "headscarf"),
    "beard": ("beard",),
}
_MAX_YAW = 0.12  # people face a door, and an accessory raises frontal faces' scores the most
_TAIL_Z_SCORE = 4.0  # about that of the threshold for a gallery of one person


def select_bare_portraits(
    pipeline: Pipeline, paths: Sequence[Path], count: int, rng: np.random.Generator
) -> list[Portrait]:
    """Return `count` sharp, frontal portraits from `paths`, of people who wear no accessory."""
    dataset = PortraitDataset(split_sources(paths)[0], pipeline.detector)
    portraits = []
    for index in range(len(dataset)):
        _, portrait = dataset.get_portrait(index, rng)
        if portrait is None or estimate_yaw(portrait.landmarks) > _MAX_YAW:
            continue
        face = _crop_face(portrait, Design([]))
        is_bare = not compute_presence(pipeline.classify_face(face)).any()
        if is_bare and not pipeline.check_photo_quality(face, portrait.landmarks):
            portraits.append(portrait)
        if len(portraits) == count:
            return portraits
    raise LensfrError(
        f"Only {len(portraits)} portraits are sharp, frontal and without accessories, and "
        f"--people is {count}. Give more portraits."
    )


def fit_accessory_offsets(
    pipeline: Pipeline, portraits: Sequence[Portrait], design_count: int, rng: np.random.Generator
) -> dict[str, float]:
    """Return, for each accessory, the most that a random design raises the impostor score tail."""
    bare_tail = _measure_score_tail(pipeline, portraits, Design([]))
    offsets = {}
    for accessory, names in _DESIGN_NAMES.items():
        designs = [
            DESIGN_GENERATORS[names[index % len(names)]](rng) for index in range(design_count)
        ]
        tails = [_measure_score_tail(pipeline, portraits, design) for design in designs]
        offsets[accessory] = round(max(0.0, max(tails) - bare_tail), 3)
    return offsets


def _measure_score_tail(pipeline: Pipeline, portraits: Sequence[Portrait], design: Design) -> float:
    """Return the impostor score at `_TAIL_Z_SCORE` among `portraits` that all wear `design`."""
    faces = [_crop_face(portrait, design) for portrait in portraits]
    embeddings = np.stack([pipeline.compute_embedding(face) for face in faces])
    scores = (embeddings @ embeddings.T)[np.triu_indices(len(faces), 1)]
    return float(scores.mean() + _TAIL_Z_SCORE * scores.std())


def _crop_face(portrait: Portrait, design: Design) -> Face:
    photo = design.draw(portrait.photo, portrait.landmarks)
    return Face(warp_face(photo, estimate_alignment(portrait.landmarks)), "photo")
