"""The live store in an SQLite file: opening, locking, checkpoints and scrubbing."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from sqlalchemy.dialects import sqlite

from contextrec.core.database_urls import cause_of
from contextrec.core.errors import StorageError
from contextrec.live import tables
from contextrec.live.database import Query, copy_rows, not_stored, unreadable
from contextrec.live.sqlite_format import format_of, migrate

BUSY_SECONDS = 30
RECOPY_SECONDS = 1.0  # how far the copy of a file in an older format may lag behind the file
RETRY_SECONDS = 0.25  # between checkpoints in the background
POLL_SECONDS = 0.02  # between tries while a caller waits
SCRUB_SECONDS = 1.0  # how long an erasure waits for readers before it answers without them

_FAILURES = (sqlite3.Error, sql.exc.DBAPIError)


class _Connection:
    """One connection, both as the driver's and as SQLAlchemy's. It starts no transaction by itself."""

    def __init__(self, uri: str = ":memory:", busy_seconds: float = BUSY_SECONDS) -> None:
        driver = sqlite3.connect(uri, timeout=busy_seconds, isolation_level=None, check_same_thread=False, uri=True)
        self.driver = driver
        self._engine = sql.create_engine(
            "sqlite://", creator=lambda: driver, poolclass=sql.StaticPool, hide_parameters=True
        )

    @contextmanager
    def transaction(self, begin: str = "BEGIN") -> Iterator[sql.Connection]:
        with self._engine.begin() as connection:
            connection.exec_driver_sql(begin)
            yield connection

    def close(self) -> None:
        self.driver.close()


@cache
def _compiled(query: Query) -> str:
    return str(query.compile(dialect=sqlite.dialect(paramstyle="named")))


def image_of(source: sql.Connection) -> bytes:
    """Return all that lists read of a store on either database, as the bytes of an SQLite file."""
    with closing(_Connection()) as image:
        with image.transaction() as target:
            migrate(target, ":memory:")
            copy_rows(source, target, tables.READ_BY_LISTS)
        return image.driver.serialize()


def _time_at_rest(path: str) -> int | None:
    """Return when a file was last written, if this process may only read it and no writer has it open.

    To share a file, SQLite makes a log beside it. That fails in a read-only folder, and beside a read-only file it
    leaves a log that no server can write. A file with no log is whole, so it can be read as one that never changes.
    """
    may_write = os.access(path, os.W_OK) and os.access(Path(path).parent, os.W_OK)
    try:
        if may_write or Path(f"{path}-wal").exists():
            return None
        return Path(path).stat().st_mtime_ns
    except OSError:  # opening it will say what is wrong
        return None


class SqliteSource:
    """A `Source` that reads a file and never changes it, or reads an `image_of` a store.

    An older release may be serving from a file in an older format, so only a copy of that in memory is migrated.
    """

    def __init__(self, path: str, image: bytes | None = None) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._copy: _Connection | None = None
        self._copied_version: int | None = None
        self._checked_at = time.monotonic()
        self._at_rest: int | None = None
        try:
            if image is None:
                self._file = self._open_file()
            else:
                self._file = _Connection()
                self._file.driver.deserialize(image)
        except _FAILURES as error:
            raise unreadable(path, cause_of(error)) from None

    def fetch(self, query: Query, parameters: Mapping[str, Any]) -> Sequence[Any]:
        """See `Source.fetch`."""
        try:
            with self._lock:
                return self._current().driver.execute(_compiled(query), parameters).fetchall()
        except _FAILURES as error:
            raise unreadable(self._path, cause_of(error)) from None

    @contextmanager
    def snapshot(self) -> Iterator[sql.Connection]:
        """See `Source.snapshot`."""
        try:
            with self._lock, self._current().transaction() as connection:
                yield connection
        except _FAILURES as error:
            raise unreadable(self._path, cause_of(error)) from None

    def close(self) -> None:
        """See `Source.close`."""
        with self._lock:
            if self._copy is not None:
                self._copy.close()
            self._file.close()

    def _open_file(self) -> _Connection:
        at_rest = _time_at_rest(self._path)
        options = "mode=ro" if at_rest is None else "mode=ro&immutable=1"
        connection = _Connection(f"{Path(self._path).as_uri()}?{options}")
        self._at_rest = at_rest
        return connection

    def _current(self) -> _Connection:
        """Return a connection to the content in the current format. The caller holds the lock."""
        if self._at_rest is not None and self._at_rest != _time_at_rest(self._path):  # its owner started a server
            outdated, self._file = self._file, self._open_file()
            outdated.close()
            self._copied_version = None
        is_due = self._copy is not None and time.monotonic() - self._checked_at > RECOPY_SECONDS
        if is_due or self._copied_version is None:
            self._update_copy()
        return self._copy or self._file

    def _update_copy(self) -> None:
        (version,) = self._file.driver.execute("PRAGMA data_version").fetchone()  # changes with each write to the file
        if version != self._copied_version:
            with self._file.transaction() as connection:
                is_old = format_of(connection, self._path) < tables.FORMAT
            copy = None
            if is_old:
                copy = _Connection()
                self._file.driver.backup(copy.driver)
                with copy.transaction() as connection:
                    migrate(connection, self._path)
            if self._copy is not None:
                self._copy.close()
            self._copy = copy
            self._copied_version = version
        self._checked_at = time.monotonic()


class SqliteSink:
    """A `Sink` that writes a file.

    SQLite first writes to a log beside the file, so that readers and the writer never wait for each other. Each
    write is then copied into the file itself (a checkpoint), so that the file alone is whole. A reader in
    mid-query can hold a checkpoint back; a background thread then repeats it until it succeeds.
    """

    def __init__(self, path: str) -> None:
        self._path = Path(path)
        self._write_lock = threading.Lock()
        self._checkpoint_lock = threading.Lock()
        self._closed = threading.Event()
        self._file_is_behind = True
        self._log_holds_erased_rows = True  # a server may have been killed in the middle of an erasure
        try:
            if not self._path.exists():
                self._path.touch(0o600)
            self._inode = self._path.stat().st_ino
            self._writer = self._connect(BUSY_SECONDS)
            with self._writer.transaction("BEGIN IMMEDIATE") as connection:
                migrate(connection, path)
            self._use_write_ahead_log()
            self._checkpointer = self._connect(busy_seconds=0)  # while it waits, it would block every write
        except (OSError, *_FAILURES) as error:
            cause = getattr(error, "strerror", None) or cause_of(error)
            text = "Cannot keep events in {path}: {cause}. Name a file in a writable folder with {--events}."
            raise StorageError(text, code="unwritable_events", path=path, cause=cause) from None
        self._retrying = threading.Thread(target=self._retry_checkpoints, daemon=True)
        self._retrying.start()

    @contextmanager
    def transaction(self) -> Iterator[sql.Connection]:
        """See `Sink.transaction`. A checkpoint follows it."""
        if not self._path.exists() or self._path.stat().st_ino != self._inode:
            raise not_stored("its file was moved or deleted, so restart the server")
        try:
            with self._write_lock, self._writer.transaction("BEGIN IMMEDIATE") as connection:
                yield connection
        except _FAILURES as error:
            raise not_stored(cause_of(error)) from None
        self._checkpoint()

    def scrub(self) -> bool:
        """See `Sink.scrub`. The file's pages are overwritten already, so this empties the log."""
        with self._checkpoint_lock:
            self._log_holds_erased_rows = True
        deadline = time.monotonic() + SCRUB_SECONDS
        scrubbed = self._checkpoint()
        while not scrubbed and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
            scrubbed = self._checkpoint()
        return scrubbed

    def close(self) -> None:
        """See `Sink.close`. The last process to do so removes SQLite's log."""
        self._closed.set()
        self._retrying.join()
        self._checkpointer.close()
        self._writer.close()

    def _connect(self, busy_seconds: float) -> _Connection:
        connection = _Connection(self._path.as_uri())
        connection.driver.execute("PRAGMA synchronous = FULL")
        connection.driver.execute("PRAGMA secure_delete = ON")
        connection.driver.execute(f"PRAGMA busy_timeout = {int(1000 * busy_seconds)}")
        return connection

    def _use_write_ahead_log(self) -> None:
        """SQLite does not wait for this lock by itself, and another process may be opening the file too."""
        deadline = time.monotonic() + BUSY_SECONDS
        while True:
            try:
                self._writer.driver.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(POLL_SECONDS)

    def _checkpoint(self) -> bool:
        """Copy the log into the file, and empty the log if it holds erased rows. Return whether that is done."""
        with self._checkpoint_lock:
            mode = "TRUNCATE" if self._log_holds_erased_rows else "PASSIVE"
            try:
                busy, logged, copied = self._checkpointer.driver.execute(f"PRAGMA wal_checkpoint({mode})").fetchone()
                done = not busy and logged == copied
            except sqlite3.Error:  # such as a full disk: the write is safe in the log, and this is tried again
                done = False
            self._file_is_behind = not done
            if done:
                self._log_holds_erased_rows = False
            return done

    def _retry_checkpoints(self) -> None:
        while not self._closed.wait(RETRY_SECONDS):
            if self._file_is_behind:
                self._checkpoint()
