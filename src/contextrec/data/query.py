"""The one query type. A single request, a batch, tuning and evaluation all ask with a `Batch`."""

from collections.abc import Callable, Sequence
from threading import get_ident
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from contextrec.core.notes import Note
from contextrec.data.event_log import EventLog, EventSource
from contextrec.data.event_types import EventType
from contextrec.data.histories import Histories, UserHistories
from contextrec.data.timeline import Timeline
from contextrec.data.vocabulary import Vocabulary
from contextrec.kernels.jit import Ints
from contextrec.kernels.sparse import Sparse

T = TypeVar("T")


class Trace:
    """What happened while a request was answered. All batches of the request share it.

    Attributes:
        notes: What the caller should be told.
        helped: The users for whom another domain gave something.
        memory: Results that several steps of the request need.
    """

    __slots__ = ("helped", "memory", "notes")

    def __init__(self, notes: list[Note] | None = None) -> None:
        self.notes: list[Note] = [] if notes is None else notes
        self.helped: set[str | None] = set()
        self.memory: dict[object, Any] = {}


class OwnItem(NamedTuple):
    """What a query holds of one item that the model has no events of."""

    value: float
    """The rating or the amount, as in `Histories.values`."""
    purchases: int
    """The number of its events that are purchases, or name no type."""
    in_cart: bool

    @classmethod
    def of(cls, events: EventLog, value: float, *, in_cart: bool) -> "OwnItem":
        """Sum up one query's events on one item."""
        is_purchase = np.isin(events.column("type"), [EventType.PURCHASE, EventType.NONE])
        return cls(value, int(is_purchase.sum()), in_cart)


class Batch(NamedTuple):
    """The queries that a model scores at once, one a row. A single request is a batch of one.

    A known user, an anonymous visitor and a new user differ only in what their row holds. Items are given by their
    index in the catalogue.

    Attributes:
        histories: Each query's events, pooled by item. `histories.strengths` is a row-compressed matrix of
            queries x items.
        users: Each query's user id, or None.
        stored: The users' indices at fitting time, if their histories are still those. A model may then use
            what it worked out for them in advance.
        trace: What has happened in this request so far.
        context: Queries x context keys: the code of each value, or -1 where it is not known.
        carts: Queries x items: what is in each query's cart, if any query has one.
        times: The time of each request in milliseconds since 1970, if the caller gave one.
        event_source: Where `events` come from.
        event_users: Each query's user in that source.
        timeline: The result of `in_steps`, where several models need it.
        added: For each query, the items of its history and cart that were added after the fit, by index. No other
            field holds them, since no model knows them. None if no query has any.
        memos: For each query, what the ranking of its block leaves behind for its reasons. None if nothing is kept.

    Example:
        >>> import contextrec as cr
        >>> batch = cr.datasets.demo().queries()
        >>> batch.size, batch.histories.strengths.width
        (600, 160)
        >>> len(batch.between(0, 1).events) == len(batch.between(0, 1).histories.values)
        True
    """

    histories: Histories
    users: Sequence[str | None]
    stored: Ints | None = None
    trace: Trace | None = None
    context: Ints | None = None
    carts: Sparse | None = None
    times: Ints | None = None
    event_source: EventSource | None = None
    event_users: Ints | None = None
    timeline: Timeline | None = None
    added: Sequence[dict[int, OwnItem]] | None = None
    memos: Sequence[dict[object, Any]] | None = None

    @classmethod
    def of_stored(
        cls, users: Ints, vocabulary: Vocabulary, histories: UserHistories, events: EventSource, context: Ints
    ) -> "Batch":
        """Return a query for each of these users, with everything that is stored of them.

        Args:
            users: The users' indices.
            vocabulary: All users' ids.
            histories: All users' histories.
            events: All users' events.
            context: Queries x context keys.
        """
        ids = vocabulary.ids
        if len(users) and (np.diff(users) == 1).all():  # a run of users needs no copy
            start, stop = int(users[0]), int(users[-1]) + 1
            own, names = histories.between(start, stop), ids[start:stop]
        else:
            own, names = histories.take(users), [ids[user] for user in users.tolist()]
        return cls(own, names, stored=users, context=context, event_source=events, event_users=users)

    @property
    def size(self) -> int:
        """The number of queries."""
        return len(self.users)

    @property
    def events(self) -> EventLog:
        """The single events of all queries: by query, and oldest first. Their `user` is the query's row.

        They are gathered on each use, so a model that needs only `histories` pays nothing for them.
        """
        if self.event_source is None or self.event_users is None:
            return EventLog.of_histories(self.histories)
        return self.event_source.of_users(self.event_users)

    def in_steps(self, *, rated: bool) -> Timeline:
        """Return the events divided into steps. `rated` says whether their values are ratings."""
        return self.timeline or Timeline.of(self.events, self.size, self.histories.strengths.width, rated=rated)

    def between(self, start: int, stop: int) -> "Batch":
        """Return the queries from row `start` up to row `stop`."""
        if start == 0 and stop == self.size:
            return self
        carts = None if self.carts is None else self.carts.between(start, stop)
        return self._part(slice(start, stop), self.histories.between(start, stop), self.users[start:stop], carts)

    def take(self, rows: Ints) -> "Batch":
        """Return the queries in these rows."""
        carts = None if self.carts is None else self.carts.take(rows)
        return self._part(rows, self.histories.take(rows), [self.users[row] for row in rows.tolist()], carts)

    def as_strangers(self) -> "Batch":
        """Return the same queries as if nobody knew their users: with their context and carts, but no history."""
        nobody = np.full(self.size, -1)
        return self._replace(
            histories=self.histories.take(nobody),
            users=[None] * self.size,
            stored=None,
            event_source=None,
            timeline=None,
            added=None,
            memos=None,
        )

    def with_memos(self) -> "Batch":
        """Return the same queries, each with an empty memo. Every part that is taken from them shares those."""
        return self._replace(memos=[{} for _ in range(self.size)])

    def _part(
        self, rows: slice | Ints, histories: Histories, users: Sequence[str | None], carts: Sparse | None
    ) -> "Batch":
        def part_of(column: Ints | None) -> Ints | None:
            return None if column is None else column[rows]

        def entries_of(entries: Sequence[T] | None) -> Sequence[T] | None:
            if entries is None:
                return None
            return entries[rows] if isinstance(rows, slice) else [entries[row] for row in rows.tolist()]

        return Batch(
            histories=histories,
            users=users,
            stored=part_of(self.stored),
            trace=self.trace,
            context=part_of(self.context),
            carts=carts,
            times=part_of(self.times),
            event_source=self.event_source,
            event_users=part_of(self.event_users),
            added=entries_of(self.added),
            memos=entries_of(self.memos),
        )

    def once(self, key: object, compute: Callable[[], T]) -> T:
        """Return `compute()`, and remember it under `key` for work that one query's scores and reasons both need."""
        if self.trace is None or self.size > 1:
            return compute()
        # Only the latest query of each thread is remembered, or a large batch would keep all its scores.
        place = (key, get_ident())
        histories, result = self.trace.memory.get(place, (None, None))
        if histories is not self.histories:
            result = compute()
            self.trace.memory[place] = self.histories, result
        return cast(T, result)
