"""Adapts a backup's gallery to the home that receives it, and describes the resulting changes."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace

from lensfr.device.audit import person_events as person_events
from lensfr.device.audit.erasure import read_legacy_tombstones
from lensfr.device.audit.event import Event, EventType
from lensfr.device.audit.identities import has_token
from lensfr.device.audit.log import AuditLog
from lensfr.device.audit.redaction import propagate_renames, replace_names
from lensfr.device.backup.plan import PersonChange, RestorePlan
from lensfr.device.gallery.changes import Change, Effect, GalleryState, compute_change_set
from lensfr.device.gallery.name_history import RESTORE_TOMBSTONE_PREFIX
from lensfr.device.gallery.names import compute_name_key
from lensfr.device.gallery.person import Group, Person
from lensfr.device.gallery.replica import Replica
from lensfr.device.gallery.repository import GalleryRepository
from lensfr.device.gallery.restoration import carry_over_history
from lensfr.device.storage.home import Home
from lensfr.errors import DamagedError


@dataclass(frozen=True)
class GalleryDiff:
    changes: list[Change] = field(default_factory=list)
    people: list[PersonChange] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def resurrected_names(self) -> list[str]:
        """The names of those whose erased record or erased sample would return."""
        return [change.name for change in self.changes if _is_resurrection(change)]

    def describe_calendar(self) -> list[str]:
        """Return one line for each change to a group or a holiday."""
        return [
            f"{change.describe()} ({change.after.describe()})"
            if isinstance(change.after, Group)
            else change.describe()
            for change in self.changes
            if change.subject != "person"
        ]


def prepare_gallery(home: Home, staged: Home, current: GalleryState | None) -> GalleryDiff:
    """Turn the backup's gallery in `staged` into the one to install, and return the differences.

    `current` is the state of the gallery in `home`, or None if that is damaged.
    """
    notes = []
    with GalleryRepository(staged.gallery) as incoming, AuditLog(staged.log) as backup_log:
        if door_name := incoming.get_door_name():
            Replica(incoming).detach_backup()
            notes.append(
                f"The backup is from the door {door_name} of a site, which may have removed some "
                "of its people since. They are all restored as disabled. Run `lensfr site join` "
                "to get their access back."
            )
        propagate_renames(incoming, backup_log)
        earlier_erasure_uids = incoming.read_tombstones().keys()
        if current is None:
            notes.append("Without this gallery, the plan cannot show who was revoked or erased.")
        else:
            with GalleryRepository(home.gallery) as gallery:
                if names := carry_over_history(gallery, incoming):
                    notes.append(f"A site erased these people, who stay erased: {_join(names)}.")
        after = incoming.read_state()
    before = current or GalleryState()
    # An erasure that precedes the backup was of a namesake. A deletion by an earlier restore was
    # nobody's decision about that person, so a newer backup may reverse it.
    tombstones = {
        uid: tombstone
        for uid, tombstone in (read_legacy_tombstones(home) | dict(before.tombstones)).items()
        if uid not in earlier_erasure_uids and not uid.startswith(RESTORE_TOMBSTONE_PREFIX)
    }
    changes = compute_change_set(replace(before, tombstones=tombstones), after)
    people_changes = _group_by_person(changes, before, after)
    if names := _list_displaced_namesakes(people_changes):
        notes.append(
            f"The backup has another enrolment under each of these names, so the events of the "
            f"present one would lose the name: {_join(names)}."
        )
    with suppress(DamagedError):  # a damaged token database authenticates nobody
        deleted_names = [change.name for change in people_changes if not change.then]
        if names := [name for name in deleted_names if has_token(home, name)]:
            notes.append(
                "These people would keep their console token, until `lensfr people remove` "
                f"withdraws it: {_join(names)}."
            )
    return GalleryDiff(changes, people_changes, notes)


def keep_site_gallery(staged: Home, current: GalleryState | None) -> GalleryDiff:
    """Give the backup's events their people's current names, for a door that is in a site.

    A name that `current` says nothing about stays, since a damaged replica may lack its owner.
    """
    current_people = current.people if current else {}
    current_keys = {compute_name_key(person.name) for person in current_people.values()}
    new_names: dict[str, str | None] = {}
    with GalleryRepository(staged.gallery) as incoming, AuditLog(staged.log) as backup_log:
        propagate_renames(incoming, backup_log)
        for person in incoming.list_people():
            if person.uid in current_people:
                new_names[person.name] = current_people[person.uid].name
            elif compute_name_key(person.name) in current_keys:
                # The name now belongs to another person.
                new_names[person.name] = None
        replace_names(backup_log, {old: new for old, new in new_names.items() if old != new})
    return GalleryDiff(
        notes=["The people, groups and holidays are the site's, and stay as they are."]
    )


def build_person_events(plan: RestorePlan, reason: str) -> list[Event]:
    """Return the events that record what `plan` does to each person. `reason` names the backup."""
    displaced_names = _list_displaced_namesakes(plan.people)
    events = []
    for person_change in plan.people:
        name, before, after = person_change.name, person_change.now, person_change.then
        if after is None:
            logged_name = None if name in displaced_names else name
            events.append(Event(EventType.REMOVED, logged_name, reason))
            continue
        if person_change.gains_access:
            events.append(Event(EventType.ACCESS_RESTORED, name, reason))
        if before:
            is_narrowed = any(change.effect is Effect.NARROWING for change in person_change.changes)
            # If access only widens, the `access_restored` event has already logged the change.
            if person_change.gains_access and not is_narrowed:
                before = replace(before, access=after.access)
            events += person_events.build_change_events(before, after)
        for change in person_change.changes:
            if change.field == "samples" and change.effect is Effect.DESTRUCTIVE:
                events.append(person_events.build_sample_removed_event(after))
            elif _is_resurrection(change) or (change.field == "name" and change.needs_confirmation):
                details = f"{change.field}: {change.confirmation_reason}"
                events.append(Event(EventType.CHANGE_CONFIRMED, name, details))
    return events


def _group_by_person(
    changes: list[Change], before: GalleryState, after: GalleryState
) -> list[PersonChange]:
    """Return a `PersonChange` for each person whom `changes` affect, directly or by a group."""
    by_subject = defaultdict(list)
    for change in changes:
        by_subject[change.subject, change.key].append(change)
    deleted_people = [person for uid, person in before.people.items() if uid not in after.people]
    person_changes = [
        PersonChange(person.name, person, None, False, by_subject["person", person.uid])
        for person in deleted_people
    ]
    for uid, person in after.people.items():
        current_person = before.people.get(uid)
        relevant_changes = list(by_subject["person", uid])
        if current_person:
            for group_name in person.access.groups:
                relevant_changes += by_subject["group", group_name]
        if relevant_changes:
            gains_access = _gains_access(person, relevant_changes)
            person_changes.append(
                PersonChange(person.name, current_person, person, gains_access, relevant_changes)
            )
    return person_changes


def _gains_access(person: Person, changes: list[Change]) -> bool:
    is_widened = any(change.effect is Effect.WIDENING for change in changes)
    return is_widened and person.state not in ("disabled", "expired")


def _is_resurrection(change: Change) -> bool:
    """Return whether `change` brings back an erased person or an erased sample."""
    return (
        change.subject == "person"
        and change.field in ("record", "samples")
        and change.effect is not Effect.DESTRUCTIVE
        and change.needs_confirmation
    )


def _list_displaced_namesakes(person_changes: list[PersonChange]) -> list[str]:
    """Return the name of each deleted person that would belong to another person afterwards."""
    restored_keys = {compute_name_key(change.name) for change in person_changes if change.then}
    return [
        change.name
        for change in person_changes
        if not change.then and compute_name_key(change.name) in restored_keys
    ]


def _join(names: list[str]) -> str:
    return "; ".join(sorted(names))
