"""The live frame source: a Pi camera with automatic exposure, reopened after each failure."""

import zlib
from collections import deque
from typing import Self

import numpy as np

from lensfr.device.camera.exposure import (
    compute_next_exposure,
    measure_peak_level,
    round_to_flicker_period,
)
from lensfr.device.camera.frame import FAST_FRAME_RATE, FRAME_RATE, Exposure, Frame, RawFormat
from lensfr.device.camera.picamera import PiCamera
from lensfr.device.storage.config import CameraSettings
from lensfr.errors import CameraError

# More frames than the driver has buffers, so that any redelivered buffer is detected.
_CHECKSUM_HISTORY_LENGTH = 8
# Higher gain hardly reduces noise, and would overexpose a visitor who steps out of the dark.
_MAX_ANALOGUE_GAIN = 2.0
# A held exposure is changed only when the peak level falls below this or exceeds the maximum.
_MIN_HELD_PEAK_LEVEL = 0.3
_MAX_HELD_PEAK_LEVEL = 0.95
# About one period of `FAST_FRAME_RATE`: four flicker periods at 50 Hz, or five at 60 Hz.
_MAX_FAST_EXPOSURE_SECONDS = 0.042


class LiveCamera:
    is_recorded = False

    def __init__(self, calibrated_format: RawFormat | None, settings: CameraSettings) -> None:
        self._flicker_period = 0.5 / settings.mains_hz
        self._max_exposure_seconds = round_to_flicker_period(
            settings.max_exposure_seconds, self._flicker_period
        )
        self._max_fast_exposure_seconds = round_to_flicker_period(
            min(settings.max_exposure_seconds, _MAX_FAST_EXPOSURE_SECONDS), self._flicker_period
        )
        self._frame_rate = FRAME_RATE
        self.exposure = Exposure(self._max_exposure_seconds, _MAX_ANALOGUE_GAIN)
        self.description = "not open"
        self._calibrated_format = calibrated_format
        self._camera: PiCamera | None = None
        self._has_failed = False
        self._recent_checksums: deque[int] = deque(maxlen=_CHECKSUM_HISTORY_LENGTH)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close_camera()

    def capture_frame(self, hold_exposure: bool = False, fast: bool = False) -> Frame:
        """Return the next frame, and update the exposure unless `hold_exposure` prevents it.

        After a `CameraError`, the next call closes and reopens the camera. Closing a faulty camera
        can hang, so it is deferred until the caller has had the chance to lock the door.
        """
        if self._has_failed:
            self._close_camera()
        try:
            self._camera = self._camera or PiCamera(self._calibrated_format, self.exposure)
            frame = self._camera.capture_frame()
            actual_exposure = frame.exposure or self.exposure
            self._check_not_repeated(frame)
            peak_level = measure_peak_level(frame)
            next_exposure = compute_next_exposure(
                actual_exposure,
                peak_level,
                self._max_fast_exposure_seconds if fast else self._max_exposure_seconds,
                _MAX_ANALOGUE_GAIN,
                self._flicker_period,
            )
            is_held = hold_exposure and _MIN_HELD_PEAK_LEVEL < peak_level < _MAX_HELD_PEAK_LEVEL
            if is_held or next_exposure.is_near(self.exposure):
                next_exposure = self.exposure
            frame_rate = FAST_FRAME_RATE if fast else FRAME_RATE
            if (next_exposure, frame_rate) != (self.exposure, self._frame_rate):
                self.exposure = next_exposure
                self._frame_rate = frame_rate
                self._camera.set_exposure(next_exposure, frame_rate)
        except CameraError:
            self._has_failed = True
            raise
        exposure_text = (
            f"{actual_exposure.seconds * 1000:.1f} ms at gain {actual_exposure.gain:.1f}"
        )
        self.description = f"{self._camera.model}, {frame.format}, {exposure_text}"
        return frame

    def _check_not_repeated(self, frame: Frame) -> None:
        sample = np.ascontiguousarray(frame.sample_rows())
        checksum = zlib.crc32(sample.data)
        # Sensor noise makes every frame unique, unless all its pixels are clipped to one value.
        if checksum in self._recent_checksums and sample.min() < sample.max():
            raise CameraError("The camera repeats a frame. Check its ribbon cable.")
        self._recent_checksums.append(checksum)

    def _close_camera(self) -> None:
        camera = self._camera
        self._camera = None
        self._has_failed = False
        self._frame_rate = FRAME_RATE
        if camera:
            camera.close()
