"""Plans an import from the roster, the photos and the gallery, before anything is changed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cache
from pathlib import Path

from lensfr.device.gallery.access import Access
from lensfr.device.gallery.changes import compare_people
from lensfr.device.gallery.name_history import resolve_name
from lensfr.device.gallery.names import clean_name, compute_file_name_key
from lensfr.device.gallery.person import Person
from lensfr.device.gallery.repository import GalleryRepository
from lensfr.device.roster.columns import ColumnOptions
from lensfr.device.roster.entries import Entry
from lensfr.device.roster.erasures import find_photo_erasure, find_row_erasure
from lensfr.device.roster.matching import LabelIndex, PersonIndex, Step, match_entries
from lensfr.device.roster.photos import PhotoSet, find_photo_sets, find_roster, find_unused_files
from lensfr.device.roster.reader import Roster, read_roster
from lensfr.errors import GalleryError, LensfrError

_MAX_HINT_COUNT = 20  # each hint compares a name with every enrolled name


@dataclass(frozen=True)
class ImportRequest:
    """The arguments of `people.import_from`."""

    directory: Path | None
    roster_path: Path | None
    column_options: ColumnOptions
    disable_missing: bool
    bring_back: bool
    without_photos: bool
    confirmed_names: tuple[str, ...]
    dry_run: bool


@dataclass(frozen=True)
class Plan:
    steps: list[Step]  # one for each row, and for each person with photos and no row
    missing_steps: list[Step]  # one for each enrolled person who has no row
    roster_path: Path | None
    notes: list[str] = field(default_factory=list)
    error: str | None = None  # stops the import, once the narrowing changes are applied


def make_plan(
    request: ImportRequest, gallery: GalleryRepository, erasure_dates: Mapping[str, date]
) -> Plan:
    """Return the plan for `request`. Raise `LensfrError` if its files are not understood.

    `erasure_dates` comes from `index_erasure_dates`.
    """
    directory = request.directory
    roster_path = _choose_roster_path(request)
    roster = read_roster(roster_path, request.column_options) if roster_path else Roster()
    index = PersonIndex(gallery.list_people())
    steps = match_entries(roster.entries, index)
    labels = LabelIndex(steps, index)
    photo_sets = find_photo_sets(directory, labels.is_known_label) if directory else []
    if not photo_sets and not steps:
        raise LensfrError(
            f"{roster_path} has nobody below its headings. Is it the right file?"
            if roster_path
            else f"{directory} holds no photos. Name a directory or a photo after each person."
        )
    photo_keys = {compute_file_name_key(photo_set.label) for photo_set in photo_sets}
    for name, message in roster.unread_names.items():
        if index.find_by_name(name) or compute_file_name_key(name) in photo_keys:
            raise LensfrError(message)

    unlisted_steps = _assign_photos(photo_sets, labels, request, has_roster=bool(roster_path))
    doubt = _find_reason_to_doubt_roster(steps)
    _check_rows_without_owner(steps, index, request.without_photos)
    _check_storage_objections(steps)
    _check_former_names(steps, gallery)
    if error := _resolve_groups_and_doors(steps, gallery):
        for step in steps:
            step.add_error(error)
        return Plan(steps, [], roster_path, error=f"{roster_path} {error}")
    _check_widening_renames(steps)
    notes = roster.notes + _mark_confirmed(steps + unlisted_steps, request.confirmed_names)
    _check_erasures(steps + unlisted_steps, erasure_dates, request.bring_back)
    missing_steps = []
    if roster_path:
        missing_steps = _plan_missing(steps, index, request.disable_missing, doubt)
    if directory and (paths := set(find_unused_files(directory)) - {roster_path}):
        notes.append(f"Not used from {directory}: {', '.join(sorted(p.name for p in paths))}.")
    return Plan(steps + unlisted_steps, missing_steps, roster_path, notes)


def _choose_roster_path(request: ImportRequest) -> Path | None:
    directory = request.directory
    if directory and not directory.is_dir():
        raise LensfrError(f"{directory} is not a directory. Give the one that holds the photos.")
    path = request.roster_path or (find_roster(directory) if directory else None)
    has_roster_options = request.disable_missing or request.column_options != ColumnOptions()
    if not path and (not directory or has_roster_options):
        raise LensfrError("There is no roster. Name one with --csv, or put it beside the photos.")
    return path


def _assign_photos(
    photo_sets: list[PhotoSet], labels: LabelIndex, request: ImportRequest, has_roster: bool
) -> list[Step]:
    """Add each photo set to its row's step, and return new steps for those that have no row."""
    unlisted_steps = []
    for photo_set in photo_sets:
        person = labels.find_person(photo_set.label)
        if step := labels.find_step(photo_set.label):
            step.photo_paths = [*(step.photo_paths or ()), *photo_set.paths]
        elif not (person and request.disable_missing):
            unlisted_steps.append(_plan_unlisted(photo_set, person, has_roster))
    return unlisted_steps


