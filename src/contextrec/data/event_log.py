"""Single events in columns, and the sources from which a query gets its user's events."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from contextrec.core.stored import stored
from contextrec.data.event_types import EventType
from contextrec.data.histories import Histories, UserHistories
from contextrec.kernels.jit import Flags, Floats, Ints
from contextrec.kernels.sparse import Sparse, count_pairs, offsets

NO_TIME = np.iinfo(np.int64).min
"""The time of an event that has none. It sorts before every other."""
JUST_NOW = np.iinfo(np.int64).max
"""The time of an event that came with the request. It sorts after every other."""

_GOLDEN_RATIO = 0x9E3779B97F4A7C15  # of 2^64: the usual multiplier of a hash

# What an event has in a column that says nothing of it.
_MISSING = {
    "type": np.int8(EventType.NONE),
    "time": np.int64(NO_TIME),
    "position": np.int64(0),
    "session": np.int32(-1),
    "order": np.int32(-1),
    "situation": np.int32(-1),
}


@stored("events")
@dataclass(frozen=True, eq=False)
class EventLog:
    """One entry an event. A column that no event has is None."""

    user: Ints
    """The user's index or, in a batch's events, the query's row."""
    item: Ints
    value: Floats
    """The rating or the amount. NaN is "seen, not rated"."""
    type: Ints | None = None
    """The `EventType`."""
    time: Ints | None = None
    """Milliseconds since 1970."""
    position: Ints | None = None
    """The order of a user's events where there is no time, or within one time."""
    session: Ints | None = None
    """A number that the events of one visit share, or -1."""
    order: Ints | None = None
    """A number that the events of one order or basket share, or -1."""
    situation: Ints | None = None
    """The event's context, as a row of the training data's `situations`, or -1."""

    @classmethod
    def of_histories(cls, histories: Histories) -> "EventLog":
        """Return one event for each pooled pair, for where the single events are not known."""
        matrix = histories.strengths
        return cls(matrix.rows().astype(np.int32), matrix.indices.astype(np.int32), histories.values)

    @classmethod
    def joined(cls, parts: Sequence["EventLog"]) -> "EventLog":
        """Return the events of all parts, one after the other."""
        if len(parts) == 1:
            return parts[0]
        names = {name for part in parts for name in part.columns()}
        return cls(**{name: np.concatenate([part.column(name) for part in parts]) for name in names})

    @classmethod
    def joined_by_user(cls, parts: Sequence["EventLog"]) -> "EventLog":
        """Return the events of all parts by user, and otherwise in the order given."""
        events = cls.joined(parts)
        if (events.user[1:] >= events.user[:-1]).all():  # as those of a single request are
            return events
        return events.take(np.argsort(events.user, kind="stable"))

    def __len__(self) -> int:
        return len(self.user)

    def columns(self) -> dict[str, Any]:
        """Return the columns that are there, by name."""
        columns = vars(self)
        return {name: columns[name] for name in _COLUMNS if columns[name] is not None}

    def column(self, name: str) -> Any:
        """Return a column. One that is not there is filled with its value for "missing"."""
        column = getattr(self, name)
        return np.full(len(self), _MISSING[name]) if column is None else column

    def take(self, events: Flags | Ints) -> "EventLog":
        """Return some of the events."""
        return EventLog(**{name: column[events] for name, column in self.columns().items()})

    def in_order(self) -> "EventLog":
        """Return the events by user, and each user's oldest first."""
        return self.take(self.ordering())

    def ordering(self) -> Ints:
        """Return the places of the events by user, and each user's oldest first.

        Events with the same time and position have no order. They are shuffled, in a way that does not depend on the
        order of the rows, so that no model learns an order from the way that a table happened to be sorted.
        """
        keys = [self.user, self.time, self.session, self.order, self.position, self._shuffled(), self.type, self.value]
        return np.lexsort([key for key in reversed(keys) if key is not None])

    def _shuffled(self) -> Ints:
        """A number that looks random, and is the same for the same user, item and time."""
        hashes = _hashed(self.item.astype(np.uint64) + np.uint64(_GOLDEN_RATIO) * self.column("time").astype(np.uint64))
        # Users who share a date must not share an order, which models would learn. A user's number differs from one
        # batch to the next, so the sum over their events stands for them.
        of_user = np.bincount(self.user, hashes).astype(np.uint64)
        return _hashed(hashes + np.uint64(_GOLDEN_RATIO) * of_user[self.user])

    def of_users(self, users: Ints) -> "EventLog":
        """Return the events of these users, oldest first, with each user renumbered by their place in `users`."""
        by_user = self._by_user
        indptr, entries = by_user.locate(np.where(users < by_user.height, users, -1))
        rows = np.repeat(np.arange(len(users), dtype=np.int32), np.diff(indptr))
        return replace(self.take(by_user.indices[entries]), user=rows).in_order()

    @cached_property
    def _by_user(self) -> Sparse:
        """Users x events."""
        users = int(self.user.max(initial=0)) + 1
        return count_pairs(self.user, np.arange(len(self)), users, len(self))[0]


_COLUMNS = tuple(field.name for field in fields(EventLog))


def _hashed(numbers: Ints) -> Ints:
    """32 bits that look random, for each number of 64."""
    mixed = numbers * np.uint64(_GOLDEN_RATIO)
    mixed ^= mixed >> np.uint64(29)
    mixed *= np.uint64(_GOLDEN_RATIO)
    return np.asarray(mixed >> np.uint64(32), np.uint32)


class EventSource(Protocol):
    """Where single events are kept: in memory, or in parts on disk."""

    def of_users(self, users: Ints) -> EventLog:
        """See `EventLog.of_users`. A user at -1 has no events."""


@stored("events/ordered")
@dataclass(frozen=True, eq=False)
class OrderedEvents:
    """Events that are in order already, so that finding a user's needs no sorting."""

    events: EventLog

    def of_users(self, users: Ints) -> EventLog:
        """See `EventLog.of_users`."""
        users = users.astype(self.events.user.dtype)  # or NumPy would convert the whole column
        return self.ranges(self.events.user.searchsorted(users), self.events.user.searchsorted(users, side="right"))

    def ranges(self, starts: Ints, stops: Ints) -> EventLog:
        """Return the events from each start up to its stop, with the range's number as their user."""
        if len(starts) == 1:  # a single request needs no copy
            start, stop = int(starts[0]), int(stops[0])
            columns = {name: column[start:stop] for name, column in self.events.columns().items()}
            return EventLog(**columns | {"user": np.zeros(stop - start, np.int32)})
        lengths = stops - starts
        rows = np.repeat(np.arange(len(starts), dtype=np.int32), lengths)
        places = np.arange(len(rows)) + (starts - offsets(lengths)[:-1])[rows]
        return replace(self.events.take(places), user=rows)


@stored("events/pooled")
@dataclass(frozen=True)
class PooledEvents:
    """Stands in for single events that were not kept: one event for each user and item, with no time."""

    histories: UserHistories

    def of_users(self, users: Ints) -> EventLog:
        """See `EventLog.of_users`."""
        return EventLog.of_histories(self.histories.take(users))
