"""Collects the names that users, their scripts and their stored files depend on.

Each collector returns a mapping from an owner, such as a command or a table, to its names. They
go through public interfaces where one exists, so that moving a module changes nothing here.
"""

import dataclasses
import inspect
import json
import pkgutil
import re
import sqlite3
import tomllib
import typing
import zipfile
from contextlib import closing
from pathlib import Path

import click
import numpy as np
from pydantic import TypeAdapter

import lensfr
import lensfr.errors

ROOT = Path(__file__).parents[2]
# Every field of these types is a JSON key, whether or not the manual mentions it.
SERIALISED_TYPES = (
    "DoorState",
    "Event",
    "Finding",
    "LampReport",
    "LightsReport",
    "SiteMember",
    "StoredFace",
)
INSTALLATION_NAMESPACES = (
    "backups",
    "controller",
    "daemon",
    "groups",
    "holidays",
    "models",
    "people",
    "site",
    "tokens",
)


def collect_json_keys(value, prefix=""):
    """Return the dotted path of every key in the decoded JSON `value`."""
    keys = set()
    if isinstance(value, list):
        for item in value:
            keys |= collect_json_keys(item, prefix)
    elif isinstance(value, dict):
        for key, item in value.items():
            keys.add(f"{prefix}{key}")
            keys |= collect_json_keys(item, f"{prefix}{key}.")
    return keys


