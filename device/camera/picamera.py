"""Raw capture on a Raspberry Pi 4 or 5, through picamera2."""

import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

import numpy as np

from lensfr.device.camera.frame import FRAME_RATE, Exposure, Frame, RawFormat
from lensfr.device.camera.illumination import ExposureTiming
from lensfr.errors import CalibrationError, CameraError, FrameError, LensfrError

# For each sensor: its bit depth, and the size of its fastest full-area mode.
SENSORS = {
    "imx477": (12, (2028, 1520)),
    "imx219": (10, (1640, 1232)),
    "imx708": (10, (2304, 1296)),
    "imx296": (10, (1456, 1088)),
    "ov5647": (10, (1296, 972)),
}
_GLOBAL_SHUTTER_SENSOR = "imx296"
# The capture timeout is this plus twice the exposure time.
_BASE_TIMEOUT_SECONDS = 2.0


class PiCamera:
    def __init__(self, calibrated_format: RawFormat | None, exposure: Exposure) -> None:
        """Start the sensor in `calibrated_format`, or in its mode in `SENSORS` if that is None."""
        self._timeout = _BASE_TIMEOUT_SECONDS
        self._camera = _open_camera()
        try:
            with _translate_errors("The camera cannot be started"):
                self._configure_mode(calibrated_format, exposure)
                self._camera.start()
        except BaseException:
            self.close()
            raise

    def capture_frame(self, since: float | None = None) -> Frame:
        """Return the next frame, with its actual exposure and timing.

        If `since` is given, frames whose exposure began before that monotonic time are discarded.
        """
        with _translate_errors("The camera has stopped"):
            flush_nanoseconds = None if since is None else round(since * 1e9)
            request = self._camera.capture_request(wait=self._timeout, flush=flush_nanoseconds)
            try:
                rows = request.make_array("raw")
                metadata = request.get_metadata()
            finally:
                request.release()
            pixels = rows.view(np.uint16)[:, : self.size[0]]
            # A Pi 5 left-aligns its values in 16 bits.
            if self._alignment_shift_bits:
                pixels = pixels >> self._alignment_shift_bits
            # Both boards report black levels on a 16-bit scale.
            black_level = float(np.mean(metadata["SensorBlackLevels"])) / (1 << 16 - self.bit_depth)
            raw_format = RawFormat(*self.size, self.layout, self.bit_depth, black_level)
            exposure = Exposure(metadata["ExposureTime"] / 1e6, metadata["AnalogueGain"])
            # The timestamp marks the end of the first row's exposure.
            start = metadata["SensorTimestamp"] / 1e9 - exposure.seconds
            timing = ExposureTiming(
                start, exposure.seconds, self._readout_seconds, metadata["FrameDuration"] / 1e6
            )
            frame = Frame(pixels, raw_format, exposure=exposure, timing=timing)
            if frame.sample_rows().max() > raw_format.white_level:
                raise FrameError(f"its values do not fit in {self.bit_depth} bits")
            return frame

    def set_exposure(self, exposure: Exposure, frame_rate: int = FRAME_RATE) -> None:
        """Request `exposure` at up to `frame_rate`, which the sensor applies a few frames later."""
        with _translate_errors("The camera refuses its controls"):
            self._camera.set_controls(self._build_controls(exposure, frame_rate))

    def close(self) -> None:
        # A disconnected camera raises many different exception types.
        with suppress(Exception):
            self._camera.cancel_all_and_flush()
            self._camera.close()

    def _configure_mode(self, calibrated_format: RawFormat | None, exposure: Exposure) -> None:
        self.model = self._camera.camera_properties["Model"]
        if self.model[:6] not in SENSORS:
            raise LensfrError(f"The sensor {self.model} is not one of {', '.join(SENSORS)}.")
        bit_depth, size = SENSORS[self.model[:6]]
        if calibrated_format:
            size = calibrated_format.width, calibrated_format.height
            # A 16-bit calibration holds left-aligned data of the sensor's own depth.
            if calibrated_format.bit_depth != 16:
                bit_depth = calibrated_format.bit_depth
        # Request an unpacked format, because a Pi 5 otherwise applies lossy compression.
        format_prefix = re.split("[0-9]", self._camera.sensor_format)[0]
        self._camera.configure(
            self._camera.create_video_configuration(
                main={"size": (320, 240)},  # the processed stream cannot be turned off
                raw={"format": f"{format_prefix}{bit_depth}", "size": size},
                sensor={"output_size": size, "bit_depth": bit_depth},
                controls=self._build_controls(exposure, FRAME_RATE),
                buffer_count=4,
            )
        )
        # A rolling shutter's readout fills nearly all of the mode's shortest frame.
        min_frame_microseconds = self._camera.camera_controls["FrameDurationLimits"][0]
        has_global_shutter = self.model.startswith(_GLOBAL_SHUTTER_SENSOR)
        self._readout_seconds = 0.0 if has_global_shutter else min_frame_microseconds / 1e6
        # libcamera silently substitutes the nearest mode, so read back the actual configuration.
        actual = self._camera.camera_configuration()
        self.size: tuple[int, int] = tuple(actual["raw"]["size"])
        self.bit_depth: int = actual["sensor"]["bit_depth"]
        format_match = re.fullmatch("(?:R|S([RGB]{4}))([0-9]+)", actual["raw"]["format"])
        if format_match is None or int(format_match[2]) <= 8:
            raise LensfrError(
                f"The camera delivers {actual['raw']['format']}, not plain raw values of 10 bits "
                "or more. Upgrade picamera2, or calibrate again with the camera itself."
            )
        self.layout = format_match[1] or "grey"
        self._alignment_shift_bits = int(format_match[2]) - self.bit_depth
        mode = self.size, self.bit_depth, self.layout
        if calibrated_format and mode != (size, bit_depth, calibrated_format.layout):
            raise CalibrationError(
                f"The camera's mode is {self.size[0]}×{self.size[1]} {self.layout}, "
                f"{self.bit_depth}-bit, but the calibration is for {calibrated_format}. "
                "Calibrate with this camera: `lensfr-calibrate --point-source`."
            )

    def _build_controls(self, exposure: Exposure, frame_rate: int) -> dict[str, Any]:
        # The default frame duration would cap the exposure time at 33 ms.
        frame_microseconds = round(max(exposure.seconds, 1 / frame_rate) * 1e6)
        self._timeout = max(self._timeout, _BASE_TIMEOUT_SECONDS + 2 * exposure.seconds)
        return {
            "ExposureTime": max(1, round(exposure.seconds * 1e6)),  # 0 would mean automatic
            "AnalogueGain": float(exposure.gain),
            "FrameDurationLimits": (frame_microseconds, frame_microseconds),
        }


