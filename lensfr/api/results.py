"""The result types of the Python API."""

from dataclasses import dataclass
from pathlib import Path

from lensfr.device.gallery.person import Person


@dataclass(frozen=True)
class CalibrationResult:
    verdict: str  # "good" or "usable"
    advice: list[str]
    facts: dict[str, str]  # what the report lists, by heading
    report: Path  # the path of the PNG report


@dataclass(frozen=True)
class LeftOut:
    """A picture that an enrolment did not use."""

    picture: str  # the image's path, or its index in the list
    reason: str
    # Whether the image was unreadable or showed no single face, and not merely of low quality.
    is_error: bool

    def __str__(self) -> str:
        return f"{self.picture}: {self.reason}"


@dataclass(frozen=True)
class Enrolment:
    person: Person
    left_out: list[LeftOut]


@dataclass(frozen=True)
class Finding:
    """The health of one component. When it is not `ok`, `detail` says how to fix the fault."""

    part: str
    ok: bool
    detail: str
    warning: bool = False  # the component works, but needs attention


@dataclass(frozen=True)
class Revision:
    """Opaque numbers, each of which changes whenever its data does."""

    # The number of people saved, with their samples, groups, holidays and names in the log.
    people: int
    events: int


@dataclass(frozen=True)
class Model:
    name: str
    role: str
    licence: str
    credit: str
    accuracy: str | None
    installed: bool
    in_use: bool
    has_thresholds: bool  # a recogniser without them cannot be used for matching
