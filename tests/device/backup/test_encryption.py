"""Backups in the age format."""

import io
import resource
import zipfile

import pyrage
import pytest

from lensfr.device.backup.encryption import encrypt_output, parse_recipients
from testbed.commands import CliHarness
from tests.support.site import add_sample


@pytest.fixture
def identity():
    return pyrage.x25519.Identity.generate()


@pytest.fixture
def key_path(identity, tmp_path):
    path = tmp_path / "key.txt"
    path.write_text(f"# public key: {identity.to_public()}\n{identity}\n")
    return path


@pytest.fixture
def backup_path(empty_home_cli, identity, tmp_path):
    add_sample(empty_home_cli, "Ada")
    (directory := tmp_path / "stick").mkdir()
    second_key = pyrage.x25519.Identity.generate().to_public()
    empty_home_cli.run(
        "backup", directory, "--encrypt-to", second_key, "--encrypt-to", identity.to_public()
    )
    (path,) = directory.iterdir()
    return path


@pytest.mark.parametrize("encoding", ["ascii", "utf-8-sig", "utf-16"])
def test_encrypted_backup_with_its_key_restores(backup_path, identity, tmp_path, encoding):
    assert backup_path.name.endswith(".zip.age")
    assert b"gallery.db" not in backup_path.read_bytes()
    plaintext = pyrage.decrypt(backup_path.read_bytes(), [identity])
    assert "gallery.db" in zipfile.ZipFile(io.BytesIO(plaintext)).namelist()
    (key_path := tmp_path / "key.txt").write_text(f"{identity}\r\n", encoding)
    new_door = CliHarness(tmp_path / "new")
    new_door.run("restore", backup_path, "--identity", key_path, "--yes")
    assert new_door.count_samples() == {"Ada": 1}


def test_restore_with_missing_or_wrong_key_or_damage_changes_nothing(
    backup_path, key_path, tmp_path
):
    new_door = CliHarness(tmp_path / "new")

    def restore_backup(*options):
        return new_door.run_expecting_failure("restore", backup_path, "--yes", *options)

    assert "is encrypted. Give its key file with --identity" in restore_backup()
    assert "no valid AGE-SECRET-KEY" in restore_backup("--identity", backup_path)
    (wrong_path := tmp_path / "wrong.txt").write_text(str(pyrage.x25519.Identity.generate()))
    assert "cannot be decrypted" in restore_backup("--identity", wrong_path)
    content = backup_path.read_bytes()
    for damaged in (content[:-20], content[:-1] + bytes([content[-1] ^ 1]), content[:40]):
        backup_path.write_bytes(damaged)
        assert "cannot be decrypted" in restore_backup("--identity", key_path)
    assert new_door.count_samples() == {}


def test_backup_without_usable_public_key_writes_nothing(empty_home_cli, identity, tmp_path):
    path = tmp_path / "door.zip.age"
    assert "would not be encrypted" in empty_home_cli.run_expecting_failure("backup", path)
    for key in ("", "age1", str(identity)):
        errors = empty_home_cli.run_expecting_failure("backup", path, "--encrypt-to", key)
        assert "not a public key" in errors
        assert str(identity) not in errors
    assert not path.exists()


@pytest.mark.parametrize("size", [100, 5000, 200_000])
def test_encrypt_output_with_disk_that_fills_at_last_bytes_raises(identity, tmp_path, size):
    recipients = parse_recipients([str(identity.to_public())])
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def write_backup():
        with (
            (tmp_path / "door.zip.age").open("wb") as output,
            encrypt_output(output, recipients, tmp_path) as plaintext,
        ):
            plaintext.write(bytes(size))

    resource.setrlimit(resource.RLIMIT_FSIZE, (size + 1, limits[1]))
    try:
        with pytest.raises(OSError):  # noqa: PT011
            write_backup()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
