"""The objective of the mask search: how much facial detail survives the noise. Lengths are in mm.

The figure is the number of cycles across the aligned face that a Wiener filter recovers: the sum,
over spatial frequency, of signal ÷ (signal + noise).
"""

import cv2
import numpy as np
from scipy import fft

from lensfr.arrays import Array
from lensfr.device.faces.depth_prior import ALIGNED_CROP_WIDTH_MM
from lensfr.device.imaging.fourier import compute_dft_at, get_fast_fft_size
from lensfr.device.imaging.off_axis import ON_AXIS, compute_relative_illumination
from lensfr.device.imaging.regularisation import SCENE_SPECTRUM_EXPONENT
from lensfr.device.simulation.optics.diffraction import MAX_DIFFRACTION_ANGLE, propagate_light
from lensfr.device.simulation.optics.masks import Mask, Pinhole
from lensfr.device.simulation.optics.reference import LUX
from lensfr.device.simulation.optics.sensor import Sensor

GAP_ERROR_MM = 0.2  # what a home-built spacer may be off by
DISTANCE_MM = 400.0
CELL_MM = 0.15  # the cell size of the maps of open area and irradiance

# The off-axis direction as tangents: that of a visitor 15 cm taller or shorter than average.
_OFF_AXIS = 0.0, float(np.tan(np.radians(20)))
_MAX_CYCLES = 56  # cycles across the face, which is all that 112 pixels hold
_FREQUENCY_COUNT = 24  # frequencies along half an axis
_SAMPLE_PITCH_MM = 0.0025
_BINNING = 4
_SKIN_RGB_FRACTIONS = np.array([0.32, 0.58, 0.10])
_SKIN_REFLECTANCE = 0.16
_FACE_POWER = 0.017  # relative power at one cycle across the face
_HEAD_HALF_TANGENT = 0.25
_BACKGROUND_LEVEL = 0.5  # the background's luminance relative to the visitor's
_BRIGHT_BACKGROUND_LEVEL = 10.0  # the relative luminance of a street at 5,000 lux
# Model errors (aliasing, and objects at other distances) add this fraction of the typical signal as
# noise, which penalises zeros in a mask's OTF. `_EDGE_LOSS_WEIGHT` adds noise for light that misses
# the sensor. Both constants make masks rank as they do in a full simulation on FairFace.
_MODEL_ERROR_FRACTION = 0.1
_EDGE_LOSS_WEIGHT = 8.0


