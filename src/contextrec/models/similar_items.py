"""Finding the items that are most like some others, in the way that suits each kind of scorer.

Each way is exact. No item is its own neighbour, and of two that are as similar the lower index comes first.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from contextrec.kernels.jit import Flags, Floats, Ints
from contextrec.kernels.products import dense_product
from contextrec.kernels.proposals import padded
from contextrec.kernels.scores import mask_items
from contextrec.kernels.select import ANY, top_rows
from contextrec.kernels.sparse import Sparse
from contextrec.kernels.threads import spans
from contextrec.models import retrieval

TILE_CELLS = 2**19  # cosines that stay in the processor's cache until the best are picked


class Neighbors(NamedTuple):
    """Items x k: the neighbours of each item and their scores. An empty place holds -1 and NaN."""

    items: Ints
    scores: Floats

    @classmethod
    def empty(cls, height: int, k: int) -> "Neighbors":
        """Return k empty places for each of so many items."""
        return cls(np.full((height, k), -1, np.int32), np.full((height, k), np.nan, np.float32))

    @classmethod
    def joined(cls, parts: Sequence["Neighbors"]) -> "Neighbors":
        """Put the neighbours from one or more sources side by side."""
        if len(parts) == 1:
            return parts[0]
        return cls(np.hstack([part.items for part in parts]), np.hstack([part.scores for part in parts]))

    def take(self, rows: Ints) -> "Neighbors":
        """Return a copy of some rows."""
        return Neighbors(self.items[rows], self.scores[rows])

    def set_rows(self, rows: Ints | Flags, other: "Neighbors") -> None:
        """Write `other` to these rows."""
        self.items[rows] = other.items
        self.scores[rows] = other.scores

    def best(self, k: int) -> "Neighbors":
        """Return the best k of each row, in their order."""
        rows = np.arange(len(self.items))[:, None]
        by_item = self.items.argsort(axis=1, kind="stable")
        return _best_columns(self.scores[rows, by_item], self.items[rows, by_item], k)


def best_of_dense(scores: Floats, items: Ints, k: int, allowed: Flags | None, least: np.float32 = ANY) -> Neighbors:
    """Return the best k allowed neighbours from `least` up, given `items` x all items, which it changes."""
    scores[np.arange(len(items)), items] = np.nan
    if allowed is not None:
        mask_items(scores, allowed)
    return Neighbors(*top_rows(scores, k, least))


def best_of_sparse(scores: Sparse, items: Ints, k: int, allowed: Flags | None) -> Neighbors:
    """Return the best k allowed neighbours, given the entries of `items` x all items."""
    if scores.width < retrieval.LEAST_ITEMS:
        return best_of_dense(scores.dense(np.nan), items, k, allowed)
    may_be_listed = scores.indices != items[scores.rows()]
    if allowed is not None:
        may_be_listed &= allowed.take(scores.indices)
    return Neighbors(*padded(scores.where(may_be_listed))).best(k)


def best_among(scores: Floats, columns: Ints, items: Ints, k: int, allowed: Flags | None) -> Neighbors:
    """Do as `best_of_dense` does, where the scores are only those of the items `columns`, which ascend."""
    places = np.minimum(columns.searchsorted(items), len(columns) - 1)
    own_rows = np.flatnonzero(columns[places] == items)
    scores[own_rows, places[own_rows]] = np.nan
    if allowed is not None:
        mask_items(scores, allowed[columns])
    places, best = top_rows(scores, k)
    return Neighbors(np.where(places >= 0, columns[places], -1).astype(np.int32), best)


def best_by_cosine(unit_vectors: Floats, items: Ints, k: int, allowed: Flags | None) -> Neighbors:
    """Return the best k allowed neighbours by the products of vectors of length 1.

    With all lengths equal, none can be ruled out by its length as in the search for a list. So every allowed item is
    compared, but a tile at a time, which never waits for memory.
    """
    others = np.arange(len(unit_vectors)) if allowed is None else np.flatnonzero(allowed)
    own = unit_vectors[items]
    parts = [Neighbors.empty(len(items), 1)]
    for start, stop in spans(len(others), max(TILE_CELLS // len(items), 16 * k)):
        columns = others[start:stop]
        vectors = unit_vectors[start:stop] if allowed is None else unit_vectors.take(columns, axis=0)
        parts.append(best_among(dense_product(own, vectors.T), columns, items, k, allowed=None))
    found = Neighbors.joined(parts)  # of equal scores, the lower index is already on the left
    return _best_columns(found.scores, found.items, k)


def _best_columns(scores: Floats, items: Ints, k: int) -> Neighbors:
    """`items` has the item behind each score. The left one wins a tie."""
    places, best = top_rows(scores, k)
    rows = np.arange(len(items))[:, None]
    return Neighbors(np.where(places >= 0, items[rows, places], np.int32(-1)), best)
