"""Gives each column of a roster its role. A column with values is never ignored silently."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from string import ascii_uppercase

from lensfr.device.gallery.names import compute_name_key
from lensfr.device.roster.table import Row, Table
from lensfr.errors import LensfrError

# For each role, a pattern for its headings in lower case, without spaces or punctuation.
ROLE_PATTERNS = {
    "name": "(full|person|display|employee|member)?name|person",
    "first": "(first|given|fore)name",
    "last": "(last|family|sur)name",
    "staff": "(staff|employee|personnel|payroll)(number|num|no|nr|id)",
    "card": "(card|badge|fob)(number|num|no|nr|id)?",
    "expires": "expir(es|y|ation|e)(date|on)?|valid(until|to)|until|enddate|lastday",
    "starts": "(start|begin)s?(date|on)?|(valid)?from|firstday",
    "hours": "(access)?(hours|times)|schedule",
    "days": "(access)?days",
    "group": "(access)?groups?",
    "doors": "(access)?doors?",
    "enabled": "enabled|active|status",
    "disabled": "disabled|inactive|blocked|revoked|suspended",
    "consent": "(biometrics?|(face|facial)(recognition)?)?consent(ed|given)?",
}
NAME_ROLES = ("name", "first", "last")
IDENTITY_ROLES = (*NAME_ROLES, "staff")

_HEADING = re.compile("|".join(f"(?P<{role}>{text})" for role, text in ROLE_PATTERNS.items()))
_HIRE_DATE = re.compile(
    "(hire|hiring|join|joining)date|date(of)?(hired?|joined|joining)|hired(on)?"
)
# Matches the bracketed format hints that are dropped from a heading. Other bracketed words may
# change the meaning, as in "Status (blocked?)".
_FORMAT_HINT = re.compile(r"\(([dmy./ -]+|y(es)? ?/ ?no?|true ?/ ?false|optional|required)\)")
# Roles that several columns may share, in which case the strictest value applies.
_COMBINABLE_ROLES = ("expires", "starts", "enabled")
_MAX_TITLE_ROW_COUNT = 50
_MAX_HEADING_LENGTH = 200


@dataclass(frozen=True)
class ColumnOptions:
    """The user's options for reading a roster. A column is named by its heading or its letter."""

    roles: Mapping[str, str] = field(default_factory=dict)  # by column
    ignored: tuple[str, ...] = ()
    ignore_others: bool = False
    sheet: str | None = None
    encoding: str | None = None  # of a CSV file

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise LensfrError(
                f"{self.encoding!r} is not an encoding. Give one such as cp1250 or mac_roman."
            ) from None
        for heading, role in self.roles.items():
            if role not in ROLE_PATTERNS:
                raise LensfrError(
                    f"{role!r} is not a role. Choose one of {', '.join(ROLE_PATTERNS)}."
                )
            if compute_name_key(heading) in map(compute_name_key, self.ignored):
                raise LensfrError(f"The column {heading!r} has a role and is ignored. Choose one.")

    def find_role(self, heading: str) -> str | None:
        """Return the role that the user gave `heading`, or else the one that its words imply."""
        key = compute_name_key(heading[:_MAX_HEADING_LENGTH])
        for mapped_heading, role in self.roles.items():
            if key and compute_name_key(mapped_heading) == key:
                return role
        return _infer_role(key)

    def count_headings(self, cells: list[str]) -> int:
        """Return how many `cells` are headings, or 0 if they cannot identify a person."""
        roles = [role for cell in cells if cell and (role := self.find_role(cell))]
        identifies_people = "name" in roles or "staff" in roles or {"first", "last"} <= set(roles)
        return len(roles) if identifies_people else 0


@dataclass(frozen=True)
class Layout:
    """Which columns of a roster are read, and as what."""

    columns: dict[str, list[int]]  # column indices by role
    # Columns whose heading is not understood, and whose role the user gave.
    custom_columns: frozenset[int]
    ignored_labels: list[str]  # headings of the columns that have values and are not read

    def get_columns(self, *roles: str) -> list[int]:
        return [column for role in roles for column in self.columns.get(role, ())]


def find_heading_row(table: Table, options: ColumnOptions) -> int:
    """Return the index of the row with the most headings. A title above it may have a few too."""
    counts = [options.count_headings(row.cells) for row in table.rows[:_MAX_TITLE_ROW_COUNT]]
    if not any(counts):
        raise LensfrError(
            f"{table.path} has no row of headings. Put headings such as name, card, expires and "
            'hours above the rows, or name the column of names with --column "HEADING=name".'
        )
    return counts.index(max(counts))


