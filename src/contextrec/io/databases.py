"""Reading and replacing the table that `URL#TABLE` names, through SQLAlchemy."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl
import sqlalchemy as sql

from contextrec.core.database_urls import cause_of, needs_driver, parse_url
from contextrec.core.errors import ContextRecError, DataError, SettingError, StorageError
from contextrec.core.notes import unknown
from contextrec.core.urls import redact, split_table
from contextrec.io.nested import series_of

BATCH_ROWS = 50_000


@dataclass(frozen=True)
class DatabaseTable:
    """A table or a view in a database.

    Attributes:
        name: `URL#TABLE` without its password, for messages.
        table: The table's own name.
        url: Where the database is.
    """

    name: str
    table: str
    url: sql.URL = field(repr=False)

    @classmethod
    def of(cls, text: str) -> "DatabaseTable":
        """Parse `URL#TABLE`, without connecting.

        Raises:
            SettingError: The URL is malformed, or names no known kind of database or no table.
        """
        address, table = split_table(text)
        name = redact(text)
        url = parse_url(address, name)
        if not table:
            raise SettingError("{name} names no table. End it in #TABLE.", code="no_table", name=name)
        return cls(name, table, url)

    @property
    def file(self) -> Path | None:
        """The file of an SQLite database."""
        return Path(self.url.database or "") if self.url.get_backend_name() == "sqlite" else None

    def may_be(self, other: "DatabaseTable") -> bool:
        """Return whether both could be one table. Hosts are not compared, since one server has many names."""
        if self.table.casefold() != other.table.casefold():
            return False
        if self.file and other.file:
            return self.file.exists() and other.file.exists() and self.file.samefile(other.file)
        if self.url.get_backend_name() != other.url.get_backend_name():
            return False
        return self.url.database == other.url.database or not (self.url.database and other.url.database)

    def read(self) -> pl.DataFrame:
        """Return all the rows.

        Raises:
            DataError: The database cannot be reached, or has no such table.
        """
        if self.file and not self.file.is_file():  # connecting would create it
            raise DataError(
                "Cannot read {name}: there is no file {file}. An absolute path takes four slashes after sqlite:",
                code="unreadable_file",
                name=self.name,
                file=str(self.file),
            )
        with self._transaction(DataError, "read") as connection:
            inspector = sql.inspect(connection)
            if not inspector.has_table(self.table):
                choices = [*inspector.get_table_names(), *inspector.get_view_names()]
                raise DataError(unknown("table", self.table, choices).within("{name}: {note}", name=self.name))
            query: Any = sql.select(sql.text("*")).select_from(sql.table(sql.quoted_name(self.table, quote=True)))
            result = connection.execute(query.execution_options(stream_results=True))
            batches: dict[str, list[pl.Series]] = {column: [] for column in map(str, result.keys())}
            for rows in result.partitions(BATCH_ROWS):
                for column, cells in zip(batches, zip(*rows, strict=True), strict=True):
                    batches[column].append(series_of(cells))
        return pl.DataFrame({column: _joined(parts) for column, parts in batches.items()})

    def check_writable(self) -> None:
        """Fail before the work, and not after it, if the database cannot be reached.

        Raises:
            StorageError: It cannot.
        """
        if self.file and not self.file.exists() and self.file.parent.is_dir():
            return  # writing will create it
        with self._transaction(StorageError, "write") as connection:
            sql.inspect(connection).has_table(self.table)

    def replace(self, frames: Iterable[pl.DataFrame]) -> None:
        """Make `frames` the table's only rows, in one transaction.

        Raises:
            StorageError: The table cannot be written. It is then as it was.
        """
        # The first frame with rows decides the types, since an empty one may not know them.
        remaining = iter(frames)
        first = pl.DataFrame()
        for first in remaining:
            if first.height:
                break
        columns = [sql.Column(name, _sql_type(dtype), quote=True) for name, dtype in first.schema.items()]
        table = sql.Table(self.table, sql.MetaData(), *columns, quote=True)
        with self._transaction(StorageError, "write") as connection:
            _make_empty(connection, table)
            for frame in chain([first], remaining):
                for batch in frame.iter_slices(BATCH_ROWS):
                    connection.execute(table.insert(), _records(batch))

    @contextmanager
    def _transaction(self, error_type: type[ContextRecError], verb: str) -> Iterator[sql.Connection]:
        try:
            with needs_driver(self.name):
                engine = sql.create_engine(self.url, poolclass=sql.NullPool, hide_parameters=True)
            with engine.begin() as connection:
                yield connection
        except sql.exc.SQLAlchemyError as error:
            raise error_type(
                "Cannot {verb} {name}: {cause}. Check the URL, and the user's rights.",
                code="database_error",
                verb=verb,
                name=self.name,
                cause=cause_of(error, self.url),
            ) from None


def _joined(parts: list[pl.Series]) -> pl.Series:
    """Join a column's batches. Their types may differ, as SQLite and JSON allow any value anywhere."""
    dtypes = {part.dtype for part in parts} - {pl.Null()}
    if len(dtypes) != 1:
        return series_of([cell for part in parts for cell in part.to_list()])
    dtype = dtypes.pop()
    return pl.concat([part.cast(dtype) for part in parts])


def _make_empty(connection: sql.Connection, table: sql.Table) -> None:
    """Leave an empty table with the wanted columns. One that has them already keeps its indexes, grants and views."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN IMMEDIATE")  # Python's driver would commit a DROP at once
    inspector = sql.inspect(connection)
    if inspector.has_table(table.name):
        if connection.dialect.name == "postgresql":
            # Two writers at once would otherwise both leave their rows. Readers are not held up.
            quoted_name = connection.dialect.identifier_preparer.format_table(table)
            connection.exec_driver_sql(f"LOCK TABLE {quoted_name} IN EXCLUSIVE MODE")
        present = {column["name"] for column in inspector.get_columns(table.name)}
        if not table.columns or present == set(table.columns.keys()):
            connection.execute(table.delete())
            return
        table.drop(connection)
    if table.columns:  # a run that made no rows may not know its columns
        table.create(connection)


def _sql_type(dtype: pl.DataType) -> sql.types.TypeEngine[Any]:
    if dtype.is_integer():
        return sql.BigInteger()
    if dtype.is_float():
        return sql.Double()
    if dtype == pl.Boolean:
        return sql.Boolean()
    return sql.Text()


def _records(frame: pl.DataFrame) -> list[dict[str, Any]]:
    """Return the rows, with lists and objects as JSON text."""
    records = frame.to_dicts()
    nested = [name for name, dtype in frame.schema.items() if dtype.is_nested()]
    for name in nested:
        for record in records:
            if record[name] is not None:
                record[name] = json.dumps(record[name], ensure_ascii=False)
    return records
