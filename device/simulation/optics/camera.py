"""A lensless camera: a mask in front of a sensor."""

from functools import lru_cache

import cv2
import numpy as np

from lensfr.arrays import Array, Floats, Spectrum
from lensfr.device.camera.binning import compute_binning_response
from lensfr.device.camera.frame import BayerSite, Exposure, Frame
from lensfr.device.imaging.fourier import (
    add_low_frequencies,
    compute_dft_at,
    compute_frequencies,
    compute_irfft2,
    compute_rfft2,
    get_fast_fft_size,
)
from lensfr.device.imaging.off_axis import ON_AXIS, Direction, compute_relative_illumination
from lensfr.device.simulation.optics.diffraction import Psf, compute_off_axis_psf, compute_psf
from lensfr.device.simulation.optics.film import Film
from lensfr.device.simulation.optics.masks import Mask, Pinhole
from lensfr.device.simulation.optics.scene import BACKGROUND_DISTANCE, Scene
from lensfr.device.simulation.optics.sensor import Sensor

_BACKGROUND_PITCH_PIXELS = 8  # a blurred background needs no finer grid
# Up to this tangent of the field angle, the effective gap grows by at most 2.5%.
_MAX_ON_AXIS_TANGENT = 0.13
_DIRECTION_STEP_TANGENT = 0.06  # directions are quantised, so that their PSFs can be cached


