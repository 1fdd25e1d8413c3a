"""A fake rolling-shutter sensor. Each row integrates the illuminators' output as it is exposed."""

import json
import math
import os
import select
import struct
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import cycle
from pathlib import Path

import numpy as np
from pin_header import PinHeader

DEFAULTS = {
    "board": 4,
    "model": "imx477",
    "scene": None,  # a 12-bit frame with black at 256, as it looks at 66 ms and gain 2
    "lit": None,  # replaces `scene`: a frame for each GPIO pin's illuminator at full power
    "unlit": None,  # the frame with the illuminators off; None means black
    "arrival_time": 0,  # the monotonic time at which `lit` and `unlit` replace `scene`
    "noisy": False,  # whether to add sensor noise to `lit` and `unlit`
    "in_subprocess": False,  # render frames in a child process, to exclude their CPU time
    "fault": None,  # "hang", "wedge", "absent", "busy" or "repeat"
    "paced": True,
    "metadata": {},  # entries that replace the true ones
}
_MESSAGE = struct.Struct("4d")
READOUT_SECONDS = 0.025  # from the end of the first row's exposure to the last's
_STRIP_ROW_COUNT = 32  # small strips add little to the daemon's memory
# The noise parameters of the reference camera.
_COUNTS_PER_ELECTRON = 1.024
_READ_NOISE = 3.6


