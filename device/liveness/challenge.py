"""Generates the liveness challenge: a random sequence of illuminator sides and dimming levels.

Exactly one illuminator is on at any time. More than three flashes a second can trigger
photosensitive seizures, and a 10% change in luminance counts as a flash. Side switches and large
dimming steps therefore happen together, at most three times a second, and between them the level
stays within 10%. The standby's step is not counted: it comes at most twice in five seconds, and a
flash is a pair of opposing changes, so the limit allows six changes a second.
"""

import random
from collections import deque
from typing import Literal

from lensfr.device.camera.illumination import DimmingTerm, IlluminatorState, Side

_MAX_FLASHES_PER_WINDOW = 3
_FLASH_WINDOW_SECONDS = 1.02
# The probability of a side switch, in each frame in which the flash limit allows one.
_SWITCH_PROBABILITY = 0.4
# The standard deviation of each kind of dimming term, in log duty cycle.
_DIMMING_DEVIATIONS = {"turn": 0.12, "frame": 0.0245}


class ChallengeGenerator:
    def __init__(self, can_dim: bool, rng: random.Random | None = None) -> None:
        """Only a simulation may pass a seeded `rng`, because a challenge must be unpredictable."""
        self._can_dim = can_dim
        self._rng = rng or random.SystemRandom()
        self.state = IlluminatorState("left")
        self._turn_terms: tuple[DimmingTerm, ...] = ()
        self._flash_times: deque[float] = deque(maxlen=_MAX_FLASHES_PER_WINDOW)

    def advance_state(
        self, is_active: bool, now: float, prefers_standby: bool = False
    ) -> IlluminatorState:
        """Return the illuminators' next state at the monotonic time `now`.

        Unless the challenge `is_active`, the side stays fixed and the level returns to full power,
        or to the standby level if the caller `prefers_standby`.
        """
        side = self.state.side
        sequence_number = self.state.sequence_number + 1
        may_flash = self._may_flash(now)
        switch_probability = _SWITCH_PROBABILITY if is_active and may_flash else 0.0
        is_standby = prefers_standby and self._can_dim and not is_active
        if self._rng.random() < switch_probability:
            side = _get_opposite_side(side)
            self._turn_terms = self._sample_dimming_terms("turn", sequence_number)
            self._flash_times.append(now)
        elif self._turn_terms and may_flash and not is_active:
            self._turn_terms = ()
            self._flash_times.append(now)
        frame_terms = self._sample_dimming_terms("frame", sequence_number) if is_active else ()
        self.state = IlluminatorState(
            side,
            sequence_number,
            switch_probability,
            self._turn_terms + frame_terms,
            is_active,
            is_standby,
        )
        return self.state

    def reserve_flash(self, now: float) -> bool:
        """Count a change outside the challenge towards the flash limit, or return False."""
        if may_flash := self._may_flash(now):
            self._flash_times.append(now)
        return may_flash

    def _may_flash(self, now: float) -> bool:
        return (
            len(self._flash_times) < _MAX_FLASHES_PER_WINDOW
            or now - self._flash_times[0] > _FLASH_WINDOW_SECONDS
        )

    def _sample_dimming_terms(
        self, kind: Literal["turn", "frame"], sequence_number: int
    ) -> tuple[DimmingTerm, ...]:
        """Return one Gaussian term, truncated at two standard deviations, or none without PWM."""
        while abs(value := self._rng.gauss()) > 2:
            pass
        deviation = _DIMMING_DEVIATIONS[kind]
        if not self._can_dim:
            return ()
        return (DimmingTerm(kind, sequence_number, value * deviation, deviation),)


def _get_opposite_side(side: Side) -> Side:
    return "right" if side == "left" else "left"
