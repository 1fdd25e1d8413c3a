import os
import struct
import subprocess
import sys

import pytest

# A long-running process, which prints its UTC offset for each line of input.
SCRIPT = """
import sys, lensfr
from lensfr.device.clock import SystemClock
door, clock = lensfr.Installation(), SystemClock(True)
for line in sys.stdin:
    moment = clock.get_local_time() if line == "clock\\n" else list(door.events())[-1].time
    print(f"{moment:%z}", flush=True)
"""


def set_zone(path, hours):
    header = b"TZif" + bytes(16) + struct.pack(">6I", 0, 0, 0, 0, 1, 4)
    new_file = path.with_suffix(".new")
    new_file.write_bytes(header + struct.pack(">iBB", hours * 3600, 0, 0) + b"ZZZ\0")
    new_file.replace(path)


@pytest.mark.parametrize("zone_source", ["the system", "TZ"])
def test_running_process_after_a_time_zone_change_uses_the_new_zone(
    empty_home_cli, tmp_path, zone_source
):
    empty_home_cli.run("backup", tmp_path)
    (etc := tmp_path / "etc").mkdir()
    set_zone(zone := etc / "localtime", 1)
    command = [sys.executable, "-c", SCRIPT]
    environment = os.environ | {"LENSFR_HOME": str(empty_home_cli.home), "TZ": f":{zone}"}
    if zone_source == "the system":  # with an /etc that only this process sees
        del environment["TZ"]
        unshare = ["unshare", "-rm", "sh", "-c", 'mount --bind "$0" /etc && exec "$@"', etc]
        if subprocess.run([*unshare, "true"]).returncode:
            pytest.skip("this user cannot mount a private directory")
        command = [*unshare, *command]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment, **pipes) as process:
        for hours, request in ((1, "log"), (9, "log"), (-5, "clock"), (2, "clock")):
            set_zone(zone, hours)
            print(request, file=process.stdin, flush=True)
            assert process.stdout.readline() == f"{hours:+03}00\n"
