"""Coded masks, as the fraction of light that each small square lets through."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from lensfr.arrays import Array, Floats

# The middle of each colour's band, in mm.
RED = 612.5e-6
GREEN = 535e-6
BLUE = 462.5e-6


class Mask(Protocol):
    @property
    def side(self) -> float:
        """The side of the square that holds the pattern."""

    def compute_transmission(self, positions: Array) -> Floats:
        """Return the open fraction of each cell of the grid positions × positions, centred on 0."""


@dataclass(frozen=True)
class ZonePlate:
    x: float
    y: float
    first_radius: float  # √(wavelength × focal length)
    zones: int  # odd zones are open, the central disc first

    @property
    def radius(self) -> float:
        return float(self.first_radius * self.zones**0.5)

    @property
    def min_feature_width(self) -> float:
        """The width of the outermost ring or, for a single zone, of the hole."""
        inner, outer = self.compute_ring_radii()[-1]
        return outer - inner if inner else 2 * outer

    @property
    def open_area(self) -> float:
        return (self.zones + 1) // 2 * np.pi * self.first_radius**2

    def compute_ring_radii(self) -> list[tuple[float, float]]:
        """Return the inner and outer radius of each open zone."""
        radii = (self.first_radius * np.sqrt(np.arange(self.zones + 1))).tolist()
        return list(zip(radii[::2], radii[1::2], strict=False))


@dataclass(frozen=True)
class ZonePlates:
    plates: tuple[ZonePlate, ...]

    @property
    def side(self) -> float:
        return 2 * float(max(max(abs(p.x), abs(p.y)) + p.radius for p in self.plates))

    def rotate_plates(self, degrees: float) -> "ZonePlates":
        """Return this mask turned about its centre."""
        plates = []
        for plate in self.plates:
            centre = complex(plate.x, plate.y) * np.exp(1j * np.radians(degrees))
            plates.append(replace(plate, x=centre.real, y=centre.imag))
        return ZonePlates(tuple(plates))

    def compute_transmission(self, positions: Array) -> Floats:
        pitch = positions[1] - positions[0]
        grid = np.zeros((len(positions), len(positions)), np.float32)
        for plate in self.plates:
            rows = np.flatnonzero(abs(positions - plate.y) < plate.radius + pitch)
            columns = np.flatnonzero(abs(positions - plate.x) < plate.radius + pitch)
            radius = np.hypot(positions[rows, None] - plate.y, positions[columns] - plate.x)
            for inner, outer in plate.compute_ring_radii():
                ring = np.clip((outer - radius) / pitch + 0.5, 0, 1)
                if inner:
                    ring -= np.clip((inner - radius) / pitch + 0.5, 0, 1)
                grid[np.ix_(rows, columns)] += ring
        return np.minimum(grid, 1)


@dataclass(frozen=True)
class Pinhole:
    """A cylindrical hole through a foil, whose wall blocks part of any oblique light."""

    diameter: float
    thickness: float

    @property
    def side(self) -> float:
        return self.diameter

    def compute_transmission(
        self, positions: Array, direction: tuple[float, float] = (0.0, 0.0)
    ) -> Floats:
        """Return the overlap of the hole's two ends, seen from the tangents in `direction`."""
        pitch = positions[1] - positions[0]
        x, y = np.array(direction) * self.thickness / 2
        radius = np.maximum(
            np.hypot(positions[:, None] - y, positions - x),
            np.hypot(positions[:, None] + y, positions + x),
        )
        return np.asarray(np.clip((self.diameter / 2 - radius) / pitch + 0.5, 0, 1), np.float32)

    def compute_open_fraction(self, tangent: Array) -> Floats:
        """Return the fraction of the hole's area that is open to light at each `tangent`."""
        shift = np.minimum(tangent * self.thickness / self.diameter, 1)
        overlap = 2 / np.pi * (np.arccos(shift) - shift * np.sqrt(1 - shift**2))
        return np.asarray(overlap, np.float32)


@dataclass(frozen=True, eq=False)
class Squares:
    """A square grid of open and closed features."""

    is_open: Array
    feature: float

    @property
    def side(self) -> float:
        return len(self.is_open) * self.feature

    def compute_transmission(self, positions: Array) -> Floats:
        pitch = positions[1] - positions[0]
        edges = np.arange(len(self.is_open) + 1) * self.feature - self.side / 2
        below = np.clip((edges - positions[:, None]) / pitch + 0.5, 0, 1)
        overlap = np.diff(below, axis=1).astype(np.float32)
        grid: Floats = overlap @ self.is_open.astype(np.float32) @ overlap.T
        return grid


@dataclass(frozen=True, eq=False)
class Spokes:
    """Open and closed sectors of a square, whose pattern looks the same at any distance."""

    is_open: Array
    side: float

    def compute_transmission(self, positions: Array) -> Floats:
        turns = np.arctan2(positions[:, None], positions) / (2 * np.pi) % 1
        inside = abs(positions) < self.side / 2
        sectors = self.is_open.take((turns * len(self.is_open)).astype(int), mode="wrap")
        return np.asarray(sectors & np.outer(inside, inside), np.float32)


def make_scattered_zone_plates(
    rng: np.random.Generator, gap: float, count: int = 9, zones: int = 9, spread: float = 1.3
) -> ZonePlates:
    """Return disjoint plates in a square of side `spread` mm, focused for G, R, G, B in turn."""
    radii = [((GREEN, RED, GREEN, BLUE)[i % 4] * gap) ** 0.5 for i in range(count)]
    for _ in range(200):
        plates: list[ZonePlate] = []
        for x, y in rng.uniform(-0.5, 0.5, (50 * count, 2)):
            first_radius = radii[len(plates)]
            free_side = spread - 2 * first_radius * zones**0.5
            candidate = ZonePlate(x * free_side, y * free_side, first_radius, zones)
            if all(
                np.hypot(candidate.x - p.x, candidate.y - p.y) > candidate.radius + p.radius
                for p in plates
            ):
                plates.append(candidate)
            if len(plates) == count:
                return ZonePlates(tuple(plates))
    raise ValueError(f"{count} plates of {zones} zones do not fit within {spread} mm")


def make_random_squares(
    rng: np.random.Generator, feature: float = 0.031, side: float = 2.0, open_fraction: float = 0.5
) -> Squares:
    count = int(side / feature)
    return Squares(rng.random((count, count)) < open_fraction, feature)


def make_mura(prime: int, feature: float) -> Squares:
    """Return one period of a modified uniformly redundant array."""
    is_square = np.isin(np.arange(prime), np.arange(prime) ** 2 % prime)
    is_open = is_square[:, None] == is_square
    is_open[:, 0] = True
    is_open[0] = False
    return Squares(is_open, feature)
