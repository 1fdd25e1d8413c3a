"""Checks the operating system: clock synchronisation, and the install script's settings."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

ROOT = Path("/")


def is_raspberry_pi() -> bool:
    return "raspberrypi" in _read_system_file("proc/device-tree/compatible")


def read_board_model() -> str | None:
    return _read_system_file("proc/device-tree/model").rstrip("\0") or None


def find_system_faults() -> list[str]:
    """Return a message for each setting of the install script that is not in effect."""
    # A kernel can have both PWM drivers. Only the one for this board's GPIO header matters.
    driver = "rp1" if "bcm2712" in _read_system_file("proc/device-tree/compatible") else "bcm2835"
    keeps_outputs = (
        _read_system_file(f"sys/module/pinctrl_{driver}/parameters/persist_gpio_outputs") == "Y"
    )
    corrects_defects = _read_system_file("sys/module/imx477/parameters/dpc_enable") not in ("", "0")
    conditions = {
        "A pin keeps its level after a crash, since dtparam=strict_gpiod is off.": keeps_outputs,
        "The hardware watchdog is off, so a frozen Pi stays frozen.": not _has_watchdog(),
        "The IMX477's defect correction is on (dpc_enable), and can flatten the mask's focus. "
        "Calibrate again once it is off.": corrects_defects,
    }
    return [message for message, is_present in conditions.items() if is_present]


def is_clock_synchronised() -> bool:
    # The file covers systemd-timesyncd, and timedatectl covers chrony and ntpd. The unit's
    # sandbox forbids calling adjtimex directly.
    has_marker_file = (ROOT / "run/systemd/timesync/synchronized").exists()
    return has_marker_file or _read_systemd_property("timedatectl", "NTPSynchronized") == "yes"


def _has_watchdog() -> bool:
    return _read_systemd_property("systemctl", "RuntimeWatchdogUSec") not in ("", "0", "infinity")


def _read_systemd_property(program: str, name: str) -> str:
    """Return the property `name` as `program` shows it, or an empty string on failure."""
    command = [program, "show", f"--property={name}", "--value"]
    # Without NOTIFY_SOCKET, the child cannot notify systemd on the service's behalf.
    environment = {"PATH": os.environ.get("PATH", os.defpath)}
    with suppress(OSError, subprocess.TimeoutExpired):
        result = subprocess.run(command, capture_output=True, text=True, timeout=2, env=environment)
        return result.stdout.strip()
    return ""


def _read_system_file(path: str) -> str:
    with suppress(OSError):
        return (ROOT / path).read_text("ascii", "replace").strip()
    return ""