def _plan_unlisted(photo_set: PhotoSet, person: Person | None, has_roster: bool) -> Step:
    entry = Entry(photo_set.label)
    try:
        entry.name = clean_name(photo_set.label)
    except GalleryError as error:
        entry.error = str(error)
    step = Step(entry, person, person.name if person else entry.name, photo_set.paths, False)
    if photo_set.is_stray:
        step.add_error(
            f"{photo_set.paths[0].name} lies among people's directories, and names nobody who is "
            "listed or enrolled. Put it in a directory, or move it away."
        )
    if has_roster and not person:
        step.add_error(
            "They have photos but no row in the roster, so they were not enrolled. Give them a "
            "row, or name the photos after their row's name or staff number."
        )
    return step


def _check_rows_without_owner(steps: list[Step], index: PersonIndex, without_photos: bool) -> None:
    """Mark each row that has neither an enrolled person nor photos as faceless, or as an error."""
    matched_ids = {step.person.id for step in steps if step.person}
    orphan_steps = [step for step in steps if not step.person and step.photo_paths is None]
    for position, step in enumerate(orphan_steps):
        name = step.entry.name
        person = index.find_by_spelling(name)
        if person and person.staff_number and step.entry.staff_number:
            step.add_error(
                f"{person.name} has the staff number {person.staff_number}, and not "
                f"{step.entry.staff_number}, so this row was not applied to them. Correct the "
                f"number, or add a photo named {step.entry.staff_number} to enrol a namesake."
            )
        elif person and person.id not in matched_ids:
            step.person = person
            step.add_error(
                f"They are not enrolled under this spelling. Did you mean {person.name}? Only what "
                "the row takes away was applied. Correct the spelling."
            )
        elif _may_add_without_face(step.entry, without_photos):
            step.is_faceless = True
        else:
            similar_name = index.find_similar_name(name) if position < _MAX_HINT_COUNT else None
            hint = f" Did you mean {similar_name}?" if similar_name else ""
            if _may_add_without_face(step.entry, without_photos=True):
                hint += " To let them in by their card alone, add --without-photos."
            step.add_error(
                "They are in the roster, but are not enrolled and have no photos. Check the "
                f"spelling, or add a photo.{hint}"
            )


def _may_add_without_face(entry: Entry, without_photos: bool) -> bool:
    if not entry.access.get("card") or entry.enabled_by_status is False:
        return False
    return entry.has_refused_consent or (without_photos and not entry.storage_objection)


def _check_storage_objections(steps: list[Step]) -> None:
    """Keep out of the gallery the photos of people who have left or have not consented."""
    for step in steps:
        objection = step.entry.storage_objection
        if step.is_faceless or (step.person and not step.person.views):
            step.entry.ignore_refused_consent()
        if objection and step.person:
            step.photo_paths = None
            if step.entry.has_refused_consent and step.person.views:
                step.add_error(
                    f"Their face is stored, but {objection}. Erase it with `lensfr people remove`."
                )
        elif objection and not step.is_faceless:
            step.add_error(f"Their face was not stored, since {objection}. Delete their photos.")


def _resolve_groups_and_doors(steps: list[Step], gallery: GalleryRepository) -> str | None:
    """Spell each row's groups and doors as the gallery does, and return an error if any is unknown.

    With an error, no row keeps its groups or doors.
    """
    errors: dict[str, None] = {}  # an ordered set

    def check_names(names: tuple[str, ...], resolve: Callable[..., object]) -> None:
        try:
            resolve(names)
        except GalleryError as error:
            errors[str(error)] = None

    resolve_groups = cache(gallery.groups.resolve_group_names)
    resolve_doors = cache(gallery.groups.resolve_door_names)
    accesses = [step.entry.access for step in steps]
    for name in sorted({name for access in accesses for name in access.get("groups", ())}):
        check_names((name,), resolve_groups)
    if any("doors" in access for access in accesses):
        # Raises unless the gallery is in a site, which even the value "all" requires.
        check_names((), resolve_doors)
    for name in sorted({name for access in accesses for name in access.get("doors") or ()}):
        check_names((name,), resolve_doors)
    for access in accesses:
        if errors:
            access.pop("groups", None)
            access.pop("doors", None)
        if "groups" in access:
            access["groups"] = resolve_groups(access["groups"])
        if "doors" in access:
            access["doors"] = resolve_doors(access["doors"])
    if not errors:
        return None
    summary = "cannot be imported, apart from what its other columns take away:"
    return "\n  ".join([summary, *list(errors)[:_MAX_HINT_COUNT]])


