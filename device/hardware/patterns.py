"""Blink and beep patterns, and the state of the status light and the buzzer that they give."""

import math
import time
from dataclasses import dataclass, field
from typing import Generic, Literal, TypeVar

Colour = Literal["off", "red", "green", "amber"]
Value = TypeVar("Value")


@dataclass(frozen=True)
class BlinkPattern(Generic[Value]):
    """A sequence of (value, seconds) steps, which repeats for `duration` seconds."""

    steps: tuple[tuple[Value, float], ...]
    duration: float = math.inf

    def get_value(self, elapsed: float) -> Value | None:
        """Return the value `elapsed` seconds after the start, or None if the pattern has ended."""
        period = sum(seconds for _, seconds in self.steps)
        if elapsed >= self.duration or not period:
            return None
        remaining = elapsed % period
        for value, seconds in self.steps:
            remaining -= seconds
            if remaining < 0:
                return value
        return self.steps[-1][0]


def make_steady_pattern(colour: Colour) -> BlinkPattern[Colour]:
    return BlinkPattern(((colour, 1.0),))


def make_blink_pattern(colour: Colour, seconds: float) -> BlinkPattern[Colour]:
    return BlinkPattern(((colour, seconds), ("off", seconds)))


def make_beep_pattern(
    count: int, seconds: float, interval: float | None = None
) -> BlinkPattern[bool]:
    """Return `count` beeps of `seconds` each, played once or every `interval` seconds."""
    steps = ((True, seconds), (False, seconds)) * count
    duration = 2 * seconds * count
    if interval:
        return BlinkPattern((*steps, (False, interval - duration)))
    return BlinkPattern(steps, duration)


class PatternPlayer(Generic[Value]):
    """Holds the current pattern and the monotonic time at which it began. It is thread-safe."""

    def __init__(self) -> None:
        self._playing: tuple[BlinkPattern[Value], float] | None = None

    def play_pattern(self, pattern: BlinkPattern[Value] | None) -> None:
        self._playing = (pattern, time.monotonic()) if pattern else None

    def get_value(self) -> Value | None:
        if (playing := self._playing) is None:
            return None
        pattern, start_time = playing
        return pattern.get_value(time.monotonic() - start_time)


class IndicatorState:
    """The light and the buzzer. As in OSDP, a temporary `flash` overrides the `light`."""

    def __init__(self) -> None:
        self.light = PatternPlayer[Colour]()
        self.flash = PatternPlayer[Colour]()
        self.sound = PatternPlayer[bool]()

    def get_colour(self) -> Colour:
        return self.flash.get_value() or self.light.get_value() or "off"

    def is_sounding(self) -> bool:
        return bool(self.sound.get_value())


@dataclass
class ReaderState:
    """The state that an OSDP panel sets (`display`) and polls (`is_tampered`)."""

    display: IndicatorState = field(default_factory=IndicatorState)
    is_tampered: bool = False
