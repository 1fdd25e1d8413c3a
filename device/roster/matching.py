"""Finds the enrolled person whom each row is about, and the row that each photo belongs to."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path

from lensfr.device.gallery.changes import Change, compare_people
from lensfr.device.gallery.names import compute_file_name_key, compute_name_key, split_search_words
from lensfr.device.gallery.person import Person
from lensfr.device.gallery.schema import compute_staff_key
from lensfr.device.roster.entries import Entry

_MIN_HINT_SIMILARITY = 0.8


@dataclass
class Step:
    """The work of an import for one person."""

    entry: Entry
    person: Person | None  # None if they are not enrolled
    gallery_name: str  # the name that they are to have in the gallery
    photo_paths: list[Path] | None = None
    is_listed: bool = True
    is_faceless: bool = False  # a newcomer who is added with a card and no face
    # Changes of identity that need confirmation: a rename, or the return of an erased person.
    identity_changes: list[Change] = field(default_factory=list)
    is_confirmed: bool = False  # whether the user has confirmed this person's changes

    def add_error(self, message: str) -> None:
        """Limit this step to narrowing changes. The first error is the one that is reported."""
        self.entry.error = self.entry.error or message


class PersonIndex:
    """The enrolled people, by name and by staff number."""

    def __init__(self, people: Sequence[Person]) -> None:
        self.people = people
        self._by_name = {compute_name_key(person.name): person for person in people}
        self._by_file_name = {compute_file_name_key(person.name): person for person in people}
        self._by_staff_number = {
            compute_staff_key(person.staff_number): person
            for person in people
            if person.staff_number
        }
        self._by_spelling = defaultdict(list)
        for person in people:
            self._by_spelling[_normalise_spelling(person.name)].append(person)

    def find_by_name(self, name: str) -> Person | None:
        return self._by_name.get(compute_name_key(name)) or self._by_file_name.get(
            compute_file_name_key(name)
        )

    def find_by_staff_number(self, staff_number: str | None) -> Person | None:
        return self._by_staff_number.get(compute_staff_key(staff_number)) if staff_number else None

    def find_by_spelling(self, name: str) -> Person | None:
        """Return the only person with `name`, apart from accents, punctuation and word order."""
        people = self._by_spelling.get(_normalise_spelling(name), [])
        return people[0] if len(people) == 1 else None

    def find_similar_name(self, name: str) -> str | None:
        """Return the enrolled name that `name` is most likely a misspelling of, if there is one."""
        spelling = _normalise_spelling(name)
        matches = get_close_matches(spelling, self._by_spelling, 1, _MIN_HINT_SIMILARITY)
        return self._by_spelling[matches[0]][0].name if matches else None


class LabelIndex:
    """Finds the owner of a photo by its label: a name, a staff number, or both."""

    def __init__(self, steps: Sequence[Step], people: PersonIndex) -> None:
        self._people = people
        self._by_person_id = {step.person.id: step for step in steps if step.person}
        self._by_name: dict[str, Step] = {}
        self._by_staff_number: dict[str, Step] = {}
        self._by_spelling = defaultdict(list)
        for step in steps:
            name = step.entry.name
            if staff_number := step.entry.staff_number:
                self._by_staff_number.setdefault(compute_staff_key(staff_number), step)
                for label in (f"{name} {staff_number}", f"{staff_number} {name}"):
                    self._by_spelling[_normalise_label(label)].append(step)
            if compute_file_name_key(name) == compute_file_name_key(
                step.gallery_name
            ):  # a name that a namesake shares identifies neither
                self._by_name.setdefault(compute_file_name_key(name), step)
                self._by_spelling[_normalise_label(name)].append(step)

    def find_step(self, label: str) -> Step | None:
        """Return the step of the row that `label` names."""
        step = self._by_name.get(compute_file_name_key(label)) or self._by_staff_number.get(
            compute_staff_key(label)
        )
        if step:
            return step
        if person := self.find_person(label):
            return self._by_person_id.get(person.id)
        steps = self._by_spelling.get(_normalise_label(label), [])
        return steps[0] if len(steps) == 1 else None

    def find_person(self, label: str) -> Person | None:
        """Return the enrolled person whom `label` names."""
        return self._people.find_by_name(label) or self._people.find_by_staff_number(label)

    def is_known_label(self, label: str) -> bool:
        return bool(self.find_step(label) or self.find_person(label))


def match_entries(entries: Sequence[Entry], people: PersonIndex) -> list[Step]:
    """Return a step for each of `entries`. One that does not identify one person gets an error."""
    name_counts = Counter(compute_file_name_key(entry.name) for entry in entries if entry.name)
    number_counts = Counter(
        compute_staff_key(entry.staff_number) for entry in entries if entry.staff_number
    )
    steps = []
    for entry in entries:
        is_name_repeated = name_counts[compute_file_name_key(entry.name)] > 1
        if entry.staff_number:
            step = _match_by_staff_number(entry, entry.staff_number, is_name_repeated, people)
            if number_counts[compute_staff_key(entry.staff_number)] > 1:
                step.add_error("The roster has this staff number more than once. Keep one row.")
        else:
            person = people.find_by_name(entry.name)
            step = Step(entry, person, person.name if person else entry.name)
            if is_name_repeated:
                step.add_error(
                    "The roster has this name more than once. Keep one row, or give each a staff "
                    "number."
                )
        if not (step.person or entry.is_name_readable or entry.error):
            step.add_error("The name is garbled. Correct it, and save the file as CSV in UTF-8.")
        steps.append(step)
    row_counts = Counter(step.person.id for step in steps if step.person)
    for step in steps:
        if step.person and row_counts[step.person.id] > 1:
            step.add_error(f"The roster has more than one row for {step.person.name}. Keep one.")
    return steps


def _match_by_staff_number(
    entry: Entry, staff_number: str, is_name_repeated: bool, people: PersonIndex
) -> Step:
    holder = people.find_by_staff_number(staff_number)
    if not entry.name:
        entry.name = holder.name if holder else staff_number
        step = Step(entry, holder, entry.name)
        if not holder:
            step.add_error(f"Nobody has the staff number {staff_number}. Give the row a name.")
        return step
    named_person = people.find_by_name(entry.name)
    if named_person and (named_person is holder or not (holder or named_person.staff_number)):
        return Step(entry, named_person, named_person.name)

    # Names in the gallery are unique, so a namesake's name gets their staff number.
    has_namesake = is_name_repeated or bool(named_person and named_person.staff_number)
    qualified_name = f"{entry.name} ({staff_number})"
    step = Step(entry, holder, qualified_name if has_namesake else entry.name)
    if holder is None:
        return step
    extends_row_name = set(split_search_words(entry.name)) <= set(split_search_words(holder.name))
    is_qualified = (has_namesake and extends_row_name) or holder.name == qualified_name
    if is_qualified or not entry.is_name_readable:
        step.gallery_name = holder.name
    elif named_person and not has_namesake:
        step.add_error(
            f"Staff number {staff_number} is {holder.name}'s, and {named_person.name} is someone "
            f"else, who is unchanged. Correct the row."
        )
    renamed = replace(holder, name=step.gallery_name if entry.is_name_readable else entry.name)
    step.identity_changes = [
        change for change in compare_people(holder, renamed) if change.needs_confirmation
    ]
    return step


def _normalise_label(label: str) -> str:
    """Return `label` without accents or punctuation. "Wei Li" and "Li Wei" remain different."""
    surname, _, given_names = label.partition(",")  # as in "Lovelace, Ada"
    return " ".join(split_search_words(f"{given_names} {surname}"))


def _normalise_spelling(name: str) -> str:
    """Return the words of `name` in alphabetical order, without accents or punctuation."""
    return " ".join(sorted(split_search_words(name)))
