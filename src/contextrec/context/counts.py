"""Counting events by situation, and adding those counts up by antecedent."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from contextrec.data.dataset import Dataset
from contextrec.data.likings import liked_pairs, liking_events, shares_of_pair
from contextrec.kernels.codes import distinct_rows
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.products import summed_rows
from contextrec.kernels.sparse import Sparse, count_pairs, offsets, stacked

DENSE_CELLS_PER_EVENT = 4  # up to this, counting in a dense table is quicker than sorting
ROUNDING = 1e-6  # a person's shares may add up to just under 1


class Grouping:
    """Sums over the situations that agree on some keys. `counts` has one row for each situation."""

    def __init__(self, situations: Ints, sizes: Floats, counts: Sparse) -> None:
        used = np.flatnonzero(sizes > 0)
        self._columns = np.ascontiguousarray(situations[used].T + 1)  # one higher, so that 0 is "missing"
        self._radices = self._columns.max(axis=1, initial=0) + 1
        self._sizes = sizes[used].astype(np.float64)
        self._counts = counts.take(used)
        self._rows = self._counts.rows()

    def over(self, keys: Sequence[int], least: float) -> tuple[Ints, Floats, Sparse]:
        """Return the conditions, sizes and counts of the antecedents over `keys` that reach the `least` size."""
        columns, radices = self._columns, self._radices[list(keys)].tolist()
        if math.prod(radices) <= len(self._sizes):  # so few combinations that each can have its own number
            values = np.indices(radices).reshape(len(keys), -1).T
            which = columns[keys[0]]
            for key, radix in zip(keys[1:], radices[1:], strict=True):
                which = which * radix + columns[key]
        else:
            values, which = distinct_rows(columns[list(keys)].T)
        which = which.astype(np.intp)
        totals = np.bincount(which, self._sizes, len(values))
        kept = (totals >= least * (1 - ROUNDING)) & (values > 0).all(axis=1)
        conditions = np.full((int(kept.sum()), len(columns)), -1, np.int32)
        conditions[:, keys] = values[kept] - 1
        antecedent = np.where(kept, offsets(kept)[:-1], -1).astype(np.int32)
        counts = summed_rows(self._counts, self._rows, antecedent.take(which), len(conditions))
        return conditions, totals[kept], counts


@dataclass(frozen=True)
class Counts:
    """For each situation: its events, and its positive events on each item. Those of several parts add up."""

    situations: Ints
    events: Floats
    by_item: Sparse

    @classmethod
    def of(cls, data: Dataset, least: float | None = None) -> "Counts":
        """Count every event. `least` is the lowest positive value, if it is not the data's own."""
        chosen = data.positive if least is None else data.value >= np.float32(least)
        height, width = len(data.situations), len(data.items)
        if height * width > DENSE_CELLS_PER_EVENT * len(data):
            by_item, _ = count_pairs(data.situation[chosen], data.item[chosen], height, width)
        else:
            cell = data.situation.astype(np.int64) * width + data.item
            by_item = Sparse.of(np.bincount(cell, chosen, height * width).reshape(height, width))
        return cls(data.situations, np.bincount(data.situation, minlength=height), by_item)

    @classmethod
    def of_shares(cls, data: Dataset, least: float | None = None) -> "Counts":
        """Count each person once for an item, divided among the situations in which they had it.

        Args:
            data: The events.
            least: The lowest value that is a liking, if it is not the data's own.

        Returns:
            Counts that need not be whole numbers.
        """
        if not data.repeat_share:
            return cls.of(data, least)
        _, pair = data.pairs
        likings = liking_events(data, least)
        shares = shares_of_pair(data, likings | ~liked_pairs(data, least)[pair])
        height = len(data.situations)
        cells, cell = count_pairs(data.situation[likings], data.item[likings], height, len(data.items))
        by_item = cells.with_values(np.bincount(cell, shares[likings], len(cells.values)))
        return cls(data.situations, np.bincount(data.situation, shares, height), by_item)

    @classmethod
    def of_fans(cls, data: Dataset, keys: list[int]) -> "Counts":
        """Count the people who liked each item under each combination of values of some keys.

        Args:
            data: The events.
            keys: The places of the context keys that tell situations apart.

        Returns:
            Counts whose situations have only those keys, and whose events are only the likings.
        """
        pairs, pair = data.pairs
        situations, merged = distinct_rows(data.situations[:, keys])
        likings = np.flatnonzero(liking_events(data))
        situation, item = merged[data.situation[likings]], data.item[likings]
        if data.repeat_share:
            once, _ = count_pairs(pair[likings], situation, len(pairs.indices), len(situations))
            situation, item = once.indices, pairs.indices[once.rows()]
        by_item, _ = count_pairs(situation, item, len(situations), len(data.items))
        return cls(situations, np.bincount(situation, minlength=len(situations)), by_item)

    def __add__(self, other: "Counts") -> "Counts":
        situations, which = distinct_rows(np.concatenate([self.situations, other.situations]))
        merging, _ = count_pairs(which, np.arange(len(which)), len(situations), len(which))
        events = np.bincount(which, np.append(self.events, other.events), len(situations))
        return Counts(situations, events, merging @ stacked([self.by_item, other.by_item]))

    @property
    def positives(self) -> Floats:
        """Each situation's count over all items."""
        return self.by_item.row_sums(self.by_item.values)
