"""Unpacks a backup into a temporary home, and checks every component."""

import lzma
import shutil
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from lensfr.device.audit.log import AuditLog
from lensfr.device.backup import contents
from lensfr.device.backup.contents import BackupManifest
from lensfr.device.backup.encryption import open_backup
from lensfr.device.gallery.repository import GalleryRepository
from lensfr.device.imaging.calibration import Calibration, PaddedCalibrationError
from lensfr.device.storage.config_file import read_config
from lensfr.device.storage.files import create_private_directory, write_atomically
from lensfr.device.storage.home import Home
from lensfr.device.storage.temporary import create_temporary_home
from lensfr.errors import CalibrationError, ConfigError, LensfrError, ModelError

_MAX_UNPACKED_BYTES = 16 << 30
_MAX_MEMBER_COUNT = 1000
_MAX_MANIFEST_BYTES = 1 << 16
_ARCHIVE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    struct.error,
    EOFError,
    KeyError,  # a missing member
    OverflowError,
    RuntimeError,  # encryption, or an unknown compression method
    ValueError,  # an invalid offset, member name or manifest
)


@dataclass(frozen=True)
class Backup:
    home: Home  # holds only the usable components
    manifest: BackupManifest
    notes: list[str]  # one for each unusable component


@contextmanager
def unpack_backup(home: Home, source: Path, identity_path: Path | None = None) -> Iterator[Backup]:
    """Yield the backup in the file `source`, unpacked in a temporary directory inside `home`."""
    with create_temporary_home(home) as staged:

        def hide_temporary_path(message: object) -> str:
            return str(message).replace(f"{staged.path}/", "the backup's ")

        try:
            with open_backup(source, identity_path, staged.path) as zip_file:
                manifest = _extract_archive(zip_file, source, staged)
        except _ARCHIVE_ERRORS as error:
            raise LensfrError(
                f"{source} is damaged, or was not made by `lensfr backup`."
            ) from error
        try:
            notes = _check_components(staged, manifest)
        except LensfrError as error:
            message = f"{source} cannot be restored. {hide_temporary_path(error)}"
            if isinstance(error, ModelError | CalibrationError):
                pattern = "models/*" if isinstance(error, ModelError) else "calibration.*"
                message += (
                    " Use another backup, or take that component out of a copy of this one: "
                    f"zip -d COPY.zip '{pattern}'"
                )
            raise LensfrError(message) from error
        yield Backup(staged, manifest, list(map(hide_temporary_path, notes)))


def _check_components(staged: Home, manifest: BackupManifest) -> list[str]:
    """Raise for a corrupt component. Delete one that is merely unusable, and return a note."""
    notes = [] if manifest.has_models else ["The backup has no models, so the ones here stay."]
    try:
        read_config(staged.config)
    except ConfigError as error:
        if manifest.config_sha256 not in (None, contents.hash_file(staged.config)):
            raise
        staged.config.unlink()
        notes.append(f"The backup's settings cannot be used, so the ones here stay. {error}")
    try:
        if staged.calibration.exists():
            Calibration.read_file(staged.calibration)
    except PaddedCalibrationError as error:
        staged.calibration.unlink()
        notes.append(f"The backup's calibration is left out. {error}")
    contents.check_models(staged)
    with GalleryRepository(staged.gallery) as gallery, AuditLog(staged.log) as log:
        gallery.database.check_integrity()
        log.database.check_integrity()
    return notes


def _extract_archive(zip_file: BinaryIO, source: Path, staged: Home) -> BackupManifest:
    """Extract `zip_file` into `staged`. Errors name the file as `source`."""
    with zipfile.ZipFile(zip_file) as archive:
        members = archive.infolist()
        unpacked_bytes = sum(member.file_size for member in members)
        if len(members) > _MAX_MEMBER_COUNT or unpacked_bytes > _MAX_UNPACKED_BYTES:
            raise LensfrError(
                f"{source} unpacks to {len(members):,} files and {unpacked_bytes >> 20:,} MiB. "
                f"The limits are {_MAX_MEMBER_COUNT:,} files and {_MAX_UNPACKED_BYTES >> 20:,} MiB."
            )
        if unpacked_bytes > shutil.disk_usage(staged.path).free:
            raise LensfrError(
                f"The disk is too full to unpack {source}. "
                f"Free at least {(unpacked_bytes >> 20) + 1:,} MiB."
            )
        with archive.open(contents.MANIFEST_NAME) as file:
            manifest = BackupManifest.model_validate_json(file.read(_MAX_MANIFEST_BYTES))
        if manifest.format != contents.FORMAT_VERSION:
            raise LensfrError(
                f"{source} comes from a newer lensfr (format {manifest.format}). Upgrade."
            )
        if manifest.made:
            datetime.fromisoformat(manifest.made)  # raises `ValueError` if it is corrupt
        optional_names = {name for name in archive.namelist() if _is_restorable(name, staged)}
        for name in {staged.gallery.name, *optional_names}:
            path = contents.get_member_path(staged, name)
            create_private_directory(path.parent)
            with archive.open(name) as member, write_atomically(path) as file:
                shutil.copyfileobj(member, file)
    return manifest


def _is_restorable(member_name: str, home: Home) -> bool:
    """Return whether `member_name` is one of the files that a backup may write into a home."""
    directory, _, file_name = member_name.rpartition("/")
    if not file_name or file_name.startswith(".") or not file_name.isprintable():
        return False
    if member_name != file_name:
        return directory == home.models.name
    fixed_paths = (home.log, home.config, home.calibration, home.calibration_report)
    is_certificate = PurePosixPath(file_name).suffix.lower() in contents.CERTIFICATE_SUFFIXES
    return is_certificate or home.path / file_name in fixed_paths
