"""A command does the same, and reports the truth, in every state of the daemon and the disk."""

import json
import resource
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import datetime, timedelta

import pytest

from lensfr import Installation, LensfrError
from lensfr.device.daemon import ipc
from lensfr.device.site.address import Address
from lensfr.device.site.membership import Login, Membership, save_membership
from lensfr.device.storage.home import Home
from lensfr.device.storage.locks import acquire_door_lock, acquire_instance_lock
from testbed.hardware import BOARDS, LENSFR, wait_until
from tests.support.daemon import (
    get_door_state,
    get_event_names,
    get_failed_findings,
    press_exit_button,
    wait_for_frames,
    wait_for_visit_end,
)

ALWAYS = "daily 00:00-24:00"
each_restriction = pytest.mark.parametrize("command", ["lock", "lockdown"])


def store_hold_open(cli, **fields):
    """Write the overrides of release 0.2.0 for a hold-open of eight hours."""
    until = datetime.now().astimezone() + timedelta(hours=8)
    overrides = {"version": 1, "hold_open_until": until.isoformat()} | fields
    (cli.home / "orders.json").write_text(json.dumps(overrides))


@contextmanager
def mount_small_disk(cli):
    """Yield a function that runs a shell script with a copy of the home on an 8 MB file system."""
    prefix = ["unshare", "-rm"]
    if subprocess.run([*prefix, "true"]).returncode:
        pytest.skip("this user cannot mount a private file system")

    def run_script(script):
        setup = (
            'export LENSFR_HOME="$1.disk"; mkdir "$LENSFR_HOME"; '
            'mount -t tmpfs -o size=8m none "$LENSFR_HOME"; cp -r "$1/." "$LENSFR_HOME"; '
            'PYTHON=$2; MAIN=$4; lensfr() { "$PYTHON" -c "$MAIN" "$@"; }; '
        )
        command = [*prefix, "sh", "-ec", setup + script, "sh", cli.home, *LENSFR]
        result = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert result.returncode == 0, result.stderr
        return result

    yield run_script


@each_restriction
def test_restriction_after_a_crash_locks_the_relay(start_daemon, enrolled_cli, board, command):
    daemon = start_daemon()
    enrolled_cli.run("hold-open", "8h")
    daemon.popen.kill()
    daemon.finish()
    wait_until(lambda: board.is_open)
    assert "door is locked" in enrolled_cli.run(command).stdout
    wait_until(lambda: not board.is_open)
    assert get_door_state(enrolled_cli)["hold_open_until"] is None


def test_lock_while_the_daemon_starts_ends_the_hold_open(
    enrolled_cli, board, fake_camera, frames, spawn_lensfr
):
    enrolled_cli.write_config(f"trust_clock = true\n{board.config()}")
    store_hold_open(enrolled_cli)
    fake_camera.set(scene=frames.nobody)
    daemon = spawn_lensfr(enrolled_cli.home, "run", "--json")
    wait_until((enrolled_cli.home / "events.spool").exists)  # before it reads the overrides
    enrolled_cli.run("lock")
    daemon.wait_for_event("started")
    state = get_door_state(enrolled_cli)
    assert (state["lock"], state["hold_open_until"]) == ("shut", None)
    wait_until(lambda: not board.is_open)
    assert get_event_names(enrolled_cli).count("hold_open_ended") == 1


def test_daemon_started_during_a_command_waits_for_it(
    enrolled_cli, board, fake_camera, frames, spawn_lensfr
):
    enrolled_cli.write_config(board.config())
    fake_camera.set(scene=frames.nobody)
    with acquire_door_lock(Home.open(enrolled_cli.home), 0):
        daemon = spawn_lensfr(enrolled_cli.home, "run", "--json")
        wait_until((enrolled_cli.home / "door.pid").exists)
    daemon.wait_for_event("started")


@pytest.mark.parametrize(("command", "fills_backlog"), [("lock", True), ("lockdown", False)])
def test_restriction_on_a_frozen_daemon_holds_after_it_resumes(
    start_daemon, enrolled_cli, board, monkeypatch, command, fills_backlog
):
    daemon = start_daemon()
    enrolled_cli.run("hold-open", "8h")
    daemon.popen.send_signal(signal.SIGSTOP)
    monkeypatch.chdir(enrolled_cli.home)
    with ExitStack() as stack:
        for _ in range(20 if fills_backlog else 0):
            connection = stack.enter_context(socket.socket(socket.AF_UNIX))
            connection.setblocking(False)
            connection.connect_ex("door.sock")
        assert "stopped answering" in enrolled_cli.run(command).stderr
    wait_until(lambda: not board.is_open)
    daemon.popen.send_signal(signal.SIGCONT)
    wait_until(
        lambda: subprocess.run([*LENSFR, "--home", enrolled_cli.home, "door"]).returncode == 0
    )
    wait_for_frames(enrolled_cli, 10)
    state = get_door_state(enrolled_cli)
    assert (state["lock"], state["lockdown"]) == ("shut", command == "lockdown")
    assert board.received_commands.count("open") == 1
    assert get_event_names(enrolled_cli).count("hold_open_ended") == 1


