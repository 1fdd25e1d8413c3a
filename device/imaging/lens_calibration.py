"""The calibration of a camera that has a lens, whose PSF is assumed instead of measured."""

import numpy as np

from lensfr.arrays import Floats
from lensfr.device.camera.frame import RawFormat
from lensfr.device.imaging.calibration import Calibration

# The response of a typical sensor's red, green and blue pixels to white light.
_WHITE_RESPONSE = 0.5, 1.0, 0.5
_BLUR_SIGMA_PIXELS = 1.0
_PEAK_COUNTS = 200.0
_MAX_BINNED_SIDE_PIXELS = 680


def create_lens_calibration(raw_format: RawFormat, rotate: int = 0) -> Calibration:
    """Return a calibration whose PSF is a small Gaussian at the centre of `raw_format`."""
    centre = (raw_format.width - 1) / 2, (raw_format.height - 1) / 2
    across, down = (
        np.exp(-0.5 * ((np.arange(side) - middle) / _BLUR_SIGMA_PIXELS) ** 2)
        for side, middle in zip((raw_format.width, raw_format.height), centre, strict=True)
    )
    psf: Floats = np.outer(down, _PEAK_COUNTS * across).astype(np.float32)
    if raw_format.sites[0].channel is not None:
        psf = np.dstack([psf] * 3)
    if raw_format.is_bayer:
        for site in raw_format.sites:
            site.select_pixels(psf)[:] *= _WHITE_RESPONSE[site.plane]
    step = raw_format.sites[0].step
    longer_side = max(raw_format.width, raw_format.height)
    binning = step * int(np.ceil(longer_side / _MAX_BINNED_SIDE_PIXELS / step))
    no_hot_pixels = np.empty((0, 2), int)
    return Calibration(raw_format, psf, centre, binning, no_hot_pixels, rotate, has_lens=True)
