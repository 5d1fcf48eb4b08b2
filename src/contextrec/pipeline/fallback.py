"""Stage 5: popular items for users with no history, and to fill a list that the model leaves short."""

import numpy as np

from contextrec.data.query import Batch
from contextrec.kernels import scores as kernels
from contextrec.kernels.jit import Floats, Ints
from contextrec.models.toppop import PopularityScorer
from contextrec.pipeline.adjust import Factors
from contextrec.pipeline.new_items import NewItems
from contextrec.pipeline.retrieve import Candidates


def unit_popularity(fallback: PopularityScorer, new_items: NewItems) -> Floats:
    """Return the fallback's scores as one row, from 0 to 1."""
    scores = fallback.scores[None].copy()
    scores -= np.nanmin(scores, initial=0)
    new_items.impute_scores(scores)
    scores = np.nan_to_num(scores)
    return scores / max(float(scores.max()), 1e-30)


def short_lists(scores: Floats, batch: Batch, n: int, *, needs_history: bool) -> Ints:
    """Return the queries that have fewer than n scored items.

    With `needs_history`, the scores of a query with no history mean nothing, and are first removed in place.
    """
    return kernels.short_rows(scores, batch.histories.strengths.indptr, needs_history, n)


def fill(scores: Floats, short: Ints, candidates: Candidates, popularity: Floats, factors: Factors) -> Floats:
    """Fill the gaps of the short lists in place, below each query's own scores.

    Args:
        scores: Queries x candidates.
        short: The queries to fill.
        candidates: The items behind the columns.
        popularity: The result of `unit_popularity`.
        factors: Context and novelty, as they apply to new users.

    Returns:
        For each query, the score under which an item is the fallback's and not the model's.
    """
    table = popularity if factors.table is None else popularity * factors.table
    return kernels.fill(scores, short, *candidates.table_in_columns(table, factors.rows))
