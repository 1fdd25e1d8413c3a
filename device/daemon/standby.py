"""Decides when the illuminators are dimmed because nobody is at the door."""

from lensfr.device.camera.frame import Frame
from lensfr.device.camera.motion import MotionDetector
from lensfr.device.decision.illuminated_camera import IlluminatedCamera

STANDBY_DELAY_SECONDS = 5.0
# Dimming, and the change of exposure that follows it, would otherwise count as motion.
STANDBY_SETTLING_SECONDS = 1.5
# A visitor under a dimmed illuminator can be too faint for `MotionDetector`, but changes the
# frame's mean, which is far less noisy. The threshold is the sum of these two fractions.
_CHANGE_FRACTION_OF_MEAN = 0.02
_NOISE_FRACTION_OF_RANGE = 3e-5


class StandbyController:
    def __init__(self, camera: IlluminatedCamera) -> None:
        self._camera = camera
        self._motion_detector = MotionDetector()
        self._reference_level = 0.0
        self._last_active_at = 0.0
        self._settled_at = 0.0

    def update_standby(self, frame: Frame, is_camera_needed: bool) -> None:
        """Start the standby after a delay without motion, and end it at the first motion.

        `is_camera_needed` ends it even while motion is ignored.
        """
        if is_camera_needed or (self._detect_motion(frame) and frame.time >= self._settled_at):
            self._last_active_at = frame.time
        is_idle = frame.time - self._last_active_at >= STANDBY_DELAY_SECONDS
        if is_idle and not self._camera.prefers_standby:
            self._settled_at = frame.time + STANDBY_SETTLING_SECONDS
        self._camera.prefers_standby = is_idle

    def _detect_motion(self, frame: Frame) -> bool:
        level = frame.measure_mean_level()
        threshold = _CHANGE_FRACTION_OF_MEAN * abs(level) + _NOISE_FRACTION_OF_RANGE
        has_level_changed = abs(level - self._reference_level) > threshold
        if has_motion := self._motion_detector.detect_motion(frame) or has_level_changed:
            self._reference_level = level
        return has_motion
