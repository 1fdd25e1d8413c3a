"""The installer's live view: a picture with figures for aim and sharpness, without a calibration.

A frame of a point source is measured as a calibration would measure it. In any other frame, the
aim is that of the nearest face, and the sharpness is that of the frame's middle.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from lensfr.arrays import Array, Floats, Image
from lensfr.calibrate.assessment import (
    FINE_DETAIL_BAND,
    assess_calibration,
    compute_upright_offset,
    list_offset_directions,
)
from lensfr.calibrate.live import INITIAL_EXPOSURE, capture_frames, measure_peak
from lensfr.device.camera.binning import bin_frame
from lensfr.device.camera.exposure import compute_next_exposure
from lensfr.device.camera.frame import Frame
from lensfr.device.camera.picamera import PiCamera
from lensfr.device.faces.detection import Detector
from lensfr.device.imaging.psf import estimate_noise_level
from lensfr.device.imaging.psf_measurement import measure_psf
from lensfr.device.imaging.reconstruction import rotate_quarter_turns
from lensfr.device.imaging.regularisation import SCENE_SPECTRUM_EXPONENT
from lensfr.device.imaging.tone import GAMMA, encode_gamma
from lensfr.errors import CalibrationError

_MAX_EXPOSURE_SECONDS = 0.25
_MAX_GAIN = 8.0
_BINNED_SIDE_PIXELS = 500  # the approximate length of the binned frame's longer side
# A frame shows a point source if its peak exceeds its 90th percentile by this factor.
_MIN_POINT_CONTRAST = 20
_COARSE_DETAIL_BAND = (8, 16)  # cycles across the frame
_MIN_SCENE_SHARPNESS_DB = -40.0


@dataclass(frozen=True, eq=False)
class CameraView:
    image: Image  # the upright raw frame, binned and exposed for display
    target: str  # "point source", "face" or "scene"
    # The target's distance from the centre, as a fraction of the frame. None if there is no target.
    aim: float | None
    sharpness: float | None  # dB; None if the frame is clipped or is refused as a point source
    advice: list[str]
    gap: str | None = None  # the estimated mask-to-sensor gap, for a pinhole or a single zone plate
    best_sharpness: float | None = None  # the highest so far with this kind of target

    def format_figures(self) -> dict[str, str]:
        """Return the figures as text, by heading."""
        aim = "no face or point source" if self.aim is None else f"{self.aim:.0%} off centre"
        sharpness = "unknown"
        if self.sharpness is not None:
            best = self.sharpness if self.best_sharpness is None else self.best_sharpness
            sharpness = f"{self.sharpness:.1f} dB (best so far {best:.1f})"
        figures = {"Target": self.target, "Aim": aim, "Sharpness": sharpness}
        return figures | ({"Gap": self.gap} if self.gap else {})


def generate_views(camera: PiCamera, detector: Detector, rotate: int) -> Iterator[CameraView]:
    """Yield the view of a new frame at each iteration, adjusting the exposure between them."""
    exposure = INITIAL_EXPOSURE
    best_sharpness: dict[bool, float] = {}  # by whether the target is a point source
    while True:
        (frame,) = capture_frames(camera, exposure, 1)
        peak = measure_peak(frame)
        next_exposure = compute_next_exposure(exposure, peak, _MAX_EXPOSURE_SECONDS, _MAX_GAIN)
        view = analyse_frame(frame, detector, rotate)
        is_point = view.target == "point source"
        # A badly exposed frame's sharpness is noisy, and must not become `best_sharpness`.
        if not 0.5 < next_exposure.total / exposure.total < 2:
            view = replace(view, sharpness=None, gap=None, advice=["Finding the exposure…"])
        elif view.sharpness is not None:
            best_sharpness[is_point] = max(view.sharpness, best_sharpness.get(is_point, -np.inf))
        exposure = next_exposure
        yield replace(view, best_sharpness=best_sharpness.get(is_point))


def analyse_frame(frame: Frame, detector: Detector, rotate: int) -> CameraView:
    planes = _bin_for_display(frame)
    # The median filter removes hot pixels, which would pass for a point source.
    luminance = cv2.medianBlur(planes.sum(axis=0), 3)
    floor = max(float(np.percentile(luminance, 90)), estimate_noise_level(luminance), 1.0)
    if luminance.max() > _MIN_POINT_CONTRAST * floor:
        return _analyse_point_source(frame, _render_image(planes, 100, rotate), rotate)
    image = _render_image(planes, 99, rotate)
    sharpness = measure_scene_sharpness(frame)
    if (face := detector.detect_nearest_face(image)) is None:
        return CameraView(image, "scene", None, sharpness, [])
    offset = complex(*(face.landmarks.mean(axis=0) / image.shape[1::-1] - 0.5))
    directions = " and ".join(list_offset_directions(offset))
    advice = [f"Facing the camera, move {directions}, or turn the camera towards you."]
    return CameraView(image, "face", abs(offset), sharpness, advice if directions else [])


def measure_scene_sharpness(frame: Frame) -> float:
    """Return the ratio of fine to coarse detail in dB, which is over -10 for a lens in focus."""
    luminance = _bin_for_display(frame).sum(axis=0)
    window = np.outer(*(np.hanning(side) ** 2 for side in luminance.shape))
    power = abs(np.fft.rfft2((luminance - np.average(luminance, weights=window)) * window)) ** 2
    power -= estimate_noise_level(luminance) ** 2 * np.sum(window**2)
    rows, columns = luminance.shape
    cycles = max(rows, columns) * np.hypot(np.fft.fftfreq(rows)[:, None], np.fft.rfftfreq(columns))
    whitened_power = power * cycles**SCENE_SPECTRUM_EXPONENT
    fine, coarse = (
        max(float(whitened_power[(cycles >= low) & (cycles <= high)].mean()), 0)
        for low, high in (FINE_DETAIL_BAND, _COARSE_DETAIL_BAND)
    )
    if not fine or not coarse:
        return _MIN_SCENE_SHARPNESS_DB
    return max(float(10 * np.log10(fine / coarse)), _MIN_SCENE_SHARPNESS_DB)


def _analyse_point_source(frame: Frame, image: Image, rotate: int) -> CameraView:
    try:
        measurement = measure_psf([frame], rotate=rotate)
    except CalibrationError as error:
        return CameraView(image, "point source", None, None, [str(error)])
    assessment = assess_calibration(measurement)
    aim = abs(compute_upright_offset(measurement.calibration))
    return CameraView(
        image, "point source", aim, assessment.sharpness, assessment.setup_advice, assessment.gap
    )


def _bin_for_display(frame: Frame) -> Floats:
    raw = frame.format
    step = raw.sites[0].step
    factor = step * max(1, round(max(raw.width, raw.height) / _BINNED_SIDE_PIXELS / step))
    return bin_frame(frame, factor)


def _render_image(planes: Floats, white_percentile: float, rotate: int) -> Image:
    """Return `planes` as an upright RGB image, in which each is white at `white_percentile`."""
    white_levels = np.percentile(planes, white_percentile, axis=(1, 2), keepdims=True)
    scaled: Array = np.broadcast_to(planes / np.maximum(white_levels, 1), (3, *planes.shape[1:]))
    image = encode_gamma(np.dstack(list(scaled)).astype(np.float32), GAMMA)
    return rotate_quarter_turns(image, rotate // 90)[0]
