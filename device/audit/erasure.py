"""The clean-up that follows a person's deletion from the gallery."""

import logging
from contextlib import suppress

from lensfr.device.audit.actor import get_administrator_name
from lensfr.device.audit.event import Event, EventType
from lensfr.device.audit.identities import ERASED_ACTOR, TOKEN_WITHDRAWN_PREFIX
from lensfr.device.audit.log import AuditLog
from lensfr.device.audit.redaction import (
    propagate_renames,
    redact_erased_actors,
    update_stale_names,
)
from lensfr.device.gallery.changes import Tombstone
from lensfr.device.gallery.name_history import add_name_tombstone, is_enrolled, read_erasure_ids
from lensfr.device.gallery.names import compute_name_key
from lensfr.device.gallery.repository import GalleryRepository
from lensfr.device.gallery.schema import compute_identity_hashes
from lensfr.device.storage.database import get_quarantine_path
from lensfr.device.storage.home import Home
from lensfr.device.storage.temporary import remove_stale_files
from lensfr.device.storage.tokens import NamedTokens
from lensfr.errors import DamagedError

_logger = logging.getLogger(__name__)


def finish_erasure(home: Home, gallery: GalleryRepository, wait: bool = True) -> None:
    """Remove what `home` still holds of erased people: tokens, logged names and file copies.

    Repeating the call finishes a clean-up that a damaged log or a reader interrupted. Without
    `wait`, it raises `StorageError` at once if a reader prevents the truncation of a WAL file.
    """
    remove_stale_files(home)
    home.picture.unlink(missing_ok=True)
    for path in (get_quarantine_path(home.gallery), get_quarantine_path(home.log)):
        if path.exists():
            path.unlink(missing_ok=True)
            _logger.info("Deleted %s, since a damaged file cannot be redacted.", path)
    try:
        apply_erasures(home, gallery)
        with AuditLog(home.log) as log:
            log.database.truncate_wal(wait)
    finally:
        gallery.database.truncate_wal(wait)


def apply_erasures(home: Home, gallery: GalleryRepository) -> None:
    """Withdraw erased people's console tokens, and then remove their names from the log."""
    withdrawn_count = 0
    with suppress(DamagedError):  # a damaged token database authenticates nobody
        withdrawn_count = _withdraw_tokens(home, gallery)
    with AuditLog(home.log) as log:
        for _ in range(withdrawn_count):
            reason = TOKEN_WITHDRAWN_PREFIX + ERASED_ACTOR
            log.add_event(Event(EventType.TOKEN_CHANGED, reason=reason), get_administrator_name())
        propagate_renames(gallery, log)
        update_stale_names(gallery, log)
        with suppress(DamagedError):
            redact_erased_actors(home, gallery, log)


def erase_former_person(home: Home, gallery: GalleryRepository, name: str) -> bool:
    """Record the erasure of `name`, which the log has although nobody is enrolled under it.

    A restore leaves such names, and so did release 0.1.0. Returns whether `name` was one of them.
    `finish_erasure` must follow.
    """
    with AuditLog(home.log) as log:
        is_logged = compute_name_key(name) in log.list_name_keys()
    if not is_logged or is_enrolled(gallery, name) or read_erasure_ids(gallery, name):
        return False
    add_name_tombstone(gallery, name)
    return True


def read_legacy_tombstones(home: Home) -> dict[str, Tombstone]:
    """Return a tombstone for each person whom release 0.1.0 removed, which only its log shows."""
    if not home.log.exists():
        return {}
    with suppress(DamagedError), AuditLog(home.log) as log:
        return {
            f"event:{entry.id}": Tombstone(
                entry.time.date(), frozenset(compute_identity_hashes(entry.name, None))
            )
            for entry in log.search_events(kinds=(EventType.REMOVED,))
            # A removal by a restore is not an erasure, and has the backup's file name as its
            # reason.
            if entry.name and not entry.reason
        }
    return {}


def _withdraw_tokens(home: Home, gallery: GalleryRepository) -> int:
    """Withdraw each token whose holder was erased after it was issued. Returns their number."""
    if not home.named_tokens.exists():
        return 0
    with NamedTokens(home) as tokens, tokens.database.write_transaction():
        names = [
            name
            for name, prior_erasure_ids in tokens.read_prior_erasure_ids().items()
            if read_erasure_ids(gallery, name) - prior_erasure_ids
            and not is_enrolled(gallery, name)
        ]
        for name in names:
            tokens.remove_token(compute_name_key(name))
    if names:
        # The service's diagnostics are stored, so the message omits the holder's name.
        _logger.info("Withdrew the console token that was in the erased person's name.")
        with NamedTokens(home) as tokens:
            tokens.database.truncate_wal()
    return len(names)
