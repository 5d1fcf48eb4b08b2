"""Which sources each ranker draws on. A new source is one more line here."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from contextrec.data.dataset import Dataset
from contextrec.data.terms import has_text
from contextrec.data.timeline import RECENT_STEPS, View
from contextrec.models.base import Model, Scorer
from contextrec.models.cooccurrence import Cooccurrence
from contextrec.models.corngbr import CorNgbr
from contextrec.models.ease import EASE
from contextrec.models.gfcf import GFCF
from contextrec.models.ials import IALS
from contextrec.models.linearnext import LinearNext
from contextrec.models.neighbors import LARGE_CATALOGUE_TARGETS
from contextrec.models.nncosngbr import NNCosNgbr
from contextrec.models.puresvd import PureSVD
from contextrec.models.related import RelatedItemsScorer, TwoHopScorer
from contextrec.models.repeats import Repeats
from contextrec.models.sameorder import OrderEASE, SameOrder
from contextrec.models.sequenceknn import SequenceKNN
from contextrec.models.textknn import TextKNN
from contextrec.models.toppop import BY_FANS, by_recent_fans
from contextrec.models.transitions import Transitions
from contextrec.models.trending import USUAL_HALF_LIFE
from contextrec.ranker.best_items import BestItems
from contextrec.ranker.features import Kind, Source

RECENT_ORDERS = 0.1  # the half-life of orders that count as recent, as a share of the data's span
MOST_PREDICTED_ITEMS = 10_000  # beyond which correlations cost more than the rest of the fit
TASTE_FACTORS = 32
LEAST_NEIGHBORS = 25
DENSE_ITEMS = 4096  # that a linear source covers, if memory allows
WIDER_VIEW_ITEMS = range(MOST_PREDICTED_ITEMS + 1, 100_000)  # with more, their factors take too long


class SourcePlan(NamedTuple):
    """A source before it is fitted. Plans with equal models share one fit."""

    name: str
    kind: Kind
    model: Model
    quota: int
    """See `Source.quota`."""
    weight: float = 0.0
    """Its say in the plain blend, before that is tuned."""
    view: View | None = None
    """The part of the query that it goes by, if not the model's own."""
    wrapper: Callable[[Any], Scorer] | None = None
    """Turns the model's scorer into the source's."""

    def source(self, fit: Callable[[Model], Scorer]) -> Source:
        """Return the source, with the scorer that `fit` gives for its model."""
        scorer = fit(self.model)
        if self.view is not None:
            scorer = replace(cast(RelatedItemsScorer, scorer), view=self.view)
        if self.wrapper is not None:
            scorer = self.wrapper(scorer)
        return Source(self.name, self.kind, scorer, self.quota)


class SourceConditions(NamedTuple):
    """What decides which sources are worth fitting."""

    data: Dataset
    hides_seen: bool
    uses_context: bool
    memory: float
    """The bytes that one model may take."""
    chosen: Model
    """The model that was chosen for `home`."""


def for_home(conditions: SourceConditions) -> list[SourcePlan]:
    """Return the sources of lists that look far ahead, with or without repeats."""
    data = conditions.data
    best_items = partial(BestItems, hides_seen=conditions.hides_seen)
    plans = [
        SourcePlan("chosen", "taste", conditions.chosen, quota=100, weight=0.25, wrapper=best_items),
        SourcePlan("same_people", "taste", Cooccurrence(), quota=20),
    ]
    if conditions.hides_seen:
        plans += _predicted_rating(data) + _wider_views(conditions)
    if data.time is not None or data.order is not None:
        plans.append(SourcePlan("same_people_recent", "taste", Cooccurrence(), quota=20, view="recent"))
    if has_text(data.catalogue):
        plans.append(SourcePlan("text", "text", TextKNN(), quota=5))
    return plans + _own(conditions, by_steps=False, weight=1) + _popular(data, quota=20, weight=0.25)


