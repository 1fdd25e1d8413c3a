"""Writes a backup. It is safe while the service runs. Only encryption needs space in the home."""

import shutil
import zipfile
from collections.abc import Sequence
from contextlib import nullcontext
from datetime import UTC, datetime
from pathlib import Path

from lensfr.device.backup import contents, encryption
from lensfr.device.imaging.calibration import Calibration
from lensfr.device.storage.config_file import read_config
from lensfr.device.storage.database import open_snapshot
from lensfr.device.storage.home import Home
from lensfr.device.storage.temporary import create_backup_file
from lensfr.errors import CalibrationError, ConfigError, DamagedError, ModelError


def save_backup(
    home: Home,
    target: Path,
    *,
    secrets: bool,
    lockdown: bool,
    lockdown_until: datetime | None,
    public_keys: Sequence[str],
) -> list[str]:
    """Write a backup of `home` to `target`, and return a message for each faulty component.

    Only a damaged gallery raises. With `secrets`, the backup has the settings and certificates.
    With `public_keys` it is encrypted, and its plaintext never touches the disk of `target`.
    """
    recipients = encryption.parse_recipients(public_keys)
    temporary_directory = home.path if recipients else target.parent
    manifest = contents.BackupManifest(
        format=contents.FORMAT_VERSION,
        made=datetime.now(UTC).isoformat("T", "seconds"),
        lockdown=lockdown,
        lockdown_until=lockdown_until,
    )
    paths = []
    faults = []
    if secrets:  # `config.toml` is never filtered, since a comment may hold an old password
        paths += [*contents.list_certificates(home), home.config]
        manifest.config_sha256 = contents.hash_file(home.config)
        try:
            read_config(home.config)
        except ConfigError as error:
            faults.append(f"A restore will skip its settings. {error}")
    try:
        if home.calibration.exists():
            Calibration.read_file(home.calibration)
            paths += [home.calibration, home.calibration_report]
    except CalibrationError as error:
        faults.append(f"The calibration was left out. {error}")
    try:
        contents.check_models(home)
        paths += contents.list_model_files(home)
    except ModelError as error:
        manifest.has_models = False
        faults.append(f"The models were left out. {error} Back up again once they are installed.")
    with (
        create_backup_file(home, target) as file,
        encryption.encrypt_output(file, recipients, temporary_directory)
        if recipients
        else nullcontext(file) as plaintext,
        zipfile.ZipFile(plaintext, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        archive.writestr(contents.MANIFEST_NAME, manifest.model_dump_json())
        _add_database(archive, home.gallery, temporary_directory)
        try:
            _add_database(archive, home.log, temporary_directory)
        except DamagedError:
            faults.append(f"{home.log} is damaged, and was left out. Move it away to start afresh.")
        for path in filter(Path.is_file, paths):
            archive.writestr(contents.get_member_name(home, path), path.read_bytes())
    return faults


def _add_database(archive: zipfile.ZipFile, path: Path, temporary_directory: Path) -> None:
    if not path.exists():
        archive.writestr(path.name, b"")  # SQLite reads an empty file as an empty database
        return
    with (
        open_snapshot(path, temporary_directory) as source,
        archive.open(path.name, "w", force_zip64=True) as member,
    ):
        shutil.copyfileobj(source, member)
