"""The live store in a PostgreSQL database: connecting, locking, and giving up on a server that hangs."""

import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import psycopg
import sqlalchemy as sql
from psycopg.abc import Buffer
from psycopg.conninfo import make_conninfo
from psycopg.pq import PGconn, Ping, TransactionStatus
from psycopg.types.string import StrDumperUnknown, TextLoader
from sqlalchemy.dialects import postgresql

from contextrec.core.database_urls import cause_of, parse_url
from contextrec.core.errors import SettingError, StorageError
from contextrec.live import tables
from contextrec.live.database import Query, not_stored, unreadable
from contextrec.live.names import store_name

SCHEMA = "contextrec"  # of its own, since the database may well have another table called `events`
CONNECT_SECONDS = 3
# The longest wait for the answer to one statement.
REQUEST_SECONDS = 2.0  # of a request's read. Any less, and a busy host would take its own delays for an outage
WRITE_SECONDS = 5.0  # of a server's write, including the wait for other writers, or of its read in the background
BATCH_SECONDS = 120.0  # of anything else, such as a fit or a move
POOL_SIZE = 2  # all stay open, since connecting costs several writes. More would only queue for the writers' lock
WRITERS_LOCK = 0x43524543

_IN_SCHEMA = {None: SCHEMA}
_FAILURES = (psycopg.Error, sql.exc.DBAPIError, sql.exc.TimeoutError)
# A commit waits for the disk whatever the server's default, and a host that dies with the lock soon loses it.
_WRITERS_SETTINGS = """
    SELECT
        set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), true),
        set_config('idle_in_transaction_session_timeout', %(idle)s, true),
        set_config('lock_timeout', %(lock)s, true)"""

# PostgreSQL's text cannot hold the character 0, which an id may. It is written as 1 1, and the character 1 as 1 2.
_ESCAPED = re.compile("\x01[\x01\x02]")
_UNESCAPED = {"\x01\x01": "\x00", "\x01\x02": "\x01"}


class _EscapingDumper(StrDumperUnknown):
    def dump(self, obj: str) -> Buffer | None:
        return obj.replace("\x01", "\x01\x02").replace("\x00", "\x01\x01").encode()


class _UnescapingLoader(TextLoader):
    def load(self, data: Buffer) -> str:
        text = str(data, "utf-8")
        return _ESCAPED.sub(lambda match: _UNESCAPED[match[0]], text) if "\x01" in text else text


class _Connection(psycopg.Connection[Any]):
    """A connection that waits only so long for an answer. A server's own timeouts do not help once it hangs."""

    timeout_seconds = BATCH_SECONDS

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        try:
            return super().wait(gen, interval, timeout or self.timeout_seconds)
        except psycopg.OperationalError:
            if self.info.transaction_status != TransactionStatus.ACTIVE:  # it was answered, or the connection is lost
                raise
            self.close()
            raise psycopg.OperationalError(f"no answer within {self.timeout_seconds:g} s") from None


class _Server:
    """Where the database is, and how to connect to it."""

    def __init__(self, address: str, timeout_seconds: float) -> None:
        self.name = store_name(address)
        self.url = parse_url(address, self.name).set(drivername="postgresql+psycopg")
        self._timeout_seconds = timeout_seconds
        self.engine = sql.create_engine(
            self.url,
            creator=self.connect,
            pool_size=POOL_SIZE,
            max_overflow=0,
            pool_timeout=timeout_seconds,
            pool_pre_ping=True,
            hide_parameters=True,
            use_native_hstore=False,
            execution_options={"schema_translate_map": _IN_SCHEMA},
        )

    def parameters(self) -> dict[str, Any]:
        """Return libpq's parameters of a connection."""
        _, given = self.engine.dialect.create_connect_args(self.url)
        defaults = {"connect_timeout": CONNECT_SECONDS, "fallback_application_name": "contextrec"}
        return {**defaults, **given, "client_encoding": "utf8"}

    def connect(self) -> _Connection:
        connection = _Connection.connect(**self.parameters())
        connection.timeout_seconds = self._timeout_seconds
        connection.adapters.register_dumper(str, _EscapingDumper)
        connection.adapters.register_loader("text", _UnescapingLoader)
        return connection

    def check_format(self, connection: sql.Connection) -> bool:
        """Return whether the database holds a store, and refuse one of a later release."""
        if not sql.inspect(connection).has_table(tables.counters.name, SCHEMA):
            return False
        tables.check_format(connection.execute(sql.select(tables.counters.c.format)).scalar_one(), self.name)
        return True


def takes_no_connections(address: str) -> bool:
    """Return whether the server does not answer, or is starting or stopping. This is what `pg_isready` asks."""
    parameters = _Server(address, WRITE_SECONDS).parameters()
    parameters.pop("context", None)  # psycopg's own, and not libpq's
    try:
        state = PGconn.ping(make_conninfo(**parameters).encode())
    except psycopg.ProgrammingError:  # a wrong parameter, which opening the store reports
        return False
    return state in (Ping.NO_RESPONSE, Ping.REJECT)


