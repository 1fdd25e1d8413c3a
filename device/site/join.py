"""Makes a home a member of a site, or reconciles a member with a restored or new server."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from lensfr.device.audit.erasure import finish_erasure
from lensfr.device.audit.log import AuditLog
from lensfr.device.audit.redaction import propagate_renames, update_stale_names
from lensfr.device.gallery.names import compute_name_key
from lensfr.device.gallery.replica import Position, Replica
from lensfr.device.gallery.replica_records import Records, select_kind
from lensfr.device.gallery.repository import GalleryRepository
from lensfr.device.recognition.system import RecognitionSystem
from lensfr.device.site import admin, events, samples, sync
from lensfr.device.site.connection import SiteConnection
from lensfr.device.site.membership import Login, Membership, read_membership, save_membership
from lensfr.device.site.plan import JoinPlan, JoinRequest, Keep, plan_join
from lensfr.device.storage.home import Home
from lensfr.errors import SiteError, StorageError


class JoinResult(NamedTuple):
    member_name: str  # the member's name, as the site spells it
    plan: JoinPlan
    embeddings: dict[str, bytes]  # embeddings of the site's samples, by sample id


@dataclass
class Join:
    """One attempt to join. The gallery is unchanged until the server has committed."""

    home: Home
    connection: SiteConnection  # authenticated as an administrator
    admin_login: Login
    member_name: str
    is_door: bool
    load_recognition: Callable[[], RecognitionSystem]
    keep: Keep | None = None
    confirm: Callable[[JoinPlan], bool] | None = None  # None if nobody can be asked
    progress: Callable[[int], None] = lambda _: None
    _duplicates: dict[str, str] = field(default_factory=dict, init=False)
    _confirmed_changes: set[str] = field(default_factory=set, init=False)

    def run(self) -> JoinResult:
        with GalleryRepository(self.home.gallery) as gallery, AuditLog(self.home.log) as log:
            replica = Replica(gallery)
            self._check_current_name(gallery)
            admin.create_schema(self.connection)
            _, site = sync.fetch_records(self.connection)
            self._resolve_member_name(site)
            self._check_name_is_free()
            embeddings = self._find_duplicates(replica, site)
            propagate_renames(gallery, log)
            if self.confirm:
                self._ask_for_confirmation(self.confirm, replica)
            plan = self._commit_with_new_role(replica)
            events.set_door_name(log, self.member_name)
            events.mark_events_unsent(log)
            update_stale_names(gallery, log)
            with suppress(StorageError):  # the next synchronisation tries again
                finish_erasure(self.home, gallery, wait=False)
        return JoinResult(self.member_name, plan, embeddings)

    def _check_current_name(self, gallery: GalleryRepository) -> None:
        current_name = gallery.get_door_name()
        if current_name and compute_name_key(current_name) != compute_name_key(self.member_name):
            raise SiteError(
                f"This is the door {current_name} of a site. Join under that name, or first run "
                "`lensfr site leave`."
            )
        if self.keep and not current_name:
            raise SiteError("--keep is for a door that is in a site already. Leave it out.")

    def _resolve_member_name(self, site: Records) -> None:
        """Adopt the site's spelling of the name, if it knows the name."""
        doors = list(select_kind(site, "door"))
        members = [name for (name,) in self.connection.execute("SELECT name FROM lensfr.members")]
        names = (
            name
            for name in (*doors, *members)
            if compute_name_key(name) == compute_name_key(self.member_name)
        )
        self.member_name = next(names, self.member_name)
        if not self.is_door and self.member_name in doors:
            raise SiteError(
                f"{self.member_name} is a door's name. Give this computer another with --computer."
            )

    def _check_name_is_free(self) -> None:
        role = admin.find_role(self.connection, self.member_name)
        if role and role != self._read_own_role() and admin.is_connected(self.connection, role):
            raise SiteError(
                f"Another device is running as {self.member_name}. Choose another name, or stop "
                "that one first, or use `lensfr site shut-out`."
            )

    def _read_own_role(self) -> str | None:
        try:
            return read_membership(self.home).login.user
        except SiteError:
            return None

    def _find_duplicates(self, replica: Replica, site: Records) -> dict[str, bytes]:
        """Match local-only people's faces against the site's. Return the embeddings computed."""
        local_people = replica.people.list_people()
        site_people = select_kind(site, "person")
        newcomers = [
            person
            for person in local_people
            if person.uid not in site_people and ("erasure", person.uid) not in site
        ]
        # A replica's people were checked for duplicates when they were enrolled.
        if replica.read_position():
            for person in local_people:
                site_people.pop(person.uid, None)
        if not newcomers or not site_people:
            return {}
        recognition = self.load_recognition()
        embeddings = samples.embed_site_samples(
            self.connection, recognition.pipeline, site_people, self.progress
        )
        self._duplicates = samples.find_duplicate_enrolments(
            recognition, newcomers, site_people, embeddings
        )
        return embeddings

    def _ask_for_confirmation(self, confirm: Callable[[JoinPlan], bool], replica: Replica) -> None:
        """Show the plan, without holding any lock while the administrator decides."""
        head, site = sync.fetch_records(self.connection)
        with replica.people.database.write_transaction() as db:
            plan, _ = self._compute_plan(replica, head, site)
            db.rollback()
        if not confirm(plan):
            raise SiteError("The join was not confirmed, so nothing has changed.")
        self._confirmed_changes = set(plan.list_conflicts())

    def _compute_plan(
        self, replica: Replica, head: Position, site: Records
    ) -> tuple[JoinPlan, Records]:
        """Return the plan and the merged records, or raise if no confirmation could allow it."""
        position = replica.read_position()
        if position and site and position.site_id != head.site_id and not self.keep:
            raise SiteError(
                "This door is in another site. First run `lensfr site leave`. If this server "
                "replaces that site's, add --keep door."
            )
        if self.keep == "server" and not site:
            raise SiteError("The server is empty, so it has no copy to keep. Leave out --keep.")
        has_diverged = bool(position and not site) or sync.has_diverged(self.connection, replica)
        lost_ids = sync.find_absent_samples(self.connection, replica.samples.list_missing_ids())
        if lost_ids and not site and self.keep != "door":
            raise SiteError(
                f"This copy lacks {len(lost_ids):,} of the site's face samples, so it cannot "
                "refill the server. First join a door that has them. If none has, add --keep door."
            )
        role = admin.find_role(self.connection, self.member_name)
        is_accepted = role is not None and role == self._read_own_role()
        request = JoinRequest(
            self.member_name,
            self.is_door,
            self.keep,
            self._duplicates,
            has_diverged,
            is_shut_out=bool(position) and not has_diverged and not is_accepted,
            lost_sample_ids=frozenset(lost_ids),
        )
        plan, records = plan_join(replica, site, request)
        if has_diverged and plan.conflicts and not self.keep:
            raise SiteError(
                "This door and the server disagree. Join with --keep door if this door is right, "
                "or with --keep server to accept these changes here:" + plan.format_conflicts()
            )
        return plan, records

    def _commit_with_new_role(self, replica: Replica) -> JoinPlan:
        connection = self.connection
        login = admin.create_role(connection, self.admin_login, self.member_name)
        try:
            with SiteConnection(login):  # pg_hba.conf may admit only the administrator
                pass
            return self._commit(replica, Membership(self.member_name, self.is_door, login))
        except BaseException:
            with suppress(SiteError), connection.begin_transaction():
                if admin.find_role(connection, self.member_name) != login.user:
                    admin.drop_role(connection, str(login.user))
                    connection.commit()
            raise

    def _commit(self, replica: Replica, membership: Membership) -> JoinPlan:
        """Commit to the server, to site.json and to the gallery, in that order.

        After a crash between those steps the gallery is unchanged, and the join can be repeated.
        """
        connection = self.connection
        with sync.lock_site(connection):
            connection.execute("SET LOCAL idle_in_transaction_session_timeout = '5min'")
            head, site = sync.fetch_records(connection)
            with replica.people.database.write_transaction():
                plan, records = self._compute_plan(replica, head, site)
                self._check_confirmed(plan)
                position = replica.read_position()
                if position and not site:  # the other doors recognise their site by its id
                    connection.execute("UPDATE lensfr.site SET id = %s", position.site_id)
                    head = head._replace(site_id=position.site_id)
                replica.queue.delete_revocations(replica.queue.read_revocations())
                replica.replace_records(records)
                changed = {
                    key: record for key, record in records.items() if record != site.get(key)
                }
                if changed:
                    head = sync.push_records(connection, replica, changed)
                replica.set_position(membership.name, head)
                self._replace_member(membership)
                connection.commit()
                save_membership(self.home, membership)
        return plan

    def _check_confirmed(self, plan: JoinPlan) -> None:
        lines = [line for line in plan.list_conflicts() if line not in self._confirmed_changes]
        if lines and self.confirm:
            raise SiteError("The site or this door changed after the plan was shown. Join again.")
        if lines:
            raise SiteError(plan.format_refusal())

    def _replace_member(self, membership: Membership) -> None:
        """Register the new role and drop the previous one, in the same transaction."""
        if previous_role := admin.find_role(self.connection, membership.name):
            admin.drop_role(self.connection, previous_role)
        self.connection.execute(
            "INSERT INTO lensfr.members (name, role, is_door) VALUES (%s, %s, %s) "
            "ON CONFLICT (name) "
            "DO UPDATE SET role = excluded.role, is_door = excluded.is_door, confirmed = 0",
            membership.name,
            membership.login.user,
            membership.is_door,
        )
