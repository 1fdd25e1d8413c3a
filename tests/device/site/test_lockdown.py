"""Lockdown and health for a whole site, with each door's lock service and replicator running."""

import random
from contextlib import ExitStack, contextmanager

import pytest
from pydantic_core import to_jsonable_python

import lensfr
from lensfr.device.daemon import ipc
from lensfr.device.daemon.handlers import RequestHandler
from lensfr.device.daemon.site_agent import SiteAgent, list_site_commands
from lensfr.device.door.commands import DoorCommand
from lensfr.device.door.controller import DoorController
from lensfr.device.door.overrides import DoorOverrides
from lensfr.device.site.replicator import run_replicator
from lensfr.device.storage.config import Config
from lensfr.device.storage.records import validate_record
from testbed.hardware import wait_until
from tests.support.daemon import run_lock_side
from tests.support.site import add_sample


@contextmanager
def run_door(unit):
    """Run the daemon of `unit` without a camera, and yield it."""
    with run_lock_side(unit.home) as daemon:
        agent = SiteAgent(lambda: daemon.lock_service)
        with (
            ipc.serve_requests(daemon.home, RequestHandler(daemon).handle_request),
            run_replicator(daemon.home, lambda _: None, agent.exchange_state),
        ):
            yield daemon


@pytest.fixture
def start_doors(site):
    with ExitStack() as stack:

        def start_daemons(*units):
            daemons = [stack.enter_context(run_door(unit)) for unit in units]
            for unit in units:
                wait_until(lambda unit=unit: read_health(unit, unit.name))
            return daemons

        yield start_daemons


def read_health(unit, door):
    members = lensfr.Installation(unit.home).site.status().members
    return next(member.health for member in members if member.name == door)


def is_locked_down(unit):
    return lensfr.Installation(unit.home).controller.state().lockdown


def test_site_lockdown_with_real_daemon_locks_relay_and_reports_health(
    site, board, fake_camera, frames, spawn_lensfr
):
    (front,) = site.create_doors("front")
    laptop = site.create_unit("laptop")
    site.join(laptop, role="--computer")
    fake_camera.set(scene=frames.nobody)
    front.write_config(f"trust_clock = true\n{board.config()}")
    daemon = spawn_lensfr(front.home, "run", "--json")
    daemon.wait_for_event("started")
    front.run("hold-open", "1h")
    wait_until(lambda: board.is_open and read_health(laptop, "front"))

    assert laptop.run("site", "lockdown").output == "In lockdown: front.\n"
    wait_until(lambda: not board.is_open)
    assert "lockdown" in front.run_expecting_failure("unlock")
    assert "locked; in lockdown; no problems" in laptop.run("site", "status").output
    board.unplug()
    assert "cannot reach its relay" in laptop.run_expecting_failure("site", "lockdown")
    assert "PROBLEM with lock" in laptop.run("site", "status").output
    assert laptop.run("site", "lockdown", "--end").output == "Not in lockdown: front.\n"
    events = front.json("events", "--event", "lockdown_started", "--event", "lockdown_ended")
    assert [event["by"] for event in events] == ["site", "site"]


def test_site_lockdown_names_cut_off_and_stopped_doors_which_take_it_up(site, start_doors):
    front, back, lab = site.create_doors("front", "back", "lab")
    start_doors(front, back)
    back.network.state = "cut"
    (result,) = front.json("site", "lockdown", ok=False)
    assert result["confirmed"] == ["front"]
    assert list(result["unconfirmed"]) == ["back", "lab"]
    assert not is_locked_down(back)
    assert "health unknown" in front.run("site", "status").output

    back.network.state = "up"
    start_doors(lab)
    wait_until(lambda: is_locked_down(back) and is_locked_down(lab))
    assert lab.json("site", "lockdown", "--end")[0]["confirmed"] == ["back", "front", "lab"]
    assert not any(map(is_locked_down, (front, back, lab)))


