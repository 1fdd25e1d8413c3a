"""Applies a restore atomically.

Every file but the gallery first moves to a staging directory in the home, together with a journal.
The commit point is the one transaction that replaces the gallery, which also stores the journal's
restore id. After a crash, the restore is finished if the gallery has that id, and is discarded
otherwise.
"""

import logging
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from pydantic import BaseModel

from lensfr.device.audit.erasure import apply_erasures
from lensfr.device.audit.event import Event, EventType
from lensfr.device.audit.log import AuditLog
from lensfr.device.audit.redaction import redact_erased_actors, update_stale_names
from lensfr.device.backup import contents
from lensfr.device.backup.diff import RestoreDiff, read_gallery_state
from lensfr.device.backup.log_merge import merge_logs
from lensfr.device.gallery.repository import GalleryRepository
from lensfr.device.storage.database import get_quarantine_path
from lensfr.device.storage.files import (
    create_private_directory,
    lock_file,
    sync_directory,
    write_atomically,
)
from lensfr.device.storage.home import Home
from lensfr.errors import DamagedError, LensfrError

_MAX_WAL_RESERVE_BYTES = 8 << 20
_RESERVE_BYTES_PER_EVENT = 500
_RESERVE_MARGIN_BYTES = 256 << 10
_logger = logging.getLogger(__name__)


class RestoreJournal(BaseModel):
    """The content of `steps.json`."""

    label: int  # the restore id
    files: list[str]  # the archive members to install
    deleted: list[str]
    replaces_broken_config: bool
    events: list[Event]
    by: str
    time: datetime


@contextmanager
def acquire_restore_lock(home: Home) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            stack.enter_context(lock_file(home.path))
        except BlockingIOError:
            raise LensfrError(
                "Another restore is under way. Try again when it has ended."
            ) from None
        yield


def commit_restore(
    home: Home, staged: Home, diff: RestoreDiff, events: list[Event], actor: str
) -> None:
    """Replace the gallery, after which `finish_restore` must run. A failure changes nothing."""
    journal = RestoreJournal(
        label=1 + secrets.randbits(30),
        files=diff.copied_members,
        deleted=diff.deleted_members,
        replaces_broken_config=diff.replaces_broken_config,
        events=events,
        by=actor,
        time=datetime.now(UTC),
    )
    if diff.keeps_gallery:
        staged.gallery.unlink()  # an empty gallery replaces a damaged one, and the site fills it
    with GalleryRepository(staged.gallery) as incoming:
        incoming.database.set_restore_id(journal.label)
    try:
        _stage_files(home, staged, journal)
        if diff.gallery_state is None:
            diff.check_unchanged(home, read_gallery_state(home))
            _quarantine_database(home.gallery)
            staged.gallery.replace(home.gallery)
        elif diff.keeps_gallery:
            with GalleryRepository(home.gallery) as gallery, gallery.database.write_transaction():
                diff.check_unchanged(home, None)
                gallery.database.set_restore_id(journal.label)
        else:
            with (
                GalleryRepository(home.gallery) as gallery,
                GalleryRepository(staged.gallery) as incoming,
            ):
                gallery.database.replace_content(
                    incoming.database, lambda: diff.check_unchanged(home, gallery.read_state())
                )
    except BaseException:
        # Ctrl-C can arrive just after the commit. If this check fails, `recover_restore` decides.
        with suppress(LensfrError, OSError):
            if not _is_committed(home, journal):
                shutil.rmtree(home.restore_staging)
        raise


def finish_restore(home: Home, reload_service: Callable[[], None]) -> None:
    """Install the staged files, log the restore and merge the logs. Every step is idempotent."""
    staging = _get_staging_home(home)
    journal = _read_journal(home)
    _get_reserve_path(home).unlink(missing_ok=True)
    _install_files(home, journal)
    try:
        with GalleryRepository(home.gallery) as gallery:
            apply_erasures(home, gallery)
        _log_restore(home, journal)
    finally:
        reload_service()
    with (
        GalleryRepository(home.gallery) as gallery,
        AuditLog(home.log) as log,
        AuditLog(staging.log) as backup_log,
    ):
        update_stale_names(gallery, backup_log)
        # A damaged token database must not stop the merge.
        with suppress(DamagedError):
            redact_erased_actors(home, gallery, backup_log)
        merge_logs(log, backup_log)
        update_stale_names(gallery, log)  # a person may have been erased during the merge
        gallery.database.truncate_wal()
    _get_journal_path(home).unlink()
    shutil.rmtree(home.restore_staging)


