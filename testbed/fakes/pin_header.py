"""The external side of the fake gpiod: the levels and contacts on a Pi's pin header.

The state is in the directory named by FAKE_PINS, so that a test, a daemon and the fake
camera see the same pins. Times are `time.monotonic`, which all processes share.
"""

import fcntl
import os
import struct
import time
from pathlib import Path

PWM_CHIP = 2
_BOARD_PULL_UP_PINS = (2, 3)  # 1.8 kΩ, for I²C
_FLOCK_STRUCT_FORMAT = "hhqqi4x"
WHOLE_FILE_LOCK = struct.pack(_FLOCK_STRUCT_FORMAT, fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)


class PinHeader:
    def __init__(self, directory=None):
        self.directory = Path(directory or os.environ["FAKE_PINS"])
        self.directory.mkdir(parents=True, exist_ok=True)

    def read_history(self, pin):
        """Return a (time, level) pair for each time that `pin` was claimed as an output or set."""
        return self._read_levels(f"{pin}.driven")

    def read_level(self, pin):
        """Return 0 or 1, or None while `pin` is left to an external resistor."""
        history = self.read_history(pin)
        if not history or (self.is_strict and not self.is_held(pin)):
            return 1 if pin in _BOARD_PULL_UP_PINS else None
        return history[-1][1]

    def set_contact(self, pin, closed, at=None):
        """Close or open a contact between `pin` and ground, now or at the monotonic time `at`."""
        self._append_level(f"{pin}.switched", closed, at)

    def press_button(self, pin, seconds=0.1):
        self.set_contact(pin, True)
        time.sleep(seconds)
        self.set_contact(pin, False)

    def send_pulses(self, pins):
        """Pull each of `pins` low for some microseconds, in turn, without a pause between them."""
        now = time.monotonic()
        with (self.directory / "pulses").open("a") as file:
            file.write("".join(f"{now + index * 1e-5!r} {pin}\n" for index, pin in enumerate(pins)))

    def read_pulses(self):
        """Return a (time, pin) pair for each pulse."""
        return self._read_levels("pulses")

    def read_contact_history(self, pin):
        return self._read_levels(f"{pin}.switched")

    def set_level(self, pin, level, at=None):
        self._append_level(f"{pin}.driven", level, at)

    def add_pwm(self):
        """Create sysfs entries for the fan's and the header's PWM chips, under SYSFS_PATH."""
        for chip_number, device in ((0, "1f0009c000.pwm"), (PWM_CHIP, "1f00098000.pwm")):
            chip = self.directory / f"class/pwm/pwmchip{chip_number}"
            chip.mkdir(parents=True, exist_ok=True)
            (chip / "device").symlink_to(f"../../../devices/{device}")

    def set_duty_cycle(self, pin, duty):
        self._append_level(f"{pin}.dimmed", duty * 1e6)

    def read_duty_cycles(self, pin):
        """Return the (time, duty cycle) history of `pin`, from PWM or else from its levels."""
        return [
            (timestamp, duty_ppm / 1e6)
            for timestamp, duty_ppm in self._read_levels(f"{pin}.dimmed")
        ] or self.read_history(pin)

    def open_lock_file(self, pin):
        """Open the file that the owner of `pin` locks. The lock ends with the owning process."""
        return (self.directory / f"{pin}.holder").open("a")

    def is_held(self, pin):
        with self.open_lock_file(pin) as file:
            lock_info = fcntl.fcntl(file, fcntl.F_OFD_GETLK, WHOLE_FILE_LOCK)
        return struct.unpack(_FLOCK_STRUCT_FORMAT, lock_info)[0] != fcntl.F_UNLCK

    def make_strict(self):
        """Emulate dtparam=strict_gpiod, with which a released pin is no longer driven."""
        (self.directory / "strict_gpiod").touch()

    @property
    def is_strict(self):
        return (self.directory / "strict_gpiod").exists()

    def _append_level(self, name, level, at=None):
        # os.write, because Python's file objects would make a pin far slower than a real one.
        file = os.open(f"{self.directory}/{name}", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)
        os.write(file, b"%r %d\n" % (time.monotonic() if at is None else at, level))
        os.close(file)

    def _read_levels(self, name):
        path = self.directory / name
        complete_lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [
            (float(timestamp), int(level)) for timestamp, level in map(str.split, complete_lines)
        ]
