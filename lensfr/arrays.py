"""Type aliases for the NumPy arrays that modules exchange."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float32]
Spectrum = NDArray[np.complex64]
Image = NDArray[np.uint8]  # height × width × 3, gamma-encoded RGB
