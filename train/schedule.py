"""The length of a run, in steps or in seconds, and the run's progress through it."""

import math
import time
from dataclasses import dataclass

import torch
from torch import distributed

_MAX_CHECKPOINT_COUNT = 40
_MIN_CHECKPOINT_COUNT = 3
_MIN_CHECKPOINT_INTERVAL_STEPS = 100
_MIN_CHECKPOINT_INTERVAL_SECONDS = 30
_GENERATION_FRACTION = 0.4  # the maximum fraction of a time limit for generating examples


@dataclass
class Position:
    """How far a run has come. Checkpoints store it."""

    step: int = 0
    progress: float = 0.0  # through the learning rate schedule, from 0 to 1
    elapsed_seconds: float = 0.0  # counted under a time limit only


class StepSchedule:
    """Ends a run after `step_count` steps."""

    generation_seconds = math.inf

    def __init__(self, step_count: int, position: Position) -> None:
        self.position = position
        self.checkpoint_count = _clamp_checkpoint_count(step_count / _MIN_CHECKPOINT_INTERVAL_STEPS)
        self._step_count = step_count

    def advance_position(self) -> None:
        self.position.step += 1
        self.position.progress = self.position.step / self._step_count


class TimeSchedule:
    """Ends a run once it has lasted `limit_seconds`, summed over all its resumptions."""

    def __init__(self, limit_seconds: float, position: Position, device: torch.device) -> None:
        self.position = position
        self.checkpoint_count = _clamp_checkpoint_count(
            limit_seconds / _MIN_CHECKPOINT_INTERVAL_SECONDS
        )
        # A resumed run continues with the examples that are in the cache.
        self.generation_seconds = 0.0 if position.step else _GENERATION_FRACTION * limit_seconds
        self._limit_seconds = limit_seconds
        self._device = device
        self._start_time = time.monotonic() - position.elapsed_seconds
        self._last_step_seconds: float | None = None

    def advance_position(self) -> None:
        """Count a step, and spread the remaining progress evenly over the remaining time."""
        position = self.position
        position.step += 1
        position.elapsed_seconds = self._read_leader_clock()
        if position.elapsed_seconds >= self._limit_seconds:
            position.progress = 1.0
        elif self._last_step_seconds is not None:
            step_seconds = position.elapsed_seconds - self._last_step_seconds
            remaining_seconds = self._limit_seconds - self._last_step_seconds
            position.progress += (1 - position.progress) * step_seconds / remaining_seconds
        self._last_step_seconds = position.elapsed_seconds

    def _read_leader_clock(self) -> float:
        """Return the elapsed seconds of rank 0, so that all processes stop at the same step."""
        elapsed_seconds = time.monotonic() - self._start_time
        if not distributed.is_initialized():
            return elapsed_seconds
        shared = torch.tensor(elapsed_seconds, dtype=torch.float64, device=self._device)
        distributed.broadcast(shared, 0)
        return shared.item()


Schedule = StepSchedule | TimeSchedule


def _clamp_checkpoint_count(count: float) -> int:
    return max(_MIN_CHECKPOINT_COUNT, min(int(count), _MAX_CHECKPOINT_COUNT))
