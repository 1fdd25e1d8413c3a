"""Pads a frame with a prediction of the light that fell just outside the sensor.

An FFT treats the frame as periodic, so the frame is padded, and any error in the padding appears as
stripes in the reconstruction. The stripes vary slowly along the edge that caused them. For the
lowest frequencies along each edge, the padding is therefore the best linear prediction from the
whole frame, given the PSF and a scene that dims off the axis. Higher frequencies are tapered.
"""

import numpy as np

from lensfr.arrays import Array, Floats, Spectrum
from lensfr.device.imaging.regularisation import REGULARISATION_FLOOR, SCENE_SPECTRUM_EXPONENT

_PREDICTED_FREQUENCY_COUNT = 10
# The scene's prior envelope is a Gaussian plus a floor. The standard deviation is a fraction of the
# frame's longer side.
_ENVELOPE_SIGMA_FRACTION = 0.2
_ENVELOPE_FLOOR = 0.02
# The noise power, relative to a scene of unit power at one cycle per pixel. The result is
# insensitive to it.
_NOISE_POWER = 3e-4


class BoundaryPadder:
    def __init__(self, otf: Spectrum, shape: tuple[int, int]) -> None:
        """`otf` is the PSF's real FFT on the padded grid, and `shape` is the unpadded frame's."""
        full_otf = np.fft.fft2(np.fft.irfft2(otf))
        self._grid = full_otf.shape
        self._bottom_predictor = _RowPredictor(full_otf, shape[0], max(shape))
        self._right_predictor = _RowPredictor(full_otf.T, shape[1], max(shape))

    def pad_planes(self, planes: Floats) -> Floats:
        """Return `planes` padded on the right and at the bottom to the size of the grid."""
        plane_count, height, width = planes.shape
        padded = np.empty((plane_count, *self._grid), np.float32)
        padded[:, :height, :width] = planes
        transposed = padded.transpose(0, 2, 1)
        transposed[:, width:, :height] = compute_cosine_taper(
            transposed[:, :width, :height], self._grid[1] - width
        )
        padded[:, height:] = compute_cosine_taper(padded[:, :height], self._grid[0] - height)
        self._right_predictor.predict_padding(transposed)
        self._bottom_predictor.predict_padding(padded)
        return padded


def compute_cosine_taper(rows: Floats, row_count: int) -> Floats:
    """Return `row_count` rows that blend from the last of `rows` to the first."""
    phases = np.pi * np.arange(1, row_count + 1) / (row_count + 1)
    weights = (0.5 - 0.5 * np.cos(phases)).astype(np.float32)
    first = rows[..., :1, :]
    last = rows[..., -1:, :]
    taper: Floats = last + (first - last) * weights[:, None]
    return taper


class _RowPredictor:
    """Predicts the rows after the measured ones, separately for each horizontal frequency."""

    def __init__(self, otf: Array, measured_row_count: int, longer_side: int) -> None:
        rows, columns = otf.shape
        frequency_indices = np.arange(min(_PREDICTED_FREQUENCY_COUNT, columns // 2))
        axis_offsets = (np.arange(rows) - (measured_row_count - 1) / 2 + rows / 2) % rows - rows / 2
        envelope = (
            np.exp(-0.5 * (axis_offsets / (_ENVELOPE_SIGMA_FRACTION * longer_side)) ** 2)
            + _ENVELOPE_FLOOR
        )
        squared_frequency = (
            np.fft.fftfreq(rows) ** 2
            + (frequency_indices[:, None] / columns) ** 2
            + (2 / longer_side) ** 2
        )
        stationary_covariance = _build_circulant_matrices(
            squared_frequency ** (-SCENE_SPECTRUM_EXPONENT / 2)
        )
        scene_covariance = stationary_covariance * np.outer(envelope, envelope)
        convolution = _build_circulant_matrices(otf[:, frequency_indices].T)
        covariance = (
            convolution @ scene_covariance @ convolution.conj().transpose(0, 2, 1)
            + REGULARISATION_FLOOR * stationary_covariance
        )
        measured_rows = covariance[:, :measured_row_count]
        noise_covariance = _NOISE_POWER * np.eye(measured_row_count)
        measured_covariance = measured_rows[..., :measured_row_count] + noise_covariance
        weights = np.linalg.solve(measured_covariance, measured_rows[..., measured_row_count:])
        self._measured_row_count = measured_row_count
        self._weights = weights.conj().transpose(0, 2, 1).astype(np.complex64, order="C")
        basis = np.exp(-2j * np.pi * np.outer(np.arange(columns), frequency_indices) / columns)
        self._analysis = basis.astype(np.complex64).view(np.float32)
        # Each non-zero frequency counts twice, to include its negative counterpart.
        synthesis_basis = basis * np.where(frequency_indices, 2, 1) / columns
        self._synthesis = synthesis_basis.astype(np.complex64).view(np.float32).T

    def predict_padding(self, padded: Floats) -> None:
        """Replace the low horizontal frequencies of the padding rows with predictions, in place."""
        coefficients = (padded @ self._analysis).view(np.complex64)
        measured = np.ascontiguousarray(coefficients[:, : self._measured_row_count].T)
        predicted = self._weights @ measured
        correction = np.ascontiguousarray(predicted.T - coefficients[:, self._measured_row_count :])
        padded[:, self._measured_row_count :] += correction.view(np.float32) @ self._synthesis


def _build_circulant_matrices(spectra: Array) -> Array:
    """Return the circular convolution matrix for each row of `spectra`."""
    indices = np.arange(spectra.shape[1])
    matrices: Array = np.fft.ifft(spectra)[:, indices[:, None] - indices]
    return matrices
