"""Low-resolution, linear-luminance face patches, for registering frames with each other."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

import cv2
import numpy as np

from lensfr.arrays import Array, Floats
from lensfr.device.camera.frame import Exposure
from lensfr.device.faces.alignment import FACE_SIZE, transform_points
from lensfr.device.imaging.reconstruction import Reconstruction

PATCH_SIZE = 56  # pixels across the aligned square
INNER_REGION = np.s_[18:51, 13:43]  # from the eyebrows to below the mouth

_REGISTRATION_MASK = np.zeros((PATCH_SIZE, PATCH_SIZE), np.uint8)
_REGISTRATION_MASK[14:53, 11:45] = 1
_ECC_TERMINATION_CRITERIA = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 1e-3


@dataclass(frozen=True, eq=False)
class Patch:
    # Normalised to a mean of 1 over `INNER_REGION`.
    luminance: Floats
    landmarks: Array
    # The mean over `INNER_REGION` before normalisation.
    mean_luminance: float

    @classmethod
    def from_reconstruction(
        cls, reconstruction: Reconstruction, landmarks: Array, matrix: Array
    ) -> "Patch":
        """Return a face's patch. `matrix` maps `reconstruction` to the full-size aligned crop."""
        # Warping at twice the size and then downsampling uses every source pixel, reducing noise.
        luminance: Array = cv2.pyrDown(reconstruction.warp_luminance(matrix, FACE_SIZE))
        mean_luminance = max(float(luminance[INNER_REGION].mean()), 1e-9)
        luminance /= mean_luminance
        return cls(
            luminance, transform_points(landmarks, matrix) * PATCH_SIZE / FACE_SIZE, mean_luminance
        )

    def normalise_exposure(self, exposure: Exposure | None) -> "Patch":
        """Return the patch with `mean_luminance` divided by the total exposure, if it is known."""
        return (
            replace(self, mean_luminance=self.mean_luminance / exposure.total) if exposure else self
        )

    @cached_property
    def features(self) -> Array:
        """The high-pass log luminance, which keeps eyes, brows and lips but not broad shading."""
        log_luminance: Array = np.log(np.maximum(self.luminance, 0) + 0.2)
        return log_luminance - cv2.GaussianBlur(log_luminance, (0, 0), 3)


def average_patches(patches: Sequence[Patch]) -> Patch:
    """Return the mean of `patches`, which must be registered with each other."""
    luminance = np.mean([patch.luminance for patch in patches], axis=0)
    landmarks = np.mean([patch.landmarks for patch in patches], axis=0)
    return Patch(luminance, landmarks, fmean(patch.mean_luminance for patch in patches))


def register_features(fixed: Array, moving: Array, perspective: bool) -> tuple[float, Array] | None:
    """Return the ECC correlation, and the transform from `fixed` to `moving` coordinates.

    Both arrays are `Patch.features`. The transform is a homography with `perspective`, and affine
    without. The result is None if the registration does not converge.
    """
    motion_model = cv2.MOTION_HOMOGRAPHY if perspective else cv2.MOTION_AFFINE
    initial_transform = np.eye(3 if perspective else 2, 3, dtype=np.float32)
    try:
        return cv2.findTransformECC(
            fixed,
            moving,
            initial_transform,
            motion_model,
            _ECC_TERMINATION_CRITERIA,
            _REGISTRATION_MASK,
            3,
        )
    except cv2.error:
        return None
