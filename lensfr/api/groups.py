"""`Installation.groups`: access levels that give many people the same hours and doors."""

from typing import Unpack

from lensfr.api.context import Context
from lensfr.device.audit.event import Event, EventType
from lensfr.device.gallery.groups import GroupChanges
from lensfr.device.gallery.person import Group
from lensfr.device.gallery.validation import validate_access_changes


class GroupsApi:
    def __init__(self, context: Context) -> None:
        self._context = context

    def all(self) -> list[Group]:
        with self._context.open_gallery() as gallery:
            return list(gallery.groups.read_groups().values())

    def members(self) -> dict[str, int]:
        """Return the number of members of each group. `people.page(group=...)` lists them."""
        with self._context.open_gallery() as gallery:
            counts = gallery.groups.count_members()
            return {name: counts[name] for name in gallery.groups.read_groups()}

    def add(self, name: str, **rules: Unpack[GroupChanges]) -> Group:
        with self._context.open_gallery() as gallery:
            return self._log_change(
                gallery.groups.add_group(name, **validate_access_changes(rules))
            )

    def change(
        self, name: str, *, new_name: str | None = None, **rules: Unpack[GroupChanges]
    ) -> Group:
        """Set `hours` or `doors`, for which None lifts the rule. With `new_name`, rename it too."""
        with self._context.open_gallery() as gallery, gallery.begin_change():
            group = gallery.groups.change_group(name, **validate_access_changes(rules))
            if new_name is not None:
                group = gallery.groups.rename_group(name, new_name)
        state = None if new_name is None else f"renamed from {name}; {group.describe()}"
        return self._log_change(group, state)

    def remove(self, name: str) -> Group:
        """Delete a group, which must have no members."""
        with self._context.open_gallery() as gallery:
            return self._log_change(gallery.groups.remove_group(name), "removed")

    def _log_change(self, group: Group, state: str | None = None) -> Group:
        reason = f"{group.name}: {state or group.describe()}"
        self._context.record_events(Event(EventType.GROUP_CHANGED, reason=reason))
        return group
