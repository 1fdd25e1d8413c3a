"""Measures the latency of commands and console routes, on small and large inputs.

    python -m benchmarks.waits [--only-lock]

It needs no outside data, and uses a temporary data directory and the active models. Each time is
also given in units of one photo's detection and embedding by those models, from the same run.
"""

import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import click
import cv2
import numpy as np

from benchmarks.lock_commands import measure_lock_commands
from lensfr import Event, Installation
from lensfr.device.audit.log import AuditLog
from lensfr.device.camera.frame import RawFormat
from lensfr.device.cli.common import with_home
from lensfr.device.faces.alignment import estimate_alignment, warp_face
from lensfr.device.faces.embedding import compute_embedding
from lensfr.device.gallery.repository import GalleryRepository
from lensfr.device.gallery.samples import SampleRepository
from lensfr.device.inference.registry import ModelRegistry
from lensfr.device.recognition.pipeline import Pipeline
from lensfr.device.simulation.media import load_sample_impostor, load_sample_member
from lensfr.device.simulation.optics.camera import build_camera
from lensfr.device.simulation.optics.reference import GAP_MM, MASKS
from lensfr.device.simulation.optics.scene import Scene
from lensfr.device.simulation.optics.sensor import SENSORS, Sensor
from lensfr.device.storage.home import Home
from testbed.commands import RAW_FORMAT_OPTIONS

_SENSORS = (
    SENSORS["ov5647"],
    Sensor(RawFormat(4056, 3040, "BGGR", 12, 256), Sensor.pitch / 2, full_well=7500),
    Sensor(),  # last, since the other measurements use its calibration
)
_GALLERY_SIZES = (10, 10_000, 100_000)
_EVENT_COUNT = 1_000_000
_MANAGEMENT_COMMANDS = (
    *("status", "people list", "people list ada", "groups add g{}", "people groups Ada g{}"),
    *("groups list", "people rename {} Guest", "people export Guest", "people remove Guest"),
)
_PAGE_ROUTES = "pages/people", "pages/people?search=guest+7", "pages/events", "events/days"
_MEMBER_PHOTO = np.ascontiguousarray(load_sample_member()[1][:250, 100:350])


class Stopwatch:
    def __init__(self, home: Home) -> None:
        self.home = home
        self.environment = os.environ | {"LENSFR_HOME": str(home.path)}
        self.pipeline = pipeline = Pipeline.from_registry(ModelRegistry(home.models))

        def embed_photo() -> object:
            landmarks = pipeline.detector.detect_nearest_face(_MEMBER_PHOTO).landmarks
            return compute_embedding(
                pipeline.recogniser, warp_face(_MEMBER_PHOTO, estimate_alignment(landmarks))
            )

        self._baseline_seconds = _measure_median_seconds(embed_photo)
        self.print_time(
            f"The unit: {pipeline.model_names[0]} and {pipeline.model_names[-1]} on a photo",
            self._baseline_seconds,
        )

    def print_time(self, label: str, seconds: float) -> None:
        click.echo(f"{label:58}{seconds:9.4f} s {seconds / self._baseline_seconds:9.1f}")

    def start_program(self, program: str, *arguments: object) -> subprocess.Popen[str]:
        command = [str(Path(sys.executable).with_name(program)), *map(str, arguments)]
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        return subprocess.Popen(command, env=self.environment, text=True, **streams)

    def measure_command(self, label: str, program: str, *arguments: object) -> None:
        started = time.perf_counter()
        with self.start_program(program, *arguments) as process:
            while process.stdout.read(1 << 16):
                pass
        if process.returncode:
            raise click.ClickException(f"{process.args} failed. Run it to see why.")
        self.print_time(label, time.perf_counter() - started)


