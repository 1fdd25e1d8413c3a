"""Reports a mask's metrics, its PSF and a simulated reconstruction."""

from pathlib import Path
from typing import Any

import numpy as np

from lensfr.calibrate.mask.objective import DISTANCE_MM, MaskObjective
from lensfr.calibrate.mask.search import Design
from lensfr.device.camera.binning import bin_frame
from lensfr.device.faces.depth_prior import ALIGNED_CROP_WIDTH_MM
from lensfr.device.imaging.deconvolution import Deconvolver
from lensfr.device.imaging.off_axis import compute_relative_illumination
from lensfr.device.imaging.psf_measurement import measure_psf
from lensfr.device.simulation.media import load_sample_member
from lensfr.device.simulation.optics.camera import build_camera
from lensfr.device.simulation.optics.masks import Pinhole, Squares
from lensfr.device.simulation.optics.scene import Scene
from lensfr.device.storage.files import write_atomically

_MIN_DETAIL_CYCLES = 16  # twice the threshold of the door's quality assessment
_MIN_RELATIVE_ILLUMINATION = 0.25  # at the edge of the field of view
_LUX_LEVELS = np.array([10, 15, 20, 30, 50, 70, 100, 150, 200, 300, 500, 700, 1000, 2000, 5000])


def compute_metrics(mask: Design, objective: MaskObjective) -> dict[str, Any]:
    otf = objective.compute_otf(mask)
    area = objective.compute_open_area(mask)
    sensor = objective.sensor
    details = objective.compute_detail(otf, area)
    backlit_details = objective.compute_detail(otf, area, is_backlit=True)
    angles = np.radians(np.arange(90))
    illumination = compute_relative_illumination(angles)
    if isinstance(mask, Pinhole):
        illumination *= mask.compute_open_fraction(np.tan(angles))
    max_angle = np.degrees(angles[illumination >= _MIN_RELATIVE_ILLUMINATION].max())
    half_sides = np.array([sensor.format.width, sensor.format.height]) * sensor.pitch / 2
    sufficient_lux = (
        lux
        for lux in _LUX_LEVELS.tolist()
        if objective.compute_detail(otf, area, lux)[0] >= _MIN_DETAIL_CYCLES
    )
    return {
        "layout": _describe_layout(mask, objective.gap),
        "side_mm": round(mask.side, 3),
        "open_mm2": round(float(area.sum()), 4),
        "field_degrees": [
            round(2 * min(max_angle, np.degrees(np.arctan(half / objective.gap))))
            for half in half_sides
        ],
        "detail_cycles": round(float(details[0]), 1),
        "worst_detail_cycles": round(float(details[:-1].min()), 1),
        "oblique_detail_cycles": round(float(details[-1]), 1),
        "backlit_detail_cycles": round(float(backlit_details[0]), 1),
        "resolution_mm": round(ALIGNED_CROP_WIDTH_MM / 2 / float(details[0]), 1),
        "lux_needed": next(map(int, sufficient_lux), None),
    }


def format_summary(metrics: dict[str, Any]) -> str:
    lux = metrics["lux_needed"]
    return (
        "{layout}, {side_mm} mm a side, {open_mm2} mm² open\n"
        "Field of view: {field_degrees[0]}° × {field_degrees[1]}°\n"
        "Resolution at 500 lux: {resolution_mm} mm on a face at 40 cm, or {detail_cycles} cycles "
        "across it ({worst_detail_cycles} if the gap is 0.2 mm off, "
        "{oblique_detail_cycles} at 20° above or below the axis, and "
        "{backlit_detail_cycles} against a bright street)\n".format(**metrics)
        + f"Light needed on the face: {f'{lux} lux' if lux else 'more than a lamp can give'}"
    )


def draw_report(mask: Design, objective: MaskObjective, caption: str, path: Path) -> None:
    from matplotlib.figure import Figure

    camera = build_camera(mask, objective.gap, objective.sensor)
    rng = np.random.default_rng(0)
    calibration = measure_psf(camera.capture_point_source(rng)).calibration
    photo = np.ascontiguousarray(load_sample_member()[1][:260, 95:355])
    frame = camera.capture_frame(Scene(photo, photo[:1, :1], distance=DISTANCE_MM), rng)
    psf = np.moveaxis(camera.psf.direct, 0, 2)
    reach = mask.side / 2
    spread = len(psf) * objective.sensor.pitch / 2
    panels = {
        "Mask, white for open (mm)": (
            mask.compute_transmission(np.linspace(-reach, reach, 700)),
            reach,
        ),
        "Expected PSF (mm)": (
            (psf / psf.max()) ** 0.2,
            spread,
        ),
        "What the sensor sees": (bin_frame(frame, 4).sum(axis=0), None),
        "Deconvolved": (Deconvolver(calibration)(frame).render_image(), None),
    }
    figure = Figure((13, 4.3), layout="constrained")
    figure.suptitle(caption, x=0.01, ha="left", fontsize=10)
    for axes, (title, (picture, half)) in zip(
        figure.subplots(1, 4, width_ratios=[3, 3, 4, 4]), panels.items(), strict=True
    ):
        axes.imshow(picture, "gray", extent=(-half, half, -half, half) if half else None)
        axes.set_title(title, fontsize=10)
        axes.axis("on" if half else "off")
    with write_atomically(path, in_home=False) as file:
        figure.savefig(file, format="png", dpi=100)


def _describe_layout(mask: Design, gap: float) -> str:
    if isinstance(mask, Pinhole):
        return f"a pinhole of {1000 * mask.diameter:g} µm in {1000 * mask.thickness:g} µm of foil"
    if isinstance(mask, Squares):
        return f"{len(mask.is_open)}×{len(mask.is_open)} squares of {1000 * mask.feature:.0f} µm"
    zones = _format_range([plate.zones for plate in mask.plates])
    colours = _format_range([round(1e6 * plate.first_radius**2 / gap) for plate in mask.plates])
    count = "1 plate" if len(mask.plates) == 1 else f"{len(mask.plates)} plates"
    return f"{count} of {zones} {'zone' if zones == '1' else 'zones'} for {colours} nm"


def _format_range(values: list[int]) -> str:
    return "–".join(map(str, sorted({min(values), max(values)})))
