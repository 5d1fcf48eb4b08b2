"""Items with no events yet. Each gets its score from the items that are nearest to it by features."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from contextrec.core.stored import stored
from contextrec.data.training_data import TrainingData
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.scores import impute
from contextrec.kernels.sparse import Sparse


@stored("new-items")
@dataclass(frozen=True)
class NewItems:
    """The items that no model can score, with the neighbours whose scores stand in."""

    items: Ints
    neighbors: Sparse
    """New items x all items: shares that sum to 1, the largest first. An item with no shared feature has none."""
    weight: float = 0.05
    """How much of its neighbours' mean score a new item gets."""

    @classmethod
    def of(cls, data: TrainingData) -> "NewItems":
        """Find the items with no events."""
        items = np.flatnonzero(data.item_events == 0).astype(np.int32)
        return cls(items, Sparse.empty(len(items), len(data.items)))

    def left_to_the_scorer(self) -> "NewItems":
        """Return an instance that changes no score, for a scorer that deals with new items itself."""
        return NewItems(self.items[:0], Sparse.empty(0, self.neighbors.width))

    def impute_scores(self, scores: Floats, weight: float | None = None) -> None:
        """Replace the new items' scores in place, with NaN where no neighbour has one.

        Args:
            scores: Queries x items.
            weight: Replaces this object's own weight.
        """
        if len(self.items):
            impute(scores, self.items, self.neighbors, self.weight if weight is None else weight)

    @cached_property
    def places(self) -> dict[int, int]:
        """Each new item's place in `items`."""
        return {item: place for place, item in enumerate(self.items.tolist())}

    def nearest_neighbor(self, item: int) -> int | None:
        """Return the item that a new item is most like, if there is one."""
        neighbors = self.neighbors.indices[self.neighbors.row(self.places[item])]
        return int(neighbors[0]) if len(neighbors) else None
