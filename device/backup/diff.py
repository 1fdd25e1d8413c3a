"""Computes what a restore would do to a home, and detects changes to the home after that."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import get_args

from lensfr.device.audit.event import EventType
from lensfr.device.audit.log import AuditLog
from lensfr.device.backup import contents
from lensfr.device.backup.config_merge import merge_config
from lensfr.device.backup.gallery_merge import keep_site_gallery, prepare_gallery
from lensfr.device.backup.plan import RestorePlan
from lensfr.device.backup.unpacking import Backup
from lensfr.device.gallery.changes import GalleryState, compute_change_set
from lensfr.device.gallery.repository import GalleryRepository
from lensfr.device.imaging.calibration import Calibration
from lensfr.device.inference.manifest import Role
from lensfr.device.inference.registry import ModelRegistry
from lensfr.device.site.membership import get_membership_path, is_member
from lensfr.device.storage.config import Config
from lensfr.device.storage.config_file import read_config
from lensfr.device.storage.database import get_quarantine_path
from lensfr.device.storage.home import Home
from lensfr.errors import CalibrationError, ConfigError, DamagedError, LensfrError, ModelError

_MAX_LISTED_NAMES = 10


@dataclass(frozen=True)
class RestoreDiff:
    plan: RestorePlan
    copied_members: list[str]  # names in the archive
    deleted_members: list[str]
    replaces_broken_config: bool
    # True if the gallery is a site's replica, which a restore does not replace.
    keeps_gallery: bool
    # The gallery as it was when the plan was made, or None if it was damaged.
    gallery_state: GalleryState | None
    file_hashes: dict[Path, str | None]

    def check_unchanged(self, home: Home, gallery_state: GalleryState | None) -> None:
        """Raise `LensfrError` unless `home` and `gallery_state` are as the plan found them."""
        changed_names = []
        if gallery_state != self.gallery_state and not self.keeps_gallery:
            changes = compute_change_set(
                self.gallery_state or GalleryState(), gallery_state or GalleryState()
            )
            changed_names = sorted({change.name for change in changes}) or ["the gallery"]
        file_hashes = _hash_restorable_files(home)
        for path in file_hashes | self.file_hashes:
            if file_hashes.get(path) != self.file_hashes.get(path):
                changed_names.append(path.name)
        if changed_names:
            listed_names = ", ".join(changed_names[:_MAX_LISTED_NAMES])
            raise LensfrError(
                f"Something has changed since the plan was shown: {listed_names}. "
                "Restore again, to see the new plan."
            )


def compute_diff(
    home: Home, backup: Backup, *, calibration: bool, hardware: bool, is_locked_down: bool
) -> RestoreDiff:
    """Prepare the files in `backup` for `home`, and return what installing them would change.

    `calibration` and `hardware` replace the device's own calibration and hardware settings.
    """
    staged = backup.home
    file_hashes = _hash_restorable_files(home)
    gallery_state = read_gallery_state(home)
    is_log_damaged = contents.is_log_damaged(home)
    config = merge_config(home.config, staged.config, hardware)
    is_damaged = {
        home.gallery: gallery_state is None,
        home.log: is_log_damaged,
        home.config: config.replaces_broken,
    }
    notes = [*backup.notes, *(_describe_quarantine(home, p) for p in is_damaged if is_damaged[p])]

    def list_differing_members(paths: list[Path]) -> list[str]:
        names = [contents.get_member_name(staged, path) for path in paths if path.exists()]
        return [
            name
            for name in names
            if contents.hash_file(contents.get_member_path(staged, name))
            != file_hashes.get(contents.get_member_path(home, name))
        ]

    certificates = list_differing_members(contents.list_certificates(staged))
    copied_members = list(certificates)
    deleted_members = []
    if config.config:
        copied_members.append(home.config.name)
        restored_paths = [home.path / name for name in certificates]
        notes += _describe_missing_certificates(config.config, restored_paths)

    calibration_differs = bool(list_differing_members([staged.calibration]))
    takes_calibration = calibration_differs and (calibration or not _is_calibrated(home))
    if takes_calibration:
        copied_members += list_differing_members([staged.calibration, staged.calibration_report])
        if not staged.calibration_report.exists():
            deleted_members.append(home.calibration_report.name)

    models = []
    if backup.manifest.has_models:
        choices_path = ModelRegistry(staged.models).selection_path
        choices_member = contents.get_member_name(staged, choices_path)
        model_members = list_differing_members(contents.list_model_files(staged))
        copied_members += model_members
        if not choices_path.exists():
            deleted_members.append(choices_member)
        models = _describe_model_choices(home, staged)
        models += [name for name in model_members if name != choices_member]

    keeps_gallery = is_member(home)
    if keeps_gallery:
        gallery = keep_site_gallery(staged, gallery_state)
    else:
        gallery = prepare_gallery(home, staged, gallery_state)
    notes += gallery.notes
    notes += _describe_retention(home, staged, config.config)

    lacks_lockdown = (
        not is_locked_down
        and _was_locked_down(backup)
        and (is_log_damaged or not _has_lockdown_ended(home, backup))
    )
    if lacks_lockdown and backup.manifest.lockdown is None:
        notes.append(
            "The backup's log shows a lockdown, but backups from before release 0.3.0 do not "
            "hold one. If it should continue, run `lensfr lockdown` before you restore."
        )
    plan = RestorePlan(
        made=backup.manifest.made,
        changes=gallery.changes,
        people=gallery.people,
        brings_back=gallery.resurrected_names,
        calendar=gallery.describe_calendar(),
        settings=config.changes,
        kept_settings=config.kept_settings,
        keys=certificates,
        models=models,
        takes_calibration=takes_calibration,
        keeps_calibration=calibration_differs and not takes_calibration,
        starts_lockdown=lacks_lockdown and bool(backup.manifest.lockdown),
        notes=notes,
    )
    return RestoreDiff(
        plan=plan,
        copied_members=copied_members,
        deleted_members=deleted_members,
        replaces_broken_config=config.replaces_broken,
        keeps_gallery=keeps_gallery,
        gallery_state=gallery_state,
        file_hashes=file_hashes,
    )


def read_gallery_state(home: Home) -> GalleryState | None:
    """Return the state of the gallery in `home`, or None if its file is corrupt."""
    try:
        with GalleryRepository(home.gallery) as people:
            people.database.check_integrity()
            return people.read_state()
    except DamagedError:
        return None


def _hash_restorable_files(home: Home) -> dict[Path, str | None]:
    paths = [home.config, home.calibration, home.calibration_report, get_membership_path(home)]
    paths += [*contents.list_certificates(home), *contents.list_model_files(home)]
    return {path: contents.hash_file(path) for path in paths}


def _is_calibrated(home: Home) -> bool:
    try:
        Calibration.read_file(home.calibration)
    except CalibrationError:
        return False
    return True


def _was_locked_down(backup: Backup) -> bool:
    """Return whether `backup` was made during a lockdown that has not reached its end time."""
    manifest = backup.manifest
    if manifest.lockdown is not None:
        has_expired = manifest.lockdown_until and manifest.lockdown_until <= datetime.now(UTC)
        return manifest.lockdown and not has_expired
    with AuditLog(backup.home.log) as log:
        entries = log.search_events(
            kinds=(EventType.LOCKDOWN_STARTED, EventType.LOCKDOWN_ENDED), last=1
        )
        return [entry.event for entry in entries] == [EventType.LOCKDOWN_STARTED]


def _has_lockdown_ended(home: Home, backup: Backup) -> bool:
    """Return whether the log in `home` shows the end of a lockdown since `backup` was made."""
    made = datetime.fromisoformat(backup.manifest.made) if backup.manifest.made else None
    with AuditLog(home.log) as log:
        return bool(list(log.search_events(since=made, kinds=(EventType.LOCKDOWN_ENDED,), last=1)))


def _describe_quarantine(home: Home, path: Path) -> str:
    text = f"{path} cannot be read, and would be kept as {get_quarantine_path(path)}."
    if path == home.config:
        return text
    return f"{text} That file holds names, so the next erasure of a person deletes it."


def _describe_retention(home: Home, staged: Home, new_config: Config | None) -> list[str]:
    """Return a note if the service would prune some of the backup's events after the restore."""
    try:
        limits = (new_config or read_config(home.config)).log
    except ConfigError:
        return []
    with AuditLog(staged.log) as log:
        event_count = log.count_prunable(limits.days, limits.events)
    if not event_count:
        return []
    return [
        f"The service would then delete {event_count:,} of the backup's events, which are older "
        f"than log.days = {limits.days} or beyond log.events = {limits.events}. To keep them, "
        "stop the service, restore, and raise those settings before you start it."
    ]


