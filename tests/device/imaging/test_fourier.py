import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lensfr.device.imaging.fourier import (
    compute_dft_at,
    compute_frequencies,
    compute_irfft2,
    compute_rfft2,
)

images = st.builds(
    lambda rows, columns: np.random.default_rng(rows).random((2 * rows, 2 * columns), np.float32),
    st.integers(2, 30),
    st.integers(2, 30),
)


@given(images)
def test_rfft2_and_irfft2_even_sizes_match_numpy(image):
    expected = np.fft.rfft2(image)
    expected[:, -1] = 0
    assert np.allclose(compute_rfft2(image), expected, atol=2e-3)
    assert np.allclose(
        compute_irfft2(compute_rfft2(image)) / image.size, np.fft.irfft2(expected), atol=1e-4
    )


@given(images)
def test_dft_at_grid_frequencies_matches_fft(image):
    ys, xs = (np.arange(side) for side in image.shape)
    spectrum = compute_dft_at(image, ys, xs, *compute_frequencies(image.shape))
    assert np.allclose(spectrum, np.fft.rfft2(image), atol=5e-3)
