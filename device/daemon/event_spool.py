"""A file of reserved size that keeps log entries across a restart while the disk is full.

It holds one JSON object a line, followed by zero bytes. Writing over blocks that are already
allocated needs no free space.
"""

import json
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

from lensfr.device.storage.files import inherit_owner
from lensfr.device.storage.home import Home
from lensfr.device.storage.locks import acquire_file_lock
from lensfr.errors import InUseError

_CAPACITY_BYTES = 1 << 21  # about 10,000 entries
_FORMAT_VERSION = 1
_LOCK_TIMEOUT_SECONDS = 0.5

Record = dict[str, Any]


class EventSpool:
    def __init__(self, home: Home) -> None:
        self._path = home.path / "events.spool"

    def reserve_space(self) -> None:
        """Allocate the file, if the disk has room for it."""
        with suppress(OSError):
            descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
            try:
                inherit_owner(self._path)
                os.posix_fallocate(descriptor, 0, _CAPACITY_BYTES)
            finally:
                os.close(descriptor)

    def has_records(self) -> bool:
        with suppress(OSError), self._path.open("rb") as file:
            return file.read(1) not in (b"", b"\0")
        return False

    def append_records(self, records: list[Record]) -> bool:
        """Return whether `records` were stored."""
        lines = [json.dumps(record | {"version": _FORMAT_VERSION}) for record in records]
        # The leading newline separates these records from one that a power cut has truncated.
        content = ("\n" + "\n".join(lines)).encode()
        with suppress(OSError, InUseError):
            if self._path.exists():
                with self._acquire_lock():
                    offset = len(self._read_content())
                    if offset + len(content) <= _CAPACITY_BYTES:
                        self._write_content(offset, content)
                        return True
        return False

    @contextmanager
    def drain_records(self) -> Iterator[list[Record]]:
        """Yield the stored records, and erase them if the block succeeds."""
        if not self.has_records():
            yield []
            return
        with self._acquire_lock():
            content = self._read_content()
            records = []
            for line in content.splitlines():
                with suppress(ValueError):
                    records.append(json.loads(line))
            yield records
            self._write_content(0, bytes(len(content)))

    def _acquire_lock(self) -> AbstractContextManager[None]:
        message = f"Another process is using {self._path}."
        return acquire_file_lock(self._path, _LOCK_TIMEOUT_SECONDS, message)

    def _read_content(self) -> bytes:
        return self._path.read_bytes().partition(b"\0")[0]

    def _write_content(self, offset: int, content: bytes) -> None:
        with self._path.open("r+b") as file:
            file.seek(offset)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