def _describe_model_choices(home: Home, staged: Home) -> list[str]:
    """Return one line for each role whose model would change."""
    lines = []
    for role in get_args(Role):
        current_name, is_current_installed = _read_model_choice(home, role)
        new_name, is_new_installed = _read_model_choice(staged, role)
        if current_name == new_name:
            continue
        line = f"{role}: {current_name} -> {new_name}"
        # The built-in recogniser is the least accurate. Two installed ones cannot be ranked.
        if role == "recogniser" and is_current_installed:
            line += "  (may weaken the door)" if is_new_installed else "  (weakens the door)"
        lines.append(line)
    return lines


def _read_model_choice(home: Home, role: Role) -> tuple[str, bool]:
    """Return the name of the model in use for `role`, and whether the owner installed it."""
    store = ModelRegistry(home.models)
    try:
        manifest = store.get_active_manifest(role)
    except ModelError:
        return "unreadable", False
    if manifest is None:
        return "none", False
    return manifest.name, store.get_weights_path(manifest).parent == home.models


def _describe_missing_certificates(config: Config, restored_paths: list[Path]) -> list[str]:
    file_names = []
    if config.console:
        file_names += [config.console.certificate, config.console.key]
    if config.mqtt and config.mqtt.tls:
        file_names.append(config.mqtt.ca_file)
    resolved_paths = {path.resolve() for path in restored_paths}
    return [
        f"The settings name {name!r}, which is not here. The service will not start without it."
        for name in file_names
        if name and not Path(name).exists() and Path(name).resolve() not in resolved_paths
    ]
