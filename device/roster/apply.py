"""Applies a row to an enrolled person. `apply_step` and `apply_row` need an open transaction."""

import time
from collections.abc import Iterable
from dataclasses import replace
from datetime import date
from typing import cast

from lensfr.device.gallery.access import (
    Access,
    AccessChanges,
    compute_end_timestamp,
    compute_start_timestamp,
    format_time_limit,
)
from lensfr.device.gallery.changes import Change, Effect, classify_field, compare_people
from lensfr.device.gallery.names import compute_file_name_key
from lensfr.device.gallery.person import Person
from lensfr.device.gallery.repository import GalleryRepository
from lensfr.device.gallery.schema import compute_staff_key
from lensfr.device.roster.entries import Entry
from lensfr.device.roster.matching import Step
from lensfr.device.roster.results import ImportedPerson
from lensfr.errors import GalleryError

_MAX_ZONE_DIFFERENCE_SECONDS = 26 * 3600  # from UTC−12 to UTC+14


def apply_step(
    gallery: GalleryRepository, step: Step, site_error: str | None = None
) -> ImportedPerson:
    """Apply the row of `step`, or only its narrowing changes if the rest cannot be applied now.

    The other changes are withheld if the row has an error, if its photos have yet to be checked, or
    if the site's server cannot be reached, which `site_error` then describes.
    """
    entry = step.entry
    person = gallery.find_by_uid(step.person.uid) if step.person else None
    result = ImportedPerson(entry.name, person, person, entry.error, step.is_listed)
    if step.identity_changes and not step.is_confirmed:
        result = _withhold_identity_changes(result, step)
    if step.person and not person and step.is_listed:
        result = replace(result, problem="They were erased while the import was running.")
    if person and not result.problem and not site_error and step.photo_paths is None:
        try:
            return apply_row(gallery, step, person, result)
        except GalleryError as error:
            result = replace(result, problem=str(error))
    if person and not person.is_damaged:  # a damaged record counts as disabled
        changes = _read_changes(entry, person)
        widened_fields = [change.field for change in _find_widenings(person, changes)]
        person = _write_access(gallery, person, _drop_fields(changes, widened_fields))
        result = replace(result, after=person)
    if site_error and not result.problem and not (person and _is_fully_applied(step, person)):
        result = replace(result, problem=site_error)
    return result


def apply_row(
    gallery: GalleryRepository, step: Step, person: Person, result: ImportedPerson
) -> ImportedPerson:
    """Apply all of a valid row to `person`, except changes that lack confirmation.

    Return `result` with the outcome. Raise `GalleryError` if the gallery refuses the row.
    """
    entry = step.entry
    changes = _read_changes(entry, person)
    widenings = _find_widenings(person, changes)
    incomplete_fields = [
        change.field for change in widenings if change.field in entry.partial_fields
    ]
    if "hours" in incomplete_fields:
        _check_partial_schedule(person, changes)
    protected = [
        change
        for change in widenings
        if change.needs_confirmation and change.field not in incomplete_fields
    ]
    withheld = [] if step.is_confirmed else protected
    changes = _drop_fields(changes, incomplete_fields + [change.field for change in withheld])
    updated = _write_identity(gallery, _write_access(gallery, person, changes), step)
    confirmed = [*step.identity_changes, *protected] if step.is_confirmed else []
    return replace(
        result,
        after=updated,
        problem=_explain_withheld(withheld) or _explain_remaining_expiry(entry, person, updated),
        unconfirmed=result.unconfirmed + [change.describe() for change in withheld],
        confirmed=result.confirmed + list(map(format_confirmation, confirmed)),
    )


def add_faceless_person(
    gallery: GalleryRepository, step: Step, result: ImportedPerson
) -> ImportedPerson:
    """Add the newcomer of `step` with all of their row, or else nothing, in its own transaction."""
    try:
        with gallery.begin_change():
            return apply_row(gallery, step, gallery.add_person(step.gallery_name), result)
    except GalleryError as error:
        return replace(result, problem=str(error))


def format_confirmation(change: Change) -> str:
    """Return why `change` needed confirmation, without any name or number, for the log."""
    return f"{change.field}: {change.confirmation_reason}"


def _withhold_identity_changes(result: ImportedPerson, step: Step) -> ImportedPerson:
    change = step.identity_changes[0]
    if step.person:
        message = (
            f"Staff number {step.entry.staff_number} belongs to {step.person.name}, so this row "
            f"{change.confirmation_reason}. If it is a newcomer's, take the number from "
            f"{step.person.name} with `lensfr people staff-number`. If they are one person, add "
            f'--confirm "{step.person.name}".'
        )
        message = step.entry.error or message
    else:
        reason = (change.confirmation_reason or "").replace("brings", "bring", 1)
        message = (
            f"This would {reason}. Delete their files, or add --bring-back if they are to be "
            f"enrolled again. {step.entry.error or ''}"
        )
    return replace(result, problem=message.strip(), unconfirmed=[change.describe()])


