"""Pairing with an OSDP panel, whose key goes into `config.toml`."""

import secrets
from functools import partial

import tomlkit

from lensfr.api.context import Context
from lensfr.device.audit.event import Event, EventType
from lensfr.device.hardware.relay import require_osdp
from lensfr.device.storage.config_file import read_unpaired_lock
from lensfr.device.storage.files import write_atomically
from lensfr.device.storage.home import Home
from lensfr.device.storage.locks import acquire_instance_lock
from lensfr.errors import ConfigError


def pair_panel(context: Context, seconds: float) -> bool:
    home = context.home
    # With a key that nobody knows, the panel falls back to the default one.
    settings = read_unpaired_lock(home.config, secrets.token_hex(16))
    if settings.kind != "osdp":
        raise ConfigError(f'Only a panel pairs. Set kind = "osdp" under [lock] in {home.config}.')
    require_osdp()
    from lensfr.device.hardware.osdp import pairing

    with acquire_instance_lock(home):
        is_confirmed = pairing.pair_with_panel(settings, partial(_save_key, home), seconds)
    context.record_events(Event(EventType.PAIRED))
    return is_confirmed


def _save_key(home: Home, key: str) -> None:
    document = tomlkit.parse(home.config.read_text("utf-8-sig"))
    document["lock"]["key"] = key
    with write_atomically(home.config) as file:
        file.write(document.as_string().encode())