class MaskObjective:
    def __init__(self, sensor: Sensor, gap: float) -> None:
        self.sensor = sensor
        self.gap = gap
        self._face_width_on_sensor = ALIGNED_CROP_WIDTH_MM * gap / DISTANCE_MM
        # Evenly spaced samples would favour layouts whose gaps fall between them.
        rng = np.random.default_rng(0)
        half = (
            (np.arange(_FREQUENCY_COUNT) + rng.uniform(0.2, 0.8, (3, _FREQUENCY_COUNT)))
            / _FREQUENCY_COUNT
        ) ** 1.5
        across: Array = half[0, :] * _MAX_CYCLES
        down: Array = np.concatenate([-half[1, ::-1], half[2]]) * _MAX_CYCLES
        self.fx = across / self._face_width_on_sensor
        self.fy = down / self._face_width_on_sensor
        cycles = np.hypot(down[:, None], across)
        area = np.outer(np.gradient(down), np.gradient(across))
        self._weights = (area / (np.pi * cycles) * (cycles < _MAX_CYCLES)).ravel()
        self._rings = np.unique(cycles.ravel().clip(0, _MAX_CYCLES) // 6, return_inverse=True)[1]
        block = np.outer(*(np.sinc(f * _BINNING * sensor.pitch) for f in (self.fy, self.fx)))
        self._scene_power = (
            _FACE_POWER * self._face_width_on_sensor**2 * block**2 / cycles**SCENE_SPECTRUM_EXPONENT
        ).ravel()

        size = np.array([sensor.format.height, sensor.format.width]) * sensor.pitch
        self.cells = get_fast_fft_size(2 * size.max() / CELL_MM, 2)
        offsets = np.fft.fftfreq(self.cells, 1 / self.cells) * CELL_MM
        tangent = np.hypot(offsets[:, None], offsets) / gap
        illumination = compute_relative_illumination(np.arctan(tangent))
        head = np.where(tangent < _HEAD_HALF_TANGENT, illumination, 0)
        face = np.exp(-0.5 * (tangent * gap / (0.25 * self._face_width_on_sensor)) ** 2)
        self._kernels = fft.rfft2(
            np.array([head, illumination - head, face / face.sum()], np.float32)
        )
        self._on_sensor = np.outer(*(abs(offsets) < side / 2 for side in size))

    def compute_otf(self, mask: Mask) -> Array:
        """Return the OTF in mm² as four rows: nominal gap, short gap, long gap and off axis."""
        size = get_fast_fft_size(
            (mask.side + 2 * MAX_DIFFRACTION_ANGLE * self.gap) / _SAMPLE_PITCH_MM
        )
        positions = (np.arange(size) - (size - 1) / 2) * _SAMPLE_PITCH_MM
        cases = [(self.gap + GAP_ERROR_MM * n, ON_AXIS) for n in (0, -1, 1)] + [
            (self.gap, _OFF_AXIS)
        ]
        psfs = (
            np.tensordot(
                _SKIN_RGB_FRACTIONS, propagate_light(mask, g, _SAMPLE_PITCH_MM, size, d), 1
            )
            for g, d in cases
        )
        spectra = [compute_dft_at(s, positions, positions, self.fy, self.fx) for s in psfs]
        otf: Array = np.reshape(spectra, (len(cases), -1)) * _SAMPLE_PITCH_MM**2
        if isinstance(mask, Pinhole):
            # The foil dims the noise too, so the signal-to-noise ratio falls by the square root.
            otf[-1] *= np.sqrt(mask.compute_open_fraction(np.array(np.hypot(*_OFF_AXIS))))
        return otf

    def compute_open_area(self, mask: Mask) -> Array:
        """Return the open area in mm² of each cell, on a map whose origin is at index (0, 0)."""
        fine = (np.arange(self.cells * 16) - self.cells * 8 - 7.5) * CELL_MM / 16
        open_fractions = cv2.resize(
            mask.compute_transmission(fine), (self.cells,) * 2, interpolation=cv2.INTER_AREA
        )
        area: Array = np.fft.ifftshift(open_fractions) * CELL_MM**2
        return area

    def compute_detail(
        self,
        otf: Array,
        open_area: Array,
        lux: float = LUX,
        edge: float = 0,
        is_backlit: bool = False,
    ) -> Array:
        """Return the recoverable cycles across the face, for each row of the OTF."""
        sensor = self.sensor
        head, background, face = fft.irfft2(self._kernels * fft.rfft2(open_area))
        light = head + background * (_BRIGHT_BACKGROUND_LEVEL if is_backlit else _BACKGROUND_LEVEL)
        face *= self._on_sensor / open_area.sum()
        # Electrons a second, for each mm² of the sensor and of open area.
        rate = 1e6 * np.dot(sensor.sensitivity, [0.25, 0.5, 0.25]) * _SKIN_REFLECTANCE * lux / np.pi
        rate /= self.gap**2
        gain = rate * sensor.compute_exposure_time(1.4 * rate * light.max() * sensor.pitch**2)
        noise = gain * (light * face).sum() + (sensor.read_noise / sensor.pitch) ** 2
        signal = (gain * face.sum() * abs(otf)) ** 2 * self._scene_power
        counts = np.bincount(self._rings)
        ring_means = np.array([np.bincount(self._rings, row) / counts for row in signal])
        model_error = _MODEL_ERROR_FRACTION + edge * light[~self._on_sensor].sum() / light.sum()
        wiener_gain = signal / (signal + model_error * ring_means[:, self._rings] + noise)
        cycles: Array = wiener_gain @ self._weights
        return cycles

    def compute_score(self, otf: Array, open_area: Array) -> float:
        """Return the worst-case detail, penalised for light that misses the sensor."""
        # At half the usual light, which is what reaches the edge of the field.
        dim = self.compute_detail(otf, open_area, LUX / 2, _EDGE_LOSS_WEIGHT)
        # A large aperture spreads a bright background's light, and so its noise, over the face.
        backlit = self.compute_detail(otf, open_area, LUX, _EDGE_LOSS_WEIGHT, is_backlit=True)
        return float(min(dim.min(), backlit.min()))
