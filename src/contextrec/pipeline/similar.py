"""The items that are most like a given one."""

from collections.abc import Iterator

import numpy as np

from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.products import times_sparse
from contextrec.kernels.scores import mask_items
from contextrec.kernels.select import top_rows
from contextrec.kernels.threads import parallel_imap
from contextrec.pipeline.fitted import FittedModel
from contextrec.pipeline.options import ListOptions

NEW_ITEM_WEIGHT = 0.9  # a new item stands just behind the items that it resembles


def most_similar(fitted: FittedModel, items: Ints, options: ListOptions) -> Iterator[tuple[Ints, Ints, Floats]]:
    """Yield, for each block of `items`: those items, the n most similar to each, and their scores."""
    blocks = [items[start:stop] for start, stop in fitted.pipeline.block_spans(len(items))]
    return parallel_imap(lambda block: (block, *_best(fitted, block, options)), blocks)


def _best(fitted: FittedModel, items: Ints, options: ListOptions) -> tuple[Ints, Floats]:
    """By the model. Where it knows nothing like an item, as with a new one, by features."""
    pipeline, catalogue = fitted.pipeline, fitted.catalogue
    scores = pipeline.scorer.similar(items)
    if scores is None:
        scores = np.full((len(items), len(catalogue)), np.nan, np.float32)
    pipeline.new_items.impute_scores(scores, weight=NEW_ITEM_WEIGHT)
    itself = np.arange(len(items)), items
    scores[itself] = np.nan
    n = min(options.n, len(catalogue))
    best_items, best_scores = top_rows(scores, n)

    is_new = np.array([item in pipeline.new_items.places for item in items.tolist()])
    unknown_to_model = is_new | ~(best_scores[:, 0] > 0)
    if not unknown_to_model.any() and options.allowed is None:
        return best_items, best_scores
    if unknown_to_model.any():
        profiles = catalogue.profiles.take(items[unknown_to_model])
        scores[unknown_to_model] = times_sparse(profiles, catalogue.profile_holders, empty=np.nan)
        scores[itself] = np.nan
    if options.allowed is not None:
        mask_items(scores, options.allowed)
    return top_rows(scores, n)
