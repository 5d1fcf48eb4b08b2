"""Reading the events database. A reader never changes the file, and sees each write at once."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from contextrec.core.errors import StorageError
from contextrec.live.schema import FORMAT, format_of, migrate

# Of one user, so that a request's work is bounded until the next fit.
MAX_LIVE_EVENTS = 5000
MAX_SCANNED_EVENTS = 4 * MAX_LIVE_EVENTS
BUSY_SECONDS = 30
RECOPY_SECONDS = 1.0  # how far the copy of a file in an older format may lag behind the file


class LiveEvent(NamedTuple):
    """One event as the database keeps it."""

    user: str
    item: str
    rating: float | None
    event: str | None
    timestamp: int
    """Milliseconds since 1970."""
    scale: str | None
    """The `Feedback.scale` of the model that accepted it, if that is known."""
    context: str = "{}"
    """A JSON object of texts."""
    id: str | None = None
    session: str | None = None
    order: str | None = None
    """The id of an order or a basket."""


COLUMNS = ", ".join(f'"{name}"' for name in LiveEvent._fields)  # quoted, since `order` is a keyword

_USER_SUMMARY = """
    SELECT
        EXISTS (SELECT 1 FROM events WHERE user = :user AND number > :after),
        (SELECT number FROM erased WHERE user = :user),
        hidden_changes
    FROM counters"""
_LATEST_EVENTS = f"""
    SELECT {COLUMNS} FROM events WHERE user = :user AND number > :after
    ORDER BY number DESC LIMIT {MAX_LIVE_EVENTS}"""
# The event types take turns, so that a flood of impressions or views does not push out ratings and purchases.
_LATEST_EVENTS_OF_EACH_TYPE = f"""
    WITH scanned AS (
        SELECT number, event FROM events WHERE user = :user AND number > :after
        ORDER BY number DESC LIMIT {MAX_SCANNED_EVENTS}
    ), kept AS (
        SELECT number FROM scanned
        ORDER BY row_number() OVER (PARTITION BY event ORDER BY number DESC), number DESC LIMIT {MAX_LIVE_EVENTS}
    )
    SELECT {COLUMNS} FROM events WHERE number IN kept ORDER BY number DESC"""


class UserChanges(NamedTuple):
    """What the database holds on one user beyond what a model has taken."""

    events: list[LiveEvent]
    erasure: int | None
    """The number of the user's latest erasure."""
    hidden_changes: int
    """Changes whenever an item is hidden or shown. It is read here because that spares a request a second query."""


class Snapshot(NamedTuple):
    """All that the database holds at one moment."""

    events: dict[int, LiveEvent]
    """By number, in order of arrival."""
    erased: dict[str, int | None]
    """When each erased user was erased, if that is known."""
    hidden: list[str]
    branch_ends: dict[str, int]


def default_path(model: Path) -> Path:
    """Return the place of a model's events database, unless another is named."""
    return model.with_name(f"{model.stem}.events.db")


