"""Stores a small home and backup as a release wrote them, for the upgrade tests.

    python -m tests.releases.generate VERSION CHECKOUT

CHECKOUT is a directory with that release's source. The faces are the project's sample portraits.
"""

import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import cv2

from testbed.frames import IMPOSTOR_PHOTO, MEMBER_PHOTO

ADA = "Ada Lovelace"
ZOE = "Zoë O'Brien"
COMMANDS_OF_EVERY_RELEASE = [
    ("enroll", "Leaver", "stranger.png", "--photo"),
    ("people", "card", "Leaver", "987654"),
    ("people", "remove", "Leaver"),
    ("enroll", ADA, "member.png", "--photo"),
    ("enroll", ZOE, "stranger.png", "--photo"),
    ("people", "card", ADA, "45678"),
    ("people", "hours", ZOE, "Mon-Fri 08:00-18:00"),
    ("people", "expire", ZOE, "2037-12-31"),
    ("people", "disable", ZOE),
]
COMMANDS_SINCE_0_2_0 = [
    ("people", "staff-number", ADA, "E-0042"),
    ("groups", "add", "Office", "--hours", "Mon-Fri 07:00-19:00"),
    ("people", "groups", ZOE, "Office"),
    ("holidays", "add", "2037-12-25"),
    ("token", "--add", "Rita"),
    ("lockdown",),
]


def generate_fixture(version, checkout, working_directory):
    home = working_directory / "home"
    output_directory = Path(__file__).parent.resolve() / version
    package = "device" if version == "0.1.0" else "lensfr.device"
    script = f"from {package}.cli.main import main; main()"
    environment = os.environ | {
        "PYTHONPATH": str(checkout),
        "LENSFR_HOME": str(home),
        "SUDO_USER": "admin",
        "TZ": "UTC",
    }

    def run_command(*arguments):
        command = [sys.executable, "-B", "-c", script, *arguments]
        return subprocess.check_output(command, cwd=working_directory, env=environment)

    home.mkdir()
    (home / "config.toml").write_text("[log]\nevents = 50000\n", "utf-8")
    for name, image in (("member.png", MEMBER_PHOTO), ("stranger.png", IMPOSTOR_PHOTO)):
        cv2.imwrite(str(working_directory / name), image[..., ::-1])
    for arguments in COMMANDS_OF_EVERY_RELEASE + (
        [] if version == "0.1.0" else COMMANDS_SINCE_0_2_0
    ):
        run_command(*arguments)
    output_directory.mkdir()
    run_command("backup", output_directory / "backup.zip")
    (output_directory / "people.jsonl").write_bytes(run_command("people", "list", "--json"))
    (output_directory / "events.jsonl").write_bytes(run_command("events", "--json"))
    with zipfile.ZipFile(output_directory / "home.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for path in filter(Path.is_file, sorted(home.iterdir())):
            archive.write(path, path.name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        generate_fixture(sys.argv[1], Path(sys.argv[2]).resolve(), Path(directory))
