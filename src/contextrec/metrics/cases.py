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
    relevant: Sparse
    """Queries x items."""
    include_seen: bool

    @classmethod
    def of(cls, split: Split, relevant: Flags | None = None, include_seen: bool = False) -> "Cases":
        """`relevant` picks among the test events; by default, the positive ones."""
        train, test = split
        events = np.flatnonzero(test.positive if relevant is None else relevant)
        if not include_seen:  # a list never holds what the user already has
            events = events[find(train.pairs[0], test.user[events], test.item[events]) < 0]
        situations, situation = distinct_rows(train.situations)
        keys, query = distinct_rows(np.stack([test.user[events], situation[test.situation[events]]]).T)
        user = np.ascontiguousarray(keys[:, 0])
        wanted, _ = count_pairs(query, test.item[events], len(keys), len(train.items))
        return cls(train.queries(user, context=situations[keys[:, 1]]), user, wanted, include_seen)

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
        return replace(self, queries=self.queries.take(rows), user=self.user[rows], relevant=self.relevant.take(rows))
