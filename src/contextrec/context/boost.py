"""The soft re-ranker: each score is scaled by shrunk lifts, and nothing is removed."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from contextrec.context.antecedents import Antecedents, Counts
from contextrec.context.base import Citation
from contextrec.context.filter import cite
from contextrec.context.rules import Rules, RuleSettings
from contextrec.core.stored import stored
from contextrec.data.context import Situation
from contextrec.data.training_data import TrainingData
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.products import times_sparse
from contextrec.kernels.sparse import Sparse, count_pairs, find, offsets, stacked

LEAST_EXPECTED = 0.25  # an item that a context lacks says nothing unless this much of it was expected
LEAST_LIKINGS = 2  # a context with fewer has no lifts
LEAST_CITED_COUNT, LEAST_CITED_LIFT = 3, 1.05


@dataclass(frozen=True)
class ContextBoost(RuleSettings):
    """Multiplies each score by `exp(a * item term + b * rule term)`, with a and b chosen on held-out data.

    Both terms are logarithms of `(observed + m) / (expected + m)`, which is near 1 for a rare context.
    The item term sums it over each context value and the whole context. The rule term takes the strongest
    rule for each of the item's feature values, and averages over those values.
    Both count people, so one user's repeats of an item do not make it typical of a context.
    """


@stored("reranker/boost/weights")
class BoostWeights(NamedTuple):
    items: float = 0.0
    rules: float = 0.0
    shrinkage: float = 20.0
    """The m in `(observed + m) / (expected + m)`."""


@stored("reranker/boost/item-lifts")
@dataclass(frozen=True)
class ItemLifts:
    parts: Antecedents
    observed: Sparse
    """Parts x items: the people who like the item."""
    expected: Floats

    @classmethod
    def of(cls, data: TrainingData) -> "ItemLifts":
        """The lifts of each context value, and of each whole context."""
        keys = list(range(len(data.context.keys)))
        subsets = [[key] for key in keys]
        if len(keys) > 1:
            subsets.append(keys)
        conditions, observed, expected = zip(*(_fans_by(data, subset) for subset in subsets), strict=True)
        return cls(Antecedents(np.concatenate(conditions)), stacked(observed), np.concatenate(expected))

    def dependence(self) -> float:
        """How far the most telling key is from independence of the items: chi-square, in standard deviations."""
        observed, rows, found = self.observed, self.observed.rows(), [0.0]
        squares = observed.row_sums(observed.values**2 / np.maximum(self.expected, 1e-12) - observed.values)
        for codes in self.parts.conditions.T:
            parts = (codes >= 0) & (self.parts.lengths == 1)
            items = len(np.unique(observed.indices[parts[rows] & (observed.values > 0)]))
            if (freedom := (parts.sum() - 1) * (items - 1)) > 0:
                found.append(float((squares[parts].sum() - freedom) / (2 * freedom) ** 0.5))
        return max(found)


def _fans_by(data: TrainingData, keys: list[int]) -> tuple[Ints, Sparse, Floats]:
    """The parts over `keys`, their fans of each item, and the fans to expect if context made no difference."""
    counted = data.total(partial(Counts.of_fans, keys=keys))
    shares = counted.by_item.column_sums(counted.by_item.values) / max(counted.events.sum(), 1)
    kept = np.flatnonzero((counted.events >= LEAST_LIKINGS) & (counted.situations >= 0).all(axis=1))
    seen, total = counted.by_item.take(kept), counted.events[kept]
    conditions = np.full((len(kept), len(data.context.keys)), -1, np.int32)
    conditions[:, keys] = counted.situations[kept]
    # Beside the items that a part has, keep the popular ones that it lacks.
    popular = np.argsort(-shares, kind="stable")
    wanted = np.searchsorted(-shares[popular], -LEAST_EXPECTED / total)
    part = np.repeat(np.arange(len(total)), wanted)
    item = popular[np.arange(len(part)) - offsets(wanted)[part]]
    cells, cell = count_pairs(np.append(seen.rows(), part), np.append(seen.indices, item), len(total), len(shares))
    observed = cells.with_values(np.bincount(cell[: len(seen.values)], seen.values, len(cells.values)))
    return conditions, observed, (total[cells.rows()] * shares[cells.indices]).astype(np.float32)


def _shrunk_log(observed: Floats, expected: Floats, shrinkage: float) -> Floats:
    return np.log((observed + shrinkage) / (expected + shrinkage), dtype=np.float32)


@stored("reranker/boost")
@dataclass(frozen=True)
class Boost:
    rules: Rules
    lifts: ItemLifts
    features: Sparse
    known: BoostWeights
    new: BoostWeights

    def factors(self, situations: Ints, *, new: bool) -> Floats:
        weights, (item_terms, rule_terms) = self.new if new else self.known, self._terms[new]
        parts = self.lifts.parts.matrix(situations if weights.items else situations * 0 - 1)
        exponents = times_sparse(parts, item_terms)
        if weights.rules:
            holding = self.rules.parts.matrix(situations)
            indptr, rules = self.rules.counts.locate(holding.indices)
            rows = np.repeat(holding.rows(), np.diff(indptr))
            labels, cell = count_pairs(rows, self.rules.counts.indices[rules], len(situations), self.features.width)
            strongest = np.zeros(len(labels.values), np.float32)
            np.maximum.at(strongest, cell, rule_terms[rules])
            exponents += times_sparse(labels.with_values(strongest), self._shares)
        return np.exp(exponents.clip(-20, 20, out=exponents), out=exponents)

    def applies(self, *, new: bool) -> bool:
        return any((self.new if new else self.known)[:2])

    def citation(self, situation: Situation, item: int, *, new: bool) -> Citation | None:
        item_terms, rule_terms = self._terms[new]
        labels, rules = self.features.indices[self.features.row(item)], self.rules.holding(situation)
        best: list[tuple[float, Citation]] = []
        if len(rules := rules[np.isin(self.rules.counts.indices[rules], labels)]):
            rule = rules[rule_terms[rules].argmax()]
            best.append((rule_terms[rule] / len(labels), cite(self.rules, rule)))
        parts = np.array(self.lifts.parts.holding(situation), np.int32)
        cells = find(item_terms, parts, np.full(len(parts), item, np.int32))
        if item_terms.values[cells[cells >= 0]].sum() > 0:
            for part, cell in zip(parts[cells >= 0], cells[cells >= 0], strict=True):
                if (observed := self.lifts.observed.values[cell]) >= LEAST_CITED_COUNT:
                    conditions = self.lifts.parts.conditions[part].tolist()
                    lift = observed / self.lifts.expected[cell]
                    best.append((item_terms.values[cell], Citation(conditions, None, float(lift))))
        raising = [(term, found) for term, found in best if term > 0 and found.lift >= LEAST_CITED_LIFT]
        return max(raising, key=lambda pair: pair[0])[1] if raising else None

    @cached_property
    def _terms(self) -> list[tuple[Sparse, Floats]]:
        """For known and for new users: the weighted term of each (part, item) and of each rule."""
        observed, rules = self.lifts.observed, self.rules
        return [
            (
                observed.with_values(items * _shrunk_log(observed.values, self.lifts.expected, shrinkage)),
                by_rules * _shrunk_log(rules.counts.values, rules.expected, shrinkage),
            )
            for items, by_rules, shrinkage in (self.known, self.new)
        ]

    @cached_property
    def _shares(self) -> Sparse:
        """Labels x items: one over the item's number of labels."""
        return self.features.scaled(rows=1 / np.maximum(self.features.lengths(), 1)).transposed()
