"""EASE: each item as a ridge regression on all others (Steck 2019)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from contextrec.core.settings import setting
from contextrec.core.stored import stored
from contextrec.data.dataset import Dataset
from contextrec.data.query import Batch
from contextrec.data.training_data import TrainingData, strengths_of
from contextrec.kernels.candidates import times_dense_at
from contextrec.kernels.jit import Flags, Floats, Ints
from contextrec.kernels.products import pick_mirrored, times_dense
from contextrec.kernels.proposals import of_columns
from contextrec.kernels.ridge import FEW_ROWS, from_gram, ridge_weights
from contextrec.kernels.scores import widen
from contextrec.kernels.select import POSITIVE
from contextrec.kernels.similarity import lower_similarities
from contextrec.kernels.sparse import Sparse
from contextrec.models.base import Model, Scorer, SearchSpace
from contextrec.models.retrieval import AdditiveForm, SparseTerm
from contextrec.models.similar_items import Neighbors, best_among, best_of_dense

PENALTIES = (4, 12, 35, 80, 160, 320, 550, 900, 1600, 3200, 8000, 20000)  # in units of the mean squared strength
FIRST_PENALTY = 320
SEARCHED_SIZES = (4096, 8192)  # the most popular items that a search models
LEAST_COVERED = 0.8  # the share of all pairs that those items must hold


@stored("scorer/ease")
@dataclass(frozen=True)
class EASEScorer(Scorer):
    """A fitted `EASE`."""

    weights: Floats
    """From history item to target item, both by slot."""
    scale: Floats
    """`weights * scale` is symmetric."""
    slots: Ints
    """Each item's row and column in `weights`, or -1 if it was left out."""
    emphasis: float

    def score(self, batch: Batch) -> Floats:
        """See `Scorer.score`."""
        return self._by_item(times_dense(self._inputs(batch), self.weights))

    def score_candidates(self, batch: Batch, candidates: Ints) -> Floats:
        """See `Scorer.score_candidates`."""
        return times_dense_at(self._inputs(batch), self.weights, self.slots[candidates])

    def score_sparse(self, batch: Batch) -> Sparse:
        """See `Scorer.score_sparse`."""
        return of_columns(times_dense(self._inputs(batch), self.weights), self._items, len(self.slots))

    def additive_form(self) -> AdditiveForm | None:
        """See `Scorer.additive_form`. It helps only if most items were left out."""
        if 2 * len(self.weights) > len(self.slots):
            return None
        return AdditiveForm(sparse=(SparseTerm(self.score_sparse),))

    def contributions(self, query: Batch, items: Ints) -> Floats:
        """See `Scorer.contributions`."""
        history = query.histories.strengths
        weights = pick_mirrored(self.weights, self.scale, self.slots, history.indices, items)
        return np.asarray(weights * history.values**self.emphasis)

    def _inputs(self, batch: Batch) -> Sparse:
        return _by_slot(batch.histories.strengths, self.emphasis, self._kept, len(self.weights))

    def similar(self, items: Ints) -> Floats:
        """See `Scorer.similar`."""
        weights = self._by_item(self.weights[self.slots[items]])
        return np.where((weights > 0) & (self.slots[items, None] >= 0), weights, np.float32(np.nan))

    def most_similar(self, items: Ints, k: int, allowed: Flags | None) -> Neighbors:
        """See `Scorer.most_similar`."""
        slots = self.slots[items]
        weights = self.weights[slots]
        if self._kept is None:
            return best_of_dense(weights, items, k, allowed, least=POSITIVE)
        weights[(weights <= 0) | (slots[:, None] < 0)] = np.nan
        return best_among(weights, self._items, items, k, allowed)

    @cached_property
    def _kept(self) -> Ints | None:
        """The slots, or None if every item has one."""
        return self.slots if len(self.weights) < len(self.slots) else None

    @cached_property
    def _items(self) -> Ints:
        return np.flatnonzero(self.slots >= 0)

    def _by_item(self, by_slot: Floats) -> Floats:
        if self._kept is None:
            return by_slot
        scores = np.empty((len(by_slot), len(self.slots)), np.float32)
        widen(by_slot, self._items, scores)
        return scores


def _by_slot(strengths: Sparse, emphasis: float, slots: Ints | None, size: int) -> Sparse:
    """The emphasised strengths of the items that have one of the `size` slots."""
    if slots is not None:
        indptr, items, values, _ = strengths.where(slots.take(strengths.indices) >= 0)
        strengths = Sparse(indptr, slots.take(items).astype(np.uint32), values, size)
    return strengths if emphasis == 1 else strengths.with_values(strengths.values**emphasis)


