"""The result of a 1:N search, as the public API returns it."""

from dataclasses import dataclass, field
from typing import Literal

from lensfr.arrays import Floats
from lensfr.device.gallery.person import Person


@dataclass(frozen=True)
class Verdict:
    status: Literal["match", "unknown", "no_face", "poor_quality"]
    person: Person | None = None
    score: float | None = None
    reason: str | None = None
    embedding: Floats | None = field(default=None, compare=False, repr=False)  # of unit length
    threshold: float | None = field(default=None, compare=False)  # what `score` had to reach

    @property
    def name(self) -> str | None:
        return self.person.name if self.person else None
