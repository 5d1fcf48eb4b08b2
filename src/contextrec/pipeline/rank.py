"""Stage 2: the model's score for each candidate. NaN means that it cannot score that item."""

import numpy as np

from contextrec.data.query import Batch
from contextrec.kernels import scores as kernels
from contextrec.kernels.jit import Floats
from contextrec.models.base import Scorer
from contextrec.pipeline.new_items import NewItems
from contextrec.pipeline.retrieve import Candidates


def model_scores(scorer: Scorer, new_items: NewItems, batch: Batch, candidates: Candidates) -> Floats:
    """Return queries x candidates, in the float32 rows that kernels take. A user's own scorer may give any kind."""
    if candidates.items is not None:
        return np.ascontiguousarray(scorer.score_candidates(batch, candidates.items), np.float32)
    scores = np.ascontiguousarray(scorer.score(batch), np.float32)
    new_items.impute_scores(scores)
    return scores


def drop_histories_of_dislikes(scores: Floats, batch: Batch, disliked: float) -> None:
    """Remove the scores of each query whose history has no value above `disliked`.

    A ranking model takes every item of a history as interest, and so would answer with more of the same.
    """
    kernels.drop_if_all_disliked(scores, batch.histories.strengths.indptr, batch.histories.values, disliked)


def add_repeats(scores: Floats, batch: Batch, candidates: Candidates, weight: float) -> None:
    """Raise the items that each user already takes most."""
    kernels.add_repeats(scores, candidates.matrix_in_columns(batch.histories.strengths), weight)
