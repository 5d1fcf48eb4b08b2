"""The stage round a pipeline that puts new items into its lists.

An item is new if it had no events at the fit, whether it was in the items table or was added later. No model can
score it, and models' scores have no common scale. So it is given a place, from its affinity to the history, and takes
the score that the model's own unfiltered list has at that place. Filters and promotions then treat it as any other.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from contextrec.core.caching import cached_by_identity, cached_method
from contextrec.data.catalogue import Catalogue
from contextrec.data.histories import Histories
from contextrec.data.query import Batch, OwnItem
from contextrec.data.text_index import NewItemIndex
from contextrec.kernels.jit import Flags, Floats, Ints
from contextrec.kernels.scores import adjust
from contextrec.pipeline.fitted import FittedModel
from contextrec.pipeline.options import ListOptions
from contextrec.pipeline.page import HISTORY, POPULAR, Lists
from contextrec.pipeline.pipeline import Pipeline
from contextrec.pipeline.placement.affinity import Affinity
from contextrec.pipeline.placement.editing import append_to, merge_into, some_places, widened
from contextrec.pipeline.placement.places import NOTHING, Placed, best_places, scores_at
from contextrec.pipeline.retrieve import MOST_CANDIDATES

NEAR_PLACE = 10  # of a new item whose affinity is just `Affinity.near`; twice the affinity gives half the place
BEST_PLACE = 3
SPACING = 4  # places from one new item to the next, so that ten colours of one shirt do not fill a list
DEEPEST_PLACE = 100  # past it, a new item stands after all that the model can list
# The neighbours of a new item in the history stand this many places apart, with and without other items in it.
WIDEST_GAP, NARROWEST_GAP = 3.0, 0.01
MOST_OWN_ITEMS = 20  # new items of one history whose neighbours are listed
CACHED_USERS = 2**14
LARGE_CATALOGUE = 50_000  # items, from which a pass over a mask is a notable part of a request

# A few new items would hardly be seen under a strict rule, and many would crowd the lists under a lax one. So each of
# the next two pairs goes from its first value to its second as the new items grow from few to many.
FEW_AND_MANY = (10, 100)
LEAST_AFFINITIES = (NEAR_PLACE / DEEPEST_PLACE, 1.0)  # that earn any place, as shares of `Affinity.near`
MARGINS = (0.0, 3.0)  # times the mean affinity of the rivals, under which an item is set back
RIVALS = slice(5, 10)  # the known items that stand for those which would leave the top ten
SETBACK = RIVALS.stop + 1 - BEST_PLACE  # places, which takes any item out of the top ten


class _KnownLists(NamedTuple):
    """The model's own lists for a batch."""

    lists: Lists
    unfiltered: Lists | None
    """The same with no rules, if they came at no cost."""
    depths: Floats | float
    """The last place of an unfiltered list that can be in each of `lists`."""


