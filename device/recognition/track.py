"""Associates a face across frames by patch correlation, without running a network."""

import logging
from collections import deque
from dataclasses import dataclass
from statistics import median

import cv2
import numpy as np

from lensfr.arrays import Array
from lensfr.device.faces.alignment import FACE_SIZE, compose_affine, estimate_alignment
from lensfr.device.faces.patch import PATCH_SIZE, Patch, register_features
from lensfr.device.faces.quality import compute_cycles_per_face
from lensfr.device.imaging.reconstruction import Reconstruction

# Over more frames than this, the facial expression changes.
MAX_FUSED_FRAMES = 12
_MAX_FRAME_AGE_SECONDS = 2.5
_MAX_FRAME_GAP_SECONDS = 0.7
# A frame continues the track if its correlation reaches this fraction of the recent median.
# Another face in the same position typically reaches 0.7, and the same face under the other
# illuminator 0.95. The access policy separates look-alikes by their embeddings.
_MIN_RELATIVE_CORRELATION = 0.88
# A frame that resolves fewer cycles across the face counts as noisy.
_MIN_CLEAN_CYCLES_PER_FACE = 20.0
# The lower bound on the median of a track's recent correlations.
_MIN_BASELINE_CORRELATION = 0.6
_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class TrackFrame:
    """One frame of a track."""

    reconstruction: Reconstruction
    landmarks: Array
    patch: Patch
    # The affine transform from `reconstruction` to the patch coordinates that the track shares.
    to_track: Array
    time: float
    exposure_seconds: float
    is_noisy: bool

    def compute_registered_patch(self) -> Patch:
        """Return this frame's patch, registered with those of the track's other frames."""
        return Patch.from_reconstruction(
            self.reconstruction, self.landmarks, self.to_track * FACE_SIZE / PATCH_SIZE
        )


@dataclass(frozen=True, eq=False)
class Track:
    """The most recent frames of one face, oldest first."""

    track_id: int
    frames: tuple[TrackFrame, ...]


class TrackAssociator:
    def __init__(self) -> None:
        self._track = Track(0, ())
        # The running mean of the track's registered patch features.
        self._mean_features: Array = np.zeros((PATCH_SIZE, PATCH_SIZE), np.float32)
        self._correlations = deque([1.0] * 3, maxlen=3)

    def get_last_landmarks(self, now: float) -> Array | None:
        """Return the tracked face's last landmarks, or None, first ending a timed-out track."""
        frames = self._track.frames
        if frames and not 0 < now - frames[-1].time <= _MAX_FRAME_GAP_SECONDS:
            self._track = Track(self._track.track_id, ())
            self._correlations.extend([1.0] * 3)
        return self._track.frames[-1].landmarks if self._track.frames else None

    def add_frame(
        self, reconstruction: Reconstruction, landmarks: Array, time: float, exposure_seconds: float
    ) -> Track:
        """Return the track with this frame appended, or a new track if the face may differ."""
        matrix = estimate_alignment(landmarks)
        patch = Patch.from_reconstruction(reconstruction, landmarks, matrix)
        to_patch = matrix * PATCH_SIZE / FACE_SIZE
        is_noisy = (
            compute_cycles_per_face(landmarks, reconstruction.cutoff_frequency)
            < _MIN_CLEAN_CYCLES_PER_FACE
        )
        track_id = self._track.track_id
        frames = self._track.frames
        is_tracking = self.get_last_landmarks(time) is not None
        patch_to_track = self._register_with_track(patch, is_noisy) if is_tracking else None
        if patch_to_track is None:
            track_id += 1
            frames = ()
            patch_to_track = np.eye(2, 3)
            _log.debug("Following face %d", track_id)
        registered_features = cv2.warpAffine(
            patch.features,
            patch_to_track,
            (PATCH_SIZE, PATCH_SIZE),
            borderMode=cv2.BORDER_REPLICATE,
        )
        weight = max(1 / (len(frames) + 1), 1 / 3)
        self._mean_features = cv2.addWeighted(
            self._mean_features, 1 - weight, registered_features, weight, 0
        )
        frame = TrackFrame(
            reconstruction,
            landmarks,
            patch,
            compose_affine(to_patch, patch_to_track),
            time,
            exposure_seconds,
            is_noisy,
        )
        recent = (
            earlier_frame
            for earlier_frame in frames[1 - MAX_FUSED_FRAMES :]
            if time - earlier_frame.time <= _MAX_FRAME_AGE_SECONDS
        )
        self._track = Track(track_id, (*recent, frame))
        return self._track

    def _register_with_track(self, patch: Patch, is_noisy: bool) -> Array | None:
        """Return the transform from `patch` to the track, or None if they correlate too little."""
        registered = register_features(self._mean_features, patch.features, perspective=False)
        baseline = max(median(self._correlations), _MIN_BASELINE_CORRELATION)
        min_correlation = _MIN_RELATIVE_CORRELATION * baseline
        correlation = registered[0] if registered else 0.0
        # A low correlation in a clean frame is a different face, and must not lower the baseline.
        if is_noisy or correlation >= min_correlation:
            self._correlations.append(correlation)
        if registered is None or correlation < min_correlation:
            return None
        return cv2.invertAffineTransform(registered[1]).astype(float)
