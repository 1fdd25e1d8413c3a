"""Validates access rules passed to the Python API, where "no" would otherwise count as true."""

from collections.abc import Mapping
from datetime import date, datetime
from types import NoneType
from typing import Any

from lensfr.device.gallery.access import CARD_LIMIT
from lensfr.device.gallery.schedule import Hours
from lensfr.errors import GalleryError

_ALLOWED_TYPES: dict[str, tuple[type, ...]] = {
    "enabled": (bool,),
    "starts": (date, datetime, NoneType),
    "expires": (date, datetime, NoneType),
    "hours": (Hours, NoneType),
    "card": (int, NoneType),
    "groups": (tuple, list, NoneType),
    "doors": (tuple, list, NoneType),
}


def validate_access_changes(changes: Mapping[str, object]) -> Any:
    """Return `changes` as `AccessChanges`, or raise if a field's name, type or range is wrong."""
    for field_name, value in changes.items():
        if field_name not in _ALLOWED_TYPES:
            raise TypeError(f"{field_name} is not one of {', '.join(_ALLOWED_TYPES)}.")
        allowed_types = _ALLOWED_TYPES[field_name]
        if type(value) not in allowed_types:
            raise TypeError(f"{field_name} takes a {allowed_types[0].__name__}, not {value!r}.")
    card = changes.get("card")
    if isinstance(card, int) and not 0 < card < CARD_LIMIT:
        raise GalleryError(f"{card} is not a card number. Give one from 1 to {CARD_LIMIT - 1}.")
    if "groups" in changes and not changes["groups"]:
        return {**changes, "groups": ()}
    return dict(changes)
