"""A column's values by item and its items by value, so that a filter seldom has to read the whole column."""

from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from contextrec.core.caching import cached_method
from contextrec.data.columns import Column, Kind
from contextrec.data.vocabulary import as_id
from contextrec.kernels.jit import Flags, Ints
from contextrec.kernels.sparse import Sparse, count_pairs

CACHED_ITEMS = 2**14


class ValueIndex:
    """One column, with a code for each distinct value.

    Attributes:
        kind: The column's type.
        values: The distinct values, each at the place of its code. Numbers, booleans and dates ascend. Texts that
            differ only in case are one value.
        by_item: Items x codes.
        codes_of: Gives the codes of one item's values.
    """

    def __init__(self, column: Column, size: int) -> None:
        """Index a column of a catalogue that has `size` items."""
        self.kind: Kind = column.kind
        self.values: NDArray[Any]
        self._codes_by_text: dict[str, int] = {}
        if column.texts is None:
            self.values, codes = np.unique(column.values, return_inverse=True)
        else:
            spellings: list[str] = []
            text_codes = []
            for text in column.texts:
                code = self._codes_by_text.setdefault(as_id(text or "").casefold(), len(spellings))
                if code == len(spellings):
                    spellings.append(text or "")
                text_codes.append(code)
            self.values = np.array(spellings, object)
            codes = np.array(text_codes, np.int32)[column.values]
        self.by_item: Sparse = count_pairs(column.items, codes.astype(np.int32), size, len(self.values))[0]
        # A cap asks for the same few items again and again.
        self.codes_of = cached_method(self._codes_of, size=CACHED_ITEMS)

    def code_of(self, text: str) -> int | None:
        """Return the code of a text in any letter case, or None if no item has it."""
        return self._codes_by_text.get(text.casefold())

    def holders(self, start: int, stop: int) -> Ints:
        """Return the items that have a code from `start` up to `stop`."""
        by_value = self._by_value
        return by_value.indices[by_value.indptr[start] : by_value.indptr[stop]]

    def in_range(self, start: int, stop: int) -> Flags:
        """Return whether each item has a code from `start` up to `stop`. The column holds one value an item."""
        codes = self._code_by_item
        return codes < stop if start == 0 else (codes >= start) & (codes < stop)

    @cached_property
    def is_empty(self) -> Flags:
        """Whether each item has no value."""
        return np.equal(self.by_item.lengths(), 0)

    @cached_property
    def as_numbers(self) -> NDArray[np.float64]:
        """Each of a text column's `values` as a number, or NaN where it is none."""
        return np.array([as_number(text) for text in self.values], np.float64)

    def _codes_of(self, item: int) -> list[int]:
        codes: list[int] = self.by_item.indices[self.by_item.row(item)].tolist()
        return codes

    @cached_property
    def _by_value(self) -> Sparse:
        return self.by_item.transposed()

    @cached_property
    def _code_by_item(self) -> NDArray[Any]:
        """In the narrowest type, which compares several times as fast as floats. An empty cell is past all codes."""
        count = len(self.values)
        codes = np.full(self.by_item.height, count, np.min_scalar_type(count))
        codes[self.by_item.rows()] = self.by_item.indices
        return codes


_INDEXES: WeakKeyDictionary[Column, ValueIndex] = WeakKeyDictionary()


def index_of(column: Column, size: int) -> ValueIndex:
    """Return a column's index. It lasts as long as the column, so a live update re-indexes only what it changes."""
    index = _INDEXES.get(column)
    if index is None or index.by_item.height != size:
        index = _INDEXES[column] = ValueIndex(column, size)
    return index


def as_number(text: str) -> float:
    """Return the number that a text holds, or NaN."""
    try:
        return float(text)
    except ValueError:
        return np.nan
