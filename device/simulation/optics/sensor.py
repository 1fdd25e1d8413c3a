"""The image sensor: exposure, noise and conversion to counts. Defaults are a binned IMX477."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from lensfr.arrays import Array, Floats
from lensfr.device.camera.frame import RawFormat

_IMX477 = RawFormat(2028, 1520, "BGGR", 12, 256)


@dataclass(frozen=True)
class Sensor:
    format: RawFormat = _IMX477
    pitch: float = 0.0031
    sensitivity: tuple[float, float, float] = (1100, 2200, 1100)  # RGB, e⁻/µm²/lux/s
    full_well: float = 30_000  # e⁻ at white and gain 1
    gain: float = 8
    read_noise: float = 3.5  # e⁻
    converter_noise: float = 5  # e⁻ at gain 1
    gain_pattern: float = 0.004  # deviation of the pixels' fixed gains
    max_exposure_seconds: float = 1 / 15
    target_peak: float = 0.7  # the fraction of white at which auto-exposure holds the peak

    @property
    def counts_per_electron(self) -> float:
        return (self.format.white_level - self.format.black_level) * self.gain / self.full_well

    def compute_electron_rate(self, plane: int) -> float:
        """Return the electrons a second that one pixel collects from one lux."""
        return self.sensitivity[plane] * (self.pitch * 1000) ** 2

    def compute_exposure_time(self, peak_rate: float) -> float:
        limit = self.target_peak * self.full_well / self.gain
        return min(self.max_exposure_seconds, limit / max(peak_rate, 1e-9))

    def read_counts(
        self, electrons: Floats, rng: np.random.Generator, pixels: Array | int = 1
    ) -> Floats:
        """Return noisy counts above black, where each value is the sum over `pixels` pixels."""
        noise_floor = self.read_noise**2 + (self.converter_noise / self.gain) ** 2
        # Shot noise is Poisson, but read noise hides the difference from a Gaussian.
        noise = np.maximum(electrons, 0)
        noise += np.asarray(noise_floor * pixels, np.float32)
        np.sqrt(noise, out=noise)
        noise *= _sample_standard_normal(electrons.shape, rng)
        noise += electrons
        noise *= self.counts_per_electron
        return noise

    def digitise_counts(self, counts: Floats) -> Array:
        counts = counts + np.float32(self.format.black_level + 0.5)
        return np.clip(counts, 0, self.format.white_level, out=counts).astype(np.uint16)


def _make_scaled_sensor(width: int, height: int, pitch: float) -> Sensor:
    """Return a sensor of this size and `pitch` in mm, with the IMX477's other parameters."""
    raw = replace(_IMX477, width=width, height=height)
    return Sensor(raw, pitch, full_well=Sensor.full_well * (pitch / Sensor.pitch) ** 2)


# Each sensor, in the mode that the door uses.
SENSORS = {
    "imx477": Sensor(),
    "imx219": _make_scaled_sensor(1640, 1232, 0.00224),
    "imx708": _make_scaled_sensor(2304, 1296, 0.0028),
    "imx296": _make_scaled_sensor(1456, 1088, 0.00345),
    "ov5647": _make_scaled_sensor(1296, 972, 0.0028),
}


def _sample_standard_normal(shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    """Return Gaussian noise from OpenCV, which is several times faster than NumPy."""
    values = np.empty(shape, np.float32)
    cv2.setRNGSeed(int(rng.integers(1, 1 << 31)))
    cv2.randn(values.reshape(-1, shape[-1]), np.zeros(1), np.ones(1))
    return values
