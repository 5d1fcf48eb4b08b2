"""The typed columns of the items table, held in plain arrays so that a model loads quickly and without Polars."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import NDArray

from contextrec.core.stored import stored
from contextrec.kernels.jit import Ints

Kind = Literal["text", "list", "number", "boolean", "date"]
Cell = str | list[str] | float | bool | datetime | None

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@stored("catalogue/texts")
@dataclass(frozen=True, eq=False)
class Texts(Sequence[str | None]):
    """A sequence of texts, each decoded only when it is asked for. A missing or empty text is None."""

    utf8: NDArray[np.uint8]
    offsets: Ints
    """Where each text starts in `utf8`, and where the last one ends."""

    @classmethod
    def of(cls, texts: Iterable[str | None]) -> "Texts":
        """Pack some texts."""
        encoded = [(text or "").encode() for text in texts]
        offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
        return cls(np.frombuffer(b"".join(encoded), np.uint8), offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[str | None]:
        utf8 = self.utf8.tobytes()
        return (utf8[start:stop].decode() or None for start, stop in pairwise(self.offsets.tolist()))

    @overload
    def __getitem__(self, index: int) -> str | None: ...
    @overload
    def __getitem__(self, index: slice) -> list[str | None]: ...
    def __getitem__(self, index: int | slice) -> str | list[str | None] | None:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        position = range(len(self))[index]
        return self.utf8[self.offsets[position] : self.offsets[position + 1]].tobytes().decode() or None


@stored("catalogue/column")
@dataclass(frozen=True, eq=False)
class Column:
    """One column of the items table, as entries of an item and a value.

    An item with an empty cell has no entry, and one with a list has an entry for each element. So the items that
    cost under 10 are `price.items[price.values < 10]`.

    Attributes:
        kind: The column's type.
        items: The index of each entry's item, in ascending order.
        values: Each entry's value: a float for a number, a bool for a boolean, milliseconds since 1970 for a date,
            and a position in `texts` for a text or an element of a list.
        texts: The distinct texts of a text or list column.
    """

    kind: Kind
    items: Ints
    values: NDArray[Any]
    texts: Texts | None = None

    def cell(self, item: int) -> Cell:
        """Return the value of the item with this index, or None if it has none. A date is in UTC."""
        start, stop = np.searchsorted(self.items, [item, item + 1])
        values: list[Any] = self.values[start:stop].tolist()
        if not values:
            return None
        if self.texts is not None:
            values = [self.texts[code] for code in values]
        if self.kind == "date":
            return _EPOCH + timedelta(milliseconds=values[0])
        cell: Cell = values if self.kind == "list" else values[0]
        return cell

    def take(self, items: Ints) -> "Column":
        """Return the column whose item `i` is `items[i]` of this one. The index -1 gives an empty cell."""
        starts = np.searchsorted(self.items, items, side="left")
        counts = np.searchsorted(self.items, items, side="right") - starts
        new_items = np.repeat(np.arange(len(items), dtype=np.int32), counts)
        new_starts = np.cumsum(counts) - counts
        entries = np.arange(len(new_items)) + (starts - new_starts)[new_items]
        return replace(self, items=new_items, values=self.values[entries])
