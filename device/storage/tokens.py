"""The console's credentials: the door's own token, and a named token for each of its users."""

import hashlib
import hmac
import os
import secrets
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Literal, NamedTuple, get_args

from lensfr.device.storage.database import Repository, SqliteDatabase
from lensfr.device.storage.files import write_atomically
from lensfr.device.storage.home import Home
from lensfr.errors import StorageError

Role = Literal["viewer", "operator", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)

_MIGRATIONS = [
    """
    CREATE TABLE tokens (
        key TEXT PRIMARY KEY,
        name TEXT NOT NULL,
        made TEXT NOT NULL,
        sha256 TEXT NOT NULL UNIQUE
    )
    """,
    # `prior_erasures` has the ids of the erasures of the holder's name that preceded the token. Any
    # other erasure of that name withdraws it. Times are not compared, since clocks can be wrong.
    """
    ALTER TABLE tokens ADD COLUMN prior_erasures TEXT NOT NULL DEFAULT '';
    ALTER TABLE tokens ADD COLUMN role TEXT NOT NULL DEFAULT 'admin';
    ALTER TABLE tokens ADD COLUMN expires TEXT
    """,
]


class Holder(NamedTuple):
    name: str | None  # None for the door's own token
    made: str | None = None  # ISO 8601, in UTC
    role: Role = "admin"
    expires: date | None = None  # the last day or time at which the token is valid


class NamedTokens(Repository):
    """Stores the hash of each token, under the `compute_name_key` of its holder's name."""

    def __init__(self, home: Home) -> None:
        self.database = SqliteDatabase(home.named_tokens, _MIGRATIONS)

    def list_holders(self) -> list[Holder]:
        return self._select_holders("ORDER BY key")

    def find_by_key(self, key: str) -> Holder | None:
        return next(iter(self._select_holders("WHERE key = ?", key)), None)

    def find_by_hash(self, token_hash: str) -> Holder | None:
        return next(iter(self._select_holders("WHERE sha256 = ?", token_hash)), None)

    def issue_token(self, key: str, holder: Holder, prior_erasure_ids: Iterable[str]) -> str:
        """Store a new token for `holder`, dated now, and return it."""
        token = _generate_token()
        row = [
            key,
            holder.name,
            datetime.now(UTC).isoformat("T", "seconds"),
            hash_token(token.encode()),
            " ".join(prior_erasure_ids),
            holder.role,
            holder.expires and holder.expires.isoformat(),
        ]
        with self.database.write_transaction() as db:
            db.execute("INSERT INTO tokens VALUES (?, ?, ?, ?, ?, ?, ?)", row)
        return token

    def remove_token(self, key: str) -> None:
        with self.database.write_transaction() as db:
            db.execute("DELETE FROM tokens WHERE key = ?", [key])

    def read_prior_erasure_ids(self) -> dict[str, frozenset[str]]:
        """Return the `prior_erasure_ids` that each token was issued with, by its holder's name."""
        with self.database.read_transaction() as db:
            rows = db.execute("SELECT name, prior_erasures FROM tokens").fetchall()
        return {name: frozenset(erasure_ids.split()) for name, erasure_ids in rows}

    def _select_holders(self, clause: str, *parameters: str) -> list[Holder]:
        with self.database.read_transaction() as db:
            query = f"SELECT name, made, role, expires FROM tokens {clause}"
            return [
                Holder(name, made, role, expires and _decode_expiry(expires))
                for name, made, role, expires in db.execute(query, parameters)
            ]


def find_token_holder(home: Home, served_home: Home, token_hash: str) -> Holder | None:
    """Return the holder of the token with `token_hash`, even if it has expired, or None.

    `served_home` differs from `home` for a simulated door, which accepts the own token of `home`
    but has separate named tokens.
    """
    if hmac.compare_digest(token_hash, hash_token(get_door_token(home).encode())):
        return Holder(None)
    if served_home.named_tokens.exists():
        with suppress(StorageError), NamedTokens(served_home) as tokens:
            return tokens.find_by_hash(token_hash)
    return None


def hash_token(token: bytes) -> str:
    return hashlib.sha256(token).hexdigest()


def get_environment_token() -> str:
    """Return the value of `LENSFR_TOKEN`, or an empty string."""
    return os.environ.get("LENSFR_TOKEN", "").strip()


def get_door_token(home: Home) -> str:
    """Return the door's own token, from the environment or else from `home`."""
    return get_environment_token() or load_door_token(home)


def load_door_token(home: Home, renew: bool = False) -> str:
    """Return the token in `home`. A new one is written if there is none, or with `renew`."""
    if renew or not home.token.exists() or not home.token.read_bytes().strip():
        with write_atomically(home.token) as file:
            file.write(_generate_token().encode())
    return home.token.read_text("utf-8").strip()


def _decode_expiry(text: str) -> date:
    return datetime.fromisoformat(text) if "T" in text else date.fromisoformat(text)


def _generate_token() -> str:
    return secrets.token_urlsafe(24)
