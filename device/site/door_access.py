"""Gives a new door the people of an existing one."""

from typing import NamedTuple

from lensfr.device.gallery.person import Group, Person, select_groups_at_door
from lensfr.device.gallery.repository import GalleryRepository
from lensfr.errors import GalleryError


class CopiedAccess(NamedTuple):
    people: list[Person]  # people who could not use the target door before, and now may
    groups: list[Group]  # groups that gained the target door
    skipped: list[Person]  # people whose doors were set by hand, and are left unchanged


def copy_door_access(gallery: GalleryRepository, source: str, target: str) -> CopiedAccess:
    """Add the door `target` to every person's and group's list of doors that has `source`."""
    with gallery.begin_change():
        (source,) = gallery.groups.resolve_door_names([source]) or ()
        (target,) = gallery.groups.resolve_door_names([target]) or ()
        before = {person.uid: person for person in gallery.list_people()}
        groups = [
            gallery.groups.change_group(group.name, doors=(*group.doors, target))
            for group in gallery.groups.read_groups().values()
            if group.doors and source in group.doors and target not in group.doors
        ]
        skipped = []
        for person in before.values():
            doors = person.access.doors
            if doors and source in doors and target not in doors:
                if "doors" in person.revoked_fields:
                    skipped.append(person)
                else:
                    gallery.change_access(person.name, manual=False, doors=(*doors, target))
        admitted = [
            person
            for person in gallery.list_people()
            if _may_use(person, target) and not _may_use(before[person.uid], target)
        ]
        if names := [person.name for person in admitted if not _may_use(person, source)]:
            raise GalleryError(
                f"Through their groups, that would also give {target} to {', '.join(names)}, who "
                f"may not use {source}. Change their doors or groups first."
            )
    return CopiedAccess(admitted, groups, skipped)


def _may_use(person: Person, door: str) -> bool:
    return bool(select_groups_at_door(door, person.access.doors, person.groups))
