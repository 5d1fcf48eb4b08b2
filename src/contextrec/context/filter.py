"""The post-filter of Context-RS (Cremonesi, Garza, Quintarelli and Turrin 2011)."""

from dataclasses import dataclass
from typing import ClassVar, cast

import numpy as np

from contextrec.context.base import LEAST_CITED_LIFT, Citation, Reranker, Reranking
from contextrec.context.rules import Rules, mine, why_no_rules
from contextrec.core.notes import Note
from contextrec.core.stored import stored
from contextrec.data.catalogue import Catalogue
from contextrec.data.context import Situation
from contextrec.data.training_data import TrainingData
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.products import times_sparse
from contextrec.kernels.sparse import Sparse
from contextrec.models.toppop import TopPop


@stored("reranker/filter")
@dataclass(frozen=True)
class Filter:
    """A fitted `RuleFilter`. It treats known and new users alike."""

    rules: Rules
    features: Sparse
    """Items x labels."""
    holders: Sparse
    """Labels x items."""
    removes_items: ClassVar[bool] = True

    def factors(self, situations: Ints, *, new: bool) -> Floats:
        """Return situations x items: 1 for an item that a rule selects, and else NaN."""
        antecedents = self._longest_antecedents(situations)
        selected = times_sparse(antecedents @ self.rules.counts, self.holders) > 0
        selected[antecedents.lengths() == 0] = True
        return np.where(selected, np.float32(1), np.float32(np.nan))

    def applies(self, *, new: bool) -> bool:
        """Return True, since the filter has no weights that could switch it off."""
        return True

    def citation(self, situation: Situation, item: int, *, new: bool) -> Citation | None:
        """Return the rule with the highest lift among those that let the item through, if it is worth citing."""
        antecedents = self._longest_antecedents(np.array([situation]))
        _, rules = self.rules.counts.locate(antecedents.indices)
        labels = self.features.indices[self.features.row(item)]
        rules = rules[np.isin(self.rules.counts.indices[rules], labels)]
        rules = rules[self.rules.lift[rules] >= LEAST_CITED_LIFT]
        if not len(rules):
            return None
        return Citation.of_rule(self.rules, rules[self.rules.lift[rules].argmax()])

    def _longest_antecedents(self, situations: Ints) -> Sparse:
        """Situations x antecedents: of those that hold, the ones with the most conditions."""
        holding = self.rules.parts.matrix(situations)
        lengths, rows = self.rules.parts.lengths[holding.indices], holding.rows()
        longest = np.zeros(holding.height, np.int64)
        np.maximum.at(longest, rows, lengths)
        return holding.where(lengths == longest[rows])


@dataclass(frozen=True)
class RuleFilter(Reranking):
    """Keeps only items with a feature value that the context's rules select.

    The rules are those of the whole context or, where it has none, of its longest parts that have some.
    With no rule at all, nothing is removed.

    Example:
        >>> import contextrec as cr
        >>> recommender = cr.fit(cr.datasets.demo(), "toppop", cr.RuleFilter(min_lift=1.5))
        >>> len(recommender.recommend(context={"companion": "kids"}, n=160)) < 160
        True
    """

    name = "filter"
    fallback = TopPop()  # the paper gives a new user TopPop as it defines it, by all ratings

    def fit(self, data: TrainingData) -> Filter:
        """Mine the rules to filter by."""
        return self.fit_borrowed(mine(data, self), data.catalogue)

    def fit_borrowed(self, rules: Rules, catalogue: Catalogue) -> Filter:
        """Filter by the given rules."""
        return Filter(rules, catalogue.features, catalogue.holders)

    def listed_rules(self, data: TrainingData, reranker: Reranker | None) -> Rules:
        """Return the filter's own rules."""
        return cast(Filter, reranker).rules

    def notes(self, data: TrainingData, rules: Rules) -> list[Note]:
        """Say why nothing is removed, if there are no rules."""
        if len(rules):
            return []
        reason = why_no_rules(data.context, data.catalogue)
        return [Note("filter_removes_nothing", "The filter removes nothing. {reason}", reason=reason)]
