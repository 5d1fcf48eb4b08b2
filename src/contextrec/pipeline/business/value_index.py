"""A column's values by item and its items by value, so that a filter seldom has to read the whole column."""

from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from contextrec.data.columns import Column, Kind, Texts
from contextrec.data.row_edits import padded_rows, with_rows
from contextrec.data.vocabulary import as_id
from contextrec.kernels.jit import Flags, Ints
from contextrec.kernels.sparse import Sparse, count_pairs
from contextrec.pipeline.business.selection import ITEMS_PER_LISTED, Selection

NO_ITEMS = np.zeros(0, np.int32)


class ValueIndex:
    """One column, with a code for each distinct value.

    Attributes:
        kind: The column's type.
        values: The distinct values, each at the place of its code. Numbers, booleans and dates ascend. Texts that
            differ only in case are one value.
        by_item: Items x codes.
    """

    def __init__(
        self, column: Column, size: int, earlier: "ValueIndex | None" = None, changed: Ints = NO_ITEMS
    ) -> None:
        """Index a column of a catalogue that has `size` items.

        Args:
            column: The column.
            size: The number of items.
            earlier: The index of the column before an update, so that only what has changed need be read.
            changed: The items whose cells that update set, in ascending order.
        """
        self.kind: Kind = column.kind
        self.values: NDArray[Any] = column.values[:0]
        self._codes_by_text: dict[str, int] = {}
        self._text_codes: Ints = NO_ITEMS
        if earlier is None:
            self.by_item: Sparse = self._coded(column, height=size)
            return
        self.values, self._codes_by_text, self._text_codes = earlier.values, earlier._codes_by_text, earlier._text_codes
        changed_rows = self._coded(column.take(changed), height=len(changed))
        self.by_item = with_rows(padded_rows(self._recoded(earlier), size), changed, changed_rows)

    def _coded(self, column: Column, height: int) -> Sparse:
        """The column as items x codes. Its values that have no code yet get one."""
        if column.texts is not None:
            self._add_texts(column.texts)
            codes = self._text_codes[column.values]
        elif not len(self.values):
            self.values, codes = np.unique(column.values, return_inverse=True)
        else:
            self._add_values(column.values)
            codes = np.searchsorted(self.values, column.values)
        by_item, _ = count_pairs(column.items, codes.astype(np.int32), height, len(self.values))
        return by_item

    def _add_texts(self, texts: Texts) -> None:
        """Give codes to the texts past those that have one."""
        coded = len(self._text_codes)
        if coded == len(texts):
            self.values = self.values.astype(object, copy=False)
            return
        self._codes_by_text = self._codes_by_text.copy()
        spellings: list[str] = []
        text_codes = []
        for text in texts[coded:] if coded else texts:
            unused = len(self.values) + len(spellings)
            code = self._codes_by_text.setdefault(as_id(text or "").casefold(), unused)
            if code == unused:
                spellings.append(text or "")
            text_codes.append(code)
        self.values = np.append(self.values.astype(object), np.array(spellings, object))
        self._text_codes = np.append(self._text_codes, np.array(text_codes, np.int32))

    def _add_values(self, values: NDArray[Any]) -> None:
        """Put numbers, booleans or dates among the ascending ones. One that no item has any more stays."""
        distinct = np.unique(values)
        places = np.searchsorted(self.values, distinct)
        is_lacking = places == np.searchsorted(self.values, distinct, side="right")
        if is_lacking.any():
            self.values = np.insert(self.values, places[is_lacking], distinct[is_lacking])

    def _recoded(self, earlier: "ValueIndex") -> Sparse:
        """An earlier `by_item` in the present codes. Those of texts never move."""
        if self.kind in ("text", "list") or self.values is earlier.values:
            return earlier.by_item
        codes = np.searchsorted(self.values, earlier.values).astype(np.uint32)
        return earlier.by_item._replace(indices=codes[earlier.by_item.indices])

    def code_of(self, text: str) -> int | None:
        """Return the code of a text in any letter case, or None if no item has it."""
        return self._codes_by_text.get(text.casefold())

    def holders(self, start: int, stop: int) -> Ints:
        """Return the items that have a code from `start` up to `stop`."""
        by_value = self._by_value
        return by_value.indices[by_value.indptr[start] : by_value.indptr[stop]]

    def in_range(self, start: int, stop: int) -> Selection:
        """Select the items that have a code from `start` up to `stop`. The column holds one value an item."""
        if (stop - start) * ITEMS_PER_LISTED <= len(self.values):  # so few values probably have few items
            return Selection.of(self.holders(start, stop), self.by_item.height, wanted=True)
        codes = self._code_by_item
        return Selection(codes < stop if start == 0 else (codes >= start) & (codes < stop))

    @cached_property
    def is_empty(self) -> Flags:
        """Whether each item has no value."""
        return np.equal(self.by_item.lengths(), 0)

    @cached_property
    def as_numbers(self) -> NDArray[np.float64]:
        """Each of a text column's `values` as a number, or NaN where it is none."""
        return np.array([as_number(text) for text in self.values], np.float64)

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


def carry_index_over(before: Column, after: Column, size: int, changed: Ints | None) -> None:
    """If a column had an index before an update, derive that of the column after it, which is quicker than a new one.

    Args:
        before: The column as it was.
        after: The column as it is now, in a catalogue of `size` items.
        size: The number of items.
        changed: The items whose cells were set, in ascending order, or None if there are none.
    """
    earlier = _INDEXES.get(before)
    if earlier is None or not len(before.items):  # an empty column may have got another type
        return
    if changed is not None or earlier.by_item.height != size:
        _INDEXES[after] = ValueIndex(after, size, earlier, NO_ITEMS if changed is None else changed)


def as_number(text: str) -> float:
    """Return the number that a text holds, or NaN."""
    try:
        return float(text)
    except ValueError:
        return np.nan
