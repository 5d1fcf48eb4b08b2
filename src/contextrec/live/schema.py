"""The tables of the events database, and the migrations that bring an older file up to date.

Events and erasures take their numbers from one counter. The numbers are divided into *branches*: each time a
server opens the file, a branch with a new random name begins. A model records how far it has read each branch.
Two copies of a file therefore never mistake each other's later events for their own.
"""

import os
import sqlite3

from contextrec.core.errors import StorageError

APPLICATION_ID = 0x43524543
FORMAT = 2

# Step n takes a database from format n to format n + 1. An empty file has format 0, so every database is built
# by the same statements. A step that has been released never changes.
MIGRATIONS = (
    (
        "CREATE TABLE state (identity TEXT NOT NULL, last INTEGER NOT NULL, hidden_changes INTEGER NOT NULL)",
        """CREATE TABLE events (
            number INTEGER PRIMARY KEY, id TEXT, user TEXT NOT NULL, item TEXT NOT NULL,
            rating REAL, event TEXT, timestamp INTEGER NOT NULL, context TEXT NOT NULL, UNIQUE (user, id)
        )""",
        "CREATE INDEX events_by_user ON events (user, number)",
        "CREATE TABLE erased (user TEXT PRIMARY KEY, number INTEGER NOT NULL)",
        "CREATE TABLE erased_ids (digest BLOB PRIMARY KEY)",
        "CREATE TABLE hidden (item TEXT PRIMARY KEY)",
        "INSERT INTO state VALUES (lower(hex(randomblob(16))), 0, 0)",
        f"PRAGMA application_id = {APPLICATION_ID}",
    ),
    (
        # The scale of the model that accepted the event, so that a rating keeps its meaning under another.
        "ALTER TABLE events ADD COLUMN scale TEXT",
        "ALTER TABLE events ADD COLUMN session TEXT",
        'ALTER TABLE events ADD COLUMN "order" TEXT',
        "ALTER TABLE erased ADD COLUMN timestamp INTEGER",
        # Items that were shown again, which a model may still remember as hidden.
        "CREATE TABLE shown (item TEXT PRIMARY KEY)",
        # A branch holds the numbers above its `start`, up to the start of the next.
        "CREATE TABLE branches (start INTEGER PRIMARY KEY, name TEXT NOT NULL)",
        "INSERT INTO branches SELECT 0, identity FROM state",
        "CREATE TABLE counters (last INTEGER NOT NULL, hidden_changes INTEGER NOT NULL)",
        "INSERT INTO counters SELECT last, hidden_changes FROM state",
        "DROP TABLE state",
    ),
)


def format_of(connection: sqlite3.Connection, path: str | os.PathLike[str]) -> int:
    """Return the database's format version, which is 0 for an empty file.

    Raises:
        StorageError: The database is another program's, or was written by a later release.
    """
    if not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
        return 0
    (application,) = connection.execute("PRAGMA application_id").fetchone()
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if application != APPLICATION_ID:
        text = (
            "{path} is an SQLite database, but not one of contextrec's events. To read one of its tables as an "
            "input, write sqlite:///{path}#TABLE. To keep live events, name another file."
        )
        raise StorageError(text, code="not_an_events_database", path=str(path))
    if version > FORMAT:
        text = "{path} has format {version}, and this release reads up to {newest}. Upgrade contextrec."
        raise StorageError(text, code="newer_format", path=str(path), version=version, newest=FORMAT)
    return int(version)


def migrate(connection: sqlite3.Connection, path: str | os.PathLike[str]) -> None:
    """Bring the database to the current format, within the caller's transaction."""
    for step in MIGRATIONS[format_of(connection, path) :]:
        for statement in step:
            connection.execute(statement)
    connection.execute(f"PRAGMA user_version = {FORMAT}")
