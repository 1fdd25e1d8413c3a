"""Logs an administrator's changes."""

from lensfr.device.audit.actor import get_administrator_name
from lensfr.device.audit.event import Event, EventType
from lensfr.device.audit.log import AuditLog
from lensfr.device.audit.redaction import propagate_renames
from lensfr.device.gallery.repository import GalleryRepository
from lensfr.device.storage.home import Home
from lensfr.errors import StorageError


def record_change(
    home: Home, *events: Event, by: str | None = None, gallery: GalleryRepository | None = None
) -> None:
    """Log `events`. Call it after the change, since a broken log must not stop a revocation."""
    try:
        with AuditLog(home.log, gallery) as log:
            if any(event.event in (EventType.RENAMED, EventType.REMOVED) for event in events):
                propagate_renames(log.open_gallery(), log)
            with log.database.write_transaction():
                for event in events:
                    log.add_event(event, by or get_administrator_name())
    except StorageError as error:
        raise StorageError(f"That is done, but it could not be logged. {error}") from error
