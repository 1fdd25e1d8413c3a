"""The state of authentication: browser sessions, and recent failed attempts."""

import logging
import math
import secrets
import time
from collections import OrderedDict
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from lensfr.device.storage.files import write_atomically
from lensfr.device.storage.tokens import hash_token
from lensfr.errors import describe_error

SESSION_LIFETIME_SECONDS = 12 * 3600
MAX_SESSIONS = 1000
MAX_FAILURES_PER_WINDOW = 10
FAILURE_WINDOW_SECONDS = 60.0
MAX_TRACKED_ADDRESSES = 1000

_logger = logging.getLogger(__name__)


class _Session(BaseModel):
    token_hash: str
    start_time: float  # a POSIX timestamp

    @property
    def has_expired(self) -> bool:
        # The absolute value bounds a session's life after the clock has been set back.
        return abs(time.time() - self.start_time) >= SESSION_LIFETIME_SECONDS


class _SessionFile(BaseModel):
    version: Literal[1] = 1
    sessions: dict[str, _Session] = Field(default_factory=dict)  # by the hash of their id


class SessionStore:
    """Maps each session id to the hash of the token that signed it in. It keeps the newest.

    The file at `path` lets sessions outlast this process. Signing in works without it, so that a
    full disk cannot prevent a lockdown.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._sessions: dict[str, _Session] = {}
        with suppress(OSError, ValidationError):
            self._sessions = _SessionFile.model_validate_json(path.read_bytes()).sessions

    def create_session(self, token_hash: str) -> str:
        """Start a session for the token with `token_hash`, and return its id."""
        session_id = secrets.token_urlsafe(32)
        session = _Session(token_hash=token_hash, start_time=time.time())
        self._sessions[hash_token(session_id.encode())] = session
        self._save_sessions()
        return session_id

    def get_token_hash(self, session_id: str) -> str | None:
        """Return the hash of the session's token, or None if the session is unknown or expired."""
        session = self._sessions.get(hash_token(session_id.encode()))
        return None if session is None or session.has_expired else session.token_hash

    def delete_session(self, session_id: str) -> None:
        del self._sessions[hash_token(session_id.encode())]
        self._save_sessions()

    def _save_sessions(self) -> None:
        current = [item for item in self._sessions.items() if not item[1].has_expired]
        self._sessions = dict(current[-MAX_SESSIONS:])
        try:
            with write_atomically(self._path) as file:
                file.write(_SessionFile(sessions=self._sessions).model_dump_json().encode())
        except OSError as error:
            _logger.warning("The console's sessions were not saved. %s", describe_error(error))
            with suppress(OSError):  # the old file would restore a session that has signed out
                self._path.unlink()


class FailureRateLimiter:
    """Locks out a client address for one window, after too many invalid tokens in a window."""

    def __init__(self) -> None:
        self._failure_times: OrderedDict[str, list[float]] = OrderedDict()

    def compute_retry_delay(self, address: str) -> int:
        """Return the seconds until `address` may try again, or 0 if it may now."""
        failure_times = self._failure_times.get(address, [])
        if len(failure_times) < MAX_FAILURES_PER_WINDOW:
            return 0
        return max(0, math.ceil(failure_times[-1] + FAILURE_WINDOW_SECONDS - time.monotonic()))

    def record_failure(self, address: str) -> None:
        now = time.monotonic()
        recent_times = [
            failure_time
            for failure_time in self._failure_times.get(address, [])
            if now - failure_time < FAILURE_WINDOW_SECONDS
        ]
        self._failure_times[address] = [*recent_times, now]
        if len(self._failure_times) > MAX_TRACKED_ADDRESSES:
            self._failure_times.popitem(last=False)
