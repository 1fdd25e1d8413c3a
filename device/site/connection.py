"""A connection to a site's server. Every call has a timeout, and every error names its remedy."""

import os
import socket
import ssl
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Self

from lensfr.device.site.membership import Login
from lensfr.device.site.timeouts import CONNECT_TIMEOUT_SECONDS, STATEMENT_TIMEOUT_SECONDS
from lensfr.errors import SiteError

try:
    import psycopg
    from psycopg.abc import Query
except ImportError as error:
    raise SiteError('A site needs its extra: pip install "lensfr[site]"') from error

# The idle timeout releases the site's write lock if its holder loses the network.
_SESSION_SETTINGS = "SET lock_timeout = '4s'; SET idle_in_transaction_session_timeout = '10s'"
_REJOIN_HINT = (
    "A door that was shut out, or that joined after the server's backup was made, must join again."
)
_EMPTY_SERVER_HINT = (
    "The database no longer holds the site, so this door keeps its own gallery. To refill it, run "
    "`lensfr site join` again at each door."
)
# The first key that occurs in PostgreSQL's message selects the hint.
_HINTS = {
    "prepared statement": "A connection pooler in transaction mode, such as PgBouncer, causes "
    "this. Join with the address of PostgreSQL itself, or set pool_mode = session.",
    "certificate": "Check the server's name, this machine's clock, and the file given to "
    "`lensfr site join --ca`.",
    "SSL was required": "Set ssl = on at the server.",
    "pg_hba.conf": "Allow this machine in the server's pg_hba.conf.",
    "authentication failed": f"Check the password. {_REJOIN_HINT}",
    "not permitted to log in": _REJOIN_HINT,
    'schema "lensfr" does not exist': _EMPTY_SERVER_HINT,
    'relation "lensfr.': _EMPTY_SERVER_HINT,
    "does not exist": f"Check the URL. {_REJOIN_HINT}",
    "permission denied to alter role": "Run `lensfr site shut-out` with the login that joined "
    "this door, or with a superuser's.",
    "permission denied": "An administrator must own the database and be able to create roles. "
    + _REJOIN_HINT,
    "lock timeout": "Another door is making a long change. Try again.",
    "too many clients": "Raise the server's max_connections.",
    "connection slots": "Raise the server's max_connections.",
}
_DEFAULT_HINT = "Check that it is running, and the network."


class PasswordError(SiteError):
    """The server requires a password, and none was given."""


class SiteConnection:
    def __init__(self, login: Login, connect_timeout: int = CONNECT_TIMEOUT_SECONDS) -> None:
        self._address = address = login.address
        ca_path = login.ca_path or ssl.get_default_verify_paths().cafile
        with self._translate_errors():
            self._connection = psycopg.connect(
                host=address.host,
                port=address.port,
                dbname=address.database,
                user=login.user,
                password=login.password,
                sslmode="verify-full" if address.is_verified else "prefer",
                sslrootcert=str(ca_path) if address.is_verified and ca_path else None,
                gssencmode="disable",
                connect_timeout=connect_timeout,
                client_encoding="UTF8",
                application_name="lensfr",
                autocommit=True,
            )
        self.execute(_SESSION_SETTINGS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()

    def execute(
        self, query: Query, *values: object, timeout: float = STATEMENT_TIMEOUT_SECONDS
    ) -> list[Any]:
        """Run `query`, and return its rows."""
        with self._enforce_timeout(timeout):
            cursor = self._connection.execute(query, values or None)  # type: ignore[arg-type]
            return cursor.fetchall() if cursor.description else []

    def execute_many(self, query: str, rows: Sequence[Iterable[object]], timeout: float) -> None:
        with self._enforce_timeout(timeout):
            self._connection.cursor().executemany(query, [list(row) for row in rows])

    @contextmanager
    def begin_transaction(self) -> Iterator[None]:
        """Open a transaction, which is rolled back unless the block calls `commit`."""
        self.execute("BEGIN")
        try:
            yield
        finally:
            if self._connection.info.transaction_status != psycopg.pq.TransactionStatus.IDLE:
                with suppress(SiteError):
                    self.execute("ROLLBACK")

    def commit(self) -> None:
        self.execute("COMMIT", timeout=2 * STATEMENT_TIMEOUT_SECONDS)

    def wait_for_notification(self, timeout: float) -> bool:
        """Return whether a NOTIFY arrives within `timeout` seconds."""
        with self._translate_errors():
            return bool(list(self._connection.notifies(timeout=timeout, stop_after=1)))

    def compute_password_verifier(self, role: str, password: str) -> str:
        """Return the SCRAM verifier, so that `password` never appears in the server's log."""
        encrypt_password = self._connection.pgconn.encrypt_password
        return encrypt_password(password.encode(), role.encode(), b"scram-sha-256").decode()

    @contextmanager
    def _enforce_timeout(self, seconds: float) -> Iterator[None]:
        """Shut the socket down after `seconds`.

        A frozen server still acknowledges packets, so no TCP timeout would expire.
        """
        with (
            self._translate_errors(),
            socket.socket(fileno=os.dup(self._connection.fileno())) as duplicate,
        ):
            timer = threading.Timer(seconds, _shut_down_socket, [duplicate])
            timer.daemon = True
            timer.start()
            try:
                yield
            finally:
                timer.cancel()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            first_line = str(error).partition("\n")[0]  # later lines can quote personal data
            cause = first_line.rpartition("failed: ")[2].rstrip(". ")
            message = f"Cannot use the site's server at {self._address} ({cause})."
            if "no password supplied" in cause:
                raise PasswordError(f"{message} Give the administrator's password.") from None
            hint = next((_HINTS[text] for text in _HINTS if text in cause), _DEFAULT_HINT)
            raise SiteError(f"{message} {hint}") from None


def _shut_down_socket(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
