"""Writes a mask in fabrication formats: true to scale, with its polarity stated."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from lensfr.arrays import Array
from lensfr.calibrate.mask.search import Design
from lensfr.device.simulation.optics.masks import Pinhole, Squares, ZonePlate, ZonePlates

POLARITY = "Dark field: drawn shapes are CLEAR, and all the rest of the plate is opaque."
PLATE_SIDE_MM = 25.0  # the side of the square plate that hardware/spacer.scad holds

_OUTLINE_NOTE = f"The outline is the cut line of the {PLATE_SIDE_MM:g} mm plate. Do not expose it."
_OUTLINE = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * PLATE_SIDE_MM / 2
_TOLERANCE_MM = 2e-5  # between a circle and its polygon


def generate_polygons(mask: Design) -> Iterator[Array]:
    """Yield the open areas, in mm with y upwards. None has a hole, which GDSII cannot hold."""
    if isinstance(mask, Pinhole):
        mask = ZonePlates((ZonePlate(0, 0, mask.diameter / 2, 1),))
    if isinstance(mask, Squares):
        for row, cells in enumerate(mask.is_open):
            for start, end in np.flatnonzero(np.diff(cells, prepend=0, append=0)).reshape(-1, 2):
                corners = np.array([[start, row], [end, row], [end, row + 1], [start, row + 1]])
                yield (corners * mask.feature - mask.side / 2) * [1, -1]
        return
    for plate in mask.plates:
        for inner, outer in plate.compute_ring_radii():
            steps = int(np.pi * (outer / 8 / _TOLERANCE_MM) ** 0.5) + 2
            arc = np.exp(1j * np.linspace(0, np.pi, steps))
            half = np.concatenate([outer * arc, inner * arc[::-1]])
            for shape in (half, -half) if inner else (outer * np.append(arc[:-1], -arc[:-1]),):
                yield np.column_stack([shape.real + plate.x, shape.imag - plate.y])


def _write_gdsii(mask: Design, path: Path) -> None:
    import gdstk

    library = gdstk.Library("LENSFR", unit=1e-6, precision=1e-9)
    cell = library.new_cell("DRAWN_IS_CLEAR")
    cell.add(
        *(gdstk.Polygon((1000 * points).tolist(), layer=1) for points in generate_polygons(mask))
    )
    cell.add(gdstk.Label(POLARITY, (0, -600 * mask.side), layer=63))
    # A shop that exposed a filled outline would clear the whole plate, so it is a path of no width.
    corners = (1000 * _OUTLINE[[0, 1, 2, 3, 0]]).tolist()
    cell.add(gdstk.FlexPath(corners, 0, simple_path=True, layer=62))
    cell.add(gdstk.Label(f"Layer 62: {_OUTLINE_NOTE}", (0, -450 * PLATE_SIDE_MM), layer=63))
    library.write_gds(path)


def _write_dxf(mask: Design, path: Path) -> None:
    from ezdxf import units
    from ezdxf.filemanagement import new

    drawing = new("R2000", units=units.MM)
    drawing.layers.add("CLEAR")
    drawing.layers.add("OUTLINE")
    drawing.layers.add("NOTES")
    space = drawing.modelspace()
    for points in generate_polygons(mask):
        space.add_lwpolyline(points.tolist(), close=True, dxfattribs={"layer": "CLEAR"})
    space.add_lwpolyline(_OUTLINE.tolist(), close=True, dxfattribs={"layer": "OUTLINE"})
    note = {"layer": "NOTES", "insert": (-mask.side / 2, -0.6 * mask.side)}
    text = f"{POLARITY} {_OUTLINE_NOTE} Do not print NOTES."
    space.add_text(text, height=mask.side / 70, dxfattribs=note)
    drawing.saveas(path)


def _write_svg(mask: Design, path: Path) -> None:
    side = f"{PLATE_SIDE_MM:g}"
    corner = f"{-PLATE_SIDE_MM / 2:g}"
    shapes = (
        " ".join(f"{x:.6f},{-y:.6f}" for x, y in points) for points in generate_polygons(mask)
    )
    path.write_text(
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{side}mm" height="{side}mm" '
        f'viewBox="{corner} {corner} {side} {side}">\n'
        "<desc>White is CLEAR. Black is opaque, and its edge is the plate's outline.</desc>\n"
        f'<rect x="{corner}" y="{corner}" width="{side}" height="{side}" fill="black"/>\n'
        f'<path fill="white" d="{" ".join(f"M{shape}Z" for shape in shapes)}"/>\n</svg>\n',
        "ascii",
    )


# The writer for each file suffix, and the library that the writer needs.
WRITERS: dict[str, tuple[Callable[[Design, Path], None], str | None]] = {
    ".gds": (_write_gdsii, "gdstk"),
    ".dxf": (_write_dxf, "ezdxf"),
    ".svg": (_write_svg, None),
}
