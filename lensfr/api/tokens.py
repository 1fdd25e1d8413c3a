"""`Installation.tokens`: a console token for each of its users."""

from contextlib import suppress
from datetime import date, datetime

from lensfr.api.context import Context
from lensfr.device.audit.event import Event, EventType
from lensfr.device.audit.identities import TOKEN_ISSUED_PREFIX, TOKEN_WITHDRAWN_PREFIX
from lensfr.device.gallery.access import Access, format_time_limit
from lensfr.device.gallery.name_history import read_erasure_ids
from lensfr.device.gallery.names import clean_name, compute_name_key
from lensfr.device.gallery.validation import validate_access_changes
from lensfr.device.storage.tokens import ROLES, Holder, NamedTokens, Role
from lensfr.errors import DamagedError, LensfrError


def has_expired(expires: date | None, now: datetime | None) -> bool:
    """Return whether a token's `expires` has passed, or may have because `now` is unknown."""
    return Access(expires=expires).refusal(now) is not None


class TokensApi:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._home = context.home

    def all(self) -> list[Holder]:
        with NamedTokens(self._home) as tokens:
            return tokens.list_holders()

    def add(self, name: str, *, role: Role = "admin", expires: date | None = None) -> str:
        """Issue a token to `name` and return it. It cannot be shown again.

        `expires` is the last day, or the last time, at which it is valid.
        """
        if role not in ROLES:
            raise LensfrError(f"There is no role {role!r}. Choose from {', '.join(ROLES)}.")
        validate_access_changes({"expires": expires})
        if has_expired(expires, datetime.now().astimezone()):
            raise LensfrError(f"{format_time_limit(expires)} has passed. Give a later expiry.")
        name = clean_name(name)
        key = compute_name_key(name)
        erasure_ids = frozenset[str]()
        with suppress(DamagedError), self._context.open_gallery() as gallery:
            erasure_ids = read_erasure_ids(gallery, name)
        with NamedTokens(self._home) as tokens:
            with tokens.database.write_transaction():
                if holder := tokens.find_by_key(key):
                    raise LensfrError(
                        f"{holder.name} has a token. To replace it, withdraw it first."
                    )
                token = tokens.issue_token(
                    key, Holder(name, role=role, expires=expires), erasure_ids
                )
            try:
                self._record_token_change(TOKEN_ISSUED_PREFIX + name)
            except BaseException:
                tokens.remove_token(key)  # the caller never receives the token
                raise
        return token

    def withdraw(self, name: str) -> str:
        """Invalidate the token of `name` at once. Returns the holder's name as it was stored."""
        name = clean_name(name)
        with NamedTokens(self._home) as tokens, tokens.database.write_transaction():
            if not (holder := tokens.find_by_key(compute_name_key(name))):
                names = ", ".join(str(holder.name) for holder in tokens.list_holders()) or "nobody"
                raise LensfrError(f"{name} has no token. These have one: {names}.")
            tokens.remove_token(compute_name_key(name))
        self._record_token_change(f"{TOKEN_WITHDRAWN_PREFIX}{holder.name}")
        return str(holder.name)

    def _record_token_change(self, reason: str) -> None:
        self._context.record_events(Event(EventType.TOKEN_CHANGED, reason=reason))
