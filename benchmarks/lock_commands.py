"""The part of `benchmarks.waits` that compares the commands to the lock with `lensfr --help`.

The relay is an emulated board on a pseudo-terminal. The commands take turns, so that a change of
the machine's load affects all alike.
"""

import os
import resource
import statistics
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import click
import numpy as np

from lensfr.device.simulation.optics.camera import build_camera
from lensfr.device.simulation.optics.reference import GAP_MM, MASKS
from lensfr.device.simulation.optics.sensor import Sensor
from testbed.commands import RAW_FORMAT_OPTIONS, CliHarness
from testbed.hardware import CliProcess, FakeRelayBoard

_COMMANDS = "--help", "unlock", "lock", "lockdown", "lockdown --end"
_ROUND_COUNT = 15
_PULSE_SECONDS = 0.1


def measure_lock_commands(directory: Path) -> None:
    home = directory / "lock-home"
    _calibrate_home(home, directory / "point.npy")
    board = FakeRelayBoard(directory / "relay")
    try:
        (home / "config.toml").write_text(board.config(_PULSE_SECONDS))
        _measure_commands(home, has_service=False)
        with closing(CliProcess(home, "run", "--json")) as daemon:
            daemon.wait_for_event("camera_failed")  # the lock runs on without a camera
            _measure_commands(home, has_service=True)
    finally:
        board.unplug()


def _calibrate_home(home: Path, frame_path: Path) -> None:
    rng = np.random.default_rng(0)
    camera = build_camera(MASKS["zone-plates"](rng), GAP_MM, Sensor())
    np.save(frame_path, camera.capture_point_source(rng, 1)[0].pixels)
    CliHarness(home).calibrate("--point-source", frame_path, *RAW_FORMAT_OPTIONS)


def _measure_commands(home: Path, has_service: bool) -> None:
    rounds = [[_run_command(home, command) for command in _COMMANDS] for _ in range(_ROUND_COUNT)]
    medians = {
        command: [statistics.median(seconds) for seconds in zip(*samples, strict=True)]
        for command, samples in zip(_COMMANDS, zip(*rounds, strict=True), strict=True)
    }
    help_elapsed, help_cpu = medians["--help"]
    for command, (elapsed, cpu) in medians.items():
        label = f"{'with' if has_service else 'without'} a service: {command}"
        if command == "unlock" and not has_service:  # the command itself must end the pulse
            label += ", less its pulse"
            elapsed -= _PULSE_SECONDS
        click.echo(
            f"{label:45}{elapsed:6.3f} s, {elapsed / help_elapsed:.2f} × --help;"
            f"  processor {cpu:.3f} s, {cpu / help_cpu:.2f} × --help"
        )


def _run_command(home: Path, command: str) -> tuple[float, float]:
    """Return the elapsed seconds and the processor seconds of `lensfr command`."""
    environment = os.environ | {"LENSFR_HOME": str(home)}
    # An installed package has bytecode, so a working copy must be allowed to cache its own.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    arguments = [Path(sys.executable).with_name("lensfr"), *command.split()]
    started, initial_cpu = time.perf_counter(), _get_child_cpu_seconds()
    subprocess.run(arguments, env=environment, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - started, _get_child_cpu_seconds() - initial_cpu


def _get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
