"""Updates the names in stored events: they follow a rename, and an erasure removes them."""

from collections.abc import Mapping

from lensfr.device.audit.event import EventType, redact_reason
from lensfr.device.audit.identities import resolve_actor, resolve_token_reason
from lensfr.device.audit.log import AuditLog
from lensfr.device.gallery import name_history
from lensfr.device.gallery.names import compute_name_key
from lensfr.device.gallery.repository import GalleryRepository
from lensfr.device.storage.home import Home


def propagate_renames(gallery: GalleryRepository, log: AuditLog) -> None:
    """Apply the gallery's pending renames and erasures to `log`. On failure they stay pending."""
    if name_history.read_pending_renames(gallery):
        with name_history.consume_pending_renames(gallery) as new_names:
            replace_names(log, new_names)


def update_stale_names(gallery: GalleryRepository, log: AuditLog) -> None:
    """Update each name in `log` that nobody has now, such as those in a backup's events."""
    with log.database.write_transaction(), gallery.database.read_transaction():
        new_names = {key: name_history.resolve_name(gallery, key) for key in log.list_name_keys()}
        replace_names(log, {key: name for key, name in new_names.items() if name != key})


def redact_erased_actors(home: Home, gallery: GalleryRepository, log: AuditLog) -> None:
    """Remove erased people's names from the `by` column and from `token_changed` events."""
    with log.database.write_transaction() as db:
        for (actor,) in db.execute("SELECT DISTINCT by FROM events WHERE by NOT NULL").fetchall():
            if (new_actor := resolve_actor(home, gallery, actor)) != actor:
                db.execute("UPDATE events SET by = ? WHERE by = ?", [new_actor, actor])
        # The condition on `by` lets SQLite use the partial index.
        query = "SELECT id, reason FROM events WHERE by > '' AND event = ? AND reason NOT NULL"
        for event_id, reason in db.execute(query, [EventType.TOKEN_CHANGED]).fetchall():
            if (new_reason := resolve_token_reason(home, gallery, reason)) != reason:
                db.execute("UPDATE events SET reason = ? WHERE id = ?", [new_reason, event_id])


def replace_names(log: AuditLog, new_names: Mapping[str, str | None]) -> None:
    """Give the events under each key of `new_names` its value as their name. None redacts them."""
    with log.database.write_transaction() as db:
        # Every row is selected before any is updated, since two people may have swapped names.
        query = "SELECT id, event, reason FROM events WHERE key = ?"
        updates: list[tuple[str | None, str | None, str | None, int]] = []
        for old_name, new_name in new_names.items():
            for event_id, event_type, reason in db.execute(query, [compute_name_key(old_name)]):
                if new_name is None:
                    updates.append((None, None, redact_reason(event_type, reason), event_id))
                else:
                    updates.append((new_name, compute_name_key(new_name), reason, event_id))
        db.executemany("UPDATE events SET name = ?, key = ?, reason = ? WHERE id = ?", updates)
