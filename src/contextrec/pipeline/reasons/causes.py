"""Finding what raised each listed item: the strongest kind of source, and the history items behind its score."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, cast, get_args

import numpy as np

from contextrec.core.caching import cached_method
from contextrec.core.notes import Note
from contextrec.data.query import Batch
from contextrec.kernels.causes import NEGLIGIBLE, two_largest
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.proposals import columns_of
from contextrec.kernels.sparse import find
from contextrec.models.base import Model, Remark, Scorer
from contextrec.models.linearnext import LinearNext
from contextrec.models.sameorder import OrderEASE, SameOrder
from contextrec.models.sequenceknn import SequenceKNN
from contextrec.models.textknn import TextKNN
from contextrec.models.toppop import POPULARITY_KINDS, PopularityScorer
from contextrec.models.transitions import Transitions
from contextrec.pipeline.fitted import FittedModel
from contextrec.pipeline.pipeline import Pipeline
from contextrec.pipeline.reasons.evidence import NO_CAUSE, Cause, CauseKind
from contextrec.pipeline.reasons.recounts import AllEvents, OwnEvents
from contextrec.ranker.blend import SourceBlend
from contextrec.ranker.features import Kind, Source

# A ranker's facts of an item that tell of its popularity, by the start of their names.
_POPULARITY_FACTS = ("item.popularity", "item.fans", "item.recent_", "item.growth_")
_KINDS = get_args(Kind)


class CauseFinder:
    """What the search for causes needs to know of one pipeline. It serves all requests."""

    def __init__(self, fitted: FittedModel, pipeline: Pipeline) -> None:
        self.pipeline = pipeline
        self.feedback = fitted.feedback
        self.basket_rules = fitted.basket_rules
        self.model_kind = _kind_of(fitted.model)
        # In a list of reorders, the user's own record is what puts an item above the rest of the catalogue.
        self.lists_only_own = pipeline.seen in ("only", "only_bought")
        self.events = AllEvents(fitted)
        self.followers = cached_method(self.events.followers, size=2**16)
        self.of_fallback = cached_method(self._of_fallback, size=2**16)

    def _of_fallback(self, item: int) -> Cause:
        """The cause of an item that the fallback placed. It is the same for every query."""
        return _remark_cause(self.pipeline.fallback.popularity_remark(item))

    @cached_property
    def feature_sources(self) -> Floats:
        """The ranker's sources x its features, with 1 where the feature speaks for the source."""
        ranker = self.pipeline.ranker
        assert ranker is not None
        matrix = np.zeros((len(ranker.features.sources), len(ranker.forest.feature_names)), np.float32)
        for row, source in zip(matrix, ranker.features.sources, strict=True):
            starts = (f"{source.name}.", *_POPULARITY_FACTS) if source.kind == "popular" else (f"{source.name}.",)
            row[:] = [name.startswith(starts) for name in ranker.forest.feature_names]
        return matrix


class _Leaders(NamedTuple):
    """The entries of the history that add most to one scorer's score for each listed item."""

    contributions: Floats
    places: list[list[int]]
    """Two for each item, with -1 for none."""
    cited: list[list[int]]
    """The items in those places."""
    totals: list[float]
    """All that the history raised each item by."""


