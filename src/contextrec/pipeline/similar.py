"""The items that are most like a given one."""

import numpy as np

from contextrec.kernels.jit import Flags, Floats, Ints
from contextrec.kernels.scores import adjust
from contextrec.kernels.select import top_rows
from contextrec.kernels.threads import spans
from contextrec.models.base import Scorer
from contextrec.models.similar_items import Neighbors, best_among, best_of_dense
from contextrec.pipeline.options import ListOptions
from contextrec.pipeline.pipeline import CELLS_IN_CACHE
from contextrec.pipeline.placement.affinity import LEAST_COSINE, NEIGHBORS
from contextrec.pipeline.placement.places import scores_at
from contextrec.pipeline.placement.stage import Placement
from contextrec.pipeline.retrieve import groups_to_search

PLACES_A_RANK = 2  # the item that is third by its words stands sixth, since the model's neighbours rest on events
LOWEST_FILLER_SCORE, POPULARITY_SHARE = -2.0, 0.1


def best_similar(scorer: Scorer, placement: Placement, items: Ints, options: ListOptions) -> Neighbors:
    """Return the n items that are most like each of `items`, and their scores.

    They go by the model or, where it knows nothing like an item, as with a new one, by words and features. Other
    items fill a list that those leave short.
    """
    options = options._replace(n=min(options.n, placement.size))
    n = options.n
    places_new_items = len(placement.new_items) > 0 and placement.affinity.vectors.has_terms
    reference_length = PLACES_A_RANK * NEIGHBORS if places_new_items else 1
    # The reference is the model's neighbours under no rule. They show whether it knows an item, and where new ones go.
    if options.allowed is None and options.promotion is None:
        reference = _by_model(scorer, placement, items, max(n, reference_length), allowed=None)
        found = Neighbors(reference.items[:, :n], reference.scores[:, :n])
    else:
        reference = found = _by_model_under_rules(scorer, placement, items, options)
        if places_new_items or not (found.scores[:, 0] > 0).all():
            reference = _by_model(scorer, placement, items, reference_length, allowed=None)

    is_complete = (reference.scores[:, 0] > 0) & (found.items[:, -1] >= 0)
    rows = np.arange(len(items)) if places_new_items else (~is_complete).nonzero()[0]
    if not len(rows):
        return found
    has_terms = placement.affinity.vectors.has_terms
    for start, stop in spans(len(rows), max(CELLS_IN_CACHE // placement.size, 1) if has_terms else len(rows)):
        some = rows[start:stop]
        references = reference.scores[some, :reference_length]
        found.set_rows(some, _completed(found.take(some), references, placement, items[some], options))
    return found


def _by_model(scorer: Scorer, placement: Placement, items: Ints, k: int, allowed: Flags | None) -> Neighbors:
    """A new item is nobody's neighbour, and has none."""
    if not len(placement.new_items):
        return scorer.most_similar(items, k, allowed)
    found = Neighbors.empty(len(items), k)
    rows = np.flatnonzero(~placement.is_new[items])
    if len(rows):
        found.set_rows(rows, scorer.most_similar(items[rows], k, placement.known_among(allowed)))
    return found


def _by_model_under_rules(scorer: Scorer, placement: Placement, items: Ints, options: ListOptions) -> Neighbors:
    if options.promotion is None:
        return _by_model(scorer, placement, items, options.n, options.allowed)
    groups = groups_to_search(options)
    if groups is None:
        found = _by_model(scorer, placement, items, placement.size, options.allowed)
    else:
        found = Neighbors.joined([_by_model(scorer, placement, items, options.n, group) for group in groups])
    adjust(found.scores, options.promotion[found.items], np.arange(len(items), dtype=np.int32))
    return found.best(options.n)


def _completed(
    found: Neighbors, references: Floats, placement: Placement, items: Ints, options: ListOptions
) -> Neighbors:
    """The model's neighbours, with those by words and features, and then the fillers."""
    is_unknown = ~(references[:, 0] > 0)
    found.items[is_unknown] = -1
    found.scores[is_unknown] = np.nan
    likeness = placement.affinity.likeness(items) if placement.affinity.vectors.has_terms else None
    if likeness is not None:
        new_items = placement.new_items
        rows = _may_gain_new_items(found, references, likeness, new_items, options)
        if len(rows):
            placed = _new_item_scores(likeness[rows], new_items, references[rows])
            _promote(placed, options, new_items)
            new = best_among(placed, new_items, items[rows], options.n, options.allowed)
            found.set_rows(rows, Neighbors.joined([found.take(rows), new]).best(options.n))
        if is_unknown.any():
            by_words = np.where(likeness[is_unknown] > 0, likeness[is_unknown], np.float32(np.nan))
            _promote(by_words, options)
            found.set_rows(is_unknown, best_of_dense(by_words, items[is_unknown], options.n, options.allowed))

    short = np.flatnonzero(found.items[:, -1] < 0)
    if len(short):
        listed = found.take(short)
        fillers = _fillers(placement, items[short], None if likeness is None else likeness[short], options)
        fillers.scores[_are_among(fillers.items, listed.items, placement.size)] = np.nan
        found.set_rows(short, Neighbors.joined([listed, fillers]).best(options.n))
    return found


def _may_gain_new_items(
    found: Neighbors, references: Floats, likeness: Floats, new_items: Ints, options: ListOptions
) -> Ints:
    """The rows whose list a new item may enter. Usually even the nearest one earns a place below the list's end."""
    nearest_new = likeness[:, new_items].max(axis=1, initial=0)
    may_gain = (nearest_new >= LEAST_COSINE) & (references[:, 0] > 0)
    if options.promotion is None:
        nearer_items = (likeness > nearest_new[:, None]).sum(axis=1)
        places_ahead = np.minimum(PLACES_A_RANK * nearer_items, references.shape[1] - 1)
        highest_score = references[np.arange(len(references)), places_ahead]
        may_gain &= ~((highest_score > 0) & (highest_score < found.scores[:, -1]))
    return np.flatnonzero(may_gain)


def _new_item_scores(likeness: Floats, new_items: Ints, references: Floats) -> Floats:
    """Rows x `new_items`. A related one gets the model's score at the place that its likeness earns among all items."""
    of_new_items = likeness[:, new_items]
    scores = np.full(of_new_items.shape, np.nan, np.float32)
    is_related = of_new_items >= LEAST_COSINE
    _, nearest_of_rows = top_rows(likeness, min(NEIGHBORS, likeness.shape[1]))
    for row, nearest in enumerate(nearest_of_rows):
        related = of_new_items[row, is_related[row]]
        ranks = 1 + np.searchsorted(-nearest, -related)
        placed = scores_at(PLACES_A_RANK * ranks.astype(np.float64), references[row, references[row] > 0])
        # Past the nearest items, the order is that of likeness alone.
        scores[row, is_related[row]] = placed * np.minimum(related / max(nearest[-1], LEAST_COSINE), 1)
    return scores


def _fillers(placement: Placement, items: Ints, likeness: Floats | None, options: ListOptions) -> Neighbors:
    """Enough items to fill any list, with scores below every cosine: by `likeness`, and then by popularity."""
    scores = POPULARITY_SHARE * placement.relative_popularity[None]
    if likeness is not None:
        scores = likeness + scores
    scores /= 1 + POPULARITY_SHARE
    scores += LOWEST_FILLER_SCORE
    _promote(scores, options)
    k = min(2 * options.n, placement.size)  # fewer than n of them are listed already
    if likeness is not None:
        return best_of_dense(scores, items, k, options.allowed)
    # With no words, one ranking serves all rows.
    if options.allowed is not None:
        scores[0, ~options.allowed] = np.nan
    best = Neighbors(*(np.repeat(column, len(items), axis=0) for column in top_rows(scores, k)))
    best.scores[best.items == items[:, None]] = np.nan
    return best


def _are_among(items: Ints, others: Ints, size: int) -> Flags:
    """Whether each of `items` is in the same row of `others`. Both hold indices below `size`, or -1."""
    row_starts = (size + 1) * np.arange(len(items))[:, None]
    return np.isin(items + row_starts, others + row_starts, kind="sort")


def _promote(scores: Floats, options: ListOptions, columns: Ints | slice = slice(None)) -> None:
    """Apply any promotion in place, to the scores of the items `columns`."""
    if options.promotion is not None:
        adjust(scores, options.promotion[columns][None], np.zeros(len(scores), np.int32))