@click.command()
@click.option("--only-lock", is_flag=True, help="Measure only --help and the commands to the lock.")
@with_home
def main(home: Home, only_lock: bool) -> None:
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as name:
        measure_lock_commands(Path(name))
        if only_lock:
            return
        temporary_home = Home.open(Path(name, "home"))
        if home.models.exists():
            shutil.copytree(home.models, temporary_home.models)
        stopwatch = Stopwatch(temporary_home)
        for command in ("door", "holidays add 2040-12-25", "people list"):
            stopwatch.measure_command(command, "lensfr", *command.split())
        for sensor in _SENSORS:
            frame = _measure_frame_commands(stopwatch, sensor, Path(name))
        _measure_galleries(stopwatch, frame)
        _measure_event_commands(stopwatch)
        _measure_photo_commands(stopwatch, Path(name))
        stopwatch.measure_command("run --simulate", "lensfr", "run", "--simulate")
        stopwatch.measure_command("lensfr-mask", "lensfr-mask", "--out", Path(name, "mask.png"))
        _measure_console(stopwatch)


def _measure_frame_commands(stopwatch: Stopwatch, sensor: Sensor, directory: Path) -> Path:
    rng = np.random.default_rng(0)
    size = f"{sensor.format.width}×{sensor.format.height}"
    camera = build_camera(MASKS["zone-plates"](rng), GAP_MM, sensor)
    point = directory / "point.npy"
    frame = directory / "frame.npy"
    np.save(point, camera.capture_point_source(rng, 1)[0].pixels)
    np.save(frame, camera.capture_frame(Scene(_MEMBER_PHOTO, _MEMBER_PHOTO), rng).pixels)
    stopwatch.measure_command(
        f"{size}: calibrate", "lensfr-calibrate", "--point-source", point, *RAW_FORMAT_OPTIONS
    )
    stopwatch.measure_command(
        f"{size}: reconstruct", "lensfr", "reconstruct", frame, "--out", directory / "out"
    )
    for options in ("--format npy", "--method iterative"):
        arguments = frame, "--out", directory / "out", *options.split()
        stopwatch.measure_command(
            f"{size}: reconstruct {options}", "lensfr", "reconstruct", *arguments
        )
    stopwatch.measure_command(f"{size}: enroll", "lensfr", "enroll", "Ada", frame)
    for count in (1, 100):
        stopwatch.measure_command(
            f"{size}: identify {count}", "lensfr", "identify", *[frame] * count
        )
    return frame


def _measure_galleries(stopwatch: Stopwatch, path: Path) -> None:
    home = stopwatch.home
    rng = np.random.default_rng(0)
    count = 1
    for size in _GALLERY_SIZES:
        # Random embeddings cost as much to search as real ones.
        with closing(sqlite3.connect(home.gallery)) as db, db:
            (length,) = db.execute("SELECT length(vector) / 4 - 1 FROM embeddings").fetchone()
            for index in range(count + 10, size + 10):
                db.execute(
                    "INSERT INTO people (id, uid, name, key, search, enrolled) "
                    "VALUES (?1, ?1, ?1, ?1, ?1, '')",
                    [index],
                )
                db.execute("INSERT INTO faces SELECT ?1, ?1, kind, png FROM faces LIMIT 1", [index])
        with GalleryRepository(home.gallery) as gallery, gallery.database.write_transaction():
            views = SampleRepository(gallery.database, stopwatch.pipeline.fingerprint)
            for index in range(count + 10, size + 10):
                views.store_embedding(index, rng.standard_normal(length, np.float32).tobytes())
        count = size
        with Installation(home) as installation:
            seconds = _measure_median_seconds(partial(installation.identify, np.load(path)))
        stopwatch.print_time(f"{size:,} people: Installation.identify", seconds)
        stopwatch.measure_command(f"{size:,} people: identify 1", "lensfr", "identify", path)
        for command in _MANAGEMENT_COMMANDS:
            label = f"{size:,} people: {command}"
            arguments = command.format(size + 5).split()
            stopwatch.measure_command(label.format("N"), "lensfr", *arguments)


