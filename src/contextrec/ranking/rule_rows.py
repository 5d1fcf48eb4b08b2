"""Rules as rows, in the data's own words."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from contextrec.context.rules import Rules, why_no_rules
from contextrec.data.catalogue import Catalogue
from contextrec.data.context import Context
from contextrec.data.vocabulary import as_id
from contextrec.kernels.jit import Ints
from contextrec.rows import Rows, picked


class RuleRows(Rows):
    """All rules, those that chance explains least first. Call it with a context for the rules that hold there."""

    def __init__(self, rules: Rules, context: Context, catalogue: Catalogue, index_of: Callable[[str], int]) -> None:
        self._rules, self._context, self._catalogue, self._index_of = rules, context, catalogue, index_of
        self.notes = [] if len(rules) else [why_no_rules(context, catalogue)]

    def __len__(self) -> int:
        return len(self._rules)

    @cached_property
    def columns(self) -> Mapping[str, Sequence[Any]]:
        return self._columns_in(slice(None))

    def _columns_in(self, rows: slice) -> Mapping[str, Sequence[Any]]:
        """Only the rows that are asked for are put in words, since there may be millions."""
        return self._of(self._order[rows])

    @cached_property
    def _order(self) -> Ints:
        return np.argsort(-self._rules.surprise, kind="stable")

    def __call__(self, context: Mapping[str, Any] | None = None, user: Any = None) -> Rows:
        """The rules whose conditions all hold in `context`, the most specific first. A `user`'s traits fill it in."""
        if not context and user is None:
            return self
        notes, rules = list(self.notes), self._rules
        held = rules.holding(
            self._context.situation(context, -1 if user is None else self._index_of(as_id(user)), notes)
        )
        if len(rules) and not len(held):
            notes.append("No rule holds in this context. Fit with a lower --min-support to keep rarer ones.")
        order = np.lexsort((rules.counts.indices[held], -rules.lift[held], -rules.parts.lengths[rules.part[held]]))
        return Rows(self._of(held[order]), notes)

    def _of(self, chosen: Ints) -> dict[str, Sequence[Any]]:
        rules = self._rules
        parts, which = np.unique(rules.part[chosen], return_inverse=True)
        contexts = [self._context.named(codes) for codes in rules.parts.conditions[parts].tolist()]
        features, values = ([label[side] for label in self._catalogue.labels] for side in (0, 1))
        labels = rules.counts.indices[chosen]
        counts = rules.counts.values[chosen].astype(np.int64)
        return {
            "context": picked(contexts, which),
            "feature": picked(features, labels),
            "value": picked(values, labels),
            "count": counts.tolist(),
            "support": (counts / rules.total).tolist(),
            "confidence": (counts / rules.part_sizes[rules.part[chosen]]).tolist(),
            "lift": rules.lift[chosen].tolist(),
        }
