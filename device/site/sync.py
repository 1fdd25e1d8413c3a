"""Transfers records between a replica and the site's server."""

import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from lensfr.device.gallery.replica import Position, Replica
from lensfr.device.gallery.replica_records import Records, select_kind, upgrade_person_record
from lensfr.device.gallery.replica_samples import SharedSample
from lensfr.device.site.timeouts import compute_statement_timeout
from lensfr.errors import SiteError

if TYPE_CHECKING:
    from lensfr.device.site.connection import SiteConnection

_SCHEMA_VERSION = 1
_UPLOAD_BATCH_SIZE = 200
_IS_IN_HISTORY = "EXISTS (SELECT FROM lensfr.history WHERE (position, token) = (%s, %s))"
_HEAD = f"""
    SELECT format, id, position, token, {_IS_IN_HISTORY}
    FROM lensfr.site JOIN lensfr.history USING (position)
"""
# A single statement reads one snapshot, so the records are those of exactly this position.
_HEAD_AND_RECORDS = f"""
    SELECT format, id, position, token, {_IS_IN_HISTORY}, (
        SELECT coalesce(json_agg(json_build_array(kind, key, data)), '[]')
        FROM lensfr.records WHERE position > %s OR key = ANY (%s)
    ) FROM lensfr.site JOIN lensfr.history USING (position)
"""
_EMPTY_HISTORY = Position("", 0, "")


class DivergenceError(SiteError):
    """The server lacks changes that the replica has, because it was restored or replaced."""

    def __init__(self) -> None:
        super().__init__(
            "The site's server has gone back in time: it was restored or replaced. This door keeps "
            "its own gallery and has stopped replicating. Run `lensfr site join` again here."
        )


def check_schema_version(rows: list[Any]) -> None:
    """Raise `SiteError` unless `rows`, from the table `site`, begin with a supported version."""
    if not rows:
        raise SiteError(
            "The site's tables on the server are empty, so this door keeps its own gallery. Finish "
            "restoring them, or drop the schema lensfr and run `lensfr site join` at each door."
        )
    if rows[0][0] > _SCHEMA_VERSION:
        raise SiteError(
            f"The site comes from a newer lensfr (format {rows[0][0]}). Upgrade lensfr."
        )


def has_diverged(connection: "SiteConnection", replica: Replica) -> bool:
    """Return whether the server's history lacks the replica's position."""
    position = replica.read_position()
    if position is None:
        return False
    if position.sequence_number == 0:  # every history starts here, with no records
        return bool(replica.people.count_people())
    rows = connection.execute(_HEAD, *position[1:])
    check_schema_version(rows)
    return not rows[0][-1]


def fetch_head(connection: "SiteConnection", replica: Replica) -> Position:
    """Return the server's latest position.

    Raise `SiteError` if the replica's join was interrupted, or the server's schema or history is
    incompatible with it.
    """
    with replica.people.database.read_transaction():
        position = replica.read_position()
        has_own_people = (
            not (position and position.sequence_number) and replica.people.count_people()
        )
    if has_own_people and position is None:
        raise SiteError(
            "This door's join was interrupted, so it keeps its own gallery and does not replicate. "
            "Run `lensfr site join` again."
        )
    rows = connection.execute(_HEAD, *(position or _EMPTY_HISTORY)[1:])
    check_schema_version(rows)
    _, *head, is_in_history = rows[0]
    if has_own_people or not is_in_history:
        raise DivergenceError
    return Position(*head)


def fetch_records(
    connection: "SiteConnection", since: Position | None = None, extra_keys: Collection[str] = ()
) -> tuple[Position, Records]:
    """Return the server's position, and the records changed after `since` or in `extra_keys`."""
    start = since or _EMPTY_HISTORY
    ((record_count,),) = connection.execute(
        "SELECT count(*) FROM lensfr.records WHERE position > %s", start.sequence_number
    )
    rows = connection.execute(
        _HEAD_AND_RECORDS,
        *start[1:],
        start.sequence_number,
        list(extra_keys),
        timeout=compute_statement_timeout(record_count + len(extra_keys)),
    )
    check_schema_version(rows)
    _, *head, is_in_history, entries = rows[0]
    if not is_in_history:
        raise DivergenceError
    records = {
        (kind, key): upgrade_person_record(record) if kind == "person" else record
        for kind, key, record in entries
    }
    return Position(*head), records


@contextmanager
def lock_site(connection: "SiteConnection") -> Iterator[None]:
    """Open a transaction that holds the site's write lock. The block must commit it."""
    with connection.begin_transaction():
        connection.execute("SELECT lensfr.take_turn()")
        yield


def push_records(connection: "SiteConnection", replica: Replica, records: Records) -> Position:
    """Write `records` and their new samples to the server, and return its new position.

    The caller holds the site's write lock.
    """
    people = select_kind(records, "person").values()
    sample_ids = [sample_id for record in people for sample_id in record["faces"]]
    new_ids = find_absent_samples(connection, sample_ids)
    for start in range(0, len(new_ids), _UPLOAD_BATCH_SIZE):
        batch = map(replica.samples.read_sample, new_ids[start : start + _UPLOAD_BATCH_SIZE])
        samples = [sample for sample in batch if sample]
        timeout = compute_statement_timeout(sample_count=len(samples))
        connection.execute_many("SELECT lensfr.add_face(%s, %s, %s, %s)", samples, timeout)
    entries = [
        {"kind": kind, "key": key, "data": record} for (kind, key), record in records.items()
    ]
    (head,) = connection.execute(
        "SELECT id, put.* FROM lensfr.site, lensfr.put(%s::jsonb) AS put",
        json.dumps(entries, ensure_ascii=False),
        timeout=compute_statement_timeout(len(entries)),
    )
    return Position(*head)


def find_absent_samples(connection: "SiteConnection", sample_ids: list[str]) -> list[str]:
    """Return those of `sample_ids` whose images the server does not have."""
    if not sample_ids:
        return []
    rows = connection.execute(
        "SELECT uid FROM lensfr.faces WHERE uid = ANY (%s)",
        sample_ids,
        timeout=compute_statement_timeout(len(sample_ids)),
    )
    stored_ids = {sample_id for (sample_id,) in rows}
    return [sample_id for sample_id in sample_ids if sample_id not in stored_ids]


def fetch_samples(connection: "SiteConnection", sample_ids: list[str]) -> list[SharedSample]:
    """Return those of the samples that the server still has, in the order of `sample_ids`."""
    rows = connection.execute(
        "SELECT uid, person, kind, png FROM lensfr.faces WHERE uid = ANY (%s)",
        sample_ids,
        timeout=compute_statement_timeout(sample_count=len(sample_ids)),
    )
    samples = {row[0]: SharedSample(*row) for row in rows}
    return [samples[sample_id] for sample_id in sample_ids if sample_id in samples]
