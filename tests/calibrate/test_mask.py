import json
import re
from xml.etree import ElementTree

import cv2
import ezdxf
import gdstk
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image, PngImagePlugin

from lensfr.calibrate.mask.cli import main
from lensfr.calibrate.mask.export import WRITERS
from lensfr.calibrate.mask.objective import MaskObjective
from lensfr.device.imaging.calibration import Calibration
from lensfr.device.simulation.optics.mask_file import read_mask, write_mask
from lensfr.device.simulation.optics.masks import (
    Pinhole,
    make_mura,
    make_random_squares,
    make_scattered_zone_plates,
)
from lensfr.device.simulation.optics.reference import MASKS
from lensfr.device.simulation.optics.sensor import Sensor
from lensfr.errors import LensfrError

PITCH_MM = 0.0005


def run_mask_command(*arguments, ok=True):
    result = CliRunner().invoke(main, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert (result.exit_code == 0) == ok, result.output
    return json.loads(result.stdout) if ok else result.stderr


def make_grid(side):
    count = int(np.ceil(side / PITCH_MM - 1e-6))
    return (np.arange(count) - (count - 1) / 2) * PITCH_MM


def read_polygons(path):
    """Return the polygons of a GDS, DXF or SVG file, in mm, with y increasing downwards."""
    if path.suffix == ".gds":
        (cell,) = gdstk.read_gds(path, unit=1e-3).top_level()
        assert "CLEAR" in cell.labels[0].text
        (outline,) = cell.paths
        assert outline.layers == (62,)
        assert np.ptp(outline.spine(), axis=0) == pytest.approx([25, 25])
        return [polygon.points * [1, -1] for polygon in cell.polygons]
    if path.suffix == ".dxf":
        drawing = ezdxf.readfile(path)
        assert drawing.units == 4  # millimetres
        assert "CLEAR" in drawing.modelspace().query("TEXT")[0].dxf.text
        (outline,) = drawing.modelspace().query('LWPOLYLINE[layer=="OUTLINE"]')
        assert np.ptp(outline.get_points("xy"), axis=0).tolist() == [25, 25]
        shapes = drawing.modelspace().query('LWPOLYLINE[layer=="CLEAR"]')
        return [np.array(shape.get_points("xy")) * [1, -1] for shape in shapes if shape.closed]
    root = ElementTree.parse(path).getroot()
    assert root.get("width") == root.get("viewBox").split()[2] + "mm" == "25mm"
    shapes = re.findall("M([^Z]*)Z", root.find("{*}path").get("d"))
    return [np.array(re.split("[ ,]", shape), float).reshape(-1, 2) for shape in shapes]


@pytest.mark.parametrize("suffix", [".png", ".svg", ".gds", ".dxf"])
@pytest.mark.parametrize(
    "make_mask",
    [
        lambda rng: make_scattered_zone_plates(rng, 3, 3, 15, 0.9),
        lambda rng: make_random_squares(rng, 0.031, 0.5),
        lambda _: make_mura(11, 0.04),
        lambda _: Pinhole(0.075, 0.05),
    ],
    ids=["zone plates", "random", "mura", "pinhole"],
)
def test_mask_export_each_format_matches_design(make_mask, suffix, rng, tmp_path):
    mask = make_mask(rng)
    path = tmp_path / f"mask{suffix}"
    positions = make_grid(mask.side)
    if suffix == ".png":
        write_mask(path, mask, 3, "imx477", 0.005)
        with Image.open(path) as image:
            assert 25.4 / image.info["dpi"][0] == pytest.approx(PITCH_MM)
            actual = np.asarray(image) == 255
    else:
        WRITERS[suffix][0](mask, path)
        canvas = np.zeros((len(positions),) * 2, np.uint8)
        for points in read_polygons(path):
            corners = np.round((points - positions[0]) / PITCH_MM * 256).astype(np.int32)
            cv2.fillPoly(canvas, [corners], 1, shift=8)
        actual = canvas > 0
    expected = mask.compute_transmission(positions) >= 0.5
    # The two rasters may differ only within one pixel of an edge.
    edges = cv2.morphologyEx(expected.astype(np.uint8), cv2.MORPH_GRADIENT, np.ones((3, 3))) > 0
    assert expected.mean() > 0.1
    assert np.array_equal(actual[~edges], expected[~edges])


def test_mura_correlated_with_decoder_has_flat_sidelobes():
    pattern = make_mura(19, 0.04).is_open
    decoder = np.where(pattern, 1, -1)
    decoder[0, 0] = 1
    correlation = np.fft.ifft2(np.fft.fft2(pattern) * np.fft.fft2(decoder).conj()).real.ravel()
    assert correlation == pytest.approx([pattern.sum()] + [0] * 360, abs=1e-6)


def test_mask_command_defaults_match_simulator_and_beat_reference(empty_home_cli, rng, tmp_path):
    metrics = run_mask_command("--gap", 3, "--out", tmp_path / "mask.png")
    mask, gap, _ = read_mask(tmp_path / "mask.png")
    positions = make_grid(mask.side)
    assert gap == 3
    expected_transmission = MASKS["balanced"](rng).compute_transmission(positions)
    assert abs(mask.compute_transmission(positions) - expected_transmission).mean() < 0.02
    objective = MaskObjective(Sensor(), 3)
    reference = MASKS["zone-plates"](np.random.default_rng(0))
    assert (
        metrics["worst_detail_cycles"]
        > objective.compute_detail(
            objective.compute_otf(reference), objective.compute_open_area(reference)
        )[0]
    )
    assert (tmp_path / "mask-report.png").stat().st_size > 50_000


@pytest.mark.parametrize("kind", ["zone-plates", "random", "MURA"])
def test_mask_command_feature_size_bounds_line_width(kind, tmp_path):
    options = "--kind", kind, "--feature", 12, "--gap", 2, "--side", 0.9, "--no-report"
    run_mask_command(*options, "--out", tmp_path / "a.png")
    mask, *_ = read_mask(tmp_path / "a.png")
    assert mask.side <= 0.9
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (int(0.0105 / mask.feature) | 1,) * 2)
    plate = np.pad(mask.is_open, 40)
    for region in (plate, ~plate):
        opened = cv2.morphologyEx(region.astype(np.uint8), cv2.MORPH_OPEN, kernel)
        assert opened.sum() > 0.96 * region.sum()


