"""How many people like each item in each context, against how many would if context made no difference."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from contextrec.context.antecedents import Antecedents
from contextrec.context.counts import Counts
from contextrec.core.stored import stored
from contextrec.data.training_data import TrainingData
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.sparse import Sparse, count_pairs, offsets, stacked

LEAST_EXPECTED = 0.25  # an item that a context lacks says nothing unless this much of it was expected
LEAST_LIKINGS = 2  # a context with fewer has no lifts


@stored("reranker/boost/item-lifts")
@dataclass(frozen=True)
class ItemLifts:
    """The observed and expected fans of items, under each context value and each whole context."""

    parts: Antecedents
    observed: Sparse
    """Antecedents x items: the people who like the item."""
    expected: Floats
    """One value for each entry of `observed`."""

    @classmethod
    def of(cls, data: TrainingData) -> "ItemLifts":
        """Count the lifts of each context value, and of each whole context."""
        keys = list(range(len(data.context.keys)))
        subsets = [[key] for key in keys]
        if len(keys) > 1:
            subsets.append(keys)
        conditions, observed, expected = zip(*(_fans_by(data, subset) for subset in subsets), strict=True)
        return cls(Antecedents(np.concatenate(conditions)), stacked(observed), np.concatenate(expected))

    def dependence(self) -> float:
        """Return how far the most telling key is from independence of the items: chi-square, in deviations."""
        observed, rows = self.observed, self.observed.rows()
        chi_squares = observed.row_sums(observed.values**2 / np.maximum(self.expected, 1e-12) - observed.values)
        largest = 0.0
        for codes in self.parts.conditions.T:
            of_key = (codes >= 0) & (self.parts.lengths == 1)
            items = len(np.unique(observed.indices[of_key[rows] & (observed.values > 0)]))
            degrees_of_freedom = (of_key.sum() - 1) * (items - 1)
            if degrees_of_freedom > 0:
                excess = chi_squares[of_key].sum() - degrees_of_freedom
                largest = max(largest, float(excess / (2 * degrees_of_freedom) ** 0.5))
        return largest


def _fans_by(data: TrainingData, keys: list[int]) -> tuple[Ints, Sparse, Floats]:
    """The antecedents over `keys`, their fans of each item, and the fans to expect if context made no difference."""
    counted = data.total(partial(Counts.of_fans, keys=keys))
    shares = counted.by_item.column_sums(counted.by_item.values) / max(counted.events.sum(), 1)
    kept = np.flatnonzero((counted.events >= LEAST_LIKINGS) & (counted.situations >= 0).all(axis=1))
    seen, total = counted.by_item.take(kept), counted.events[kept]
    conditions = np.full((len(kept), len(data.context.keys)), -1, np.int32)
    conditions[:, keys] = counted.situations[kept]
    # Beside the items that an antecedent has, keep the popular ones that it lacks.
    popular = np.argsort(-shares, kind="stable")
    wanted = np.searchsorted(-shares[popular], -LEAST_EXPECTED / total)
    row = np.repeat(np.arange(len(total)), wanted)
    item = popular[np.arange(len(row)) - offsets(wanted)[row]]
    cells, cell = count_pairs(np.append(seen.rows(), row), np.append(seen.indices, item), len(total), len(shares))
    observed = cells.with_values(np.bincount(cell[: len(seen.values)], seen.values, len(cells.values)))
    return conditions, observed, (total[cells.rows()] * shares[cells.indices]).astype(np.float32)
