"""Recognising an SQLite file as a live store, and bringing one of an older format up to date."""

import sqlalchemy as sql

from contextrec.core.errors import StorageError
from contextrec.live import tables

APPLICATION_ID = 0x43524543

_NEW_COLUMNS_OF_FORMAT_2 = (
    "ALTER TABLE events ADD COLUMN scale TEXT",
    "ALTER TABLE events ADD COLUMN session TEXT",
    'ALTER TABLE events ADD COLUMN "order" TEXT',
    "ALTER TABLE events ADD COLUMN owner TEXT NOT NULL DEFAULT ''",
    "ALTER TABLE erased ADD COLUMN timestamp INTEGER",
)
_CONTENT_OF_FORMAT_2 = (
    "DROP INDEX events_by_user",
    "UPDATE events SET owner = user",
    "INSERT INTO branches (start, name) SELECT 0, identity FROM state",
    "UPDATE counters SET (last, hidden_changes) = (SELECT last, hidden_changes FROM state)",
    "UPDATE counters SET last_erasure = (SELECT coalesce(max(number), 0) FROM erased)",
    "DROP TABLE state",
)


def format_of(connection: sql.Connection, path: str) -> int:
    """Return the file's format version, which is 0 for an empty one.

    Raises:
        StorageError: The database is another program's, or was written by a later release.
    """
    if not connection.exec_driver_sql("SELECT 1 FROM sqlite_master").first():
        return 0
    if connection.exec_driver_sql("PRAGMA application_id").scalar_one() != APPLICATION_ID:
        text = (
            "{path} is an SQLite database, but not one of contextrec's events. To read one of its tables as an "
            "input, write sqlite:///{path}#TABLE. To keep live events, name another file."
        )
        raise StorageError(text, code="not_an_events_database", path=path)
    version: int = connection.exec_driver_sql("PRAGMA user_version").scalar_one()
    tables.check_format(version, path)
    return version


def migrate(connection: sql.Connection, path: str) -> None:
    """Bring the file to the current format, within the caller's transaction."""
    version = format_of(connection, path)
    tables.create(connection)
    if version == 1:
        for statement in _NEW_COLUMNS_OF_FORMAT_2 + _CONTENT_OF_FORMAT_2:
            connection.exec_driver_sql(statement)
        for index in tables.events.indexes | tables.erased.indexes:
            index.create(connection)
    connection.exec_driver_sql(f"PRAGMA application_id = {APPLICATION_ID}")
    connection.exec_driver_sql(f"PRAGMA user_version = {tables.FORMAT}")
