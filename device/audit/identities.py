"""Checks the names in an event against the gallery, so that the log holds no erased name."""

import os
from dataclasses import replace

from lensfr.device.audit.event import Event, EventType, redact_reason
from lensfr.device.gallery.name_history import is_enrolled, read_erasure_ids, resolve_name
from lensfr.device.gallery.names import compute_name_key
from lensfr.device.gallery.repository import GalleryRepository
from lensfr.device.storage.home import Home
from lensfr.device.storage.tokens import NamedTokens

ERASED_ACTOR = "an erased person"
# The reason of a `token_changed` event is one of these, followed by the holder's name.
TOKEN_ISSUED_PREFIX = "given to "
TOKEN_WITHDRAWN_PREFIX = "withdrawn from "


def resolve_event(home: Home, gallery: GalleryRepository, event: Event) -> Event:
    """Return `event` with its person's current name, or redacted if they have been erased."""
    if event.event == EventType.TOKEN_CHANGED and event.reason:
        return replace(event, reason=resolve_token_reason(home, gallery, event.reason))
    if event.name is None:
        return event
    if current_name := resolve_name(gallery, event.name):
        return replace(event, name=current_name)
    return replace(event, name=None, reason=redact_reason(event.event, event.reason))


def resolve_actor(home: Home, gallery: GalleryRepository, actor: str) -> str:
    """Return `actor`, or `ERASED_ACTOR` if that is the name of an erased person.

    An operating-system account, or the holder of a token that was issued after the erasure, is
    still an administrator, so the log goes on naming them.
    """
    if is_enrolled(gallery, actor) or not read_erasure_ids(gallery, actor):
        return actor
    return actor if _is_system_account(actor) or has_token(home, actor) else ERASED_ACTOR


def resolve_token_reason(home: Home, gallery: GalleryRepository, reason: str) -> str:
    """Return the `reason` of a `token_changed` event without an erased holder's name."""
    for prefix in (TOKEN_ISSUED_PREFIX, TOKEN_WITHDRAWN_PREFIX):
        if reason.startswith(prefix):
            return prefix + resolve_actor(home, gallery, reason.removeprefix(prefix))
    return reason


def _is_system_account(name: str) -> bool:
    # Unlike the `pwd` module, this lookup exists on every platform.
    return os.path.expanduser(f"~{name}") != f"~{name}"  # noqa: PTH111


def has_token(home: Home, name: str) -> bool:
    """Return whether `home` has a console token in the name `name`."""
    if not home.named_tokens.exists():
        return False
    with NamedTokens(home) as tokens:
        return tokens.find_by_key(compute_name_key(name)) is not None
