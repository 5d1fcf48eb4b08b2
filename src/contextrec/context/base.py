"""The contract of a re-ranker. A `Reranking` is settings, and fitting it gives a `Reranker`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

from contextrec.context.rules import Rules, RuleSettings, mine
from contextrec.core.notes import Note
from contextrec.data.catalogue import Catalogue
from contextrec.data.context import Situation
from contextrec.data.training_data import TrainingData
from contextrec.kernels.jit import Floats, Ints
from contextrec.models.base import Model

LEAST_CITED_COUNT, LEAST_CITED_LIFT = 3, 1.2
"""What a reason may cite. A rarer or smaller lift still moves scores."""

Weights = dict[str, float]
"""A re-ranker's weights by name. With none, it changes no score."""


class Citation(NamedTuple):
    """The evidence for a re-ranking: under `conditions`, a feature (or, with no `label`, the item) has this lift."""

    conditions: Sequence[int]
    label: int | None
    lift: float

    @classmethod
    def of_rule(cls, rules: Rules, rule: int) -> "Citation":
        """Cite one of the rules."""
        conditions = rules.parts.conditions[rules.part[rule]].tolist()
        return cls(conditions, label=int(rules.counts.indices[rule]), lift=float(rules.lift[rule]))


class Reranker(Protocol):
    """A fitted re-ranker. In every method, `new` says that the users have no history."""

    removes_items: ClassVar[bool]
    """Whether it may remove items from a list. Otherwise it only scales their scores."""

    def factors(self, situations: Ints, *, new: bool) -> Floats:
        """Return situations x items: a factor on each score, or NaN to remove the item."""

    def applies(self, *, new: bool) -> bool:
        """Return whether context has any say for such users."""

    def citation(self, situation: Situation, item: int, *, new: bool) -> Citation | None:
        """Return what raised the item, or let it through."""


class WeightSpace(NamedTuple):
    """Where the search for a re-ranker's weights starts, and where it may go."""

    start: Weights
    grid: Mapping[str, Sequence[float]]
    errors: float
    """The standard errors that the best weights must gain to be used at all."""


class WeightedReranker(Reranker, Protocol):
    """A re-ranker whose weights are chosen on held-out data."""

    def weight_space(self, *, new: bool) -> WeightSpace:
        """Return the weights to try for such users."""

    def with_weights(self, known: Weights, new: Weights) -> "WeightedReranker":
        """Return the re-ranker with these weights for known and for new users."""

    def single_terms(self) -> dict[str, Reranker]:
        """Return, by name, a re-ranker for each term alone. A ranker takes their factors as features."""

    def with_terms(self, powers: Weights) -> "WeightedReranker":
        """Return the re-ranker whose factor for known users is the product of these powers of `single_terms`."""

    def as_for_new_users(self) -> "WeightedReranker":
        """Return the re-ranker that treats everyone as a new user, for lists that use no history."""


@dataclass(frozen=True)
class Reranking(RuleSettings, ABC):
    """A re-ranker's settings, which are the thresholds of its rules.

    Attributes:
        name: The name that `fit` and the command line take.
        has_weights: Whether `fit` gives a `WeightedReranker`, which needs held-out data to tune it.
        fallback: The popularity model that it needs for new users, if it needs a certain one.
    """

    name: ClassVar[str]
    has_weights: ClassVar[bool] = False
    fallback: ClassVar[Model | None] = None

    @abstractmethod
    def fit(self, data: TrainingData) -> Reranker | None:
        """Learn from the events.

        Args:
            data: The training events.

        Returns:
            The re-ranker, or None if there is nothing to re-rank by.
        """

    @abstractmethod
    def fit_borrowed(self, rules: Rules, catalogue: Catalogue) -> Reranker | None:
        """Make the re-ranker from rules that were mined on other data.

        Args:
            rules: The rules, with the labels of `catalogue`.
            catalogue: The items to re-rank.

        Returns:
            The re-ranker, ready for use, or None if there is nothing to re-rank by.
        """

    def listed_rules(self, data: TrainingData, reranker: Reranker | None) -> Rules:
        """Return the rules that a model shows to users, given what `fit` made of the same data."""
        return mine(data, self)

    def notes(self, data: TrainingData, rules: Rules) -> list[Note]:
        """Return what a user should be told of a fit that found these rules."""
        return []


@dataclass(frozen=True)
class NoReranking(Reranking):
    """Leaves the lists as they are. The model still has rules to show."""

    name = "none"

    def fit(self, data: TrainingData) -> None:
        """Learn nothing."""

    def fit_borrowed(self, rules: Rules, catalogue: Catalogue) -> None:
        """Leave the rules unused."""
