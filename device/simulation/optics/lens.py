"""A camera with an inexpensive wide-angle lens: barrel distortion, blur and vignetting."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from lensfr.arrays import Array, Floats
from lensfr.device.camera.frame import BayerSite
from lensfr.device.simulation.optics.camera import SimulatedCamera
from lensfr.device.simulation.optics.diffraction import Psf
from lensfr.device.simulation.optics.scene import Scene
from lensfr.device.simulation.optics.sensor import Sensor

_TRANSMITTANCE = 0.85
_FLARE_FRACTION = 0.02  # lens flare adds this fraction of the mean irradiance to every pixel
# Lateral chromatic aberration: the scales of the red, green and blue images.
_CHROMATIC_MAGNIFICATIONS = 1.001, 1.0, 0.999
_BACKGROUND_SUBSAMPLING = 4
# The undistorted image is this much larger than the sensor. Beyond it, its edge is repeated.
_GRID_MARGIN_FACTOR = 1.25


@dataclass(frozen=True)
class Lens:
    """Lengths are in mm. A ray at the angle θ lands `focal_length` × θ from the centre."""

    focal_length: float = 3.2
    f_number: float = 2.0
    focus_distance: float = 500.0
    # The standard deviations of the aberrations' blur, at the sensor's centre and in its corners.
    centre_blur: float = 0.003
    corner_blur: float = 0.012

    def compute_defocus_blur(self, distance: float) -> float:
        """Return the standard deviation of the circle of confusion, for a point at `distance`."""
        diameter = (
            self.focal_length**2 / self.f_number * abs(1 / distance - 1 / self.focus_distance)
        )
        return diameter / 4


class LensCamera(SimulatedCamera):
    """Replaces the mask's convolution by a lens's image. Its `gap` is the focal length."""

    def __init__(self, lens: Lens, sensor: Sensor) -> None:
        impulse = np.ones((3, 1, 1), np.float32)
        super().__init__(Psf(impulse, impulse, impulse), lens.focal_length, sensor)
        self.lens = lens
        self._get_geometry = lru_cache(maxsize=2)(self._compute_geometry)

    def _compute_electron_rates(
        self, scene: Scene, factor: int, groups: tuple[tuple[BayerSite, ...], ...]
    ) -> Floats:
        maps, corner_weight, throughput = self._get_geometry(factor)
        pitch = factor * self.sensor.pitch
        defocus = self.lens.compute_defocus_blur(scene.distance)
        centre_sigma = np.hypot(self.lens.centre_blur, defocus) / pitch
        corner_sigma = np.hypot(self.lens.corner_blur, defocus) / pitch
        planes = []
        for index, luminance in enumerate(self._render_luminance(scene, factor)):
            image = cv2.remap(luminance, *maps[index], cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
            sharp = cv2.GaussianBlur(image, (0, 0), centre_sigma)
            blurred = cv2.GaussianBlur(image, (0, 0), corner_sigma)
            irradiance = (sharp + corner_weight * (blurred - sharp)) * throughput
            irradiance += _FLARE_FRACTION * irradiance.mean()
            planes.append(irradiance * np.float32(self.sensor.compute_electron_rate(index)))
        return np.stack([planes[group[0].plane] for group in groups])

    def _render_luminance(self, scene: Scene, factor: int) -> list[Array]:
        """Return the R, G and B planes of the undistorted scene."""
        rows, columns = self._compute_grid_shape(factor)
        coarse = factor * _BACKGROUND_SUBSAMPLING
        coarse_shape = rows // _BACKGROUND_SUBSAMPLING, columns // _BACKGROUND_SUBSAMPLING
        coarse_transform = scene.compute_grid_transform(
            coarse * self.sensor.pitch / self.gap,
            ((coarse_shape[1] - 1) / 2, (coarse_shape[0] - 1) / 2),
        )
        background = scene.render_background(coarse_shape, coarse_transform)
        foreground = scene.render_foreground(
            (rows, columns), self._compute_grid_transform(scene, factor)
        )
        return [
            near + cv2.resize(far, (columns, rows))
            for near, far in zip(foreground, background, strict=True)
        ]

    def _compute_grid_shape(self, factor: int) -> tuple[int, int]:
        raw = self.sensor.format
        rows, columns = (
            round(side * _GRID_MARGIN_FACTOR / factor / _BACKGROUND_SUBSAMPLING)
            for side in (raw.height, raw.width)
        )
        return rows * _BACKGROUND_SUBSAMPLING, columns * _BACKGROUND_SUBSAMPLING

    def _compute_geometry(self, factor: int) -> tuple[list[tuple[Array, Array]], Floats, Floats]:
        """Return each colour's (x, y) sampling maps, the corner blur's weight, and the throughput.

        The throughput, in steradians, converts the scene's luminance to irradiance.
        """
        raw = self.sensor.format
        rows, columns = self._compute_grid_shape(factor)
        ys, xs = (
            np.arange(side // factor, dtype=np.float32) - (side // factor - 1) / 2
            for side in (raw.height, raw.width)
        )
        radius = np.maximum(np.hypot(ys[:, None], xs), 1e-3)
        angle = radius * (factor * self.sensor.pitch / self.lens.focal_length)
        stretch = np.tan(angle) / angle
        maps = [
            (xs * stretch / scale + columns / 2, ys[:, None] * stretch / scale + rows / 2)
            for scale in _CHROMATIC_MAGNIFICATIONS
        ]
        solid_angle = np.pi / (4 * self.lens.f_number**2)
        throughput = _TRANSMITTANCE * solid_angle * np.cos(angle) ** 2
        return maps, (radius / radius.max()) ** 2, throughput