def test_lockdown_while_another_command_holds_the_camera_succeeds(empty_home_cli, board):
    empty_home_cli.write_config(board.config())
    with acquire_instance_lock(Home.open(empty_home_cli.home)):
        empty_home_cli.run("lockdown")
    wait_until(lambda: board.received_commands == ["shut"])


def test_lockdown_during_a_pulse_without_a_daemon_ends_it(empty_home_cli, board):
    empty_home_cli.write_config(board.config(6))
    with ThreadPoolExecutor() as pool:
        pool.submit(Installation(empty_home_cli.home).controller.unlock)
        wait_until(lambda: board.is_open)
        assert Installation(empty_home_cli.home).controller.lock_down().lock == "shut"
    assert get_door_state(empty_home_cli)["lockdown"]


@pytest.mark.parametrize("is_running", [False, True])
def test_lockdown_with_an_unreachable_relay_fails_but_is_kept(
    start_daemon, enrolled_cli, board, is_running
):
    if is_running:
        start_daemon()
    else:
        enrolled_cli.write_config(board.config())
    board.unplug()
    assert "may be open" in enrolled_cli.run_expecting_failure("lockdown")
    assert get_door_state(enrolled_cli)["lockdown"]


def test_hold_open_with_an_unreachable_relay_fails_and_does_not_start_later(
    start_daemon, enrolled_cli, board
):
    daemon = start_daemon()
    board.unplug()
    assert "cannot be reached" in enrolled_cli.run_expecting_failure("hold-open", "1h")
    board.plug_in()
    daemon.wait_for_event("lock_recovered")
    assert get_door_state(enrolled_cli)["lock"] == "shut"


@each_restriction
def test_restriction_on_an_administrators_computer_is_refused(empty_home_cli, command):
    login = Login(Address("127.0.0.1", 5432, "lensfr", False), "laptop", "secret", None)
    save_membership(Home.open(empty_home_cli.home), Membership("laptop", False, login))
    assert "no door was affected" in empty_home_cli.run_expecting_failure(command)


def test_timed_lockdown_never_shortens_a_longer_one(empty_home_cli):
    empty_home_cli.write_config("trust_clock = true")
    empty_home_cli.run("lockdown", "--until", "2h")
    assert "end it first" in empty_home_cli.run_expecting_failure("lockdown", "--until", "1h")
    empty_home_cli.run("lockdown")
    assert "end it first" in empty_home_cli.run_expecting_failure("lockdown", "--until", "3h")
    state = get_door_state(empty_home_cli)
    assert (state["lockdown"], state["lockdown_until"]) == (True, None)


def test_lockdown_without_a_daemon_imports_no_slow_library(empty_home_cli, board):
    empty_home_cli.write_config(board.config())
    script = (
        "import sys; from lensfr.device.cli.main import main; main(standalone_mode=False); "
        "print(*sys.modules)"
    )
    command = [sys.executable, "-c", script, "--home", empty_home_cli.home, "lockdown"]
    modules = set(subprocess.check_output(command, text=True).split())
    assert "serial" in modules
    assert not modules & {"numpy", "cv2", "psycopg", "pydantic", "dateutil"}


def test_restart_on_a_full_disk_keeps_the_events_and_the_schedule(
    enrolled_cli, board, fake_camera, pins
):
    enrolled_cli.write_config(
        f'trust_clock = true\n{board.config()}[tamper]\npin = 26\nnormally = "open"'
    )
    store_hold_open(enrolled_cli, hours=ALWAYS)
    (
        enrolled_cli.home / "calibration.npz"
    ).unlink()  # it would not fit, and the lock does not need it
    with mount_small_disk(enrolled_cli) as run_script:
        result = run_script(
            f"""
            PYTHONPATH={BOARDS}:$PYTHONPATH "$PYTHON" -c "$MAIN" run >/dev/null & DAEMON=$!
            trap 'kill -9 $DAEMON 2>/dev/null || true' EXIT
            until lensfr events | grep -q recognition_failed; do sleep 0.1; done
            # A failed write closes the log, which would free the space of its journal files.
            for file in "$LENSFR_HOME"/*.db-*; do ln "$file" "$file.kept" || true; done
            cat /dev/zero > "$LENSFR_HOME/filler" || true
            lensfr lock || true
            kill -9 $DAEMON; wait $DAEMON || true
            rm "$LENSFR_HOME/filler"
            lensfr lock --keep-orders >/dev/null
            lensfr door --json; lensfr events --json
            """
        )
    state, *events = map(json.loads, result.stdout.splitlines())
    assert "will still outlast a restart" in result.stderr
    assert (state["hold_open_until"], state["lockdown"]) == (None, False)
    assert state["unlocked_hours"]
    names = [event["event"] for event in events]
    assert (names.count("hold_open_ended"), "log_failed" in names) == (1, True)


