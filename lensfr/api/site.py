"""`Installation.site`. The imports inside methods defer psycopg, which most doors do not have."""

import logging
import os
import socket
from collections.abc import Callable, Iterator
from pathlib import Path

from lensfr.api.context import Context
from lensfr.device.audit import person_events as entries
from lensfr.device.audit.entry import EventFilters, LogEntry
from lensfr.device.audit.erasure import finish_erasure
from lensfr.device.audit.event import Event, EventType
from lensfr.device.audit.log import AuditLog
from lensfr.device.gallery.groups import clean_label
from lensfr.device.site import events
from lensfr.device.site.door_access import CopiedAccess, copy_door_access
from lensfr.device.site.door_reports import has_operations
from lensfr.device.site.lockdown import SiteLockdownResult, fetch_lockdowns
from lensfr.device.site.membership import delete_membership, is_member, read_membership
from lensfr.device.site.plan import JoinPlan, Keep
from lensfr.device.site.retention import (
    LogRetention,
    create_retention,
    fetch_retention,
    prune_events,
    store_retention,
)
from lensfr.device.site.session import connect_as_member
from lensfr.device.site.status import SiteStatus, fetch_members
from lensfr.device.site.sync import fetch_head
from lensfr.device.site.timeouts import SHORT_CONNECT_TIMEOUT_SECONDS
from lensfr.device.storage.home import Home
from lensfr.errors import SiteError, StorageError

Password = str | Callable[[], str] | None  # a callable runs only if the server needs a password
Progress = Callable[[int], None]  # receives the number of samples left to download

_logger = logging.getLogger(__name__)


