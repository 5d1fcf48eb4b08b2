"""EASE: each item as a ridge regression on all others (Steck 2019)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from contextrec.core.settings import setting
from contextrec.core.stored import stored
from contextrec.data.dataset import Dataset
from contextrec.data.query import Batch
from contextrec.data.training_data import TrainingData, strengths_of
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.products import pick_mirrored, times_dense
from contextrec.kernels.ridge import FEW_ROWS, from_gram, ridge_weights
from contextrec.kernels.scores import widen
from contextrec.kernels.similarity import lower_similarities
from contextrec.kernels.sparse import Sparse
from contextrec.models.base import Model, Scorer


@stored("scorer/ease")
@dataclass(frozen=True)
class EASEScorer(Scorer):
    weights: Floats
    """From history item to target item, both by slot."""
    scale: Floats
    """`weights * scale` is symmetric."""
    slots: Ints
    """Each item's row and column in `weights`, or -1 if it was left out."""
    emphasis: float

    def score(self, batch: Batch) -> Floats:
        return self._by_item(
            times_dense(inputs(batch.histories.strengths, self.emphasis, self._kept, len(self.weights)), self.weights)
        )

    def contributions(self, query: Batch, items: Ints) -> Floats:
        history = query.histories.strengths
        return (
            pick_mirrored(self.weights, self.scale, self.slots, history.indices, items) * history.values**self.emphasis
        )

    def similar(self, items: Ints) -> Floats:
        weights = self._by_item(self.weights[self.slots[items]])
        return np.where((weights > 0) & (self.slots[items, None] >= 0), weights, np.float32(np.nan))

    @cached_property
    def _kept(self) -> Ints | None:
        return self.slots if len(self.weights) < len(self.slots) else None

    @cached_property
    def _items(self) -> Ints:
        return np.flatnonzero(self.slots >= 0)

    def _by_item(self, by_slot: Floats) -> Floats:
        if self._kept is None:
            return by_slot
        widen(by_slot, self._items, scores := np.empty((len(by_slot), len(self.slots)), np.float32))
        return scores


def inputs(strengths: Sparse, emphasis: float, slots: Ints | None, size: int) -> Sparse:
    if slots is not None:
        indptr, items, values, _ = strengths.where(slots.take(strengths.indices) >= 0)
        strengths = Sparse(indptr, slots.take(items).astype(np.uint32), values, size)
    return strengths if emphasis == 1 else strengths.with_values(strengths.values**emphasis)


@stored("model/ease")
@dataclass(frozen=True)
class EASE(Model):
    """`x_u B`, where B has a zero diagonal and minimises `|X - XB|^2 + regularization |B|^2`.

    X holds the graded ratings, as input and as target. The other settings are off by default.
    """

    regularization: float = setting(500.0, "ridge penalty, on the scale of squared ratings", above=True)
    emphasis: float = setting(1.0, "power of the ratings; above 1, high ones count for more", high=8, above=True)
    damping: float = setting(0.0, "a user with n items weighs `n^-damping`", high=2)
    scaling: float = setting(0.0, "an item's penalty grows as `popularity^scaling`", high=1)
    max_items: int | None = setting(None, "model only this many of the most popular items", 1)
    finds_similar = distributes = True

    def fit(self, data: TrainingData, seed: int) -> EASEScorer:
        size, width = self._size(data), len(data.items)
        slots = np.arange(size, dtype=np.int32)
        if size < width:
            slots = np.full(width, -1, np.int32)
            slots[np.sort(np.argsort(-data.item_sums(strengths_of), kind="stable")[:size])] = np.arange(size)

        def weighted(part: Dataset) -> Sparse:
            x = inputs(strengths_of(part), self.emphasis, slots if size < width else None, size)
            return x.scaled(rows=np.maximum(strengths_of(part).lengths(), 1) ** (-self.damping / 2))

        penalties = np.full(size, self.regularization)
        if (self.emphasis, self.damping, self.scaling) != (1, 0, 0):
            squares = data.item_sums(weighted, 2) + 1e-9
            # The penalty keeps its meaning however the inputs were reweighted.
            penalties *= squares.sum() / max(data.item_sums(strengths_of, 2).sum(), 1e-9)
            penalties *= (0.01 + 0.99 * squares / squares.mean()) ** self.scaling
        if isinstance(data, Dataset):
            return EASEScorer(*ridge_weights(weighted(data), penalties), slots, self.emphasis)
        gram = data.total(lambda part: lower_similarities(weighted(part)))
        return EASEScorer(*from_gram(gram, penalties), slots, self.emphasis)

    def _size(self, data: TrainingData) -> int:
        return min(len(data.items), self.max_items or len(data.items))

    def memory(self, data: TrainingData) -> float:
        size, users = self._size(data), len(data.users)
        return 4.0 * (size**2 + (users * (users + size) if users < FEW_ROWS * size else 0))
