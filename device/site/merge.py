"""Computes the records that a site and a joining member share after the join."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, count

from lensfr.device.gallery import schema
from lensfr.device.gallery.changes import find_erasure_date, index_erasure_dates
from lensfr.device.gallery.names import compute_name_key
from lensfr.device.gallery.person import MAX_SAMPLES_PER_PERSON
from lensfr.device.gallery.replica import Replica
from lensfr.device.gallery.replica_records import (
    Record,
    Records,
    build_state,
    parse_field,
    select_kind,
    update_person_record,
)
from lensfr.errors import SiteError

_UNIQUE_COLUMNS = {"key": "name", "card": "card", "staff_key": "staff number"}
_MAX_BASE_NAME_LENGTH = 120


class Merge:
    """Starts from the site's records, and adds to them what the member brings.

    `duplicates` maps a local person's uid to that of the site's person with the same face. The
    merge runs in the caller's gallery transaction, because it can change local uids.
    """

    def __init__(
        self,
        replica: Replica,
        site: Records,
        member_name: str,
        is_door: bool,
        duplicates: dict[str, str],
    ) -> None:
        self.site: Records = {key: record for key, record in site.items() if record is not None}
        self.records = dict(self.site)  # the merged records
        self.local: Records = {}  # the member's records, with the uids and group names it will use
        self.notes: list[str] = []
        self._replica = replica
        self._name = member_name
        self._is_door = is_door
        self._duplicates = duplicates
        self._site_people = select_kind(site, "person")
        self._site_state = build_state(site, member_name)
        self._erasure_dates = index_erasure_dates(self._site_state.tombstones)
        # For a door that the site already knows, the site's records are newer than the joining
        # device's.
        self._is_known_door = ("door", member_name) in self.site
        self._owners: dict[str, dict[object, str]] = {}
        self._index_owners()

    def take_site_records(self, may_be_newer: bool) -> None:
        """Merge a replica that contributes only its tombstones.

        If the replica `may_be_newer` than the site, the PINs that it has replaced do not return.
        """
        self.local = self._read_local_records({})
        for uid, local in select_kind(self.local, "person").items():
            if may_be_newer and (site := self._site_people.get(uid)):
                self.records["person", uid] = site | self._resolve_pin(site, local)
        self._finish()

    def merge_diverged_replica(self, prefer_local: bool) -> None:
        """Add what only the replica has. `prefer_local` decides where both have a record."""
        self.local = self._read_local_records({})
        for key, record in self.local.items():
            if key[0] in ("group", "holiday", "door") and (prefer_local or key not in self.site):
                self.records[key] = record
        local_people = self._select_unerased_people()
        for uid in local_people.keys() & self._site_people.keys():
            local = local_people[uid]
            site = self._site_people[uid]
            merged = local if prefer_local else site | {"faces": _merge_samples(site, local)}
            self.records["person", uid] = merged | self._resolve_pin(
                merged, site if prefer_local else local
            )
        self._check_unique_values()
        self._index_owners()
        for uid, record in local_people.items():
            if uid not in self._site_people:
                self._add_person(uid, record, may_be_reenrolled=prefer_local)
        self._finish()

    def merge_standalone_gallery(self) -> None:
        """Add a gallery that is in no site. Its own people may use only this door."""
        group_names = self._choose_group_names()
        local_people = select_kind(
            self._read_local_records(group_names, assign_ids=False), "person"
        )
        used_uids = set(local_people)
        for uid, site_uid in self._duplicates.items():
            site = self._site_people.get(site_uid)
            local = local_people.get(uid)
            if not site or not local or site_uid in used_uids:
                continue
            if site["key"] == local["key"] and self._has_same_rules(local, site):
                self._replica.change_uid(uid, site_uid)
                used_uids.add(site_uid)
        self.local = self._read_local_records(group_names)
        self._index_owners()
        for uid, record in self._select_unerased_people().items():
            if uid in self._site_people:
                self._merge_shared_person(uid, record)
            else:
                self._add_newcomer(uid, record)
        self._add_groups_and_holidays(group_names)
        self._finish()

    def _read_local_records(self, group_names: dict[str, str], assign_ids: bool = True) -> Records:
        """Return the gallery's records, with its groups renamed by `group_names`."""
        keys = self._replica.list_keys()
        for kind, uid in keys:
            if kind == "person" and assign_ids:
                self._replica.samples.assign_ids(uid)
        records: Records = {}
        for (kind, key), record in self._replica.read_records(keys).items():
            if kind == "group":
                records[kind, group_names.get(key, key)] = record
            elif kind == "person" and record and record["groups"]:
                names = sorted(
                    group_names.get(name, name) for name in parse_field(record, "groups")
                )
                records[kind, key] = record | {"groups": schema.join_names(names)}
            else:
                records[kind, key] = record
        return records

    def _select_unerased_people(self) -> dict[str, Record]:
        people = select_kind(self.local, "person")
        return {uid: record for uid, record in people.items() if ("erasure", uid) not in self.site}

    def _choose_group_names(self) -> dict[str, str]:
        """Return the new name of each local group that has the name of one of the site's."""
        site_groups = {
            compute_name_key(name): group for name, group in self._site_state.groups.items()
        }
        local_groups = self._replica.people.groups.read_groups()
        local_keys = {compute_name_key(name) for name in local_groups}
        names = {}
        for name, group in local_groups.items():
            if compute_name_key(name) not in site_groups:
                continue
            for candidate in chain([name], self._generate_names(name)):
                site_group = site_groups.get(compute_name_key(candidate))
                if site_group and replace(site_group, name=name) == group:
                    names[name] = site_group.name
                    break
                if not site_group and compute_name_key(candidate) not in local_keys:
                    names[name] = candidate
                    break
        return names

    def _add_groups_and_holidays(self, group_names: dict[str, str]) -> None:
        people = select_kind(self.records, "person").values()
        used_names = {name for record in people for name in parse_field(record, "groups")}
        original_names = {new_name: name for name, new_name in group_names.items()}
        for name, record in select_kind(self.local, "group").items():
            if ("group", name) in self.site or (name in original_names and name not in used_names):
                continue
            self.records["group", name] = record
            if name in original_names:
                self.notes.append(
                    f"The site's group {original_names[name]} differs, so this door's is now "
                    f"{name}."
                )
        holidays = select_kind(self.local, "holiday")
        new_days = sorted(day for day in holidays if ("holiday", day) not in self.site)
        self.records |= {("holiday", day): holidays[day] for day in new_days}
        if new_days and self.site:
            self.notes.append(
                f"This door's holidays now hold at every door: {', '.join(new_days)}."
            )

    def _has_same_rules(self, local: Record, site: Record) -> bool:
        """Return whether the access rules are equal, and the cards and staff numbers compatible."""
        fields = ("enabled", "starts", "expires", "groups")
        return (
            all(local[field] == site[field] for field in fields)
            and parse_field(local, "hours") == parse_field(site, "hours")
            and all(
                local[column] in (None, site[column])
                or (not site[column] and local[column] not in self._owners[column])
                for column in ("card", "staff_key")
            )
        )

    def _merge_shared_person(self, uid: str, local: Record) -> None:
        """Keep the site's rules. If the local ones are the same, the person keeps this door."""
        site = self._site_people[uid]
        columns = {"faces": _merge_samples(site, local)} | self._resolve_pin(site, local)
        if self._is_door and not self._is_known_door:
            if self._has_same_rules(local, site):
                if (doors := parse_field(site, "doors")) is not None:
                    columns["doors"] = schema.join_names(sorted({*doors, self._name}))
                columns["card"] = site["card"] or local["card"]
                if not site["pin_hash"] and "pin_hash" not in site["revoked_fields"].split():
                    columns["pin_hash"] = local["pin_hash"]
                columns["staff_number"] = site["staff_number"] or local["staff_number"]
            else:
                self.notes.append(
                    f"{local['name']} is in the site already, whose access rules now hold in place "
                    "of this door's. See `lensfr people list`."
                )
        self.records["person", uid] = update_person_record(site, **columns)

    def _resolve_pin(self, kept: Record, discarded: Record) -> Record:
        """Return the columns that withdraw the PIN in `kept`, if `discarded` has replaced one."""
        was_replaced = "pin_hash" in discarded["revoked_fields"].split()
        if not was_replaced or kept["pin_hash"] in (None, discarded["pin_hash"]):
            return {}
        self.notes.append(
            f"This door and the site disagree about the PIN of {kept['name']}, so it is withdrawn. "
            "Issue another with `lensfr people pin`."
        )
        revoked_fields = sorted({*kept["revoked_fields"].split(), "pin_hash"})
        return {"pin_hash": None, "revoked_fields": " ".join(revoked_fields)}

    def _add_newcomer(self, uid: str, record: Record) -> None:
        record = record | {"doors": self._name if self._is_door else ""}
        if self._is_known_door and record["enabled"]:
            record["enabled"] = 0
            self.notes.append(
                f"{record['name']} is disabled, since the site's door {self._name} did not have "
                "them. Enable them if they belong here."
            )
        if not self._is_door:
            self.notes.append(f"{record['name']} may use no door yet. See `lensfr people doors`.")
        self._add_person(uid, record)

    def _add_person(self, uid: str, record: Record, may_be_reenrolled: bool = False) -> None:
        """Add a person whom the site lacks, and resolve their conflicts with the site's people."""
        name = record["name"]
        columns: Record = {}
        if record["key"] in self._owners["key"]:
            name = columns["name"] = self._choose_unused_name(name)
            self._owners["key"][compute_name_key(name)] = name
            self.notes.append(
                f"The site has another {record['name']}, so this door's is now {name}."
            )
        if owner := self._owners["card"].get(record["card"]):
            columns["card"] = None
            self.notes.append(f"Card {record['card']} is the site's {owner}'s, so {name} has none.")
        number = record["staff_number"]
        if owner := self._owners["staff_key"].get(record["staff_key"]):
            columns["staff_number"] = None
            self.notes.append(f"Staff number {number} is the site's {owner}'s, so {name} has none.")
        was_erased = find_erasure_date(self._erasure_dates, record["name"], number)
        if was_erased and record["enabled"] and not may_be_reenrolled:
            columns["enabled"] = 0
            self.notes.append(
                f"{name} is disabled, since someone of that name or number was removed from the "
                "site. Enable them if they belong here."
            )
        if original := self._site_state.people.get(self._duplicates.get(uid, "")):
            columns["duplicate_of"] = (
                self._site_people[original.uid]["duplicate_of"] or original.uid
            )
            note = f"{name} has the same face as the site's {original.name}. Both are kept"
            if original.may_use_this_door:  # a door denies a face that matches two of its people
                columns["doors"] = ""
                note += f", but here they come in as {original.name}"
            self.notes.append(
                f"{note}. If they are one person, give one all their doors, and remove the other."
            )
        self.records["person", uid] = update_person_record(record, **columns)

    def _finish(self) -> None:
        """Add the member's door, and apply the tombstones of both sides."""
        if self._is_door:
            self.records["door", self._name] = {}
        for uid, tombstone in select_kind(self.local, "erasure").items():
            self.records.setdefault(("erasure", uid), tombstone)
            self.records.pop(("person", uid), None)
        for uid, record in select_kind(self.local, "person").items():
            if ("erasure", uid) in self.site:
                self.notes.append(
                    f"{record['name']} was removed from the site, and is erased here."
                )

    def _list_surviving_people(self) -> list[Record]:
        """Return the merged people, without those whom a local tombstone will erase."""
        people = select_kind(self.records, "person")
        return [record for uid, record in people.items() if ("erasure", uid) not in self.local]

    def _index_owners(self) -> None:
        """Index the name of each merged person by their unique values."""
        people = self._list_surviving_people()
        self._owners = {
            column: {record[column]: record["name"] for record in people if record[column]}
            for column in _UNIQUE_COLUMNS
        }

    def _check_unique_values(self) -> None:
        people = self._list_surviving_people()
        for column, label in _UNIQUE_COLUMNS.items():
            counts = Counter(record[column] for record in people if record[column])
            if names := [record["name"] for record in people if counts[record[column]] > 1]:
                raise SiteError(
                    f"This door and the server give the same {label} to different people "
                    f"({', '.join(names)}). Change it at a door that follows the server, and join "
                    "again."
                )

    def _choose_unused_name(self, name: str) -> str:
        return next(
            candidate
            for candidate in self._generate_names(name)
            if compute_name_key(candidate) not in self._owners["key"]
            and not self._replica.find_uid(compute_name_key(candidate))
        )

    def _generate_names(self, name: str) -> Iterator[str]:
        """Yield "Ada (back)", "Ada (back 2)" and so on."""
        base_name = name[:_MAX_BASE_NAME_LENGTH]
        yield f"{base_name} ({self._name})"
        for number in count(2):
            yield f"{base_name} ({self._name} {number})"


def _merge_samples(site: Record, local: Record) -> list[str]:
    """Return the site's sample ids, followed by the local ones that the site has not erased."""
    excluded_ids = {*site["faces"], *site["erased_samples"].split()}
    extra_ids = [sample_id for sample_id in local["faces"] if sample_id not in excluded_ids]
    return [*site["faces"], *extra_ids][:MAX_SAMPLES_PER_PERSON]
