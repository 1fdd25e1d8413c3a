"""Helpers shared by the commands on people, groups, holidays and events."""

from typing import Any

import click

import lensfr
from lensfr.device.cli.common import with_simulate_option

with_gallery = with_simulate_option("Act on the simulated door.")


expires_option = click.option(
    "--expires", metavar="DATE", help='When their access ends, such as "2027-03-02 17:30".'
)
group_option = click.option(
    "--group", "groups", multiple=True, metavar="NAME", help="A group to be in. Repeat it for more."
)


def parse_rule_options(**option_texts: str | None) -> Any:
    """Return the access changes parsed from those `option_texts` that are not None."""
    from lensfr.device.gallery.parsing import parse_changes

    return parse_changes(
        {key: require_nonempty(text) for key, text in option_texts.items() if text is not None}
    )


def require_nonempty(text: str) -> str:
    if not text.strip():  # a script's unset variable must not lift a rule
        raise click.UsageError("The value is empty. See --help for the word that lifts this rule.")
    return text


def format_person_details(person: "lensfr.Person") -> str:
    number = f"staff number {person.staff_number}; " if person.staff_number else ""
    return f"{number}face samples: {person.views}; {person.access}"
