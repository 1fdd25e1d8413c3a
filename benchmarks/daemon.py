"""Measures the daemon's unlock latency and idle load, with a fake camera and a pty relay.

    python -m benchmarks.daemon [--json] [--pi4 | --slow FACTOR]

It uses a temporary data directory and the active models, and drives no real camera, pin or lock.
Each visit starts from an idle, dark scene. A member then appears, lit mainly by the illuminators.
"""

import json
import os
import shutil
import signal
import sys
import tempfile
import time
import timeit
from contextlib import closing
from pathlib import Path

import click
import numpy as np
import scipy.fft

from lensfr.device.camera.frame import FRAME_RATE
from lensfr.device.cli.common import with_home
from lensfr.device.decision.policy import ABSENCE_TIMEOUT_SECONDS
from lensfr.device.simulation.optics.camera import SimulatedCamera
from lensfr.device.simulation.optics.reference import build_named_camera
from lensfr.device.simulation.optics.scene import Scene
from lensfr.device.simulation.presentations import Head
from lensfr.device.storage.home import Home
from testbed.commands import RAW_FORMAT_OPTIONS, CliHarness
from testbed.fakes.pin_header import PinHeader
from testbed.frames import (
    BACKGROUND,
    MEMBER_LANDMARKS,
    MEMBER_PHOTO,
    render_illuminated_frames,
)
from testbed.hardware import DIMMED, LIGHTS, CliProcess, FakeCamera, FakeRelayBoard

_UNLOCK_TIMEOUT_SECONDS = 20
_IDLE_SECONDS = 5
# A Pi 4 takes 13 to 17 ms for a real float32 FFT of this length (hayguen/pffft_benchmarks).
_PI4_FFT_LENGTH = 262_144
_PI4_FFT_SECONDS = 0.015


class SlowProcess(CliProcess):
    command = (sys.executable, str(Path(__file__).with_name("slow_cpu.py")))


@click.command()
@click.option("--json", "as_json", is_flag=True, help="End with one JSON object.")
@click.option("--slow", type=click.FloatRange(1), default=1, help="CPU slowdown factor.")
@click.option("--pi4", is_flag=True, help="Use the slowdown factor that gives a Pi 4's pace.")
@click.option("--visits", default=15)
@click.option("--switched", is_flag=True, help="Use on/off illuminators instead of PWM.")
@with_home
def main(home: Home, as_json: bool, slow: float, pi4: bool, visits: int, switched: bool) -> None:
    pi4_slowdown = _measure_pi4_slowdown()
    if pi4:
        slow = pi4_slowdown
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        optics = build_named_camera("designed")
        cli = prepare_home(home, directory, optics)
        board = FakeRelayBoard(directory / "relay")
        lights, pins = (LIGHTS, (23, 24)) if switched else (DIMMED, (12, 13))
        cli.write_config(board.config(0.1).replace('liveness = "off"', "") + lights)
        PinHeader(directory / "pins").add_pwm()
        member_state = render_illuminated_frames(
            optics, Head(MEMBER_LANDMARKS), Scene(MEMBER_PHOTO, BACKGROUND), directory, pins
        )
        camera = FakeCamera(directory / "camera.json")
        camera.set(scene=directory / "dark.npy", in_subprocess=True)
        started = time.monotonic()
        process_class = SlowProcess if slow > 1 else CliProcess
        environment = {"FAKE_CAMERA": camera.path}
        with closing(
            process_class(cli.home, "run", "--json", LENSFR_SLOW=slow, **environment)
        ) as daemon:
            daemon.wait_for_event("started")
            results = {
                "slow": slow,
                "pi4_slow": pi4_slowdown,
                "ready_seconds": time.monotonic() - started,
            }
            if slow > 1:
                daemon.popen.send_signal(signal.SIGUSR1)
            measurements = [
                _measure_visit(camera, board, member_state, daemon) for _ in range(visits)
            ]
            latencies, cpu_seconds = np.transpose(measurements)
            results |= {
                "visits": visits,
                "admitted": int(np.isfinite(latencies).sum()),
                "median_seconds": float(np.median(latencies)),
                "longest_seconds": float(max(latencies)),
                "median_processor_seconds": float(np.median(cpu_seconds)),
            } | _measure_idle_usage(daemon.popen.pid)
        board.unplug()
    rounded = {
        key: round(value, 3) if np.isfinite(value) else None for key, value in results.items()
    }
    click.echo(
        json.dumps(rounded)
        if as_json
        else "\n".join(f"{key}: {value}" for key, value in rounded.items())
    )


