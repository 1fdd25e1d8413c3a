"""A restore shows everything that it would change, and changes nothing else."""

import json
import re
import shutil
import sqlite3
import threading
import zipfile
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

import lensfr
from lensfr.device.audit.log import AuditLog
from lensfr.device.imaging.calibration import Calibration
from lensfr.device.inference.registry import PACKAGE_MODEL_DIRECTORY, ModelRegistry
from lensfr.device.storage.config_file import read_config

FRONT_CONFIG = """trust_clock = true
liveness = "off"
[lock]
kind = "lcus"
port = "/dev/first"
[lights]
left_pin = 5
right_pin = 6
[camera]
longest_exposure_ms = 100
[matching]
stranger_odds = 100
[mqtt]
host = "broker"
password = "old-word"
id = "front"
"""
BACK_CONFIG = """# the back door
lights = { left_pin = 23, right_pin = 24 }
lock.kind = "kmtronic"
lock.port = "/dev/second"
[log]
days = 400
[mqtt]
host = "broker"
password = "new-word"
id = "back"
"""


def read_settings(commands):
    return read_config(commands.home / "config.toml")


def rewrite_backup(source, **members):
    """Return a copy of `source` with release 0.1.0's manifest, and with `members` replaced."""
    members["backup.json"] = json.dumps({"format": 1, "made": "2027-01-04T18:00:44+00:00"})
    target = source.with_name("old.zip")
    with zipfile.ZipFile(source) as new, zipfile.ZipFile(target, "w") as old:
        for name, content in ({name: new.read(name) for name in new.namelist()} | members).items():
            old.writestr(name, content)
    return target


@pytest.mark.parametrize(
    "change_home",
    [
        lambda door: door.run("people", "disable", "Ada"),
        lambda door: door.run("people", "disable", "Bob"),  # whom the plan already lists
        lambda door: door.run("people", "remove", "Ada"),
        lambda door: door.write_config("[log]\ndays = 400\n"),
        lambda door: (door.home / "console.key").write_text("renewed"),
        lambda door: door.run("models", "install", "unet"),
    ],
)
def test_restore_with_a_change_during_the_prompt_is_refused(two_people, save_backup, change_home):
    archive = save_backup(two_people)
    two_people.run("people", "expire", "Bob", "2020-01-31")
    expected_state = []

    def confirm(plan):
        assert [(change.name, change.gains_access) for change in plan.people] == [("Bob", True)]
        change_home(two_people)
        expected_state.extend(
            [
                two_people.json("people", "list"),
                two_people.json("events"),
                read_settings(two_people),
            ]
        )
        return True

    with pytest.raises(lensfr.LensfrError, match="changed since the plan"):
        lensfr.Installation(two_people.home).backups.restore(archive, confirm=confirm)
    assert [
        two_people.json("people", "list"),
        two_people.json("events"),
        read_settings(two_people),
    ] == expected_state


def test_restore_with_an_uncommitted_revocation_is_refused(two_people, save_backup):
    archive = save_backup(two_people)
    writer = sqlite3.connect(two_people.home / "gallery.db", check_same_thread=False)

    def confirm(plan):
        writer.execute("UPDATE people SET enabled = 0 WHERE name = 'Ada'")
        threading.Timer(0.3, writer.commit).start()
        return True

    with pytest.raises(lensfr.LensfrError, match="plan was shown: Ada"):
        lensfr.Installation(two_people.home).backups.restore(archive, confirm=confirm)
    writer.close()


def test_restore_with_changed_people_shows_and_logs_each(two_people, save_backup):
    two_people.run("people", "disable", "Bob")
    archive = save_backup(two_people)
    two_people.run("people", "enable", "Bob")
    two_people.run("people", "disable", "Ada")
    backups = lensfr.Installation(two_people.home, by="Grace").backups
    assert backups.restore(archive, confirm=lambda plan: False) is None
    assert len(backups.restore(archive, confirm=lambda plan: True).people) == 2
    assert [(e["event"], e["name"], e["by"]) for e in two_people.json("events", "--last", 3)] == [
        ("restored", None, "Grace"),
        ("access_restored", "Ada", "Grace"),
        ("access_changed", "Bob", "Grace"),
    ]


