"""The typed columns of the items table, held in plain arrays so that a model loads quickly and without Polars."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import NDArray

from contextrec.core.stored import stored
from contextrec.data.row_edits import spliced, with_lengths
from contextrec.kernels.jit import Ints

Kind = Literal["text", "list", "number", "boolean", "date"]
Cell = str | list[str] | float | bool | datetime | None

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_VALUE_TYPES = {"text": np.int32, "list": np.int32, "number": np.float64, "boolean": np.bool_, "date": np.int64}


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

    def padded(self, size: int) -> "Texts":
        """Return these texts with missing ones after them, up to `size`."""
        return Texts(self.utf8, np.pad(self.offsets, (0, size - len(self)), mode="edge"))

    def with_texts(self, positions: Ints, texts: Iterable[str | None]) -> "Texts":
        """Return a copy with other texts in these positions, which ascend."""
        new = Texts.of(texts)
        lengths = np.diff(new.offsets)
        utf8 = spliced(self.utf8, self.offsets[positions], self.offsets[positions + 1], new.utf8, lengths)
        return Texts(utf8, with_lengths(self.offsets, positions, lengths))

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
        texts: The distinct texts of a text or list column. After an update, some may belong to no item.
    """

    kind: Kind
    items: Ints
    values: NDArray[Any]
    texts: Texts | None = None

    @classmethod
    def empty(cls, kind: Kind) -> "Column":
        """Return a column in which no item has a value."""
        texts = Texts.of([]) if kind in ("text", "list") else None
        return cls(kind, np.zeros(0, np.int32), np.zeros(0, _VALUE_TYPES[kind]), texts)

    def cell(self, item: int) -> Cell:
        """Return the value of the item with this index, or None if it has none. A date is in UTC."""
        cell: Cell = self.plain_cells(np.array([item]))[0]
        if self.kind == "date" and isinstance(cell, int):
            return _EPOCH + timedelta(milliseconds=cell)
        return cell

    def plain_cells(self, items: Ints) -> list[Any]:
        """Return the values of some items as `cell` does, but with a date in milliseconds."""
        taken = self.take(items)
        values = taken.values.tolist()
        if self.texts is not None:
            decoded = {code: self.texts[code] for code in set(values)}
            values = [decoded[code] for code in values]
        cells: list[Any] = [None] * len(items)
        for place, value in zip(taken.items.tolist(), values, strict=True):
            if self.kind != "list":
                cells[place] = value
            elif cells[place] is None:
                cells[place] = [value]
            else:
                cells[place].append(value)
        return cells

    def with_cells(self, items: Ints, cells: Sequence[Any]) -> "Column":
        """Return a copy in which some items have other values. A list turns a text column into one of lists.

        Args:
            items: Their indices, in ascending order.
            cells: Their values, as `plain_cells` gives them.
        """
        kind, values, lengths = self.kind, [], []
        for cell in cells:
            if isinstance(cell, list):
                kind = "list"
                values += cell
                lengths.append(len(cell))
            elif cell is None:
                lengths.append(0)
            else:
                values.append(cell)
                lengths.append(1)
        texts, codes = self.texts, None
        if texts is not None:
            texts, codes = self._with_texts(texts, values)
            values = [codes[text] for text in values]

        starts, stops = self._entries(items)
        counts = np.array(lengths, np.int64)
        column = Column(
            kind=kind,
            items=spliced(self.items, starts, stops, np.repeat(items, counts), counts),
            values=spliced(self.values, starts, stops, np.array(values, self.values.dtype), counts),
            texts=texts,
        )
        if codes is not None:
            vars(column)["_codes"] = codes  # or the next update would decode every text again
        return column

    def _with_texts(self, texts: Texts, wanted: list[str]) -> tuple[Texts, dict[str | None, int]]:
        """The distinct texts with any that they lack at the end, and the position of each."""
        lacking = [text for text in dict.fromkeys(wanted) if text not in self._codes]
        if not lacking:
            return texts, self._codes
        positions = np.arange(len(texts), len(texts) + len(lacking))
        codes = self._codes | dict(zip(lacking, positions.tolist(), strict=True))
        return texts.padded(len(texts) + len(lacking)).with_texts(positions, lacking), codes

    @cached_property
    def _codes(self) -> dict[str | None, int]:
        return {text: code for code, text in enumerate(self.texts or ())}

    def _entries(self, items: Ints) -> tuple[Ints, Ints]:
        """Where the entries of each item start and stop."""
        items = items.astype(self.items.dtype)  # else NumPy would convert the whole column
        return np.searchsorted(self.items, items, side="left"), np.searchsorted(self.items, items, side="right")

    def take(self, items: Ints) -> "Column":
        """Return the column whose item `i` is `items[i]` of this one. The index -1 gives an empty cell."""
        starts, stops = self._entries(items)
        counts = stops - starts
        new_items = np.repeat(np.arange(len(items), dtype=np.int32), counts)
        new_starts = np.cumsum(counts) - counts
        entries = np.arange(len(new_items)) + (starts - new_starts)[new_items]
        return replace(self, items=new_items, values=self.values[entries])