@each_restriction
def test_restriction_on_a_read_only_disk_locks_and_says_what_is_lost(
    empty_home_cli, board, command
):
    empty_home_cli.write_config(f"trust_clock = true\n{board.config()}")
    store_hold_open(empty_home_cli)
    with mount_small_disk(empty_home_cli) as run_script:
        result = run_script(f'mount -o remount,bind,ro "$LENSFR_HOME"; ! lensfr {command}')
    assert "would bring back the hold-open" in result.stderr
    assert ("drop the lockdown" in result.stderr) == (command == "lockdown")
    wait_until(lambda: board.received_commands == ["shut"])


def test_grant_when_a_revocation_could_not_be_stored_is_refused(
    start_daemon, enrolled_cli, board, fake_camera, frames
):
    daemon = start_daemon()
    # This leaves room for the log's next entries, but not for the gallery's reserve.
    resource.prlimit(daemon.popen.pid, resource.RLIMIT_FSIZE, (200_000, resource.RLIM_INFINITY))
    fake_camera.set(scene=frames.member_again)
    assert "revocation could not be stored" in daemon.wait_for_event("not_opened")["reason"]
    faults = get_failed_findings(enrolled_cli)
    assert ("Nobody is let in" in faults["gallery"], "log" in faults) == (True, False)
    assert "open" not in board.received_commands
    resource.prlimit(daemon.popen.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    daemon.wait_for_event("gallery_recovered")


def test_scheduled_unlock_ends_when_its_basis_is_revoked(
    start_daemon, enrolled_cli, board, fake_camera, frames
):
    daemon = start_daemon(0.1)
    enrolled_cli.run("unlocked-hours", ALWAYS)
    today = datetime.now().astimezone().date()
    for count, (revocation, reversal) in enumerate(
        [
            (("holidays", "add", today), ("holidays", "remove", today)),
            (("people", "disable", "Ada"), ("people", "enable", "Ada")),
            (("people", "remove", "Ada"), ("people", "list")),
        ],
        start=1,
    ):
        fake_camera.set(scene=frames.member_again)
        daemon.wait_for_event("unlocked_hours_started", count)
        fake_camera.set(scene=frames.nobody)
        enrolled_cli.run(*revocation)
        daemon.wait_for_event("unlocked_hours_ended", count)
        wait_until(lambda: not board.is_open)
        enrolled_cli.run(*reversal)
        wait_for_visit_end(enrolled_cli)


def test_event_after_an_erasure_has_no_name(
    start_daemon, enrolled_cli, board, wiring, fake_camera, frames
):
    daemon = start_daemon(30, wiring.config())
    fake_camera.set(scene=frames.member_again)
    wait_until(lambda: board.is_open)
    fake_camera.set(scene=frames.nobody)
    enrolled_cli.run("people", "remove", "Ada")
    enrolled_cli.run("lock")
    daemon.wait_for_event("not_entered")
    assert {row["name"] for row in enrolled_cli.json("events")} == {None}


@pytest.mark.parametrize(
    ("has_run", "mistake"), [(True, "[lock\n"), (False, "[log]\ndays = 0\n")], ids=["toml", "value"]
)
def test_inputs_with_an_invalid_config_keep_working(
    start_daemon, enrolled_cli, board, wiring, fake_camera, frames, spawn_lensfr, has_run, mistake
):
    valid_config = f"{board.config(0.2)}{wiring.config()}"
    if has_run:
        daemon = start_daemon(0.2, wiring.config())
        daemon.popen.terminate()
        daemon.finish()
    enrolled_cli.write_config(valid_config + mistake)
    fake_camera.set(scene=frames.member_again)
    daemon = spawn_lensfr(enrolled_cli.home, "run", "--json")
    assert "config.toml" in daemon.wait_for_event("recognition_failed")["reason"]
    press_exit_button(wiring, board)
    for is_active in (True, False):
        wiring.set("fire_alarm", is_active)
        wait_until(lambda is_active=is_active: board.is_open == is_active)
    assert {"configuration", "daemon"} <= get_failed_findings(enrolled_cli).keys()
    assert not daemon.get_events("granted")
    enrolled_cli.write_config(valid_config)
    daemon.wait_for_event("granted")


def test_inputs_with_an_unusable_integration_keep_working(
    start_daemon, enrolled_cli, board, wiring
):
    start_daemon(
        0.2, f'{wiring.config()}[mqtt]\nhost = "127.0.0.1"\nca_file = "{enrolled_cli.home}/missing"'
    )
    press_exit_button(wiring, board)
    assert "ca_file" in get_failed_findings(enrolled_cli)["mqtt"]


def test_ipc_handler_exception_is_logged_and_reported(tmp_path, caplog):
    def handle_request(request):
        yield {"done": True, "value": request["missing"]}

    home = Home.open(tmp_path)
    with ipc.serve_requests(home, handle_request), pytest.raises(LensfrError, match="KeyError"):
        ipc.request_reply(home, {})
    assert "KeyError" in caplog.text
