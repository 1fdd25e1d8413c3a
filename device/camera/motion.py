"""Motion detection, which costs a small fraction of reconstruction and face detection."""

import cv2
import numpy as np

from lensfr.arrays import Array
from lensfr.device.camera.frame import Frame

# Motion is a change in any thumbnail pixel that exceeds this fraction of the mean level plus
# `_NOISE_FRACTION_OF_WHITE` of the white level.
_MOTION_FRACTION_OF_MEAN = 0.02
_NOISE_FRACTION_OF_WHITE = 0.0005
_ACTIVE_SECONDS_AFTER_MOTION = 1.0
# Frames are also processed at this interval, in case motion stayed below the threshold.
_MAX_IDLE_SECONDS = 3.0


class MotionDetector:
    def __init__(self) -> None:
        self._reference_thumbnail: Array | None = None
        self._last_motion_time = 0.0
        self._last_processed_time = 0.0

    def should_process_frame(self, frame: Frame, now: float) -> bool:
        """Return whether there was recent motion, or no frame has been processed for too long.

        `now` is a monotonic time in seconds.
        """
        if self.detect_motion(frame):
            self._last_motion_time = now
        is_active = now - self._last_motion_time < _ACTIVE_SECONDS_AFTER_MOTION
        if is_active or now - self._last_processed_time >= _MAX_IDLE_SECONDS:
            self._last_processed_time = now
            return True
        return False

    def detect_motion(self, frame: Frame) -> bool:
        """Return whether `frame` differs from the last frame that had motion."""
        rows = np.asarray(frame.sample_rows()[:, ::5], np.float32) - np.float32(
            frame.format.black_level
        )
        thumbnail = cv2.resize(rows, (12, 6), interpolation=cv2.INTER_AREA)
        threshold = (
            _MOTION_FRACTION_OF_MEAN * thumbnail.mean()
            + _NOISE_FRACTION_OF_WHITE * frame.format.white_level
        )
        if (
            self._reference_thumbnail is None
            or abs(thumbnail - self._reference_thumbnail).max() > threshold
        ):
            self._reference_thumbnail = thumbnail
            return True
        return False
