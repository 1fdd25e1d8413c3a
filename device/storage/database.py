"""Versioned SQLite files with private permissions, durable commits and secure deletion."""

import errno
import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import BinaryIO, Self

from lensfr.device.storage.files import inherit_owner
from lensfr.errors import DamagedError, StorageError

_BUSY_TIMEOUT_SECONDS = 10.0
_HINTS = {
    sqlite3.SQLITE_FULL: "The disk is full: free some space.",
    sqlite3.SQLITE_IOERR: "The disk is full or failing: check it.",
    sqlite3.SQLITE_BUSY: "Try again when the other program has finished.",
    sqlite3.SQLITE_CANTOPEN: "Check its permissions and the disk's free space, or use sudo.",
    sqlite3.SQLITE_READONLY: "Check its permissions, or use sudo.",
}
_CORRUPTION_CODES = {sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB}
# These are faults of the calling code, whatever the file holds.
_PROGRAMMING_ERRORS = (sqlite3.ProgrammingError, sqlite3.InterfaceError, sqlite3.IntegrityError)
_MIN_FREE_BYTES = 256 << 10  # many times what one revocation appends to the write-ahead log
_SCHEMA_NAMES = """
    SELECT entry.name, columns.name
    FROM sqlite_master AS entry LEFT JOIN pragma_table_info(entry.name) AS columns
"""

Migration = (
    str | Callable[[sqlite3.Connection], None]
)  # SQL, or a function where that is not enough


class _CorruptionError(sqlite3.DatabaseError):
    sqlite_errorcode = sqlite3.SQLITE_CORRUPT


def get_quarantine_path(path: Path) -> Path:
    """Return the path to which a restore moves the damaged file at `path`."""
    return path.with_suffix(".damaged")


