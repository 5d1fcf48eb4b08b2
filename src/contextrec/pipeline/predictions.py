"""Ratings for pairs of a user and an item."""

import numpy as np

from contextrec.data.query import Batch
from contextrec.kernels.jit import Floats, Ints
from contextrec.pipeline.fitted import FittedModel


def predict(fitted: FittedModel, batch: Batch, rows: Ints, items: Ints) -> Floats:
    """Predict ratings.

    Args:
        fitted: A model that predicts.
        batch: The users' queries.
        rows: Each pair's query.
        items: Each pair's item, or -1 for an unknown one.

    Returns:
        Each pair's rating, within the scale. NaN where the model cannot answer.
    """
    pipeline, scorer = fitted.pipeline, fitted.pipeline.scorer
    answerable = items >= 0
    if not scorer.asks_other_domains:
        answerable &= ~np.isin(items, pipeline.new_items.items)
    if scorer.personal and scorer.needs_history:
        answerable &= batch.histories.strengths.lengths()[rows] > 0
    pairs = np.flatnonzero(answerable)
    pairs = pairs[np.argsort(rows[pairs], kind="stable")]
    sorted_rows = rows[pairs]
    predictions = np.full(len(rows), np.nan, np.float32)

    def predict_block(block: Batch, first_row: int) -> None:
        start, stop = np.searchsorted(sorted_rows, [first_row, first_row + block.size])
        own = pairs[start:stop]
        if len(own):
            rows_in_block = (rows[own] - first_row).astype(np.int32)
            predictions[own] = scorer.predict(block, rows_in_block, items[own].astype(np.int32))

    list(pipeline.blocks(batch, predict_block))
    return predictions.clip(fitted.feedback.low, fitted.feedback.high)
