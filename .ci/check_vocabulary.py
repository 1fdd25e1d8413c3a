"""Checks the project's identifiers against `vocabulary.toml`. `make lint` runs it.

It fails if an identifier holds a word that has a standard replacement, or if too few functions are
named with a verb and a noun. With `--list`, it prints each function that is not.
"""

import ast
import re
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

RULES = tomllib.loads(Path(__file__).with_name("vocabulary.toml").read_text())
VERBS = set(RULES["verbs"].split())
PREDICATE_WORDS = set(RULES["predicate_words"].split())
PUBLIC_NAMES = set(RULES["public_names"].split())
OVERRIDES = set(RULES["overrides"].split())
EXEMPT_DECORATOR = re.compile(r"property|setter|command|group|fixture|override")
JAVASCRIPT_DECLARATION = re.compile(r"\b(?:function|const|let|class) +(\w+)")


class Identifier(NamedTuple):
    path: Path
    line: int
    name: str
    needs_verb: bool = False

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.name}"


def split_words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+", name)]


def has_verb_and_noun(name: str) -> bool:
    words = split_words(name)
    return words[0] in PREDICATE_WORDS or (words[0] in VERBS and len(words) > 1)


def read_python_identifiers(path: Path) -> Iterator[Identifier]:
    """Yield each name that the file at `path` defines."""
    for node in ast.walk(ast.parse(path.read_text())):
        match node:
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
                decorators = " ".join(map(ast.unparse, node.decorator_list))
                is_exempt = (
                    name.startswith(("__", "test_", "pytest_"))
                    or name in OVERRIDES
                    or EXEMPT_DECORATOR.search(decorators)
                    or (path.parts[0] == "lensfr" and name in PUBLIC_NAMES)
                )
                yield Identifier(path, node.lineno, name, needs_verb=not is_exempt)
            case (
                ast.ClassDef(name=name)
                | ast.arg(arg=name)
                | ast.Name(id=name, ctx=ast.Store())
                | ast.Attribute(attr=name, ctx=ast.Store())
            ):
                yield Identifier(path, node.lineno, name)


def read_javascript_identifiers(path: Path) -> Iterator[Identifier]:
    for line_number, line in enumerate(path.read_text().splitlines(), 1):
        for name in JAVASCRIPT_DECLARATION.findall(line):
            yield Identifier(path, line_number, name)


def read_identifiers() -> Iterator[Identifier]:
    command = ["git", "ls-files", "--", "*.py", "*.js", ":!*/vendor/*"]
    for path in map(Path, subprocess.check_output(command, text=True).splitlines()):
        yield Identifier(path, 1, path.stem)
        read_file = read_python_identifiers if path.suffix == ".py" else read_javascript_identifiers
        yield from read_file(path)


def main() -> int:
    identifiers = list(read_identifiers())
    errors = [
        f"{identifier}: write {RULES['replacements'][word]}, not {word}"
        for identifier in identifiers
        if identifier.name not in PUBLIC_NAMES
        for word in split_words(identifier.name)
        if word in RULES["replacements"]
    ]
    errors += [
        f"{identifier}: begin with max or min"
        for identifier in identifiers
        if split_words(identifier.name)[:1] in (["most"], ["least"])
    ]
    functions = [identifier for identifier in identifiers if identifier.needs_verb]
    without_verb = [function for function in functions if not has_verb_and_noun(function.name)]
    if "--list" in sys.argv:
        print(*without_verb, sep="\n")
    fraction = 1 - len(without_verb) / len(functions)
    print(f"{fraction:.1%} of {len(functions):,} functions are predicates or verb-noun.")
    if fraction < RULES["min_verb_and_noun_fraction"]:
        errors.append(f"The minimum is {RULES['min_verb_and_noun_fraction']:.0%}. See --list.")
    for error in errors:
        print(error)
    return 1 if errors else 0


if __name__ == "__main__":
    sys.exit(main())
