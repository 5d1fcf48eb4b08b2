"""The soft re-ranker: each score is scaled by shrunk lifts, and nothing is removed."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, cast

import numpy as np

from contextrec.context.antecedents import Antecedents
from contextrec.context.base import (
    LEAST_CITED_COUNT,
    LEAST_CITED_LIFT,
    Citation,
    Reranker,
    Reranking,
    Weights,
    WeightSpace,
)
from contextrec.context.item_lifts import ItemLifts
from contextrec.context.rules import Rules, mine
from contextrec.core.stored import stored
from contextrec.data.catalogue import Catalogue
from contextrec.data.context import Situation
from contextrec.data.training_data import TrainingData
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.products import times_sparse
from contextrec.kernels.sparse import Sparse, count_pairs, find

LARGEST_EXPONENT = 20
FEATURE_SHRINKAGE = 4.0
GRID = {
    "items": (0.0, 0.03, 0.1, 0.2, 0.35, 0.5, 0.75, 1.0, 1.5, 2.5),
    "rules": (0.0, 0.1, 0.25, 0.5, 1.0, 1.5, 2.5, 4.0),
    "shrinkage": (1.0, 2.0, 4.0, 15.0, 50.0, 200.0),
}
# The best of many weights gets tested, so a gain needs more standard errors where the counts show no dependence.
USUAL_ERRORS, DOUBTFUL_ERRORS = 2.0, 3.5
CLEAR_DEPENDENCE = 3.0

_Citations = list[tuple[float, Citation]]  # each with what it adds to the exponent


@stored("reranker/boost/weights")
class BoostWeights(NamedTuple):
    """The weights of the item term and the rule term."""

    items: float = 0.0
    rules: float = 0.0
    shrinkage: float = 20.0
    """The m in `(observed + m) / (expected + m)`."""


class _Terms(NamedTuple):
    """The weighted logarithms of shrunk lifts."""

    of_items: Sparse
    """Antecedents x items."""
    of_rules: Floats


@stored("reranker/boost")
@dataclass(frozen=True)
class Boost:
    """A fitted `ContextBoost`, with weights for known and for new users."""

    rules: Rules
    lifts: ItemLifts
    features: Sparse
    """Items x labels."""
    known: BoostWeights
    new: BoostWeights
    removes_items: ClassVar[bool] = False

    def factors(self, situations: Ints, *, new: bool) -> Floats:
        """Return situations x items: the factor on each score."""
        weights, terms = self._weights(new=new), self._terms[new]
        # With no weight on the item term, empty situations spare the product its work.
        holding = self.lifts.parts.matrix(situations if weights.items else np.full_like(situations, -1))
        exponents = times_sparse(holding, terms.of_items)
        if weights.rules:
            exponents += times_sparse(self._strongest_rules(situations, terms.of_rules), self._label_shares)
        exponents.clip(-LARGEST_EXPONENT, LARGEST_EXPONENT, out=exponents)
        return np.exp(exponents, out=exponents)

    def applies(self, *, new: bool) -> bool:
        """Return whether either term has a weight for such users."""
        weights = self._weights(new=new)
        return bool(weights.items or weights.rules)

    def citation(self, situation: Situation, item: int, *, new: bool) -> Citation | None:
        """Return the rule or the item's own lift that raised it most, if the context raised it on the whole."""
        terms = self._terms[new]
        rule_term, by_rules = self._rule_citations(situation, item, terms)
        item_term, by_item = self._item_citations(situation, item, terms)
        if rule_term + item_term <= 0:
            return None
        candidates = by_rules + by_item if item_term > 0 else by_rules
        best, largest = None, 0.0
        for term, citation in candidates:
            if term > largest and citation.lift >= LEAST_CITED_LIFT:
                best, largest = citation, term
        return best

    def weight_space(self, *, new: bool) -> WeightSpace:
        """Return the weights to try. Context has more say for new users, of whom nothing else is known."""
        start = BoostWeights(items=0.1, rules=0.1, shrinkage=4.0)
        if new:
            start = BoostWeights(items=0.5, rules=1.0, shrinkage=2.0)
        grid = dict(GRID)
        if not len(self.rules):
            start = start._replace(rules=0.0)
            del grid["rules"]
        errors = USUAL_ERRORS if self.lifts.dependence() > CLEAR_DEPENDENCE else DOUBTFUL_ERRORS
        return WeightSpace(start._asdict(), grid, errors)

    def with_weights(self, known: Weights, new: Weights) -> "Boost":
        """Return the boost with these weights for known and for new users."""
        return replace(self, known=BoostWeights(**known), new=BoostWeights(**new))

    def single_terms(self) -> dict[str, Reranker]:
        """Return a boost by the items' own lifts alone and, if there are rules, one by those alone."""
        terms = {"items": BoostWeights(items=1.0, shrinkage=FEATURE_SHRINKAGE)}
        if len(self.rules):
            terms["rules"] = BoostWeights(rules=1.0, shrinkage=FEATURE_SHRINKAGE)
        return {name: replace(self, known=weights, new=weights) for name, weights in terms.items()}

    def with_terms(self, powers: Weights) -> "Boost":
        """Return the boost whose factor for known users is the product of these powers of `single_terms`."""
        return replace(self, known=BoostWeights(**powers, shrinkage=FEATURE_SHRINKAGE))

    def as_for_new_users(self) -> "Boost":
        """Return the boost with the weights of new users for everyone."""
        return replace(self, known=self.new)

    def _weights(self, *, new: bool) -> BoostWeights:
        return self.new if new else self.known

    def _strongest_rules(self, situations: Ints, rule_terms: Floats) -> Sparse:
        """Situations x labels: the largest term among the rules that hold."""
        holding = self.rules.parts.matrix(situations)
        indptr, rules = self.rules.counts.locate(holding.indices)
        rows = np.repeat(holding.rows(), np.diff(indptr))
        cells, cell = count_pairs(rows, self.rules.counts.indices[rules], len(situations), self.features.width)
        strongest = np.zeros(len(cells.values), np.float32)
        np.maximum.at(strongest, cell, rule_terms[rules])
        return cells.with_values(strongest)

    def _rule_citations(self, situation: Situation, item: int, terms: _Terms) -> tuple[float, _Citations]:
        """The item's rule term; and the strongest rule for each of its labels, if it rests on enough people."""
        labels = self.features.indices[self.features.row(item)]
        holding = self.rules.holding(situation)
        holding_labels = self.rules.counts.indices[holding]
        total, citations = 0.0, []
        for label in labels:
            rules = holding[holding_labels == label]
            if not len(rules):
                continue
            rule = rules[terms.of_rules[rules].argmax()]
            term = max(float(terms.of_rules[rule]), 0.0) / len(labels)
            total += term
            if self.rules.counts.values[rule] >= LEAST_CITED_COUNT:
                citations.append((term, Citation.of_rule(self.rules, rule)))
        return total, citations

    def _item_citations(self, situation: Situation, item: int, terms: _Terms) -> tuple[float, _Citations]:
        """The item's own term; and those of its lifts that rest on enough people."""
        antecedents = np.array(self.lifts.parts.holding(situation), np.int32)
        cells = find(terms.of_items, antecedents, np.full(len(antecedents), item, np.int32))
        antecedents, cells = antecedents[cells >= 0], cells[cells >= 0]
        citations = []
        for antecedent, cell in zip(antecedents, cells, strict=True):
            observed = self.lifts.observed.values[cell]
            if observed >= LEAST_CITED_COUNT:
                conditions = self.lifts.parts.conditions[antecedent].tolist()
                lift = float(observed / self.lifts.expected[cell])
                citations.append((terms.of_items.values[cell], Citation(conditions, label=None, lift=lift)))
        return float(terms.of_items.values[cells].sum()), citations

    @cached_property
    def _terms(self) -> dict[bool, _Terms]:
        """By whether the users are new."""
        return {False: self._weighted_terms(self.known), True: self._weighted_terms(self.new)}

    def _weighted_terms(self, weights: BoostWeights) -> _Terms:
        observed = self.lifts.observed
        of_items = weights.items * _log_shrunk_lift(observed.values, self.lifts.expected, weights.shrinkage)
        of_rules = weights.rules * _log_shrunk_lift(self.rules.counts.values, self.rules.expected, weights.shrinkage)
        return _Terms(observed.with_values(of_items), of_rules)

    @cached_property
    def _label_shares(self) -> Sparse:
        """Labels x items: one over the item's number of labels."""
        return self.features.scaled(rows=1 / np.maximum(self.features.lengths(), 1)).transposed()