class QueryCauses:
    """The search for the causes of one query's items."""

    def __init__(self, finder: CauseFinder, query: Batch) -> None:
        self._finder = finder
        self._pipeline = finder.pipeline
        self._query = query
        self._rated = finder.feedback.rated
        self._history = query.histories.strengths.indices
        self._liked = finder.feedback.is_positive(query.histories.values)
        self._cart = set() if query.carts is None else set(query.carts.indices.tolist())

    @cached_property
    def own_events(self) -> OwnEvents:
        """The user's single events. Most reasons do without them."""
        return OwnEvents(self._query, self._finder.events.end, rated=self._rated)

    def of_own_items(self, items: Ints) -> list[Cause]:
        """Return the user's own record of each item."""
        return [self._of_own_item(item) for item in items.tolist()]

    def of_ranker(self, items: Ints, attributions: Floats) -> list[Cause]:
        """Return the causes of items that the ranker placed, given its attributions for them."""
        ranker = self._pipeline.ranker
        assert ranker is not None
        amounts = self._finder.feature_sources @ attributions.T
        return self._of_sources(items, ranker.features.sources, amounts)

    def of_scorer(self, items: Ints) -> list[Cause]:
        """Return the causes of items that the pipeline's scorer placed."""
        if self._finder.lists_only_own:
            return self.of_own_items(items)
        scorer = self._pipeline.scorer
        if isinstance(scorer, SourceBlend):
            terms = scorer.terms(self._query)
            amounts = np.array([factors[0] * columns_of(scores, items)[0] for _, scores, factors in terms])
            return self._of_sources(items, [source for source, _, _ in terms], amounts)

        leaders, kind = self._leaders(scorer, items), self._finder.model_kind
        repeats = set(self._history[self._liked].tolist()) if self._pipeline.repeat_weight else ()
        causes = []
        for row, item in enumerate(items.tolist()):
            if item in repeats:
                causes.append(self._of_own_item(item))
            else:
                causes.append(self._of_one_scorer(scorer, kind, leaders, row, item))
        return causes

    def _of_sources(self, items: Ints, sources: Sequence[Source], amounts: Floats) -> list[Cause]:
        """The strongest kind that can be worded, and within it the strongest source. `amounts` is sources x items."""
        leaders: dict[str, _Leaders | None] = {}

        def cause_from(source: Source, row: int, item: int) -> Cause:
            if source.kind == "own":
                return self._of_own_item(item)
            if source.kind == "popular":
                is_popular = cast(PopularityScorer, source.scorer).stands_out[item]
                return _remark_cause(source.scorer.remark(self._query, item)) if is_popular else NO_CAUSE
            if source.name not in leaders:
                leaders[source.name] = self._leaders(source.scorer, items)
            return self._of_one_scorer(source.scorer, source.kind, leaders[source.name], row, item)

        causes = []
        for row, (item, order) in enumerate(zip(items.tolist(), _strongest_first(sources, amounts), strict=True)):
            cause = NO_CAUSE
            for place in order:
                if amounts[place, row] > 0:
                    cause = cause_from(sources[place], row, item)
                    if cause is not NO_CAUSE:
                        break
            causes.append(cause)
        return causes

    def _leaders(self, scorer: Scorer, items: Ints) -> _Leaders | None:
        with np.errstate(invalid="ignore"):  # OpenBLAS raises that flag from unused lanes of some tiny products
            contributions = scorer.contributions(self._query, items)
        if contributions is None or not contributions.size:
            return None
        places, totals = two_largest(contributions, self._liked)
        return _Leaders(contributions, places.tolist(), self._history.take(places).tolist(), totals.tolist())

    def _of_one_scorer(self, scorer: Scorer, kind: Kind, leaders: _Leaders | None, row: int, item: int) -> Cause:
        """The history items that add most to a score, unless the scorer's remark outweighs them all."""
        remark = scorer.remark(self._query, item)
        if leaders is None or leaders.places[row][0] < 0 or (remark and remark.amount > leaders.totals[row]):
            return _remark_cause(remark)
        (place, second_place), (first, second) = leaders.places[row], leaders.cited[row]
        if first == item:
            return self._of_own_item(item)

        in_cart = first in self._cart
        if kind == "text" and self._liked[place]:
            return Cause("similar", (first,))
        if (kind == "together" or in_cart) and (by_rule := self._of_basket_rule(item, leaders.contributions[row])):
            return by_rule
        if kind == "follows" and (people := self._finder.followers(first, item)):
            return Cause("follows", (first,), times=people)

        # One verb must fit both items, and what is only in the cart was neither liked nor chosen yet.
        cites_two = second_place >= 0 and second != item and (second in self._cart) == in_cart
        cited = (first, second) if cites_two else (first,)
        if in_cart:
            return Cause("in_cart", cited)
        if self._liked[place]:
            return Cause("liked" if self._rated else "chose", cited)
        has_rating = self._rated and not math.isnan(self._query.histories.values[place])
        return Cause("rated" if has_rating else "came_across", cited)

    def _of_basket_rule(self, item: int, contributions: Floats) -> Cause | None:
        """The rule from the cart item that adds most to the score, among those that have one and add enough."""
        rules = self._finder.basket_rules
        if rules is None:
            return None
        places = np.flatnonzero(contributions > NEGLIGIBLE * contributions.max())
        antecedents = self._history[places[np.argsort(-contributions[places], kind="stable")]].astype(np.int32)
        found = find(rules.counts, antecedents, np.full(len(antecedents), item, np.int32))
        for antecedent, rule in zip(antecedents.tolist(), found.tolist(), strict=True):
            if rule >= 0 and (antecedent in self._cart or not self._cart):
                return Cause("bought_together", (antecedent,), rule=rules.figures(rule))
        return None

    def _of_own_item(self, item: int) -> Cause:
        place = self._history.searchsorted(item)
        if place == len(self._history) or self._history[place] != item:
            return NO_CAUSE
        return self.own_events.repeat(item) if self._liked[place] else Cause("came_across_before")


def _remark_cause(remark: Remark | None) -> Cause:
    """Return a scorer's remark as a cause. One on popularity is a `Note`, and so brings its figures along."""
    if remark is None:
        return NO_CAUSE
    text = remark.text
    if isinstance(text, Note) and text.code in POPULARITY_KINDS:
        kind = cast(CauseKind, text.code)
        return Cause(kind, times=text.fields["count"], rating=text.fields["rating"], text=str(text))
    return Cause("other", text=text)


def _strongest_first(sources: Sequence[Source], amounts: Floats) -> list[list[int]]:
    """For each item, the places of the sources: by the amount of their whole kind, and then by their own."""
    kinds = np.array([_KINDS.index(source.kind) for source in sources], np.intp)
    by_kind = np.zeros((len(_KINDS), amounts.shape[1]))
    np.add.at(by_kind, kinds, amounts.astype(np.float64))
    order = np.lexsort((-amounts, -by_kind[kinds]), axis=0)
    return cast(list[list[int]], order.T.tolist())


def _kind_of(model: Model) -> Kind:
    """What a high score means under a model that serves alone."""
    if isinstance(model, LinearNext | SequenceKNN) or (isinstance(model, Transitions) and not model.backward):
        return "follows"
    if isinstance(model, SameOrder | OrderEASE):
        return "together"
    return "text" if isinstance(model, TextKNN) else "taste"