def test_plan_with_changed_settings_names_them_without_secrets(
    two_people, second_device, save_backup
):
    two_people.write_config(FRONT_CONFIG)
    (two_people.home / "console.key").write_text("old-key")
    second_device.write_config(BACK_CONFIG)
    plan_text = second_device.run("restore", save_backup(two_people), "--yes").stdout
    assert 'liveness: "lights" -> "off"  (weakens' in plan_text
    assert "matching.stranger_odds: 10000 -> 100  (weakens" in plan_text
    assert "log.days: 400 -> 90  (weakens" in plan_text
    assert "mqtt.password" in plan_text
    assert "withdrawn:\n  console.key" in plan_text
    log = second_device.run("events").stdout
    assert 'liveness = "off"' in log
    assert not any(secret in plan_text + log for secret in ("old-word", "new-word", "old-key"))


def test_restore_without_hardware_keeps_the_devices_settings(
    two_people, second_device, save_backup
):
    two_people.write_config(FRONT_CONFIG)
    second_device.write_config(BACK_CONFIG)
    archive, first, second = (
        save_backup(two_people),
        read_settings(two_people),
        read_settings(second_device),
    )
    assert (
        'lock.port: "/dev/second" (in the backup'
        in second_device.run("restore", archive, "-y").stdout
    )
    device_settings = {
        key: getattr(second, key) for key in ("lock", "lights", "camera", "trust_clock")
    }
    mqtt = replace(first.mqtt, id="back")
    assert read_settings(second_device) == replace(first, **device_settings, mqtt=mqtt)
    assert "# the back door" in (second_device.home / "config.toml").read_text()
    second_device.run("restore", archive, "--yes", "--hardware")
    assert read_settings(second_device) == first


def test_restore_on_a_configured_device_adds_no_fire_input(two_people, second_device, save_backup):
    two_people.write_config(f'{FRONT_CONFIG}[fire_alarm]\npin = 16\nnormally = "closed"\n')
    second_device.write_config(BACK_CONFIG)
    second_device.run("restore", save_backup(two_people), "--yes")
    assert read_settings(second_device).fire_alarm is None


def test_restore_on_a_new_installation_takes_all_settings(
    two_people, second_device, save_backup, pytestconfig
):
    two_people.write_config(FRONT_CONFIG)
    second_device.write_config((pytestconfig.rootpath / "systemd/config.toml").read_text("utf-8"))
    second_device.run("restore", save_backup(two_people), "--yes")
    assert read_settings(second_device) == read_settings(two_people)


def test_restore_with_conflicting_pins_is_refused(
    two_people, second_device, save_backup, read_state
):
    two_people.write_config(FRONT_CONFIG)
    second_device.write_config('[lock]\nkind = "gpio"\npin = 5\n')
    before = read_state(second_device)
    assert "--hardware" in second_device.run_expecting_failure(
        "restore", save_backup(two_people), "--yes"
    )
    assert read_state(second_device) == before


def test_restore_without_calibration_keeps_the_devices_own(
    calibrated_cli, second_device, save_backup
):
    archive, path = save_backup(calibrated_cli), second_device.home / "calibration.npz"
    second_device.write_config("")
    replace(Calibration.read_file(calibrated_cli.home / path.name), rotate=90).write_file(path)
    assert "keeps its own calibration" in second_device.run("restore", archive, "--yes").stdout
    assert Calibration.read_file(path).rotate == 90
    second_device.run("restore", archive, "--yes", "--calibration")
    assert Calibration.read_file(path).rotate == 0


@pytest.mark.parametrize("typo", ["livenes = 'off'\n", "liveness = off\n", "[log]\ndays = 0\n"])
def test_restore_with_invalid_settings_skips_only_those(two_people, second_device, tmp_path, typo):
    two_people.write_config(typo)
    error = two_people.run_expecting_failure("backup", tmp_path / "all.zip")
    assert "Saved" in error
    assert "config.toml" in error
    second_device.write_config(BACK_CONFIG)
    for archive in (tmp_path / "all.zip", rewrite_backup(tmp_path / "all.zip")):
        assert "settings cannot be used" in second_device.run("restore", archive, "--yes").stdout
        assert list(second_device.count_samples()) == ["Ada", "Bob"]
        assert (second_device.home / "config.toml").read_text() == BACK_CONFIG


def test_restore_over_broken_settings_keeps_the_valid_hardware(
    two_people, second_device, save_backup
):
    two_people.write_config(FRONT_CONFIG)
    archive, lock = save_backup(two_people), '[lock]\nkind = "lcus"\nport = "/dev/second"\n'
    second_device.write_config(lock + "secnds = 3\n")
    assert "own lock cannot be read" in second_device.run_expecting_failure(
        "restore", archive, "--yes"
    )
    second_device.write_config(broken := f"liveness = off\n{lock}[matching\n")
    second_device.run("restore", archive, "--yes")
    assert (read_settings(second_device).lock.port, read_settings(second_device).liveness) == (
        "/dev/second",
        "off",
    )
    assert (second_device.home / "config.damaged").read_text() == broken


