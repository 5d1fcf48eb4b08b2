"""The server's events database, read as one more table of events."""

import json
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from contextrec.data import cells
from contextrec.data.dataset import Dataset
from contextrec.data.events import EventTable
from contextrec.data.tables import Source, Table, is_path
from contextrec.errors import StorageError, counted

APPLICATION_ID, FORMAT = 0x43524543, 1
COLUMNS = {"user": pl.String, "item": pl.String, "rating": pl.Float64, "event": pl.String, "timestamp": pl.Int64}


def is_log(source: Source) -> bool:
    if not (is_path(source) and (path := Path(source).expanduser()).is_file()):
        return False
    try:
        with path.open("rb") as file:
            return file.read(16) == b"SQLite format 3\0"
    except OSError:
        return False  # reading it as a table will say why


def check_format(database: sqlite3.Connection, path: object) -> None:
    application, version = (
        database.execute(f"PRAGMA {name}").fetchone()[0] for name in ("application_id", "user_version")
    )
    if application != APPLICATION_ID:
        raise StorageError(f"{path} is a database, but not one of contextrec's events. Name another file.")
    if version > FORMAT:
        raise StorageError(f"{path} has format {version}, and this release reads up to {FORMAT}. Upgrade contextrec.")


def read_log(source: Source) -> EventTable:
    try:
        with closing(
            sqlite3.connect(Path(source).expanduser().resolve().as_uri() + "?mode=ro", uri=True, timeout=30)
        ) as database:
            database.execute("BEGIN")  # one snapshot, while the server goes on writing
            check_format(database, source)
            identity, last = database.execute("SELECT identity, last FROM state").fetchone()
            erased = [user for (user,) in database.execute("SELECT user FROM erased")]
            rows = database.execute(f"SELECT {', '.join(COLUMNS)}, context FROM events ORDER BY number").fetchall()
    except sqlite3.Error as error:
        raise StorageError(f"Cannot read the events in {source}: {error}. Check the file and its folder.") from None
    frame = pl.DataFrame([row[:-1] for row in rows], COLUMNS, orient="row")
    contexts = [json.loads(row[-1]) for row in rows]
    keys = dict.fromkeys(key for context in contexts for key in context if key not in COLUMNS)
    frame = frame.with_columns(pl.Series(key, [context.get(key) for context in contexts], pl.String) for key in keys)
    table = Table(
        str(source),
        frame,
        notes=[f"{source}: {counted(len(rows), 'live event')}, {counted(len(erased), 'erased user')}."],
    )
    return EventTable(table, {role: role for role in COLUMNS}, frame["timestamp"], log={identity: last}, erased=erased)


def without_users(part: EventTable, users: set[str]) -> EventTable:
    if not users:
        return part
    found, table = cells.coded(part.table.frame[part.roles["user"]]), part.table
    keep = pl.Series(found.lookup([text not in users for text in found.texts]) > 0)
    table = replace(
        table, frame=table.frame.filter(keep), kept=keep.arg_true() if table.kept is None else table.kept.filter(keep)
    )
    return replace(part, table=table, times=None if part.times is None else part.times.filter(keep))


def without_superseded(data: Dataset, live: int) -> Dataset:
    """A live rating replaces the earlier ones of its pair, as in the server, unless it names another context.

    The last `live` events are the live ones.
    """
    if not (live and data.feedback.rated):
        return data
    pair, events = data.pairs[1], np.arange(len(data))
    rated, latest = events[-live:][~np.isnan(data.value[-live:])], np.full(len(data), -1)
    np.maximum.at(latest, pair[rated], rated)
    earlier = np.flatnonzero(latest[pair] > events)
    stated = [not getattr(column, "from_time", False) for column in data.circumstances.columns]
    old, new = (data.circumstances.table[data.situation[rows]][:, stated] for rows in (earlier, latest[pair[earlier]]))
    return data.take(np.delete(events, earlier[((new < 0) | (new == old)).all(axis=1)]))
