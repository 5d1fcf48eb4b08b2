"""Stage 1: which items are scored for each query."""

from typing import NamedTuple

import numpy as np

from contextrec.kernels.jit import Flags, Floats, Ints
from contextrec.kernels.sparse import Sparse, find, offsets
from contextrec.pipeline.new_items import NewItems

# Scoring all items at once is several times cheaper for each item, so picking some pays only if they are few.
MOST_CANDIDATES, MOST_CANDIDATE_SHARE = 1000, 1 / 32


class Candidates(NamedTuple):
    """The items behind the columns of a block of scores. Later stages see only columns, and translate through this."""

    items: Ints | None
    """Queries x columns, with each row in ascending order, and -1 past its end. None means that column j is item j."""

    def table_in_columns(self, table: Floats, rows: Ints) -> tuple[Floats, Ints]:
        """Translate a table with one column an item, of which query q uses row `rows[q]`."""
        if self.items is None:
            return table, rows
        return np.ascontiguousarray(table[rows[:, None], self.items]), np.arange(len(rows), dtype=np.int32)

    def matrix_in_columns(self, matrix: Sparse) -> Sparse:
        """Translate a matrix of queries x items with sorted rows. Entries of other items are left out."""
        if self.items is None:
            return matrix
        queries, width = self.items.shape
        rows = np.repeat(np.arange(queries, dtype=np.int32), width)
        entries = find(matrix, rows, self.items.ravel()).reshape(queries, width)
        present = entries >= 0
        columns = np.nonzero(present)[1].astype(np.uint32)
        return Sparse(offsets(present.sum(axis=1)), columns, matrix.values[entries[present]], width)

    def items_in(self, columns: Ints) -> Ints:
        """Translate each query's columns back to items. -1 stays -1."""
        if self.items is None:
            return columns
        return np.where(columns >= 0, np.take_along_axis(self.items, columns, axis=1), -1)


ALL_ITEMS = Candidates(None)


def retrieve(queries: int, allowed: Flags | None, new_items: NewItems) -> Candidates:
    """Return the allowed items if they are few, and else the whole catalogue.

    Args:
        queries: The number of queries.
        allowed: The items that may be listed, or None for all.
        new_items: An item with no events is scored from other items' scores, so it needs the whole catalogue.
    """
    if allowed is None:
        return ALL_ITEMS
    few = min(MOST_CANDIDATES, MOST_CANDIDATE_SHARE * len(allowed))
    if not 0 < np.count_nonzero(allowed) <= few or allowed[new_items.items].any():
        return ALL_ITEMS
    return Candidates(np.tile(np.flatnonzero(allowed).astype(np.int32), (queries, 1)))
