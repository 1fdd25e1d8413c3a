import signal
from functools import partial

from testbed.hardware import wait_until


def test_daemon_sigtstp_ends_pulse_and_keeps_running(
    start_daemon, board, fake_camera, frames, enrolled_cli
):
    daemon = start_daemon(seconds=30)
    fake_camera.set(scene=frames.member_again)
    wait_until(lambda: board.is_open)
    for number in (signal.SIGTTIN, signal.SIGTTOU, signal.SIGTSTP):
        daemon.popen.send_signal(number)
    wait_until(lambda: not board.is_open, 5)
    assert "cannot be suspended" in daemon.popen.stderr.readline()
    daemon.popen.send_signal(signal.SIGCONT)
    assert "running;" in enrolled_cli.run("status").stdout
    assert board.received_commands.count("open") == 1
    daemon.popen.terminate()
    assert daemon.finish()[0] == 0


def test_daemon_sigquit_locks_door(start_daemon, board, fake_camera, frames, request):
    # Tests that a script runs in the background would pass this signal on as ignored.
    request.addfinalizer(partial(signal.signal, signal.SIGQUIT, signal.getsignal(signal.SIGQUIT)))
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
    daemon = start_daemon(seconds=30)
    fake_camera.set(scene=frames.member_again)
    wait_until(lambda: board.is_open)
    daemon.popen.send_signal(signal.SIGQUIT)
    assert daemon.finish()[0] == 0
    wait_until(lambda: not board.is_open, 5)
