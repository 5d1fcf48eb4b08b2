"""From a filtered and promoted ranking to a page: pins first, then the best items that the caps let through."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from contextrec.kernels.jit import Flags, Ints
from contextrec.kernels.threads import spans
from contextrec.pipeline.business.caps import NO_CAPS, CappedList
from contextrec.pipeline.business.plan import ListPlan
from contextrec.pipeline.options import ListOptions
from contextrec.pipeline.page import Lists
from contextrec.pipeline.placement.editing import some_places

Ranking = Callable[[Ints | None, ListOptions], Lists]
"""Gives the lists of some rows of a block, or of all for None. A longer list begins with the shorter."""

DEEPER = 6  # under caps, each further look at a ranking is this many times as long as the last
CELLS_AT_ONCE = 2**22


class Page(NamedTuple):
    """The lists of a block of queries, from the plan's offset on."""

    lists: Lists
    pinned: Flags | None = None
    """Whether each place holds a pinned item. None if nothing is pinned."""


def arrange(ranking: Ranking, plan: ListPlan, *, pinnable: Ranking | None = None) -> Page:
    """Return the page that a plan asks for. Caps look as far down the ranking as it takes to fill a list.

    Args:
        ranking: The source of the lists.
        plan: The request.
        pinnable: Lists the allowed items that may be pinned for each query, if those are more than `ranking` lists.
    """
    has_pins = plan.pins is not None and len(plan.pins.items) > 0
    if not plan.offset and plan.caps is None and not has_pins:
        return Page(ranking(None, plan.options))
    items = len(plan.catalogue)
    length = min(plan.offset + plan.options.n, items)
    depth = length if plan.caps is None else min(plan.caps.headroom.depth(length), items)
    best = ranking(None, plan.options._replace(n=depth))
    if plan.pins is None or not has_pins:
        lists = best if plan.caps is None else _capped(ranking, best, plan, [()] * len(best.items), length)
        return Page(_from_offset(lists, plan.offset))

    pins = _pinned_lists(pinnable or ranking, plan, best)
    pinned_items = [[item for item in row if item >= 0] for row in pins.items.tolist()]
    rest = _capped(ranking, best, plan, pinned_items, length)
    # The gaps between a row's pins and its other items close up.
    joined = _joined(pins, rest)
    places = np.argsort(joined.items < 0, axis=1, kind="stable")[:, :length]
    lists = _from_offset(joined.at(places), plan.offset)
    return Page(lists, pinned=plan.pins.mask[lists.items] & (lists.items >= 0))


def _pinned_lists(ranking: Ranking, plan: ListPlan, best: Lists) -> Lists:
    """Each query's pins in their order, less those that its list may not hold, such as the items of its cart."""
    assert plan.pins is not None
    order = {item: place for place, item in enumerate(plan.pins.items)}
    found = ranking(None, plan.options._replace(n=len(order), allowed=plan.pins.mask, promotion=None))
    pin_places = [[order.get(item, len(order)) for item in row] for row in found.items.tolist()]
    pins = found.at(np.argsort(pin_places, axis=1))
    # A pin takes the best score of its list, so that scores never rise down a list.
    top_scores = np.nan_to_num(best.scores[:, :1])
    return pins._replace(scores=np.where(pins.items >= 0, top_scores, np.float32(np.nan)))


def _capped(ranking: Ranking, best: Lists, plan: ListPlan, pins: Sequence[Sequence[int]], length: int) -> Lists:
    """The items that follow the pins of each list, given the start of its ranking in `best`."""
    lists, short = _fitting(best, plan, pins, length)
    if plan.caps is not None:
        plan.caps.headroom.record(len(short) / len(pins))
    depth = best.items.shape[1]
    while short and depth < len(plan.catalogue):
        depth = min(depth * DEEPER, len(plan.catalogue))
        waiting, short = short, []
        for start, stop in spans(len(waiting), max(CELLS_AT_ONCE // depth, 1)):
            rows = np.array(waiting[start:stop])
            deeper = ranking(rows, plan.options._replace(n=depth))
            found, still_short = _fitting(deeper, plan, [pins[row] for row in rows], length)
            lists = lists.with_rows(rows, found)
            short += rows[still_short].tolist()
    return lists


def _fitting(ranked: Lists, plan: ListPlan, pins: Sequence[Sequence[int]], length: int) -> tuple[Lists, list[int]]:
    """The items of `ranked` that fit the caps, and the rows for which a longer ranking could give more."""
    places, short = [], []
    has_gaps = has_skips = False
    for row, pinned in enumerate(pins):
        items, capped = ranked.items[row], CappedList(plan.caps or NO_CAPS, pinned)
        wanted = max(length - len(pinned), 0)
        chosen = capped.choose(items, wanted)
        if len(chosen) < wanted and items[-1] >= 0 and not capped.is_closed(plan.options.allowed):
            short.append(row)
        if len(chosen) < length:
            has_gaps = True
            chosen += [-1] * (length - len(chosen))
        has_skips |= chosen[-1] != length - 1
        places.append(chosen)
    if not has_skips:
        return some_places(ranked, slice(length)), short
    table = np.array(places)
    lists = ranked.at(table)
    if has_gaps:
        lists.items[table < 0] = -1
        lists.scores[table < 0] = np.nan
    return lists, short


def _joined(left: Lists, right: Lists) -> Lists:
    pairs = zip(left.every_column(), right.every_column(), strict=True)
    return Lists._make(np.hstack(pair) for pair in pairs)


def _from_offset(lists: Lists, offset: int) -> Lists:
    if not offset:
        return lists
    if offset >= lists.items.shape[1]:  # a list is never narrower than one place
        empty = lists.at(np.zeros((len(lists.items), 1), np.int64))
        empty.items[:] = -1
        return empty
    return some_places(lists, slice(offset, None))
