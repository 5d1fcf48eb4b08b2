"""Parts of contexts, such as {gender: F} or {gender: F, age: 35-44}: counting them and finding them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from operator import itemgetter
from typing import Any

import numpy as np

from contextrec.data.context import Situation
from contextrec.kernels.jit import Flags, Ints
from contextrec.kernels.sparse import Sparse, distinct_rows, offsets, tally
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


def item_counts(situation: Ints, item: Ints, chosen: Flags, situations: int, items: int) -> Sparse:
    """Situations x items: how many of the chosen events fall on each."""
    if situations * items > 4 * len(item):
        return tally(situation[chosen], item[chosen], situations, items)[0]
    counts = np.bincount(situation.astype(np.int64) * items + item, chosen, situations * items)
    return Sparse.of(counts.reshape(situations, items))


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
