"""The items that are most like a given one."""

import numpy as np

from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.products import times_sparse
from contextrec.kernels.scores import adjust, mask_items
from contextrec.kernels.select import top_rows
from contextrec.pipeline.fitted import FittedModel
from contextrec.pipeline.options import ListOptions

NEW_ITEM_WEIGHT = 0.9  # a new item stands just behind the items that it resembles


def best_similar(fitted: FittedModel, items: Ints, options: ListOptions) -> tuple[Ints, Floats]:
    """Return the n items that are most like each of `items`, and their scores.

    They go by the model or, where it knows nothing like an item, as with a new one, by features.
    """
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
    if not unknown_to_model.any() and options.allowed is None and options.promotion is None:
        return best_items, best_scores
    if unknown_to_model.any():
        profiles = catalogue.profiles.take(items[unknown_to_model])
        scores[unknown_to_model] = times_sparse(profiles, catalogue.profile_holders, empty=np.nan)
        scores[itself] = np.nan
    if options.allowed is not None:
        mask_items(scores, options.allowed)
    if options.promotion is not None:
        adjust(scores, options.promotion[None], np.zeros(len(items), np.int32))
    return top_rows(scores, n)
