"""Opening the database that an address names. PostgreSQL's driver is imported only for PostgreSQL."""

from contextrec.core.database_urls import needs_driver
from contextrec.live.database import Sink, Source
from contextrec.live.names import Address, is_postgresql, store_name
from contextrec.live.sqlite import SqliteSink, SqliteSource


def open_source(address: Address, *, short_timeouts: bool = False) -> Source:
    """Open a store for reading.

    Args:
        address: Where it is.
        short_timeouts: Whether to give up on a server that does not answer within a moment, as a request must.
    """
    if is_postgresql(address):
        with needs_driver(store_name(address)):
            from contextrec.live.postgresql import PostgresSource
        return PostgresSource(str(address), short_timeouts=short_timeouts)
    return SqliteSource(store_name(address))


def is_down(address: Address) -> bool:
    """Return whether the store is on a server that takes no connections now, whatever the password and the database."""
    if not is_postgresql(address):
        return False
    with needs_driver(store_name(address)):
        from contextrec.live.postgresql import takes_no_connections
    return takes_no_connections(str(address))


def open_sink(address: Address, *, short_timeouts: bool = False) -> Sink:
    """Open a store for writing, creating or upgrading it as needed.

    Args:
        address: Where it is.
        short_timeouts: Whether to give up on a server that does not answer within seconds, as a request must.
    """
    if is_postgresql(address):
        with needs_driver(store_name(address)):
            from contextrec.live.postgresql import PostgresSink
        return PostgresSink(str(address), short_timeouts=short_timeouts)
    return SqliteSink(store_name(address))
