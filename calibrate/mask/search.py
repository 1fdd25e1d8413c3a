"""The search for each kind of mask, which yields candidates with their scores."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from lensfr.arrays import Array
from lensfr.calibrate.mask.objective import CELL_MM, MaskObjective
from lensfr.device.simulation.optics.masks import (
    BLUE,
    GREEN,
    RED,
    Pinhole,
    Squares,
    ZonePlate,
    ZonePlates,
    make_mura,
    make_random_squares,
)
from lensfr.errors import LensfrError

Design = ZonePlates | Squares | Pinhole
Candidates = Iterator[tuple[float, Design]]

_DESIGN_WAVELENGTHS = BLUE, 500e-6, GREEN, 555e-6, 575e-6, 590e-6, RED
_PLATE_COUNTS = (1, 2, 3, 4, 6, 9, 14)
_MOVE_COUNT = 600
_MAX_ZONES = 41
# An array's score loses this fraction for each mm of its width, since the objective predicts the
# artefacts of wide arrays less reliably than those of one zone plate.
_PENALTY_PER_MM = 0.08
_MIN_SEPARATION_MM = 0.07  # beyond this, two plates' light does not interfere at a face's scale
_SQUARE_FEATURES = 0.035, 0.05, 0.07  # feature widths in mm, for a gap of 3 mm
_SQUARE_COUNTS = 7, 19
_STOCK_PINHOLE_DIAMETERS = 0.04, 0.05, 0.075, 0.1, 0.15, 0.2


@dataclass(frozen=True)
class Limits:
    feature: float  # the width in mm of the narrowest feature that can be fabricated
    side: float
    thickness: float = 0.05  # the thickness of a pinhole's foil, in mm


def search_zone_plates(
    objective: MaskObjective, limits: Limits, rng: np.random.Generator
) -> Candidates:
    """Yield the result of a random hill climb for each number of plates."""
    designs = _list_plate_designs(objective.gap, limits)
    get_plate_otf = cache(lambda plate: objective.compute_otf(ZonePlates((plate,))))

    # A plate's OTF is isotropic, so each sample frequency gets a random direction. On a regular
    # grid, the search would overfit by placing the array's spectral zeros between the samples.
    rotated_frequencies = np.hypot(objective.fy[:, None], objective.fx).ravel()
    rotated_frequencies = rotated_frequencies * np.exp(
        2j * np.pi * rng.random(len(rotated_frequencies))
    )
    fx = rotated_frequencies.real
    fy = rotated_frequencies.imag

    def is_feasible(plates: list[ZonePlate]) -> bool:
        return ZonePlates(tuple(plates)).side <= limits.side and all(
            math.hypot(a.x - b.x, a.y - b.y) >= a.radius + b.radius + _MIN_SEPARATION_MM
            for a, b in itertools.combinations(plates, 2)
        )

    def score_plates(plates: list[ZonePlate]) -> float:
        if not is_feasible(plates):
            return -math.inf
        total = 0
        area = np.zeros((objective.cells, objective.cells), np.float32)
        for plate in plates:
            shift = np.exp(-2j * np.pi * (fx * plate.x + fy * plate.y))
            total += get_plate_otf(replace(plate, x=0, y=0)) * shift
            area[round(plate.y / CELL_MM), round(plate.x / CELL_MM)] += plate.open_area
        return objective.compute_score(np.asarray(total), area) * (
            1 - _PENALTY_PER_MM * ZonePlates(tuple(plates)).side
        )

    best_single_plate = max(designs, key=lambda kind: score_plates([kind]))
    smaller_plates = (
        replace(best_single_plate, zones=zones)
        for zones in range(1, best_single_plate.zones + 1, 2)
    )
    best_single_plate = max(smaller_plates, key=lambda kind: score_plates([kind]))
    yield score_plates([best_single_plate]), ZonePlates((best_single_plate,))
    for count in _PLATE_COUNTS[1:]:
        plates = [best_single_plate]
        for x, y in rng.uniform(-0.5, 0.5, (20 * count, 2)) * limits.side:
            extended = [*plates, replace(best_single_plate, x=x, y=y)]
            plates = extended if len(extended) <= count and is_feasible(extended) else plates
        best = score_plates(plates)
        for move in range(_MOVE_COUNT):
            index = rng.integers(len(plates))
            plate = plates[index]
            if move % 4:
                x, y = rng.normal((plate.x, plate.y), rng.choice([0.1, 0.5]))
                plate = replace(plate, x=x, y=y)
            else:
                plate = replace(designs[rng.integers(len(designs))], x=plate.x, y=plate.y)
            candidate = [*plates[:index], plate, *plates[index + 1 :]]
            if (candidate_score := score_plates(candidate)) > best:
                best = candidate_score
                plates = candidate
        yield best, ZonePlates(tuple(plates))


def _list_plate_designs(gap: float, limits: Limits) -> list[ZonePlate]:
    """Return for each wavelength the largest plate that can be printed, and two smaller ones."""
    designs: list[ZonePlate] = []
    for wavelength in _DESIGN_WAVELENGTHS:
        # A plate of one zone is a pinhole, which is enlarged to the minimum feature width if
        # necessary.
        first = max((wavelength * gap) ** 0.5, limits.feature / 2)
        plates = [ZonePlate(0, 0, first, zones) for zones in range(1, _MAX_ZONES + 1, 2)]
        printable = [
            p
            for p in plates
            if p.min_feature_width >= limits.feature and 2 * p.radius <= limits.side
        ]
        designs += dict.fromkeys(
            printable[len(printable) * thirds // 3 - 1] for thirds in (3, 2, 1) if printable
        )
    if not designs:
        raise LensfrError("No zone plate fits in that side. Raise --side, or lower --feature.")
    return designs


def search_pinholes(objective: MaskObjective, limits: Limits, _: np.random.Generator) -> Candidates:
    for diameter in _STOCK_PINHOLE_DIAMETERS:
        yield _score_mask(objective, Pinhole(diameter, limits.thickness))


def search_random_squares(
    objective: MaskObjective, limits: Limits, rng: np.random.Generator
) -> Candidates:
    for feature, count in _list_grid_sizes(objective, limits):
        yield _score_mask(objective, make_random_squares(rng, feature, feature * (count + 0.5)))


def search_muras(objective: MaskObjective, limits: Limits, _: np.random.Generator) -> Candidates:
    for feature, count in _list_grid_sizes(objective, limits):
        yield _score_mask(objective, make_mura(count, feature))


def _list_grid_sizes(objective: MaskObjective, limits: Limits) -> list[tuple[float, int]]:
    """Return (feature size, count) pairs near the optimal pinhole size, which grows with √gap."""
    sizes = {
        max(limits.feature, round(f * (objective.gap / 3) ** 0.5, 3)) for f in _SQUARE_FEATURES
    }
    grids = [(f, n) for f in sorted(sizes) for n in _SQUARE_COUNTS if f * n <= limits.side]
    if not grids:
        raise LensfrError("No grid fits in that side. Raise --side, or lower --feature.")
    return grids


def _score_mask(objective: MaskObjective, mask: Design) -> tuple[float, Design]:
    area: Array = objective.compute_open_area(mask)
    return objective.compute_score(objective.compute_otf(mask), area), mask


Search = Callable[[MaskObjective, Limits, np.random.Generator], Candidates]
# Each kind's search, and about how many candidates it yields.
SEARCHES: dict[str, tuple[Search, int]] = {
    "zone-plates": (search_zone_plates, len(_PLATE_COUNTS)),
    "pinhole": (search_pinholes, len(_STOCK_PINHOLE_DIAMETERS)),
    "random": (search_random_squares, len(_SQUARE_FEATURES) * len(_SQUARE_COUNTS)),
    "mura": (search_muras, len(_SQUARE_FEATURES) * len(_SQUARE_COUNTS)),
}
