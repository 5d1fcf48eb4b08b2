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
from contextrec.models.retrieval import ItemFactors
from contextrec.pipeline.candidates import Candidates
from contextrec.pipeline.novelty import Novelty

CACHED_CELLS = 2**23
LEAST_CACHED_CONTEXTS = 32


class Factors(NamedTuple):
    """The factors of a batch."""

    of_items: ItemFactors | None
    """None if all would be 1."""
    contextual: Flags | None
    """Whether context moves each query's scores."""

    def apply(self, scores: Floats, candidates: Candidates) -> None:
        """Scale the scores in place. A factor above 1 raises a negative score too."""
        if self.of_items is not None:
            kernels.adjust(scores, *candidates.table_in_columns(self.of_items.table, self.of_items.rows))


class Adjuster:
    """Works out the factors of context and novelty, and remembers those of recent single queries.

    `by_popularity` says whether known users, too, get a list that is ranked by popularity.
    """

    def __init__(self, reranker: Reranker | None, novelty: Novelty, *, by_popularity: bool = False) -> None:
        self._by_popularity = by_popularity
        self._reranker = reranker
        self._novelty = novelty
        remembered = max(LEAST_CACHED_CONTEXTS, min(4096, CACHED_CELLS // len(novelty.head)))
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
        if self._reranker is None or batch.context is None or not self._reranker.applies(new=new):
            return _for_all(self._cached_of_one(None, novelty, new=new), batch.size)
        if batch.size == 1:
            return self._cached_of_one(tuple(batch.context[0].tolist()), novelty, new=new)
        distinct, rows = distinct_rows(batch.context)
        if len(distinct) == 1:
            return _for_all(self._cached_of_one(tuple(distinct[0].tolist()), novelty, new=new), batch.size)
        return self._of_contexts(distinct, rows, novelty, new=new)

    def _of_one(self, situation: Situation | None, novelty: float, *, new: bool) -> Factors:
        contexts = None if situation is None else np.array([situation], np.int32)
        return self._of_contexts(contexts, np.zeros(1, np.int32), novelty, new=new)

    def _of_contexts(self, contexts: Ints | None, rows: Ints, novelty: float, *, new: bool) -> Factors:
        """Query q is in the context `contexts[rows[q]]`."""
        table = contextual = None
        if self._reranker is not None and contexts is not None:
            table = self._reranker.factors(contexts, new=new)
            has_effect = (table != 1).any(axis=1)
            contextual = has_effect[rows]
            if not has_effect.any():
                table = None
        if novelty:
            by_novelty = self.of_novelty(novelty, new=new)[None]
            if table is None:
                table, rows = by_novelty, np.zeros_like(rows)
            else:
                table = by_novelty * table
        return Factors(None if table is None else ItemFactors.of(table, rows), contextual)

    def _of_novelty(self, amount: float, *, new: bool) -> Floats:
        return self._novelty.factors(amount, by_popularity=new or self._by_popularity)


def _for_all(of_one: Factors, queries: int) -> Factors:
    """The factors of one query, for a batch whose queries all share its context."""
    if queries == 1:
        return of_one
    of_items = None if of_one.of_items is None else of_one.of_items._replace(rows=np.zeros(queries, np.int32))
    return Factors(of_items, None if of_one.contextual is None else of_one.contextual.repeat(queries))
