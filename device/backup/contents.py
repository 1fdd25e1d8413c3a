"""The files in a backup, and the checks that they must pass when saved and when restored."""

import hashlib
from pathlib import Path
from typing import get_args

from pydantic import AwareDatetime, BaseModel

from lensfr.device.audit.log import AuditLog
from lensfr.device.inference.manifest import Role
from lensfr.device.inference.registry import ModelRegistry
from lensfr.device.storage.directories import list_files
from lensfr.device.storage.home import Home
from lensfr.errors import DamagedError, ModelError

FORMAT_VERSION = 1
MANIFEST_NAME = "backup.json"
CERTIFICATE_SUFFIXES = {".crt", ".key", ".pem"}


class BackupManifest(BaseModel):
    """The content of `backup.json`. Release 0.1.0 wrote only `format` and `made`."""

    format: int
    made: str = ""
    # Distinguishes a file that was corrupted in the backup from one that was saved with a mistake.
    config_sha256: str | None = None
    has_models: bool = True
    lockdown: bool | None = None  # None before release 0.3.0, which did not record it
    lockdown_until: AwareDatetime | None = None


def list_certificates(home: Home) -> list[Path]:
    return [path for path in list_files(home.path, CERTIFICATE_SUFFIXES) if path.is_file()]


def list_model_files(home: Home) -> list[Path]:
    return sorted(path for path in home.models.glob("[!.]*") if path.is_file())


def get_member_name(home: Home, path: Path) -> str:
    """Return the name of `path` in the archive. A simulation's models lie outside its home."""
    return f"models/{path.name}" if path.parent == home.models else path.name


def get_member_path(home: Home, member_name: str) -> Path:
    """Return the path in `home` of the archive member `member_name`."""
    directory, _, file_name = member_name.rpartition("/")
    return (home.models if directory else home.path) / file_name


def hash_file(path: Path) -> str | None:
    """Return the SHA-256 of the file at `path`, or None if there is none."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_models(home: Home) -> None:
    """Raise `ModelError` if an installed model is corrupt, or one that is in use is missing."""
    store = ModelRegistry(home.models)
    manifests_in_use = [store.get_active_manifest(role) for role in get_args(Role)]
    for manifest in store.read_manifests().values():
        path = store.get_weights_path(manifest)
        is_installed = path.parent == home.models and (
            path.exists() or manifest in manifests_in_use
        )
        if is_installed and hash_file(path) != manifest.sha256:
            fault = "is damaged: it does not match its hash" if path.exists() else "is missing"
            raise ModelError(f"The model {path} {fault}.")


def is_log_damaged(home: Home) -> bool:
    try:
        with AuditLog(home.log) as log:
            log.database.check_integrity()
    except DamagedError:
        return True
    return False