class SimulatedCamera:
    """Simulates raw frames. They are upright, as if the read-out undid the optical inversion."""

    def __init__(self, psf: Psf, gap: float, sensor: Sensor, serial: int = 0) -> None:
        self.psf = psf
        self.gap = gap
        self.sensor = sensor
        self.film: Film | None = None  # dirt on the window, which scenes are seen through
        self._serial = serial  # seeds this unit's fixed gain pattern
        self._get_otf = lru_cache(maxsize=8)(self._compute_otf)
        self._get_off_axis_psf = lru_cache(maxsize=4)(self._compute_off_axis_psf)
        self._get_relative_illumination = lru_cache(maxsize=4)(self._compute_relative_illumination)
        self._get_pixel_gains = lru_cache(maxsize=2)(self._compute_pixel_gains)

    def capture_frame(self, scene: Scene, rng: np.random.Generator) -> Frame:
        raw = self.sensor.format
        rates = np.zeros((raw.height, raw.width), np.float32)
        sites = tuple((site,) for site in raw.sites)
        for site, rate in zip(raw.sites, self._compute_window_rates(scene, 2, sites), strict=True):
            site.select_pixels(rates)[:] = rate
        return self._expose_frame(rates, self.sensor.compute_exposure_time(float(rates.max())), rng)

    def capture_binned(
        self, scene: Scene, factor: int, rng: np.random.Generator, frames: int = 1
    ) -> Floats:
        """Return the RGB planes of the sum of `frames` captures, binned by `factor`.

        They are simulated at the binned resolution, and scaled to the longest exposure time.
        """
        raw = self.sensor.format
        sites = tuple(tuple(s for s in raw.sites if s.plane == plane) for plane in range(3))
        rates = self._compute_window_rates(scene, factor, sites)
        pixels_per_bin = [len(group) * (factor // group[0].step) ** 2 for group in sites]
        pixels = np.array(pixels_per_bin, np.float32)[:, None, None]
        pixels *= frames  # head movement decorrelates the fixed-pattern noise between frames
        exposure = self.sensor.compute_exposure_time(float(rates.max()))
        rates *= pixels * np.float32(exposure)
        rates *= 1 + self._get_pixel_gains(rates.shape) / np.sqrt(pixels)
        planes = self.sensor.read_counts(rates, rng, pixels)
        planes *= np.float32(self.sensor.max_exposure_seconds / exposure)
        return planes

    def capture_point_source(
        self,
        rng: np.random.Generator,
        frames: int = 4,
        distance: float = 400.0,
        offset: tuple[float, float] = (0.0, 0.0),
    ) -> list[Frame]:
        """Return frames of a white point in a dark room, exposed for the PSF's brightest pixel."""
        raw = self.sensor.format
        oversampling = self.psf.fine.shape[1] // self.psf.direct.shape[1]
        magnification = 1 + self.gap / distance
        size = np.array([raw.width, raw.height])
        shift = np.array(offset) * self.gap / distance / self.sensor.pitch
        psf_centre = (self.psf.fine.shape[1] - 1) / 2
        origin = (size * oversampling - 1) / 2 + shift * oversampling - magnification * psf_centre
        placement = np.column_stack([np.eye(2) * magnification, origin])
        rates = np.zeros((raw.height, raw.width), np.float32)
        for site in raw.sites:
            spread = cv2.warpAffine(
                self.psf.fine[site.plane], placement, tuple(size * oversampling)
            )
            pixels = cv2.resize(spread, tuple(size), interpolation=cv2.INTER_AREA)
            site.select_pixels(rates)[:] = site.select_pixels(
                pixels
            ) * self.sensor.compute_electron_rate(site.plane)
        electrons = self.sensor.target_peak * self.sensor.full_well / self.sensor.gain
        exposure = electrons / float(rates.max())
        return [self._expose_frame(rates, exposure, rng) for _ in range(frames)]

    def compute_photo_transform(self, scene: Scene, factor: int) -> Array:
        """Return the affine map from the scene's photo to the frame binned by `factor`."""
        raw = self.sensor.format
        centre = (raw.width / factor - 1) / 2, (raw.height / factor - 1) / 2
        return scene.compute_grid_transform(factor * self.sensor.pitch / self.gap, centre)

    def _expose_frame(self, rates: Floats, exposure: float, rng: np.random.Generator) -> Frame:
        electrons = rates * np.float32(exposure)
        electrons += electrons * self._get_pixel_gains(rates.shape)
        pixels = self.sensor.digitise_counts(self.sensor.read_counts(electrons, rng))
        return Frame(pixels, self.sensor.format, exposure=Exposure(exposure, self.sensor.gain))

    def _compute_window_rates(
        self, scene: Scene, factor: int, groups: tuple[tuple[BayerSite, ...], ...]
    ) -> Floats:
        """Return `_compute_electron_rates`, scattered by any `film` on the window."""
        rates = self._compute_electron_rates(scene, factor, groups)
        if self.film is None:
            return rates
        return self.film.scatter_light(rates, factor * self.sensor.pitch / self.gap)

    def _compute_electron_rates(
        self, scene: Scene, factor: int, groups: tuple[tuple[BayerSite, ...], ...]
    ) -> Floats:
        """Return electrons a second per pixel for each group of Bayer sites, binned by `factor`."""
        raw = self.sensor.format
        coarse = _compute_background_factor(factor)
        background = scene.render_background(
            self._compute_grid_shape(coarse), self._compute_grid_transform(scene, coarse)
        )
        background_spectra = [
            compute_rfft2(plane * self._get_relative_illumination(coarse)) for plane in background
        ]
        background_otf = self._get_otf(BACKGROUND_DISTANCE, ON_AXIS, factor, groups, coarse)
        foreground = scene.render_foreground(
            self._compute_grid_shape(factor), self._compute_grid_transform(scene, factor)
        )
        foreground_spectra = [
            compute_rfft2(plane * self._get_relative_illumination(factor)) for plane in foreground
        ]
        foreground_otf = self._get_otf(
            scene.distance, _quantise_direction(scene), factor, groups, None
        )
        height = raw.height // factor
        width = raw.width // factor
        rates = np.empty((len(groups), height, width), np.float32)
        for i, (site, *_) in enumerate(groups):
            spectrum = foreground_spectra[site.plane] * foreground_otf[i]
            add_low_frequencies(spectrum, background_spectra[site.plane] * background_otf[i])
            rates[i] = compute_irfft2(spectrum)[:height, :width]  # crop to the sensor
        return rates

    def _compute_grid_shape(self, factor: int) -> tuple[int, int]:
        """Return the shape, in cells of `factor` pixels, that covers the field of view."""
        raw = self.sensor.format
        spread = self.psf.direct.shape[1]
        unit = _compute_background_factor(factor)
        rows, columns = (get_fast_fft_size((n + spread) / unit, 2) for n in (raw.height, raw.width))
        return rows * unit // factor, columns * unit // factor

    def _compute_grid_transform(self, scene: Scene, factor: int) -> Array:
        rows, columns = self._compute_grid_shape(factor)
        return scene.compute_grid_transform(
            factor * self.sensor.pitch / self.gap, (columns / 2, rows / 2)
        )

    def _compute_relative_illumination(self, factor: int) -> Floats:
        ys, xs = (np.arange(n) - n / 2 for n in self._compute_grid_shape(factor))
        tangent = np.hypot(ys[:, None], xs) * factor * self.sensor.pitch / self.gap
        illumination = compute_relative_illumination(np.arctan(tangent))
        if isinstance(self.psf.mask, Pinhole):
            illumination *= self.psf.mask.compute_open_fraction(tangent)
        return illumination

    def _compute_otf(
        self,
        distance: float,
        direction: Direction,
        factor: int,
        groups: tuple[tuple[BayerSite, ...], ...],
        coarse: int | None,
    ) -> Spectrum:
        """Return the OTF from the grid's luminance to each site group's electron rate."""
        raw = self.sensor.format
        grid = self._compute_grid_shape(factor)
        fy, fx = compute_frequencies(self._compute_grid_shape(coarse or factor), coarse or factor)
        pattern = self.psf.background if coarse else self._get_off_axis_psf(direction)
        size = pattern.shape[1]
        positions = (np.arange(size) - (size - 1) / 2) * (1 + self.gap / distance)
        # The optical axis passes through the centres of the input grid and the sensor.
        ys = positions + (raw.height - factor - grid[0] * factor) / 2
        xs = positions + (raw.width - factor - grid[1] * factor) / 2
        scale = (self.sensor.pitch / self.gap) ** 2 / np.prod(
            self._compute_grid_shape(coarse or factor)
        ).item()
        colours = [
            compute_dft_at(plane, ys, xs, fy, fx) * (scale * self.sensor.compute_electron_rate(i))
            for i, plane in enumerate(pattern)
        ]
        return np.stack(
            [colours[g[0].plane] * compute_binning_response(g, factor, fy, fx) for g in groups]
        )

    def _compute_off_axis_psf(self, direction: Direction) -> Floats:
        if direction == ON_AXIS or self.psf.mask is None:
            return self.psf.direct
        return compute_off_axis_psf(self.psf.mask, self.gap, self.sensor.pitch, direction)

    def _compute_pixel_gains(self, shape: tuple[int, ...]) -> Floats:
        deviations = np.random.default_rng(self._serial).standard_normal(shape, np.float32)
        return deviations * np.float32(self.sensor.gain_pattern)


def build_camera(mask: Mask, gap: float, sensor: Sensor) -> SimulatedCamera:
    return SimulatedCamera(compute_psf(mask, gap, sensor.pitch), gap, sensor)


def _quantise_direction(scene: Scene) -> Direction:
    """Return the direction of the photo's centre, whose PSF is used for the whole photo."""
    tangents = np.array(scene.offset) / scene.distance
    if np.hypot(*tangents) < _MAX_ON_AXIS_TANGENT:
        return ON_AXIS
    x, y = np.round(tangents / _DIRECTION_STEP_TANGENT) * _DIRECTION_STEP_TANGENT
    return float(x), float(y)


def _compute_background_factor(factor: int) -> int:
    """Return the side of a background cell in pixels, which is a multiple of `factor`."""
    return max(1, _BACKGROUND_PITCH_PIXELS // factor) * factor
