"""The items behind the columns of a block of scores."""

from typing import NamedTuple

import numpy as np

from contextrec.kernels.candidates import in_columns
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.sparse import Sparse


class Candidates(NamedTuple):
    """The items behind the columns of a block of scores. Later stages see only columns, and translate through this."""

    items: Ints | None
    """Queries x columns, with each row in ascending order, and -1 past its end. None means that column j is item j."""

    def table_in_columns(self, table: Floats, rows: Ints) -> tuple[Floats, Ints]:
        """Translate a table with one column an item, of which query q uses row `rows[q]`."""
        if self.items is None:
            return table, rows
        own_rows = np.arange(len(rows), dtype=np.int32)
        return table[0].take(self.items) if len(table) == 1 else table[rows[:, None], self.items], own_rows

    def matrix_in_columns(self, matrix: Sparse) -> Sparse:
        """Translate a matrix of queries x items with sorted rows. Entries of other items are left out."""
        return matrix if self.items is None else in_columns(matrix, self.items)

    def for_all_items(self, scores: Floats, width: int) -> Floats:
        """Return queries x candidates as queries x all `width` items, with NaN for the others."""
        if self.items is None:
            return scores
        wide = np.full((len(scores), width), np.nan, np.float32)
        filled = self.items >= 0
        wide[np.nonzero(filled)[0], self.items[filled]] = scores[filled]
        return wide

    def items_in(self, columns: Ints) -> Ints:
        """Translate each query's columns back to items. -1 stays -1."""
        if self.items is None:
            return columns
        rows = np.arange(len(columns))[:, None]
        return np.where(columns >= 0, self.items[rows, columns], -1)


ALL_ITEMS = Candidates(None)
