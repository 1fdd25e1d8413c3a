"""Shared fixtures and hooks: simulated frames, data directories, fake hardware and timeouts."""

import os
import shutil
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import settings

from lensfr.device.simulation.optics.reference import build_reference_camera
from testbed.commands import RAW_FORMAT_OPTIONS, CliHarness
from testbed.fakes.pin_header import PinHeader
from testbed.frames import FrameFiles
from testbed.hardware import BOARDS, CliProcess, FakeCamera, FakeRelayBoard
from tests.support.broker import Broker
from tests.support.skipped_groups import print_skipped_groups

# Other tests get the `timeout` of pyproject.toml.
LONG_TEST_TIMEOUT_SECONDS = 3600

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _isolate_home(monkeypatch, tmp_path):
    monkeypatch.setenv("LENSFR_HOME", str(tmp_path / "unused-home"))


@pytest.fixture(scope="session")
def outside_data():
    """The directory of outside data. A test that needs it is skipped if LENSFR_DATA is unset."""
    if not (directory := os.environ.get("LENSFR_DATA")):
        pytest.skip("LENSFR_DATA is not set; see docs/development.md")
    return Path(directory).resolve()


@pytest.fixture(scope="session")
def camera():
    return build_reference_camera()


@pytest.fixture(scope="session")
def frames(camera, tmp_path_factory):
    return FrameFiles(camera, tmp_path_factory.mktemp("frames"))


@pytest.fixture
def empty_home_cli(tmp_path):
    """A CLI harness whose data directory does not exist yet."""
    return CliHarness(tmp_path / "home")


@pytest.fixture(scope="session")
def _calibrated_home(frames, tmp_path_factory):
    cli = CliHarness(tmp_path_factory.mktemp("calibrated") / "home")
    cli.calibrate("--point-source", frames.point_source, *RAW_FORMAT_OPTIONS)
    cli.log.unlink()
    return cli.home


@pytest.fixture
def calibrated_cli(empty_home_cli, _calibrated_home):
    """A CLI harness calibrated for the reference camera, with an empty gallery."""
    shutil.copytree(_calibrated_home, empty_home_cli.home)
    return empty_home_cli


@pytest.fixture
def enrolled_cli(calibrated_cli, frames):
    """A calibrated CLI harness, with `frames.member` enrolled as Ada."""
    calibrated_cli.run("enroll", "Ada", frames.member)
    return calibrated_cli


@pytest.fixture
def pretrained_cli(empty_home_cli, outside_data):
    """An uncalibrated CLI harness with YuNet and MobileFaceNet installed."""
    empty_home_cli.run(
        "models", "install", "yunet", "mobilefacenet", "--from", outside_data / "models"
    )
    return empty_home_cli


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture
def save_image(tmp_path):
    """A function that writes RGB or grey pixels under `tmp_path`, and returns the file's path."""

    def write_image(name, pixels):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".npy":
            np.save(path, pixels)
        else:
            assert cv2.imwrite(str(path), pixels[..., ::-1] if pixels.ndim == 3 else pixels)
        return path

    return write_image


@pytest.fixture
def pins(monkeypatch, tmp_path):
    """The pin header of the fake gpiod, shared by this process and its children."""

    def remove_gpiod_modules():
        for name in [name for name in sys.modules if name.partition(".")[0] == "gpiod"]:
            del sys.modules[name]

    monkeypatch.syspath_prepend(BOARDS)
    monkeypatch.setenv("FAKE_PINS", str(tmp_path / "pins"))
    remove_gpiod_modules()
    yield PinHeader()
    remove_gpiod_modules()


@pytest.fixture
def fake_camera(monkeypatch, tmp_path, pins):
    """Sets the scene and faults of the fake picamera2, in this process and its children."""
    monkeypatch.setenv("FAKE_CAMERA", str(tmp_path / "camera.json"))
    yield FakeCamera(tmp_path / "camera.json")
    sys.modules.pop("picamera2", None)


@pytest.fixture
def board(tmp_path, request):
    """A fake relay board on a pty. Indirect parametrisation chooses its protocol."""
    relay = FakeRelayBoard(tmp_path / "relay", getattr(request, "param", "lcus"))
    yield relay
    relay.unplug()


@pytest.fixture
def broker(tmp_path):
    """An MQTT broker, which the test starts."""
    mosquitto = Broker(tmp_path)
    yield mosquitto
    mosquitto.stop()


@pytest.fixture
def spawn_lensfr():
    """A function that starts `lensfr` in a child process, which is killed after the test."""
    processes = []

    def start_process(*arguments, **environment):
        processes.append(CliProcess(*arguments, **environment))
        return processes[-1]

    yield start_process
    for process in processes:
        process.close()


def pytest_addoption(parser):
    parser.addoption(
        "--list-skipped-groups",
        action="store_true",
        help="end by listing the groups of tests that were skipped, and how to run them",
    )


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("soak") or item.get_closest_marker("arm"):
            item.add_marker(pytest.mark.timeout(LONG_TEST_TIMEOUT_SECONDS))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_sessionfinish(session):
    """List the skipped groups after pytest's own summary, in the main process only."""
    result = yield
    is_xdist_worker = hasattr(session.config, "workerinput")
    if session.config.option.list_skipped_groups and not is_xdist_worker:
        print_skipped_groups(session.config)
    return result


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI, report a skipped test as a failure."""
    report = yield
    if report.skipped and os.environ.get("CI") and os.environ.get("LENSFR_DATA"):
        report.outcome, report.longrepr = "failed", f"A test was skipped in CI: {report.longrepr}"
    return report
