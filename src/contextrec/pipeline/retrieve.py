"""Stage 1: which items are scored for each query. They always include those that end up in its list."""

from collections.abc import Sequence

import numpy as np

from contextrec.core.caching import cached_by_identity
from contextrec.kernels.candidates import distinct_in_rows
from contextrec.kernels.jit import Flags, Floats, Ints
from contextrec.pipeline.candidates import ALL_ITEMS, Candidates
from contextrec.pipeline.new_items import NewItems
from contextrec.pipeline.options import ListOptions

# Scoring all items at once is several times cheaper for each item, so picking some pays only if they are few.
MOST_CANDIDATES, MOST_CANDIDATE_SHARE = 1000, 1 / 32
LONGEST_SEARCHED_LIST = 2000
MOST_PROMOTION_LEVELS = 16  # each takes a search of its own


def few_allowed(queries: int, allowed: Flags | None, new_items: NewItems) -> Candidates:
    """Return the allowed items as each query's candidates if they are few, and else the whole catalogue."""
    if allowed is None:
        return ALL_ITEMS
    few = min(MOST_CANDIDATES, MOST_CANDIDATE_SHARE * len(allowed))
    if not 0 < np.count_nonzero(allowed) <= few or allowed[new_items.items].any():
        return ALL_ITEMS
    return Candidates(np.tile(np.flatnonzero(allowed).astype(np.int32), (queries, 1)))


def groups_to_search(options: ListOptions) -> Sequence[Flags | None] | None:
    """Divide the allowed items by their promotion, which keeps the order within each group.

    Returns:
        A mask for each group, where None is all items. None if searching would cost more than scoring every item.
    """
    if options.n > LONGEST_SEARCHED_LIST:
        return None
    if options.promotion is None:
        return [options.allowed]
    groups = _by_level(options.promotion)
    if groups is None or options.allowed is None:
        return groups
    return [group & options.allowed for group in groups]


@cached_by_identity
def _by_level(promotion: Floats) -> list[Flags] | None:
    levels = np.unique(promotion)
    return None if len(levels) > MOST_PROMOTION_LEVELS else [promotion == level for level in levels]


def joined(picks: Sequence[Ints]) -> Ints:
    """Return the distinct items of several blocks of queries x picks, in which -1 is no item."""
    return distinct_in_rows(picks[0] if len(picks) == 1 else np.hstack(picks))
