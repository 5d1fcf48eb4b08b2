"""Events in one or more partitions, and the statistics that are sums over those."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from contextrec.data.catalogue import Catalogue
from contextrec.data.context import Context
from contextrec.data.event_log import EventLog, EventSource
from contextrec.data.feedback import Feedback
from contextrec.data.histories import Histories, UserHistories
from contextrec.data.vocabulary import Vocabulary
from contextrec.kernels.jit import Flags, Floats, Ints
from contextrec.kernels.sequences import window_neighbors
from contextrec.kernels.similarity import Measure
from contextrec.kernels.sparse import Sparse


class Partition(Protocol):
    """Some users with all of their events, over all items."""

    @property
    def log(self) -> EventLog:
        """The single events."""

    @property
    def histories(self) -> Histories:
        """The events, pooled by user and item."""


class Steps(NamedTuple):
    """The steps of some users, each user's in order."""

    items: Sparse
    """Steps x items."""
    user: Ints
    """Each step's user."""


class Window(NamedTuple):
    """Which steps of one user are paired."""

    distances: Ints
    """How many steps later the second comes. 0 is the same step, and a negative distance is earlier."""
    weights: Floats
    """One for each distance."""


Part = TypeVar("Part", bound=Partition)
Sum = TypeVar("Sum")
RowStep = Callable[[Sparse, Floats, Floats], None]
"""`step(strengths, fixed, rows)` changes `rows` in place, given the other side's `fixed` factors."""


class Partitioned(ABC, Generic[Part]):
    """What fitting needs of the events. One machine has one part, and a cluster has many."""

    users: Vocabulary
    catalogue: Catalogue
    feedback: Feedback
    guests: Flags | None
    """For each user, whether they are an unidentified visitor. None if nobody is."""

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def context(self) -> Context:
        """The context keys, with the users' traits."""

    @property
    @abstractmethod
    def histories(self) -> UserHistories:
        """The events, pooled by user and item."""

    @property
    @abstractmethod
    def log(self) -> EventSource:
        """The single events."""

    @property
    @abstractmethod
    def is_ordered(self) -> bool:
        """Whether anything says in what order a user's events came."""

    @property
    def has_orders(self) -> bool:
        """Whether anything says which items were ordered together."""
        return self.total(lambda part: int(part.log.order is not None)) > 0

    @cached_property
    @abstractmethod
    def span_in_days(self) -> float:
        """The time that most events span. It raises a `DataError` if they have no usable times."""

    @abstractmethod
    def total(self, term: Callable[[Part], Sum]) -> Sum:
        """Return the sum of `term` over the parts."""

    @abstractmethod
    def nearest(
        self, vectors: Callable[[Part], Sparse], k: int, measure: Measure, scale: Floats | None = None
    ) -> Sparse:
        """Run `kernels.nearest.nearest` on the parts' users x items `vectors`, stacked one below the other."""

    def nearest_in_window(self, steps: Callable[[Part], Steps], window: Window, k: int, scale: Floats) -> Sparse:
        """Run `kernels.sequences.window_neighbors` on the parts' `steps`. Data in several parts overrides this."""

        def neighbors(part: Part) -> Sparse:
            items, user = steps(part)
            return window_neighbors(items, user, window.distances, window.weights, scale=scale, k=k)

        return self.total(neighbors)

    @abstractmethod
    def update(self, step: RowStep, *, by_item: bool, fixed: Floats, rows: Floats) -> None:
        """Run one half of an alternating least squares epoch.

        Args:
            step: What to do with each block of rows.
            by_item: Whether `rows` are the items' factors. Otherwise they are the users'.
            fixed: The other side's factors.
            rows: The factors that are changed, in place.
        """

    @property
    def items(self) -> Vocabulary:
        """The items' ids."""
        return self.catalogue.items

    def item_sums(self, matrix: Callable[[Part], Sparse], power: float = 1) -> Floats:
        """Return the column sums of a power of the parts' users x items `matrix`. Power 0 counts the entries."""

        def column_sums(part: Part) -> Floats:
            entries = matrix(part)
            return entries.column_sums(entries.values**power if power else None)

        return self.total(column_sums)

    # The terms below travel to a cluster's workers, so they must not refer to `self`.

    @cached_property
    def item_events(self) -> Ints:
        """Each item's number of events."""
        items = len(self.items)
        return self.total(lambda part: np.bincount(part.log.item, minlength=items))

    @cached_property
    def item_likes(self) -> Ints:
        """Each item's number of positive events."""
        items, feedback = len(self.items), self.feedback

        def likes(part: Part) -> Ints:
            positive = feedback.is_positive(part.log.value)
            return np.bincount(part.log.item, weights=positive, minlength=items).astype(np.int64)

        return self.total(likes)

    @cached_property
    def item_fans(self) -> Ints:
        """Each item's number of people whose mean rating or summed amount for it is a liking."""
        return self._count_users(self.feedback.is_positive)

    @cached_property
    def item_audience(self) -> Ints:
        """How widely each item is known: its number of raters or, where there are no ratings, of fans."""
        if not self.feedback.rated:
            return self.item_fans
        return self._count_users(lambda ratings: ~np.isnan(ratings))

    def _count_users(self, qualifies: Callable[[Floats], Flags]) -> Ints:
        """Count, for each item, the users whose pooled value for it qualifies."""

        def count(part: Part) -> Floats:
            return part.histories.strengths.column_sums(qualifies(part.histories.values))

        return self.total(count).astype(np.int64)

    @cached_property
    def head(self) -> Flags:
        """The most popular items that together hold a third of all items' audiences."""
        by_audience = np.argsort(-self.item_audience, kind="stable")
        audiences = self.item_audience[by_audience]
        audience_before = np.cumsum(audiences) - audiences
        head = np.zeros(len(by_audience), np.bool_)
        head[by_audience] = audience_before < audiences.sum() / 3
        return head
