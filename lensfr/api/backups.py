"""`Installation.backups`."""

import errno
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path

from lensfr.api.context import Context
from lensfr.api.controller import ControllerApi
from lensfr.device.audit.actor import get_administrator_name
from lensfr.device.audit.event import Event, EventType
from lensfr.device.backup.diff import compute_diff
from lensfr.device.backup.gallery_merge import build_person_events
from lensfr.device.backup.plan import RestorePlan
from lensfr.device.backup.restore import (
    acquire_restore_lock,
    commit_restore,
    finish_restore,
    is_interrupted,
    recover_restore,
)
from lensfr.device.backup.saving import save_backup
from lensfr.device.backup.unpacking import unpack_backup
from lensfr.device.daemon.ipc import request_reload
from lensfr.device.daemon.overrides_file import OverridesFile
from lensfr.device.storage.temporary import PARTIAL_BACKUP_PREFIX
from lensfr.errors import IncompleteBackupError, LensfrError, StorageError, describe_error

_UNCHANGED = "Nothing was changed."
_logger = logging.getLogger(__name__)


class BackupsApi:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._home = context.home

    def save(
        self,
        target: str | os.PathLike[str],
        *,
        secrets: bool = True,
        encrypt_to: str | Iterable[str] = (),
    ) -> Path:
        """Save the whole installation as a zip file, and return its path.

        If `target` is a directory, the file is named after the date. Without `secrets`, it leaves
        out `config.toml`, the certificates and their keys. If a component other than the gallery
        is damaged, this saves the others and then raises `IncompleteBackupError`.

        `encrypt_to` is one or more public keys of age, any of whose secret keys can then restore.
        """
        public_keys = [encrypt_to] if isinstance(encrypt_to, str) else list(encrypt_to)
        path = Path(target)
        if path.is_dir():
            suffix = ".zip.age" if public_keys else ".zip"
            path /= f"lensfr-{datetime.now().astimezone():%Y-%m-%d-%H%M%S}{suffix}"
        if path.suffix.lower() == ".age" and not public_keys:
            raise LensfrError(f"{path} would not be encrypted. Give a key with --encrypt-to.")
        _check_target(path)
        self.finish_interrupted()
        overrides = OverridesFile(self._home).stored
        try:
            faults = save_backup(
                self._home,
                path,
                secrets=secrets,
                lockdown=overrides.lockdown,
                lockdown_until=overrides.lockdown_until,
                public_keys=public_keys,
            )
        except OSError as error:
            raise LensfrError(f"{path} was not saved. {_describe_cause(error)}") from error
        reason = _sanitise_name(path.name) + (", incomplete" if faults else "")
        try:
            self._context.record_events(Event(EventType.BACKED_UP, reason=reason))
        except (StorageError, OSError) as error:  # a full or failing disk must not fail a backup
            _logger.warning("%s", error)
        if faults:
            raise IncompleteBackupError(path, faults)
        return path

    def restore(
        self,
        source: str | os.PathLike[str],
        *,
        confirm: Callable[[RestorePlan], bool],
        calibration: bool = False,
        hardware: bool = False,
        bring_back: bool = True,
        identity: str | os.PathLike[str] | None = None,
    ) -> RestorePlan | None:
        """Apply exactly the plan that `confirm` accepts and return it, or return None.

        The device keeps its calibration and its hardware settings, unless `calibration` or
        `hardware` is set. Pass `bring_back=False` if `confirm` does not examine the plan: a
        restore that would bring back an erased person or sample then raises `LensfrError`.
        `identity` is the file with the secret key of an encrypted backup.
        """
        path = Path(source)
        home = self._home
        self.finish_interrupted()
        with ExitStack() as stack:
            with _prefix_errors(_UNCHANGED):
                identity_path = None if identity is None else Path(identity)
                backup = stack.enter_context(unpack_backup(home, path, identity_path))
                diff = compute_diff(
                    home,
                    backup,
                    calibration=calibration,
                    hardware=hardware,
                    is_locked_down=OverridesFile(home).stored.lockdown,
                )
            plan = diff.plan
            if not confirm(plan):
                return None
            if plan.brings_back and not bring_back:
                raise LensfrError(
                    f"{_UNCHANGED} This would bring back someone who was erased, or an erased "
                    f"face sample: {'; '.join(plan.brings_back)}. To do that, add --bring-back."
                )
            self._context.close()
            outcome = _UNCHANGED
            # Start the lockdown before the restore, so that the restored people are never admitted.
            if plan.starts_lockdown:
                self._start_lockdown(backup.manifest.lockdown_until)
                outcome = "Nothing was changed, apart from the lockdown."
            with _prefix_errors(outcome):
                stack.enter_context(acquire_restore_lock(home))
                recover_restore(home, self._reload_service)
                events = _build_events(plan, _sanitise_name(path.name))
                actor = self._context.by or get_administrator_name()
                commit_restore(home, backup.home, diff, events, actor)
            try:
                finish_restore(home, self._reload_service)
            except (LensfrError, OSError) as error:
                raise LensfrError(
                    f"The people are restored, but the last steps failed. {_describe_cause(error)} "
                    "They will be finished once that is corrected."
                ) from error
        return plan

    def finish_interrupted(self) -> None:
        """Complete a restore that a crash interrupted, if there is one."""
        if is_interrupted(self._home):
            try:
                with acquire_restore_lock(self._home):
                    recover_restore(self._home, self._reload_service)
            except (LensfrError, OSError) as error:
                _logger.warning("A restore is not finished yet. %s", _describe_cause(error))

    def _start_lockdown(self, until: datetime | None) -> None:
        """Start a lockdown that lasts until `until`, or without an end if that is refused."""
        controller = ControllerApi(self._context.home, self._context.by)
        try:
            controller.lock_down(until)
        except (LensfrError, OSError) as error:
            if until:  # a new device's clock may be unset
                self._start_lockdown(None)
            elif OverridesFile(self._home).stored.lockdown:
                _logger.warning("%s", _describe_cause(error))
            else:
                raise LensfrError(
                    f"{_UNCHANGED} The backup's lockdown could not start. {_describe_cause(error)}"
                ) from error

    def _reload_service(self) -> None:
        try:
            request_reload(self._home)
        except (LensfrError, OSError) as error:
            _logger.warning(
                "The service has not loaded the restored settings. Restart it. %s", error
            )


