"""Making a source of a model that scores the whole catalogue."""

from dataclasses import dataclass

import numpy as np

from contextrec.core.stored import stored
from contextrec.data.query import Batch
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.scores import mask_seen
from contextrec.kernels.select import top_rows
from contextrec.kernels.sparse import Sparse, offsets
from contextrec.models.base import Remark, Scorer

KEPT = 250


@stored("scorer/best-items")
@dataclass(frozen=True)
class BestItems(Scorer):
    """Keeps each query's best scores, so that the ranker's later steps do not grow with the catalogue."""

    scorer: Scorer
    hides_seen: bool

    def score(self, batch: Batch) -> Floats:
        """See `Scorer.score`."""
        return self.score_sparse(batch).dense(np.nan)

    def score_sparse(self, batch: Batch) -> Sparse:
        """See `Scorer.score_sparse`."""
        history = batch.histories.strengths
        barred = history if self.hides_seen else Sparse.empty(batch.size, history.width)
        count = min(KEPT, history.width)
        search = self.scorer.search(batch)
        if search is None:
            scores = self.scorer.score(batch)
            mask_seen(scores, barred.indptr, barred.indices)
            items, values = top_rows(scores, count)
        else:
            items = search.best(count, barred=barred, queries=history.lengths() > 0)
            values = search.scores_at(items)
        kept = values > 0
        return Sparse(offsets(kept.sum(axis=1)), items[kept].astype(np.uint32), values[kept], history.width)

    def contributions(self, query: Batch, items: Ints) -> Floats | None:
        """See `Scorer.contributions`."""
        return self.scorer.contributions(query, items)

    def remark(self, query: Batch, item: int) -> Remark | None:
        """See `Scorer.remark`."""
        return self.scorer.remark(query, item)
