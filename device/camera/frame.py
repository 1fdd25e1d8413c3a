"""A raw frame, its format and its exposure."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lensfr.arrays import Array
from lensfr.device.camera.illumination import ExposureTiming, FrameIllumination

BAYER_ORDERS = ("RGGB", "BGGR", "GRBG", "GBRG")

FRAME_RATE = 15
# Shortens the liveness challenge, but each frame collects a third less light.
FAST_FRAME_RATE = 25


class BayerSite(NamedTuple):
    """One position in the sensor's colour filter pattern, and the colour plane it belongs to."""

    plane: int
    row: int
    column: int
    # The pattern's period, in pixels.
    step: int
    channel: int | None = None

    def select_pixels(self, pixels: Array) -> Array:
        """Return a writable NumPy view of the pixels at this site."""
        view = pixels[self.row :: self.step, self.column :: self.step]
        return view if self.channel is None else view[..., self.channel]


@dataclass(frozen=True)
class RawFormat:
    """A sensor mode. The field names are stored in calibration.npz."""

    width: int
    height: int
    layout: str  # "grey", "colour" or one of BAYER_ORDERS
    bit_depth: int
    black_level: float

    @property
    def is_bayer(self) -> bool:
        return self.layout in BAYER_ORDERS

    @property
    def white_level(self) -> int:
        return (1 << self.bit_depth) - 1

    @property
    def clip_level(self) -> float:
        """The lowest count that is treated as clipped.

        It is slightly below the white level, which left-aligned data never reaches.
        """
        return self.white_level - self.white_level // 250

    @property
    def plane_count(self) -> int:
        return 1 if self.layout == "grey" else 3

    @property
    def sites(self) -> list[BayerSite]:
        if self.is_bayer:
            return [
                BayerSite("RGB".index(colour), index // 2, index % 2, 2)
                for index, colour in enumerate(self.layout)
            ]
        if self.layout == "colour":
            return [BayerSite(plane, 0, 0, 1, plane) for plane in range(3)]
        return [BayerSite(0, 0, 0, 1)]

    def __str__(self) -> str:
        return (
            f"{self.width}×{self.height} {self.layout}, {self.bit_depth}-bit, "
            f"black level {self.black_level:g}"
        )


@dataclass(frozen=True)
class Exposure:
    seconds: float
    gain: float = 1.0

    @property
    def total(self) -> float:
        """The exposure time multiplied by the analogue gain."""
        return self.seconds * self.gain

    def is_near(self, other: "Exposure") -> bool:
        """Return whether the two exposures are equal within the sensor's quantisation.

        The gain's tolerance is 13%, because some sensors have a minimum gain of 1.12.
        """
        tolerance_seconds = 0.05 * other.seconds + 50e-6
        is_time_near = abs(self.seconds - other.seconds) <= tolerance_seconds
        return is_time_near and abs(self.gain / other.gain - 1) < 0.13


@dataclass(frozen=True)
class Frame:
    # Raw counts: height × width, or height × width × RGB in the "colour" layout.
    pixels: Array
    format: RawFormat
    # None if the state of the illuminators is unknown.
    illumination: FrameIllumination | None = None
    # Monotonic time of arrival, in seconds.
    time: float = 0.0
    # None for a frame that was read from a file.
    exposure: Exposure | None = None
    # None unless the frame came from a real sensor.
    timing: ExposureTiming | None = None
    # The value of one count in the floating-point array that the frame was read from.
    unit: float = 1.0

    @property
    def is_float(self) -> bool:
        """Whether the counts are unrounded floats, whose clipping level is unknown."""
        return self.pixels.dtype.kind == "f"

    def rescale_to_unit(self, unit: float) -> "Frame":
        """Return this frame rescaled to `unit`, so that its counts compare with another frame's."""
        if unit == self.unit:
            return self
        black_level = np.float32(self.format.black_level)
        pixels = (self.pixels - black_level) * np.float32(self.unit / unit) + black_level
        return replace(self, pixels=pixels, unit=unit)

    def sample_rows(self) -> Array:
        """Return every 31st row, an odd stride that includes every Bayer colour.

        Lensless frames are spatially smooth, so these rows are representative.
        """
        return self.pixels[::31]

    def measure_mean_level(self) -> float:
        """Return the sampled pixels' mean, from 0 at the black level to 1 at the white level."""
        raw = self.format
        mean = float(self.sample_rows().mean())
        return (mean - raw.black_level) / (raw.white_level - raw.black_level)

    def measure_clipped_fraction(self) -> float:
        """Return the fraction of sampled pixels that are clipped, or 0 for a float frame."""
        if self.is_float:
            return 0.0
        rows = self.sample_rows()
        return int(np.count_nonzero(rows >= int(self.format.clip_level))) / rows.size
