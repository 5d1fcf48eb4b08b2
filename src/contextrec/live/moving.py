"""Moving a live store to another database, with every table, so that models keep their place in it."""

from contextlib import closing

import sqlalchemy as sql

from contextrec.core.errors import StorageError
from contextrec.live import tables
from contextrec.live.database import copy_rows, moved
from contextrec.live.names import Address, store_name
from contextrec.live.opening import open_sink
from contextrec.live.reader import EventsReader


def move(source: Address, target: Address, *, keep: bool = False) -> int:
    """Copy a whole store into an empty one, in one transaction, and return the number of its events.

    The source keeps its rows, but from then on refuses readers and writers and names the target. So no server can
    acknowledge an event that the target lacks, and no batch goes by a store that is out of date.

    Args:
        source: The store's path or PostgreSQL URL.
        target: Where it goes: a new file, or a database with no store or an empty one.
        keep: Whether to leave the source in use, and so make a copy.

    Raises:
        ContextRecError: A store cannot be opened, or the target is not empty. Neither has then gained or lost a row.
    """
    with closing(EventsReader(source)) as reader:  # opening it for writing would create one that is missing
        if reader.name == store_name(target):
            raise StorageError("{path} is both the source and the target.", code="same_store", path=reader.name)
        if keep:
            with reader.snapshot() as connection:
                return _copy(connection, target)
    with closing(open_sink(source)) as sink, sink.transaction() as connection:
        earlier_target = connection.scalar(sql.select(tables.counters.c.moved_to))
        if earlier_target is not None:
            raise moved(store_name(source), earlier_target)
        events = _copy(connection, target)
        connection.execute(tables.counters.update().values(moved_to=store_name(target)))
    return events


def _copy(source: sql.Connection, target: Address) -> int:
    with closing(open_sink(target)) as sink, sink.transaction() as connection:
        # Opening a store fills these two, so they show no use.
        content = [table for table in tables.METADATA.sorted_tables if table not in (tables.counters, tables.branches)]
        if any(connection.scalar(sql.select(table.select().exists())) for table in content):
            text = "{path} already holds a live store that is not empty. Name a new file or database."
            raise StorageError(text, code="store_not_empty", path=store_name(target))
        copy_rows(source, connection, tables.METADATA.sorted_tables)
        return connection.execute(sql.select(sql.func.count()).select_from(tables.events)).scalar_one()
