"""The tables of the live store, the same on both databases.

A store that is opened for writing gets every table of `METADATA`, and a move copies them all.

Events and erasures take their numbers from one counter. The numbers are divided into *branches*: each time a
server opens the store, a branch with a new random name begins. A model records how far it has read each branch.
Two copies of a store therefore never mistake each other's later events for their own.
"""

from typing import Any

import sqlalchemy as sql
from sqlalchemy import BigInteger, Column, Double, Index, LargeBinary, Table, Text

from contextrec.core.errors import StorageError

FORMAT = 2
METADATA = sql.MetaData()


def _number(name: str) -> Column[int]:
    """A primary key that the store gives out. SQLite needs the word INTEGER to keep its rows in that order."""
    return Column(name, BigInteger().with_variant(sql.Integer(), "sqlite"), primary_key=True, autoincrement=False)


def _count(name: str) -> Column[int]:
    return Column(name, BigInteger, nullable=False, server_default="0")


def _text(name: str, **options: Any) -> Column[str]:
    return Column(name, Text, nullable=False, **options)


# It has one row.
counters = Table(
    "counters",
    METADATA,
    _count("format"),
    _count("last"),
    _count("hidden_changes"),
    _count("last_item_update"),
    _count("last_erasure"),
    Column("moved_to", Text),  # the name of the store that has taken this one's place
)

# A branch holds the numbers above its `start`, up to the start of the next.
branches = Table("branches", METADATA, _number("start"), _text("name"))

events = Table(
    "events",
    METADATA,
    _number("number"),
    Column("id", Text),
    _text("user"),
    _text("item"),
    Column("rating", Double),
    Column("event", Text),
    Column("timestamp", BigInteger, nullable=False),
    _text("context"),
    Column("scale", Text),  # of the model that accepted the event, so that a rating keeps its meaning under another
    Column("session", Text),
    Column("order", Text),
    _text("owner"),  # whose event it is: `user`, until a guest signs in
    sql.UniqueConstraint("user", "id"),
    Index("events_by_owner", "owner", "number"),
)
# Each model that is served gives its scale to these. Finding them must not hold up the writers of a large store.
_has_no_scale = events.c.scale.is_(None)
Index("events_without_scale", events.c.number, sqlite_where=_has_no_scale, postgresql_where=_has_no_scale)

# A row for each event with both a session and a user. An erased user's rows stay without the user, so that what they
# did as a guest, which an export or a model may still hold, never passes to the session's next user.
sign_ins = Table(
    "sign_ins",
    METADATA,
    _number("number"),
    _text("session"),
    Column("user", Text),
    Column("timestamp", BigInteger, nullable=False),
    Column("erasure", BigInteger),
    Index("sign_ins_by_session", "session", "timestamp", "number"),
    Index("sign_ins_by_user", "user", "erasure"),
)

erased = Table(
    "erased",
    METADATA,
    _text("user", primary_key=True),
    Column("number", BigInteger, nullable=False),
    Column("timestamp", BigInteger),
    Index("erased_by_number", "number"),
)
erased_ids = Table("erased_ids", METADATA, Column("digest", LargeBinary, primary_key=True))

hidden = Table("hidden", METADATA, _text("item", primary_key=True))
# Items that were shown again, which a model may still remember as hidden.
shown = Table("shown", METADATA, _text("item", primary_key=True))

item_updates = Table(
    "item_updates", METADATA, _number("number"), Column("time", BigInteger, nullable=False), _text("body")
)

READ_BY_LISTS = (counters, branches, events, sign_ins, erased, hidden, shown, item_updates)

experiments = Table(
    "experiments",
    METADATA,
    _number("number"),
    _text("definition"),
    Column("shuffle", BigInteger, nullable=False),
    _text("secret"),
    Column("started", BigInteger, nullable=False),
    Column("ended", BigInteger),
    Column("summary", Text),
)
user_counts = Table(
    "user_counts",
    METADATA,
    *(Column(name, BigInteger, primary_key=True) for name in ("experiment", "day", "unit")),
    *(_text(name, primary_key=True) for name in ("variant", "scenario")),
    *(_count(name) for name in ("lists", "clicks", "conversions")),
    sqlite_with_rowid=False,
)
daily_counts = Table(
    "daily_counts",
    METADATA,
    *(Column(name, BigInteger, primary_key=True) for name in ("experiment", "day")),
    *(_text(name, primary_key=True) for name in ("variant", "scenario")),
    *(_count(name) for name in ("lists", "clicks", "conversions")),
)
# A row for each event that was credited, for as long as its list can earn credit. `unit` is its sender's pseudonym.
credited = Table(
    "credited",
    METADATA,
    *(Column(name, BigInteger, primary_key=True) for name in ("day", "experiment", "unit", "digest")),
    sqlite_with_rowid=False,
)


def create(connection: sql.Connection) -> None:
    """Create the tables that are missing, within the caller's transaction."""
    METADATA.create_all(connection)
    if connection.scalar(sql.select(counters.c.format)) is None:
        connection.execute(counters.insert().values(format=FORMAT))


def check_format(version: int, name: str) -> None:
    """Refuse a store that a later release has written.

    Raises:
        StorageError: It is one.
    """
    if version > FORMAT:
        text = "{path} has format {version}, and this release reads up to {newest}. Upgrade contextrec."
        raise StorageError(text, code="newer_format", path=name, version=version, newest=FORMAT)
