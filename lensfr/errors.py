"""Failures that users can correct. Each message names the cause and the remedy."""

from pathlib import Path


class LensfrError(Exception):
    """The base class of every expected failure.

    `code` identifies the kind of failure in the responses of the console's API.
    """

    code = "rejected"


class FrameError(LensfrError):
    """A frame or photo cannot be used."""

    code = "unusable_image"


class NotRawError(FrameError):
    """A file is not a raw frame of this camera. It may be an ordinary photo."""

    code = "not_raw"


class PoorPictureError(FrameError):
    """An image shows a face, but its quality is too low for recognition."""

    code = "poor_quality"


class CalibrationError(LensfrError):
    """A calibration cannot be computed or read."""

    code = "calibration_error"


class ModelError(LensfrError):
    """A model is missing, damaged or cannot be fetched."""

    code = "model_error"


class GalleryError(LensfrError):
    """The gallery refuses a change."""

    code = "change_refused"


class NotEnrolledError(GalleryError):
    """No enrolled person has the requested name or id."""

    code = "not_enrolled"


class UnlikeError(GalleryError):
    """The face at index `number` of an enrolment does not match the other faces."""

    code = "identity_mismatch"

    def __init__(self, message: str, number: int) -> None:
        super().__init__(message)
        self.number = number


class SiteError(GalleryError):
    """The site's server is unreachable, or has refused a request."""

    code = "site_error"


class NotRunningError(LensfrError):
    """No daemon is running for this data directory."""

    code = "not_running"


class NotAnsweringError(LensfrError):
    """The daemon is running, but did not reply before the timeout."""

    code = "not_answering"


class InUseError(LensfrError):
    """Another process controls this installation's camera and lock."""

    code = "in_use"


class IncompleteBackupError(LensfrError):
    """A backup was saved at `path`, without the damaged components that `faults` describe."""

    code = "incomplete_backup"

    def __init__(self, path: Path, faults: list[str]) -> None:
        super().__init__("\n".join([f"Saved {path}, but not all of it is sound.", *faults]))
        self.path = path
        self.faults = faults


class StorageError(LensfrError):
    """A database cannot be read or written."""

    code = "storage_error"


class ConfigError(LensfrError):
    """The configuration cannot be used."""

    code = "config_error"


class AddressError(ConfigError):
    """The console's address is in use, or is not assigned to this machine."""

    code = "address_error"


class CameraError(LensfrError):
    """The camera has stopped delivering frames. Reopening it may help."""

    code = "camera_error"


class PinError(LensfrError):
    """A GPIO pin cannot be used."""

    code = "pin_error"


class ReaderError(LensfrError):
    """A USB card reader or keypad cannot be used."""

    code = "reader_error"


class LockError(LensfrError):
    """The lock's relay cannot be reached."""

    code = "lock_error"


class RefusedError(LockError):
    """The lock's output has refused a command, and reconnecting would not help."""

    code = "lock_refused"


class DamagedError(StorageError):
    """A database's file is corrupt."""

    code = "damaged_database"


def describe_error(error: Exception) -> str:
    """Return the message of `error`, without the errno and path that an `OSError` includes."""
    return f"{error.strerror or error}." if isinstance(error, OSError) else str(error)