def assign_roles(table: Table, heading_index: int, options: ColumnOptions) -> Layout:
    """Return the layout of `table`, whose headings are in `table.rows[heading_index]`."""
    headings = table.rows[heading_index]
    rows = [row for row in table.rows[heading_index + 1 :] if row.cells != headings.cells]
    filled = {column for row in rows for column, cell in enumerate(row.cells) if cell}
    ignored = {
        column for name in options.ignored for column in _find_columns(table, headings, name)
    }
    mapped_roles = {
        column: role
        for name, role in options.roles.items()
        for column in _find_columns(table, headings, name)
    }
    roles = {
        column: mapped_roles.get(column) or options.find_role(headings.get_cell(column))
        for column in sorted({*filled, *range(len(headings.cells))} - ignored)
    }
    columns: dict[str, list[int]] = {}
    unknown = []
    for column in sorted(filled - ignored):
        if role := roles[column]:
            columns.setdefault(role, []).append(column)
        elif "starts" not in roles.values() and _is_hire_date(headings.get_cell(column)):
            columns.setdefault("starts", []).append(column)
        else:
            unknown.append(column)
    _check_duplicate_roles(table, headings, columns, mapped_roles)
    if unknown and not options.ignore_others:
        raise LensfrError(_explain_unknown_columns(table, headings, rows, unknown))
    for column, role in roles.items():
        if role and column not in filled and _is_needed_when_empty(role, columns, mapped_roles):
            columns.setdefault(role, []).append(column)
        if role == "enabled" and "consent" in headings.get_cell(column).lower():
            columns.setdefault("consent", []).append(column)
    if filled and not columns.keys() & IDENTITY_ROLES:
        raise LensfrError(f"{table.path} has no column of names left. Do not ignore that one.")
    used = {column for indices in columns.values() for column in indices}
    _check_formulas(table, headings, used)
    return Layout(
        columns,
        frozenset(column for column in mapped_roles if not _infer_role(headings.get_cell(column))),
        [_format_label(headings, column) for column in sorted(filled - used)],
    )


def _infer_role(heading: str) -> str | None:
    heading = compute_name_key(heading[:_MAX_HEADING_LENGTH])
    # Any bracketed text may be dropped from the heading of a column that restricts nothing.
    for brackets, roles in ((_FORMAT_HINT, ROLE_PATTERNS), (r"\(.*\)", (*IDENTITY_ROLES, "card"))):
        match = _HEADING.fullmatch(_strip_punctuation(re.sub(brackets, "", heading)))
        if match and match.lastgroup in roles:
            return match.lastgroup
    return None


def _is_hire_date(heading: str) -> bool:
    return bool(_HIRE_DATE.fullmatch(_strip_punctuation(_FORMAT_HINT.sub("", heading.lower()))))


def _strip_punctuation(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading)


def _is_needed_when_empty(
    role: str, columns: Mapping[str, list[int]], mapped_roles: Mapping[int, str]
) -> bool:
    """Return whether the emptiness of a column with `role` changes what the rows mean."""
    if role in _COMBINABLE_ROLES:
        return any(column in mapped_roles for column in columns.get(role, ()))
    if role in NAME_ROLES:
        return not columns.keys() & NAME_ROLES
    return role in ("days", "consent")


def _find_columns(table: Table, headings: Row, name: str) -> list[int]:
    """Return the indices of the columns whose heading, or else whose letter, is `name`."""
    key = compute_name_key(name)
    columns = [
        index for index, cell in enumerate(headings.cells) if cell and compute_name_key(cell) == key
    ]
    if not columns:
        width = max(len(row.cells) for row in table.rows)
        letter = name.strip().upper()
        columns = [index for index in range(width) if _format_letter(index) == letter]
    if not columns:
        known = ", ".join(repr(cell[:60]) for cell in headings.cells if cell)
        raise LensfrError(f"{table.path} has no column {name!r}. Its headings are {known}.")
    return columns


def _check_duplicate_roles(
    table: Table, headings: Row, columns: dict[str, list[int]], mapped_roles: Mapping[int, str]
) -> None:
    """Raise `LensfrError` if two columns set one field, unless the user has combined them."""
    by_field = columns | {"enabled": columns.get("enabled", []) + columns.get("disabled", [])}
    by_field.pop("disabled", None)
    for role, indices in by_field.items():
        is_combinable = role in _COMBINABLE_ROLES
        if sum(not (is_combinable and column in mapped_roles) for column in indices) > 1:
            labels = " and ".join(_format_label(headings, column) for column in indices)
            hint = ', or let the strictest hold with --column "HEADING=ROLE"'
            raise LensfrError(
                f"The columns {labels} of {table.path} are for one thing ({role}). Leave one out "
                f"with --ignore-column HEADING{hint if is_combinable else ''}. A letter may stand "
                "for the heading."
            )


def _check_formulas(table: Table, headings: Row, used_columns: set[int]) -> None:
    for row_number, column in sorted(table.uncalculated_cells):
        if column in used_columns and row_number > headings.number:
            raise LensfrError(
                f"The column {_format_label(headings, column)} of {table.path} has a formula "
                f"without a saved value, in row {row_number}. Open the file in a spreadsheet, and "
                "save it again."
            )


def _explain_unknown_columns(
    table: Table, headings: Row, rows: list[Row], unknown_columns: list[int]
) -> str:
    lines = [f"{table.path} has columns that are not understood, and they may limit access:"]
    for column in unknown_columns:
        row = next(row for row in rows if row.get_cell(column))
        example = row.get_cell(column)[:40]
        line = f"{_format_label(headings, column)}, with {example!r} in row {row.number}"
        if table.delimiter and column >= len(headings.cells):
            line += ", which has more cells than headings: quote any separator inside a cell"
        lines.append(line)
    lines += [
        'Say what each means with --column "HEADING=ROLE". A letter may stand for the heading.',
        f"The roles are {', '.join(ROLE_PATTERNS)}.",
        "Or leave one out with --ignore-column HEADING, or all with --ignore-other-columns.",
    ]
    return "\n  ".join(lines)


def _format_label(headings: Row, column: int) -> str:
    heading = headings.get_cell(column)[:60]
    letter = _format_letter(column)
    return f"{heading!r} ({letter})" if heading else f"{letter} (no heading)"


def _format_letter(column: int) -> str:
    """Return a spreadsheet's name for the column with this index: A to Z, then AA."""
    quotient, remainder = divmod(column, len(ascii_uppercase))
    return (_format_letter(quotient - 1) if quotient else "") + ascii_uppercase[remainder]
