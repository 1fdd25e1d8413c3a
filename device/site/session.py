"""A member's replication over one connection to the site's server."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from lensfr.device.audit.erasure import finish_erasure
from lensfr.device.audit.event import Event, EventType
from lensfr.device.audit.log import AuditLog
from lensfr.device.audit.recording import record_change
from lensfr.device.audit.redaction import propagate_renames, update_stale_names
from lensfr.device.gallery.replica import Position, Replica
from lensfr.device.gallery.replica_records import (
    Records,
    Revocation,
    apply_revocations,
    select_kind,
)
from lensfr.device.gallery.repository import GalleryRepository
from lensfr.device.site import events, sync
from lensfr.device.site.membership import Membership, is_member, read_membership
from lensfr.device.site.timeouts import CONNECT_TIMEOUT_SECONDS
from lensfr.device.storage.home import Home
from lensfr.errors import SiteError, StorageError

if TYPE_CHECKING:
    from lensfr.device.site.connection import SiteConnection

_SLOW_FAILURE_SECONDS = 1.5
_FAILURE_CACHE_SECONDS = 5.0
_TRUNCATION_INTERVAL_SECONDS = 60.0


def connect_as_member(
    membership: Membership, connect_timeout: int = CONNECT_TIMEOUT_SECONDS
) -> "SiteConnection":
    # A door that is in no site does not need psycopg.
    from lensfr.device.site.connection import SiteConnection

    return SiteConnection(membership.login, connect_timeout)


class SessionFactory:
    """Opens sessions. After a timeout, it repeats that error for a while without connecting."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._cached_error: SiteError | None = None
        self._retry_time = 0.0

    @contextmanager
    def open_session(
        self, gallery: GalleryRepository, connect_timeout: int = CONNECT_TIMEOUT_SECONDS
    ) -> Iterator["SiteSession"]:
        membership = read_membership(self._home)
        start_time = time.monotonic()
        if self._cached_error and start_time < self._retry_time:
            raise self._cached_error
        try:
            with connect_as_member(membership, connect_timeout) as connection:
                yield SiteSession(self._home, membership, connection, Replica(gallery))
        except SiteError as error:
            if time.monotonic() - start_time > _SLOW_FAILURE_SECONDS:
                self._cached_error = error
                self._retry_time = time.monotonic() + _FAILURE_CACHE_SECONDS
            raise


