"""Multi-frame fusion in linear intensity, which reduces the noise that limits lensless images."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from itertools import repeat
from operator import iadd
from typing import Any

import cv2
import numpy as np

from lensfr.arrays import Array, Image
from lensfr.device.faces.alignment import compose_affine, transform_points
from lensfr.device.imaging.deconvolution import Deconvolver
from lensfr.device.imaging.reconstruction import Reconstruction
from lensfr.device.imaging.regularisation import SCENE_SPECTRUM_EXPONENT
from lensfr.device.imaging.summation import Addend, sum_measurements
from lensfr.device.imaging.tone import expose_for_skin
from lensfr.device.recognition.track import TrackFrame

# The built-in `map`, or an executor's `map` to use several cores.
MapFunction = Callable[..., Iterable[Any]]

# Frames are shifted and summed before they are filtered, if that misplaces no landmark by more than
# this many binned pixels.
_MAX_TRANSLATION_ERROR_PIXELS = 0.3


class FusedFace:
    """The weighted mean of one track's frames. Coordinates are those of the last frame."""

    def __init__(
        self,
        frames: Sequence[TrackFrame],
        deconvolver: Deconvolver,
        map_function: MapFunction = map,
    ) -> None:
        self._map_function = map_function
        track_to_last = cv2.invertAffineTransform(frames[-1].to_track)
        to_last_frame = [compose_affine(frame.to_track, track_to_last) for frame in frames]
        # Noisier frames, such as those before the exposure converged, get less weight.
        weights = (
            np.array([frame.reconstruction.cutoff_frequency for frame in frames])
            ** SCENE_SPECTRUM_EXPONENT
            + 1e-12
        )
        weights /= weights.sum()
        aligned_landmarks = [
            transform_points(frame.landmarks, transform)
            for frame, transform in zip(frames, to_last_frame, strict=True)
        ]
        self.landmarks: Array = np.average(aligned_landmarks, 0, weights)
        from_last_frame = np.array([cv2.invertAffineTransform(matrix) for matrix in to_last_frame])
        # The fused landmarks in each frame's own pixels: frames × 5 × (x, y).
        points = np.array([transform_points(self.landmarks, matrix) for matrix in from_last_frame])
        centres = points.mean(axis=1)
        motion_blurs = _estimate_motion_blur(frames, centres)
        groups = _group_by_translation(points - centres[:, None])

        def reconstruct_group(group: list[int]) -> Reconstruction:
            group_centre = np.average(centres[group], 0, weights[group])
            addends = [
                Addend(
                    frames[index].reconstruction.measurement,
                    weights[index],
                    weights[index] / frames[index].patch.mean_luminance,
                    group_centre - centres[index],
                    motion_blurs[index],
                )
                for index in group
            ]
            return deconvolver.filter_measurement(sum_measurements(addends, len(frames)))

        self._reconstructions = list(map_function(reconstruct_group, groups))
        self._to_last_frame = [
            cv2.invertAffineTransform(np.average(from_last_frame[group], 0, weights[group]))
            for group in groups
        ]
        self.cutoff_frequency = sum(
            float(weights[group].sum()) * reconstruction.cutoff_frequency
            for group, reconstruction in zip(groups, self._reconstructions, strict=True)
        )

    def render_face(self, alignment: Array, size: int) -> Image:
        """Return the fused crop that `alignment` defines, exposed and white-balanced for skin."""
        transforms = [compose_affine(to_last, alignment) for to_last in self._to_last_frame]
        crops = self._map_function(
            Reconstruction.warp_linear_rgb, self._reconstructions, transforms, repeat(size)
        )
        return expose_for_skin(reduce(iadd, crops))


def _group_by_translation(shapes: Array) -> list[list[int]]:
    """Return the indices of each run of frames in which the face neither turns nor changes size.

    `shapes` are the same points of the face in each frame, relative to their centroid.
    """
    groups = [[0]]
    for index in range(1, len(shapes)):
        run = shapes[groups[-1][0] : index + 1]
        if abs(run - run.mean(axis=0)).max() <= _MAX_TRANSLATION_ERROR_PIXELS:
            groups[-1].append(index)
        else:
            groups.append([index])
    return groups


def _estimate_motion_blur(frames: Sequence[TrackFrame], positions: Array) -> Array:
    """Return the face's (x, y) displacement during each exposure, from its `positions`."""
    velocities = np.diff(positions, axis=0) / np.diff([frame.time for frame in frames])[:, None]
    if len(velocities) < 2:
        return np.zeros_like(positions)
    # To ignore jumps, use the smaller of the velocities before and after each frame, and zero
    # where their signs differ.
    before = velocities[:-1]
    after = velocities[1:]
    slower = np.where(abs(before) < abs(after), before, after)
    consistent = np.where(before * after > 0, slower, 0)
    exposure_times = [[frame.exposure_seconds] for frame in frames]
    motion_blurs: Array = np.pad(consistent, ((1, 1), (0, 0)), "edge") * exposure_times
    return motion_blurs
