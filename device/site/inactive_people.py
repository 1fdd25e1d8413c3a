"""Lists and erases inactive people, at a single door or in a site.

In a site, listing and erasing need the server, because a stale replica may lack a change that
renewed someone.
"""

from collections.abc import Sequence

from lensfr.device.audit.erasure import finish_erasure
from lensfr.device.audit.event import Event, EventType
from lensfr.device.audit.recording import record_change
from lensfr.device.gallery.inactivity import InactivePerson, read_change_times, select_inactive
from lensfr.device.site.door_reports import UPGRADE_HINT, has_operations
from lensfr.device.site.gallery import ReplicatedGallery
from lensfr.device.site.membership import is_member
from lensfr.device.site.session import SessionFactory
from lensfr.device.site.sync import fetch_head
from lensfr.device.storage.home import Home
from lensfr.errors import SiteError

_DISABLED_TIMES = "SELECT person, extract(epoch FROM time)::float FROM lensfr.disabled_people"


def list_inactive_people(home: Home, now: float, min_days: int) -> list[InactivePerson]:
    """Return those who have been expired or disabled for `min_days` at the POSIX time `now`."""
    with ReplicatedGallery(home) as gallery:
        if is_member(home):
            with SessionFactory(home).open_session(gallery) as session:
                session.exchange_records()
                if not has_operations(session.connection):
                    raise SiteError(UPGRADE_HINT)
                # A replica may have missed that someone was enabled and then disabled again.
                disabled_times = dict(session.connection.execute(_DISABLED_TIMES))
        else:
            disabled_times = read_change_times(gallery, "disabled_at")
        return select_inactive(gallery.list_people(), disabled_times, now, min_days)


def erase_listed_people(
    home: Home, entries: Sequence[InactivePerson], actor: str | None
) -> list[InactivePerson]:
    """Erase in one transaction those of `entries` whose rules are unchanged, and return them."""
    if not entries:
        return []
    erased = []
    with ReplicatedGallery(home) as gallery:
        with gallery.begin_change():
            _require_current_replica(home, gallery)
            for entry in entries:
                person = gallery.find_by_uid(entry.person.uid)
                if person and person.access == entry.person.access:
                    gallery.remove_person(person.name)
                    erased.append(entry)
        try:
            record_change(home, *[Event(EventType.REMOVED)] * len(erased), by=actor)
        finally:
            finish_erasure(home, gallery)
    return erased


def _require_current_replica(home: Home, gallery: ReplicatedGallery) -> None:
    """Raise `SiteError` in an outage, during which `begin_change` would queue the erasures."""
    if is_member(home):
        with SessionFactory(home).open_session(gallery) as session:
            if fetch_head(session.connection, gallery.replica) != gallery.replica.read_position():
                raise SiteError("This copy is out of date, so nobody was erased. Try again.")
