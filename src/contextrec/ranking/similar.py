"""The items that are most like a given one."""

from collections.abc import Iterator

import numpy as np

from contextrec.kernels.jit import Flags, Floats, Ints
from contextrec.kernels.products import times_sparse
from contextrec.kernels.select import top_rows
from contextrec.kernels.threads import stream
from contextrec.ranking.fitted import Fitted


def most_similar(fitted: Fitted, items: Ints, n: int, allowed: Flags | None) -> Iterator[tuple[Ints, Ints, Floats]]:
    """For each block of `items`: those items, the best n for each, and their scores."""
    blocks = [items[start:stop] for start, stop in fitted.ranker.spans(len(items))]
    return stream(lambda block: (block, *_best(fitted, block, n, allowed)), blocks)


def _best(fitted: Fitted, items: Ints, n: int, allowed: Flags | None) -> tuple[Ints, Floats]:
    """By the model. Where it knows nothing like an item, as with a new one, by features."""
    ranker, catalogue = fitted.ranker, fitted.catalogue
    scores = ranker.scorer.similar(items)
    if scores is None:
        scores = np.full((len(items), len(catalogue)), np.nan, np.float32)
    ranker.new_items.lend(scores, weight=0.9)
    own = np.arange(len(items)), items
    scores[own] = np.nan
    n = min(n, len(catalogue))
    best = top_rows(scores, n)
    silent = (ranker.novelty.events[items] == 0) | ~(best[1][:, 0] > 0)
    if silent.any():
        by_features = catalogue.profiles.take(items[silent])
        scores[silent] = times_sparse(by_features, catalogue.profile_holders, empty=np.nan)
        scores[own] = np.nan
    if allowed is not None:
        scores[:, ~allowed] = np.nan
    return top_rows(scores, n) if silent.any() or allowed is not None else best
