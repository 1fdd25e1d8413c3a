"""A film of dust, grease or condensation on the camera's window."""

from dataclasses import dataclass

import cv2
import numpy as np

from lensfr.arrays import Floats

_SAMPLES_PER_SIGMA = 3  # the halo is smooth, so it is computed on a coarse grid


@dataclass(frozen=True)
class Film:
    """Deflects part of the light by a random angle. Absorption, which only dims, is omitted."""

    scattered_fraction: float
    scatter_degrees: float  # the standard deviation of the Gaussian deflection

    def scatter_light(self, planes: Floats, radians_per_pixel: float) -> Floats:
        """Return the sensor's irradiance `planes` as they are behind this film."""
        height, width = planes.shape[1:]
        step = max(1.0, np.radians(self.scatter_degrees) / radians_per_pixel / _SAMPLES_PER_SIGMA)
        coarse_size = round(width / step), round(height / step)
        halos = []
        for plane in planes:
            coarse = cv2.resize(plane, coarse_size, interpolation=cv2.INTER_AREA)
            halo = cv2.GaussianBlur(coarse, (0, 0), _SAMPLES_PER_SIGMA)
            halos.append(cv2.resize(halo, (width, height), interpolation=cv2.INTER_CUBIC))
        scattered: Floats = np.float32(self.scattered_fraction) * (np.stack(halos) - planes)
        return planes + scattered
