"""Reads `config.toml`, and keeps a fallback copy of its lock and input tables."""

import json
import tomllib
from contextlib import suppress
from dataclasses import asdict, fields, is_dataclass
from pathlib import Path
from typing import Any, get_args

from pydantic_core import ValidationError

from lensfr.device.storage.config import (
    INPUTS,
    Config,
    ConsoleSettings,
    InputSettings,
    LockSettings,
    NotificationSettings,
)
from lensfr.device.storage.files import write_atomically
from lensfr.device.storage.home import Home
from lensfr.device.storage.records import Record, get_nondefault_values, validate_record
from lensfr.errors import ConfigError

_MAX_FILE_BYTES = 1 << 16
_WIRING_TABLES = ("lock", *INPUTS)


def validate_config(values: object) -> Config:
    """Return `values`, as TOML or JSON decodes them, as a `Config`. Raises `ValidationError`."""
    return validate_record(Config, values, strict=True)


def read_config(path: Path) -> Config:
    """Return the configuration. Raises `ConfigError`, which names each invalid key."""
    config = _validate_table(Config, _parse_toml(path), path)
    # This is not a check of `LockSettings`, because such a relay must still be driven to locked.
    if config.lock.is_on_while_undriven:
        raise ConfigError(
            f"Correct this in {path}:\n  lock.pin: GPIO {config.lock.pin} has a pull-up resistor "
            "on the board, which switches an active-high relay on during a boot and after a "
            "crash. Move the relay to another pin, such as 17."
        )
    return config


def read_lock_settings(path: Path) -> LockSettings:
    """Return the `[lock]` table, ignoring errors in the other tables."""
    return _validate_table(LockSettings, _parse_toml(path).get("lock", {}), path, "lock")


def read_fire_alarm(path: Path) -> InputSettings | None:
    values = _parse_toml(path).get("fire_alarm")
    return None if values is None else _validate_table(InputSettings, values, path, "fire_alarm")


def read_notification_settings(path: Path) -> NotificationSettings | None:
    """Return the `[notifications]` table if it is usable, ignoring errors in the other tables."""
    with suppress(ConfigError, OSError):
        return _validate_table(NotificationSettings, _parse_toml(path).get("notifications"), path)
    return None


def read_unpaired_lock(path: Path, key: str) -> LockSettings:
    """Return the `[lock]` table with the OSDP key `key`, since the file may not have one yet."""
    values = _parse_toml(path).get("lock", {})
    if isinstance(values, dict):
        values |= {"key": key}
    return _validate_table(LockSettings, values, path, "lock")


def read_config_or_wiring(home: Home) -> tuple[Config, ConfigError | None]:
    """Return the configuration and None or, if it is unusable, `read_wiring` and the error."""
    try:
        return read_config(home.config), None
    except ConfigError as error:
        return read_wiring(home), error
    except OSError as error:
        message = f"Cannot read {home.config} ({error.strerror}). Check its permissions."
        return read_wiring(home), ConfigError(message)


def read_wiring(home: Home) -> Config:
    """Return a configuration with only the lock and the inputs, even if `config.toml` is invalid.

    Each table comes from the copy that `save_wiring` made, because that has been in service, or
    else from `config.toml`. A table that is invalid or conflicts with another is skipped.
    """
    tables: dict[str, Any] = {}
    for path in (home.last_lock, home.config):
        with suppress(ConfigError, OSError):
            for name, values in _parse_toml(path).items():
                if name in _WIRING_TABLES and name not in tables:
                    with suppress(ValidationError):
                        validate_config(tables | {name: values})
                        tables[name] = values
    return validate_config(tables)


def save_wiring(home: Home, config: Config) -> None:
    """Copy the lock and input tables of `config` to `home.last_lock`.

    A write error is ignored, because the lock and the inputs must also start on a full disk.
    """
    lines = []
    for name, table in get_nondefault_values(config).items():
        if name not in _WIRING_TABLES:
            continue
        lines.append(f"[{name}]\n")
        for key, value in get_nondefault_values(table).items():
            lines.append(f"{key} = {json.dumps(value, ensure_ascii=False)}\n")
    content = "".join(lines).encode()
    with suppress(OSError):
        if not home.last_lock.exists() or home.last_lock.read_bytes() != content:
            with write_atomically(home.last_lock) as file:
                file.write(content)


def override_console_address(address: str, settings: ConsoleSettings | None) -> ConsoleSettings:
    """Return `settings` with `listen` set to the `address` from the command line."""
    values = asdict(settings) if settings else {}
    return _validate_table(ConsoleSettings, values | {"listen": address}, "--console")


def _parse_toml(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    if path.stat().st_size > _MAX_FILE_BYTES:
        raise ConfigError(f"{path} is over {_MAX_FILE_BYTES >> 10} KiB. Is it the right file?")
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(
            f'{path} is not valid TOML: {error}. Write key = "text" with straight quotes, '
            "numbers with a decimal point, and each [table] once."
        ) from error


def _validate_table(
    table_type: type[Record], values: object, source: Path | str, *prefix: str
) -> Record:
    """Return `values` as a `table_type`. Errors name `source`, and each key after `prefix`."""
    try:
        return validate_record(table_type, values, strict=True)
    except ValidationError as error:
        lines = []
        for detail in error.errors():
            key = ".".join(map(str, (*prefix, *detail["loc"])))
            message = detail["msg"].removeprefix("Value error, ")
            if detail["type"] == "extra_forbidden":
                suggestion = _suggest_key(key.lower())
                hint = f"did you mean {suggestion}?" if suggestion else "remove it"
                message = f"unknown key; {hint}"
            lines.append(f"\n  {key}: {message}" if key else f"\n  {message}")
        raise ConfigError(f"Correct this in {source}:{''.join(lines)}") from error


def _suggest_key(unknown_key: str) -> str | None:
    import difflib

    # A key in the wrong table is more likely than a misspelt key.
    name = unknown_key.rpartition(".")[2]
    known_keys = _list_keys()
    if same_name := [key for key in known_keys if key.rpartition(".")[2] == name]:
        matches = difflib.get_close_matches(unknown_key, same_name, n=1, cutoff=0)
    else:
        matches = difflib.get_close_matches(unknown_key, known_keys, n=1, cutoff=0.5)
    return matches[0] if matches else None


def _list_keys() -> list[str]:
    keys = [field.name for field in fields(Config)]
    for field in fields(Config):
        for annotation in (field.type, *get_args(field.type)):
            if is_dataclass(annotation):
                keys += [f"{field.name}.{key.name}" for key in fields(annotation)]
    return keys