def _measure_pi4_slowdown() -> float:
    """Return the slowdown factor at which this CPU takes as long for an FFT as a Pi 4 does."""
    samples = np.random.default_rng(0).random(_PI4_FFT_LENGTH, np.float32)
    seconds = timeit.repeat(
        lambda: scipy.fft.rfft(samples), timer=time.process_time, repeat=200, number=1
    )
    return max(1, _PI4_FFT_SECONDS / float(np.median(seconds)))


def prepare_home(home: Home, directory: Path, optics: SimulatedCamera) -> CliHarness:
    cli = CliHarness(directory / "home")
    rng = np.random.default_rng(0)
    if home.models.exists():
        shutil.copytree(home.models, cli.home / "models")
    point = np.mean([frame.pixels for frame in optics.capture_point_source(rng)], axis=0)
    np.save(directory / "point.npy", point.round().astype(np.uint16))
    enrolled = Scene(MEMBER_PHOTO, BACKGROUND, offset=(25, -15), distance=350)
    np.save(directory / "member.npy", optics.capture_frame(enrolled, rng).pixels)
    dark = Scene(BACKGROUND[:1, :1], BACKGROUND, lux=5, background_lux=5)
    np.save(directory / "dark.npy", optics.capture_frame(dark, rng).pixels)
    cli.calibrate("--point-source", directory / "point.npy", *RAW_FORMAT_OPTIONS)
    cli.run("enroll", "Ada", directory / "member.npy")
    return cli


def _measure_visit(
    camera: FakeCamera, board: FakeRelayBoard, member_state: dict, daemon: CliProcess
) -> tuple[float, float]:
    """Return the elapsed and CPU seconds from arrival to unlock. A timeout gives inf elapsed."""
    time.sleep(ABSENCE_TIMEOUT_SECONDS + 1.5 + np.random.default_rng().uniform(0, 1 / FRAME_RATE))
    unlock_count = board.received_commands.count("open")
    cpu_seconds = _read_cpu_seconds(daemon.popen.pid)
    arrival_time = time.monotonic()
    camera.set(**member_state, arrival_time=arrival_time)
    while (
        board.received_commands.count("open") == unlock_count
        and time.monotonic() < arrival_time + _UNLOCK_TIMEOUT_SECONDS
    ):
        time.sleep(0.005)
    latency = time.monotonic() - arrival_time
    cpu_seconds = _read_cpu_seconds(daemon.popen.pid) - cpu_seconds
    camera.set(lit=None)
    return latency if latency < _UNLOCK_TIMEOUT_SECONDS else np.inf, cpu_seconds


def _read_cpu_seconds(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9


def _measure_idle_usage(pid: int) -> dict[str, float]:
    time.sleep(ABSENCE_TIMEOUT_SECONDS + 1.5)
    initial_cpu_seconds = _read_cpu_seconds(pid)
    time.sleep(_IDLE_SECONDS)
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return {
        "idle_share_of_a_core": (_read_cpu_seconds(pid) - initial_cpu_seconds) / _IDLE_SECONDS,
        "idle_megabytes": pages * os.sysconf("SC_PAGE_SIZE") / 1e6,
    }


if __name__ == "__main__":
    main()
