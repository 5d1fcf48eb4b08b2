"""Finding a scorer's best items at a cost that does not grow with the catalogue.

A scorer takes part by describing its score as an `AdditiveForm`. The result is exact, so it needs no tuning.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from contextrec.data.query import Batch
from contextrec.kernels import pruning
from contextrec.kernels.jit import Flags, Floats, Ints
from contextrec.kernels.scores import adjust, mask_items, mask_seen
from contextrec.kernels.scratch import empty_slots
from contextrec.kernels.select import top_rows
from contextrec.kernels.sparse import Sparse, weighted_sum

LEAST_ITEMS = 20_000  # in a smaller catalogue it is quicker to score every item
# Scoring one item in a search costs as much as a dozen in a matrix product. A single query's product waits for memory.
LEAST_TRIES, ITEMS_A_TRY, ITEMS_A_TRY_ALONE = 256, 100, 25

_NO_TABLE, _ONE = np.zeros((1, 0), np.float32), np.ones(1, np.float32)


class SparseTerm(NamedTuple):
    """A part of a score that only a query's neighbours get."""

    entries: Callable[[Batch], Sparse]
    """Gives queries x items."""
    weight: float = 1.0


class FactorTerm(NamedTuple):
    """A part of a score that is a query's profile times an item's vector."""

    profiles: Callable[[Batch], Floats]
    vectors: Floats
    weight: float = 1.0


class AdditiveForm(NamedTuple):
    """A score as a sum of terms. An item that no term reaches has no score."""

    sparse: tuple[SparseTerm, ...] = ()
    factors: tuple[FactorTerm, ...] = ()
    tilt: Floats | None = None
    """A factor on each item's sum, as `kernels.tilt` applies it."""

    def plus(self, other: "AdditiveForm", weight: float) -> "AdditiveForm":
        """Return this form with the weighted terms of another, which has no tilt."""
        sparse = (term._replace(weight=weight * term.weight) for term in other.sparse)
        factors = (term._replace(weight=weight * term.weight) for term in other.factors)
        return AdditiveForm((*self.sparse, *sparse), (*self.factors, *factors))

    def vector_index(self) -> pruning.VectorIndex:
        """Return the items' side of the form, which serves every search."""
        return pruning.VectorIndex.of([term.vectors for term in self.factors], self.tilt)


class ItemFactors(NamedTuple):
    """Factors on the scores of a batch. Queries with the same context share a row of the table."""

    table: Floats
    """Distinct contexts x items, with NaN for an item that may not be listed."""
    largest: Floats
    """The largest factor of each row."""
    rows: Ints
    """Each query's row."""

    @classmethod
    def of(cls, table: Floats, rows: Ints) -> "ItemFactors":
        """Return the factors of a float32 table, of which query q uses row `rows[q]`."""
        return cls(table, np.fmax.reduce(table, axis=1, initial=0), rows.astype(np.int32, copy=False))


class Search:
    """The scores of a batch, which are worked out only for the items that matter.

    Args:
        batch: The queries.
        form: The score.
        index: The result of the form's `vector_index`.
        score: Scores every item, for the queries whose search gives up.
    """

    def __init__(
        self, batch: Batch, form: AdditiveForm, index: pruning.VectorIndex, score: Callable[[Batch], Floats]
    ) -> None:
        self._batch = batch
        self._index = index
        self._score = score
        self._width = batch.histories.strengths.width
        entries = _entries(form, batch)
        profiles = _profiles(form, batch)
        self._terms = pruning.QueryTerms(entries, profiles, index.profile_lengths(profiles))

    def best(
        self,
        k: int,
        *,
        barred: Sparse,
        allowed: Flags | None = None,
        factors: ItemFactors | None = None,
        queries: Flags | None = None,
    ) -> Ints:
        """Find each query's best items.

        Args:
            k: How many.
            barred: Queries x items that may not be chosen.
            allowed: The items that may be chosen, or None for all.
            factors: They scale the scores.
            queries: Which queries to search for, or None for all.

        Returns:
            Queries x k, in no order. Where fewer items have a score, the row ends in -1.
        """
        if factors is None:
            factors = ItemFactors(_NO_TABLE, _ONE, np.zeros(barred.height, np.int32))
        conditions = pruning.Conditions(
            barred=barred,
            allowed=pruning.ALL_ALLOWED if allowed is None else allowed,
            factors=factors.table,
            largest_factors=factors.largest,
            factor_rows=factors.rows if queries is None else np.where(queries, factors.rows, np.int32(-1)),
            tries=LEAST_TRIES + 2 * k + self._width // (ITEMS_A_TRY if barred.height > 1 else ITEMS_A_TRY_ALONE),
        )
        best = np.full((barred.height, k), -1, np.int32)
        gave_up = pruning.best_items(self._terms, self._index, conditions, empty_slots(self._width), best)
        rows = gave_up.nonzero()[0]
        if len(rows):
            best[rows] = self._best_of_all(k, rows, conditions)
        return best

    def _best_of_all(self, k: int, rows: Ints, conditions: pruning.Conditions) -> Ints:
        """The result of `best` for some queries, from the scores of all items."""
        scores = self._score(self._batch if len(rows) == self._batch.size else self._batch.take(rows))
        if conditions.factors.size:
            adjust(scores, conditions.factors, conditions.factor_rows[rows])
        if conditions.allowed.size:
            mask_items(scores, conditions.allowed)
        barred = conditions.barred.take(rows)
        mask_seen(scores, barred.indptr, barred.indices)
        items, _ = top_rows(scores, k)
        return items

    def scores_at(self, candidates: Ints) -> Floats:
        """Return the scores of queries x k distinct candidates, with NaN for a candidate of -1."""
        return pruning.scores_at(self._terms, self._index, candidates, empty_slots(self._width))


def _entries(form: AdditiveForm, batch: Batch) -> Sparse:
    if not form.sparse:
        return Sparse.empty(batch.size, batch.histories.strengths.width)
    return weighted_sum([term.entries(batch) for term in form.sparse], [term.weight for term in form.sparse])


def _profiles(form: AdditiveForm, batch: Batch) -> Floats:
    parts = [term.profiles(batch) * np.float32(term.weight) for term in form.factors]
    if len(parts) == 1:
        return np.ascontiguousarray(parts[0])
    return np.hstack([np.zeros((batch.size, 0), np.float32), *parts])