class SqliteDatabase:
    def __init__(self, path: Path, schema: Sequence[Migration]) -> None:
        """Open or create `path`. `schema` holds the migration to each format version, in order."""
        self.path = path
        self._schema = schema
        if not path.exists():
            path.touch(0o600)  # SQLite gives its journal files the same owner and mode
            inherit_owner(path)
        self._inode = path.stat().st_ino
        with self._translate_errors():
            self._db = sqlite3.connect(
                path, timeout=_BUSY_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
            )
            for pragma in (
                "journal_mode=WAL",
                "synchronous=FULL",
                "secure_delete=ON",
                "foreign_keys=ON",
            ):
                self._db.execute(f"PRAGMA {pragma}")
            if self._get_format_version() != len(schema):
                self._migrate_schema(schema)

    def close(self) -> None:
        self._db.close()

    @property
    def in_transaction(self) -> bool:
        return bool(self._db.in_transaction)

    @contextmanager
    def read_transaction(self) -> Iterator[sqlite3.Connection]:
        """Open a transaction that reads one snapshot, unaffected by other processes' writes."""
        with self._open_transaction("BEGIN"):
            yield self._db

    @contextmanager
    def write_transaction(self) -> Iterator[sqlite3.Connection]:
        """Open a transaction that holds the write lock from its start. A nested call joins it."""
        with self._open_transaction("BEGIN IMMEDIATE"):
            yield self._db

    def get_data_version(self) -> tuple[int, int]:
        """Return a value that changes whenever any process changes the data."""
        if not self.path.exists() or self.path.stat().st_ino != self._inode:
            raise StorageError(f"{self.path} was moved or replaced while in use. Start again.")
        with self._translate_errors():
            (external_version,) = self._db.execute("PRAGMA data_version").fetchone()
            return external_version, self._db.total_changes

    def get_schema_version(self) -> int:
        """Return a number that `replace_content` changes, which invalidates cached row ids."""
        with self._translate_errors():
            return int(self._db.execute("PRAGMA schema_version").fetchone()[0])

    def get_restore_id(self) -> int:
        """Return the id that `replace_content` copies, which shows whether a restore committed."""
        with self._translate_errors():
            return int(self._db.execute("PRAGMA application_id").fetchone()[0])

    def set_restore_id(self, restore_id: int) -> None:
        with self._translate_errors():
            self._db.execute(f"PRAGMA application_id={restore_id:d}")

    def verify_writable(self) -> None:
        """Raise `StorageError` unless the file is writable and its disk has room for a change.

        The test file is deleted before it is flushed, so it causes no wear on an SD card.
        """
        import tempfile

        try:
            if not os.access(self.path, os.W_OK):
                raise PermissionError(errno.EACCES, "it is read-only")
            with tempfile.TemporaryFile(dir=self.path.parent) as file:
                file.write(bytes(_MIN_FREE_BYTES))
                file.flush()
        except OSError as error:
            raise StorageError(
                f"Cannot write to {self.path} ({error.strerror}), so a revocation could not be "
                "stored. The disk is full or read-only: free some space, or check it."
            ) from error

    def check_integrity(self) -> None:
        with self._translate_errors():
            _check_integrity(self._db)

    def replace_content(
        self, other: "SqliteDatabase", precondition: Callable[[], None] = lambda: None
    ) -> None:
        """Replace the content with `other`'s in one transaction, while processes have this open.

        `precondition` runs under the write lock, and may raise to cancel. The old rows stay in the
        write-ahead log until `truncate_wal`.
        """
        execute = self._db.execute
        with self._translate_errors():
            # SQLite's own backup would be simpler, but cannot run inside a transaction.
            execute("ATTACH ? AS other", [os.fsencode(other.path.absolute())])
            execute("PRAGMA foreign_keys=OFF")
            try:
                with self._open_transaction("BEGIN"):
                    # This write locks only the main file; BEGIN IMMEDIATE would lock both.
                    execute(f"PRAGMA main.application_id={other.get_restore_id()}")
                    precondition()
                    _copy_attached_database(self._db)
            finally:
                execute("PRAGMA foreign_keys=ON")
                execute("DETACH other")

    def truncate_wal(self, wait: bool = True) -> None:
        """Empty the write-ahead log, which holds copies of deleted rows.

        A reader blocks this. Raise `StorageError` after the busy timeout, or at once unless `wait`.
        """
        deadline = time.monotonic() + (_BUSY_TIMEOUT_SECONDS if wait else 0)
        with self._translate_errors():
            # SQLite's own wait holds the write lock, which would block the daemon's writes.
            self._db.execute("PRAGMA busy_timeout=0")
            try:
                while self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                    if time.monotonic() >= deadline:
                        raise StorageError(
                            f"The change is made, but another program is reading {self.path}, so "
                            "traces remain in its journal. Close that program and repeat the "
                            "command."
                        )
                    time.sleep(0.05)
            finally:
                self._db.execute(f"PRAGMA busy_timeout={_BUSY_TIMEOUT_SECONDS * 1000:.0f}")

    def _get_format_version(self) -> int:
        return int(self._db.execute("PRAGMA user_version").fetchone()[0])

    def _migrate_schema(self, schema: Sequence[Migration]) -> None:
        with self.write_transaction() as db:
            if (version := self._get_format_version()) > len(schema):
                raise StorageError(
                    f"{self.path} comes from a newer lensfr (format {version}). Upgrade lensfr."
                )
            _run_migrations(db, schema[version:])
            db.execute(f"PRAGMA user_version={len(schema)}")

    @contextmanager
    def _open_transaction(self, begin_statement: str) -> Iterator[None]:
        if self.in_transaction:
            yield
            return
        with self._translate_errors():
            self._db.execute(begin_statement)
            try:
                yield
                self._db.commit()
            finally:
                self._db.rollback()

    def _translate_errors(self) -> AbstractContextManager[None]:
        return _translate_errors(self.path, self._is_schema_intact)

    def _is_schema_intact(self) -> bool:
        """Return whether the file has every table, column and index that its schema defines."""
        with closing(sqlite3.connect(":memory:")) as reference:
            _run_migrations(reference, self._schema)
            expected = set(reference.execute(_SCHEMA_NAMES))
        try:
            return expected <= set(self._db.execute(_SCHEMA_NAMES))
        except sqlite3.DatabaseError:
            return False


