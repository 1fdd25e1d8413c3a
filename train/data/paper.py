"""The ideal camera and the decoding of Otroshi Shahreza, Veuthey and Marcel's lensless paper."""

import re
from pathlib import Path

import cv2
import numpy as np

from lensfr.arrays import Array, Image
from lensfr.device.camera.frame import RawFormat
from lensfr.device.imaging.calibration import Calibration
from lensfr.device.imaging.deconvolution import Deconvolver
from lensfr.device.imaging.methods import Method
from lensfr.device.imaging.reconstruction import Reconstruction
from lensfr.device.imaging.tone import decode_gamma, encode_gamma
from lensfr.errors import LensfrError

SENSOR_SIZE = 256  # pixels a side


def is_paper_camera(name: str) -> bool:
    """Return whether a --camera value names the paper's camera, and not a mask file."""
    return name.startswith("paper") and not Path(name).is_file()


class PaperCamera:
    """A camera with a random binary mask, circular convolution and no noise."""

    def __init__(self, name: str) -> None:
        """`name` is "paper", or "paper:FEATURES:OPEN" such as "paper:64:0.3"."""
        match = re.fullmatch(r"paper(?::(16|32|64|128|256):(0?\.[1-9][0-9]?))?", name.lower())
        if match is None:
            raise LensfrError(
                f"{name} is not a camera. Write paper, or paper:64:0.3 for 16 to 256 features a "
                "side (a power of two) and an open fraction from 0.1."
            )
        feature_count = int(match[1] or SENSOR_SIZE)
        open_fraction = float(match[2] or 0.5)
        self.name = f"paper:{feature_count}:{open_fraction}"
        is_open = np.random.default_rng(0).random((feature_count, feature_count)) < open_fraction
        feature_size = SENSOR_SIZE // feature_count
        self.psf = np.kron(is_open, np.ones((feature_size, feature_size))).astype(np.float32)
        self._otf = np.fft.rfft2(self.psf.astype(float) / self.psf.sum())
        raw_format = RawFormat(SENSOR_SIZE, SENSOR_SIZE, "grey", 16, 0)
        defective_pixels = np.zeros((0, 2), int)
        calibration = Calibration(raw_format, self.psf, (0, 0), 1, defective_pixels)
        self._deconvolver = Deconvolver(calibration, True)

    def reconstruct_photo(self, photo: Image, method: Method) -> Reconstruction:
        """Resize `photo` to the sensor, convolve it with the mask, and decode it by `method`."""
        size = SENSOR_SIZE, SENSOR_SIZE
        square: Array = cv2.resize(photo, size, interpolation=cv2.INTER_CUBIC)
        intensity = decode_gamma(square).transpose(2, 0, 1).astype(float)
        planes = np.fft.irfft2(np.fft.rfft2(intensity) * self._otf)
        return self._deconvolver.reconstruct_planes(planes.astype(np.float32), method)


def stretch_contrast(reconstruction: Reconstruction) -> Image:
    """Return the centre of a conjugate decoding, without its large constant offset."""
    intensity = reconstruction.render_linear()
    top, left = ((side - SENSOR_SIZE) // 2 for side in intensity.shape[:2])
    intensity = intensity[top : top + SENSOR_SIZE, left : left + SENSOR_SIZE]
    intensity = intensity - intensity.mean(axis=(0, 1), dtype=float)
    return encode_gamma(0.4 + intensity / (5 * intensity.std() + 1e-20), gamma=1.3)