def test_simulator_designed_mask_grants_access(empty_home_cli, tmp_path):
    options = "--gap", 2.5, "--feature", 8, "--sensor", "imx708", "--no-report"
    run_mask_command(*options, "--out", tmp_path / "mine.png")
    rows = empty_home_cli.json("run", "--simulate", "--mask", tmp_path / "mine.png")
    assert [row["event"] for row in rows if row["name"]] == ["enrolled", "granted"]
    assert (
        Calibration.read_file(empty_home_cli.home / "simulation/calibration.npz").format.width
        == 2304
    )


def test_mask_command_pinhole_picks_stock_size_and_keeps_foil(tmp_path, rng):
    options = "--kind", "pinhole", "--no-report", "--out", tmp_path / "a.png"
    thin = run_mask_command(*options, "--thickness", 13)
    original = (tmp_path / "a.png").read_bytes()
    assert "--overwrite" in run_mask_command(*options, ok=False)
    assert (tmp_path / "a.png").read_bytes() == original
    thick = run_mask_command(*options, "--overwrite")
    assert read_mask(tmp_path / "a.png")[0] == MASKS["pinhole"](rng) == Pinhole(0.075, 0.05)
    assert thick["field_degrees"] < thin["field_degrees"]
    assert thick["oblique_detail_cycles"] < thin["oblique_detail_cycles"]


def test_objective_bright_background_prefers_smaller_plate(rng):
    objective = MaskObjective(Sensor(), 3)
    dim = {}
    scores = {}
    for name in ("balanced", "designed"):
        otf = objective.compute_otf(MASKS[name](rng))
        area = objective.compute_open_area(MASKS[name](rng))
        dim[name] = objective.compute_detail(otf, area, lux=100)[0]
        scores[name] = objective.compute_score(otf, area)
    assert dim["designed"] > dim["balanced"]
    assert scores["balanced"] > scores["designed"]


def test_mask_options_invalid_values_give_hints(empty_home_cli, save_image, tmp_path):
    assert ".gds" in run_mask_command("--out", tmp_path / "mask.pdf", ok=False)
    assert "--side" in run_mask_command(
        "--out", tmp_path / "a.png", "--feature", 200, "--side", 0.1, ok=False
    )
    photo = save_image("photo.png", np.full((50, 50), 255, np.uint8))
    assert "DPI" in empty_home_cli.run_expecting_failure("run", "--simulate", "--mask", photo)
    assert "zone-plates" in empty_home_cli.run_expecting_failure(
        "run", "--simulate", "--mask", "zoneplates"
    )


def test_mask_file_transparent_is_refused(empty_home_cli, tmp_path):
    image = Image.new("RGBA", (100, 100), (255, 255, 255, 0))
    image.paste("white", (0, 0, 50, 50))
    image.save(tmp_path / "mask.png", dpi=(2540, 2540))
    assert "transparent" in empty_home_cli.run_expecting_failure(
        "run", "--simulate", "--mask", tmp_path / "mask.png"
    )


def test_read_mask_scales_16_bit_grey_and_refuses_a_misspelt_key(tmp_path):
    is_open = np.eye(50, dtype=bool)
    image = Image.fromarray(np.where(is_open, 60_000, 2000).astype(np.uint16))
    image.save(path := tmp_path / "mask.png", dpi=(25_400, 25_400))
    assert np.array_equal(read_mask(path)[0].is_open, is_open)
    metadata = PngImagePlugin.PngInfo()
    metadata.add_text("lensfr", '{"gap_mm": 2}')
    image.save(path, dpi=(25_400, 25_400), pnginfo=metadata)
    with pytest.raises(LensfrError, match="gap_mm"):
        read_mask(path)
