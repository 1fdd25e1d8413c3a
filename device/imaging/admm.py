"""Maximum a posteriori deconvolution of a cropped frame, by ADMM in its Douglas-Rachford form.

The scene lies on a grid larger than the sensor. Each iteration first applies three pixel-wise
proximal steps, each to its own splitting variable:

- data fidelity: the scene convolved with the PSF matches the measurement, on the sensor only;
- bounds: the scene stays within its bounds, and is attenuated far from the optical axis;
- gradient: the scene is smooth, more so along its edges than across them.

One linear step in the Fourier domain, a Wiener filter, then reconciles the variables. Intensity is
normalised so that the scene's power spectrum is 1 ÷ f^2.4, which makes the constants below
independent of the camera and the exposure.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from lensfr.arrays import Array, Floats, Spectrum
from lensfr.device.imaging.boundary_padding import compute_cosine_taper
from lensfr.device.imaging.fourier import compute_frequencies, compute_irfft2, compute_rfft2
from lensfr.device.imaging.regularisation import compute_inverse_prior

_ITERATION_COUNT = 20
_OVER_RELAXATION_FACTOR = 1.6
_SHRINKAGE_UPDATE_INTERVAL = 4

# The prior keeps this fraction of the Wiener filter's quadratic regularisation, and replaces the
# rest with total variation.
_QUADRATIC_PRIOR_WEIGHT = 0.1
_TOTAL_VARIATION_WEIGHT = 0.04
_STRUCTURE_TENSOR_SIGMA_PIXELS = 2.0
_MIN_EDGE_STRENGTH = 0.3
# The radius at which the field weight is 0.5, as a fraction of the sensor's longer side.
_FIELD_RADIUS_FRACTION = 0.28

# The ADMM penalty of each splitting variable. `_BOUNDS_PENALTY` and `_GRADIENT_PENALTY` are
# multiples of the noise power.
_DATA_PENALTY = 0.2
_BOUNDS_PENALTY = 5e-4
_GRADIENT_PENALTY = 0.02


@dataclass(frozen=True)
class InverseProblem:
    """The deconvolution of one plane, whose measurement lies at the top left of the grid."""

    measurement: Floats
    otf: Spectrum
    # The square root of the scene's power per pixel, at one cycle per pixel.
    intensity_scale: float
    # The noise power, as a fraction of `intensity_scale` squared.
    noise: float
    # The regularisation that accounts for calibration error, at each frequency.
    mismatch: Floats


def solve_problem(
    problem: InverseProblem,
    initial_scene: Floats,
    lower_bound: Array | float,
    upper_bound: Array | float,
) -> Floats:
    """Return the estimated scene on the whole grid, constrained to the given bounds."""
    intensity_scale = problem.intensity_scale
    height, width = problem.measurement.shape
    sensor_region = np.s_[:height, :width]
    measurement = problem.measurement / intensity_scale
    lower_bound = lower_bound / intensity_scale
    upper_bound = upper_bound / intensity_scale
    scene = initial_scene / np.float32(intensity_scale)
    apply_linear_step = _LinearStep(problem)
    field_weights = _compute_field_weights(measurement.shape, scene.shape)

    scene *= field_weights
    predicted = convolve_scene(scene, problem.otf)
    predicted += _pad_with_cosine_taper(measurement - predicted[sensor_region], scene.shape)
    variables = [predicted, scene.copy(), *_compute_gradient(scene)]
    for iteration in range(_ITERATION_COUNT):
        if iteration % _SHRINKAGE_UPDATE_INTERVAL == 0:
            yy, xy, xx = _compute_shrinkage_matrix(scene)
        predicted, bounded, gradient_y, gradient_x = variables
        fitted = predicted.copy()
        fitted[sensor_region] += (measurement - predicted[sensor_region]) / (1 + _DATA_PENALTY)
        proximals = [
            fitted,
            np.clip(bounded, lower_bound, upper_bound) * field_weights,
            yy * gradient_y + xy * gradient_x,
            xy * gradient_y + xx * gradient_x,
        ]
        reflected = (
            cv2.addWeighted(proximal, 2, variable, -1, 0)
            for proximal, variable in zip(proximals, variables, strict=True)
        )
        predicted, scene = apply_linear_step(*reflected)
        estimates = (predicted, scene, *_compute_gradient(scene))
        for variable, estimate, proximal in zip(variables, estimates, proximals, strict=True):
            # In place: variable += relaxation × (estimate − proximal).
            difference = cv2.subtract(estimate, proximal, proximal)
            cv2.scaleAdd(difference, _OVER_RELAXATION_FACTOR, variable, variable)
    return scene * np.float32(intensity_scale)


def convolve_scene(scene: Floats, otf: Spectrum) -> Floats:
    """Return the measurement that `scene` would produce on the whole grid."""
    return compute_irfft2(compute_rfft2(scene) * otf) / np.float32(scene.size)


class _LinearStep:
    """The least-squares step: the scene and measurement closest to all splitting variables."""

    def __init__(self, problem: InverseProblem) -> None:
        self._otf = otf = problem.otf
        grid = len(otf), 2 * (otf.shape[1] - 1)
        fy, fx = compute_frequencies(grid)
        inverse_prior = compute_inverse_prior(fy, fx)
        # Light that the calibration does not explain is a second unknown, eliminated in this step.
        mismatch_ratio = _DATA_PENALTY * problem.mismatch / (problem.noise * inverse_prior)
        explained_fraction = 1 / (1 + mismatch_ratio)
        data_weight = explained_fraction * (_DATA_PENALTY / problem.noise)
        gradient_power = 4 * np.sin(np.pi * fy[:, None]) ** 2 + 4 * np.sin(np.pi * fx) ** 2
        denominator = (
            data_weight * abs(otf) ** 2
            + _QUADRATIC_PRIOR_WEIGHT * inverse_prior
            + _GRADIENT_PENALTY * gradient_power
            + _BOUNDS_PENALTY
        )
        self._prior_gain = (1 / (denominator * np.prod(grid))).astype(np.float32)
        self._measurement_gain = (self._prior_gain * data_weight * otf.conj()).astype(np.complex64)
        self._explained_otf = (explained_fraction * otf).astype(np.complex64)
        self._unexplained_gain = ((1 - explained_fraction) / np.prod(grid)).astype(np.float32)

    def __call__(
        self, predicted: Array, bounded: Array, gradient_y: Array, gradient_x: Array
    ) -> tuple[Floats, Floats]:
        """Return the updated (predicted measurement, scene)."""
        negative_divergence = (
            np.roll(gradient_y, 1, 0) - gradient_y + np.roll(gradient_x, 1, 1) - gradient_x
        )
        prior_term: Array = cv2.addWeighted(
            bounded, _BOUNDS_PENALTY, negative_divergence, _GRADIENT_PENALTY, 0
        )
        scene_spectrum = compute_rfft2(prior_term)
        predicted_spectrum = compute_rfft2(predicted)
        scene_spectrum *= self._prior_gain
        scene_spectrum += predicted_spectrum * self._measurement_gain
        predicted_spectrum *= self._unexplained_gain
        predicted_spectrum += scene_spectrum * self._explained_otf
        return compute_irfft2(predicted_spectrum), compute_irfft2(scene_spectrum)


def _compute_gradient(scene: Floats) -> tuple[Floats, Floats]:
    """Return the circular forward differences along y and x."""
    return np.roll(scene, -1, 0) - scene, np.roll(scene, -1, 1) - scene


def _compute_shrinkage_matrix(scene: Floats) -> tuple[Array, Array, Array]:
    """Return the (yy, xy, xx) entries of the symmetric matrix that shrinks each pixel's gradient.

    A gradient is preserved in the direction in which neighbouring gradients are strong. This is
    structure tensor total variation, which preserves facial lines where plain total variation
    produces staircase artefacts.
    """
    gradient_y, gradient_x = _compute_gradient(scene)
    yy, xy, xx = (
        cv2.GaussianBlur(product, (0, 0), _STRUCTURE_TENSOR_SIGMA_PIXELS)
        for product in (gradient_y * gradient_y, gradient_y * gradient_x, gradient_x * gradient_x)
    )
    mean = (yy + xx) / 2
    skew = (yy - xx) / 2
    # The structure tensor's eigenvalues are mean ± spread.
    spread = np.hypot(skew, xy) + 1e-9
    strengths = (np.sqrt(abs(mean + shift) + _MIN_EDGE_STRENGTH**2) for shift in (spread, -spread))
    gain_across_edge, gain_along_edge = (
        strength / (strength + _TOTAL_VARIATION_WEIGHT / _GRADIENT_PENALTY)
        for strength in strengths
    )
    isotropic = (gain_across_edge + gain_along_edge) / 2
    anisotropic = (gain_across_edge - gain_along_edge) / (2 * spread)
    return isotropic + anisotropic * skew, anisotropic * xy, isotropic - anisotropic * skew


def _compute_field_weights(sensor_shape: tuple[int, ...], grid: tuple[int, ...]) -> Floats:
    """Return weights that fall from 1 on the optical axis to 0 where little light is collected."""
    ys, xs = (
        ((np.arange(grid_size) - sensor_size / 2 + grid_size / 2) % grid_size - grid_size / 2)
        / (_FIELD_RADIUS_FRACTION * max(sensor_shape))
        for sensor_size, grid_size in zip(sensor_shape, grid, strict=True)
    )
    return np.asarray(1 / (1 + (ys[:, None] ** 2 + xs**2) ** 2), np.float32)


def _pad_with_cosine_taper(plane: Floats, grid: tuple[int, ...]) -> Floats:
    """Pad `plane` to the shape `grid`, blending smoothly between its opposite edges."""
    widened = np.hstack([plane, compute_cosine_taper(plane.T, grid[1] - plane.shape[1]).T])
    return np.vstack([widened, compute_cosine_taper(widened, grid[0] - len(plane))])
