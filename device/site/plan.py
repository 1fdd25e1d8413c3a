"""Plans a join: merges the records, and finds the changes that need confirmation."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from lensfr.device.gallery.access import ACCESS_FIELDS
from lensfr.device.gallery.changes import (
    Change,
    Effect,
    GalleryState,
    classify_field,
    compare_people,
    compare_samples,
    compute_change_set,
    find_erasure_date,
    index_erasure_dates,
)
from lensfr.device.gallery.person import Group, Person, select_groups_at_door
from lensfr.device.gallery.replica import Replica
from lensfr.device.gallery.replica_records import (
    Records,
    Revocation,
    apply_revocations,
    build_state,
    select_kind,
)
from lensfr.device.site.merge import Merge

Keep = Literal["door", "server"]  # which copy is right, where a replica and its server disagree
_MAX_LISTED_NAMES = 20


@dataclass(frozen=True)
class JoinPlan:
    conflicts: list[Change]  # each undoes a revocation of this door's, or deletes something here
    # Changes that undo a revocation or delete something at other doors.
    site_conflicts: list[Change]
    admitted: list[str]  # the site's people who are new to this door and may use it
    notes: list[str]  # one for each conflict that the join resolves automatically

    @property
    def needs_confirmation(self) -> bool:
        return bool(self.conflicts or self.site_conflicts)

    def list_conflicts(self) -> list[str]:
        """Return a line for each change that needs confirmation."""
        return [change.describe() for change in self.conflicts] + [
            f"at every other door, {change.describe()}" for change in self.site_conflicts
        ]

    def format_conflicts(self) -> str:
        return "".join(f"\n  {line}" for line in self.list_conflicts())

    def format_refusal(self) -> str:
        """Return the error message for an unattended join that needs confirmation."""
        hint = (
            "To keep the site as it is, join with --keep server."
            if self.site_conflicts
            else "To keep a revocation, first make it in the site too."
        )
        return (
            "Nothing has changed, because the join would undo a revocation or delete something. "
            f"{hint} To accept these changes, add --yes:{self.format_conflicts()}"
        )

    def describe(self) -> list[str]:
        """Return the plan as lines of text."""
        lines = list(self.notes)
        if self.admitted:
            names = ", ".join(self.admitted[:_MAX_LISTED_NAMES])
            other_count = len(self.admitted) - _MAX_LISTED_NAMES
            others = f", and {other_count:,} more" if other_count > 0 else ""
            lines.append(f"These people of the site may use this door: {names}{others}.")
        if self.needs_confirmation:
            lines.append("These changes undo a revocation or delete something:")
            lines += [f"  {line}" for line in self.list_conflicts()]
        return lines


@dataclass(frozen=True)
class JoinRequest:
    member_name: str
    is_door: bool
    keep: Keep | None
    duplicates: dict[str, str]  # the uid of the site's person with the same face, by local uid
    has_diverged: bool  # the server's history lacks the replica's position
    is_shut_out: bool  # the server no longer accepts this unit's role
    # Samples that the replica lists, but that neither it nor the server stores.
    lost_sample_ids: frozenset[str]


def plan_join(replica: Replica, site: Records, request: JoinRequest) -> tuple[JoinPlan, Records]:
    """Return the plan and the merged records. Call it in a gallery transaction."""
    is_standalone = replica.read_position() is None
    prefer_local = request.has_diverged and request.keep == "door"
    if request.keep == "server":
        replica.queue.discard_revocations()
    merge = Merge(replica, site, request.member_name, request.is_door, request.duplicates)
    if is_standalone:
        merge.merge_standalone_gallery()
    elif request.has_diverged and request.keep != "server":
        merge.merge_diverged_replica(prefer_local)
    else:
        merge.take_site_records(may_be_newer=request.keep == "server")
    records = apply_revocations(merge.records, _list_queued_revocations(replica, merge.local))
    for uid, record in select_kind(records, "person").items():
        sample_ids = [key for key in record["faces"] if key not in request.lost_sample_ids]
        records["person", uid] = record | {"faces": sample_ids}

    site_state = build_state(site)
    merged_state = build_state(records, request.member_name)
    local_state = _build_local_state(replica, merge.local, site_state)
    notes = merge.notes
    if is_standalone:
        suspended_uids = replica.list_suspended_uids()
        changes = [*_compare_at_door(local_state, merged_state, request, suspended_uids)]
    elif request.has_diverged or request.keep == "server":
        changes = compute_change_set(local_state, merged_state)
        notes += [
            f"The server's version now holds here. {change.describe()}"
            for change in changes
            if change.effect is Effect.NARROWING
        ]
    else:
        changes = []  # ordinary replication, whose changes were confirmed where they were made

    site_conflicts = []
    for change in compute_change_set(_omit_erased_samples(site_state, merged_state), merged_state):
        is_erasure = change.field == "record" and change.effect is Effect.DESTRUCTIVE
        # An erasure was confirmed by name, unless it was made on a unit that was shut out.
        if change.needs_confirmation and (request.is_shut_out if is_erasure else prefer_local):
            site_conflicts.append(change)
        elif is_erasure or (change.effect is Effect.NARROWING and change.subject != "holiday"):
            description = replace(change, confirmation_reason=None).describe()
            notes.append(f"This door's change now holds in the whole site. {description}")
    admitted = sorted(
        person.name
        for uid, person in merged_state.people.items()
        if request.is_door and uid not in local_state.people and _may_enter(person)
    )
    conflicts = [change for change in changes if change.needs_confirmation]
    return JoinPlan(conflicts, site_conflicts, admitted, notes), records


def _list_queued_revocations(replica: Replica, local: Records) -> list[Revocation]:
    """Return the queued revocations, without a disable that was undone after leaving the site."""
    people = select_kind(local, "person")
    enabled_uids = {uid for uid, record in people.items() if record["enabled"]}
    return [
        revocation
        for revocation in replica.queue.read_revocations().values()
        if not (revocation.field == "enabled" and revocation.key in enabled_uids)
    ]


def _build_local_state(replica: Replica, local: Records, site: GalleryState) -> GalleryState:
    """Return the gallery's state without the site's erasures, which need no confirmation."""
    state = _omit_erased_samples(build_state(local), site)
    people = {uid: person for uid, person in state.people.items() if uid not in site.tombstones}
    return replace(
        state,
        people=people,
        tombstones={
            uid: tombstone
            for uid, tombstone in replica.people.read_tombstones().items()
            if uid not in site.tombstones
        },
    )


def _omit_erased_samples(state: GalleryState, other: GalleryState) -> GalleryState:
    """Return `state` without the samples that were erased by hand in `other`."""
    sample_ids = {
        uid: ids - other.people[uid].erased_samples if uid in other.people else ids
        for uid, ids in state.sample_ids.items()
    }
    return replace(state, sample_ids=sample_ids)


def _compare_at_door(
    local: GalleryState, merged: GalleryState, request: JoinRequest, suspended_uids: set[str]
) -> Iterator[Change]:
    """Yield the changes that a standalone gallery's people would see at this door."""
    for uid, before in local.people.items():
        protected_fields = before.revoked_fields
        if uid not in suspended_uids:
            protected_fields |= set(ACCESS_FIELDS) - {"card", "pin_hash"}
        # The face is admitted under its own record, or under that of its duplicate in the site.
        for merged_uid in (uid, request.duplicates.get(uid, "")):
            after = merged.people.get(merged_uid)
            if after and _may_enter(after):
                after = _project_onto_door(before, after)
                yield from compare_people(before, after, protected_fields=protected_fields)
        yield from compare_samples(before, local.sample_ids[uid], merged.sample_ids[uid])
    erasure_dates = index_erasure_dates(local.tombstones)
    for uid, after in merged.people.items():
        if uid not in local.people and (uid in local.tombstones or _may_enter(after)):
            erased_on = find_erasure_date(erasure_dates, after.name, after.staff_number, uid)
            yield from compare_people(None, after, erased_on=erased_on)


def _project_onto_door(before: Person, after: Person) -> Person:
    """Return `before` with the access rules of `after`, as far as they matter at this door."""
    old_groups = before.groups or (Group(""),)
    is_within_old_groups = all(
        any(
            classify_field("hours", old.hours, new.hours) is not Effect.WIDENING
            for old in old_groups
        )
        for new in select_groups_at_door(after.door, after.access.doors, after.groups)
    )
    groups = before.access.groups if is_within_old_groups else after.access.groups
    return replace(before, access=replace(after.access, groups=groups, doors=None))


def _may_enter(person: Person) -> bool:
    return person.access.enabled and person.may_use_this_door