def is_interrupted(home: Home) -> bool:
    return home.restore_staging.exists()


def recover_restore(home: Home, reload_service: Callable[[], None]) -> None:
    """Finish an interrupted restore, or discard it if it had not committed."""
    if not is_interrupted(home):
        return
    if _get_journal_path(home).exists() and _is_committed(home, _read_journal(home)):
        _logger.warning("Finishing a restore that was interrupted.")
        finish_restore(home, reload_service)
    else:
        shutil.rmtree(home.restore_staging)


def _stage_files(home: Home, staged: Home, journal: RestoreJournal) -> None:
    """Fill the staging directory. It gets no face samples, so an erasure need not search it."""
    staging = _get_staging_home(home)
    create_private_directory(staging.path)
    create_private_directory(staging.models)
    for name in (*journal.files, staged.log.name):
        contents.get_member_path(staged, name).replace(contents.get_member_path(staging, name))
    # Allocate the space that the remaining steps need, so that a full disk fails before the commit.
    log_bytes = staging.log.stat().st_size
    wal_bytes = min(_MAX_WAL_RESERVE_BYTES, 2 * (log_bytes + home.log.stat().st_size))
    reserve_bytes = (
        staged.gallery.stat().st_size
        + log_bytes * 3 // 2
        + wal_bytes
        + _RESERVE_BYTES_PER_EVENT * len(journal.events)
        + _RESERVE_MARGIN_BYTES
    )
    with write_atomically(_get_reserve_path(home)) as file:
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, reserve_bytes)
    with write_atomically(_get_journal_path(home)) as file:
        file.write(journal.model_dump_json().encode())
    for directory in (staging.models, staging.path, home.path):
        sync_directory(directory)


def _install_files(home: Home, journal: RestoreJournal) -> None:
    staging = _get_staging_home(home)
    if journal.replaces_broken_config and staging.config.exists() and home.config.exists():
        with write_atomically(get_quarantine_path(home.config)) as file:
            file.write(home.config.read_bytes())
    for name in journal.files:
        if (source := contents.get_member_path(staging, name)).exists():
            target = contents.get_member_path(home, name)
            create_private_directory(target.parent)
            shutil.move(source, target)  # a rename, unless the models are on another disk
    for name in journal.deleted:
        contents.get_member_path(home, name).unlink(missing_ok=True)
    if contents.is_log_damaged(home):
        _quarantine_database(home.log)
    for directory in (home.path, home.models):
        sync_directory(directory)


def _is_committed(home: Home, journal: RestoreJournal) -> bool:
    try:
        with GalleryRepository(home.gallery) as gallery:
            return gallery.database.get_restore_id() == journal.label
    except DamagedError:  # the restore was about to replace this file
        return False


def _log_restore(home: Home, journal: RestoreJournal) -> None:
    """Write the journal's events, unless an interrupted attempt has written them."""
    end = journal.time + timedelta(milliseconds=1)
    with AuditLog(home.log) as log, log.database.write_transaction():
        if not list(log.search_events(since=journal.time, before=end, kinds=(EventType.RESTORED,))):
            for event in journal.events:
                log.add_event(event, journal.by, journal.time)


def _quarantine_database(path: Path) -> None:
    for suffix in ("-wal", "-shm"):
        path.with_name(path.name + suffix).unlink(missing_ok=True)
    path.replace(get_quarantine_path(path))


def _read_journal(home: Home) -> RestoreJournal:
    return RestoreJournal.model_validate_json(_get_journal_path(home).read_bytes())


def _get_staging_home(home: Home) -> Home:
    return Home(home.restore_staging, home.restore_staging / "models")


def _get_journal_path(home: Home) -> Path:
    return home.restore_staging / "steps.json"


def _get_reserve_path(home: Home) -> Path:
    return home.restore_staging / "reserve"