class Placement:
    """Places the new items of one state of the catalogue.

    Attributes:
        new_items: Their indices, in ascending order.
        is_new: For each item, whether it is among them.
        size: The number of all items.
    """

    def __init__(self, fitted: FittedModel, live_affinity: Affinity | None = None) -> None:
        """With no `live_affinity`, the items are those of the fit."""
        self._fitted = fitted
        self._live_affinity = live_affinity
        size = len(fitted.catalogue if live_affinity is None else live_affinity.vectors)
        fitted_size = len(fitted.catalogue)
        new_at_fit = fitted.pipeline.new_items.items
        new_items = np.append(new_at_fit, np.arange(fitted_size, size)).astype(np.int32)
        self._fitted_size = fitted_size
        self._is_large = size >= LARGE_CATALOGUE
        self.size = size
        self.new_items = new_items
        self.is_new = np.zeros(size, np.bool_)
        self.is_new[new_items] = True
        self._least_affinity = float(np.interp(len(new_items), FEW_AND_MANY, LEAST_AFFINITIES))
        self._margin = float(np.interp(len(new_items), FEW_AND_MANY, MARGINS))

        # One array of a request always gives the same object here, on which the pipeline's own caches rest.
        is_known = ~self.is_new[:fitted_size]
        self._known = is_known if len(new_at_fit) else None
        self._known_among: Callable[[Flags], Flags] = cached_by_identity(lambda mask: mask[:fitted_size] & is_known)
        self._new_among: Callable[[Flags], Ints] = cached_by_identity(lambda mask: new_items[mask[new_items]])
        self._of_fit: Callable[[Floats], Floats] = cached_by_identity(lambda factors: factors[:fitted_size].copy())
        self._of_stored_user = cached_method(self._by_affinity_of_stored_user, size=CACHED_USERS)

    def with_reworded(self, catalogue: Catalogue, items: Ints) -> "Placement":
        """Return the stage after some items, in ascending order, were added or got other words or features."""
        return Placement(self._fitted, self.affinity.with_reworded(catalogue, items))

    @cached_property
    def affinity(self) -> Affinity:
        """How near the new items are to items and histories. A model with no new item may never need it."""
        return self._live_affinity or Affinity.at_fit(self._fitted)

    @cached_property
    def relative_popularity(self) -> Floats:
        """Of each item, from 0 to 1."""
        popularity = self._fitted.pipeline.novelty.popularity
        shares = np.zeros(self.size, np.float32)
        shares[: len(popularity)] = popularity / max(float(popularity.max()), 1)
        return shares

    def known_among(self, allowed: Flags | None) -> Flags | None:
        """Return which items of the fit are allowed and not new. None stands for all items."""
        return self._known if allowed is None else self._known_among(allowed)

    def prepare(self) -> None:
        """Do now what the first list would otherwise have to."""
        if len(self.new_items):
            _ = self.affinity.near

    def lists(self, pipeline: Pipeline, batch: Batch, options: ListOptions) -> Lists:
        """Return what `Pipeline.lists` does, but over all items. The options' arrays cover all of them too."""
        if not len(self.new_items):
            return pipeline.lists(batch, options)
        n = min(options.n, self.size)
        # With no rules, a list holds only the first n places. A filter or a promotion may bring up any.
        has_rules = options.allowed is not None or options.promotion is not None
        depth = DEEPEST_PLACE if has_rules else min(n + 0.5, DEEPEST_PLACE)
        may_place = self._may_place(pipeline, batch, depth)
        if may_place is None:
            known = _KnownLists(self._of_known_items(pipeline, batch, options, n), None, depth)
        else:
            known = self._with_unfiltered(pipeline, batch, options, n, depth)
        lists = known.lists
        is_short = lists.items[:, -1] < 0
        rows = (is_short if may_place is None else is_short | may_place).nonzero()[0]
        if not len(rows):
            return lists

        placed = self._placed(pipeline, batch, options, rows, depths=np.where(is_short, np.inf, known.depths)[rows])
        within = {row: each.down_to(DEEPEST_PLACE) for row, each in placed.items() if each.reaches(DEEPEST_PLACE)}
        references = self._references(pipeline, batch, options, within, known.unfiltered)
        for (row, each), (known_items, known_scores) in zip(within.items(), references, strict=True):
            settled = self._behind_rivals(each, batch.histories.between(row, row + 1), known_items)
            scores = _promoted(scores_at(settled.places, known_scores), settled.items, options)
            merge_into(lists, row, settled.items, scores)
        for row in placed:
            if lists.items[row, -1] < 0:
                append_to(lists, row, placed[row].items, HISTORY)
                append_to(lists, row, self._others(pipeline, batch.between(row, row + 1), options, n), POPULAR)
        return lists

    def _of_known_items(self, pipeline: Pipeline, batch: Batch, options: ListOptions, n: int) -> Lists:
        """The model's lists, with n places each."""
        if options.promotion is not None:
            options = options._replace(promotion=self._of_fit(options.promotion))
        if options.allowed is None:
            return widened(pipeline.lists(batch, options._replace(allowed=self._known)), n)
        if self._is_large and _probably_allows_many(options.allowed):
            # New items rank last, so among many allowed ones a check of the result costs less than a second mask.
            lists = pipeline.lists(batch, options._replace(allowed=options.allowed[: self._fitted_size]))
            if not self.is_new[lists.items[lists.items >= 0]].any():
                return widened(lists, n)
        return widened(pipeline.lists(batch, options._replace(allowed=self._known_among(options.allowed))), n)

    def _with_unfiltered(
        self, pipeline: Pipeline, batch: Batch, options: ListOptions, n: int, depth: float
    ) -> _KnownLists:
        """The model's lists and, where one ranking can give both, its unfiltered ones."""
        if options.allowed is None and options.promotion is None:
            length = max(n, RIVALS.stop)
            unfiltered = self._of_known_items(pipeline, batch, options._replace(n=length), length)
            return _KnownLists(unfiltered if length == n else some_places(unfiltered, slice(n)), unfiltered, depth)
        if options.allowed is not None and options.promotion is None:
            length = max(_length_to_fill(n, options.allowed), RIVALS.stop)
            if length < min(DEEPEST_PLACE, self._fitted_size):
                unfiltered = pipeline.lists(batch, options._replace(n=length, allowed=self._known))
                fails = ~options.allowed.take(unfiltered.items)
                fails |= unfiltered.items < 0
                if max(fails.sum(axis=1).tolist()) <= length - n:
                    places = fails.argsort(axis=1, kind="stable")[:, :n]
                    last_ranks = places[:, -1] + 1
                    return _KnownLists(unfiltered.at(places), unfiltered, last_ranks + 0.5)
        return _KnownLists(self._of_known_items(pipeline, batch, options, n), None, depth)

    def _behind_rivals(self, placed: Placed, history: Histories, known_items: Ints) -> Placed:
        """Move down each item that is not clearly nearer to the history than the known items that it would displace.

        A known item that is about as near has events on its side too, so it is too good to give up.
        """
        rivals = known_items[RIVALS]
        if not self._margin or not len(rivals):
            return placed
        needed = self._margin * self.affinity.of_items(history, rivals).sum() / len(rivals)
        moved = placed._replace(places=placed.places + np.where(placed.affinities < needed, SETBACK, 0))
        return moved.take(moved.places <= DEEPEST_PLACE)

    def own_items(self, query: Batch) -> dict[int, OwnItem]:
        """Return the new items of one query's history and cart."""
        if query.stored is not None:
            return {}
        own = {}
        history = query.histories.strengths.indices
        in_cart = () if query.carts is None else query.carts.indices
        for entry in np.flatnonzero(self.is_new[history]).tolist():
            item = int(history[entry])
            events, value = query.events, float(query.histories.values[entry])
            own[item] = OwnItem.of(events.take(events.item == item), value, in_cart=item in in_cart)
        return own | (query.added[0] if query.added else {})

    def interests(self, query: Batch, own: dict[int, OwnItem]) -> tuple[Ints, Ints]:
        """Return the items that one query showed an interest in: those that the model knows, and those of `own`."""
        history = query.histories.strengths.indices
        known = history[self.affinity.shows_interest(query.histories.values)].astype(np.int32)
        if not own:
            return known, NOTHING.items
        values = np.array([each.value for each in own.values()], np.float32)
        return known[~self.is_new[known]], np.array(list(own), np.int32)[self.affinity.shows_interest(values)]

    def _goes_by_taste(self, pipeline: Pipeline) -> bool:
        lists_only_own = pipeline.seen in ("only", "only_bought")
        return pipeline.scorer.personal and not lists_only_own and self.affinity.vectors.has_terms

    def _may_place(self, pipeline: Pipeline, batch: Batch, depth: float) -> Flags | None:
        """Which queries may have an item to place within a depth, or None if none has. Most lists need no more."""
        if not self._goes_by_taste(pipeline):
            return None
        least = self.affinity.near * max(NEAR_PLACE / depth, self._least_affinity)
        may_place = self.affinity.highest(batch) >= least * (1 - 1e-6)  # rounding must not hide an item
        if batch.stored is None:
            may_place |= self._have_own_items(batch)
        return may_place if True in may_place.tolist() else None  # for a single query, a list is quicker than NumPy

    def _placed(
        self, pipeline: Pipeline, batch: Batch, options: ListOptions, rows: Ints, *, depths: Floats
    ) -> dict[int, Placed]:
        """For some rows of the batch, the allowed items within the depth of each."""
        if not self._goes_by_taste(pipeline):
            return dict.fromkeys(rows.tolist(), NOTHING)
        if batch.size == 1 and batch.stored is not None and depths[0] <= DEEPEST_PLACE:
            found = self._of_stored_user(int(batch.stored[0]))
            return {0: self._listable(pipeline, batch, options, found.down_to(depths[0]))}
        histories = batch.histories if len(rows) == batch.size else batch.histories.take(rows)
        by_affinity = self._by_affinity(histories, depths)
        has_own = None if batch.stored is not None else self._have_own_items(batch)

        placed = {}
        for position, (row, found) in enumerate(zip(rows.tolist(), by_affinity, strict=True)):
            query = batch.between(row, row + 1)
            if has_own is not None and has_own[row]:
                barred = self._barred(pipeline, query, options)
                found = _spaced(found.take(~np.isin(found.items, barred)))
                found = best_places(found, self._neighbors_of_own(query, barred))
            else:
                found = _spaced(found)
            placed[row] = self._listable(pipeline, query, options, found.down_to(depths[position]))
        return placed

    def _listable(self, pipeline: Pipeline, query: Batch, options: ListOptions, placed: Placed) -> Placed:
        """The items that the filters and the context let through."""
        if options.allowed is not None:
            placed = placed.take(options.allowed.take(placed.items))
        passes = _passing_context(pipeline, query, placed.items)
        return placed if passes is None else placed.take(passes)

    def _have_own_items(self, batch: Batch) -> Flags:
        """Which queries have a new item. One that is as the fit stored it has none."""
        histories = batch.histories.strengths
        is_new = self.is_new.take(histories.indices)
        has_own = histories.row_sums(is_new) > 0 if is_new.any() else np.zeros(batch.size, np.bool_)
        return has_own if batch.added is None else has_own | [bool(added) for added in batch.added]

    def _by_affinity(self, histories: Histories, depths: Floats) -> list[Placed]:
        """For each history, the new items whose affinity earns them a place within its depth, before any spacing."""
        affinities = self.affinity.of(histories)
        placed = []
        for row, depth in enumerate(depths.tolist()):
            entries = affinities.row(row)
            is_related = affinities.values[entries] > 0
            items = self.new_items[affinities.indices[entries][is_related]]
            values = affinities.values[entries][is_related]
            nearness = values.astype(np.float64) / self.affinity.near
            places = NEAR_PLACE / nearness + np.where(nearness < self._least_affinity, DEEPEST_PLACE, 0)
            found = Placed(items, places, values).take(places <= depth)
            found = found.take(np.lexsort((found.items, found.places)))
            placed.append(found._replace(places=np.maximum(found.places, BEST_PLACE)))
        return placed

    def _by_affinity_of_stored_user(self, user: int) -> Placed:
        (found,) = self._by_affinity(self._fitted.histories.between(user, user + 1), np.array([DEEPEST_PLACE]))
        return _spaced(found).down_to(DEEPEST_PLACE)

    def _neighbors_of_own(self, query: Batch, barred: Ints) -> Placed:
        """The model cannot tell what goes with a new item. Its neighbours get its share of the list."""
        known, own = self.interests(query, self.own_items(query))
        if not len(own):
            return NOTHING
        neighbors, cosines = zip(*map(self.affinity.neighbors, own[-MOST_OWN_ITEMS:].tolist()), strict=True)
        items, places = np.unique(np.concatenate(neighbors), return_inverse=True)
        totals = np.bincount(places, np.concatenate(cosines) ** 2, minlength=len(items))
        items = items[np.argsort(-totals, kind="stable")]
        items = items[~np.isin(items, barred)]
        gap = np.clip(len(known) / len(own), NARROWEST_GAP, WIDEST_GAP)
        return Placed(items, gap * np.arange(1, len(items) + 1), np.full(len(items), np.inf, np.float32))

    def _barred(self, pipeline: Pipeline, query: Batch, options: ListOptions) -> Ints:
        """The items that one query must not get again, as `barred_items` has it."""
        own = self.own_items(query)
        items = np.append(query.histories.strengths.indices, list(own)).astype(np.int32)
        if not options.include_seen and pipeline.seen == "hidden":
            return items
        values = np.append(query.histories.values, [each.value for each in own.values()])
        in_cart = [item for item, each in own.items() if each.in_cart]
        if query.carts is not None:
            in_cart += query.carts.indices.tolist()
        return np.append(items[values.astype(np.float32) <= np.float32(pipeline.disliked)], in_cart).astype(np.int32)

    def _others(self, pipeline: Pipeline, query: Batch, options: ListOptions, n: int) -> Ints:
        """New items to fill one query's list with, in the order of the catalogue."""
        barred = self._barred(pipeline, query, options)
        if pipeline.seen in ("only", "only_bought"):
            own = self.own_items(query)
            items = np.array([item for item in own if own[item].purchases or pipeline.seen == "only"], np.int32)
            items = items if options.allowed is None else items[options.allowed[items]]
        elif options.allowed is None:
            items = self.new_items
        else:
            items = self._new_among(options.allowed)
        passes = _passing_context(pipeline, query, items)
        items = (items if passes is None else items[passes])[: n + len(barred)]
        return items[~np.isin(items, barred)]

    def _references(
        self, pipeline: Pipeline, batch: Batch, options: ListOptions, placed: dict[int, Placed], at_hand: Lists | None
    ) -> list[tuple[Ints, Floats]]:
        """For each row of `placed`, the items and scores of the model's own list with no filter or promotion.

        They come from `at_hand`, which has such a list for every query, or else from another ranking.
        """
        if not placed:
            return []
        lists, rows = at_hand, list(placed)
        if lists is None:
            deepest = max(each.places[-1] for each in placed.values()) + SETBACK
            unfiltered = options._replace(n=max(int(deepest) + 1, RIVALS.stop), allowed=self._known, promotion=None)
            lists = pipeline.lists(batch if len(rows) == batch.size else batch.take(np.array(rows)), unfiltered)
            rows = list(range(len(rows)))
        is_filled = lists.items >= 0
        return [(lists.items[row][is_filled[row]], lists.scores[row][is_filled[row]]) for row in rows]


