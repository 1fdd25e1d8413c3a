"""A gallery whose changes go through the site's server, if its home is in a site.

Every change of access passes through `ReplicatedGallery.begin_change`. That method queues a
revocation which the server cannot take, and warns about each door that may still admit the person.
"""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from sqlite3 import Connection
from typing import Unpack

from lensfr.device.gallery.access import Access, AccessChanges
from lensfr.device.gallery.changes import Effect, classify_access
from lensfr.device.gallery.person import Person
from lensfr.device.gallery.replica import Replica
from lensfr.device.gallery.repository import GalleryRepository
from lensfr.device.site import sync
from lensfr.device.site.local_change import LocalChange, read_local_change
from lensfr.device.site.membership import is_member
from lensfr.device.site.session import SessionFactory, SiteSession
from lensfr.device.site.status import wait_for_confirmations
from lensfr.device.site.timeouts import CONNECT_TIMEOUT_SECONDS, SHORT_CONNECT_TIMEOUT_SECONDS
from lensfr.device.storage.home import Home
from lensfr.errors import SiteError

_logger = logging.getLogger(__name__)


def create_offline_error(cause: SiteError) -> SiteError:
    return SiteError(
        f"{cause} Until then, this door can only disable or remove people, or narrow their access."
    )


class ReplicatedGallery(GalleryRepository):
    def __init__(self, home: Home, sessions: SessionFactory | None = None) -> None:
        super().__init__(home.gallery)
        self.replica = Replica(self)
        self._home = home
        self._sessions = sessions or SessionFactory(home)
        self._requested_restrictions: set[tuple[str, str]] = set()  # a uid and an access field
        self._issued_warnings: set[str] = set()

    @contextmanager
    def begin_change(self, revoking: bool = False, enrolling: bool = False) -> Iterator[Connection]:
        if self.database.in_transaction:
            with super().begin_change() as db:
                yield db
        elif is_member(self._home) or self.get_door_name():
            with self._replicate_change(revoking, enrolling), super().begin_change() as db:
                yield db
        else:
            with super().begin_change() as db:
                if is_member(self._home):
                    raise SiteError("This door has just joined a site. Make the change again.")
                yield db

    def change_access(
        self, name: str, *, manual: bool = True, **changes: Unpack[AccessChanges]
    ) -> Person:
        """Also record each restriction that `changes` requests.

        A restriction that a stale replica already has must still reach the site, which may have
        lifted it.
        """
        if not changes:
            return self.get_person(name)
        with self.begin_change(revoking=changes == {"enabled": False}):
            person = super().change_access(name, manual=manual, **changes)
            effects = classify_access(Access(), replace(Access(), **changes))
            fields = {field for field, effect in effects.items() if effect is Effect.NARROWING}
            fields |= {field for field in ("card", "pin_hash") if changes.get(field, "") is None}
            if person.door:
                self._requested_restrictions |= {(person.uid, field) for field in fields}
            return person

    @contextmanager
    def _replicate_change(self, revoking: bool, enrolling: bool) -> Iterator[None]:
        """Run the block under the site's write lock, and push the records that it changes.

        The replica is up to date meanwhile, so the gallery's own checks hold for the whole site.
        If the server fails, a block that only narrows access is committed locally and queued.
        """
        self._requested_restrictions.clear()
        with ExitStack() as stack:
            session = None
            error = None
            try:
                session = self._begin_site_transaction(stack, revoking, enrolling)
            except SiteError as site_error:
                error = site_error
            with self.database.write_transaction():
                with self.replica.track_changed_records() as written_keys:
                    yield
                change = read_local_change(self.replica, written_keys, self._requested_restrictions)
                if session:
                    try:
                        self._commit_to_site(session, change)
                    except SiteError as site_error:
                        error = site_error
                if error and not change.is_only_narrowing:
                    raise create_offline_error(error)
                if error:
                    self.replica.queue.add_revocations(change.revocations)
            if change.revocations:
                self._warn_about_duplicates(change)
                if error:
                    self._warn_about_queued_change(error)
                elif session:
                    self._warn_about_unconfirmed_doors(session)

    def _begin_site_transaction(
        self, stack: ExitStack, revoking: bool, enrolling: bool
    ) -> SiteSession:
        timeout = SHORT_CONNECT_TIMEOUT_SECONDS if revoking else CONNECT_TIMEOUT_SECONDS
        session = stack.enter_context(self._sessions.open_session(self, timeout))
        # Transfer most records first, so that the site's write lock is held only briefly.
        session.exchange_records()
        stack.enter_context(sync.lock_site(session.connection))
        session.pull_changes()
        if enrolling:  # the duplicate check needs the faces that other doors have just enrolled
            missing_ids = self.replica.samples.list_missing_ids()
            for sample in sync.fetch_samples(session.connection, missing_ids):
                self.replica.samples.store_missing(sample)
        return session

    def _commit_to_site(self, session: SiteSession, change: LocalChange) -> None:
        """Commit on the server before the replica, which can recover from the server."""
        if not change.records:
            session.connection.commit()
            return
        position = sync.push_records(session.connection, self.replica, change.records)
        session.connection.commit()
        self.replica.set_position(session.member_name, position)

    def _warn_about_duplicates(self, change: LocalChange) -> None:
        if len(change.revoked_people) > 1 and not self.replica.has_duplicates():
            return  # avoids one search for each person in a large import
        for uid, record in change.revoked_people.items():
            for duplicate in self.replica.find_duplicates(uid, record):
                if duplicate.uid in change.revoked_people:
                    continue
                if duplicate.state not in ("disabled", "expired"):
                    self._warn_once(
                        f"{duplicate.name} is enrolled separately, with the face or the name of "
                        f"{record['name']}, and may still come in. If they are one person, make "
                        f"the same change to {duplicate.name}."
                    )

    def _warn_about_queued_change(self, error: SiteError) -> None:
        own_name = self.get_door_name()
        doors = self.groups.list_door_names()
        other_doors = ", ".join(door for door in doors if door != own_name) or "any other door"
        sender = (
            "A running lensfr service sends it when the server is back. If none is running here,"
            if own_name in doors
            else "Nothing sends it by itself from this computer, so"
        )
        self._warn_once(
            f"That holds here now, but NOT at {other_doors}. {sender} run `lensfr site sync` once "
            f"the server can be reached. Meanwhile, make the same change at each door. {error}"
        )

    def _warn_about_unconfirmed_doors(self, session: SiteSession) -> None:
        position = self.replica.read_position()
        try:
            doors = wait_for_confirmations(
                session.connection, position.sequence_number if position else 0
            )
        except SiteError as error:
            self._warn_once(f"The server has the change, but no door has confirmed it. {error}")
            return
        if doors:
            self._warn_once(
                f"Not confirmed by {', '.join(doors)}, where the old access may still apply. A "
                "door takes the change when its service is running and reaches the server. Check "
                "`lensfr site status`, or make the same change at the door."
            )

    def _warn_once(self, message: str) -> None:
        """Log `message`, unless an earlier batch of the same command has."""
        if message not in self._issued_warnings:
            self._issued_warnings.add(message)
            _logger.warning("%s", message)
