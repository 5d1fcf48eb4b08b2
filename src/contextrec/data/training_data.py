"""What fitting needs of the events, whether they lie in one `Dataset` or in parts on a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from contextrec.data.catalogue import Catalogue
from contextrec.data.context import Context
from contextrec.data.event_log import EventSource
from contextrec.data.feedback import Feedback
from contextrec.data.likings import liked_pairs
from contextrec.data.vocabulary import Vocabulary
from contextrec.kernels.jit import Flags, Floats, Ints
from contextrec.kernels.similarity import Measure
from contextrec.kernels.sparse import Sparse

if TYPE_CHECKING:
    from contextrec.data.dataset import Dataset
    from contextrec.data.histories import UserHistories

Sum = TypeVar("Sum")
RowStep = Callable[[Sparse, Floats, Floats], None]


class TrainingData(ABC):
    """A part is a `Dataset` with some users, all of their events, and all items. One machine has one part."""

    users: Vocabulary
    catalogue: Catalogue
    feedback: Feedback

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def context(self) -> Context: ...

    @property
    @abstractmethod
    def histories(self) -> "UserHistories": ...

    @property
    @abstractmethod
    def log(self) -> EventSource:
        """The single events."""

    @abstractmethod
    def total(self, term: Callable[["Dataset"], Sum]) -> Sum:
        """The sum of `term` over the parts."""

    @abstractmethod
    def nearest(
        self, vectors: Callable[["Dataset"], Sparse], k: int, measure: Measure, scale: Floats | None = None
    ) -> Sparse:
        """`kernels.nearest.nearest` on the parts' users x items `vectors`, one below the other."""

    @abstractmethod
    def update(self, step: RowStep, by_item: bool, fixed: Floats, rows: Floats) -> None:
        """Let `step(strengths, fixed, rows)` change `rows` in place: one for each user, or for each item."""

    @property
    def items(self) -> Vocabulary:
        return self.catalogue.items

    def item_sums(self, matrix: Callable[["Dataset"], Sparse], power: float = 1) -> Floats:
        """The column sums of a power of the parts' users x items `matrix`. Power 0 counts the entries."""
        return self.total(lambda part: (own := matrix(part)).column_sums(own.values**power if power else None))

    @cached_property
    def item_events(self) -> Ints:
        """Each item's number of events."""
        return self.total(lambda part: np.bincount(part.item, minlength=len(part.items)))

    @cached_property
    def item_likes(self) -> Ints:
        """Each item's number of positive events."""
        return self.total(lambda part: np.bincount(part.item, part.positive, len(part.items)).astype(np.int64))

    @cached_property
    def item_fans(self) -> Ints:
        """Each item's number of people whose mean rating or summed amount for it is a liking."""
        return self.total(lambda part: part.pairs[0].column_sums(liked_pairs(part))).astype(np.int64)

    @cached_property
    def item_audience(self) -> Ints:
        """How widely each item is known: its number of raters or, where there are no ratings, of fans."""
        if not self.feedback.rated:
            return self.item_fans
        return self.total(lambda part: part.pairs[0].column_sums(~np.isnan(part.histories.values))).astype(np.int64)

    @cached_property
    def head(self) -> Flags:
        """The most popular items that together hold a third of all items' audiences."""
        order = np.argsort(-self.item_audience, kind="stable")
        audiences = self.item_audience[order]
        head = np.zeros(len(order), np.bool_)
        head[order] = np.cumsum(audiences) - audiences < audiences.sum() / 3
        return head


def strengths_of(part: "Dataset") -> Sparse:
    return part.histories.strengths
