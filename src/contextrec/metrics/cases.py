"""Held-out events as queries, each with the items that it should find."""

from dataclasses import dataclass, replace

import numpy as np

from contextrec.data.histories import Batch
from contextrec.data.splits import Split
from contextrec.kernels.codes import distinct_rows
from contextrec.kernels.jit import Flags, Ints
from contextrec.kernels.sparse import Sparse, find, tally
from contextrec.ranking.ranker import Queries


@dataclass(frozen=True)
class Cases:
    """One query for each user and context that has a relevant held-out item."""

    queries: Queries
    user: Ints
    relevant: Sparse
    """Queries x items."""
    include_seen: bool
    disliked: float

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
        wanted, _ = tally(query, test.item[events], len(keys), len(train.items))
        ids = train.users.ids
        batch = Batch(train.histories.take(user), [ids[index] for index in user.tolist()], user)
        return cls(Queries(batch, situations[keys[:, 1]]), user, wanted, include_seen, train.feedback.disliked)

    def __len__(self) -> int:
        return len(self.user)

    @property
    def new(self) -> Flags:
        """The queries whose user has no history."""
        return np.asarray(self.queries.batch.histories.strengths.lengths() == 0)

    def take(self, rows: Ints) -> "Cases":
        batch, situations = self.queries
        stored = None if batch.stored is None else batch.stored[rows]
        batch = Batch(batch.histories.take(rows), [batch.users[row] for row in rows.tolist()], stored, batch.trace)
        return replace(
            self, queries=Queries(batch, situations[rows]), user=self.user[rows], relevant=self.relevant.take(rows)
        )
