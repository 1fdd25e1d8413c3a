"""The groups (access levels) in a gallery, and the names of the site's doors."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import replace
from sqlite3 import Connection
from typing import TypedDict, Unpack

from lensfr.device.gallery.access import Names
from lensfr.device.gallery.names import clean_name, compute_name_key
from lensfr.device.gallery.person import Group
from lensfr.device.gallery.schedule import Hours
from lensfr.device.gallery.schema import decode_schedule, join_names, split_names
from lensfr.device.storage.database import SqliteDatabase
from lensfr.errors import GalleryError

BeginChange = Callable[[], AbstractContextManager[Connection]]
# Reserved words, which a user types in place of a list of names.
NO_GROUP_WORDS = ("none", "-", "n/a")
EVERY_DOOR_WORDS = ("all", "any", "every door", "all doors")


class GroupChanges(TypedDict, total=False):
    hours: Hours | None
    doors: Names | None


class GroupRepository:
    def __init__(self, database: SqliteDatabase, begin_change: BeginChange) -> None:
        self._database = database
        self._begin_change = begin_change

    def read_groups(self) -> dict[str, Group]:
        """Return every group, by name."""
        with self._database.read_transaction() as db:
            rows = db.execute("SELECT name, hours, doors FROM groups ORDER BY name").fetchall()
        return {name: _decode_group(name, hours, doors) for name, hours, doors in rows}

    def get_group(self, name: str) -> Group:
        (canonical_name,) = self.resolve_group_names([name])
        return self.read_groups()[canonical_name]

    def count_members(self) -> Counter[str]:
        """Return the number of members of each group."""
        counts = Counter[str]()
        with self._database.read_transaction() as db:
            for names, count in db.execute("SELECT groups, count(*) FROM people GROUP BY groups"):
                counts.update(dict.fromkeys(split_names(names) or (), count))
        return counts

    def add_group(self, name: str, **rules: Unpack[GroupChanges]) -> Group:
        name = clean_label(name, "group")
        with self._begin_change():
            if compute_name_key(name) in map(compute_name_key, self.read_groups()):
                raise GalleryError(f"There is already a group {name}. Change it, or rename this.")
            return self._write_group(Group(name, **rules))

    def change_group(self, name: str, **rules: Unpack[GroupChanges]) -> Group:
        with self._begin_change():
            return self._write_group(replace(self.get_group(name), **rules))

    def rename_group(self, name: str, new_name: str) -> Group:
        """Rename a group, in its members' access rules too."""
        new_name = clean_label(new_name, "group")
        with self._begin_change() as db:
            group = self.get_group(name)
            db.execute("DELETE FROM groups WHERE name = ?", [group.name])
            renamed_group = self.add_group(new_name, hours=group.hours, doors=group.doors)
            for (stored_names,) in db.execute("SELECT DISTINCT groups FROM people").fetchall():
                names = set(split_names(stored_names) or ())
                if group.name in names:
                    new_names = join_names(tuple(sorted(names - {group.name} | {new_name})))
                    query = "UPDATE people SET groups = ? WHERE groups = ?"
                    db.execute(query, [new_names, stored_names])
        return renamed_group

    def remove_group(self, name: str) -> Group:
        with self._begin_change() as db:
            group = self.get_group(name)
            if member_count := self.count_members()[group.name]:
                noun = "member" if member_count == 1 else "members"
                raise GalleryError(
                    f"{group.name} has {member_count:,} {noun}, who could be left without access "
                    "rules. Put them in another group first."
                )
            db.execute("DELETE FROM groups WHERE name = ?", [group.name])
        return group

    def list_door_names(self) -> list[str]:
        """Return the name of every door in the site."""
        with self._database.read_transaction() as db:
            return [name for (name,) in db.execute("SELECT name FROM doors ORDER BY name")]

    def resolve_group_names(self, names: Iterable[str]) -> Names:
        """Return the canonical names of the groups in `names`, sorted."""
        return _resolve_names(names, self.read_groups(), "group", "Add it with `lensfr groups add`")

    def resolve_door_names(self, names: Iterable[str] | None) -> Names | None:
        """Return the canonical names of the doors in `names`, sorted. None is every door."""
        if names is None:
            return None
        with self._database.read_transaction() as db:
            if not db.execute("SELECT 1 FROM site").fetchone():
                raise GalleryError(
                    "Doors can be chosen only in a site, and this door is in none. "
                    "See `lensfr site join`."
                )
        hint = "A door must join the site before it is named"
        return _resolve_names(names, self.list_door_names(), "door", hint)

    def _write_group(self, group: Group) -> Group:
        group = replace(group, doors=self.resolve_door_names(group.doors))
        with self._database.write_transaction() as db:
            db.execute(
                "INSERT OR REPLACE INTO groups VALUES (?, ?, ?)",
                [group.name, str(group.hours) if group.hours else None, join_names(group.doors)],
            )
        return group


def clean_label(name: str, kind: str) -> str:
    """Return the normalised name of a `kind` ("group" or "door"), or raise if it is reserved."""
    if not name.strip():
        raise GalleryError(f"The name is empty. Give the {kind} a name.")
    name = clean_name(name)
    if set(name) & set(",;") or compute_name_key(name) in (*NO_GROUP_WORDS, *EVERY_DOOR_WORDS):
        raise GalleryError(
            f'A {kind} cannot be called {name!r}. Choose a name without "," or ";", and other '
            'than "none" or "all".'
        )
    return name


def _decode_group(name: str, hours: str | None, doors: str | None) -> Group:
    """Return the group stored in a row. One whose schedule is damaged opens no door."""
    try:
        return Group(name, decode_schedule(hours), split_names(doors))
    except GalleryError:
        return Group(name, doors=())


def _resolve_names(names: Iterable[str], known_names: Iterable[str], kind: str, hint: str) -> Names:
    canonical_names = {compute_name_key(name): name for name in known_names}
    resolved_names = set()
    for name in names:
        if compute_name_key(name) not in canonical_names:
            choices = ", ".join(canonical_names.values())
            alternative = f", or choose from {choices}" if choices else ""
            raise GalleryError(f"There is no {kind} {name[:60]!r}. {hint}{alternative}.")
        resolved_names.add(canonical_names[compute_name_key(name)])
    return tuple(sorted(resolved_names))
