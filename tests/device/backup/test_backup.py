import sqlite3
import stat
import subprocess
import zipfile

import pytest

from lensfr.device.gallery.repository import GalleryRepository
from testbed.commands import CliHarness
from testbed.hardware import LENSFR


@pytest.fixture
def archive(enrolled_cli, tmp_path):
    enrolled_cli.write_config("[log]\ndays = 7\n")
    (enrolled_cli.home / "console.key").write_text("secret")
    enrolled_cli.run("models", "install", "unet")
    enrolled_cli.run("backup", tmp_path / "all.zip")
    return tmp_path / "all.zip"


def test_restore_on_another_device_moves_the_whole_installation(
    enrolled_cli, archive, frames, tmp_path
):
    assert stat.S_IMODE(archive.stat().st_mode) == 0o600
    second_device = CliHarness(tmp_path / "other")
    second_device.run("restore", archive, "--yes")
    assert second_device.identify_names(frames.member_again) == ["Ada"]
    assert [row["event"] for row in second_device.json("events")][:3] == [
        "enrolled",
        "models_changed",
        "restored",
    ]
    for name in ("config.toml", "console.key", "models/in-use"):
        assert (second_device.home / name).read_bytes() == (enrolled_cli.home / name).read_bytes()


@pytest.mark.parametrize(
    "revoke", [("remove", "Ada"), ("disable", "Ada"), ("expire", "Ada", "2020-01-31")]
)
def test_restore_after_a_revocation_lists_who_would_regain_access(
    enrolled_cli, archive, frames, revoke
):
    enrolled_cli.run("people", *revoke)
    enrolled_cli.run("enroll", "Grace", frames.stranger)
    before = enrolled_cli.json("people", "list")
    plan_text = enrolled_cli.run("restore", archive, stdin="n\n", ok=False).stdout
    assert "regain access:\n  Ada (any time)" in plan_text
    assert "erased:\n  Grace" in plan_text
    assert enrolled_cli.json("people", "list") == before
    enrolled_cli.run("restore", archive, stdin="y\n")
    assert enrolled_cli.count_samples() == {"Ada": 1}
    assert (
        len(enrolled_cli.json("events", "--event", "enrolled")) == 2
    )  # the log loses and repeats nothing
    assert "Nobody would regain" in enrolled_cli.run("restore", archive, "--yes").stdout


def test_restore_with_a_withdrawn_card_counts_it_as_regained_access(enrolled_cli, tmp_path):
    enrolled_cli.run("people", "card", "Ada", 7)
    enrolled_cli.run("backup", tmp_path / "all.zip")
    enrolled_cli.run("people", "card", "Ada", "none")
    assert (
        "Ada (any time, card 7)"
        in enrolled_cli.run("restore", tmp_path / "all.zip", "--yes").stdout
    )


def test_restore_with_a_damaged_gallery_repairs_it(enrolled_cli, archive):
    (enrolled_cli.home / "gallery.db").write_bytes(b"junk" * 2000)
    enrolled_cli.run("restore", archive, "--yes")
    assert enrolled_cli.count_samples() == {"Ada": 1}


@pytest.mark.parametrize(
    "damaged_member", ["gallery.db", "calibration.npz", "config.toml", "backup.json"]
)
def test_restore_of_a_damaged_backup_changes_nothing(
    enrolled_cli, archive, tmp_path, damaged_member
):
    enrolled_cli.run("people", "remove", "Ada")
    with zipfile.ZipFile(archive) as good, zipfile.ZipFile(tmp_path / "bad.zip", "w") as bad:
        for name in good.namelist():
            bad.writestr(name, b"junk" * 2000 if name == damaged_member else good.read(name))
    assert "othing was changed" in enrolled_cli.run_expecting_failure(
        "restore", tmp_path / "bad.zip", "--yes"
    )
    assert enrolled_cli.count_samples() == {}


def test_restore_with_foreign_paths_writes_none_of_them(enrolled_cli, archive, tmp_path):
    with zipfile.ZipFile(archive, "a") as file:
        for name in ("../escaped", "../escaped.key", "models/../../escaped", "last-lock.toml"):
            file.writestr(name, "x")
    enrolled_cli.run("restore", archive, "--yes")
    assert not [*tmp_path.rglob("escaped*"), *tmp_path.rglob("last-lock.toml")]


def test_backup_to_an_existing_file_is_refused(enrolled_cli, archive):
    assert "already exists" in enrolled_cli.run_expecting_failure("backup", archive)


def test_restore_with_hardware_lists_the_lock_change(enrolled_cli, archive, board):
    enrolled_cli.write_config(board.config())
    plan_text = enrolled_cli.run("restore", archive, "--hardware", stdin="n\n", ok=False).stdout
    assert 'lock.kind: "lcus" -> "none"' in plan_text


def test_backup_with_a_damaged_log_saves_the_gallery(enrolled_cli, tmp_path):
    enrolled_cli.log.write_bytes(b"junk" * 2000)
    assert "left out" in enrolled_cli.run_expecting_failure("backup", tmp_path / "all.zip")
    (second_device := CliHarness(tmp_path / "other")).run("restore", tmp_path / "all.zip", "--yes")
    assert second_device.count_samples() == {"Ada": 1}


def test_remove_after_a_killed_restore_deletes_its_files(enrolled_cli, archive):
    arguments = [*LENSFR, "--home", enrolled_cli.home, "restore", archive]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as restore:
        restore.stdout.readline()
        restore.kill()
    assert len(list(enrolled_cli.home.rglob("gallery.db"))) == 2
    enrolled_cli.run("people", "remove", "Ada")
    assert len(list(enrolled_cli.home.rglob("gallery.db"))) == 1


@pytest.mark.parametrize("name", [".door.20270101", ".all.zip.abcdefgh", ".scratch-20270101"])
@pytest.mark.parametrize("is_in_home", [False, True])
def test_backup_with_a_hidden_name_survives_later_commands(two_people, tmp_path, name, is_in_home):
    directory = two_people.home if is_in_home else tmp_path
    two_people.run("backup", directory / name)
    two_people.run("backup", directory / ".door.20270102")
    two_people.run("people", "remove", "Bob")
    assert zipfile.is_zipfile(directory / name)


def test_backup_named_like_a_temporary_file_is_refused(two_people, tmp_path):
    assert "temporary" in two_people.run_expecting_failure("backup", tmp_path / ".lensfr-partial-1")


def test_restore_with_a_programming_error_does_not_quarantine_the_gallery(
    two_people, save_backup, monkeypatch
):
    archive = save_backup(two_people)

    def run_invalid_query(people):
        with people.database.read_transaction() as db:
            db.execute("SELECT misspelt_column FROM people")

    monkeypatch.setattr(GalleryRepository, "read_state", run_invalid_query)
    with pytest.raises(sqlite3.OperationalError, match="misspelt_column"):
        two_people.run("restore", archive, "--yes")
    assert not (two_people.home / "gallery.damaged").exists()
