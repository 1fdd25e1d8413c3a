"""Merges a backup's `config.toml` with the settings that are specific to this device."""

import json
import re
import tomllib
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import tomlkit
from pydantic import ValidationError

from lensfr.device.backup.plan import SettingChange
from lensfr.device.storage.config import INPUTS, Config
from lensfr.device.storage.config_file import read_config, validate_config
from lensfr.device.storage.files import write_atomically
from lensfr.errors import ConfigError

_HARDWARE_KEYS = ("lock", "lights", *INPUTS, "signals", "reader", "camera", "trust_clock")
_DEVICE_KEYS = (*_HARDWARE_KEYS, "console")  # the console's address and host names
_SECRET_KEYS = ("lock.key", "mqtt.password", "notifications.urls", "notifications.doorbell_urls")
_HARDWARE_HINT = "or take the backup's hardware settings with --hardware"


@dataclass(frozen=True)
class MergedConfig:
    config: Config | None = None  # None if the current file stays
    changes: list[SettingChange] = field(default_factory=list)
    kept_settings: list[SettingChange] = field(default_factory=list)
    replaces_broken: bool = False


def merge_config(current_path: Path, staged_path: Path, hardware: bool) -> MergedConfig:
    """Rewrite the backup's file at `staged_path` as the one to install at `current_path`.

    With `hardware`, the backup's settings also replace those that are specific to this device.
    """
    if not staged_path.exists():
        return MergedConfig()
    content = staged_path.read_bytes()
    incoming = read_config(staged_path)
    is_broken = False
    try:
        current = read_config(current_path)
        text = current_path.read_text("utf-8-sig") if current_path.exists() else ""
        document = tomlkit.parse(text)
    except ConfigError as error:
        is_broken = True
        document, invalid_keys = _salvage_config(current_path.read_bytes())
        if (lost_keys := sorted(invalid_keys.intersection(_DEVICE_KEYS))) and not hardware:
            raise ConfigError(
                f"This device's own {' and '.join(lost_keys)} cannot be read. Correct that, "
                f"{_HARDWARE_HINT}. {error}"
            ) from error
        current = _write_config(staged_path, document.as_string().encode(), current_path)
    kept_keys = [] if hardware else _list_kept_keys(current, incoming)
    values = tomllib.loads(content.decode("utf-8-sig"))
    keeps_mqtt_id = False
    if not hardware and current.mqtt and incoming.mqtt and current.mqtt.id != incoming.mqtt.id:
        keeps_mqtt_id = True
        values["mqtt"]["id"] = current.mqtt.id
    if kept_keys or keeps_mqtt_id:
        _update_document(document, values, kept_keys)
        content = document.as_string().encode()
    merged = _write_config(staged_path, content, current_path)
    changes = _compare_configs(current, merged)
    needs_writing = changes or is_broken or not current_path.exists()
    return MergedConfig(
        config=merged if needs_writing else None,
        changes=changes,
        kept_settings=_compare_configs(merged, incoming),
        replaces_broken=is_broken,
    )


def _list_kept_keys(current: Config, incoming: Config) -> list[str]:
    """Return the device-specific keys that `current` sets, if any differs from `incoming`.

    The installer's file lists every default, so a default value does not count as set.
    """
    is_set = {key: getattr(current, key) != getattr(Config(), key) for key in _DEVICE_KEYS}
    is_set["lock"] = current.lock.kind != "none"
    # On a device with configured hardware, the remaining default values count as deliberate.
    if any(is_set[key] for key in _HARDWARE_KEYS):
        is_set |= dict.fromkeys(("camera", "trust_clock", "signals", "reader", *INPUTS), True)
    keys = [key for key in _DEVICE_KEYS if is_set[key]]
    return keys if any(getattr(current, key) != getattr(incoming, key) for key in keys) else []


def _update_document(
    document: tomlkit.TOMLDocument, values: dict[str, Any], kept_keys: list[str]
) -> None:
    """Make `document` equal to `values`, except for `kept_keys`, preserving its comments.

    `version` comes from `values` too, since it determines how their tables are read.
    """
    current_values = document.unwrap()
    for key in current_values | values:
        if key not in kept_keys and current_values.get(key) != values.get(key):
            document.pop(key, None)
            if key in values:
                document[key] = values[key]


