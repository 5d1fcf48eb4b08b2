"""Live feedback in SQLite. A write returns only once it is on disk, and every worker sees it at once."""

import hashlib
import json
import sqlite3
import threading
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from contextrec.data.logs import APPLICATION_ID, FORMAT, check_format
from contextrec.errors import StorageError
from contextrec.storage.files import StrPath

MOST_LIVE_EVENTS = 5000  # of one user, so that a request's work is bounded until the next fit

# Events and erasures take their numbers from one counter, so a model's one number says which it has seen.
SCHEMA = f"""
CREATE TABLE state (identity TEXT NOT NULL, last INTEGER NOT NULL, hidden_changes INTEGER NOT NULL);
CREATE TABLE events (
    number INTEGER PRIMARY KEY, id TEXT, user TEXT NOT NULL, item TEXT NOT NULL,
    rating REAL, event TEXT, timestamp INTEGER NOT NULL, context TEXT NOT NULL, UNIQUE (user, id)
);
CREATE INDEX events_by_user ON events (user, number);
CREATE TABLE erased (user TEXT PRIMARY KEY, number INTEGER NOT NULL);
CREATE TABLE erased_ids (digest BLOB PRIMARY KEY);
CREATE TABLE hidden (item TEXT PRIMARY KEY);
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT}
"""


class Event(NamedTuple):
    id: str | None
    user: str
    item: str
    rating: float | None
    event: str | None
    timestamp: int
    context: Mapping[str, str]


class Changes(NamedTuple):
    """What has happened since a model was fitted, as far as it concerns one user."""

    events: list[tuple[str, float | None, str | None]]
    erased: bool
    hidden_changes: int


class EventsDatabase:
    def __init__(self, path: StrPath) -> None:
        self._path = Path(path).expanduser()
        self._lock = threading.Lock()
        self._reading = threading.Lock()
        try:
            if not self._path.exists():
                self._path.touch(0o600)
            self._inode = self._path.stat().st_ino
            self._writer, self._reader = self._connect(), self._connect()
            with self._transaction() as database:
                if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
                    for statement in SCHEMA.split(";"):
                        database.execute(statement)
                    database.execute("INSERT INTO state VALUES (?, 0, 0)", [uuid.uuid4().hex])
                check_format(database, path)
                database.execute("UPDATE state SET last = last")  # shows now whether the file can be written
                self.identity: str = database.execute("SELECT identity FROM state").fetchone()[0]
            self._writer.execute("PRAGMA journal_mode = WAL")
        except (OSError, sqlite3.Error) as error:
            cause = getattr(error, "strerror", None) or error
            raise StorageError(
                f"Cannot keep events in {path}: {cause}. Name a file in a writable folder with --events."
            ) from None

    def _connect(self) -> sqlite3.Connection:
        database = sqlite3.connect(self._path, timeout=30, isolation_level=None, check_same_thread=False)
        database.execute("PRAGMA synchronous = FULL")
        database.execute("PRAGMA secure_delete = ON")
        return database

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._writer as database:
            if not self._path.exists() or self._path.stat().st_ino != self._inode:
                raise sqlite3.OperationalError("its file was moved or deleted, so restart the server")
            database.execute("BEGIN IMMEDIATE")
            yield database

    def close(self) -> None:
        self._reader.close()
        self._writer.close()

    def add(self, events: Sequence[Event]) -> int:
        """All or none. Returns how many were new; an id that its user has had before is a retry."""
        with self._transaction() as database:
            (last,) = database.execute("SELECT last FROM state").fetchone()
            spent = "SELECT 1 FROM erased_ids WHERE digest = ?"
            fresh = [
                event for event in events if not database.execute(spent, [_digest(event.user, event.id)]).fetchone()
            ]
            rows = [(last + place, *event[:-1], json.dumps(event.context)) for place, event in enumerate(fresh, 1)]
            added = database.executemany(
                "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (user, id) DO NOTHING", rows
            ).rowcount
            database.execute("UPDATE state SET last = ?", [last + len(events)])
        return max(added, 0)

    def erase(self, user: str) -> int:
        with self._transaction() as database:
            ids = database.execute("SELECT id FROM events WHERE user = ? AND id IS NOT NULL", [user]).fetchall()
            database.executemany("INSERT OR IGNORE INTO erased_ids VALUES (?)", [[_digest(user, id)] for (id,) in ids])
            removed = database.execute("DELETE FROM events WHERE user = ?", [user]).rowcount
            database.execute("UPDATE state SET last = last + 1")
            database.execute("INSERT OR REPLACE INTO erased SELECT ?, last FROM state", [user])
        with self._lock:  # the write-ahead log still holds the old pages
            self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return removed

    def set_hidden(self, item: str, hidden: bool) -> None:
        with self._transaction() as database:
            database.execute(
                "INSERT OR IGNORE INTO hidden VALUES (?)" if hidden else "DELETE FROM hidden WHERE item = ?", [item]
            )
            database.execute("UPDATE state SET hidden_changes = hidden_changes + 1")

    def catch_up(self, taken: int) -> None:
        """After a restore from a backup, new events must still come after those that a model has taken."""
        with self._transaction() as database:
            database.execute("UPDATE state SET last = ? WHERE last < ?", [taken, taken])

    def hidden(self) -> list[str]:
        with self._reading:
            return [item for (item,) in self._reader.execute("SELECT item FROM hidden ORDER BY item")]

    def changes(self, user: str | None, after: int) -> Changes:
        with self._reading:
            state = """SELECT EXISTS (SELECT 1 FROM events WHERE user = :user AND number > :after),
                EXISTS (SELECT 1 FROM erased WHERE user = :user
                    AND (number > :after OR NOT EXISTS (SELECT 1 FROM events WHERE user = :user))),
                hidden_changes FROM state"""
            ((active, erased, hidden_changes),) = self._reader.execute(state, {"user": user, "after": after}).fetchall()
            latest = "SELECT item, rating, event FROM events WHERE user = ? AND number > ? ORDER BY number DESC LIMIT ?"
            events = self._reader.execute(latest, (user, after, MOST_LIVE_EVENTS)).fetchall()[::-1] if active else []
        return Changes(events, bool(erased), hidden_changes)


def _digest(user: str, event_id: str | None) -> bytes:
    """Keeps a late retry from bringing an erased event back, without keeping its id."""
    return hashlib.sha256(json.dumps([user, event_id]).encode()).digest()
