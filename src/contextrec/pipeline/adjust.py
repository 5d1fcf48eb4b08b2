"""Stage 3: context and novelty, as one factor on each score.

A factor is a sum of terms on a log scale, so it means the same for every model and every length of history.
"""

from typing import NamedTuple

import numpy as np

from contextrec.context.base import Reranker
from contextrec.core.caching import cached_method
from contextrec.data.context import Situation
from contextrec.data.query import Batch
from contextrec.kernels import scores as kernels
from contextrec.kernels.codes import distinct_rows
from contextrec.kernels.jit import Flags, Floats, Ints
from contextrec.pipeline.new_items import NewItems
from contextrec.pipeline.novelty import Novelty
from contextrec.pipeline.retrieve import Candidates

CACHED_CELLS = 2**23


class Factors(NamedTuple):
    """The factors of a batch. Queries with the same context share a row of the table."""

    table: Floats | None
    """Distinct contexts x items, with NaN for an item that the re-ranker removes. None if all would be 1."""
    rows: Ints
    """Each query's row of the table."""
    contextual: Flags | None
    """Whether context moves each query's scores."""

    def apply(self, scores: Floats, candidates: Candidates) -> None:
        """Scale the scores in place. A factor above 1 raises a negative score too."""
        if self.table is not None:
            kernels.adjust(scores, *candidates.table_in_columns(self.table, self.rows))


class Adjuster:
    """Works out the factors of context and novelty, and remembers those of recent single queries.

    `by_popularity` says whether known users, too, get a list that is ranked by popularity.
    """

    def __init__(
        self, reranker: Reranker | None, novelty: Novelty, new_items: NewItems, *, by_popularity: bool = False
    ) -> None:
        self._by_popularity = by_popularity
        self._reranker = reranker
        self._novelty = novelty
        self._new_items = new_items
        remembered = max(4, min(4096, CACHED_CELLS // len(novelty.head)))
        self._cached_of_one = cached_method(self._of_one, size=remembered)
        self.of_novelty = cached_method(self._of_novelty, size=4)

    def factors(self, batch: Batch, novelty: float | None, *, new: bool) -> Factors:
        """Return the factors for the model's own scores or, with `new`, for the list of a user with no history.

        Args:
            batch: The queries.
            novelty: The amount from 0 to 1, or None for the model's default.
            new: New users have their own weights and their own default novelty.
        """
        if novelty is None:
            novelty = self._novelty.new if new else self._novelty.known
        contexts = None if self._reranker is None else batch.context
        if batch.size > 1:
            return self._of_many(batch.size, contexts, novelty, new=new)
        return self._cached_of_one(None if contexts is None else tuple(contexts[0].tolist()), novelty, new=new)

    def _of_one(self, situation: Situation | None, novelty: float, *, new: bool) -> Factors:
        return self._of_many(1, None if situation is None else np.array([situation], np.int32), novelty, new=new)

    def _of_many(self, queries: int, contexts: Ints | None, novelty: float, *, new: bool) -> Factors:
        rows: Ints = np.zeros(queries, np.int32)
        table = contextual = None
        if self._reranker is not None and contexts is not None:
            distinct, rows = distinct_rows(contexts)
            table = self._reranker.factors(distinct, new=new)
            contextual = (table != 1).any(axis=1)[rows]
        if novelty:
            by_novelty = self.of_novelty(novelty, new=new)[None]
            table = by_novelty if table is None else by_novelty * table
        return Factors(table, rows, contextual)

    def _of_novelty(self, amount: float, *, new: bool) -> Floats:
        return self._novelty.factors(amount, self._new_items, by_popularity=new or self._by_popularity)
