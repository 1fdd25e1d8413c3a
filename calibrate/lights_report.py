"""The result of `lensfr check-lights`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LampReport:
    name: str  # the illuminator's configured name
    pin: int
    side: str | None  # the side of the image that the illuminator lights; None if unknown
    share: float  # its fraction of the light on the face, while it is on
    margin: float  # `share` divided by the minimum that liveness detection needs


@dataclass(frozen=True)
class LightsReport:
    lamps: list[LampReport]
    margins: dict[str, float]  # each measure of the 3-D shading check, divided by its threshold
    seconds: float | None  # until liveness was accepted; None if it never was
    faults: list[str]  # each describes a fault that denies genuine users, and its remedy
    advice: list[str]
