import pytest

from testbed.hardware import FakeInputs, wait_until


@pytest.fixture
def wiring(pins):
    return FakeInputs(pins)


@pytest.fixture
def start_daemon(enrolled_cli, board, fake_camera, frames, spawn_lensfr):
    """Return a function that starts the daemon, with Ada enrolled, a relay and an empty scene."""
    fake_camera.set(scene=frames.nobody)

    def spawn_daemon(seconds=0.7, settings="", **environment):
        enrolled_cli.write_config(f"trust_clock = true\n{board.config(seconds)}{settings}")
        daemon = spawn_lensfr(enrolled_cli.home, "run", "--json", **environment)
        daemon.wait_for_event("started")
        wait_until(lambda: board.received_commands)
        return daemon

    return spawn_daemon
