"""Items with no events yet. Each gets its score from the items that are nearest to it by features."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from contextrec.core.stored import stored
from contextrec.data.training_data import TrainingData
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.products import times_sparse
from contextrec.kernels.scores import impute
from contextrec.kernels.select import strongest
from contextrec.kernels.sparse import Sparse, stacked
from contextrec.kernels.threads import parallel_map, spans

NEIGHBORS = 10
SHARPNESS = 4  # the power of the cosines, so that the closest neighbours count most
BLOCK_CELLS = 2**22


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
        """Find the items with no events, and their nearest neighbours among the others."""
        items = np.flatnonzero(data.item_events == 0).astype(np.int32)
        width = len(data.items)
        if not len(items) or not data.catalogue.labels:
            return cls(items, Sparse.of(np.zeros((len(items), 0)))._replace(width=width))
        profiles = data.catalogue.profiles
        known_by_label = profiles.where(data.item_events[profiles.rows()] > 0).transposed()

        def nearest(span: tuple[int, int]) -> Sparse:
            start, stop = span
            cosines = strongest(times_sparse(profiles.take(items[start:stop]), known_by_label), NEIGHBORS)
            return cosines.with_values(cosines.values**SHARPNESS)

        neighbors = stacked(parallel_map(nearest, spans(len(items), max(1, BLOCK_CELLS // width))))
        totals = np.maximum(neighbors.row_sums(neighbors.values), 1e-30)
        return cls(items, neighbors.scaled(rows=1 / totals))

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
