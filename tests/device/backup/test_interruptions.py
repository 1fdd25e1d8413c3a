"""Backups and restores on a full disk, and when the process is killed."""

import os
import shlex
import signal
import subprocess
import sys

import pytest

import lensfr
from testbed.hardware import LENSFR

# Runs lensfr, and kills it at the first audited call whose name and arguments match a pattern.
KILL_SCRIPT = """
import os, re, sys
pattern = sys.argv.pop(1)
if os.environ.get("LIKE_FAT"):
    del os.O_TMPFILE
from lensfr.device.cli.main import main
def hook(name, arguments):
    if name.startswith(("os.", "open", "sqlite3.")) and re.search(pattern, f"{name} {arguments}"):
        os.kill(os.getpid(), 9)
sys.addaudithook(hook)
main()
"""


def kill_at(pattern, commands, *arguments, **environment):
    command = [sys.executable, "-c", KILL_SCRIPT, pattern, "--home", commands.home, *arguments]
    run = subprocess.run(command, env=os.environ | environment, capture_output=True)
    assert run.returncode == -signal.SIGKILL, run.stderr


@pytest.mark.parametrize(
    ("kill_pattern", "is_done"),
    [
        (r"os.rename.*steps.json", False),
        (r"os.rename \('[^']*restoring/config", True),
        (r"sqlite3.connect.*restoring/events", True),
    ],
)
def test_restore_when_killed_is_atomic(two_people, save_backup, kill_pattern, is_done):
    two_people.write_config("[log]\ndays = 7\n")
    (two_people.home / "console.key").write_text("old")
    archive = save_backup(two_people)
    two_people.write_config("")
    (two_people.home / "console.key").write_text("new")
    two_people.run("people", "disable", "Ada")
    kill_at(kill_pattern, two_people, "restore", archive, "--yes")
    lensfr.Installation(two_people.home).backups.finish_interrupted()
    assert two_people.json("people", "list")[0]["enabled"] == is_done
    assert bool((two_people.home / "config.toml").read_text()) == is_done
    assert (two_people.home / "console.key").read_text() == ("old" if is_done else "new")
    assert len(two_people.json("events", "--event", "access_restored")) == is_done
    assert not (two_people.home / ".restoring").exists()


@pytest.mark.parametrize("like_fat", ["", "yes"])
def test_backup_when_killed_leaves_no_faces(two_people, tmp_path, like_fat):
    (removable_disk := tmp_path / "stick").mkdir()
    (removable_disk / ".notes.12345678").write_text("not ours, though its name would fit")
    two_people.run("events")
    kill_at(
        "sqlite3.connect.*events.db",
        two_people,
        "backup",
        removable_disk / "all.zip",
        LIKE_FAT=like_fat,
    )
    assert len(list(removable_disk.iterdir())) == 1 + bool(like_fat)
    two_people.run("people", "remove", "Ada")
    assert [path.name for path in removable_disk.iterdir()] == [".notes.12345678"]
    assert not list(two_people.home.glob(".*"))


def test_backup_without_anonymous_files_succeeds(
    two_people, second_device, save_backup, monkeypatch
):
    monkeypatch.delattr(os, "O_TMPFILE")
    second_device.run("restore", save_backup(two_people), "--yes")
    assert list(second_device.count_samples()) == ["Ada", "Bob"]


@pytest.fixture
def run_on_small_disk(two_people, tmp_path):
    """Return a function that runs lensfr with the home on a disk that has `free_kib` left."""
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["unshare", "-rm", "mount", "-t", "tmpfs", "none", disk]).returncode:
        pytest.skip("this user cannot mount a private disk")

    def run(free_kib, *arguments):
        script = f"""
            mount -t tmpfs -o size=8m none "$1" && cp -a "$2" "$1/home" || exit 9
            cat /dev/zero > "$1/filler" 2> /dev/null; truncate -s -{free_kib}K "$1/filler"
            {shlex.join(map(str, [*LENSFR, "--home", disk / "home", *arguments]))}; status=$?
            rm -r "$2"; cp -a "$1/home" "$2"; exit $status
        """
        command = ["unshare", "-rm", "sh", "-c", script, "sh", disk, two_people.home]
        return subprocess.run(command, capture_output=True, text=True)

    return run


def test_backup_with_a_full_home_succeeds(two_people, second_device, run_on_small_disk, tmp_path):
    two_people.run("people", "disable", "Bob")
    run = run_on_small_disk(0, "backup", tmp_path / "all.zip")
    assert run.returncode == 0, run.stderr
    second_device.run("restore", tmp_path / "all.zip", "--yes")
    assert second_device.json("people", "list") == two_people.json("people", "list")
    assert second_device.json("events")[0]["name"] == "Bob"


@pytest.mark.parametrize("free_kib", [20, 300, 1500])
def test_restore_on_a_full_disk_changes_nothing(
    two_people, save_backup, read_state, run_on_small_disk, free_kib
):
    two_people.write_config("[log]\ndays = 7\n")
    archive = save_backup(two_people)
    two_people.write_config("")
    two_people.run("people", "disable", "Ada")
    before = read_state(two_people)
    run = run_on_small_disk(free_kib, "restore", archive, "--yes")
    if free_kib < 1000:
        assert "Nothing was changed" in run.stderr
        assert "full" in run.stderr
        assert read_state(two_people) == before
    else:
        assert run.returncode == 0, run.stderr