def _write_config(path: Path, content: bytes, displayed_path: Path) -> Config:
    """Write `content` to `path`, and return it parsed. An error names `displayed_path`."""
    with write_atomically(path) as file:
        file.write(content)
    try:
        return read_config(path)
    except ConfigError as error:
        cause = str(error).replace(str(path), str(displayed_path))
        raise ConfigError(
            f"This device's settings conflict with the backup's. Change them, {_HARDWARE_HINT}. "
            f"{cause}"
        ) from error


def _salvage_config(content: bytes) -> tuple[tomlkit.TOMLDocument, set[str]]:
    """Return the valid top-level keys and tables of a broken file, and the names of the rest."""
    preamble, *tables = re.split(r"(?m)^(?=[ \t]*\[)", content.decode("utf-8-sig", "replace"))
    valid_values = dict[str, Any]()
    invalid_keys = set[str]()
    for fragment in (*preamble.splitlines(), *tables):
        try:
            values = tomllib.loads(fragment)
            validate_config(valid_values | values)
        except (tomllib.TOMLDecodeError, RecursionError, ValidationError):
            invalid_keys.update(re.findall(r"\w+", fragment.lower())[:1])
        else:
            invalid_keys.update(valid_values.keys() & values)  # keys that are defined twice
            valid_values |= values
    document = tomlkit.document()
    document.update(valid_values)
    return document, invalid_keys


def _compare_configs(before: Config, after: Config) -> list[SettingChange]:
    old_values = _flatten_config(before)
    new_values = _flatten_config(after)
    changes = []
    for key in old_values | new_values:
        old = old_values.get(key)
        new = new_values.get(key)
        if key != "version" and old != new:
            old_text = _format_value(key, old, "a secret")
            new_text = _format_value(key, new, "the backup's secret")
            changes.append(SettingChange(key, old_text, new_text, _is_weakening(key, old, new)))
    return changes


def _flatten_config(config: Config) -> dict[str, Any]:
    """Return each value in `config` by its dotted key."""
    values: dict[str, Any] = {}
    for name, value in asdict(config).items():
        if isinstance(value, dict):
            values |= {f"{name}.{key}": value[key] for key in value if value[key] is not None}
        elif value is not None:
            values[name] = value
    return values


def _format_value(key: str, value: object, secret_placeholder: str) -> str:
    if value is None:
        return "not set"
    # JSON also escapes control characters.
    return secret_placeholder if key in _SECRET_KEYS else json.dumps(value)


def _is_weakening(key: str, old: Any, new: Any) -> bool:
    """Return whether changing `key` admits more people, exposes more, or keeps less evidence."""
    match key:
        case "liveness":
            return bool(new == "off")
        case "trust_clock" | "mqtt.allow_unlock":
            return bool(new)
        case "matching.stranger_odds" | "log.days" | "log.events":
            return bool(new < old)
        case "privacy.erase_after_days":
            return new is not None and (old is None or new < old)
        case "lights.changes":
            return new is not None and new < (old or Config().changes)
        case "lock.seconds":
            return bool(new > old)
        case "lock.active_low" | "lock.relay_on":  # an inverted output unlocks the door
            return True
        case "fire_alarm.pin" | "fire_alarm.normally" | "exit_button.pin" | "exit_button.normally":
            return True  # a miswired input unlocks the door, and a missing one blocks the exit
        case "door_contact.pin" | "tamper.pin" | "door_contact.report_forced":
            return bool(old is not None and (new is None or new is False))
        case "lock.key" | "mqtt.password" | "mqtt.ca_file" | "console.key":
            # The old secret may have been replaced after a leak.
            return old is not None and new is not None
        case "reader.two_credentials":
            return bool(old and not new)
        case "reader.d0_pin" | "reader.card_device":  # a card then admits without a face
            return new is not None
        case "reader.facility":
            return old is not None
        case "notifications.urls":  # a recipient no longer gets alarms
            return bool(set(old or []) - set(new or []))
        case "mqtt.tls":
            return new is False
        case "console.listen":
            return new is not None and not re.match(r"localhost:|127\.|\[::1\]", new)
    return False
