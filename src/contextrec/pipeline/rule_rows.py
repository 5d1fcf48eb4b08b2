"""Rules as rows, in the data's own words."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from contextrec.context.basket_rules import BasketRules
from contextrec.context.rules import Rules, why_no_rules
from contextrec.core.notes import Note
from contextrec.core.rows import Rows, picked
from contextrec.data.catalogue import Catalogue
from contextrec.data.context import Context
from contextrec.data.vocabulary import as_id
from contextrec.kernels.jit import Ints
from contextrec.pipeline.options import item_indices
from contextrec.pipeline.queries import given_context


class _RowsOnDemand(Rows, ABC):
    """Rules as rows, in a fixed order."""

    @cached_property
    def columns(self) -> Mapping[str, Sequence[Any]]:
        """The columns of all rules."""
        return self._columns_in(slice(None))

    def at(self, rules: Ints) -> Rows:
        """Return the rules with these indices, in this order."""
        return Rows(self._columns_of(rules))

    def _columns_in(self, rows: slice) -> Mapping[str, Sequence[Any]]:
        """Only the rows that are asked for are put in words, since there may be millions."""
        return self._columns_of(self._order[rows])

    @cached_property
    @abstractmethod
    def _order(self) -> Ints: ...

    @abstractmethod
    def _columns_of(self, chosen: Ints) -> dict[str, Sequence[Any]]: ...


class RuleRows(_RowsOnDemand):
    """All rules, with those that chance explains least first. Call it with a context for the rules that hold there."""

    def __init__(self, rules: Rules, context: Context, catalogue: Catalogue, index_of: Callable[[str], int]) -> None:
        """Wrap mined rules. `index_of` gives the index of a user whose traits may be used, or -1."""
        self._rules = rules
        self._context = context
        self._catalogue = catalogue
        self._index_of = index_of
        self.notes = [] if len(rules) else [why_no_rules(context, catalogue)]

    def __len__(self) -> int:
        return len(self._rules)

    def __call__(self, context: Mapping[str, Any] | None = None, user: Any = None) -> Rows:
        """Return the rules whose conditions all hold in a context.

        Args:
            context: Values by key.
            user: A known user, whose traits fill in the keys that `context` leaves out.

        Returns:
            The most specific rules first, and among those the highest lift. With no argument, all rules.

        Raises:
            ContextRecError: The model has no such context key.
        """
        if not context and user is None:
            return self
        notes, rules = list(self.notes), self._rules
        traits = self._context.traits_of(-1 if user is None else self._index_of(as_id(user)))
        codes = given_context(self._context, context or {}, notes).over(traits)
        holding = rules.holding(tuple(codes[0].tolist()))
        if len(rules) and not len(holding):
            text = "No rule holds in this context. Fit with a lower {--min-support} to keep rarer ones."
            notes.append(Note("no_rule_holds", text))
        conditions = rules.parts.lengths[rules.part[holding]]
        order = np.lexsort((rules.counts.indices[holding], -rules.lift[holding], -conditions))
        return Rows(self._columns_of(holding[order]), notes)

    @cached_property
    def _order(self) -> Ints:
        return np.argsort(-self._rules.surprise, kind="stable")

    def _columns_of(self, chosen: Ints) -> dict[str, Sequence[Any]]:
        rules = self._rules
        antecedents, antecedent = np.unique(rules.part[chosen], return_inverse=True)
        contexts = [self._context.named(codes) for codes in rules.parts.conditions[antecedents].tolist()]
        labels = rules.counts.indices[chosen]
        counts = rules.counts.values[chosen].astype(np.int64)
        return {
            "context": picked(contexts, antecedent),
            "feature": picked([feature for feature, _ in self._catalogue.labels], labels),
            "value": picked([value for _, value in self._catalogue.labels], labels),
            "count": counts.tolist(),
            "support": (counts / rules.total).tolist(),
            "confidence": (counts / rules.part_sizes[rules.part[chosen]]).tolist(),
            "lift": rules.lift[chosen].tolist(),
        }


class BasketRuleRows(_RowsOnDemand):
    """All "bought together" rules, those with the most orders first. Call it with an item for that item's rules."""

    def __init__(self, rules: BasketRules | None, catalogue: Catalogue) -> None:
        """Wrap mined rules. They are None for a model that has no carts."""
        self._rules = BasketRules.none(len(catalogue)) if rules is None else rules
        self._catalogue = catalogue
        self.notes = []
        if rules is None:
            text = "There are no such rules, since they need orders ({--column:order=NAME}) and the scenario cart."
            self.notes = [Note("no_basket_rules", text)]
        elif not len(rules):
            self.notes = [Note("no_basket_rules", "No two items are bought together often enough to make a rule.")]

    def __len__(self) -> int:
        return len(self._rules)

    def __call__(self, item: Any) -> Rows:
        """Return the rules from one item.

        Args:
            item: Its id. An unknown one gets a note and no rows.

        Returns:
            The rules with the highest confidence first.
        """
        notes = list(self.notes)
        _, chosen = self._rules.counts.locate(item_indices(self._catalogue, [item], "item", notes))
        order = np.argsort(-self._rules.counts.values[chosen], kind="stable")
        return Rows(self._columns_of(chosen[order]), notes)

    @cached_property
    def _order(self) -> Ints:
        return np.argsort(-self._rules.counts.values, kind="stable")

    def _columns_of(self, chosen: Ints) -> dict[str, Sequence[Any]]:
        rules, ids = self._rules, self._catalogue.items.ids
        others, counts = rules.counts.indices[chosen], rules.counts.values[chosen].astype(np.int64)
        columns: dict[str, Sequence[Any]] = {
            "item": picked(ids, rules.antecedent[chosen]),
            "other": picked(ids, others),
            "count": counts.tolist(),
            "support": (counts / rules.total).tolist(),
            "confidence": rules.confidence[chosen].tolist(),
            "lift": rules.lift[chosen].tolist(),
        }
        if titles := self._catalogue.titles:
            columns["title"] = picked(titles, others)
        return columns