class Repository:
    """A context manager that closes its `database` on exit."""

    database: SqliteDatabase

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.database.close()


def count_rows(db: sqlite3.Connection, table: str) -> int:
    return int(db.execute(f"SELECT count(*) FROM {table}").fetchone()[0])


def run_script(db: sqlite3.Connection, script: str) -> None:
    """Run `script` inside the open transaction, which `executescript` would commit."""
    for statement in script.split(";"):
        db.execute(statement)


@contextmanager
def open_snapshot(path: Path, directory: Path) -> Iterator[BinaryIO]:
    """Yield a checked, consistent copy of the database, as an unlinked file in `directory`."""
    import tempfile

    with _translate_errors(path), closing(_connect_for_reading(path)) as source:
        _check_integrity(source)
        descriptor, name = tempfile.mkstemp(dir=directory, prefix=".lensfr-")
        with os.fdopen(descriptor, "rb") as file:
            with _translate_errors(directory), closing(sqlite3.connect(name)) as copy:
                try:
                    copy.execute("PRAGMA journal_mode=OFF")
                finally:
                    Path(name).unlink()  # unlink the file before it holds any data
                source.backup(copy)
            source.close()
            yield file


def _run_migrations(db: sqlite3.Connection, migrations: Sequence[Migration]) -> None:
    for migration in migrations:
        if callable(migration):
            migration(db)
        else:
            run_script(db, migration)


def _connect_for_reading(path: Path) -> sqlite3.Connection:
    """Return a connection that can read `path` even if the disk is full."""
    connection = sqlite3.connect(path, timeout=_BUSY_TIMEOUT_SECONDS)
    try:
        connection.execute("PRAGMA schema_version")
    except sqlite3.DatabaseError:
        # There may be no room for the shared-memory file, which exclusive locking does not use.
        connection.close()
        connection = sqlite3.connect(path, timeout=_BUSY_TIMEOUT_SECONDS)
        connection.execute("PRAGMA locking_mode=EXCLUSIVE")
    return connection


def _check_integrity(connection: sqlite3.Connection) -> None:
    if connection.execute("PRAGMA quick_check").fetchall() != [("ok",)]:
        raise _CorruptionError("it fails SQLite's integrity check")


def _copy_attached_database(connection: sqlite3.Connection) -> None:
    execute = connection.execute
    select_objects = (
        """SELECT type, '"' || replace(name, '"', '""') || '"', sql FROM {}.sqlite_master """
        "WHERE name NOT GLOB 'sqlite_*' ORDER BY type != 'table'"
    )
    for kind, name, _ in execute(select_objects.format("main")).fetchall():
        execute(f"DROP {kind} IF EXISTS main.{name}")
    for kind, name, definition in execute(select_objects.format("other")).fetchall():
        execute(definition)
        if kind == "table":
            execute(f"INSERT INTO main.{name} SELECT * FROM other.{name}")
    if execute("SELECT 1 FROM other.sqlite_master WHERE name = 'sqlite_sequence'").fetchall():
        execute("DELETE FROM main.sqlite_sequence")
        execute("INSERT INTO main.sqlite_sequence SELECT * FROM other.sqlite_sequence")


@contextmanager
def _translate_errors(
    path: Path, is_schema_intact: Callable[[], bool] = lambda: False
) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        # An error without an SQLite code means that Python could not decode stored text.
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
        if isinstance(error, _PROGRAMMING_ERRORS):
            raise
        # SQLite gives a lost table and a mistake in a statement the same code.
        if code == sqlite3.SQLITE_ERROR and is_schema_intact():
            raise
        message = f"Cannot use {path} ({error})."
        if code not in (*_CORRUPTION_CODES, sqlite3.SQLITE_ERROR):
            raise StorageError(f"{message} {_HINTS.get(code, 'Try again.')}") from error
        raise DamagedError(
            f"{message} It is damaged: use `lensfr restore`, or move it away to start afresh."
        ) from error
