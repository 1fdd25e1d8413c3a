import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SYSTEMD_DIRECTORY = Path(__file__).parents[3] / "systemd"
needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="no systemd here")


def run_analyser(*arguments):
    return subprocess.run(["systemd-analyze", *arguments], capture_output=True, text=True)


@needs_systemd
def test_unit_exposure_score_is_within_limit():
    result = run_analyser(
        "security", "--offline=true", "--threshold=25", SYSTEMD_DIRECTORY / "lensfr.service"
    )
    assert result.returncode == 0, result.stdout


@needs_systemd
def test_unit_passes_verification(tmp_path):
    text = (SYSTEMD_DIRECTORY / "lensfr.service").read_text()
    (unit := tmp_path / "lensfr.service").write_text(text.replace("/opt/lensfr", sys.prefix))
    result = run_analyser("verify", unit)
    assert (result.returncode, result.stderr) == (0, "")  # a misspelt key only warns


def test_unit_sends_only_stderr_to_journal():
    lines = (SYSTEMD_DIRECTORY / "lensfr.service").read_text().splitlines()
    assert {"StandardOutput=null", "StandardError=journal"} <= set(lines)


# Fakes of the programs that would change this machine or use the network. Each logs its call.
_PROGRAMS = {
    "apt-get": "",
    "systemctl": "",
    "id": "echo 0",
    "getent": 'grep -q ^useradd "$CALLS"',
    "useradd": "",
    "install": f'exec {shutil.which("install")} $(echo "$@" | sed "s/-o lensfr -g lensfr//")',
    "python3": '[ "$1" = -c ] && echo 1.24.2 || { mkdir -p "$4"; ln -sfn "$TOOLS" "$4/bin"; }',
    "pip": "",
    "lensfr": 'mkdir "$2/models"; touch "$2/models/in-use"',
}


@pytest.mark.skipif(sys.platform != "linux", reason="the script is for Linux")
def test_installer_second_run_keeps_configuration(tmp_path):
    (tools := tmp_path / "tools").mkdir()
    for name, body in _PROGRAMS.items():
        (tools / name).write_text(f'#!/bin/sh\necho {name} "$@" >> "$CALLS"\n{body}\n')
        (tools / name).chmod(0o755)
    calls, config = tmp_path / "calls", tmp_path / "var/lib/lensfr/config.toml"
    environment = {
        "PATH": f"{tools}:{os.environ['PATH']}",
        "DESTDIR": tmp_path,
        "CALLS": calls,
        "TOOLS": tools,
    }
    for _ in range(2):
        subprocess.run(["sh", SYSTEMD_DIRECTORY / "install.sh"], env=environment, check=True)
        with config.open("a") as file:
            file.write("# the owner's\n")
    assert config.read_text().count("the owner's") == 2
    text = calls.read_text()
    assert [text.count(call) for call in ("useradd -", "models install", "numpy==1.24.2")] == [
        1,
        1,
        2,
    ]
    assert (tmp_path / "etc/systemd/system/lensfr.service").exists()
    assert (tmp_path / "boot/firmware/config.txt").read_text().count("dtparam=strict_gpiod") == 1
    assert (tmp_path / "boot/firmware/config.txt").read_text().count("dtoverlay=pwm-2chan") == 1
    assert "persistent" in (tmp_path / "etc/systemd/journald.conf.d/lensfr.conf").read_text()
    assert "options imx477 dpc_enable=0" in (tmp_path / "etc/modprobe.d/lensfr.conf").read_text()
    assert "RuntimeWatchdogSec" in (tmp_path / "etc/systemd/system.conf.d/lensfr.conf").read_text()


@pytest.mark.parametrize(("chip", "driver"), [("bcm2711", "bcm2835"), ("bcm2712", "rp1")])
def test_status_on_a_pi_checks_installer_settings(
    empty_home_cli, tmp_path, monkeypatch, chip, driver
):
    def write_file(name, text):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)

    def get_finding(persists, corrects, watchdog):
        write_file(f"sys/module/pinctrl_{driver}/parameters/persist_gpio_outputs", f"{persists}\n")
        write_file("sys/module/imx477/parameters/dpc_enable", f"{corrects}\n")
        write_file("systemctl", f"#!/bin/sh\necho {watchdog}\n")
        return {row["part"]: row for row in empty_home_cli.json("status")}["system"]

    monkeypatch.setattr("lensfr.device.hardware.system.ROOT", tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    write_file("proc/device-tree/compatible", f"raspberrypi,model-b\0brcm,{chip}\0")
    for either in ("bcm2835", "rp1"):
        write_file(f"sys/module/pinctrl_{either}/parameters/persist_gpio_outputs", "Y\n")
    detail = get_finding("Y", 1, 0)["detail"]
    assert all(word in detail for word in ("strict_gpiod", "watchdog", "dpc_enable", "install.sh"))
    assert get_finding("N", 0, "14s")["ok"]


@pytest.mark.parametrize("answer", ["yes", "no"])
def test_clock_is_trusted_only_when_synchronised(empty_home_cli, tmp_path, monkeypatch, answer):
    (program := tmp_path / "timedatectl").write_text(f"#!/bin/sh\necho {answer}\n")
    program.chmod(0o755)
    monkeypatch.setattr("lensfr.device.hardware.system.ROOT", tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert {row["part"]: row["ok"] for row in empty_home_cli.json("status")}["clock"] == (
        answer == "yes"
    )
