"""Writing the live store. A write returns only once it is on disk, and every server sees it at once."""

import hashlib
import json
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager

import sqlalchemy as sql

from contextrec.live import sign_ins, tables
from contextrec.live.database import Sink, insert, moved
from contextrec.live.names import Address, store_name
from contextrec.live.opening import open_sink
from contextrec.live.records import Erasure, LiveEvent, LiveStoreError
from contextrec.live.serving import ServingReader
from contextrec.live.tables import counters
from contextrec.live.unread import UnreadStore

_MOVED_TO = sql.select(counters.c.moved_to)
_TAKE_NUMBERS = counters.update().values(last=counters.c.last + sql.bindparam("count")).returning(counters.c.last)
_ERASED_AMONG = tables.erased_ids.select().where(tables.erased_ids.c.digest.in_(sql.bindparam("digests")))
_COUNT_HIDING = counters.update().values(hidden_changes=counters.c.hidden_changes + 1)


class EventsDatabase:
    """A server's handle on a live store, which any thread may use. A write that fails raises `LiveStoreError`.

    Attributes:
        name: The store's absolute path, or its URL without the password.
        reader: The view of it for requests. Until the store is open, it is a stand-in.
    """

    reader: ServingReader | UnreadStore

    def __init__(
        self, address: Address, say: Callable[[str], None] = lambda _: None, *, last_hidden: Sequence[str] | None = None
    ) -> None:
        """Open the store at a path or a PostgreSQL URL, creating or migrating it as needed.

        Args:
            address: Where it is.
            say: Takes a line for the operator when an outage begins or ends.
            last_hidden: The items that were last known to be hidden. If they are given, the store is not opened yet:
                it is in an outage until `open` succeeds.

        Raises:
            ContextRecError: It cannot be written, or is no live store.
        """
        self.name = store_name(address)
        self._address = address
        self._say = say
        self._sink: Sink | None = None
        if last_hidden is None:
            self.open()
        else:
            self.reader = UnreadStore(self.name, last_hidden)

    @property
    def is_open(self) -> bool:
        """Whether the store has been opened. It may be in an outage all the same."""
        return self._sink is not None

    def open(self) -> None:
        """Open the store, unless that is done.

        Raises:
            ContextRecError: It cannot be written, or is no live store.
        """
        if self.is_open:
            return
        with ExitStack() as on_failure:
            sink = on_failure.enter_context(closing(open_sink(self._address, short_timeouts=True)))
            with sink.transaction() as connection:
                self._check_not_moved(connection)
                _begin_branch(connection)
                # Built once, since building and looking up a statement costs more than running it.
                add = insert(connection, tables.events).on_conflict_do_nothing(index_elements=["user", "id"])
                self._add_events = add.returning(tables.events.c.number)
            reader = ServingReader(self._address, self._say)
            on_failure.pop_all()
        self._sink = sink
        self.reader = reader

    def close(self) -> None:
        """Close the store."""
        self.reader.close()
        if self._sink is not None:
            self._sink.close()

    @contextmanager
    def transaction(self) -> Iterator[sql.Connection]:
        """Return a transaction that excludes every other writer on every host, and is on disk when it ends.

        Raises:
            LiveStoreError: The database failed. In an outage that comes at once, so that writes never pile up.
        """
        with self._available_sink().transaction() as connection:
            self._check_not_moved(connection)
            yield connection

    def snapshot(self) -> AbstractContextManager[sql.Connection]:
        """Return a connection for reading, whose queries all see one moment."""
        return self.reader.snapshot()

    def add(self, events: Sequence[LiveEvent], then: Callable[[sql.Connection, list[int]], None] | None = None) -> int:
        """Store all of the events or none, and return how many were new.

        An event whose id its user has sent before is a retry, and is not stored again.

        Args:
            events: The events, in order of arrival.
            then: Runs in the same transaction, with the positions of the new events in `events`.
        """
        with self.transaction() as connection:
            first = _take_numbers(connection, len(events))
            was_erased = _were_erased(connection, events)
            rows = [
                {"number": first + position, "owner": event.user, **event._asdict()}
                for position, event in enumerate(events)
                if not was_erased[position]
            ]
            numbers = sorted(connection.scalars(self._add_events, rows)) if rows else []
            sign_ins.join_guests(connection, {number: events[number - first] for number in numbers})
            if then is not None:
                then(connection, [number - first for number in numbers])
        return len(numbers)

    def erase(self, user: str, then: Callable[[sql.Connection, list[str]], None] | None = None) -> Erasure:
        """Delete a user's events, with those from before they signed in, and record that the user was erased.

        Args:
            user: The user, or a guest's session.
            then: Runs in the same transaction, with the user and the sessions that they had signed in to.
        """
        events = tables.events
        sink = self._available_sink()
        with self.transaction() as connection:
            number = _take_numbers(connection, 1)
            delete = events.delete().where((events.c.owner == user) | (events.c.user == user))
            removed = connection.execute(delete.returning(events.c.user, events.c.id)).all()
            digests = [{"digest": _digest(row.user, row.id)} for row in removed if row.id is not None]
            if digests:
                connection.execute(insert(connection, tables.erased_ids).on_conflict_do_nothing(), digests)
            connection.execute(tables.erased.delete().where(tables.erased.c.user == user))
            connection.execute(tables.erased.insert().values(user=user, number=number, timestamp=_now()))
            connection.execute(counters.update().values(last_erasure=number))
            sessions = sign_ins.forget_user(connection, user, number)
            if then is not None:
                then(connection, [user, *sessions])
        self._remember()
        return Erasure(len(removed), scrubbed=sink.scrub())

    def set_hidden(self, item: str, *, hidden: bool) -> None:
        """Hide an item from every list, or show it again."""
        enters, leaves = (tables.hidden, tables.shown) if hidden else (tables.shown, tables.hidden)
        with self.transaction() as connection:
            connection.execute(insert(connection, enters).values(item=item).on_conflict_do_nothing())
            connection.execute(leaves.delete().where(leaves.c.item == item))
            connection.execute(_COUNT_HIDING)
        self._remember()

    def add_item_update(self, body: str, *, after: int, replaces_all: bool = False) -> int | None:
        """Append to the log of changes to the catalogue, unless another writer has done so meanwhile.

        Args:
            body: The entry.
            after: The number of the latest entry that the caller knows, or 0.
            replaces_all: Whether to delete all earlier entries, because this one sums them up.

        Returns:
            The new entry's number, or None if `after` is no longer the latest and nothing was stored.
        """
        number = after + 1
        with self.transaction() as connection:
            advance = counters.update().where(counters.c.last_item_update == after).values(last_item_update=number)
            if not connection.execute(advance).rowcount:
                return None
            if replaces_all:
                connection.execute(tables.item_updates.delete())
            connection.execute(tables.item_updates.insert().values(number=number, time=_now(), body=body))
        self._remember()
        return number

    def adopt(self, *, scale: str, hidden: Sequence[str]) -> None:
        """Take over what only the model that is about to be served knows, so that it outlasts that model.

        Args:
            scale: The model's scale, which is recorded for the events that were stored without one.
            hidden: The items that were hidden at its fit. One that was shown again here stays shown.
        """
        with self.transaction() as connection:
            connection.execute(tables.events.update().where(tables.events.c.scale.is_(None)).values(scale=scale))
            known = set(connection.scalars(sql.union(tables.hidden.select(), tables.shown.select())))
            rows = [{"item": item} for item in sorted(set(hidden) - known)]
            if rows:
                connection.execute(tables.hidden.insert(), rows)
                connection.execute(_COUNT_HIDING)
        self._remember()

    def _available_sink(self) -> Sink:
        if self._sink is None or self.reader.failure is not None:
            text = "The live store cannot be reached, so nothing was done. Send the request again later."
            raise LiveStoreError(text, code="events_not_stored")
        return self._sink

    def _check_not_moved(self, connection: sql.Connection) -> None:
        target = connection.scalar(_MOVED_TO)
        if target is not None:
            raise moved(self.name, target)

    def _remember(self) -> None:
        """Let the reader see a write before it is acknowledged, so that an outage straight after still honours it."""
        self.reader.changes(None, after=0)


def _begin_branch(connection: sql.Connection) -> None:
    last = connection.execute(sql.select(counters.c.last)).scalar_one()
    connection.execute(tables.branches.delete().where(tables.branches.c.start == last))  # it holds no number
    connection.execute(tables.branches.insert().values(start=last, name=uuid.uuid4().hex))


def _take_numbers(connection: sql.Connection, count: int) -> int:
    """Reserve `count` numbers, and return the first."""
    last: int = connection.execute(_TAKE_NUMBERS, {"count": count}).scalar_one()
    return last - count + 1


def _were_erased(connection: sql.Connection, events: Sequence[LiveEvent]) -> list[bool]:
    """Flag the late retries of erased events."""
    digests = [None if event.id is None else _digest(event.user, event.id) for event in events]
    asked = [digest for digest in digests if digest is not None]
    erased = set(connection.scalars(_ERASED_AMONG, {"digests": asked})) if asked else set()
    return [digest in erased for digest in digests]


def _digest(user: str, event_id: str) -> bytes:
    """Keeps a late retry from bringing an erased event back, without keeping its id."""
    return hashlib.sha256(json.dumps([user, event_id]).encode()).digest()


def _now() -> int:
    return int(time.time() * 1000)
