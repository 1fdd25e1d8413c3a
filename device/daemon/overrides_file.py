"""Stores the door's overrides in `orders.json`, so that they outlast a restart.

A full disk has no room for a new file's content, but can still create an empty file. A restriction
that cannot be saved is therefore recorded as an empty marker file, such as
`orders.json.lock_down`, which every reader applies and the next successful save removes.
"""

import threading
from collections.abc import Callable
from pathlib import Path

from pydantic_core import from_json, to_json

from lensfr.device.door.overrides import RESTRICTIONS, DoorOverrides, Restriction, find_restrictions
from lensfr.device.storage.files import inherit_owner, sync_directory, write_atomically
from lensfr.device.storage.home import Home
from lensfr.device.storage.locks import acquire_file_lock
from lensfr.device.storage.records import validate_record
from lensfr.errors import GalleryError, InUseError, StorageError, describe_error

_FILE_LOCK_TIMEOUT_SECONDS = 1.0

# Receives the file's previous and current content, and returns the overrides to store.
MergeFunction = Callable[[DoorOverrides, DoorOverrides], DoorOverrides]


class OverridesFile:
    def __init__(self, home: Home) -> None:
        self._path = home.orders
        self._lock_path = home.path / "orders.mutex"
        self._mutex = threading.Lock()
        self._read_fault: str | None = None
        self._write_fault: str | None = None
        self._markers: list[Restriction] = []
        self.stored = self._read_overrides()

    @property
    def fault(self) -> str | None:
        return self._read_fault or self._write_fault

    def synchronise_overrides(self, merge: MergeFunction) -> None:
        """Reread the file, and store the result of `merge` if it differs.

        Raises `StorageError`, whose message says what a restart would do, if it cannot be stored.
        """
        with self._mutex:
            overrides = self._reload_overrides(merge)
            if overrides == self.stored and not self._markers:
                self._write_fault = None
                return
            try:
                with acquire_file_lock(
                    self._lock_path, _FILE_LOCK_TIMEOUT_SECONDS, "Another process is writing it."
                ):
                    self._write_overrides(overrides := self._reload_overrides(merge))
            except (OSError, InUseError) as error:
                self._create_markers(overrides)
                self._write_fault = (
                    f"{self._path} cannot be written: {describe_error(error)} Check the disk. "
                    f"{self._describe_restart(overrides)}"
                )
                raise StorageError(self._write_fault) from error

    def _reload_overrides(self, merge: MergeFunction) -> DoorOverrides:
        previous = self.stored
        self.stored = self._read_overrides()
        return merge(previous, self.stored)

    def _read_overrides(self) -> DoorOverrides:
        """Return the stored overrides. An unreadable file counts as a lockdown."""
        overrides = DoorOverrides()
        try:
            # Read the marker files first, because a writer removes them after replacing the file.
            self._markers = [kind for kind in RESTRICTIONS if self._get_marker_path(kind).exists()]
            if self._path.exists():
                overrides = validate_record(DoorOverrides, from_json(self._path.read_bytes()))
        except (OSError, ValueError, GalleryError):
            self._read_fault = (
                f"{self._path} cannot be read, so the door is in lockdown. End that with "
                "`lensfr lockdown --end`, and set any unlocked hours again."
            )
            return DoorOverrides(lockdown=True)
        self._read_fault = None
        return overrides.apply_restrictions(self._markers)

    def _write_overrides(self, overrides: DoorOverrides) -> None:
        with write_atomically(self._path) as file:
            file.write(to_json(overrides, indent=2))
        sync_directory(self._path.parent)
        self.stored = overrides
        for restriction in self._markers:
            self._get_marker_path(restriction).unlink(missing_ok=True)
        if self._markers:
            sync_directory(self._path.parent)
        self._markers = []
        self._read_fault = self._write_fault = None

    def _create_markers(self, overrides: DoorOverrides) -> None:
        for restriction in find_restrictions(self.stored, overrides):
            path = self._get_marker_path(restriction)
            try:
                path.touch(0o600)
                inherit_owner(path)
            except OSError:
                return  # the caller's error says what a restart would do
            sync_directory(path.parent)
            self.stored = self.stored.apply_restrictions([restriction])

    def _describe_restart(self, overrides: DoorOverrides) -> str:
        """Return how a restart, which loads `self.stored`, would differ from `overrides`."""
        consequences = {
            "lock": "bring back the hold-open or the unlocked hours",
            "lock_down": "drop the lockdown",
            "set_hours": "bring back the previous unlocked hours",
        }
        if lost := sorted(find_restrictions(self.stored, overrides)):
            effects = " and ".join(consequences[restriction] for restriction in lost)
            return (
                f"Starting the service again would {effects}, so repeat the command once the "
                "disk is writable."
            )
        if self.stored == overrides:
            return "The door's state will still outlast a restart."
        return "After a restart the door would be more restricted than it is now."

    def _get_marker_path(self, restriction: Restriction) -> Path:
        return self._path.with_name(f"{self._path.name}.{restriction}")
