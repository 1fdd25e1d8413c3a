"""A mask as a PNG: white for open, with its scale as DPI and the camera that it was made for."""

from dataclasses import asdict
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image, PngImagePlugin
from pydantic import BaseModel, Field

from lensfr.device.simulation.optics.masks import Mask, Pinhole, Squares
from lensfr.device.simulation.optics.sensor import SENSORS, Sensor
from lensfr.device.storage.files import write_atomically
from lensfr.errors import LensfrError

_METADATA_KEY = "lensfr"
_MAX_SIDE_MM = 4.1
_MAX_SIDE_PIXELS = 8200


class _Pinhole(BaseModel):
    diameter: float = Field(ge=0.01, le=1)
    thickness: float = Field(ge=0, le=0.15)


class _Camera(BaseModel, extra="forbid"):
    format: Literal[1] = 1
    gap: float = Field(default=3.0, ge=1, le=8)
    sensor: str = Field(default="imx477", pattern=f"^({'|'.join(SENSORS)})$")
    pinhole: _Pinhole | None = None  # an image cannot show the foil's thickness


def write_mask(path: Path, mask: Mask, gap: float, sensor: str, feature: float) -> None:
    pitch = 0.0005 if feature < 0.005 or mask.side < 1 else 0.001
    side_pixels = int(np.ceil(mask.side / pitch - 1e-6))
    is_open = (
        mask.compute_transmission((np.arange(side_pixels) - (side_pixels - 1) / 2) * pitch) >= 0.5
    )
    metadata = PngImagePlugin.PngInfo()
    pinhole = _Pinhole(**asdict(mask)) if isinstance(mask, Pinhole) else None
    camera = _Camera(gap=gap, sensor=sensor, pinhole=pinhole)
    metadata.add_text(_METADATA_KEY, camera.model_dump_json(exclude_none=True))
    metadata.add_text("Description", "White is clear. All the rest of the plate is opaque.")
    with write_atomically(path, in_home=False) as file:
        image = Image.fromarray(is_open * np.uint8(255))
        image.save(file, "PNG", dpi=(25.4 / pitch,) * 2, pnginfo=metadata)


def read_mask(path: Path) -> tuple[Mask, float, Sensor]:
    """Return the mask, the gap in mm and the sensor. The defaults are the reference camera's."""
    try:
        with Image.open(path, formats=["PNG"]) as image:
            dpi, vertical_dpi = image.info.get("dpi", (0, 0))
            if dpi != vertical_dpi:
                raise ValueError("its horizontal and vertical DPI differ")
            (width, height) = image.size
            if width != height or width > min(_MAX_SIDE_PIXELS, _MAX_SIDE_MM / 25.4 * dpi):
                raise ValueError(f"it is not a square of at most 4 mm, at its {dpi:.0f} DPI")
            if np.asarray(image.convert("LA"))[..., 1].min() < 128:
                raise ValueError("it has transparent parts, which could be open or opaque")
            # Converting 16-bit grey to 8 bits would clip it, and not scale it.
            grey = (
                np.asarray(image) >> 8 if image.mode == "I;16" else np.asarray(image.convert("L"))
            )
            is_open = grey > 127
            camera = _Camera.model_validate_json(image.info.get(_METADATA_KEY, "{}"))
        if not is_open.any():
            raise ValueError("none of it is white")
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise LensfrError(
            f"{path} is not a mask ({error}). Give a PNG from lensfr-mask."
        ) from error
    mask = Pinhole(**dict(camera.pinhole)) if camera.pinhole else Squares(is_open, 25.4 / dpi)
    return mask, camera.gap, SENSORS[camera.sensor]
