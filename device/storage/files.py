"""File primitives: atomic replacement, advisory locks, and ownership under sudo."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

if sys.platform != "win32":
    import fcntl


@contextmanager
def write_atomically(path: Path, in_home: bool = True) -> Iterator[BinaryIO]:
    """Yield a new private file that atomically replaces `path` if the block succeeds.

    Under sudo, a file `in_home` belongs to the service's user, and any other to the invoking user.
    """
    temporary_path = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    file = open(temporary_path, "xb", opener=partial(os.open, mode=0o600))  # noqa: SIM115
    try:
        with file:
            if in_home:
                inherit_owner(temporary_path)
            else:
                set_owner_to_sudo_user(file.fileno())
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def set_owner_to_sudo_user(descriptor: int) -> None:
    """Under sudo, make the invoking user the owner of the open file `descriptor`."""
    if "SUDO_UID" in os.environ and os.geteuid() == 0:
        with suppress(OSError):  # FAT has no owners
            os.fchown(descriptor, int(os.environ["SUDO_UID"]), -1)


def sync_directory(path: Path) -> None:
    """Flush the entries of the directory `path` to disk, so that they survive a power cut."""
    with suppress(OSError):  # some file systems cannot fsync a directory
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def lock_file(path: Path) -> Iterator[None]:
    """Hold an exclusive `flock` on `path`. Raises `BlockingIOError` if it is already locked."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def create_private_directory(path: Path) -> Path:
    """Create the directory `path` with mode 0700 unless it exists, and return it."""
    if not path.is_dir():
        path.mkdir(0o700, exist_ok=True)
        inherit_owner(path)
    return path


def inherit_owner(path: Path) -> None:
    """As root, give `path` its parent directory's owner, so that the service can still use it."""
    parent = path.parent.stat()
    if os.name == "posix" and os.geteuid() == 0 and parent.st_uid != 0:
        os.chown(path, parent.st_uid, parent.st_gid, follow_symlinks=False)
