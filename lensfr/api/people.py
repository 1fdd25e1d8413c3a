"""`Installation.people`: listing, changing, importing, exporting and erasing people."""

import os
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Unpack

from lensfr.api.context import Context
from lensfr.api.export import Export
from lensfr.api.site import SiteApi
from lensfr.device.audit import person_events as entries
from lensfr.device.audit.erasure import erase_former_person, finish_erasure
from lensfr.device.audit.event import Event, EventType
from lensfr.device.audit.log import AuditLog
from lensfr.device.gallery.access import Access, AccessChanges
from lensfr.device.gallery.inactivity import InactivePerson
from lensfr.device.gallery.names import clean_name
from lensfr.device.gallery.parsing import parse_staff_number
from lensfr.device.gallery.person import Person, StoredFace
from lensfr.device.gallery.repository import GalleryRepository, Page
from lensfr.device.gallery.validation import validate_access_changes
from lensfr.device.roster.results import Import, ImportedPerson
from lensfr.device.site.inactive_people import erase_listed_people, list_inactive_people
from lensfr.errors import NotEnrolledError, StorageError


class PeopleApi:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._home = context.home

    def all(self) -> list[Person]:
        with self._context.open_gallery() as gallery:
            return gallery.list_people()

    def page(
        self, search: str = "", *, group: str | None = None, offset: int = 0, limit: int = 50
    ) -> Page:
        """Return the people whose name, staff number or card holds each word of `search`."""
        with self._context.open_gallery() as gallery:
            return gallery.read_page(search, group, offset, limit)

    def get(self, name: str) -> Person:
        with self._context.open_gallery() as gallery:
            return gallery.get_person(name)

    def with_id(self, uid: str) -> Person:
        """Return the person with this `uid`, which no rename changes."""
        with self._context.open_gallery() as gallery:
            if person := gallery.find_by_uid(str(uid).replace("-", "")):
                return person
        raise NotEnrolledError("That person is not enrolled any more.")

    def add(self, name: str, **access: Unpack[AccessChanges]) -> Person:
        """Add a person without a face, whom only a card or a visitor's PIN can admit."""
        name = clean_name(name)
        with self._context.open_gallery() as gallery:
            with gallery.begin_change():
                gallery.add_person(name)
                person = gallery.change_access(name, **validate_access_changes(access))
            self._context.record_events(entries.build_enrolled_event(person), gallery=gallery)
        return person

    def issue_pin(self, name: str, with_face: bool = False) -> str:
        """Give a person a new PIN, and return it. Only its hash is stored.

        Someone with an end time and no staff number gets a longer PIN that admits by itself,
        unless `with_face`.
        """
        with self._context.open_gallery() as gallery:
            with gallery.begin_change():
                pin = gallery.issue_pin(name, with_face)
                person = gallery.get_person(name)
            self._context.record_events(
                Event(EventType.PIN_CHANGED, person.name, "issued"), gallery=gallery
            )
        return pin

    def withdraw_pin(self, name: str) -> Person:
        with self._context.open_gallery() as gallery:
            person = gallery.change_access(name, pin_hash=None)
            self._context.record_events(
                Event(EventType.PIN_CHANGED, person.name, "withdrawn"), gallery=gallery
            )
        return person

    def reset_learning(self, name: str) -> Person:
        """Erase what this door has learnt of a person's face. Their enrolment stays."""
        with self._context.open_gallery() as gallery:
            person = gallery.delete_learnt_samples(name)
            self._context.record_events(
                Event(EventType.LEARNING_RESET, person.name), gallery=gallery
            )
            gallery.database.truncate_wal()
        return person

    def change(self, name: str, **changes: Unpack[AccessChanges]) -> Person:
        """Apply all of `changes` or none. None lifts a rule, or takes the card away."""
        with self._context.open_gallery() as gallery:
            person = gallery.change_access(name, **validate_access_changes(changes))
            if changes:
                self._context.record_events(
                    entries.build_access_changed_event(person), gallery=gallery
                )
        return person

    def rename(self, name: str, new_name: str) -> Person:
        """Rename a person, whose samples, access rules and log entries follow."""
        return self._apply_logged_change(name, lambda people: people.rename_person(name, new_name))

    def set_staff_number(self, name: str, number: str | int | None) -> Person:
        text = parse_staff_number("" if number is None else str(number))
        return self._apply_logged_change(name, lambda people: people.set_staff_number(name, text))

    def edit(
        self,
        name: str,
        new_name: str | None = None,
        staff_number: str | None = None,
        **changes: Unpack[AccessChanges],
    ) -> Person:
        """Change the name, staff number and rules atomically. None keeps the name or number."""
        if new_name is None and staff_number is None:
            return self.change(name, **changes)

        def change(gallery: GalleryRepository) -> Person:
            person = gallery.change_access(name, **validate_access_changes(changes))
            if staff_number is not None:
                person = gallery.set_staff_number(name, parse_staff_number(staff_number))
            return (
                person
                if new_name in (None, person.name)
                else gallery.rename_person(name, new_name or "")
            )

        return self._apply_logged_change(name, change)

    def faces(self, name: str) -> list[StoredFace]:
        from lensfr.device.gallery.samples import read_samples

        with self._context.open_gallery() as gallery, gallery.database.read_transaction():
            return read_samples(gallery.database, gallery.get_person(name).id)

    def remove_face(self, name: str, face: int) -> Person:
        """Erase the person's sample whose `StoredFace.id` is `face`."""
        with self._context.open_gallery() as gallery:
            person = gallery.remove_sample(name, face)
            self._context.record_events(entries.build_sample_removed_event(person), gallery=gallery)
            gallery.database.truncate_wal()
        return person

    def export(self, name: str) -> Export:
        """Return all the data held on a person, including every door's events in a site."""
        from lensfr.device.gallery.learnt_samples import LearntSampleRepository

        site = SiteApi(self._context)
        if site.name:
            site.sync()
        with self._context.open_gallery() as gallery, gallery.database.read_transaction():
            person = gallery.get_person(name)
            learnt = LearntSampleRepository(gallery.database).read_samples(person.id)
        with AuditLog(self._home.log) as log:
            events = (
                site.events({"person": person.name})
                if site.name
                else log.search_events(person=person.name)
            )
            export = Export(person, self.faces(name), list(events), learnt)
        self._context.record_events(Event(EventType.EXPORTED, person.name))
        return export

    def import_from(
        self,
        folder: str | os.PathLike[str] | None = None,
        roster: str | os.PathLike[str] | None = None,
        *,
        columns: Mapping[str, str] | None = None,
        ignore: Iterable[str] = (),
        ignore_others: bool = False,
        sheet: str | None = None,
        encoding: str | None = None,
        disable_missing: bool = False,
        bring_back: bool = False,
        without_photos: bool = False,
        confirm: Iterable[str] = (),
        dry_run: bool = False,
        progress: Callable[[ImportedPerson], None] | None = None,
        should_stop: Callable[[], bool] = lambda: False,
    ) -> Import:
        """Enrol a `folder` of photos, apply a CSV or .xlsx `roster`, or do both.

        `columns` gives headings their roles. `confirm` names the people whose changes apply even if
        they need confirmation. With `without_photos`, a row that has a card and no photo adds a
        person without a face. `progress` is called with each person's result. A roster that is not
        understood raises `LensfrError`, whereas one person's problem is in the result.
        Once `should_stop` returns true, nobody else's photos are enrolled.
        """
        from lensfr.api.importing import import_people
        from lensfr.device.roster.columns import ColumnOptions
        from lensfr.device.roster.plan import ImportRequest

        ignored = (ignore,) if isinstance(ignore, str) else tuple(ignore)
        request = ImportRequest(
            directory=None if folder is None else Path(folder),
            roster_path=None if roster is None else Path(roster),
            column_options=ColumnOptions(columns or {}, ignored, ignore_others, sheet, encoding),
            disable_missing=disable_missing,
            bring_back=bring_back,
            without_photos=without_photos,
            confirmed_names=(confirm,) if isinstance(confirm, str) else tuple(confirm),
            dry_run=dry_run,
        )
        return import_people(self._context, request, progress or (lambda _: None), should_stop)

    def remove(self, name: str) -> Person:
        """Erase a person with their samples and embeddings, and redact them from the log."""
        name = clean_name(name)
        with self._context.open_gallery() as gallery:
            try:
                if not gallery.find_by_name(name) and erase_former_person(
                    self._home, gallery, name
                ):
                    # The person exists only in the log.
                    person = Person(0, name, "", 0, Access(enabled=False))
                else:
                    person = gallery.remove_person(name)
                self._context.record_events(Event(EventType.REMOVED), gallery=gallery)
            except (NotEnrolledError, StorageError):
                with suppress(StorageError):
                    finish_erasure(self._home, gallery)
                raise
            finish_erasure(self._home, gallery)
        return person

    def list_inactive(self, days: int = 0) -> list[InactivePerson]:
        """Return those who have been expired or disabled for at least `days`, longest first."""
        return list_inactive_people(self._home, time.time(), days)

    def erase_inactive(self, entries: Iterable[InactivePerson]) -> list[InactivePerson]:
        """Erase the people that `list_inactive` returned, and return those who were erased.

        Anyone whose access rules have changed since the listing is kept.
        """
        erased = erase_listed_people(self._home, list(entries), self._context.by)
        self._context.record_events()  # sends the events to a site
        return erased

    def _apply_logged_change(
        self, name: str, change: Callable[[GalleryRepository], Person]
    ) -> Person:
        with self._context.open_gallery() as gallery:
            with gallery.begin_change():
                before = gallery.get_person(name)
                after = change(gallery)
            self._context.record_events(
                *entries.build_change_events(before, after), gallery=gallery
            )
        return after