def test_site_lockdown_during_outage_locks_this_door_and_is_sent_later(site, start_doors):
    front, back = site.create_doors("front", "back")
    front.run("site", "sync")
    start_doors(back)
    front.network.state = "cut"
    assert "NOT confirmed by back" in front.run_expecting_failure("site", "lockdown")
    front.run_expecting_failure("site", "lockdown", "--end")
    assert is_locked_down(front)
    front.network.state = "up"
    start_doors(front)
    wait_until(lambda: is_locked_down(back))


def test_site_lockdown_survives_rollback_restore_rejoin_and_leave(site, start_doors, tmp_path):
    front, back, lab = site.create_doors("front", "back", "lab")
    front.run("backup", tmp_path / "before.zip")
    front.run("site", "lockdown", ok=False)
    front.run("site", "lockdown", "--end", ok=False)
    dump_path = site.dump()  # which has an end, of an earlier lockdown
    add_sample(front, "Ada")
    back.run("site", "sync")
    front.run("site", "lockdown", ok=False)
    site.restore(dump_path)

    with run_door(front), run_door(back):  # both have diverged, and no longer replicate
        wait_until(lambda: is_locked_down(back))
    front.run("restore", tmp_path / "before.zip", "--yes")
    site.execute("DROP SCHEMA lensfr CASCADE")
    site.join(front, "--keep", "door")
    site.join(lab, "--keep", "server", "--yes")
    start_doors(front, lab)
    wait_until(lambda: is_locked_down(lab))
    back.run("site", "leave", "--force")
    assert all(map(is_locked_down, (front, back, lab)))


def test_site_lockdown_end_leaves_local_lockdown_and_local_end_lasts(site, start_doors):
    front, back = site.create_doors("front", "back")
    _, back_daemon = start_doors(front, back)
    front.run("site", "lockdown")
    back.run("lockdown", "--end")
    back_daemon.lock_service.update_input("tamper", True)
    wait_until(lambda: read_health(front, "back").alarms)  # so it has read the lockdowns again
    assert "NOT in lockdown; ALARM: tamper" in front.run("site", "status").output

    assert front.json("site", "lockdown")[0]["confirmed"] == ["back", "front"]
    back.run("lockdown")
    errors = front.run_expecting_failure("site", "lockdown", "--end")
    assert "NOT confirmed by back: it has a lockdown of its own" in errors
    assert (is_locked_down(front), is_locked_down(back)) == (False, True)


@pytest.mark.parametrize("seed", range(20))
def test_door_in_random_history_leaves_lockdown_only_when_each_order_is_ended(seed):
    rng = random.Random(seed)
    controller = DoorController(Config(), DoorOverrides())
    history = [{}]  # each state of the server: whether each lockdown is ended, by id
    ended_ids = set()
    open_orders = set()  # those that the door has executed, and that nobody has ended
    for step in range(200):
        server = history[-1]
        match rng.choice(["start", "end", "rollback", "local", "local_end", "restart", "sync"]):
            case "start":
                history.append(server | {str(step): False})
            case "end":
                history.append(dict.fromkeys(server, True))
                ended_ids |= server.keys()
            case "rollback":
                history.append(rng.choice(history))
            case "local":
                controller.execute_command(DoorCommand("lock_down"))
                open_orders.add("local")
            case "local_end":
                controller.execute_command(DoorCommand("end_lockdown"))
                open_orders.clear()
            case "restart":
                stored = validate_record(DoorOverrides, to_jsonable_python(controller.overrides))
                controller = DoorController(Config(), stored)
            case "sync":
                for command in list_site_commands(server, controller.overrides):
                    controller.execute_command(command)
                    open_orders.add(command.site_lockdown_id)
                    assert controller.overrides.lockdown or not open_orders - ended_ids
                if all(server.get(order) for order in open_orders):
                    assert (
                        not controller.overrides.lockdown or controller.overrides.site_lockdown_ids
                    )
        assert controller.overrides.lockdown or not open_orders - ended_ids
