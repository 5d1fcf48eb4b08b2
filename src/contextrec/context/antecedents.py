"""Parts of contexts, such as {gender: F} or {gender: F, age: 35-44}: counting them and finding them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from operator import itemgetter
from typing import Any

import numpy as np

from contextrec.core.stored import stored
from contextrec.data.context import Situation
from contextrec.data.dataset import Dataset
from contextrec.data.likings import liked_pairs, liking_events, shares_of_pair
from contextrec.kernels.codes import distinct_rows
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.products import summed_rows
from contextrec.kernels.sparse import Sparse, count_pairs, offsets, stacked

ROUNDING = 1e-6  # a person's shares may add up to just under 1


class Grouping:
    """Sums over the situations that agree on some keys. `counts` has one row for each situation."""

    def __init__(self, situations: Ints, sizes: Floats, counts: Sparse) -> None:
        used = np.flatnonzero(sizes > 0)  # codes are kept one higher, so that 0 is "missing"
        self._columns, self._sizes = np.ascontiguousarray(situations[used].T + 1), sizes[used].astype(np.float64)
        self._counts, self._radices = counts.take(used), self._columns.max(axis=1, initial=0) + 1
        self._rows = self._counts.rows()

    def over(self, keys: Sequence[int], least: float) -> tuple[Ints, Floats, Sparse]:
        """The parts over `keys` that reach the `least` size: their conditions, sizes and counts."""
        columns, radices = self._columns, self._radices[list(keys)].tolist()
        if math.prod(radices) <= len(self._sizes):  # so few combinations that each can have its own number
            values, which = np.indices(radices).reshape(len(keys), -1).T, columns[keys[0]]
            for key, radix in zip(keys[1:], radices[1:], strict=True):
                which = which * radix + columns[key]
        else:
            values, which = distinct_rows(columns[list(keys)].T)
        which = which.astype(np.intp)
        totals = np.bincount(which, self._sizes, len(values))
        kept = (totals >= least * (1 - ROUNDING)) & (values > 0).all(axis=1)
        conditions = np.full((int(kept.sum()), len(columns)), -1, np.int32)
        conditions[:, keys] = values[kept] - 1
        part = np.where(kept, offsets(kept)[:-1], -1).astype(np.int32)
        return conditions, totals[kept], summed_rows(self._counts, self._rows, part.take(which), len(conditions))


@dataclass(frozen=True)
class Counts:
    """For each situation: its events, and its positive events on each item. Those of several parts add up."""

    situations: Ints
    events: Floats
    by_item: Sparse

    @classmethod
    def of(cls, data: Dataset, least: float | None = None) -> "Counts":
        """`least` is the lowest positive value, if it is not the data's own."""
        chosen = data.positive if least is None else data.value >= np.float32(least)
        height, width = len(data.situations), len(data.items)
        if height * width > 4 * len(data):
            by_item, _ = count_pairs(data.situation[chosen], data.item[chosen], height, width)
        else:
            by_item = Sparse.of(
                np.bincount(data.situation.astype(np.int64) * width + data.item, chosen, height * width).reshape(
                    height, width
                )
            )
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


@stored("rules/antecedents")
@dataclass(frozen=True)
class Antecedents:
    conditions: Ints
    """Parts x keys, with -1 for a key that the part says nothing of."""

    def __len__(self) -> int:
        return len(self.conditions)

    @cached_property
    def lengths(self) -> Ints:
        return np.asarray(np.count_nonzero(self.conditions >= 0, axis=1))

    @cached_property
    def holding(self) -> Callable[[Situation], list[int]]:
        """The parts whose conditions all hold in a situation."""
        tables = list(self._tables())
        return lru_cache(2**16)(lambda codes: [table[key] for of, table in tables if (key := of(codes)) in table])

    def _tables(self) -> Iterator[tuple[Callable[[Sequence[int]], Any], dict[Any, int]]]:
        shapes, which = distinct_rows((self.conditions >= 0).astype(np.int32))
        for place, shape in enumerate(shapes):
            key_of, parts = itemgetter(*np.flatnonzero(shape).tolist()), np.flatnonzero(which == place)
            yield key_of, dict(zip(map(key_of, self.conditions[parts].tolist()), parts.tolist(), strict=True))

    def matrix(self, situations: Ints) -> Sparse:
        """Situations x parts: 1 where the part holds."""
        found = [self.holding(tuple(codes)) for codes in situations.tolist()]
        parts = np.array([part for row in found for part in row], np.uint32)
        indptr = offsets(np.array([len(row) for row in found], np.int64))
        return Sparse(indptr, parts, np.ones(len(parts), np.float32), len(self))
