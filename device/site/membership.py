"""Reads and writes site.json: a home's name and credentials in its site. No backup contains it."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from lensfr.device.site.address import Address
from lensfr.device.storage.files import sync_directory, write_atomically
from lensfr.device.storage.home import Home
from lensfr.errors import SiteError

_FORMAT_VERSION = 1


@dataclass(frozen=True)
class Login:
    address: Address
    user: str | None
    password: str | None = field(repr=False)
    ca_path: Path | None  # None for the system's trust store


@dataclass(frozen=True)
class Membership:
    name: str
    is_door: bool  # False for an administrator's computer
    login: Login


def get_membership_path(home: Home) -> Path:
    return home.path / "site.json"


def is_member(home: Home) -> bool:
    return get_membership_path(home).exists()


def read_membership(home: Home) -> Membership:
    path = get_membership_path(home)
    try:
        fields = json.loads(path.read_bytes())
        if fields["format"] > _FORMAT_VERSION:
            raise SiteError(f"{path} comes from a newer lensfr. Upgrade lensfr.")
        ca_path = _get_ca_path(home) if fields["has_authority"] else None
        login = Login(Address(**fields["address"]), fields["role"], fields["password"], ca_path)
        return Membership(fields["name"], fields["is_door"], login)
    except FileNotFoundError:
        raise SiteError("This door is in no site. See `lensfr site join`.") from None
    except (ValueError, KeyError, TypeError):
        raise SiteError(f"{path} is damaged. Run `lensfr site join` again.") from None


def save_membership(home: Home, membership: Membership) -> None:
    login = membership.login
    if login.ca_path:
        with write_atomically(_get_ca_path(home)) as file:
            file.write(login.ca_path.read_bytes())
    fields = {
        "format": _FORMAT_VERSION,
        "name": membership.name,
        "is_door": membership.is_door,
        "address": asdict(login.address),
        "role": login.user,
        "password": login.password,
        "has_authority": bool(login.ca_path),
    }
    with write_atomically(get_membership_path(home)) as file:
        file.write(json.dumps(fields, indent=2).encode())
    sync_directory(home.path)


def delete_membership(home: Home) -> None:
    for path in (get_membership_path(home), _get_ca_path(home)):
        path.unlink(missing_ok=True)


def _get_ca_path(home: Home) -> Path:
    return home.path / "site.ca"