def _check_target(path: Path) -> None:
    if path.exists():
        raise LensfrError(f"{path} already exists. Choose another name.")
    if not path.parent.is_dir():
        raise LensfrError(f"{path} is in a directory that does not exist. Choose another name.")
    if path.name.startswith(PARTIAL_BACKUP_PREFIX):
        raise LensfrError(
            f"Names that begin with {PARTIAL_BACKUP_PREFIX} are for temporary files, which are "
            "deleted. Choose another name."
        )


def _build_events(plan: RestorePlan, file_name: str) -> list[Event]:
    reason = f"from {file_name}"
    details = [f"{setting.key} = {setting.then}" for setting in plan.settings]
    details += [*plan.calendar, *plan.keys, *plan.models]
    if plan.takes_calibration:
        details.append("the calibration")
    summary = Event(EventType.RESTORED, reason="; ".join([reason, *details]))
    return [summary, *build_person_events(plan, reason)]


@contextmanager
def _prefix_errors(prefix: str) -> Iterator[None]:
    try:
        yield
    except (LensfrError, OSError) as error:
        raise LensfrError(f"{prefix} {_describe_cause(error)}") from error


def _describe_cause(error: Exception) -> str:
    if not isinstance(error, OSError):
        return str(error)
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"The disk is full: free some space. {describe_error(error)}"
    return f"{error.filename}: {describe_error(error)}" if error.filename else describe_error(error)


def _sanitise_name(name: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in name)
