"""A fake camera, relay boards on ptys, and the daemon as a real process."""

import json
import os
import re
import select
import subprocess
import sys
import threading
import time
import tty
from pathlib import Path

BOARDS = Path(__file__).parent / "fakes"
LENSFR = [sys.executable, "-c", "from lensfr.device.cli.main import main; main()"]
LIGHTS = "[lights]\nleft_pin = 23\nright_pin = 24\n"
DIMMED = "[lights]\nleft_pin = 12\nright_pin = 13\npwm = true\n"
INPUT_PINS = {"exit_button": 5, "door_contact": 6, "fire_alarm": 16, "tamper": 26}
_NORMALLY = dict.fromkeys(INPUT_PINS, "closed") | {"exit_button": "open"}
RED, GREEN, BUZZER = 20, 21, 25
SIGNALS = f"[signals]\nred_pin = {RED}\ngreen_pin = {GREEN}\nbuzzer_pin = {BUZZER}\n"
# The vendors' documented bytes for the first relay.
PROTOCOLS = {
    "lcus": {bytes.fromhex("A00101A2"): "open", bytes.fromhex("A00100A1"): "shut"},
    "kmtronic": {bytes.fromhex("FF0101"): "open", bytes.fromhex("FF0100"): "shut"},
    "numato": {b"relay on 0\n\r": "open", b"relay off 0\n\r": "shut"},
    "waveshare": {
        bytes.fromhex("01050000FF008C3A"): "open",
        bytes.fromhex("010500000000CDCA"): "shut",
        bytes.fromhex("0101000000083DCC"): "read",
    },
}
_FLASHES = {bytes.fromhex("01050200"): "open", bytes.fromhex("01050400"): "shut"}


def wait_until(condition, timeout=30):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, (
            f"{condition!r} was still false after timeout={timeout} s"
        )
        time.sleep(0.01)
    return result


def follow_pose_prompts(enrolment, camera, poses):
    """Show the pose that each prompt of a guided enrolment requests. Return the guidance."""
    guidance = ""
    pose_index = 0
    camera.set(scene=poses[pose_index])
    for line in enrolment.popen.stderr:
        guidance += line
        if match := re.search(r"pose (\d) of", line):
            pose_index = int(match[1]) - 1
            camera.set(scene=poses[pose_index])
    assert pose_index > 0, f"No prompt asked for another pose: {guidance}"
    return guidance


class FakeCamera:
    def __init__(self, path):
        self.path, self._state = path, {}
        self.set()

    def set(self, **state):
        self._state |= state
        temporary_path = self.path.with_suffix(".new")
        temporary_path.write_text(json.dumps(self._state, default=str))
        temporary_path.replace(self.path)


class FakeRelayBoard:
    """A relay board behind a link, as /dev/serial/by-id is, so that it can be plugged in again."""

    def __init__(self, port, kind="lcus"):
        self.port, self.kind, self.answers = port, kind, True
        self.received_commands, self.frames = [], []
        self.silences = []  # between a Modbus reply and the next request
        self._flash_ends = self._replied = None
        self._idle_count = 0
        self.plug_in()

    @property
    def is_open(self):
        """Whether the relay is on."""
        has_switched_back = self._flash_ends is not None and time.monotonic() > self._flash_ends
        return (self.received_commands[-1:] == ["open"]) != has_switched_back

    @property
    def is_timed(self):
        """Whether the last command was one that the board reverses by itself."""
        return self._flash_ends is not None

    def wait_until_idle(self):
        """Return when every byte that was sent before this call has been processed."""
        idle_count = self._idle_count
        wait_until(lambda: self._idle_count >= idle_count + 2)

    def config(self, seconds=0.7):
        lock = f'kind = "{self.kind}"\nport = "{self.port}"\nseconds = {seconds}'
        return f'liveness = "off"\n[lock]\n{lock}\n'

    def plug_in(self):
        self._master, self._slave = os.openpty()
        tty.setraw(self._slave)
        self.port.symlink_to(os.ttyname(self._slave))
        self._plugged = True
        self._thread = threading.Thread(target=self._receive_bytes, daemon=True)
        self._thread.start()

    def unplug(self):
        if self._plugged:
            self._plugged = False
            self._thread.join()
            self.port.unlink()
            os.close(self._master)
            os.close(self._slave)

    def _receive_bytes(self):
        pending = b""
        while self._plugged:
            if select.select([self._master], [], [], 0.02)[0]:
                if self._replied and not pending:
                    self.silences.append(time.monotonic() - self._replied)
                pending += os.read(self._master, 1)
                if self._execute_frame(pending):
                    pending = b""
            else:
                self._idle_count += 1

    def _execute_frame(self, frame):
        meaning, ends = PROTOCOLS[self.kind].get(frame), None
        if (
            self.kind == "waveshare"
            and len(frame) == 8
            and not meaning
            and _compute_crc(frame) == 0
        ):
            meaning, ends = _FLASHES[frame[:4]], time.monotonic() + int.from_bytes(frame[4:6]) / 10
        if meaning and meaning != "read":
            self._flash_ends = ends
            self.frames.append(frame)
            self.received_commands.append(meaning)
        if meaning and self.kind == "waveshare" and self.answers:
            self._replied = time.monotonic()
            os.write(self._master, bytes.fromhex("010101005188") if meaning == "read" else frame)
        return meaning


