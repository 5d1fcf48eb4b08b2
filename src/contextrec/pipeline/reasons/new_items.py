"""The reasons for the items that `Placement` put into a list."""

from collections.abc import Callable
from typing import Any

import numpy as np

from contextrec.data.query import Batch, OwnItem
from contextrec.kernels.jit import Ints
from contextrec.pipeline.live_catalogue import CatalogueState
from contextrec.pipeline.page import HISTORY, Lists
from contextrec.pipeline.placement.affinity import LEAST_COSINE
from contextrec.pipeline.placement.stage import Placement
from contextrec.pipeline.reasons import wording
from contextrec.pipeline.reasons.evidence import Cause, as_evidence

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
    items = lists.items[row].tolist()
    others = [place for place, item in enumerate(items) if item >= 0 and place not in causes]
    columns: Columns = {"reason": [], "evidence": []}
    if others:
        columns = explain(lists.part_of_row(row, others), 0)
    for place, cause in sorted(causes.items()):
        phrase = wording.main_phrase(cause, items[place], state.catalogue.names)
        columns["reason"].insert(place, wording.sentence(phrase, "", lesser_known=False))
        columns["evidence"].insert(place, as_evidence(cause, None, state.catalogue.items.ids, lesser_known=False))
    return columns


def _causes(placement: Placement, query: Batch, lists: Lists, row: int) -> dict[int, Cause]:
    """By place in the list."""
    items = lists.items[row][lists.items[row] >= 0]
    new_places, own = placement.is_new[items].nonzero()[0].tolist(), placement.own_items(query)
    if not new_places and not own:
        return {}
    known_interests, new_interests = placement.interests(query, own)
    causes = _of_neighbors(placement, query, lists, row, new_interests) if len(new_interests) else {}
    interests = np.concatenate([known_interests, new_interests])
    for place in new_places:
        item = int(items[place])
        if item in own:
            causes[place] = _of_own_item(own[item])
        elif lists.sources[row, place] == HISTORY:
            causes[place] = Cause("new", _nearest(placement, item, interests))
        else:
            causes[place] = Cause("new")
    return causes


def _of_neighbors(placement: Placement, query: Batch, lists: Lists, row: int, interests: Ints) -> dict[int, Cause]:
    """By place: the known items that are listed for being like one of the query's new `interests`."""
    neighbors = {item for each in interests.tolist() for item in placement.affinity.neighbors(each)[0].tolist()}
    neighbors -= set(query.histories.strengths.indices.tolist())
    may_be_placed = lists.sources[row] == HISTORY
    for flags in (lists.from_ranker, lists.from_fallback):
        if flags is not None:
            may_be_placed &= ~flags[row]
    causes = {}
    for place, item in enumerate(lists.items[row].tolist()):
        if item in neighbors and may_be_placed[place] and not placement.is_new[item]:
            causes[place] = Cause("similar", _nearest(placement, item, interests))
    return causes


def _of_own_item(own: OwnItem) -> Cause:
    return Cause("chose_before", times=own.purchases) if own.purchases else Cause("came_across_before")


def _nearest(placement: Placement, item: int, interests: Ints) -> tuple[int, ...]:
    """The one of `interests` that is most like the item, if any is like it."""
    if not len(interests):
        return ()
    cosines = placement.affinity.vectors.cosines_with(item, interests)
    nearest = cosines.argmax()
    return (int(interests[nearest]),) if cosines[nearest] >= LEAST_COSINE else ()
