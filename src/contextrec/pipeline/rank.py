"""Stage 2: the model's score for each candidate. NaN means that it cannot score that item."""

import numpy as np

from contextrec.data.query import Batch
from contextrec.kernels import scores as kernels
from contextrec.kernels.jit import Flags, Floats
from contextrec.kernels.sparse import Sparse, offsets
from contextrec.models.base import Scorer
from contextrec.pipeline.candidates import Candidates
from contextrec.pipeline.page import Scored


def model_scores(scorer: Scorer, known_items: Flags | None, batch: Batch, candidates: Candidates) -> Floats:
    """Return queries x candidates, in the float32 rows that kernels take. A user's own scorer may give any kind.

    Among all items, only the `known_items` keep their scores. None stands for all.
    """
    if candidates.items is not None:
        return np.ascontiguousarray(scorer.score_candidates(batch, candidates.items), np.float32)
    scores = np.ascontiguousarray(scorer.score(batch), np.float32)
    if known_items is not None:
        kernels.mask_items(scores, known_items)
    return scores


def drop_unanswerable(scores: Floats, batch: Batch, *, needs_history: bool, disliked: float | None) -> None:
    """Remove the scores of the queries that the fallback should answer.

    Args:
        scores: Queries x candidates.
        batch: The queries.
        needs_history: Whether the scores of a query with no history mean nothing.
        disliked: If given, a history with no value above this is not answered. A ranking model takes every item of
            a history as interest, and so would answer with more of the same.
    """
    indptr = batch.histories.strengths.indptr
    if needs_history:
        kernels.drop_if_no_history(scores, indptr)
    if disliked is not None:
        kernels.drop_if_all_disliked(scores, indptr, batch.histories.values, disliked)


def add_repeats(scores: Floats, batch: Batch, candidates: Candidates, weight: float) -> None:
    """Raise the items that each user already takes most."""
    kernels.add_repeats(scores, candidates.matrix_in_columns(batch.histories.strengths), weight)


def above(ranked: Scored, rest: Scored) -> Scored:
    """Write the ranker's scores into the scorer's, in place, and scale all others to lie below them.

    The scorer's candidates must include the ranker's. The scale is a power of two, which rounds nothing and so keeps
    their order.
    """
    items, scores = ranked.candidates.items, rest.scores
    assert items is not None
    placed = ~np.isnan(ranked.scores)
    lowest = np.min(ranked.scores, axis=1, where=placed, initial=np.inf)
    highest = np.fmax.reduce(scores, axis=1, initial=0)
    overlaps = highest >= lowest
    scales = np.ones(len(scores), np.float32)
    scales[overlaps] = np.exp2(np.floor(np.log2(lowest[overlaps] / highest[overlaps])) - 1)
    scores *= scales[:, None]
    by_item = Sparse(offsets(placed.sum(axis=1)), items[placed].view(np.uint32), ranked.scores[placed], width=0)
    by_column = rest.candidates.matrix_in_columns(by_item)
    scores[by_column.rows(), by_column.indices] = by_column.values
    fallback_below = None if rest.fallback_below is None else np.minimum(rest.fallback_below * scales, lowest)
    return rest._replace(fallback_below=fallback_below, ranked_from=lowest)