class Sensor:
    def __init__(self, width, height, stride, bit_depth, shift, black_level, rows=None):
        self._width = width
        self._bit_depth = bit_depth
        self._shift = shift
        self._black_level = black_level
        self._rows = np.empty((height, stride // 2), np.uint16) if rows is None else rows
        self._rows[:] = 0xFFFF
        self._rng = np.random.default_rng()
        self._rendered_scene = None
        self._frame_cache = {}
        self._noise = self._rng.standard_normal(64 * _STRIP_ROW_COUNT * width, np.float32)

    def __call__(self, state, exposure_end, seconds, gain):
        """Wait for readout, and return the frame whose first row is exposed to `exposure_end`."""
        brightness = seconds / 0.066 * gain / 2
        height = len(self._rows)
        if state["lit"] or self._rendered_scene != (state["scene"], brightness):
            for rows in np.array_split(np.arange(height), 4):
                exposure_ends = exposure_end + READOUT_SECONDS * rows / height
                time.sleep(max(0, exposure_ends[-1] - time.monotonic()))
                self._expose_rows(
                    rows[0],
                    _compute_scene_weights(state, exposure_ends, seconds),
                    brightness,
                    state,
                )
        self._rendered_scene = None if state["lit"] else (state["scene"], brightness)
        time.sleep(max(0, exposure_end + READOUT_SECONDS - time.monotonic()))
        # Add noise to one row, because consecutive real frames are never identical.
        noise = self._rng.integers(0, 2, self._width, np.uint16)
        self._rows[0, : self._width] ^= noise << self._shift
        return self._rows.view(np.uint8)

    def _expose_rows(self, first_row, weighted_scenes, brightness, state):
        row_count = len(weighted_scenes[0][1])
        for top in range(0, row_count, _STRIP_ROW_COUNT):
            weight_slice = slice(top, top + _STRIP_ROW_COUNT)
            strip = slice(first_row + top, first_row + min(top + _STRIP_ROW_COUNT, row_count))
            signal = np.zeros(self._rows[strip, : self._width].shape, np.float32)
            for path, weights in weighted_scenes:
                if weights[weight_slice].any():
                    scene = (
                        self._load_frame(path)[strip] - np.float32(256) if path else np.float32(500)
                    )
                    signal += scene * (weights[weight_slice, None] * np.float32(brightness))
            if state["lit"] and state["noisy"]:
                start = self._rng.integers(len(self._noise) - signal.size)
                noise = self._noise[start : start + signal.size].reshape(signal.shape)
                signal += np.sqrt(abs(signal) * _COUNTS_PER_ELECTRON + _READ_NOISE**2) * noise
            signal *= 16 / (1 << 16 - self._bit_depth)
            signal += self._black_level / (1 << 16 - self._bit_depth) + 0.5
            counts = np.clip(signal, 0, (1 << self._bit_depth) - 1, out=signal).astype(np.uint16)
            self._rows[strip, : self._width] = counts << self._shift

    def _load_frame(self, path):
        if path not in self._frame_cache:
            self._frame_cache = dict(list(self._frame_cache.items())[-3:])
            self._frame_cache[path] = np.asarray(np.load(path, "r"))
        return self._frame_cache[path]


class SensorProcess:
    """A free-running sensor in a child process, which writes into shared memory."""

    def __init__(self, *shape):
        self._shared_file = tempfile.NamedTemporaryFile(dir="/dev/shm")  # noqa: SIM115
        self._buffers = _map_shared_buffers(self._shared_file.name, shape, "w+")
        command = [sys.executable, __file__, self._shared_file.name, *map(str, shape)]
        self._process = subprocess.Popen(command, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def read_latest_frame(self, period, seconds, gain):
        """Return the newest unread frame, with its exposure's end, duration and gain."""
        self._process.stdin.write(_MESSAGE.pack(period, seconds, gain, 0))
        slot, *metadata = _read_last_message(self._process.stdout)
        return self._buffers[int(slot)].view(np.uint8), *metadata

    def close(self):
        self._process.kill()
        self._process.communicate()
        self._shared_file.close()


def read_state():
    return DEFAULTS | json.loads(Path(os.environ["FAKE_CAMERA"]).read_text())


def _run_sensor_loop(path, *shape):
    sensors = [Sensor(*shape, rows) for rows in _map_shared_buffers(path, shape, "r+")]
    commands = os.fdopen(0, "rb", 0)
    exposure_end = 0
    for frame_index, (slot, sensor) in enumerate(cycle(enumerate(sensors))):
        if frame_index == 0 or select.select([commands], [], [], 0)[0]:
            period, seconds, gain, _ = _read_last_message(commands)
        exposure_end = (
            math.ceil(max(exposure_end + period / 2, time.monotonic() - period) / period) * period
        )
        time.sleep(max(0, exposure_end - time.monotonic()))
        sensor(read_state(), exposure_end, seconds, gain)
        os.write(1, _MESSAGE.pack(slot, exposure_end, seconds, gain))


def _read_last_message(pipe):
    return _MESSAGE.unpack(pipe.read(1000 * _MESSAGE.size)[-_MESSAGE.size :])


def _map_shared_buffers(path, shape, mode):
    _, height, stride, *_ = shape
    return np.asarray(np.memmap(path, np.uint16, mode, shape=(4, height, stride // 2)))


def _compute_scene_weights(state, exposure_ends, seconds):
    """Return (path, weights) for each scene, with one weight for each row in `exposure_ends`."""
    if not state["lit"]:
        return [(state["scene"], np.ones(len(exposure_ends), np.float32))]
    presence = _average_level([(state["arrival_time"], 1)], exposure_ends, seconds)
    illuminator_weights = {
        path: presence
        * _average_level(PinHeader().read_duty_cycles(int(pin)), exposure_ends, seconds)
        for pin, path in state["lit"].items()
    }
    unlit = (
        [(state["unlit"], presence - sum(illuminator_weights.values()))] if state["unlit"] else []
    )
    return [(state["scene"], 1 - presence), *illuminator_weights.items(), *unlit]


def _average_level(history, exposure_ends, seconds):
    """Return the mean of the step function `history` in the `seconds` before each exposure end."""
    if not history:
        return np.zeros(len(exposure_ends), np.float32)
    times, levels = np.array(history[-60:], float).T
    exposed_fractions = ((exposure_ends[:, None] - times) / seconds).clip(0, 1)
    return (exposed_fractions @ np.diff(levels, prepend=0)).astype(np.float32)


if __name__ == "__main__":
    with suppress(BrokenPipeError, struct.error):  # the daemon has exited
        _run_sensor_loop(sys.argv[1], *map(int, sys.argv[2:]))
