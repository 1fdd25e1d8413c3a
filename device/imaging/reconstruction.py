"""A reconstruction in linear intensity, and the images and face crops rendered from it."""

from dataclasses import dataclass
from functools import cached_property, reduce

import cv2
import numpy as np

from lensfr.arrays import Array, Floats, Image, Spectrum
from lensfr.device.imaging.tone import GAMMA, LUMINANCE_WEIGHTS, encode_gamma, expose_for_skin

# Binned pixels along one side of a chrominance pixel, also called a coarse pixel.
CHROMINANCE_SUBSAMPLING = 4
# A preview is halved until its longer side fits. A face at the door is still large enough.
MAX_PREVIEW_PIXELS = 384
# Lower than the display gamma, to suppress shadow noise that hides faces from the detector.
_PREVIEW_GAMMA = 1.7
# One channel may exceed the luminance by this factor before it limits the exposure. The red channel
# of skin may thus clip.
_PREVIEW_HEADROOM = 2.2


@dataclass(frozen=True)
class MeasurementSpectrum:
    """A frame's unfiltered spectra and noise fit, kept so that frames can be summed for fusion."""

    # Of the luminance.
    spectrum: Spectrum
    # Of each coarse colour plane minus its fraction of the luminance, or None for greyscale.
    colour_residual: Spectrum | None
    # Each colour plane's fraction of the light.
    plane_fractions: Floats
    # `scene_power`, `mismatch` and `noise` come from `RegularisationModel.fit_spectrum`.
    scene_power: float
    mismatch: float
    noise: float


