"""Parts of contexts, such as {gender: F} or {gender: F, age: 35-44}: counting them and finding them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from operator import itemgetter
from typing import Any

import numpy as np

from contextrec.data.context import Situation
from contextrec.data.dataset import Dataset
from contextrec.kernels.jit import Ints
from contextrec.kernels.sparse import Sparse, distinct_rows, offsets, stacked, tally
from contextrec.stored import stored


def grouped(situations: Ints, sizes: Ints, keys: Sequence[int], least: float) -> tuple[Ints, Ints, Sparse]:
    """The parts over `keys` that reach the `least` size: conditions, sizes, and parts x situations."""
    values, which = distinct_rows(situations[:, keys])
    totals = np.bincount(which, sizes, len(values)).astype(np.int64)
    kept = (totals >= least) & (values >= 0).all(axis=1)
    members = np.flatnonzero(kept[which] & (sizes > 0))
    conditions = np.full((int(kept.sum()), situations.shape[1]), -1, np.int32)
    conditions[:, keys] = values[kept]
    membership, _ = tally(offsets(kept)[which[members]], members, len(conditions), len(situations))
    return conditions, totals[kept], membership


@dataclass(frozen=True)
class Counts:
    """For each situation: its events, and its positive events on each item. Those of several parts add up."""

    situations: Ints
    events: Ints
    by_item: Sparse

    @classmethod
    def of(cls, data: Dataset, least: float | None = None) -> "Counts":
        """`least` is the lowest positive value, if it is not the data's own."""
        chosen = data.positive if least is None else data.value >= np.float32(least)
        height, width = len(data.situations), len(data.items)
        if height * width > 4 * len(data):
            by_item, _ = tally(data.situation[chosen], data.item[chosen], height, width)
        else:
            by_item = Sparse.of(
                np.bincount(data.situation.astype(np.int64) * width + data.item, chosen, height * width).reshape(
                    height, width
                )
            )
        return cls(data.situations, np.bincount(data.situation, minlength=height), by_item)

    def __add__(self, other: "Counts") -> "Counts":
        situations, which = distinct_rows(np.concatenate([self.situations, other.situations]))
        merging, _ = tally(which, np.arange(len(which)), len(situations), len(which))
        events = np.bincount(which, np.append(self.events, other.events), len(situations)).astype(np.int64)
        return Counts(situations, events, merging @ stacked([self.by_item, other.by_item]))

    @property
    def positives(self) -> Ints:
        return self.by_item.row_sums(self.by_item.values).astype(np.int64)


@stored
@dataclass(frozen=True)
class Parts:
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
