"""Stage 5: popular items for users with no history, and to fill a list that the model leaves short."""

from dataclasses import replace

import numpy as np

from contextrec.kernels import scores as kernels
from contextrec.kernels.jit import Floats, Ints
from contextrec.models.toppop import PopularityScorer
from contextrec.pipeline.adjust import Factors
from contextrec.pipeline.candidates import Candidates
from contextrec.pipeline.options import ListOptions

_EVERY_SCORE_COUNTS = np.zeros((0, 0), np.bool_)


def unit_popularity(fallback: PopularityScorer) -> PopularityScorer:
    """Return the fallback with scores from 0 to 1."""
    scores = np.nan_to_num(fallback.scores - np.nanmin(fallback.scores, initial=0))
    return replace(fallback, scores=scores / max(float(scores.max()), 1e-30))


def short_lists(scores: Floats, candidates: Candidates, options: ListOptions) -> Ints:
    """Return the queries that have scores for fewer allowed items than a list holds."""
    allowed = _EVERY_SCORE_COUNTS
    if options.allowed is not None:
        allowed = options.allowed[None] if candidates.items is None else options.allowed.take(candidates.items)
    return kernels.short_rows(scores, allowed, options.n)


def fill(scores: Floats, short: Ints, candidates: Candidates, popularity: Floats, factors: Factors) -> Floats:
    """Fill the gaps of the short lists in place, below each query's own scores.

    Args:
        scores: Queries x candidates.
        short: The queries to fill.
        candidates: The items behind the columns.
        popularity: The scores of `unit_popularity`.
        factors: Context and novelty, as they apply to new users.

    Returns:
        For each query, the score under which an item is the fallback's and not the model's.
    """
    table, rows = candidates.table_in_columns(popularity[None], np.zeros(len(scores), np.int32))
    if factors.of_items is not None:
        by_context, rows = candidates.table_in_columns(factors.of_items.table, factors.of_items.rows)
        table = table * by_context
    return kernels.fill(scores, short, table, rows)
