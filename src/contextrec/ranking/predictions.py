"""Ratings for pairs of a user and an item."""

import numpy as np

from contextrec.data.histories import Batch
from contextrec.kernels.jit import Floats, Ints
from contextrec.ranking.fitted import Fitted
from contextrec.ranking.ranker import Queries


def predict(fitted: Fitted, batch: Batch, rows: Ints, items: Ints) -> Floats:
    """The rating of each (row of `batch`, item), within the scale. NaN where the model cannot answer."""
    ranker, predictions = fitted.ranker, np.full(len(rows), np.nan, np.float32)
    answerable = items >= 0
    if ranker.scorer.source != "cross-domain":
        answerable &= ranker.novelty.events[items] > 0
    if ranker.scorer.source == "history":
        answerable &= batch.histories.strengths.lengths()[rows] > 0
    pairs = np.flatnonzero(answerable)
    pairs = pairs[np.argsort(rows[pairs], kind="stable")]
    sorted_rows = rows[pairs]

    def block(queries: Queries, start: int) -> None:
        mine = pairs[slice(*np.searchsorted(sorted_rows, [start, start + queries.batch.size]))]
        if len(mine):
            predictions[mine] = ranker.scorer.predict(
                queries.batch, (rows[mine] - start).astype(np.int32), items[mine].astype(np.int32)
            )

    for _ in ranker.blocks(Queries(batch, np.zeros((batch.size, 0), np.int32)), block):
        pass
    return predictions.clip(fitted.feedback.low, fitted.feedback.high)
