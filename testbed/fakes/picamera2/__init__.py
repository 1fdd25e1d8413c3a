"""A fake picamera2 with the raw formats, control delay and timing of a Pi 4 or Pi 5.

It reads the JSON file named by FAKE_CAMERA before each frame, so a test can change the scene
or break the camera under a running process. The keys are those of `sensor.DEFAULTS`.
"""

import math
import os
import re
import time
from collections import deque

from .sensor import READOUT_SECONDS, Sensor, SensorProcess, read_state

# Advertised format, delivered Bayer order, 16-bit black level, minimum gain, and bits by size.
_SENSORS = {
    "imx477": ("SRGGB12", "BGGR", 4096, 1, {(4056, 3040): 12, (2028, 1520): 12, (1332, 990): 10}),
    "imx477_small": ("SRGGB12", "BGGR", 4096, 1, {(384, 288): 12}),  # fictional, for soak tests
    "imx219": ("SRGGB10", "BGGR", 4096, 1, {(3280, 2464): 10, (1640, 1232): 10}),
    "imx708_wide": ("SRGGB10", "BGGR", 4096, 1.123, {(4608, 2592): 10, (2304, 1296): 10}),
    "imx296": ("R10", "", 3840, 1, {(1456, 1088): 10}),
    "ov5647": ("SGBRG10", "GBRG", 1024, 1, {(2592, 1944): 10, (1296, 972): 10}),
}
# The shortest frame of each full-resolution mode. The other modes take READOUT_SECONDS.
_MIN_FRAME_US_BY_SIZE = {(4056, 3040): 85_335, (3280, 2464): 47_183, (4608, 2592): 69_669}
_CONTROL_DELAY_FRAMES = 4  # two frames in the sensor, and two requests already queued
_LINE_TIME_US = 20  # an exposure is a whole number of lines

TimeoutError = TimeoutError