@pytest.fixture
def installed_model(two_people, tmp_path):
    shipped = ModelRegistry(PACKAGE_MODEL_DIRECTORY).get_active_manifest("restorer")
    shutil.copy(PACKAGE_MODEL_DIRECTORY / shipped.file, tmp_path / "own.onnx")
    shipped.model_copy(update={"name": "own", "file": "own.onnx"}).write_file(tmp_path / "own.json")
    two_people.run("models", "install", tmp_path / "own.json")
    return two_people.home / "models/own.onnx"


@pytest.mark.parametrize("name", ["own.onnx", "own.json", "in-use"])
def test_restore_with_a_damaged_model_changes_nothing(
    two_people, installed_model, save_backup, read_state, name
):
    archive = rewrite_backup(save_backup(two_people), **{f"models/{name}": b"junk"})
    before = read_state(two_people)
    assert name in two_people.run_expecting_failure("restore", archive, "--yes")
    assert read_state(two_people) == before


def test_backup_with_a_damaged_model_or_calibration_omits_it(
    two_people, installed_model, second_device, save_backup, tmp_path
):
    assert "-> own" in second_device.run("restore", save_backup(two_people), "--yes").stdout
    installed_model.write_bytes(b"junk")
    (two_people.home / "calibration.npz").write_bytes(b"junk")
    error = two_people.run_expecting_failure("backup", tmp_path / "later.zip")
    assert "models were left out" in error
    assert "calibration was left out" in error
    second_device.run("restore", tmp_path / "later.zip", "--yes")
    assert (
        ModelRegistry(second_device.home / "models").load_network("restorer").manifest.name == "own"
    )


def test_plan_that_returns_to_the_built_in_recogniser_marks_it(two_people, save_backup, tmp_path):
    archive = save_backup(two_people)
    built_in = ModelRegistry(PACKAGE_MODEL_DIRECTORY).get_active_manifest("recogniser")
    shutil.copy(PACKAGE_MODEL_DIRECTORY / built_in.file, tmp_path / "big.onnx")
    built_in.model_copy(update={"name": "big", "file": "big.onnx"}).write_file(
        tmp_path / "big.json"
    )
    two_people.run("models", "install", tmp_path / "big.json")
    newer_archive = save_backup(two_people, "newer.zip")
    plan_text = two_people.run("restore", archive, "--yes").stdout
    assert f"recogniser: big -> {built_in.name}  (weakens the door)" in plan_text
    assert "weaken" not in two_people.run("restore", newer_archive, "--yes").stdout


@pytest.mark.parametrize(
    ("settings", "expected_count"), [("days = 90", 3), ("days = 250", 1), ("days = 400", 0)]
)
def test_plan_with_events_beyond_the_retention_counts_them(
    two_people, second_device, save_backup, settings, expected_count
):
    two_people.write_config(f"[log]\n{settings}\n")
    with AuditLog(two_people.log) as log:
        for days in (300, 200, 100, 1):
            log.add_event(lensfr.Event("denied"), at=datetime.now(UTC) - timedelta(days))
    plan_text = second_device.run("restore", save_backup(two_people), "--yes").stdout
    counts = re.findall(r"delete (\d+) of the backup's events", plan_text)
    assert counts == ([str(expected_count)] if expected_count else [])


@pytest.mark.parametrize("options", [(), ("--until", "2h")])
def test_restore_on_a_new_device_resumes_the_lockdown(
    two_people, second_device, save_backup, options
):
    two_people.write_config("trust_clock = true")
    two_people.run("lockdown", *options)
    assert "lockdown" in second_device.run("restore", save_backup(two_people), "--yes").stdout
    assert lensfr.Installation(second_device.home).controller.state().lockdown


def test_restore_neither_revives_nor_ends_this_doors_lockdown(two_people, save_backup):
    controller = lensfr.Installation(two_people.home).controller
    archive = save_backup(two_people)
    controller.lock_down()
    two_people.run("restore", archive, "--yes")
    assert controller.state().lockdown
    lockdown_archive = save_backup(two_people, "lockdown.zip")
    controller.end_lockdown()
    two_people.run("restore", lockdown_archive, "--yes")
    assert not controller.state().lockdown