def _compute_crc(frame):
    crc = 0xFFFF
    for byte in frame:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0xA001 * (crc & 1)
    return crc


class FakeInputs:
    """A door's four inputs, initially inactive. Only the exit button is normally open."""

    def __init__(self, pins):
        self._pins = pins
        for name in INPUT_PINS:
            self.set(name, False)

    def config(self, held_open_seconds=30):
        tables = {
            name: f'[{name}]\npin = {pin}\nnormally = "{_NORMALLY[name]}"\n'
            for name, pin in INPUT_PINS.items()
        }
        tables["door_contact"] += f"held_open_seconds = {held_open_seconds}\n"
        return "".join(tables.values())

    def set(self, name, on):
        self._pins.set_contact(INPUT_PINS[name], closed=on == (_NORMALLY[name] == "open"))

    def press_exit(self):
        self._pins.press_button(INPUT_PINS["exit_button"])
        time.sleep(0.05)


class CliProcess:
    """`lensfr` in a process of its own, with its JSON events collected as they come."""

    command = LENSFR

    def __init__(self, home, *arguments, **environment):
        paths = os.pathsep.join([str(BOARDS), os.environ.get("PYTHONPATH", "")]).rstrip(":")
        self.popen = subprocess.Popen(
            [*self.command, *map(str, arguments)],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env=dict.fromkeys(("FAKE_PINS", "SYSFS_PATH"), str(Path(home).parent / "pins"))
            | os.environ
            | {"LENSFR_HOME": str(home), "PYTHONPATH": paths}
            | {name: str(value) for name, value in environment.items()},
        )
        self.events, self.printed = [], ""
        self._reader = threading.Thread(target=self._read_output, daemon=True)
        self._reader.start()

    def _read_output(self):
        for line in self.popen.stdout:
            if line.startswith("{"):
                self.events.append(json.loads(line))
            else:
                self.printed += line

    def get_events(self, kind):
        return [event for event in self.events if event["event"] == kind]

    def wait_for_event(self, kind, count=1):
        def find_events():
            ended = not self._reader.is_alive()
            assert len(self.get_events(kind)) >= count or not ended, self.popen.stderr.read()
            return self.get_events(kind)[count - 1 :]

        return wait_until(find_events)[0]

    def finish(self):
        """Wait for the exit, and return its status and standard error."""
        status = self.popen.wait(30)
        self._reader.join()
        return status, self.popen.stderr.read()

    def close(self):
        self.popen.kill()
        self.popen.wait()
        self._reader.join()
        self.popen.stdout.close()
        self.popen.stderr.close()


def create_hooked_process(expression):
    """Return a `CliProcess` subclass that evaluates `expression` before it processes each frame."""
    change = (
        "import time; from lensfr.device.decision.processor import FrameProcessor; "
        "process = FrameProcessor.process_frame; "
        f"FrameProcessor.process_frame = lambda *values: {expression} or process(*values); "
    )
    return type("Changed", (CliProcess,), {"command": [*LENSFR[:2], change + LENSFR[2]]})