@dataclass(frozen=True)
class Reconstruction:
    """A deconvolved frame. Coordinates are in binned pixels, in sensor orientation."""

    luminance: Floats
    # Coarse rows × columns × RGB, to be added to the tinted luminance.
    chrominance: Floats | None
    # The scene's mean RGB, relative to the calibration's point source.
    tint: Floats
    # The clockwise rotation that makes the image upright.
    quarter_turns: int
    # The highest frequency at which signal exceeds noise, in cycles per binned pixel.
    cutoff_frequency: float
    # The vignetting correction, at the chrominance resolution.
    flat_field_gain: Floats | None
    measurement: MeasurementSpectrum

    def render_image(self) -> Image:
        """Return the upright, auto-exposed image at the binned resolution."""
        image = self._apply_auto_exposure(self.luminance, GAMMA, headroom=1)
        return rotate_quarter_turns(image, self.quarter_turns)[0]

    def render_linear(self) -> Floats:
        """Return upright, linear rows × columns × RGB, at the scale of the binned planes' sum."""
        rows, columns = self.measurement.spectrum.shape
        # `compute_irfft2` omits this normalisation by the grid's pixel count.
        scale = np.float32(1 / (rows * 2 * (columns - 1)))
        return rotate_quarter_turns(
            self._convert_to_rgb(self.luminance) * scale, self.quarter_turns
        )[0]

    def render_preview(self, max_side: int = MAX_PREVIEW_PIXELS) -> tuple[Image, Array]:
        """Return a smoothed, upright image, and the affine transform from it to binned pixels.

        The image is halved until its longer side is at most `max_side` pixels.
        """
        downsampled: Array = self.luminance
        scale = 1
        while max(downsampled.shape) > max_side:
            downsampled = cv2.pyrDown(downsampled) if scale > 1 else self._halved_luminance
            scale *= 2
        smoothed = cv2.GaussianBlur(downsampled, (5, 5), 0.85)
        exposed = self._apply_auto_exposure(smoothed, _PREVIEW_GAMMA, _PREVIEW_HEADROOM)
        image, to_downsampled = rotate_quarter_turns(exposed, self.quarter_turns)
        return image, to_downsampled * scale

    def warp_luminance(self, alignment: Array, size: int) -> Floats:
        """Return the luminance, warped by the 2×3 matrix `alignment` to `size` × `size` pixels."""
        return _warp_to_square(self.luminance, alignment, size, cv2.INTER_CUBIC)

    def render_face(self, alignment: Array, size: int) -> Image:
        """Return the face crop that `alignment` defines, exposed and white-balanced for skin."""
        return expose_for_skin(self.warp_linear_rgb(alignment, size))

    def warp_linear_rgb(self, alignment: Array, size: int) -> Floats:
        """Return the crop that `alignment` defines, in linear RGB and corrected for vignetting."""
        rgb = self._apply_tint(self.warp_luminance(alignment, size))
        centre_offset = (CHROMINANCE_SUBSAMPLING - 1) / 2
        from_coarse = alignment @ [
            [CHROMINANCE_SUBSAMPLING, 0, centre_offset],
            [0, CHROMINANCE_SUBSAMPLING, centre_offset],
            [0, 0, 1],
        ]
        if self.chrominance is not None:
            rgb += _warp_to_square(self.chrominance, from_coarse, size, cv2.INTER_LINEAR)
        if self.flat_field_gain is not None:
            rgb *= cv2.merge(
                [_warp_to_square(self.flat_field_gain, from_coarse, size, cv2.INTER_LINEAR)] * 3
            )
        return rgb

    @cached_property
    def _halved_luminance(self) -> Array:
        """The first and slowest step towards a preview of any size."""
        return cv2.pyrDown(self.luminance)

    def _apply_tint(self, luminance: Floats) -> Array:
        return cv2.merge([luminance * float(channel_gain) for channel_gain in self.tint])

    def _convert_to_rgb(self, luminance: Array) -> Array:
        rgb = self._apply_tint(luminance)
        if self.chrominance is not None:
            rgb += cv2.resize(self.chrominance, luminance.shape[::-1])
        return rgb

    def _apply_auto_exposure(self, luminance: Array, gamma: float, headroom: float) -> Image:
        """Return an 8-bit image, metered on max(luminance, strongest channel ÷ `headroom`)."""
        rgb = self._convert_to_rgb(luminance)
        height, width = luminance.shape
        # Meter the centre, where visitors stand. The edges of a lensless image are always dark.
        centre = rgb[height // 4 : -height // 4 : 3, width // 4 : -width // 4 : 3]
        max_channel = reduce(np.maximum, centre.transpose(2, 0, 1))
        metered = np.maximum(centre @ LUMINANCE_WEIGHTS, max_channel / headroom)
        sorted_levels = np.sort(metered, axis=None)
        # The 99th percentile is exposed to at most 0.9, and the median to at most 0.25.
        highlight = sorted_levels[len(sorted_levels) * 99 // 100]
        median = sorted_levels[len(sorted_levels) // 2]
        white_level = max(highlight / 0.9, median / 0.25, 1e-9)
        rgb *= np.float32(1 / white_level)
        return encode_gamma(rgb, gamma)


def downsample_to_chrominance(plane: Array) -> Array:
    """Return `plane` averaged down to the chrominance resolution."""
    for _ in range(2):  # OpenCV has a fast path for halving
        plane = cv2.resize(plane, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return plane


def rotate_quarter_turns(image: Array, quarter_turns: int) -> tuple[Array, Array]:
    """Return `image` rotated clockwise, and the affine transform back to its original pixels."""
    height, width = image.shape[:2]
    to_original = [
        [[1, 0, 0], [0, 1, 0]],
        [[0, 1, 0], [-1, 0, height - 1]],
        [[-1, 0, width - 1], [0, -1, height - 1]],
        [[0, -1, width - 1], [1, 0, 0]],
    ][quarter_turns]
    return np.ascontiguousarray(np.rot90(image, -quarter_turns)), np.array(to_original, float)


def _warp_to_square(image: Floats, matrix: Array, size: int, flags: int) -> Array:
    return cv2.warpAffine(image, matrix, (size, size), flags=flags, borderMode=cv2.BORDER_REPLICATE)
