"""Writing the events database. A write returns only once it is on disk, and every worker sees it at once."""

import hashlib
import json
import os
import sqlite3
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from contextrec.core.errors import StorageError
from contextrec.live.reader import BUSY_SECONDS, COLUMNS, EventsReader, LiveEvent, LiveStoreError, connect
from contextrec.live.schema import migrate

RETRY_SECONDS = 0.25  # between checkpoints in the background
POLL_SECONDS = 0.02  # between tries while a caller waits
SCRUB_SECONDS = 1.0  # how long an erasure waits for readers before it answers without them


class Erasure(NamedTuple):
    """The outcome of erasing a user."""

    events: int
    scrubbed: bool
    """False while another program's open read keeps the old bytes in the files."""


class EventsDatabase:
    """The server's handle on an events database, which any thread may use.

    SQLite first writes to a log beside the file, so that readers and the writer never wait for each other. Each
    write is then copied into the file itself (a checkpoint), so that the file alone is whole. A reader in
    mid-query can hold a checkpoint back; a background thread then repeats it until it succeeds.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        """Open the database at `path`, creating or migrating it as needed.

        Raises:
            StorageError: The file cannot be written, or is no events database.
        """
        self._path = Path(path).expanduser().resolve()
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
            with self._transaction() as connection:
                migrate(connection, path)
                connection.execute("INSERT OR REPLACE INTO branches SELECT last, ? FROM counters", [uuid.uuid4().hex])
            self._use_write_ahead_log()
            self._checkpointer = self._connect(busy_seconds=0)  # while it waits, it would block every write
        except (OSError, sqlite3.Error) as error:
            cause = getattr(error, "strerror", None) or error
            text = "Cannot keep events in {path}: {cause}. Name a file in a writable folder with {--events}."
            raise StorageError(text, code="unwritable_events", path=str(path), cause=str(cause)) from None
        self.reader = EventsReader(self._path)
        self._checkpoint()
        self._retrying = threading.Thread(target=self._retry_checkpoints, daemon=True)
        self._retrying.start()

    def close(self) -> None:
        """Close the database. The last process to do so removes SQLite's log."""
        self._closed.set()
        self._retrying.join()
        self.reader.close()
        self._checkpointer.close()
        self._writer.close()

    def add(self, events: Sequence[LiveEvent]) -> int:
        """Store all of the events or none, and return how many were new.

        An event whose id its user has sent before is a retry, and is not stored again.
        """
        was_erased = "SELECT 1 FROM erased_ids WHERE digest = ?"
        placeholders = ", ".join("?" for _ in LiveEvent._fields)
        insert = f"INSERT INTO events (number, {COLUMNS}) VALUES (?, {placeholders}) ON CONFLICT (user, id) DO NOTHING"
        added = 0
        with self._write() as connection:
            (last,) = connection.execute("SELECT last FROM counters").fetchone()
            for number, event in enumerate(events, start=last + 1):
                if not connection.execute(was_erased, [_digest(event.user, event.id)]).fetchone():
                    added += connection.execute(insert, [number, *event]).rowcount
            connection.execute("UPDATE counters SET last = ?", [last + len(events)])
        return added

    def erase(self, user: str) -> Erasure:
        """Delete a user's events, overwrite their bytes, and record that the user was erased."""
        with self._write() as connection:
            ids = connection.execute("SELECT id FROM events WHERE user = ? AND id IS NOT NULL", [user]).fetchall()
            digests = [[_digest(user, event_id)] for (event_id,) in ids]
            connection.executemany("INSERT OR IGNORE INTO erased_ids VALUES (?)", digests)
            removed = connection.execute("DELETE FROM events WHERE user = ?", [user]).rowcount
            connection.execute("UPDATE counters SET last = last + 1")
            now = int(time.time() * 1000)
            connection.execute("INSERT OR REPLACE INTO erased SELECT ?, last, ? FROM counters", [user, now])
        with self._checkpoint_lock:
            self._log_holds_erased_rows = True
        deadline = time.monotonic() + SCRUB_SECONDS
        scrubbed = self._checkpoint()
        while not scrubbed and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
            scrubbed = self._checkpoint()
        return Erasure(removed, scrubbed)

    def set_hidden(self, item: str, *, hidden: bool) -> None:
        """Hide an item from every list, or show it again."""
        enters, leaves = ("hidden", "shown") if hidden else ("shown", "hidden")
        with self._write() as connection:
            connection.execute(f"INSERT OR IGNORE INTO {enters} VALUES (?)", [item])
            connection.execute(f"DELETE FROM {leaves} WHERE item = ?", [item])
            connection.execute("UPDATE counters SET hidden_changes = hidden_changes + 1")

    def adopt(self, *, scale: str, hidden: Sequence[str]) -> None:
        """Take over what only the model that is about to be served knows, so that it outlasts that model.

        Args:
            scale: The model's scale, which is recorded for the events that were stored without one.
            hidden: The items that were hidden at its fit. One that was shown again here stays shown.
        """
        hide = "INSERT OR IGNORE INTO hidden SELECT :item WHERE :item NOT IN (SELECT item FROM shown)"
        with self._write() as connection:
            connection.execute("UPDATE events SET scale = ? WHERE scale IS NULL", [scale])
            if connection.executemany(hide, [{"item": item} for item in hidden]).rowcount > 0:
                connection.execute("UPDATE counters SET hidden_changes = hidden_changes + 1")

    def _connect(self, busy_seconds: float) -> sqlite3.Connection:
        connection = connect(self._path.as_uri())
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA secure_delete = ON")
        connection.execute(f"PRAGMA busy_timeout = {int(1000 * busy_seconds)}")
        return connection

    def _use_write_ahead_log(self) -> None:
        """SQLite does not wait for this lock by itself, and another process may be opening the file too."""
        deadline = time.monotonic() + BUSY_SECONDS
        while True:
            try:
                self._writer.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(POLL_SECONDS)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._write_lock, self._writer as connection:
            if not self._path.exists() or self._path.stat().st_ino != self._inode:
                raise sqlite3.OperationalError("its file was moved or deleted, so restart the server")
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def _write(self) -> Iterator[sqlite3.Connection]:
        """A transaction, followed by a checkpoint."""
        try:
            with self._transaction() as connection:
                yield connection
        except sqlite3.Error as error:
            text = "The events database failed: {cause}. Nothing was stored; send it again."
            raise LiveStoreError(text, code="events_not_stored", cause=str(error)) from None
        self._checkpoint()

    def _checkpoint(self) -> bool:
        """Copy the log into the file, and empty the log if it holds erased rows. Return whether that is done."""
        with self._checkpoint_lock:
            mode = "TRUNCATE" if self._log_holds_erased_rows else "PASSIVE"
            try:
                busy, logged, copied = self._checkpointer.execute(f"PRAGMA wal_checkpoint({mode})").fetchone()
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


def _digest(user: str, event_id: str | None) -> bytes:
    """Keeps a late retry from bringing an erased event back, without keeping its id."""
    return hashlib.sha256(json.dumps([user, event_id]).encode()).digest()
