"""Temporary files that hold faces. They avoid shared directories, and are deleted after a kill."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from lensfr.device.storage.files import (
    inherit_owner,
    lock_file,
    set_owner_to_sudo_user,
    sync_directory,
)
from lensfr.device.storage.home import Home

PARTIAL_BACKUP_PREFIX = ".lensfr-partial-"  # no finished backup may have such a name
_TEMPORARY_HOME_PREFIX = ".scratch-"
# A symbolic link in the home, to a directory in which a partial backup is being written. Its name
# ends with that directory's device number.
_BACKUP_LINK_PREFIX = ".unfinished-"


@contextmanager
def create_temporary_home(home: Home) -> Iterator[Home]:
    """Yield a temporary home inside `home`."""
    remove_stale_files(home)
    with (
        tempfile.TemporaryDirectory(dir=home.path, prefix=_TEMPORARY_HOME_PREFIX) as name,
        lock_file(Path(name)),
    ):
        inherit_owner(Path(name))
        yield Home.open(Path(name))


@contextmanager
def create_backup_file(home: Home, target: Path) -> Iterator[BinaryIO]:
    """Yield a private file that becomes `target` if the block succeeds."""
    remove_stale_files(home)
    _remove_partial_backups(target.parent)
    descriptor = _open_anonymous_file(target.parent)
    if descriptor is None:
        writer = _write_through_hidden_file(home, target)
    else:
        writer = _write_through_anonymous_file(descriptor, target)
    with writer as file:
        set_owner_to_sudo_user(file.fileno())
        yield file
        file.flush()
        os.fsync(file.fileno())
    sync_directory(target.parent)


def remove_stale_files(home: Home) -> None:
    """Delete the temporary homes and partial backups that killed processes have left."""
    for directory in home.path.glob(f"{_TEMPORARY_HOME_PREFIX}*"):
        with suppress(OSError), lock_file(directory):
            shutil.rmtree(directory)
    _remove_partial_backups(home.path)
    for link in home.path.glob(f"{_BACKUP_LINK_PREFIX}*"):
        with suppress(OSError):
            directory = link.readlink()
            is_clean = _remove_partial_backups(directory)
            # A different device number means that the removable disk is not mounted there now.
            if is_clean and link.name.endswith(f"-{directory.stat().st_dev}"):
                link.unlink()


def _open_anonymous_file(directory: Path) -> int | None:
    """Return the descriptor of an `O_TMPFILE` file, or None on FAT, on NFS and outside Linux."""
    with suppress(AttributeError, OSError):
        if Path("/proc/self/fd").is_dir():
            return os.open(directory, os.O_TMPFILE | os.O_RDWR, 0o600)
    return None


@contextmanager
def _write_through_anonymous_file(descriptor: int, target: Path) -> Iterator[BinaryIO]:
    with os.fdopen(descriptor, "wb") as file:
        yield file
        # Python follows the symbolic link only if `src_dir_fd` is set. An absolute path ignores it.
        os.link(f"/proc/self/fd/{descriptor}", target, src_dir_fd=descriptor)


@contextmanager
def _write_through_hidden_file(home: Home, target: Path) -> Iterator[BinaryIO]:
    descriptor, name = tempfile.mkstemp(dir=target.parent, prefix=PARTIAL_BACKUP_PREFIX)
    path = Path(name)
    suffix = path.name.removeprefix(PARTIAL_BACKUP_PREFIX)
    link = home.path / f"{_BACKUP_LINK_PREFIX}{suffix}-{os.fstat(descriptor).st_dev}"
    try:
        with os.fdopen(descriptor, "wb") as file, lock_file(path):
            with suppress(OSError):  # the home may be read-only
                link.symlink_to(target.parent.resolve())
            yield file
            path.replace(target)
    finally:
        path.unlink(missing_ok=True)
        with suppress(OSError):
            link.unlink()


def _remove_partial_backups(directory: Path) -> bool:
    """Delete the partial backups that no process has locked. Returns whether none remains."""
    is_clean = True
    for path in directory.glob(f"{PARTIAL_BACKUP_PREFIX}*"):
        try:
            with lock_file(path):
                path.unlink()
        except OSError:
            is_clean = False
    return is_clean
