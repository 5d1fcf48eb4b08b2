"""Items with no events yet. Each borrows from the items that are nearest to it by features."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from contextrec.data.corpus import Corpus
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.products import times_sparse
from contextrec.kernels.scores import borrow
from contextrec.kernels.select import strongest
from contextrec.kernels.sparse import Sparse, stacked
from contextrec.kernels.threads import run, spans
from contextrec.stored import stored

LENDERS = 10


@stored
@dataclass(frozen=True)
class NewItems:
    items: Ints
    lenders: Sparse
    """New items x all items: shares that sum to 1. The row of an item with no shared feature is empty."""
    weight: float = 0.05
    """How much of the lenders' mean score a new item gets."""

    @classmethod
    def of(cls, data: Corpus) -> "NewItems":
        items, width = np.flatnonzero(data.item_events == 0).astype(np.int32), len(data.items)
        if not len(items) or not data.catalogue.labels:
            return cls(items, Sparse.of(np.zeros((len(items), 0)))._replace(width=width))
        profiles = data.catalogue.profiles
        holders = profiles.where(data.item_events[profiles.rows()] > 0).transposed()

        def nearest(span: tuple[int, int]) -> Sparse:
            cosines = strongest(times_sparse(profiles.take(items[slice(*span)]), holders), LENDERS)
            return cosines.with_values(cosines.values**4)

        lenders = stacked(run(nearest, spans(len(items), max(1, 2**22 // width))))
        return cls(items, lenders.scaled(rows=1 / np.maximum(lenders.row_sums(lenders.values), 1e-30)))

    def lend(self, scores: Floats, weight: float | None = None) -> None:
        """In place: replace the new items' scores. With no lender, that is NaN."""
        if len(self.items):
            borrow(scores, self.items, self.lenders, self.weight if weight is None else weight)

    @cached_property
    def places(self) -> dict[int, int]:
        return {item: place for place, item in enumerate(self.items.tolist())}

    def nearest_lender(self, item: int) -> int | None:
        lenders = self.lenders.indices[self.lenders.row(self.places[item])]
        return int(lenders[0]) if len(lenders) else None
