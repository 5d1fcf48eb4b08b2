"""What the store's logic asks of a database. `sqlite.py` and `postgresql.py` each provide it."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

import sqlalchemy as sql
from sqlalchemy.dialects import postgresql, sqlite

from contextrec.live.records import LiveStoreError

COPIED_ROWS = 5000  # at a time

Query = sql.Select[*tuple[Any, ...]] | sql.CompoundSelect[*tuple[Any, ...]]


class Source(Protocol):
    """One process's way to read a store, which any thread may use. Its failures are `LiveStoreError`s."""

    def fetch(self, query: Query, parameters: Mapping[str, Any]) -> Sequence[Any]:
        """Return the rows of a constant query as tuples. It is compiled once, and goes straight to the driver."""

    def snapshot(self) -> AbstractContextManager[sql.Connection]:
        """Return a connection whose queries all see one moment, while servers go on writing."""

    def close(self) -> None:
        """Close its connections."""


class Sink(Protocol):
    """A way to write a store, which any thread may use. Opening it creates or upgrades the tables."""

    def transaction(self) -> AbstractContextManager[sql.Connection]:
        """Return a transaction that excludes every other writer, and is on disk when it ends.

        Writers take turns so that numbers become visible in order: who sees one has seen all below it.
        """

    def scrub(self) -> bool:
        """Overwrite the bytes of deleted rows where that is in our power. Return False if it is still to come."""

    def close(self) -> None:
        """Close its connections."""


def insert(connection: sql.Connection, table: sql.Table) -> sqlite.Insert | postgresql.Insert:
    """Return an INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


def copy_rows(source: sql.Connection, target: sql.Connection, tables: Iterable[sql.Table]) -> None:
    """Replace the rows of these tables in `target` by those in `source`."""
    for table in tables:
        target.execute(table.delete())
        result = source.execute(table.select().execution_options(stream_results=True))
        for rows in result.mappings().partitions(COPIED_ROWS):
            target.execute(table.insert(), [dict(row) for row in rows])


def unreadable(name: str, cause: str) -> LiveStoreError:
    """Return the error for a read that failed."""
    text = "Cannot read the events in {path}: {cause}. Check that database, or name another store with {--events}."
    return LiveStoreError(text, code="unreadable_events", path=name, cause=cause)


def not_stored(cause: str) -> LiveStoreError:
    """Return the error for a write that failed. Its commit may have got through, and only the answer been lost."""
    text = "The events database failed: {cause}. Send it again; an event with an id counts only once."
    return LiveStoreError(text, code="events_not_stored", cause=cause)


def moved(name: str, target: str) -> LiveStoreError:
    """Return the error for a store that another has replaced."""
    text = "The live store {path} was moved to {target}. Name that one, as with {--events}."
    return LiveStoreError(text, code="store_moved", path=name, target=target)