class SiteApi:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._home = context.home

    @property
    def name(self) -> str | None:
        """This door's or computer's name in its site, or None if it is in none."""
        return read_membership(self._home).name if is_member(self._home) else None

    def doors(self) -> list[str]:
        """Return the name of every door that access rules can list."""
        with self._context.open_gallery() as gallery:
            return gallery.groups.list_door_names()

    def join(
        self,
        url: str,
        door: str | None = None,
        *,
        computer: str | None = None,
        password: Password = None,
        ca: str | os.PathLike[str] | None = None,
        confirm: Callable[[JoinPlan], bool] | None = None,
        keep: Keep | None = None,
        progress: Progress = lambda _: None,
    ) -> list[str]:
        """Join as a `door`, or else as an administrator's computer. Return a note on each clash.

        `url` and `password` are an administrator's, and are not stored. `confirm` receives the
        plan, and returns whether to apply it. Without it, a plan that needs confirmation raises
        `SiteError`. `keep` says which copy is right when a member and its server disagree.
        """
        if door is not None and computer is not None:
            raise SiteError("A door has one name. Leave out the computer's.")
        if keep not in (None, "door", "server"):
            raise ValueError(f'keep must be "door", "server" or None, not {keep!r}.')
        if door is None:
            name = clean_label(computer or socket.gethostname(), "computer")
        else:
            name = clean_label(door, "door")
        from lensfr.device.site.admin import connect_as_administrator
        from lensfr.device.site.join import Join

        with connect_as_administrator(url, password, _to_path(ca)) as (connection, login):
            result = Join(
                self._home,
                connection,
                login,
                name,
                is_door=door is not None,
                load_recognition=self._context.get_recognition,
                keep=keep,
                confirm=confirm,
                progress=progress,
            ).run()
        self._context.record_events(*_create_join_events(result.member_name, result.plan))
        notes = result.plan.notes
        try:
            self._context.synchronise_site(progress, result.embeddings)
        except SiteError as error:
            return [*notes, f"Some faces are not downloaded yet: run `lensfr site sync`. {error}"]
        return notes

    def sync(self, progress: Progress = lambda _: None) -> None:
        """Send and download everything that is pending. A running door does this by itself."""
        self._context.synchronise_site(progress)

    def refresh(self) -> None:
        """Pull the site's changes, if there is a site and its server can be reached."""
        if not is_member(self._home):
            return
        try:
            with (
                self._context.open_gallery() as gallery,
                self._context.sessions.open_session(
                    gallery, SHORT_CONNECT_TIMEOUT_SECONDS
                ) as session,
            ):
                session.exchange_records()
        except SiteError as error:
            _logger.warning("This copy may be out of date. %s", error)

    def status(self) -> SiteStatus:
        membership = read_membership(self._home)
        sessions = self._context.sessions
        problem = None
        members = []
        is_locked_down = False
        needs_upgrade = False
        retention = None
        with self._context.open_gallery() as gallery, AuditLog(self._home.log) as log:
            try:
                gallery.verify_writable()
                with sessions.open_session(gallery, SHORT_CONNECT_TIMEOUT_SECONDS) as session:
                    fetch_head(session.connection, gallery.replica)
                    members = fetch_members(session.connection)
                    retention = fetch_retention(session.connection)
                    needs_upgrade = not has_operations(session.connection)
                    if not needs_upgrade:
                        is_locked_down = not all(fetch_lockdowns(session.connection).values())
            except (SiteError, StorageError) as error:
                problem = str(error)
            return SiteStatus(
                name=membership.name,
                server=str(membership.login.address),
                problem=problem,
                unsent_revocations=gallery.replica.queue.count_records(),
                unsent_events=events.count_unsent_events(log),
                members=members,
                lockdown=is_locked_down,
                log_retention=retention,
                needs_upgrade=needs_upgrade,
            )

    def lock_down(self) -> SiteLockdownResult:
        """Start a lockdown at every door, and wait a few seconds for their confirmations.

        If the server cannot be used, this door is still locked down, and `SiteError` is raised.
        """
        from lensfr.api.site_lockdown import start_site_lockdown

        return start_site_lockdown(self._context)

    def end_lockdown(self) -> SiteLockdownResult:
        """End the site's lockdown at every door. One that was ordered at a door continues."""
        from lensfr.api.site_lockdown import end_site_lockdown

        return end_site_lockdown(self._context)

    def set_log_retention(
        self,
        url: str,
        *,
        days: int | None,
        events: int | None = None,
        password: Password = None,
        ca: str | os.PathLike[str] | None = None,
    ) -> LogRetention:
        """Limit the server's log to `days`, and to `events` for each door. None is no limit.

        `url` is an administrator's. The events beyond the limits are deleted, now and every hour.
        """
        from lensfr.device.site.admin import connect_as_administrator, create_schema

        retention = create_retention(days, events)
        membership = read_membership(self._home)
        ca_path = _to_path(ca) or membership.login.ca_path
        with connect_as_administrator(url, password, ca_path) as (connection, _):
            create_schema(connection)
            store_retention(connection, retention)
        self._record_site_change(f"the server keeps {retention}")
        with connect_as_member(membership) as connection:
            prune_events(connection)
        return retention

    def events(self, filters: EventFilters) -> Iterator[LogEntry]:
        """Yield the entries of `Installation.events(site=True)`."""
        with (
            self._context.open_gallery() as gallery,
            self._context.sessions.open_session(gallery) as session,
        ):
            session.synchronise()
            yield from events.search_events(session.connection, gallery.replica, filters)

    def copy_access(self, source: str, target: str) -> CopiedAccess:
        """Let the people and groups that may use the door `source` use the door `target` too."""
        with self._context.open_gallery() as gallery:
            result = copy_door_access(gallery, source, target)
        self._context.record_events(
            *map(entries.build_access_changed_event, result.people),
            *(
                Event(EventType.GROUP_CHANGED, reason=f"{group.name}: {group.describe()}")
                for group in result.groups
            ),
        )
        return result

    def leave(self, *, force: bool = False) -> int:
        """Leave the site, keeping the people who may use this door. Return how many others go.

        With `force`, it leaves even if it cannot use the server.
        """
        home = self._home
        with self._context.open_gallery() as gallery:
            if not is_member(home) and not gallery.get_door_name():
                raise SiteError("This door is in no site.")
            is_door = None
            try:
                is_door = read_membership(home).is_door
                self.sync()
                self._record_site_change("left")
                with self._context.sessions.open_session(gallery) as session:
                    session.synchronise()
                    session.connection.execute("SELECT lensfr.leave()")
            except SiteError as error:
                if not force:
                    raise SiteError(
                        f"{error} To leave all the same, add --force. This door then erases the "
                        "people of other doors, and never learns whom the site has revoked."
                    ) from None
                delete_membership(home)
                self._record_site_change("left without the server")
            delete_membership(home)
            deleted_count = gallery.replica.detach(is_door)
            with AuditLog(home.log) as log:
                events.set_door_name(log, None)
            finish_erasure(home, gallery)
            if unsent_count := gallery.replica.queue.count_records():
                _logger.warning(
                    "The site never received %d of this door's revocations. Repeat them at one of "
                    "its doors.",
                    unsent_count,
                )
        return deleted_count

    def shut_out(
        self,
        url: str,
        door: str,
        *,
        password: Password = None,
        ca: str | os.PathLike[str] | None = None,
    ) -> None:
        """End a lost or stolen unit's use of the server. Another unit may join under its name."""
        from lensfr.device.site.admin import connect_as_administrator, shut_out_member

        if ca is None and is_member(self._home):
            ca = read_membership(self._home).login.ca_path
        with connect_as_administrator(url, password, _to_path(ca)) as (connection, _):
            shut_out_member(connection, door)
        self._record_site_change(f"shut out {door}")

    def _record_site_change(self, reason: str) -> None:
        self._context.record_events(Event(EventType.SITE_CHANGED, reason=reason))