def list_sensor_modes() -> list[str]:
    """Describe each mode of the sensor. picamera2 configures each, so the camera must be free."""
    camera = _open_camera()
    with _translate_errors("The camera's modes cannot be read"), closing(camera):
        return [
            f"{camera.camera_properties['Model']} {mode['size'][0]}x{mode['size'][1]}, "
            f"{mode['format']}, up to {mode['fps']:g} frames a second, crop {mode['crop_limits']}"
            for mode in camera.sensor_modes
        ]


def _open_camera() -> Any:
    try:
        from picamera2 import Picamera2
    except ImportError as error:
        raise LensfrError(
            "There is no Raspberry Pi camera software here. On a Pi, install it with "
            "systemd/install.sh; elsewhere, use files, or try `lensfr run --simulate`."
        ) from error
    except ValueError as error:
        raise LensfrError(
            f"picamera2 cannot be loaded ({error}). It was built for the system's NumPy, and "
            "pip has put another in its place. Run systemd/install.sh again."
        ) from error
    with _translate_errors("The camera cannot be opened"):
        if not Picamera2.global_camera_info():
            raise RuntimeError("none is connected")
        return _construct_camera(Picamera2)


def _construct_camera(camera_class: Any) -> Any:
    """Return a new `camera_class`, closing its notification pipe if the constructor fails.

    picamera2 leaks that pipe, so repeated attempts would exhaust the file descriptors.
    """
    camera = camera_class.__new__(camera_class)
    try:
        camera.__init__()
    except BaseException:
        with suppress(AttributeError):
            os.close(camera.notifyme_w)
            camera.notifymeread.close()
        raise
    return camera


@contextmanager
def _translate_errors(summary: str) -> Iterator[None]:
    """Convert picamera2's exceptions to a `CameraError` whose message starts with `summary`."""
    try:
        yield
    except TimeoutError as error:
        raise CameraError(f"{summary} (no frame came in time). Check its ribbon cable.") from error
    except (RuntimeError, OSError, IndexError, KeyError, FrameError) as error:
        raise CameraError(
            f"{summary} ({error}). Check its ribbon cable, and that no other program is using it."
        ) from error
