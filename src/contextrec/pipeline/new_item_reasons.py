"""The reasons for the items that `Placement` put into a list."""

from collections.abc import Callable
from typing import Any

import numpy as np

from contextrec.data.query import Batch, OwnItem
from contextrec.kernels.jit import Ints
from contextrec.pipeline import wording
from contextrec.pipeline.affinity import LEAST_COSINE
from contextrec.pipeline.evidence import Cause, as_evidence
from contextrec.pipeline.live_catalogue import CatalogueState
from contextrec.pipeline.page import HISTORY, Lists
from contextrec.pipeline.placement import Placement

Columns = dict[str, list[Any]]


def with_new_items(
    explain: Callable[[Lists, int], Columns], state: CatalogueState, query: Batch, lists: Lists, row: int
) -> Columns:
    """Return the columns `reason` and `evidence` of a list.

    Args:
        explain: Gives those columns for a row of lists that hold only what a pipeline placed.
        state: The items.
        query: The list's query, as a batch of one.
        lists: The lists of a block of queries.
        row: The list's row in `lists`.
    """
    causes = _causes(state.placement, query, lists, row) if len(state.placement.new_items) else {}
    if not causes:
        return explain(lists, row)
    items = lists.items[row]
    others = [place for place in range(np.count_nonzero(items >= 0)) if place not in causes]
    columns: Columns = {"reason": [], "evidence": []}
    if others:
        rest = (None if column is None else column[row, others][None] for column in lists)
        columns = explain(Lists._make(rest), 0)
    for place, cause in sorted(causes.items()):
        phrase = wording.main_phrase(cause, int(items[place]), state.catalogue.names)
        columns["reason"].insert(place, wording.sentence(phrase, "", lesser_known=False))
        columns["evidence"].insert(place, as_evidence(cause, None, state.catalogue.items.ids, lesser_known=False))
    return columns


def _causes(placement: Placement, query: Batch, lists: Lists, row: int) -> dict[int, Cause]:
    """By place in the list."""
    items = lists.items[row][lists.items[row] >= 0]
    is_new, own = placement.is_new[items], placement.own_items(query)
    if not is_new.any() and not own:
        return {}
    known_interests, new_interests = placement.interests(query)
    interests = np.append(known_interests, new_interests)
    by_model = np.zeros(len(items), np.bool_)
    for flags in (lists.from_ranker, lists.from_fallback):
        if flags is not None:
            by_model |= flags[row, : len(items)]
    is_personal = lists.sources[row, : len(items)] == HISTORY
    neighbors = {item for each in new_interests.tolist() for item in placement.affinity.neighbors(each)[0].tolist()}
    had = set(query.histories.strengths.indices.tolist())

    causes = {}
    for place, item in enumerate(items.tolist()):
        if item in own:
            causes[place] = _of_own_item(own[item])
        elif is_new[place]:
            causes[place] = Cause("new", _nearest(placement, item, interests) if is_personal[place] else ())
        elif item in neighbors and item not in had and is_personal[place] and not by_model[place]:
            causes[place] = Cause("similar", _nearest(placement, item, new_interests))
    return causes


def _of_own_item(own: OwnItem) -> Cause:
    return Cause("chose_before", times=own.purchases) if own.purchases else Cause("came_across_before")


def _nearest(placement: Placement, item: int, interests: Ints) -> tuple[int, ...]:
    """The one of `interests` that is most like the item, if any is like it."""
    cosines = placement.affinity.vectors.cosines_between(np.array([item]), interests)[0]
    return (int(interests[cosines.argmax()]),) if cosines.max(initial=0) >= LEAST_COSINE else ()