def _measure_event_commands(stopwatch: Stopwatch) -> None:
    with AuditLog(stopwatch.home.log) as log, log.database.write_transaction() as db:
        db.execute(
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT ?) "
            "INSERT INTO events (time, event, name, key, reason, score) "
            "SELECT strftime('%Y-%m-%dT%H:%M:%f+00:00', 1.7e9 + 7 * i, 'unixepoch'), 'granted', "
            "i % 500, i % 500, 'recognised', 0.8 FROM n",
            [_EVENT_COUNT],
        )
    for options in ("--last 20", "--name 7", "--csv"):
        stopwatch.measure_command(
            f"{_EVENT_COUNT:,} events: events {options}", "lensfr", "events", *options.split()
        )
    stopwatch.measure_command(
        f"{_EVENT_COUNT:,} events: people remove", "lensfr", "people", "remove", "17"
    )
    for file in stopwatch.home.path.glob("gallery.db*"):
        file.unlink()


def _measure_photo_commands(stopwatch: Stopwatch, directory: Path) -> None:
    for name, photo in (("Ada", _MEMBER_PHOTO), ("Grace", load_sample_impostor())):
        person_directory = directory / "people" / name
        person_directory.mkdir(parents=True)
        for index in range(50):
            cv2.imwrite(
                str(person_directory / f"{index}.jpg"), photo[index // 7 :, index % 7 :, ::-1]
            )
    stopwatch.measure_command(
        "100 photos: people import", "lensfr", "people", "import", person_directory.parent
    )
    stopwatch.measure_command(
        "100 photos: evaluate", "lensfr-train", "evaluate", person_directory.parent
    )
    if find_spec("torch"):
        options = "--steps", 20, "--cameras", 1, "--identity", 0, "--out", directory / "run"
        stopwatch.measure_command(
            "100 photos: unet, 20 steps", "lensfr-train", "unet", person_directory.parent, *options
        )


def _measure_console(stopwatch: Stopwatch) -> None:
    if not find_spec("uvicorn"):
        return
    stopwatch.environment["LENSFR_TOKEN"] = token = os.urandom(16).hex()
    address = "127.0.0.1:18473"
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    started = time.perf_counter()
    with stopwatch.start_program("lensfr", "run", "--simulate", "--console", address) as daemon:
        try:
            next(line for line in daemon.stdout if line.startswith("started"))
            stopwatch.print_time(
                "console: the simulated door is ready", time.perf_counter() - started
            )

            def measure_route(label: str, route: str) -> None:
                headers = {"Authorization": f"Bearer {token}"}
                request = urllib.request.Request(f"http://{address}/api/{route}", None, headers)
                stopwatch.print_time(
                    f"console{label}: {route}",
                    _measure_median_seconds(lambda: opener.open(request).read()),
                )

            for route in ("people", "events", "preview", "status"):
                measure_route("", route)
            for size in _GALLERY_SIZES[:2]:
                _fill_gallery(stopwatch.home.get_simulation_home(), size)
                for route in _PAGE_ROUTES:
                    measure_route(f", {size:,}", route)
        finally:
            daemon.terminate()


def _fill_gallery(home: Home, size: int) -> None:
    """Add people until the gallery has `size`, and log a grant for each in the last two weeks."""
    with (
        GalleryRepository(home.gallery) as gallery,
        gallery.begin_change(),
        AuditLog(home.log) as log,
    ):
        names = [
            gallery.add_person(f"Guest {index}").name
            for index in range(gallery.count_people(), size)
        ]
        with log.database.write_transaction():
            for index, name in enumerate(names):
                event_time = datetime.now(UTC) - timedelta(days=13) * (1 - index / len(names))
                log.add_event(Event("granted", name, "recognised"), at=event_time)


def _measure_median_seconds(function: Callable[[], object]) -> float:
    seconds = []
    for _ in range(40):
        started = time.perf_counter()
        function()
        seconds.append(time.perf_counter() - started)
    return float(np.median(seconds))


if __name__ == "__main__":
    main()