def _log_shrunk_lift(observed: Floats, expected: Floats, shrinkage: float) -> Floats:
    return np.log((observed + shrinkage) / (expected + shrinkage), dtype=np.float32)


@dataclass(frozen=True)
class ContextBoost(Reranking):
    """Multiplies each score by `exp(a * item term + b * rule term)`, with a and b chosen on held-out data.

    Both terms are logarithms of `(observed + m) / (expected + m)`, which is near 1 for a rare context.
    The item term sums it over each context value and the whole context. The rule term takes the strongest
    rule for each of the item's feature values, and averages over those values.
    Both count people, so one user's repeats of an item do not make it typical of a context.

    Example:
        >>> import contextrec as cr
        >>> recommender = cr.fit(cr.datasets.demo(), "toppop", cr.ContextBoost(max_length=2))
        >>> recommender.recommend(context={"companion": "kids"})[0].source
        'context'
    """

    name = "boost"
    has_weights = True

    def fit(self, data: TrainingData) -> Boost | None:
        """Count the lifts, and leave the weights at zero for tuning. Return None if the data has no context."""
        if not data.context.keys:
            return None
        rules = mine(data, self, people=True)
        return Boost(rules, ItemLifts.of(data), data.catalogue.features, known=BoostWeights(), new=BoostWeights())

    def fit_borrowed(self, rules: Rules, catalogue: Catalogue) -> Boost:
        """Boost by the rules alone. With nothing to tune on, a new user gets the plain lift and a known one less."""
        no_lifts = ItemLifts(
            parts=Antecedents(rules.parts.conditions[:0]),
            observed=catalogue.holders.between(0, 0),
            expected=np.zeros(0, np.float32),
        )
        known = BoostWeights(rules=0.3, shrinkage=15.0)
        return Boost(rules, no_lifts, catalogue.features, known=known, new=known._replace(rules=1.0))

    def listed_rules(self, data: TrainingData, reranker: Reranker | None) -> Rules:
        """Return the rules that count events. The boost's count people, and are the same only without repeats."""
        if reranker is None or _has_repeats(data):
            return mine(data, self)
        return cast(Boost, reranker).rules


def _has_repeats(data: TrainingData) -> bool:
    distinct_pairs = data.total(lambda part: len(part.pairs[0].indices))
    return distinct_pairs < len(data)
