"""The search for a face that is enrolled already."""

import numpy as np

from lensfr.arrays import Floats
from lensfr.device.recognition.index import GalleryIndex
from lensfr.device.recognition.system import RecognitionSystem


def find_matching_owners(
    recognition: RecognitionSystem, index: GalleryIndex, probes: Floats
) -> list[int]:
    """Return the owners in `index` whom a door would admit for any of `probes`, the best first.

    `probes` has one whitened embedding or template in each row.
    """
    owners, templates = index.templates
    if not len(owners):
        return []
    compute_offsets = recognition.thresholds.compute_offsets
    scores = np.max(
        [templates @ probe - compute_offsets(templates, probe) for probe in probes], axis=0
    )
    (matches,) = (scores >= recognition.matcher.compute_threshold(index)).nonzero()
    return [int(owners[match]) for match in sorted(matches, key=lambda match: -scores[match])]
