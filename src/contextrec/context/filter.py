"""The post-filter of Context-RS (Cremonesi, Garza, Quintarelli and Turrin 2011)."""

from dataclasses import dataclass

import numpy as np

from contextrec.context.base import Citation
from contextrec.context.rules import Rules, RuleSettings
from contextrec.core.stored import stored
from contextrec.data.context import Situation
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.products import times_sparse
from contextrec.kernels.sparse import Sparse


@dataclass(frozen=True)
class RuleFilter(RuleSettings):
    """Keeps only items with a feature value that the context's rules select.

    The rules are those of the whole context or, where it has none, of its longest parts that have some.
    With no rule at all, nothing is removed.
    """


@stored("reranker/filter")
@dataclass(frozen=True)
class Filter:
    rules: Rules
    features: Sparse
    holders: Sparse

    def factors(self, situations: Ints, *, new: bool) -> Floats:
        parts = self._longest(situations)
        passing = times_sparse(parts @ self.rules.counts, self.holders) > 0
        passing[parts.lengths() == 0] = True
        return np.where(passing, np.float32(1), np.float32(np.nan))

    def applies(self, *, new: bool) -> bool:
        return True

    def citation(self, situation: Situation, item: int, *, new: bool) -> Citation | None:
        _, rules = self.rules.counts.locate(self._longest(np.array([situation])).indices)
        rules = rules[np.isin(self.rules.counts.indices[rules], self.features.indices[self.features.row(item)])]
        return cite(self.rules, rules[self.rules.lift[rules].argmax()]) if len(rules) else None

    def _longest(self, situations: Ints) -> Sparse:
        parts = self.rules.parts.matrix(situations)
        lengths, rows = self.rules.parts.lengths[parts.indices], parts.rows()
        longest = np.zeros(parts.height, np.int64)
        np.maximum.at(longest, rows, lengths)
        return parts.where(lengths == longest[rows])


def cite(rules: Rules, rule: int) -> Citation:
    conditions = rules.parts.conditions[rules.part[rule]].tolist()
    return Citation(conditions, int(rules.counts.indices[rule]), float(rules.lift[rule]))