class EventsReader:
    """A read-only view of an events database, which any thread may use.

    It can be pickled, and then takes the database's present content along.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        """Open the database at `path`.

        Raises:
            StorageError: The file cannot be read, or is no events database.
        """
        self.path = Path(path).expanduser().resolve()
        self._dump: str | None = None
        self._connections: dict[int, _Handle] = {}
        self.branch_ends()  # so that an unusable file fails here

    def __getstate__(self) -> dict[str, Any]:
        with self._snapshot() as connection:
            dump = "\n".join(connection.iterdump())
        return {"path": self.path, "_dump": dump, "_connections": {}}

    def __del__(self) -> None:
        self.close()

    def close(self) -> None:
        """Close this process's connection."""
        if os.getpid() in self._connections:
            self._connections.pop(os.getpid()).close()

    def branch_ends(self) -> dict[str, int]:
        """Return the last number of each branch."""
        with self._snapshot() as connection:
            return _branch_ends(connection)

    def taken_by(self, positions: Mapping[str, int]) -> int:
        """Return the last number here that a model has taken, given how far it read each branch."""
        ends = self.branch_ends()
        return max((min(end, positions[name]) for name, end in ends.items() if name in positions), default=0)

    def hidden(self, by_model: list[str]) -> list[str]:
        """Return the hidden items: this database's, and those of `by_model` that it has not shown again."""
        with self._snapshot() as connection:
            hidden = {item for (item,) in connection.execute("SELECT item FROM hidden")}
            shown = {item for (item,) in connection.execute("SELECT item FROM shown")}
        return sorted(hidden | (set(by_model) - shown))

    def changed_users(self, after: int) -> set[str]:
        """Return the users who have events numbered above `after`, or were ever erased."""
        query = "SELECT user FROM events WHERE number > ? UNION SELECT user FROM erased"
        with self._connection() as connection:
            return {user for (user,) in connection.execute(query, [after])}

    def changes(self, user: str | None, after: int) -> UserChanges:
        """Return the user's latest events numbered above `after`, in order of arrival, and their erasure."""
        parameters = {"user": user, "after": after}
        rows = []
        with self._connection() as connection:
            ((has_events, erasure, hidden_changes),) = connection.execute(_USER_SUMMARY, parameters)
            if has_events:
                rows = connection.execute(_LATEST_EVENTS, parameters).fetchall()
            if len(rows) == MAX_LIVE_EVENTS:
                rows = connection.execute(_LATEST_EVENTS_OF_EACH_TYPE, parameters).fetchall()
        return UserChanges([LiveEvent(*row) for row in reversed(rows)], erasure, hidden_changes)

    def everything(self) -> Snapshot:
        """Return the whole content, for a fit."""
        with self._snapshot() as connection:
            rows = connection.execute(f"SELECT number, {COLUMNS} FROM events ORDER BY number").fetchall()
            erased = dict(connection.execute("SELECT user, timestamp FROM erased"))
            hidden = [item for (item,) in connection.execute("SELECT item FROM hidden")]
            branch_ends = _branch_ends(connection)
        events = {number: LiveEvent(*fields) for number, *fields in rows}
        return Snapshot(events, erased, hidden, branch_ends)

    @contextmanager
    def _snapshot(self) -> Iterator[sqlite3.Connection]:
        """A connection whose queries all see one moment, while a server goes on writing."""
        with self._connection() as connection:
            connection.execute("BEGIN")
            try:
                yield connection
            finally:
                connection.rollback()

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        process = os.getpid()  # SQLite forbids carrying a connection into a forked child
        try:
            if process not in self._connections:
                self._connections.setdefault(process, _Handle(self.path, self._dump))
            handle = self._connections[process]
            with handle.lock:
                yield handle.current()
        except sqlite3.Error as error:
            text = "Cannot read the events in {path}: {cause}. Check the file and its folder."
            raise LiveStoreError(text, code="unreadable_events", path=str(self.path), cause=str(error)) from None


class _Handle:
    """One process's connection to a database, or to the SQL `dump` of one.

    An older release may be serving from a file in an older format, so only a copy of that in memory is migrated.
    """

    def __init__(self, path: Path, dump: str | None) -> None:
        self.lock = threading.Lock()
        self._path = path
        self._copy: sqlite3.Connection | None = None
        self._copied_version: int | None = None
        self._checked_at = time.monotonic()
        if dump is None:
            self._source = connect(f"{path.as_uri()}?mode=ro")
            self._update_copy()
        else:
            self._source = connect(":memory:")
            self._source.executescript(dump)

    def current(self) -> sqlite3.Connection:
        """Return a connection to the content in the current format. The caller holds the lock."""
        if self._copy is not None and time.monotonic() - self._checked_at > RECOPY_SECONDS:
            self._update_copy()
        return self._copy or self._source

    def close(self) -> None:
        if self._copy is not None:
            self._copy.close()
        self._source.close()

    def _update_copy(self) -> None:
        (version,) = self._source.execute("PRAGMA data_version").fetchone()  # changes with each write to the file
        if version != self._copied_version:
            copy = None
            if format_of(self._source, self._path) < FORMAT:
                copy = connect(":memory:")
                self._source.backup(copy)
                migrate(copy, self._path)
            if self._copy is not None:
                self._copy.close()
            self._copy = copy
            self._copied_version = version
        self._checked_at = time.monotonic()


class LiveStoreError(StorageError):
    """The events database failed, perhaps only for the moment."""


def connect(address: str, busy_seconds: float = BUSY_SECONDS) -> sqlite3.Connection:
    """Open a connection to a `file:` address that starts no transaction by itself."""
    return sqlite3.connect(address, timeout=busy_seconds, isolation_level=None, check_same_thread=False, uri=True)


def _branch_ends(connection: sqlite3.Connection) -> dict[str, int]:
    query = "SELECT name, lead(start, 1, (SELECT last FROM counters)) OVER (ORDER BY start) FROM branches"
    return dict(connection.execute(query))
