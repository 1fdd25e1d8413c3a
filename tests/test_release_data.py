"""The homes and backups that each release wrote open without loss."""

import json
import shutil
import sqlite3
from contextlib import closing
from datetime import datetime
from pathlib import Path

import pytest

import lensfr
from lensfr.device.audit.erasure import read_legacy_tombstones
from testbed.frames import MEMBER_PHOTO

RELEASES_DIRECTORY = Path(__file__).with_name("releases")
VERSIONS = ["0.1.0", "0.2.0"]


def read_json_lines(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def parse_times(events):
    return [event | {"time": datetime.fromisoformat(event["time"])} for event in events]


def read_samples(gallery):
    query = "SELECT name, kind, png FROM faces JOIN people ON person = people.id ORDER BY faces.id"
    with closing(sqlite3.connect(f"{gallery.as_uri()}?immutable=1", uri=True)) as db:
        return db.execute(query).fetchall()


def check_upgrade(commands, release_directory, original_home, source):
    """Open the release's home or restore its backup, and compare it with what it printed."""
    expected_events = parse_times(read_json_lines(release_directory / "events.jsonl"))
    if source == "home":
        commands.home.mkdir()
        for path in original_home.iterdir():
            shutil.copyfile(path, commands.home / path.name)  # without its read-only mode
        events = commands.json("events")
        has_lockdown = (original_home / "orders.json").exists()
        assert lensfr.Installation(commands.home).controller.state().lockdown == has_lockdown
        has_token = (original_home / "tokens.db").exists()
        assert ("Rita" in commands.run("token", "--list").stdout) == has_token
    else:
        plan_text = commands.run("restore", release_directory / "backup.zip", "--yes").stdout
        assert ("lockdown" in plan_text) == (original_home / "orders.json").exists()
        assert expected_events.pop()["event"] == "backed_up"  # logged after the backup was written
        events = [event for event in commands.json("events") if "restored" not in event["event"]]
        for path in (*original_home.glob("*.toml"), *original_home.glob("*.npz")):
            assert (commands.home / path.name).read_bytes() == path.read_bytes()
    assert parse_times(events) == expected_events
    expected_people = read_json_lines(release_directory / "people.jsonl")
    for person, expected in zip(commands.json("people", "list"), expected_people, strict=True):
        expected.pop("state", None)  # it depends on today's date
        assert {key: person[key] for key in expected} == expected
    assert read_samples(commands.home / "gallery.db") == read_samples(original_home / "gallery.db")


@pytest.mark.parametrize("source", ["home", "backup"])
@pytest.mark.parametrize("version", VERSIONS)
def test_upgrade_from_a_stored_fixture_loses_nothing(empty_home_cli, tmp_path, version, source):
    shutil.unpack_archive(RELEASES_DIRECTORY / version / "home.zip", tmp_path / "original")
    check_upgrade(empty_home_cli, RELEASES_DIRECTORY / version, tmp_path / "original", source)
    with lensfr.Installation(empty_home_cli.home) as installation:
        assert installation.identify(MEMBER_PHOTO, photo=True).name == "Ada Lovelace"
        if version != "0.1.0":
            assert [group.describe() for group in installation.groups.all()] == [
                "Mon-Fri 07:00-19:00"
            ]
            assert [str(holiday.day) for holiday in installation.holidays.all()] == ["2037-12-25"]


@pytest.mark.parametrize("source", ["home", "backup"])
@pytest.mark.parametrize("version", VERSIONS)
def test_upgrade_from_the_outside_data_loses_nothing(empty_home_cli, outside_data, version, source):
    release_directory = outside_data / f"data/release-{version}"
    check_upgrade(empty_home_cli, release_directory, release_directory / "home", source)
    assert empty_home_cli.identify_names(outside_data / "data/raw-bayer/001_smiling_500mm.png") == [
        "Ada Lovelace"
    ]


def test_restore_yes_of_someone_whom_the_first_release_removed_needs_bring_back(
    empty_home_cli, tmp_path
):
    shutil.unpack_archive(RELEASES_DIRECTORY / "0.1.0/home.zip", empty_home_cli.home)
    assert len(read_legacy_tombstones(lensfr.Installation(empty_home_cli.home).home)) == 1
    with lensfr.Installation(tmp_path / "earlier") as earlier:
        earlier.enroll("Leaver", MEMBER_PHOTO, photo=True)
        backup = earlier.backups.save(tmp_path)
    assert "Leaver. To do that, add --bring-back" in empty_home_cli.run_expecting_failure(
        "restore", backup, "--yes"
    )


def test_remove_of_someone_whom_the_first_release_removed_erases_their_name(empty_home_cli):
    shutil.unpack_archive(RELEASES_DIRECTORY / "0.1.0/home.zip", empty_home_cli.home)
    empty_home_cli.run("people", "remove", "Leaver")
    content = b"".join(path.read_bytes() for path in empty_home_cli.home.glob("*.db*")).lower()
    assert b"leaver" not in content
    assert b"987654" not in content
