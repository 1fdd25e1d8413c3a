"""The plan of a restore, which is shown before anything changes."""

from dataclasses import dataclass

from lensfr.device.gallery.changes import Change
from lensfr.device.gallery.person import Person


@dataclass(frozen=True)
class PersonChange:
    name: str
    now: Person | None  # the person before the restore; None if it would add them
    then: Person | None  # the person after the restore; None if it would erase them
    gains_access: bool
    changes: list[Change]  # changes to the person's record, samples and groups


@dataclass(frozen=True)
class SettingChange:
    key: str  # such as "matching.stranger_odds"
    now: str  # the value in TOML syntax, or "not set", or "a secret"
    then: str
    weakens: bool


@dataclass(frozen=True)
class RestorePlan:
    made: str  # the time of the backup, in ISO 8601
    changes: list[Change]  # the gallery's whole change set
    people: list[PersonChange]
    brings_back: list[str]  # the names of those whose erased record or sample would return
    calendar: list[str]  # one line for each change to a group or a holiday
    settings: list[SettingChange]
    kept_settings: list[SettingChange]  # this device's settings that stay although they differ
    keys: list[str]  # the names of the key and certificate files that would be restored
    models: list[str]  # one line for each model choice and file that would change
    takes_calibration: bool
    keeps_calibration: bool  # this device's calibration stays although the backup's differs
    starts_lockdown: bool  # the backup was made during a lockdown that has not ended here
    notes: list[str]  # warnings about damaged or missing components, and the log
