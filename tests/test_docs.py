"""Checks the manual's links, and its commands and names against the code."""

import pkgutil
import re
import tomllib
from pathlib import Path

import click
import pytest

from tests.support.public_names import collect_commands

ROOT = Path(__file__).parents[1]
MANUAL_PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
RELEASED_NAMES = tomllib.loads((ROOT / "tests/public_names.toml").read_text("utf-8"))
ENTRY_POINTS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["scripts"]


def read_page(name):
    return (ROOT / "docs" / name).read_text("utf-8")


def iterate_leaf_commands(invocation, command):
    """Yield the parent's invocation and the name of each runnable subcommand of `command`."""
    if not isinstance(command, click.Group):
        return
    context = click.Context(command)
    for name in command.list_commands(context):
        subcommand = command.get_command(context, name)
        if isinstance(subcommand, click.Group):
            yield from iterate_leaf_commands(f"{invocation} {name}", subcommand)
        elif not subcommand.hidden:
            yield invocation, name


def extract_command_lines(text):
    """Return the words of each lensfr command in the shell blocks and code spans of `text`."""
    blocks = re.findall(r"^```sh\n(.*?)^```", text.replace("\\\n", ""), re.DOTALL | re.MULTILINE)
    snippets = [*"".join(blocks).splitlines(), *re.findall(r"(?<!`)`([^`\n]+)`", text)]
    command_lines = [
        snippet.partition("#")[0].removeprefix("sudo ").split() for snippet in snippets
    ]
    return [words for words in command_lines if words and words[0] in ENTRY_POINTS]


def test_command_index_lists_exactly_the_visible_commands():
    index = read_page("commands.md").partition("\n## ")[0]
    documented = {
        (invocation, name)
        for invocation, names in re.findall(r"^\| `([^`]+)` \|(.*)", index, re.MULTILINE)
        for name in re.findall(r"`([^`]+)`", names)
    }
    expected = {
        leaf_command
        for program, entry_point in ENTRY_POINTS.items()
        for leaf_command in iterate_leaf_commands(program, pkgutil.resolve_name(entry_point))
    }
    assert documented == expected


@pytest.mark.parametrize("page", MANUAL_PAGES, ids=lambda page: page.name)
def test_manual_command_lines_use_existing_commands_and_options(page):
    options_by_invocation = collect_commands()
    groups = {name.rpartition(" ")[0] for name in options_by_invocation if " --" not in name}
    for invocation, *arguments in extract_command_lines(page.read_text("utf-8")):
        while invocation in groups and arguments and not arguments[0].startswith("--"):
            invocation = f"{invocation} {arguments.pop(0)}"
        assert invocation in options_by_invocation
        options = set(re.findall(r"--[a-z][a-z-]*", " ".join(arguments)))
        assert options <= options_by_invocation[invocation], invocation


def test_api_page_names_every_released_method():
    documented_methods = set(re.findall(r"(\w+)\(", read_page("api.md")))
    methods = {
        owner.removesuffix("()").rpartition(".")[2]
        for owner in RELEASED_NAMES["python_api"]
        if "Installation." in owner and owner.endswith("()") and "__init__" not in owner
    }
    assert methods - documented_methods == set()


def test_console_page_names_every_released_route():
    documented_paths = set(re.findall(r"/api/[\w/.-]+", read_page("console.md")))
    released_paths = {
        owner.split()[1] for owner in RELEASED_NAMES["running_door"] if " /api/" in owner
    }
    assert released_paths - documented_paths == set()


@pytest.mark.parametrize("page", [*MANUAL_PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_manual_relative_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), f"{page.name} links to {path}"
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings
            ]