def _check_widening_renames(steps: list[Step]) -> None:
    """Require confirmation of each rename whose row also widens the person's access."""
    for step in steps:
        person = step.person
        if person and not step.identity_changes and step.gallery_name != person.name:
            # A new card gives the stored face no more access.
            access = replace(replace(person.access, **step.entry.access), card=person.access.card)
            changes = compare_people(person, replace(person, name=step.gallery_name, access=access))
            step.identity_changes = [
                change for change in changes if change.field == "name" and change.needs_confirmation
            ]


def _mark_confirmed(steps: list[Step], confirmed_names: tuple[str, ...]) -> list[str]:
    """Set `is_confirmed` on the steps that `confirmed_names` name. Return notes on other names."""
    notes = []
    for name in confirmed_names:
        key = compute_file_name_key(name)
        named_steps = [
            step for step in steps if step.person and compute_file_name_key(step.person.name) == key
        ]
        named_steps = named_steps or [
            step for step in steps if compute_file_name_key(step.entry.name) == key
        ]
        if len(named_steps) == 1:
            named_steps[0].is_confirmed = True
        else:
            notes.append(f"Nothing was confirmed for {name!r}, which is not the name of one row.")
    return notes


def _check_former_names(steps: list[Step], gallery: GalleryRepository) -> None:
    """Refuse to add a person without a face under a name that someone else had before a rename.

    No face shows that the row is stale, and it would bring back its card and its access rules.
    """
    for step in steps:
        if step.is_faceless and not step.person:
            current_name = resolve_name(gallery, step.entry.name)
            if current_name not in (None, step.entry.name):
                step.add_error(
                    f"That is a former name of {current_name}. Correct the row, or add a new "
                    "person of that name with `lensfr people add`."
                )


def _check_erasures(steps: list[Step], erasure_dates: Mapping[str, date], bring_back: bool) -> None:
    """Add a change that needs confirmation to each step that would enrol an erased person."""
    for step in steps:
        if not erasure_dates or step.person or (step.photo_paths is None and not step.is_faceless):
            continue
        if step.is_listed:
            erased_on = find_row_erasure(erasure_dates, step.entry.name, step.entry.staff_number)
        else:
            erased_on = find_photo_erasure(erasure_dates, step.entry.name)
        if erased_on:
            newcomer = Person(0, step.gallery_name, "", 0, Access())
            step.identity_changes = compare_people(None, newcomer, erased_on=erased_on)
            step.is_confirmed = step.is_confirmed or bring_back


def _find_reason_to_doubt_roster(steps: list[Step]) -> str | None:
    """Return why having no row may not mean that a person has left, or None if it does."""
    if any(not step.person and not step.entry.is_name_readable for step in steps):
        return "a name in the roster is unreadable, and may be theirs. Correct that row"
    if not any(step.person or step.photo_paths for step in steps):
        return "the roster names nobody who is enrolled. Check its names"
    return None


def _plan_missing(
    steps: list[Step], index: PersonIndex, disable_missing: bool, doubt: str | None
) -> list[Step]:
    """Return a step for each enrolled person who has no row."""
    listed_people = [
        # A row under an unrelated name does not list the holder of its staff number.
        index.find_by_name(step.entry.name)
        if step.identity_changes and not step.is_confirmed
        else step.person
        for step in steps
    ]
    listed_ids = {person.id for person in listed_people if person}
    missing_steps = []
    for person in index.people:
        if person.id in listed_ids:
            continue
        entry = Entry(person.name)
        if disable_missing and not doubt:
            entry.access["enabled"] = False
        elif disable_missing and person.access.enabled:
            entry.error = f"They were not disabled, since {doubt}."
        missing_steps.append(Step(entry, person, person.name, is_listed=False))
    return missing_steps
