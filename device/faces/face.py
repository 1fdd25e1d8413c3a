"""An aligned face crop before restoration, as the gallery stores it."""

from dataclasses import dataclass
from typing import Literal

from lensfr.arrays import Image

CaptureKind = Literal["photo", "lensless"]


@dataclass(frozen=True, eq=False)
class Face:
    pixels: Image
    kind: CaptureKind