@cache
def _compiled(query: Query) -> str:
    dialect = postgresql.psycopg.dialect()  # type: ignore[no-untyped-call]
    return str(query.compile(dialect=dialect, schema_translate_map=_IN_SCHEMA, render_schema_translate=True))


class PostgresSource:
    """A `Source` that reads a PostgreSQL database.

    After a failure it connects again at its next use. With `short_timeouts`, `fetch` keeps failing at once instead,
    since connecting may take seconds, and the source's owner opens another when it has time.
    """

    def __init__(self, address: str, *, short_timeouts: bool) -> None:
        self._server = _Server(address, WRITE_SECONDS if short_timeouts else BATCH_SECONDS)
        self._short_timeouts = short_timeouts
        self._lock = threading.Lock()
        try:
            with self.snapshot() as connection:
                has_store = self._server.check_format(connection)
        finally:
            self._server.engine.dispose()  # most sources never take another snapshot
        if not has_store:
            text = "{name} holds no live store. To read one of its tables as an input, end it in #TABLE."
            raise StorageError(text, code="not_an_events_database", name=self._server.name)
        with self._reading():
            self._cursor = self._open_cursor()

    def fetch(self, query: Query, parameters: Mapping[str, Any]) -> Sequence[Any]:
        """See `Source.fetch`."""
        with self._reading(), self._lock:
            try:
                return self._cursor.execute(_compiled(query), parameters).fetchall()
            except psycopg.OperationalError:
                if self._short_timeouts or not self._cursor.connection.closed:
                    raise
            self._cursor = self._open_cursor()  # the server may have restarted, or dropped an idle connection
            return self._cursor.execute(_compiled(query), parameters).fetchall()

    @contextmanager
    def snapshot(self) -> Iterator[sql.Connection]:
        """See `Source.snapshot`."""
        with self._reading(), self._server.engine.connect() as connection:
            yield connection.execution_options(isolation_level="REPEATABLE READ")

    def close(self) -> None:
        """See `Source.close`."""
        with self._lock:
            self._cursor.connection.close()
        self._server.engine.dispose()

    def _open_cursor(self) -> psycopg.Cursor[Any]:
        connection = self._server.connect()
        connection.autocommit = True
        if self._short_timeouts:
            connection.timeout_seconds = REQUEST_SECONDS
        return connection.cursor()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except _FAILURES as error:
            raise unreadable(self._server.name, cause_of(error, self._server.url)) from None


class PostgresSink:
    """A `Sink` that writes a PostgreSQL database, in turn with those of other processes and hosts."""

    def __init__(self, address: str, *, short_timeouts: bool) -> None:
        timeout_seconds = WRITE_SECONDS if short_timeouts else BATCH_SECONDS
        self._server = _Server(address, timeout_seconds)
        self._timeouts = {"lock": f"{timeout_seconds}s", "idle": f"{2 * timeout_seconds}s"}
        try:
            with self._locked() as connection:
                self._server.check_format(connection)
                if not sql.inspect(connection).has_schema(SCHEMA):  # IF NOT EXISTS would need the right to create one
                    connection.execute(sql.schema.CreateSchema(SCHEMA))
                tables.create(connection)
        except _FAILURES as error:
            text = "Cannot keep events in {path}: {cause}. Check the URL, the server and the user's rights."
            cause = cause_of(error, self._server.url)
            raise StorageError(text, code="unwritable_events", path=self._server.name, cause=cause) from None
        finally:
            self._server.engine.dispose()

    @contextmanager
    def transaction(self) -> Iterator[sql.Connection]:
        """See `Sink.transaction`."""
        try:
            with self._locked() as connection:
                yield connection
        except _FAILURES as error:
            if isinstance(getattr(error, "orig", None), psycopg.errors.ProgramLimitExceeded):
                text = "An id is too long for PostgreSQL. Keep a user's and an event's id under 2,600 bytes together."
                raise SettingError(text, code="id_too_long") from None
            raise not_stored(cause_of(error, self._server.url)) from None

    def scrub(self) -> bool:
        """See `Sink.scrub`. When PostgreSQL reuses the space of a deleted row is up to its vacuum."""
        return True

    def close(self) -> None:
        """See `Sink.close`."""
        self._server.engine.dispose()

    @contextmanager
    def _locked(self) -> Iterator[sql.Connection]:
        # Under a stricter level, the transaction would not see what the writer before it has just committed.
        with self._server.engine.execution_options(isolation_level="READ COMMITTED").begin() as connection:
            connection.exec_driver_sql(_WRITERS_SETTINGS, self._timeouts)
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({WRITERS_LOCK})")
            yield connection
