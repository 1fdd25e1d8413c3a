"""Estimates the Wiener filter's regularisation (noise-to-signal ratio) from the frame itself.

A frame's power at a spatial frequency f is modelled as

    scene × |H|² ÷ f^2.4  +  mismatch × (mean |H|² at that radius) ÷ f^2.4  +  noise

where H is the OTF. The second term is light that the calibration does not explain, such as that of
a PSF that varies across the field. It is observable where H is weak but the frame is not.

A real sensor also has colour shading and flare. Those errors are as smooth as a scene, and too low
in frequency to be fitted. They set a floor under the regularisation. Without it, the filter would
amplify them into blotches wherever the OTF of a low-contrast mask is near zero.
"""

import cv2
import numpy as np

from lensfr.arrays import Array, Floats, Spectrum

# The power spectrum of natural images is proportional to 1 ÷ f^2.4.
SCENE_SPECTRUM_EXPONENT = 2.4
# The ratio of luminance power to chrominance power in a typical scene.
CHROMINANCE_REGULARISATION_FACTOR = 3.0
# Relative to |H|² = 1. It corresponds to a 0.2% error in the frame's low frequencies.
REGULARISATION_FLOOR = 3e-6

# The fit reports up to this mismatch for a blurred scene and a perfect calibration.
_MISMATCH_BIAS = 0.3
# The OTF has nulls if the weakest quarter of a typical ring has less than this fraction of the
# ring's mean |H|². For a speckle PSF, the fraction is 0.14.
_MAX_NULL_POWER_FRACTION = 0.4
# The spectrum is sampled in rings of radial frequency, each split into groups of similar |H|.
_RING_COUNT = 16
_GROUPS_PER_RING = 4
_SAMPLES_PER_GROUP = 64


class RegularisationModel:
    """The power model above, sampled for one OTF."""

    def __init__(self, otf_power: Floats, fy: Array, fx: Array, floor: float) -> None:
        """`otf_power` is |H|² at the frequencies `fy` × `fx`, in cycles per binned pixel."""
        self._floor = floor
        radius = _compute_radial_frequency(fy, fx)
        self._inverse_prior = compute_inverse_prior(fy, fx)
        # The frame's edges leak power along the axes, and `compute_rfft2` zeroes the last column.
        is_usable = (abs(fy[:, None]) > 2.5 * fy[1]) & (fx > 2.5 * fx[1]) & (fx < 0.5)
        ring_edges = np.geomspace(8 * max(fy[1], fx[1]), 0.7, _RING_COUNT + 1)
        ring_indices = np.digitize(radius, ring_edges) - 1
        groups = []
        radii = []
        mean_powers = []
        for ring in range(_RING_COUNT):
            indices = np.flatnonzero(is_usable & (ring_indices == ring))
            if len(indices) >= _GROUPS_PER_RING:
                indices = indices[np.argsort(otf_power.flat[indices])]
                sample_count = _GROUPS_PER_RING * _SAMPLES_PER_GROUP
                selected = np.linspace(0, len(indices) - 1, sample_count).round().astype(int)
                groups.append(indices[selected].reshape(_GROUPS_PER_RING, _SAMPLES_PER_GROUP))
                radii.append(radius.flat[indices].mean())
                mean_powers.append(otf_power.flat[indices].mean())
        self._sample_indices: Array = np.concatenate(groups)
        self._radii = np.array(radii)
        self._ring_power = np.array(mean_powers)
        log_mean_power = np.interp(radius, radii, np.log(mean_powers))
        self._radial_mean_power = np.exp(log_mean_power).astype(np.float32)
        prior_power: Array = 1 / self._inverse_prior.flat[self._sample_indices]
        terms = [
            otf_power.flat[self._sample_indices] * prior_power,
            self._radial_mean_power.flat[self._sample_indices] * prior_power,
        ]
        self._design_matrix = np.column_stack(
            [term.mean(axis=1) for term in (*terms, np.ones_like(prior_power))]
        )
        # If H has no nulls, as with one zone plate, the scene and mismatch terms are collinear.
        weakest = self._design_matrix[::_GROUPS_PER_RING]
        null_power_fractions: Array = weakest[:, 0] / weakest[:, 1]
        self._has_nulls = np.median(null_power_fractions) < _MAX_NULL_POWER_FRACTION

    def fit_spectrum(self, spectrum: Spectrum) -> tuple[float, float, float]:
        """Return (scene power, mismatch ÷ scene power, noise ÷ scene power) for `spectrum`."""
        samples: Array = abs(spectrum.take(self._sample_indices)).astype(np.float64)
        observed_power = (samples**2).mean(axis=1) + 1e-30
        # Use relative residuals, because each group's error is proportional to its power.
        terms = self._design_matrix / observed_power[:, None]
        scale = terms.max(axis=0)
        terms /= scale
        is_active = np.array([True, self._has_nulls, True])
        coefficients = _solve_least_squares(terms * is_active)
        # Drop a negative mismatch or noise term, which would let the other absorb the scene term.
        while coefficients[1:].min() < -1e-9:
            is_active[1 + coefficients[1:].argmin()] = False
            coefficients = _solve_least_squares(terms * is_active)
        scene, mismatch, noise = np.maximum(coefficients, [1e-6, 0, 1e-3]) / scale
        return (
            float(scene),
            max(0.0, float(mismatch / scene) - _MISMATCH_BIAS),
            float(noise / scene),
        )

    def compute_regularisation(self, mismatch: float, noise: float) -> Floats:
        """Return the noise-to-signal ratio at each frequency, including the floor."""
        regularisation: Array = cv2.addWeighted(
            self._inverse_prior, noise, self._radial_mean_power, mismatch, self._floor
        )
        return regularisation

    def compute_cutoff_frequency(self, mismatch: float, noise: float) -> float:
        """Return the bandwidth in which signal exceeds noise, in cycles per binned pixel.

        It is the integral of the Wiener gain over radial frequency.
        """
        regularisation = noise * self._radii**SCENE_SPECTRUM_EXPONENT + mismatch * self._ring_power
        wiener_gain = self._ring_power / (self._ring_power + regularisation)
        return float(wiener_gain @ np.diff(np.minimum(self._radii, 0.5), prepend=0))


def compute_inverse_prior(fy: Array, fx: Array) -> Floats:
    """Return f^2.4, the reciprocal of the scene's prior power spectrum, at `fy` × `fx`."""
    return np.asarray(_compute_radial_frequency(fy, fx) ** SCENE_SPECTRUM_EXPONENT, np.float32)


def _compute_radial_frequency(fy: Array, fx: Array) -> Array:
    radius: Array = np.hypot(fy[:, None], fx)
    return radius.clip(min=fx[1])


def _solve_least_squares(terms: Array) -> Array:
    """Return the coefficients that bring `terms @ coefficients` closest to a vector of ones."""
    coefficients: Array = cv2.solve(terms, np.ones((len(terms), 1)), flags=cv2.DECOMP_SVD)[1]
    return coefficients[:, 0]