def check_site_health(home: Home) -> str:
    """Return the site's line for `lensfr status`, or raise `SiteError` with the fault."""
    context = Context(home, None)
    status = SiteApi(context).status()
    if status.problem:
        raise SiteError(f"{status.problem} Meanwhile the door decides from its own copy.")
    if status.unsent_revocations:
        raise SiteError("The other doors lack a revocation made here. Run `lensfr site sync`.")
    # An administrator's computer admits nobody, so it is stale only if it has erasures to confirm.
    stale_names = [
        member.name
        for member in status.members
        if member.is_silent
        and (member.unconfirmed_changes if member.is_door else member.unconfirmed_removals)
    ]
    if status.name in stale_names:
        raise SiteError("This copy is out of date. Start the service, or run `lensfr site sync`.")
    if stale_names:
        raise SiteError(
            f"Changes have not reached {', '.join(stale_names)}, which may still know someone who "
            "was revoked. Run `lensfr status` there, or see `lensfr site status`."
        )
    if read_membership(home).is_door:
        with context.open_gallery() as gallery:
            if 0 < gallery.count_people() == len(gallery.list_ids_without_door_access()):
                raise SiteError(
                    "Nobody in the site may use this door. To admit another door's people, run "
                    f'`lensfr site copy-access OTHER "{status.name}"`.'
                )
    return f"{status.name}, at {status.server}"


def _create_join_events(member_name: str, plan: JoinPlan) -> list[Event]:
    """Return the join's event, and one for each change that was confirmed."""
    log_events = [Event(EventType.SITE_CHANGED, reason=f"joined as {member_name}")]
    for change in (*plan.conflicts, *plan.site_conflicts):
        name = None
        description = change.describe()
        if change.subject == "person":
            # With the name in its own column, a later erasure redacts the event.
            description = description.removeprefix(f"{change.name}: ")
            is_deleted = change.field == "record" and change.after is None
            name = None if is_deleted else change.name
        log_events.append(Event(EventType.CHANGE_CONFIRMED, name, description))
    return log_events


def _to_path(path: str | os.PathLike[str] | None) -> Path | None:
    return None if path is None else Path(path)
