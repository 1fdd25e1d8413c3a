"""Fourier transforms for the deconvolution and the simulator."""

import cv2
import numpy as np

from lensfr.arrays import Array, Floats, Spectrum


def compute_frequencies(shape: tuple[int, int], pitch: float = 1.0) -> tuple[Array, Array]:
    """Return the row and column frequencies of a real 2-D FFT with sample spacing `pitch`."""
    return np.fft.fftfreq(shape[0], pitch), np.fft.rfftfreq(shape[1], pitch)


def compute_rfft2(image: Floats) -> Spectrum:
    """Return `numpy.fft.rfft2(image)` in single precision, with the Nyquist column zeroed.

    Both sides of `image` must be even. OpenCV's transform is twice as fast as SciPy's. Its packed
    (CCS) output is NumPy's layout shifted left by one float, except that the first column is itself
    a packed 1-D transform.
    """
    height, width = image.shape
    packed = np.empty((height, width + 2), np.float32)
    cv2.dft(image, packed[:, 1:-1])
    first_column = packed[:, 1].copy()
    spectrum = packed.view(np.complex64)
    positive_half = first_column[1:-1].view(np.complex64)
    spectrum[:, 0] = np.concatenate(
        [first_column[:1], positive_half, first_column[-1:], positive_half[::-1].conj()]
    )
    spectrum[:, -1] = 0
    return spectrum


def compute_irfft2(spectrum: Spectrum) -> Floats:
    """Return the inverse of `compute_rfft2` times the pixel count, overwriting `spectrum`."""
    first_column = spectrum[: len(spectrum) // 2 + 1, 0].copy().view(np.float32)
    packed = spectrum.view(np.float32)
    packed[:, 1] = np.concatenate([first_column[:1], first_column[2:-1]])
    packed[:, -2] = 0
    image: Array = cv2.idft(packed[:, 1:-1], flags=cv2.DFT_REAL_OUTPUT)
    return image


def compute_dft_at(values: Array, ys: Array, xs: Array, fy: Array, fx: Array) -> Spectrum:
    """Return the DFT of samples at the positions `ys` × `xs`, at the frequencies `fy` × `fx`.

    This evaluates a band exactly, whereas downsampling a sharp PSF before an FFT would alias it.
    """
    row_kernel = np.exp(-2j * np.pi * np.outer(fy, ys)).astype(np.complex64)
    column_kernel = np.exp(-2j * np.pi * np.outer(xs, fx)).astype(np.complex64)
    row_spectra = (values.astype(np.float32) @ column_kernel.view(np.float32)).view(np.complex64)
    spectrum: Spectrum = row_kernel @ row_spectra
    return spectrum


def crop_spectrum(spectrum: Array, shape: tuple[int, int]) -> Array:
    """Return the low frequencies of a real 2-D FFT that fit an image of the even `shape`."""
    rows = shape[0] // 2
    columns = shape[1] // 2 + 1
    return np.concatenate([spectrum[..., :rows, :columns], spectrum[..., -rows:, :columns]], -2)


def add_low_frequencies(spectrum: Array, band: Array) -> None:
    """Add `band`, a smaller image's spectrum, to the low frequencies of `spectrum`, in place."""
    rows = band.shape[-2] // 2
    columns = band.shape[-1]
    spectrum[..., :rows, :columns] += band[..., :rows, :]
    spectrum[..., -rows:, :columns] += band[..., rows:, :]


def get_fast_fft_size(min_size: float, multiple: int = 8) -> int:
    """Return an FFT-friendly length of at least `min_size` that is divisible by `multiple`."""
    return multiple * cv2.getOptimalDFTSize(int(np.ceil(min_size / multiple)))