class SiteSession:
    def __init__(
        self, home: Home, membership: Membership, connection: "SiteConnection", replica: Replica
    ) -> None:
        self.connection = connection
        self.replica = replica
        self.member_name = membership.name
        self._home = home
        self._scrubbed_position: Position | None = None
        self._scrubbed_tombstone_revision: int | None = None
        self._next_truncation_time = 0.0

    def synchronise(self) -> None:
        """Exchange records, send all events, and confirm. Samples are not downloaded."""
        self.exchange_records()
        with AuditLog(self._home.log) as log:
            while self.send_events(log):
                pass
        self.confirm_position()

    def exchange_records(self) -> None:
        """Push the queued revocations, and then pull every change."""
        self.pull_changes(self._push_revocations())

    def pull_changes(self, delivered: Mapping[str, Revocation] | None = None) -> None:
        """Store the server's changes, and take the `delivered` revocations off the queue.

        Any process may call this at any time.
        """
        replica = self.replica
        delivered = delivered or {}
        # These records are read again, because the queue has masked the server's version of them.
        delivered_keys = {revocation.key for revocation in delivered.values()}
        while True:
            position = replica.read_position()
            if sync.fetch_head(self.connection, replica) == position and not delivered:
                return
            head, records = sync.fetch_records(self.connection, position, delivered_keys)
            with replica.people.database.write_transaction():
                if not is_member(self._home):
                    raise SiteError("This door has left its site.")
                if replica.read_position() != position:
                    continue  # another process has pulled meanwhile, possibly newer records
                replica.queue.delete_revocations(delivered)
                replica.store_records(records)
                replica.set_position(self.member_name, head)
            break
        # A replica that was rebuilt has no pending renames, so every logged name is checked.
        if position is None:
            with AuditLog(self._home.log) as log:
                update_stale_names(replica.people, log)
        if select_kind(records, "erasure"):
            with suppress(StorageError):  # `confirm_position` tries again
                finish_erasure(self._home, replica.people, wait=False)

    def send_events(self, log: AuditLog) -> bool:
        """Send one batch of events, and return whether more may be waiting."""
        events.set_door_name(log, self.member_name)
        propagate_renames(self.replica.people, log)
        return events.send_event_batch(self.connection, self.replica, log, self.member_name)

    def confirm_position(self) -> None:
        """Send a heartbeat, with the position up to which changes and erasures are applied."""
        people = self.replica.people
        with people.database.read_transaction():
            position = self.replica.read_position()
            tombstone_revision = self.replica.read_tombstone_revision()
        confirmed_number = position.sequence_number if position else None
        # Truncating the write-ahead log costs several disk writes, so only an erasure triggers it
        # immediately.
        is_truncation_due = tombstone_revision != self._scrubbed_tombstone_revision or (
            position != self._scrubbed_position and time.monotonic() > self._next_truncation_time
        )
        if is_truncation_due:
            try:
                finish_erasure(self._home, people, wait=False)
            except StorageError:  # a reader blocks the checkpoint, so a later call tries again
                confirmed_number = None
            else:
                events.redact_erased_actors(
                    self.connection, self._home, self.replica, self.member_name
                )
                self._scrubbed_position = position
                self._scrubbed_tombstone_revision = tombstone_revision
                self._next_truncation_time = time.monotonic() + _TRUNCATION_INTERVAL_SECONDS
        self.connection.execute(
            "SELECT lensfr.confirm(%s, %s)", confirmed_number, self.replica.samples.count_missing()
        )

    def _push_revocations(self) -> dict[str, Revocation]:
        """Apply the queued revocations to the server's current records, and return them by id."""
        replica = self.replica
        if not replica.queue.count_records():
            return {}
        with sync.lock_site(self.connection):
            head = sync.fetch_head(self.connection, replica)
            # Read the queue under the site's write lock, because another process may have delivered
            # its revocations meanwhile.
            queued = replica.queue.read_revocations()
            revocations = queued.values()
            keys = {(revocation.kind, revocation.key) for revocation in revocations}
            _, fetched = sync.fetch_records(self.connection, head, {key for _, key in keys})
            current: Records = {key: fetched.get(key) for key in keys}
            updated = apply_revocations(current, revocations)
            for key, tombstone in replica.read_records(
                ("erasure", uid) for kind, uid in keys if kind == "person"
            ).items():
                updated[key] = tombstone
                updated["person", key[1]] = None
            changed: Records = {
                key: record
                for key, record in updated.items()
                if record and record != fetched.get(key)
            }
            if changed:
                sync.push_records(self.connection, replica, changed)
            self.connection.commit()
        self._log_suspensions(current, changed, list(revocations))
        return queued

    def _log_suspensions(
        self, current: Records, changed: Records, revocations: list[Revocation]
    ) -> None:
        """Log each person or group whose access was suspended because two values conflicted."""
        reason = "two doors set conflicting rules during an outage"
        requested = {revocation[:3] for revocation in revocations}
        entries = []
        for (kind, key), record in changed.items():
            previous = current.get((kind, key))
            field = {"person": "enabled", "group": "doors"}.get(kind)
            if not (field and record and previous) or (kind, key, field) in requested:
                continue
            if record[field] == previous[field]:
                continue
            if kind == "person":
                entries.append(
                    Event(EventType.ACCESS_CHANGED, record["name"], f"disabled, since {reason}")
                )
            else:
                entries.append(
                    Event(EventType.GROUP_CHANGED, reason=f"{key}: at no door, since {reason}")
                )
        if entries:
            with suppress(StorageError):
                record_change(self._home, *entries)
