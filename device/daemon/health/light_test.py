"""Measures how much light each illuminator adds to the raw frame. It needs no face."""

from dataclasses import dataclass
from statistics import fmean

from lensfr.device.camera.frame import Frame
from lensfr.device.camera.illumination import LEFT, OFF, RIGHT, DutyCycles, Side
from lensfr.device.decision.illuminated_camera import IlluminatedCamera

# Light levels are fractions of the sensor's range. One 12-bit count is 2.6e-4.
DARK_LEVEL = 6.5e-5
_MIN_DETECTABLE_LEVEL = 1.5e-5  # several times the noise in the mean of a frame's sampled rows
# The two illuminators are compared only if the brighter one adds at least this light level, and at
# least `_MIN_FRACTION_OF_AMBIENT` of the ambient level.
_MIN_COMPARABLE_LEVEL = 2.5e-4
_MIN_FRACTION_OF_AMBIENT = 0.1
# Limits on the light that one illuminator adds, as a fraction of what the other adds.
_MAX_DEAD_RATIO = 0.1
_MIN_WORKING_RATIO = 0.3
_MAX_AMBIENT_DRIFT = 0.01  # as a fraction, during one measurement

_FRAMES_PER_STEP = 2
_MAX_CLIPPED_FRACTION = 0.01
_TIMEOUT_SECONDS = 5.0


@dataclass(frozen=True)
class LightTestResult:
    """The level without illuminators, and what each one adds to it, at one exposure."""

    ambient: float
    left: float
    right: float

    def is_dark(self, limit_factor: float = 1) -> bool:
        """Return whether ambient and reflected light are under their limits × `limit_factor`."""
        has_reflection = max(self.left, self.right) >= limit_factor * _MIN_DETECTABLE_LEVEL
        return self.ambient < limit_factor * DARK_LEVEL and not has_reflection

    @property
    def has_reflection(self) -> bool:
        """Whether both illuminators add clearly more than noise or a drift of the ambient light."""
        min_level = max(3 * _MIN_DETECTABLE_LEVEL, _MAX_AMBIENT_DRIFT * self.ambient)
        return min(self.left, self.right) >= min_level

    @property
    def dead_side(self) -> Side | None:
        """The illuminator that adds no light although the other does, or None."""
        if (ratio := self._compute_ratio()) is None or abs(ratio) > _MAX_DEAD_RATIO:
            return None
        return "left" if self.left < self.right else "right"

    @property
    def shows_both_working(self) -> bool:
        return (self._compute_ratio() or 0) > _MIN_WORKING_RATIO

    def _compute_ratio(self) -> float | None:
        """Return the dimmer illuminator's light over the brighter's, or None if both are faint."""
        dimmer, brighter = sorted((self.left, self.right))
        if brighter < max(_MIN_COMPARABLE_LEVEL, _MIN_FRACTION_OF_AMBIENT * self.ambient):
            return None
        return dimmer / brighter


class LightTest:
    """Overrides the illuminators with three states in turn, which takes about 1.5 seconds."""

    def __init__(self, camera: IlluminatedCamera, now: float, is_reversed: bool) -> None:
        # The dark step is first, so that the exposure has recovered when recognition resumes.
        self._remaining_steps = [OFF, RIGHT, LEFT] if is_reversed else [OFF, LEFT, RIGHT]
        self._camera = camera
        self._deadline = now + _TIMEOUT_SECONDS
        # For each step, its frames' light levels divided by their total exposures.
        self._samples: dict[DutyCycles, list[float]] = {OFF: [], LEFT: [], RIGHT: []}
        self.is_finished = False
        self.result: LightTestResult | None = None  # stays None after a timeout
        camera.requested_override = OFF

    def add_frame(self, frame: Frame) -> None:
        assert frame.timing
        assert frame.exposure
        if frame.time > self._deadline:
            self.cancel()
            return
        override, applied_at = self._camera.applied_override
        if override != self._camera.requested_override or frame.timing.start < applied_at:
            return
        if override is None:
            self.is_finished = True
        elif frame.measure_clipped_fraction() <= _MAX_CLIPPED_FRACTION:
            self._samples[override].append(frame.measure_mean_level() / frame.exposure.total)
            if len(self._samples[override]) == _FRAMES_PER_STEP:
                self._finish_step(frame.exposure.total)

    def cancel(self) -> None:
        self._camera.requested_override = None
        self.is_finished = True

    def _finish_step(self, total_exposure: float) -> None:
        del self._remaining_steps[0]
        self._camera.requested_override = next(iter(self._remaining_steps), None)
        if not self._remaining_steps:
            levels = {
                step: fmean(values) * total_exposure for step, values in self._samples.items()
            }
            ambient = levels[OFF]
            self.result = LightTestResult(ambient, levels[LEFT] - ambient, levels[RIGHT] - ambient)
