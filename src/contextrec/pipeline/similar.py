"""The items that are most like a given one."""

import numpy as np

from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.scores import adjust, mask_items
from contextrec.kernels.select import top_rows
from contextrec.models.base import Scorer
from contextrec.pipeline.candidates import ALL_ITEMS
from contextrec.pipeline.fallback import short_lists
from contextrec.pipeline.options import ListOptions
from contextrec.pipeline.pipeline import Pipeline
from contextrec.pipeline.placement.affinity import LEAST_COSINE, NEIGHBORS
from contextrec.pipeline.placement.places import scores_at
from contextrec.pipeline.placement.stage import Placement

PLACES_A_RANK = 2  # the item that is third by its words stands sixth, since the model's neighbours rest on events
LOWEST_FILLER_SCORE, POPULARITY_SHARE = -2.0, 0.1


def best_similar(pipeline: Pipeline, placement: Placement, items: Ints, options: ListOptions) -> tuple[Ints, Floats]:
    """Return the n items that are most like each of `items`, and their scores.

    They go by the model or, where it knows nothing like an item, as with a new one, by words and features. Other
    items fill a list that those leave short.
    """
    scores = _by_model(pipeline.scorer, placement, items)
    n = min(options.n, placement.size)
    best_items, best_scores = top_rows(scores, n)
    unknown_to_model = ~(best_scores[:, 0] > 0)
    has_rules = options.allowed is not None or options.promotion is not None
    if not (has_rules or len(placement.new_items) or unknown_to_model.any() or (best_items[:, -1] < 0).any()):
        return best_items, best_scores

    if len(placement.new_items) or unknown_to_model.any():
        rows = np.arange(len(items)) if len(placement.new_items) else np.flatnonzero(unknown_to_model)
        for row, likeness in zip(rows.tolist(), placement.affinity.likeness(items[rows]), strict=True):
            if unknown_to_model[row]:
                scores[row] = np.where(likeness > 0, likeness, np.nan)
            else:
                _place_new_items(scores[row], likeness, placement.new_items)
    short = short_lists(scores, ALL_ITEMS, options)
    if len(short):
        fillers = _filler_scores(pipeline, placement, items[short])
        scores[short] = np.where(np.isnan(scores[short]), fillers, scores[short])
    if options.allowed is not None:
        mask_items(scores, options.allowed)
    if options.promotion is not None:
        adjust(scores, options.promotion[None], np.zeros(len(items), np.int32))
    return top_rows(scores, n)


def _filler_scores(pipeline: Pipeline, placement: Placement, items: Ints) -> Floats:
    """`items` x all items, below any cosine: by words and features, and then by popularity."""
    popularity = pipeline.novelty.popularity
    scores = placement.affinity.likeness(items)
    scores[:, : len(popularity)] += POPULARITY_SHARE * popularity / max(float(popularity.max()), 1)
    scores = scores / (1 + POPULARITY_SHARE) + LOWEST_FILLER_SCORE
    scores[np.arange(len(items)), items] = np.nan
    return scores


def _by_model(scorer: Scorer, placement: Placement, items: Ints) -> Floats:
    """`items` x all items, with NaN wherever one of the two is new."""
    is_known = ~placement.is_new[items]
    of_known = scorer.similar(items[is_known]) if is_known.any() else None
    if of_known is not None and of_known.shape == (len(items), placement.size):
        scores = of_known
    else:
        scores = np.full((len(items), placement.size), np.nan, np.float32)
        if of_known is not None:
            scores[is_known, : of_known.shape[1]] = of_known
    scores[:, placement.new_items] = np.nan
    scores[np.arange(len(items)), items] = np.nan
    return scores


def _place_new_items(scores: Floats, likeness: Floats, new_items: Ints) -> None:
    """Give each related new item the model's score at the place that its likeness earns among all items."""
    related = new_items[likeness[new_items] >= LEAST_COSINE]
    if not len(related):
        return
    _, (nearest,) = top_rows(likeness[None], min(NEIGHBORS, len(likeness)))
    _, (reference,) = top_rows(scores[None], min(PLACES_A_RANK * NEIGHBORS, len(scores)))
    ranks = 1 + np.searchsorted(-nearest, -likeness[related])
    placed = scores_at(PLACES_A_RANK * ranks.astype(np.float64), reference[reference > 0])
    # Past the nearest items, the order is that of likeness alone.
    scores[related] = placed * np.minimum(likeness[related] / max(nearest[-1], LEAST_COSINE), 1)
