"""Runs the daemon's lock side in this process, and observes a daemon in another process."""

import time
from contextlib import contextmanager

from lensfr.device.daemon import ipc
from lensfr.device.daemon.event_writer import EventWriter
from lensfr.device.daemon.service import Daemon
from lensfr.device.gallery.access import Access
from lensfr.device.gallery.person import Person
from lensfr.device.storage.config_file import validate_config
from lensfr.device.storage.home import Home
from testbed.hardware import wait_until


@contextmanager
def run_lock_side(directory, **config):
    """Yield a `Daemon` that controls the door, without a camera, models or socket."""
    home = Home.open(directory)
    events = EventWriter(home)
    with events.write_in_background():
        daemon = Daemon(home, validate_config(config | {"trust_clock": True}), events)
        with daemon.control_door():
            yield daemon


def grant_access(daemon, card_number=None):
    person = Person(1, "Ada", "", 1, Access(card=card_number))
    daemon.lock_service.grant_access(person, time.monotonic())


def get_fault(daemon, component="lock"):
    return daemon.get_state().problems.get(component)


def get_door_state(cli):
    return cli.json("door")[0]


def get_failed_findings(cli):
    return {row["part"]: row["detail"] for row in cli.json("status") if not row["ok"]}


def get_event_names(cli):
    return [row["event"] for row in cli.json("events")]


def get_frame_count(cli):
    return ipc.request_reply(Home.open(cli.home), {"command": "status"})["frames"]


def wait_for_frames(cli, frame_count):
    """Return when the daemon has taken `frame_count` more frames."""
    expected_count = get_frame_count(cli) + frame_count
    wait_until(lambda: get_frame_count(cli) >= expected_count)


def wait_for_visit_end(cli):
    """Return when the daemon has ended the current visit."""
    request = {"command": "preview"}
    wait_for_frames(cli, 2)

    def is_empty():
        preview = ipc.request_reply(Home.open(cli.home), request)
        return (preview["guidance"], preview["visit"]) == ("Nobody is at the door", None)

    wait_until(is_empty)


def press_exit_button(wiring, board):
    """Press the button, and return when its pulse has ended."""
    expected_count = board.received_commands.count("open") + 1
    wiring.press_exit()
    wait_until(
        lambda: board.received_commands.count("open") == expected_count and not board.is_open
    )