class Picamera2:
    _in_use = False

    @staticmethod
    def global_camera_info():
        state = read_state()
        return [] if state["fault"] == "absent" else [{"Model": state["model"], "Num": 0}]

    def __init__(self):
        state = read_state()
        # As in picamera2, the pipe's write end leaks if the camera then fails to open.
        self.notifyme_r, self.notifyme_w = os.pipe()
        self.notifymeread = os.fdopen(self.notifyme_r, "rb")
        if state["fault"] == "absent":
            raise IndexError("list index out of range")
        if Picamera2._in_use or state["fault"] == "busy":
            raise RuntimeError("Camera __init__ sequence did not complete.")
        Picamera2._in_use = True
        self._board = state["board"]
        self.camera_properties = {"Model": state["model"]}
        native_format, self._bayer_order, self._black_level, self._min_gain, self._modes = _SENSORS[
            state["model"]
        ]
        self.sensor_format = f"{native_format}_CSI2P"
        self._started = self._cancelled = False
        self._held_buffer_count = 0
        self._exposure_end = 0.0
        self._last_frame = None
        self._sensor = None

    @property
    def sensor_modes(self):
        assert not self._started, "reading the modes reconfigures the camera"
        return [
            {
                "format": re.sub("[0-9]+", str(bit_depth), self.sensor_format, count=1),
                "size": size,
                "fps": round(1e6 / _MIN_FRAME_US_BY_SIZE.get(size, READOUT_SECONDS * 1e6), 2),
                "crop_limits": (0, 0, *max(self._modes)),
            }
            for size, bit_depth in self._modes.items()
        ]

    def create_video_configuration(self, main, raw, sensor, controls, buffer_count):
        controls = {"FrameDurationLimits": (33333, 33333)} | controls
        return {"raw": raw, "sensor": sensor, "controls": controls, "buffer_count": buffer_count}

    def configure(self, config):
        requested_size = config["sensor"]["output_size"]
        size = min(
            self._modes, key=lambda s: abs(s[0] - requested_size[0]) + abs(s[1] - requested_size[1])
        )
        self._bit_depth = self._modes[size]
        min_frame_us = _MIN_FRAME_US_BY_SIZE.get(size, round(READOUT_SECONDS * 1e6))
        self.camera_controls = {"FrameDurationLimits": (min_frame_us, 10**8, None)}
        mosaic = f"S{self._bayer_order}" if self._bayer_order else "R"
        if "_" in config["raw"]["format"]:
            packed = f"{mosaic}{self._bit_depth}_CSI2P"
            name = f"{self._bayer_order}_PISP_COMP1" if self._board == 5 else packed
        else:
            name = f"{mosaic}{16 if self._board == 5 else self._bit_depth}"
        alignment = 64 if self._board == 5 else 32
        stride = -(-2 * size[0] // alignment) * alignment
        self._config = config | {
            "raw": {"format": name, "size": size, "stride": stride},
            "sensor": {"output_size": size, "bit_depth": self._bit_depth},
        }
        shift = 16 - self._bit_depth if self._board == 5 else 0
        sensor_class = SensorProcess if read_state()["in_subprocess"] else Sensor
        self._sensor = sensor_class(*size, stride, self._bit_depth, shift, self._black_level)
        self._controls = config["controls"]
        self._pending_controls = deque([self._controls] * _CONTROL_DELAY_FRAMES)

    def camera_configuration(self):
        return self._config

    def start(self):
        self._started = True

    def set_controls(self, controls):
        self._controls = self._controls | controls

    def capture_request(self, wait=None, flush=None):
        assert self._started, "the camera is not running"
        assert not self._cancelled, "the camera's state is undefined after cancelling"
        state = read_state()
        if (
            state["fault"] in ("hang", "wedge")
            or self._held_buffer_count >= self._config["buffer_count"]
        ):
            time.sleep(wait if wait and state["fault"] != "wedge" else 3600)
            raise TimeoutError
        if state["fault"] == "absent":
            raise OSError(19, "No such device")
        self._pending_controls.append(self._controls)
        controls = self._pending_controls.popleft()
        duration = controls["FrameDurationLimits"][1]
        exposure = max(
            _LINE_TIME_US, min(controls["ExposureTime"], duration) // _LINE_TIME_US * _LINE_TIME_US
        )
        gain = max(self._min_gain, controls["AnalogueGain"])
        if isinstance(self._sensor, SensorProcess):
            frame = self._sensor.read_latest_frame(duration / 1e6, exposure / 1e6, gain)
            self._last_frame, self._exposure_end, seconds, gain = frame
            exposure = round(seconds * 1e6)
        else:
            self._exposure_end = self._compute_next_exposure_end(
                state, duration / 1e6, exposure / 1e6, flush
            )
            time.sleep(max(0, self._exposure_end - time.monotonic()))
            if state["fault"] != "repeat" or self._last_frame is None:
                self._last_frame = self._sensor(state, self._exposure_end, exposure / 1e6, gain)
        metadata = {
            "ExposureTime": exposure,
            "AnalogueGain": gain,
            "FrameDuration": duration,
            "SensorBlackLevels": (self._black_level,) * 4,
            "SensorTimestamp": round(self._exposure_end * 1e9),
        }
        metadata |= state["metadata"]
        self._held_buffer_count += 1
        return _Request(self, self._last_frame, metadata)

    def cancel_all_and_flush(self):
        self._cancelled = True

    def close(self):
        Picamera2._in_use = self._started = False
        os.close(self.notifyme_w)
        self.notifymeread.close()
        if isinstance(self._sensor, SensorProcess):
            self._sensor.close()

    def _compute_next_exposure_end(self, state, period, exposure, flush):
        """Return the monotonic time at which the next frame's first row ends its exposure.

        The sensor is free-running, and keeps only its latest frame.
        """
        now = time.monotonic()
        if not state["paced"]:
            time.sleep(0.008)  # keeps the capture thread from starving the other threads
            return now - READOUT_SECONDS
        min_start_time = now if flush is True else (flush or 0) / 1e9
        earliest = max(
            self._exposure_end + period / 2,
            now - READOUT_SECONDS - period,
            min_start_time + exposure,
        )
        return math.ceil(earliest / period) * period


class _Request:
    def __init__(self, camera, rows, metadata):
        self._camera = camera
        self._rows = rows
        self._metadata = metadata

    def make_array(self, name):
        assert name == "raw"
        return self._rows.copy()

    def get_metadata(self):
        return self._metadata

    def release(self):
        self._camera._held_buffer_count -= 1