def with_text_indexes(fitted: FittedModel) -> FittedModel:
    """Return a model that has just been fitted, with what places its new items."""
    fitted = replace(fitted, text_index=fitted.indexed_texts)
    placement = Placement(fitted)
    if not len(placement.new_items):
        return fitted
    return replace(fitted, new_item_index=NewItemIndex(placement.affinity.holders, placement.affinity.near))


def _probably_allows_many(allowed: Flags) -> bool:
    """Whether too many items are allowed to score them one by one. A wrong guess costs time, and changes no list."""
    sample = allowed[: len(allowed) // 16]
    return 16 * int(np.count_nonzero(sample)) > 2 * MOST_CANDIDATES


def _length_to_fill(n: int, allowed: Flags) -> int:
    """The length of an unfiltered list that very likely has n allowed items."""
    share = max(int(np.count_nonzero(allowed)), 1) / len(allowed)
    two_deviations = 2 * math.sqrt(n * (1 - share))
    return math.ceil((n + two_deviations) / share) + 1


def _passing_context(pipeline: Pipeline, query: Batch, items: Ints) -> Flags | None:
    """Which items stay under a re-ranker that removes some, or None if there is no such re-ranker.

    It has no verdict on an added item, which stays only if no item is removed.
    """
    reranker = pipeline.reranker
    if reranker is None or not reranker.removes_items or query.context is None:
        return None
    passes = ~np.isnan(reranker.factors(query.context, new=False)[0])
    return np.asarray(np.append(passes, passes.all())[np.minimum(items, len(passes))])


def _spaced(placed: Placed) -> Placed:
    return placed._replace(places=placed.places + SPACING * np.arange(len(placed.items)))


def _promoted(scores: Floats, items: Ints, options: ListOptions) -> Floats:
    if options.promotion is not None:
        adjust(scores[None], options.promotion[items][None], np.zeros(1, np.int32))
    return scores