def collect_commands():
    """Return the options, and their choices, of every command of every installed program."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    names = {}
    for program, entry_point in project["scripts"].items():
        names |= _collect_options(program, pkgutil.resolve_name(entry_point))
    return names


def _collect_options(invocation, command):
    context = click.Context(command)
    names = {invocation: set()}
    for parameter in command.get_params(context):
        if isinstance(parameter, click.Option):
            names[invocation] |= {*parameter.opts, *parameter.secondary_opts}
            if isinstance(parameter.type, click.Choice):
                option = max(parameter.opts, key=len)
                names[f"{invocation} {option}"] = set(map(str, parameter.type.choices))
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            names |= _collect_options(f"{invocation} {name}", command.get_command(context, name))
    return names


def collect_python_api(installation, simulator):
    """Return the exported types, with their members and the parameters of their methods."""
    types = {f"lensfr.{name}": getattr(lensfr, name) for name in lensfr.__all__}
    for namespace in INSTALLATION_NAMESPACES:
        types[f"Installation.{namespace}"] = type(getattr(installation, namespace))
    types["Installation.simulate()"] = type(simulator)

    names = {"lensfr": set(lensfr.__all__)}
    for owner, exported_type in types.items():
        names[owner] = _collect_fields(exported_type)
        for name, member in _get_own_members(exported_type):
            if name != "__init__":
                names[owner].add(name)
            if inspect.isfunction(member) or inspect.ismethod(member):
                names[f"{owner}.{name}()"] = _collect_parameters(member)
    names["lensfr.Installation"] |= set(vars(installation)) & set(INSTALLATION_NAMESPACES)

    for name, exception_type in inspect.getmembers(lensfr.errors, inspect.isclass):
        if issubclass(exception_type, lensfr.LensfrError):
            bases = {base.__name__ for base in exception_type.__mro__[1:]}
            names[f"lensfr.errors.{name}"] = bases - {"BaseException", "object"}
    return names


def _collect_parameters(method):
    """Return the parameter names of `method`, with the keys of a `**kwargs: Unpack[...]`."""
    names = set()
    for parameter in inspect.signature(method).parameters.values():
        if typing.get_origin(parameter.annotation) is typing.Unpack:
            names |= typing.get_args(parameter.annotation)[0].__optional_keys__
        elif parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            names.add(parameter.name)
    return names - {"self"}


def _collect_fields(record_type):
    if dataclasses.is_dataclass(record_type):
        return {field.name for field in dataclasses.fields(record_type)}
    return {*getattr(record_type, "_fields", ()), *getattr(record_type, "model_fields", ())}


def _get_own_members(exported_type):
    """Yield the name and value of each public member that a lensfr class defines."""
    for base in exported_type.__mro__:
        if not base.__module__.startswith("lensfr"):
            continue
        for name in vars(base):
            is_constructor = name == "__init__" and exported_type is lensfr.Installation
            if is_constructor or not name.startswith(("_", "model_")):
                yield name, getattr(exported_type, name, None)


def select_documented(python_api):
    """Return the part of `python_api` that the manual shows as code, or that is serialised."""
    manual = "\n".join(page.read_text("utf-8") for page in sorted(ROOT.glob("docs/*.md")))
    manual = manual.replace((ROOT / "docs/commands.md").read_text("utf-8"), "")
    code = " ".join(re.findall(r"```python\n.*?```|(?<!`)`[^`\n]+`", manual, re.DOTALL))
    # Some methods take the options of a command as keywords.
    options = [option.replace("-", "_") for option in re.findall(r"--([\w-]+)", code)]
    documented_words = {*re.findall(r"\w+", code), *options, "__init__"}

    selected = {}
    for owner, names in python_api.items():
        last_word = owner.removesuffix("()").rpartition(".")[2]
        if owner == "lensfr" or owner.startswith("lensfr.errors."):
            selected[owner] = names
        elif last_word in SERIALISED_TYPES:
            fields = _collect_fields(getattr(lensfr, last_word))
            selected[owner] = names & (fields | documented_words)
        elif last_word in documented_words or not owner.endswith("()"):
            selected[owner] = names & documented_words
    return selected


def collect_configuration():
    """Return the keys of each table in config.toml, and the values of enumerated keys."""
    from lensfr.device.storage.config import Config

    schema = TypeAdapter(Config).json_schema()
    names = {}

    def visit(path, node):
        if "$ref" in node:
            node = schema["$defs"][node["$ref"].rpartition("/")[2]]
        for alternative in node.get("anyOf", ()):
            visit(path, alternative)
        if "enum" in node:
            names.setdefault(path, set()).update(map(str, node["enum"]))
        for key, child in node.get("properties", {}).items():
            names.setdefault(path, set()).add(key)
            visit(f"{path}.{key}", child)

    visit("config", schema)
    return names


def collect_data_directory(home):
    """Return the files in the data directory `home`, with their tables, columns and keys."""
    stored_files = [path for path in home.iterdir() if path.suffix not in (".db-wal", ".db-shm")]
    names = {"data directory": {path.name for path in stored_files if path.name[0] != "."}}
    for path in stored_files:
        if path.suffix == ".db":
            names |= _collect_columns(path)
        elif path.suffix == ".json":
            names[path.name] = collect_json_keys(json.loads(path.read_bytes()))
        elif path.suffix == ".npz":
            names |= _collect_arrays(path)
    return names


def _collect_columns(database_path):
    query = """
        SELECT tables.name, columns.name
        FROM sqlite_schema AS tables, pragma_table_info(tables.name) AS columns
        WHERE tables.type = 'table' AND tables.name NOT LIKE 'sqlite%'
    """
    names = {}
    with closing(sqlite3.connect(database_path)) as database:
        for table, column in database.execute(query):
            names.setdefault(f"{database_path.name} {table}", set()).add(column)
    return names


def _collect_arrays(path):
    with np.load(path) as arrays:
        names = {path.name: set(arrays)}
        for name, array in arrays.items():
            if array.dtype.kind == "U" and str(array).startswith("{"):
                names[f"{path.name} {name}"] = collect_json_keys(json.loads(str(array)))
    return names


def collect_archive(owner, file):
    """Return the top-level members of a zip `file`, and the keys of those that are JSON."""
    with zipfile.ZipFile(file) as archive:
        names = {owner: {member.partition("/")[0] for member in archive.namelist()}}
        for member in names[owner]:
            if member.endswith(".json"):
                keys = collect_json_keys(json.loads(archive.read(member)))
                # The keys under "embeddings" are model fingerprints.
                names[f"{owner} {member}"] = {key for key in keys if ".embeddings." not in key}
    return names


def collect_manifests():
    """Return the keys of the shipped model manifests."""
    keys = set()
    for path in ROOT.glob("models/*.json"):
        keys |= collect_json_keys(json.loads(path.read_bytes()))
    open_ended = ("provenance.", "strangers.tails.")
    return {"model manifest": {key for key in keys if not key.startswith(open_ended)}}


def collect_site_schema():
    """Return the columns of each table on a site's server."""
    names = {}
    for path in sorted(ROOT.glob("device/site/**/*.sql")):
        tables = re.findall(r"CREATE TABLE (\w+) \((.*?)\);$", path.read_text("utf-8"), re.S | re.M)
        for table, definition in tables:
            columns = re.findall(r'^(?: {4})?"?([a-z_]+)"? [a-z]', definition, re.MULTILINE)
            names[f"site server {table}"] = set(columns)
    return names


def collect_transient_records():
    """Return the fields of records that are stored only in a site or by an unfinished operation."""
    from lensfr.device.backup.restore import RestoreJournal
    from lensfr.device.door.overrides import ScheduledUnlock
    from lensfr.device.site.address import Address

    return {
        "restore journal": _collect_fields(RestoreJournal),
        "orders.json period": _collect_fields(ScheduledUnlock),
        "site.json address": _collect_fields(Address),
    }
