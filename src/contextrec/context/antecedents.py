"""The left sides of rules, such as {gender: F} or {gender: F, age: 35-44}, and which of them hold in a situation."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from operator import itemgetter
from typing import Any

import numpy as np

from contextrec.core.stored import stored
from contextrec.data.context import Situation
from contextrec.kernels.codes import distinct_rows
from contextrec.kernels.jit import Ints
from contextrec.kernels.sparse import Sparse, offsets

CACHED_SITUATIONS = 2**16


@stored("rules/antecedents")
@dataclass(frozen=True)
class Antecedents:
    """Sets of conditions on the context keys."""

    conditions: Ints
    """Antecedents x keys: a value's code, or -1 for a key that the antecedent says nothing of."""

    def __len__(self) -> int:
        return len(self.conditions)

    @cached_property
    def lengths(self) -> Ints:
        """Each antecedent's number of conditions."""
        return np.asarray(np.count_nonzero(self.conditions >= 0, axis=1))

    @cached_property
    def holding(self) -> Callable[[Situation], list[int]]:
        """A function from a situation to the antecedents whose conditions all hold in it."""
        tables = list(self._tables())

        @lru_cache(CACHED_SITUATIONS)
        def look_up(situation: Situation) -> list[int]:
            found = [table.get(values_of(situation)) for values_of, table in tables]
            return [antecedent for antecedent in found if antecedent is not None]

        return look_up

    def _tables(self) -> Iterator[tuple[Callable[[Sequence[int]], Any], dict[Any, int]]]:
        """For each set of keys in use: what picks their values out of a situation, and the antecedents by those."""
        key_sets, key_set_of = distinct_rows((self.conditions >= 0).astype(np.int32))
        for place, key_set in enumerate(key_sets):
            values_of = itemgetter(*np.flatnonzero(key_set).tolist())
            antecedents = np.flatnonzero(key_set_of == place)
            values = map(values_of, self.conditions[antecedents].tolist())
            yield values_of, dict(zip(values, antecedents.tolist(), strict=True))

    def matrix(self, situations: Ints) -> Sparse:
        """Return situations x antecedents, with 1 where the antecedent holds."""
        found = [self.holding(tuple(codes)) for codes in situations.tolist()]
        antecedents = np.array([antecedent for row in found for antecedent in row], np.uint32)
        indptr = offsets(np.array([len(row) for row in found], np.int64))
        return Sparse(indptr, antecedents, np.ones(len(antecedents), np.float32), len(self))
