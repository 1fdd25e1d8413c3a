"""File locks between processes. The kernel releases them however a process ends."""

import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from lensfr.device.storage.files import inherit_owner
from lensfr.device.storage.home import Home
from lensfr.errors import InUseError

_POLL_INTERVAL_SECONDS = 0.02
_LIVE_VIEW_FILENAME = "live-view.mutex"
_LIVE_VIEW_TIMEOUT_SECONDS = 1.0  # `is_live_view_running` holds the lock for a moment


def acquire_instance_lock(home: Home) -> AbstractContextManager[None]:
    """Reserve the camera and the illuminators of `home`.

    Raises `InUseError` if they are reserved.
    """
    message = (
        f"Another lensfr is already running in {home.path}, and holds the camera. "
        "Stop it first: sudo systemctl stop lensfr"
    )
    return acquire_file_lock(home.path / "door.pid", 0, message)


def acquire_live_view_lock(home: Home) -> AbstractContextManager[None]:
    """Make a running daemon release the camera. Raises `InUseError` during another live view."""
    message = "Another live view is using the camera. Stop it first."
    return acquire_file_lock(home.path / _LIVE_VIEW_FILENAME, _LIVE_VIEW_TIMEOUT_SECONDS, message)


def is_live_view_running(home: Home) -> bool:
    path = home.path / _LIVE_VIEW_FILENAME
    if not path.exists():
        return False
    try:
        with suppress(OSError), acquire_file_lock(path, 0, "A live view is running."):
            pass
    except InUseError:
        return True
    return False


@contextmanager
def acquire_door_lock(home: Home, timeout: float) -> Iterator[None]:
    """Become the one process that may unlock the door, waiting up to `timeout` seconds."""
    message = f"Another lensfr process controls the lock of {home.path}. Try again."
    with ExitStack() as stack:
        # On a read-only disk the file may be missing, and the door must still be lockable.
        with suppress(OSError):
            stack.enter_context(acquire_file_lock(home.path / "door.mutex", timeout, message))
        yield


@contextmanager
def acquire_file_lock(path: Path, timeout: float, busy_message: str) -> Iterator[None]:
    """Hold an exclusive lock on `path`, which is created if it is missing.

    Raises `InUseError(busy_message)` if another holder keeps it for `timeout` seconds.
    """
    import fcntl  # absent on Windows, where the commands that need no lock still run

    is_new = not path.exists()
    creation_flags = os.O_CREAT | os.O_NOFOLLOW if is_new else 0
    descriptor = os.open(path, os.O_RDONLY | creation_flags, 0o600)
    deadline = time.monotonic() + timeout
    try:
        if is_new:
            inherit_owner(path)
        while True:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    raise InUseError(busy_message) from None
            time.sleep(_POLL_INTERVAL_SECONDS)
        yield
    finally:
        os.close(descriptor)
