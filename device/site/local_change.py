"""Classifies an uncommitted change to a replica, and extracts its revocations."""

from dataclasses import dataclass

from lensfr.device.gallery.changes import Change, Effect, compute_change_set
from lensfr.device.gallery.replica import Replica
from lensfr.device.gallery.replica_records import (
    Record,
    RecordKey,
    Records,
    Revocation,
    build_state,
    select_kind,
)


@dataclass(frozen=True)
class LocalChange:
    records: Records  # the records that differ from their committed version
    revocations: list[Revocation]
    revoked_people: dict[str, Record]  # by uid, as they were before the change
    is_only_narrowing: bool  # whether `revocations` is the whole change, which then needs no server


def read_local_change(
    replica: Replica, written_keys: set[RecordKey], restrictions: set[tuple[str, str]]
) -> LocalChange:
    """Compare the records with `written_keys` before and after the open transaction.

    This also assigns ids to new samples, and marks new tombstones as shared. `restrictions` holds
    the uid and the field of each restriction that was requested, even if its value is unchanged.
    """
    keys = sorted(written_keys)
    erased_uids = [uid for kind, uid in keys if kind == "erasure"]
    replica.share_tombstones(erased_uids)
    for kind, uid in keys:
        if kind == "person":
            replica.samples.assign_ids(uid)
    before = replica.read_committed_records(keys)
    after = replica.read_records(keys)
    changes = compute_change_set(build_state(before), build_state(after))
    people_before = select_kind(before, "person")
    people_after = select_kind(after, "person")

    revocations = [Revocation("person", uid, "enabled", 0) for uid in erased_uids]
    for change in changes:
        revocations += _convert_to_revocations(change, after)
    for uid, field in sorted(restrictions):
        if uid in people_before and uid in people_after:
            revocations.append(_create_person_revocation(uid, field, people_after[uid]))
    has_other_changes = any(
        change.effect not in (Effect.NARROWING, Effect.DESTRUCTIVE) for change in changes
    )
    return LocalChange(
        records={key: record for key, record in after.items() if record != before.get(key)},
        revocations=list(dict.fromkeys(revocations)),
        revoked_people={
            revocation.key: people_before[revocation.key]
            for revocation in revocations
            if revocation.key in people_before and revocation.field != "faces"
        },
        # A write that changes nothing here, such as a repeated "enable", may matter to the site.
        is_only_narrowing=not has_other_changes and (bool(revocations) or not keys),
    )


def _convert_to_revocations(change: Change, after: Records) -> list[Revocation]:
    if change.field == "samples" and change.effect is Effect.DESTRUCTIVE:
        erased_ids = sorted(change.before - change.after)
        return [Revocation("person", change.key, "faces", sample_id) for sample_id in erased_ids]
    record = after.get((change.subject, change.key))
    if change.effect is not Effect.NARROWING or record is None:
        return []
    if change.subject == "person":
        return [_create_person_revocation(change.key, change.field, record)]
    field = "name" if change.subject == "holiday" else change.field
    return [Revocation(change.subject, change.key, field, record[field])]


def _create_person_revocation(uid: str, field: str, record: Record) -> Revocation:
    is_manual = field in record["revoked_fields"].split()
    return Revocation("person", uid, field, record[field], is_manual)