def _explain_withheld(changes: list[Change]) -> str | None:
    if not changes:
        return None
    descriptions = "; ".join(change.describe() for change in changes)
    return (
        f"Their access was restricted by hand, so this was not applied: {descriptions}. Correct "
        f'the row, or add --confirm "{changes[0].name}".'
    )


def _explain_remaining_expiry(entry: Entry, before: Person, after: Person) -> str | None:
    """Return a problem if a row readmits a leaver, but their stored expiry still denies them."""
    expires = after.access.expires
    if not after.access.enabled or (
        "expires" in entry.access and entry.access["expires"] == expires
    ):
        return None
    start = compute_start_timestamp(entry.access.get("starts"))
    is_readmitted = not before.access.enabled and after.state == "expired"
    if is_readmitted or start > compute_end_timestamp(expires):
        return (
            f"They are still refused, since their access ends on {format_time_limit(expires)} and "
            'an empty cell changes nothing. Write a new end, or "none".'
        )
    return None


def _read_changes(entry: Entry, person: Person) -> AccessChanges:
    """Return the access fields that `entry` sets for `person`.

    A start that has passed in every time zone is not stored. It would restrict nothing, but would
    refuse the person whenever a door's clock is not synchronised.
    """
    changes = entry.access.copy()
    if _has_passed_everywhere(changes.get("starts")):
        changes["starts"] = None
        if _has_passed_everywhere(person.access.starts):
            del changes["starts"]
    return changes


def _has_passed_everywhere(starts: date | None) -> bool:
    latest_timestamp = compute_start_timestamp(starts) + _MAX_ZONE_DIFFERENCE_SECONDS
    return starts is not None and latest_timestamp < time.time()


def _find_widenings(person: Person, changes: AccessChanges) -> list[Change]:
    proposed = replace(person, access=replace(person.access, **changes))
    return [
        change for change in compare_people(person, proposed) if change.effect is Effect.WIDENING
    ]


def _check_partial_schedule(person: Person, changes: AccessChanges) -> None:
    """Raise `GalleryError` if a row's days or times alone exclude part of the stored schedule."""
    if classify_field("hours", changes.get("hours"), person.access.hours) is Effect.WIDENING:
        raise GalleryError(
            "The row has only days or only times, which do not fit their hours. Give both."
        )


def _drop_fields(changes: AccessChanges, field_names: Iterable[str]) -> AccessChanges:
    dropped = set(field_names)
    remaining = {name: value for name, value in changes.items() if name not in dropped}
    return cast(AccessChanges, remaining)


def _write_access(gallery: GalleryRepository, person: Person, changes: AccessChanges) -> Person:
    """Write those of `changes` that have an effect, and return the updated person.

    A site's replica may be stale, so there a restriction is written even if it already holds.
    """
    redundant_fields = [
        name
        for name, value in changes.items()
        if value == getattr(person.access, name) and not (person.door and _restricts(name, value))
    ]
    changes = _drop_fields(changes, redundant_fields)
    return gallery.change_access(person.name, manual=False, **changes) if changes else person


def _restricts(field_name: str, value: object) -> bool:
    """Return whether setting this field to `value` takes something from a person who has it."""
    if field_name == "card":
        return value is None
    return classify_field(field_name, getattr(Access(), field_name), value) is Effect.NARROWING


def _write_identity(gallery: GalleryRepository, person: Person, step: Step) -> Person:
    if _has_new_staff_number(step, person):
        person = gallery.set_staff_number(person.name, step.entry.staff_number)
    if _has_new_name(step):
        person = gallery.rename_person(person.name, step.gallery_name)
    return person


def _has_new_staff_number(step: Step, person: Person) -> bool:
    if not step.entry.staff_number:
        return False
    return not person.staff_number or (
        compute_staff_key(step.entry.staff_number) != compute_staff_key(person.staff_number)
    )


def _has_new_name(step: Step) -> bool:
    return step.person is not None and compute_file_name_key(
        step.gallery_name
    ) != compute_file_name_key(step.person.name)


def _is_fully_applied(step: Step, person: Person) -> bool:
    return (
        step.photo_paths is None
        and replace(person.access, **_read_changes(step.entry, person)) == person.access
        and not _has_new_staff_number(step, person)
        and not _has_new_name(step)
    )
