"""Single events in columns, and the rules by which a later event overrides an earlier one."""

import time
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from contextrec.data.event_types import EventType
from contextrec.data.feedback import Feedback
from contextrec.data.histories import Histories
from contextrec.kernels.jit import Flags, Floats, Ints
from contextrec.kernels.sparse import Sparse, tally
from contextrec.stored import stored

NO_TIME = np.iinfo(np.int64).min
"""The time of an event that has none. It sorts before every other."""


@stored
@dataclass(frozen=True, eq=False)
class EventLog:
    """One entry an event, in no particular order. A column that no event has is None."""

    user: Ints
    item: Ints
    value: Floats
    type: Ints | None = None
    """Each event's `EventType`."""
    time: Ints | None = None
    """Milliseconds since 1970."""

    @classmethod
    def of_histories(cls, histories: Histories) -> "EventLog":
        """Return one event for each pooled pair, where the single events are not known."""
        matrix = histories.strengths
        return cls(matrix.rows().astype(np.int32), matrix.indices.astype(np.int32), histories.values)

    def __len__(self) -> int:
        return len(self.user)

    def take(self, events: Flags | Ints) -> "EventLog":
        """Return some of the events."""
        columns: dict[str, Any] = {spec.name: getattr(self, spec.name) for spec in fields(self)}
        return EventLog(**{name: column[events] for name, column in columns.items() if column is not None})

    def of_user(self, user: int) -> "EventLog":
        """Return one user's events."""
        _, entries = self._by_user.locate(np.array([min(user, self._by_user.height - 1)]))
        return self.take(self._by_user.indices[entries])

    def types(self) -> Ints:
        """Return each event's type, also where the column is missing."""
        return np.zeros(len(self), np.int8) if self.type is None else self.type

    def times(self) -> Ints:
        """Return each event's time, or `NO_TIME`."""
        return np.full(len(self), NO_TIME) if self.time is None else self.time

    def pooled(self, pairs: Sparse, pair: Ints, feedback: Feedback) -> Histories:
        """Pool the events by user and item, where `pair` is each event's entry in `pairs`."""
        rejected = self._rejected_pairs(pair, len(pairs.indices), feedback)
        return Histories.pooled(pairs, pair, self.value, feedback, rejected=rejected)

    def _rejected_pairs(self, pair: Ints, size: int, feedback: Feedback) -> Flags | None:
        """Which pairs were returned in full or disliked, however often the user had looked at the item."""
        if self.type is None:
            return None
        returns, dislikes = self.type == EventType.RETURN, self.type == EventType.DISLIKE
        if not returns.any() and not dislikes.any():
            return None
        purchases = self.type == EventType.PURCHASE
        amounts = np.where(returns, -1, 1) if feedback.rated else self.value
        kept = np.bincount(pair, amounts * (purchases | returns), size)
        returned = (np.bincount(pair, returns, size) > 0) & (kept <= 0)

        # A dislike stands until the user clearly changes their mind.
        likes = feedback.is_positive(self.value) if feedback.rated else purchases | (self.type == EventType.CART)
        times = credible(self.times())
        last_like, last_dislike = np.full(size, NO_TIME), np.full(size, NO_TIME)
        np.maximum.at(last_like, pair[likes], times[likes])
        np.maximum.at(last_dislike, pair[dislikes], times[dislikes])
        disliked = (np.bincount(pair, dislikes, size) > 0) & (last_dislike >= last_like)
        return np.asarray(returned | disliked)

    @cached_property
    def _by_user(self) -> Sparse:
        """Users x events. The last row is empty, and stands for every later user."""
        users = int(self.user.max(initial=-1)) + 1
        return tally(self.user, np.arange(len(self)), users + 1, len(self))[0]


def credible(times: Ints) -> Ints:
    """Return the times, with `NO_TIME` for those that lie over a day in the future and so cannot be true."""
    return np.where(times > (time.time() + 86_400) * 1000, NO_TIME, times)


def superseded_ratings(pair: Ints, values: Floats, times: Ints, live: Flags) -> tuple[Ints, Ints]:
    """Find the events that a newer rating of the same user and item replaces.

    Ratings from files are averaged and never replace each other. A live rating replaces what is older, and is
    replaced by what is newer. Of two with the same time, the one that stands later is the newer.

    Args:
        pair: A number for each event's user and item, from 0.
        values: Each event's rating, or NaN.
        times: Each event's time.
        live: Which events came after the files.

    Returns:
        The events that are replaced, and for each the rating that replaces it.
    """
    rated = ~np.isnan(values)
    contested = np.zeros(int(pair.max(initial=-1)) + 1, np.bool_)
    contested[pair[live & rated]] = True
    ratings = np.flatnonzero(contested[pair] & rated)
    ratings = ratings[np.lexsort((credible(times[ratings]), pair[ratings]))]
    ends = np.searchsorted(pair[ratings], pair[ratings], side="right")
    newest = ratings[ends - 1]
    replaced = (ratings != newest) & (live[ratings] | live[newest])
    return ratings[replaced], newest[replaced]
