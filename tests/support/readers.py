"""Fake credential readers: a Wiegand reader on the fake pin header, and an evdev keyboard."""

import os
import struct
import time

from lensfr.device.hardware.wiegand import encode_wiegand

D0_PIN = 17
D1_PIN = 27
READER_CONFIG = f"[reader]\nd0_pin = {D0_PIN}\nd1_pin = {D1_PIN}\n"
KEYPAD_CODES = dict(
    zip("0123456789*#", (82, 79, 80, 81, 75, 76, 77, 71, 72, 73, 55, 96), strict=True)
)
TOP_ROW_CODES = dict(zip("1234567890#A", (*range(2, 12), 28, 30), strict=True))


class FakeWiegandReader:
    def __init__(self, header):
        self._header = header

    def send_frames(self, *frames):
        """Send each string of bits, with the timing of a real reader."""
        for bits in frames:
            self._header.send_pulses([D1_PIN if bit == "1" else D0_PIN for bit in bits])
            time.sleep(0.06)

    def present_card(self, number, length=26, facility=None):
        self.send_frames(encode_wiegand(number, length, facility))

    def type_keys(self, keys, bit_count=4):
        codes = ["0123456789*#".index(key) for key in keys]
        self.send_frames(*(f"{(code ^ 15) << 4 | code:08b}"[-bit_count:] for code in codes))


class FakeEvdevDevice:
    """A FIFO that carries the kernel's `input_event` structures. It supports no ioctl."""

    def __init__(self, path):
        self.path = path
        os.mkfifo(path)
        self._descriptor = os.open(path, os.O_RDWR)

    def type_keys(self, keys, codes=KEYPAD_CODES, at=None):
        """Press, auto-repeat and release each key, at the monotonic time `at`."""
        seconds, fraction = divmod(time.monotonic() if at is None else at, 1)
        for key in keys:
            for event in ((4, 4, 1), (1, codes[key], 1), (1, codes[key], 2), (1, codes[key], 0)):
                data = struct.pack("llHHi", int(seconds), int(fraction * 1e6), *event)
                os.write(self._descriptor, data)

    def close(self):
        os.close(self._descriptor)
