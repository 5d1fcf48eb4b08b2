"""A scorer with some users' scores worked out in advance."""

import numpy as np

from contextrec.data.query import Batch
from contextrec.kernels.jit import Floats, Ints
from contextrec.models.base import Remark, Scorer


class CachedScorer(Scorer):
    """Answers from `scores`, which has one row for each of `users`, while their histories are the stored ones."""

    def __init__(self, scorer: Scorer, users: Ints, scores: Floats, total_users: int) -> None:
        self._scorer = scorer
        self._scores = scores
        self._rows = np.full(total_users, -1, np.int32)
        self._rows[users] = np.arange(len(users))

    def score(self, batch: Batch) -> Floats:
        """See `Scorer.score`."""
        if batch.stored is not None:
            rows = self._rows.take(batch.stored)
            if -1 not in rows.tolist():  # for a single query, a list is quicker than NumPy
                return self._scores.take(rows, axis=0)
        return self._scorer.score(batch)

    def score_candidates(self, batch: Batch, candidates: Ints) -> Floats:
        """See `Scorer.score_candidates`."""
        return self._scorer.score_candidates(batch, candidates)

    def predict(self, batch: Batch, rows: Ints, items: Ints) -> Floats:
        """See `Scorer.predict`."""
        return self._scorer.predict(batch, rows, items)

    def contributions(self, query: Batch, items: Ints) -> Floats | None:
        """See `Scorer.contributions`."""
        return self._scorer.contributions(query, items)

    def remark(self, query: Batch, item: int) -> Remark | None:
        """See `Scorer.remark`."""
        return self._scorer.remark(query, item)

    def similar(self, items: Ints) -> Floats | None:
        """See `Scorer.similar`."""
        return self._scorer.similar(items)
