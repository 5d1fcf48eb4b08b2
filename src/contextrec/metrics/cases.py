"""Held-out events as queries, each with the items that it should find."""

from dataclasses import dataclass, replace

import numpy as np

from contextrec.data.query import Batch
from contextrec.data.splits import Split
from contextrec.kernels.codes import distinct_rows
from contextrec.kernels.jit import Flags, Ints
from contextrec.kernels.sparse import Sparse, count_pairs, find


@dataclass(frozen=True)
class Cases:
    """One query for each user and context that has a relevant held-out item."""

    queries: Batch
    user: Ints
    """The index of each query's user."""
    relevant: Sparse
    """Queries x items."""
    include_seen: bool

    @classmethod
    def of(cls, split: Split, relevant: Flags | None = None, *, include_seen: bool = False) -> "Cases":
        """Group a split's relevant test events into queries.

        Args:
            split: The training side gives the histories, and the test side the items to find.
            relevant: Which test events count. By default the positive ones do.
            include_seen: Whether an item that the user has in training can be relevant.
        """
        train, test = split
        events = np.flatnonzero(test.positive if relevant is None else relevant)
        if not include_seen:  # a list never holds what the user already has
            seen = find(train.pairs[0], test.user[events], test.item[events]) >= 0
            events = events[~seen]

        contexts, context_of_situation = distinct_rows(train.situations)
        event_context = context_of_situation[test.situation[events]]
        user_and_context, event_query = distinct_rows(np.stack([test.user[events], event_context]).T)
        user = np.ascontiguousarray(user_and_context[:, 0])
        queries = train.queries(user, context=contexts[user_and_context[:, 1]])
        relevant_items, _ = count_pairs(event_query, test.item[events], len(user), len(train.items))
        return cls(queries, user, relevant_items, include_seen)

    @property
    def contexts(self) -> Ints:
        """Queries x context keys."""
        assert self.queries.context is not None
        return self.queries.context

    def __len__(self) -> int:
        return len(self.user)

    @property
    def new(self) -> Flags:
        """The queries whose user has no history."""
        return np.asarray(self.queries.histories.strengths.lengths() == 0)

    def take(self, rows: Ints) -> "Cases":
        """Return the cases at these rows."""
        return replace(self, queries=self.queries.take(rows), user=self.user[rows], relevant=self.relevant.take(rows))