@stored("model/ease")
@dataclass(frozen=True)
class EASE(Model):
    """`x_u B`, where B has a zero diagonal and minimises `|X - XB|^2 + regularization |B|^2`.

    X holds the graded ratings, as input and as target. The other settings are off by default.

    Example:
        >>> import contextrec as cr
        >>> recommender = cr.fit(cr.datasets.demo(), cr.EASE(regularization=200), rerank=None)
        >>> len(recommender.recommend("42", n=3))
        3
    """

    regularization: float = setting(500.0, "ridge penalty, on the scale of squared ratings", above=True)
    emphasis: float = setting(1.0, "power of the ratings; above 1, high ones count for more", high=8, above=True)
    damping: float = setting(0.0, "a user with n items weighs `n^-damping`", high=2)
    scaling: float = setting(0.0, "an item's penalty grows as `popularity^scaling`", high=1)
    max_items: int | None = setting(None, "model only this many of the most popular items", 1)
    finds_similar = distributes = True

    def fit(self, data: TrainingData, seed: int) -> EASEScorer:
        """Solve for the weights in closed form."""
        size, width = self._size(data), len(data.items)
        slots = np.arange(size, dtype=np.int32)
        if size < width:
            slots = np.full(width, -1, np.int32)
            most_popular = np.argsort(-data.item_sums(strengths_of), kind="stable")[:size]
            slots[np.sort(most_popular)] = np.arange(size)

        def weighted(part: Dataset) -> Sparse:
            x = _by_slot(strengths_of(part), self.emphasis, slots if size < width else None, size)
            return x.scaled(rows=np.maximum(strengths_of(part).lengths(), 1) ** (-self.damping / 2))

        penalties = np.full(size, self.regularization)
        if (self.emphasis, self.damping, self.scaling) != (1, 0, 0):
            squares = data.item_sums(weighted, power=2) + 1e-9
            # The penalty keeps its meaning however the inputs were reweighted.
            penalties *= squares.sum() / max(data.item_sums(strengths_of, power=2).sum(), 1e-9)
            penalties *= (0.01 + 0.99 * squares / squares.mean()) ** self.scaling
        if isinstance(data, Dataset):
            weights, scale = ridge_weights(weighted(data), penalties)
        else:
            gram = data.total(lambda part: lower_similarities(weighted(part)))
            weights, scale = from_gram(gram, penalties)
        return EASEScorer(weights, scale, slots, self.emphasis)

    @classmethod
    def search_space(cls, data: Dataset, memory: float) -> SearchSpace | None:
        """See `Model.search_space`. There is none if the items that fit in memory hold too little of the data."""
        size = _searched_size(data, memory)
        if size is None:
            return None
        strengths = data.histories.strengths
        graded = strengths.values.min() < strengths.values.max()
        mean_square = float(np.mean(strengths.values**2, dtype=np.float64))
        penalties = {penalty: float(f"{mean_square * penalty:.2g}") for penalty in PENALTIES}
        start = cls(
            regularization=penalties[FIRST_PENALTY],
            emphasis=1.5 if graded else 1.0,
            damping=0.5,
            scaling=0.3,
            max_items=size if size < strengths.width else None,
        )
        grid = {"regularization": tuple(penalties.values()), "damping": (0.0, 0.5, 1.0), "scaling": (0.0, 0.3, 0.6)}
        if graded:
            grid["emphasis"] = (0.5, 1.0, 1.5, 2.0, 3.0)
        co_occurrences = float(np.sum(strengths.lengths().astype(np.float64) ** 2))
        seconds = 4e-12 * size**3 + 2e-10 * co_occurrences + 4e-11 * size * min(len(strengths.values), 10**6)
        return SearchSpace(start, grid, seconds)

    def _size(self, data: TrainingData) -> int:
        return min(len(data.items), self.max_items or len(data.items))

    def memory(self, data: TrainingData) -> float:
        """See `Model.memory`."""
        size, users = self._size(data), len(data.users)
        cells = size**2
        if users < FEW_ROWS * size:  # the solver then works through a matrix of users x users
            cells += users * (users + size)
        return 4.0 * cells


def _searched_size(data: Dataset, memory: float) -> int | None:
    """How many of the most popular items to model: enough to hold most of the data, if their weights fit."""
    pairs_by_item = np.sort(data.histories.strengths.column_sums())[::-1]
    covered = np.cumsum(pairs_by_item) / len(data.histories.values)
    for most in SEARCHED_SIZES:
        size = min(most, len(covered))
        if covered[size - 1] >= LEAST_COVERED and 4.0 * size**2 <= memory:
            return size
    return None
