"""What an import did, or what a dry run would do."""

from dataclasses import dataclass, field
from pathlib import Path

from lensfr.device.gallery.person import Person


@dataclass(frozen=True)
class ImportedPerson:
    """The result of an import for one person."""

    name: str  # as the roster or the photo spells it
    before: Person | None  # None if they were not enrolled
    after: Person | None
    problem: str | None = None  # the narrowing changes are applied even if this is set
    listed: bool = True  # whether the person has a row in the roster
    photos: int = 0  # the number of files that were read
    left_out: list[str] = field(default_factory=list)  # each unused photo, with the reason
    unconfirmed: list[str] = field(default_factory=list)  # changes withheld until confirmed
    # For each confirmed change, why it needed confirmation.
    confirmed: list[str] = field(default_factory=list)

    @property
    def changed(self) -> bool:
        return self.after != self.before


@dataclass(frozen=True)
class Import:
    """The result of an import."""

    people: list[ImportedPerson]  # one for each row, and for each person with photos and no row
    missing: list[ImportedPerson]  # one for each enrolled person who has no row
    roster: Path | None  # the roster file that was read
    notes: list[str]

    @property
    def ok(self) -> bool:
        return not any(result.problem for result in (*self.people, *self.missing))
