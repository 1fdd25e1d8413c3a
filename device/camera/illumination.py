"""The state of the two illuminators, and the illumination that a frame was exposed under."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np

# "left" is the illuminator that lights the left side of the upright image.
Side = Literal["left", "right"]

# The rows at which illumination is evaluated, as fractions of the sensor's height.
_SAMPLED_ROW_POSITIONS = (np.arange(8) + 0.5) / 8
# A frame counts as lit from one side if that side was on for this fraction of its exposure.
_MIN_SINGLE_SIDE_FRACTION = 0.8
# The illuminators' state must be known for this fraction of the exposure.
_MIN_KNOWN_FRACTION = 0.9
# Enough to detect a face at night.
_STANDBY_DUTY_CYCLE = 0.25


class DutyCycles(NamedTuple):
    """The PWM duty cycle of each illuminator, from 0 to 1."""

    left: float
    right: float


LEFT = DutyCycles(1, 0)
RIGHT = DutyCycles(0, 1)
OFF = DutyCycles(0, 0)


class DimmingTerm(NamedTuple):
    """One random term of the logarithm of the duty cycle in a liveness challenge."""

    # A "turn" term lasts until the side switches, and a "frame" term for one state.
    kind: Literal["turn", "frame"]
    # The sequence number of the state for which the term was sampled.
    sequence_number: int
    value: float
    # The standard deviation of the distribution that `value` was sampled from.
    deviation: float


@dataclass(frozen=True)
class IlluminatorState:
    """Which illuminator is on, and at what level, for about one frame period."""

    side: Side
    sequence_number: int = 0
    # The prior probability that `side` would differ from the previous state's.
    switch_probability: float = 0.0
    dimming_terms: tuple[DimmingTerm, ...] = ()
    is_challenge: bool = False
    is_standby: bool = False  # dimmed, because nobody is at the door

    @property
    def level(self) -> float:
        """The duty cycle, which is 1 when every dimming term is at +2 standard deviations."""
        if self.is_standby:
            return _STANDBY_DUTY_CYCLE
        return math.exp(sum(term.value - 2 * term.deviation for term in self.dimming_terms))

    @property
    def duty_cycles(self) -> DutyCycles:
        return DutyCycles(self.level, 0) if self.side == "left" else DutyCycles(0, self.level)


class ExposureTiming(NamedTuple):
    """The timing of a rolling-shutter exposure, in seconds."""

    # Monotonic time at which the first row's exposure starts.
    start: float
    # The exposure time of each row.
    seconds: float
    # The delay between the starts of the first and the last row.
    readout: float
    # The interval between consecutive frames.
    period: float

    @property
    def mid_exposure_time(self) -> float:
        return self.start + (self.seconds + self.readout) / 2


@dataclass(frozen=True)
class FrameIllumination:
    """The illuminator states that were active during one frame's exposure."""

    # Each state, and the fraction of the exposure for which it was active.
    state_fractions: tuple[tuple[IlluminatorState, float], ...]

    @classmethod
    def from_state(cls, state: IlluminatorState) -> Self:
        """Return the illumination of a frame that was exposed entirely under `state`."""
        return cls(((state, 1.0),))

    @classmethod
    def from_history(
        cls, timing: ExposureTiming, history: Sequence[tuple[float, IlluminatorState | None]]
    ) -> Self | None:
        """Return a frame's illumination, or None if `history` covers under 90% of its exposure.

        `history` holds (monotonic start time, state) in order, with None for an unknown state.
        """
        start_times = np.array([time for time, _ in history] + [np.inf])[:, None]
        row_delays = timing.readout * _SAMPLED_ROW_POSITIONS
        # The fraction of each sampled row's exposure that had elapsed when each state began.
        elapsed = (start_times - timing.start - row_delays) / timing.seconds
        fractions = np.diff(elapsed.clip(0, 1).mean(axis=1)).tolist()
        known_fractions = [
            (state, fraction)
            for (_, state), fraction in zip(history, fractions, strict=True)
            if state and fraction
        ]
        known_total = sum(fraction for _, fraction in known_fractions)
        if known_total >= _MIN_KNOWN_FRACTION:
            return cls(
                tuple((state, fraction / known_total) for state, fraction in known_fractions)
            )
        return None

    @property
    def dominant_state(self) -> IlluminatorState:
        """The state that was active for the largest fraction of the exposure."""
        return max(self.state_fractions, key=lambda state_fraction: state_fraction[1])[0]

    @property
    def left_fraction(self) -> float:
        """The fraction of the exposure during which the left illuminator was on."""
        return sum(fraction for state, fraction in self.state_fractions if state.side == "left")

    @property
    def is_mixed(self) -> bool:
        """Whether the side switched during the exposure."""
        return len({state.side for state, _ in self.state_fractions}) > 1

    @property
    def side(self) -> Side | None:
        """The side that was on for at least 80% of the exposure, or None if neither was."""
        if self.left_fraction >= _MIN_SINGLE_SIDE_FRACTION:
            return "left"
        if self.left_fraction <= 1 - _MIN_SINGLE_SIDE_FRACTION:
            return "right"
        return None