def for_next(conditions: SourceConditions) -> list[SourcePlan]:
    """Return the sources of the next step."""
    data = conditions.data
    backward = Transitions(backward=True)
    plans = [
        SourcePlan("right_after", "follows", Transitions(window=1), quota=15, view="last"),
        SourcePlan("after_last", "follows", Transitions(), quota=20, view="last", weight=0.25),
        SourcePlan("after_recent", "follows", Transitions(), quota=30, weight=0.5),
        SourcePlan("before_last", "taste", backward, quota=5, view="last"),
        SourcePlan("before_recent", "taste", backward, quota=15),
        SourcePlan("same_people_last", "taste", Cooccurrence(), quota=15, view="last"),
        SourcePlan("same_people_recent", "taste", Cooccurrence(), quota=30, view="recent", weight=0.25),
        SourcePlan("two_hops", "taste", Cooccurrence(), quota=30, view="recent", wrapper=TwoHopScorer),
        SourcePlan("linear", "follows", _within_memory(LinearNext, conditions), quota=60, weight=0.5),
    ]
    if data.order is None:  # the items of one order have no sequence
        plans.append(SourcePlan("sequences", "follows", SequenceKNN(), quota=40, weight=1))
    if has_text(data.catalogue):
        plans.append(SourcePlan("text_last", "text", TextKNN(), quota=20, view="last"))
        plans.append(SourcePlan("text_recent", "text", TextKNN(), quota=20, view="recent", weight=0.1))
    # The sources above go by the latest steps. Where most histories are longer, the rest has something to add.
    if np.average(data.timeline.step_counts, weights=data.timeline.step_counts > 0) > RECENT_STEPS:
        plans.append(SourcePlan("whole_history", "taste", _within_memory(EASE, conditions), quota=0))
        plans.append(SourcePlan("broad_taste", "taste", PureSVD(factors=TASTE_FACTORS), quota=0))
        plans += _predicted_rating(data)
    return plans + _own(conditions, by_steps=True, weight=0.5) + _popular(data, quota=10, weight=0)


def for_cart(conditions: SourceConditions) -> list[SourcePlan]:
    """Return the sources of what completes an order."""
    data = conditions.data
    plans = [
        SourcePlan("same_order", "together", SameOrder(), quota=50, weight=1),
        SourcePlan("linear", "together", _within_memory(OrderEASE, conditions), quota=50, weight=0.5),
        SourcePlan("same_people", "taste", Cooccurrence(), quota=10),
        SourcePlan("same_people_cart", "taste", Cooccurrence(), quota=10, view="cart"),
    ]
    if data.time is not None:
        recent = SameOrder(half_life=RECENT_ORDERS * data.span_in_days)
        plans.append(SourcePlan("same_order_recent", "together", recent, quota=40, weight=1))
    if has_text(data.catalogue):
        plans.append(SourcePlan("text", "text", TextKNN(), quota=15, view="cart"))
    return plans + _own(conditions, by_steps=False, weight=0.5) + _popular(data, quota=20, weight=0)


def with_neighbors_in_memory(plan: SourcePlan, conditions: SourceConditions) -> SourcePlan:
    """Return the plan with its model's neighbours halved until they fit in memory, if it has any."""
    model: Any = plan.model
    if model == conditions.chosen or not hasattr(model, "neighbors"):
        return plan
    while model.neighbors > LEAST_NEIGHBORS and model.memory(conditions.data) > conditions.memory:
        model = replace(model, neighbors=model.neighbors // 2)
    return plan._replace(model=model)


def _predicted_rating(data: Dataset) -> list[SourcePlan]:
    """The other sources say what the user will rate, and this one how well."""
    if not data.feedback.rated or len(data.items) > MOST_PREDICTED_ITEMS:
        return []
    return [SourcePlan("predicted_rating", "taste", CorNgbr(), quota=0)]


def _wider_views(conditions: SourceConditions) -> list[SourcePlan]:
    """Past EASE's limit the other sources know only neighbours. With no order to go by, these reach past them."""
    data = conditions.data
    if data.is_ordered or len(data.items) not in WIDER_VIEW_ITEMS:
        return []
    cosine = NNCosNgbr(neighbors=100, shrinkage=0, max_targets=LARGE_CATALOGUE_TARGETS)
    many_factors = IALS(factors=256, epochs=8, regularization=10, confidence=25)
    plans = [
        SourcePlan("two_hops", "taste", Cooccurrence(), quota=20, wrapper=TwoHopScorer),
        SourcePlan("factors", "taste", many_factors, quota=40, wrapper=partial(BestItems, hides_seen=True)),
        SourcePlan("low_pass", "taste", GFCF(low_pass=1.0, neighbors=100), quota=0),
        SourcePlan("cosine", "taste", cosine, quota=20),
    ]
    return [plan for plan in plans if plan.model.memory(data) <= conditions.memory]


def _own(conditions: SourceConditions, *, by_steps: bool, weight: float) -> list[SourcePlan]:
    if conditions.hides_seen:
        return []
    model = Repeats(by_steps=by_steps, in_context=conditions.uses_context)
    return [SourcePlan("own", "own", model, quota=60, weight=weight)]


def _popular(data: Dataset, *, quota: int, weight: float) -> list[SourcePlan]:
    model = BY_FANS if data.time is None else by_recent_fans(USUAL_HALF_LIFE * data.span_in_days)
    return [SourcePlan("popular", "popular", model, quota, weight)]


def _within_memory(linear: type[LinearNext | OrderEASE | EASE], conditions: SourceConditions) -> Model:
    items = DENSE_ITEMS
    while items > 1 and linear(max_items=items).memory(conditions.data) > conditions.memory:
        items //= 2
    return linear(max_items=items)
