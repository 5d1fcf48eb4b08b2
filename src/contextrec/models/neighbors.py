"""What the item-neighbour models share: a sparse matrix of weights from history items to target items."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from contextrec.core.stored import stored
from contextrec.data.dataset import Dataset
from contextrec.data.query import Batch
from contextrec.data.training_data import TrainingData
from contextrec.kernels.candidates import times_sparse_at, weighted_means_at
from contextrec.kernels.jit import Flags, Floats, Ints
from contextrec.kernels.products import add_sparse, dense_block, times_sparse
from contextrec.kernels.proposals import only_largest
from contextrec.kernels.sparse import Sparse, find
from contextrec.models import retrieval
from contextrec.models.base import Remark, Scorer
from contextrec.models.baseline import Baseline
from contextrec.models.retrieval import AdditiveForm, SparseTerm
from contextrec.models.similar_items import Neighbors, best_of_sparse

CELLS_PER_PAIR = 500  # predicting one pair costs about as much as scoring so many items of a whole row
# A history has several items, mostly best sellers. So each target of a typical item costs a search as much as so many
# items cost a pass over the whole catalogue.
CELLS_PER_TARGET = 1000
LARGE_CATALOGUE_TARGETS = 500
LONGEST_HISTORY = 5000  # items of one user that are paired with each other


def thinned(matrix: Sparse, most: int) -> Sparse:
    """Return the matrix with at most so many entries a row, evenly spaced.

    Pairing the entries of a row costs the square of their number, so one crawler could outlast all other users.
    """
    lengths = matrix.lengths()
    if lengths.max(initial=0) <= most:
        return matrix
    rows = matrix.rows()
    place_in_row = np.arange(len(rows)) - matrix.indptr[rows]
    spacing = np.ceil(lengths / most).astype(np.int64)
    return matrix.where(place_in_row % spacing[rows] == 0)


def with_strongest_targets(weights: Sparse, most: int | None) -> Sparse:
    """Return history items x targets, with only so many of each row's largest weights. None keeps them all.

    A best seller is a neighbour of much of the catalogue, and so would make a list's cost grow with it.
    """
    return weights if most is None else only_largest(weights, most)


def usual_max_targets(data: Dataset) -> int | None:
    """Return the `max_targets` that `auto` gives a neighbour model."""
    return LARGE_CATALOGUE_TARGETS if len(data.items) >= retrieval.LEAST_ITEMS else None


def neighbor_seconds(data: Dataset) -> float:
    """Return a rough time for finding every item's neighbours."""
    strengths = data.histories.strengths
    co_occurrences = float(np.sum(strengths.lengths().astype(np.float64) ** 2))
    return 4e-10 * co_occurrences + 2e-8 * len(strengths.values) + 2e-6 * strengths.width


def neighbor_memory(data: TrainingData, neighbors: int) -> float:
    """Return about how many bytes it takes to find and keep so many neighbours of each item."""
    return 24.0 * len(data.items) * min(neighbors, len(data.items))


@stored("scorer/item-knn")
@dataclass(frozen=True)
class ItemKNNScorer(Scorer):
    """`sum_j w_ji s_uj`. An item with no neighbour in the history has no score."""

    weights: Sparse

    def least_block(self) -> int:
        """See `Scorer.least_block`."""
        return 4

    def score(self, batch: Batch) -> Floats:
        """See `Scorer.score`."""
        return times_sparse(batch.histories.strengths, self.weights, empty=np.nan)

    def score_candidates(self, batch: Batch, candidates: Ints) -> Floats:
        """See `Scorer.score_candidates`."""
        return times_sparse_at(batch.histories.strengths, self._by_target, candidates, empty=np.nan)

    def score_sparse(self, batch: Batch) -> Sparse:
        """See `Scorer.score_sparse`."""
        strengths = batch.histories.strengths
        return strengths.where(strengths.values != 0) @ self.weights

    def additive_form(self) -> AdditiveForm | None:
        """See `Scorer.additive_form`."""
        return AdditiveForm(sparse=(SparseTerm(self.score_sparse),))

    def is_searched(self, items: int) -> bool:
        """See `Scorer.is_searched`. It is not where a typical history item is a neighbour of much of the catalogue."""
        most_targets = max(LARGE_CATALOGUE_TARGETS, items / CELLS_PER_TARGET)
        return super().is_searched(items) and self._typical_targets <= most_targets

    @cached_property
    def _typical_targets(self) -> float:
        lengths = self.weights.lengths().astype(np.float64)
        return float(np.square(lengths).sum() / max(lengths.sum(), 1))

    def add_to(self, total: Floats, weight: float, batch: Batch) -> None:
        """See `Scorer.add_to`."""
        add_sparse(total, weight, batch.histories.strengths, self.weights)

    def contributions(self, query: Batch, items: Ints) -> Floats:
        """See `Scorer.contributions`."""
        history = query.histories.strengths
        return dense_block(self.weights, history.indices, items).T * history.values

    def similar(self, items: Ints) -> Floats:
        """See `Scorer.similar`."""
        return self._by_target.take(items).dense(np.nan)

    def most_similar(self, items: Ints, k: int, allowed: Flags | None) -> Neighbors:
        """See `Scorer.most_similar`."""
        return best_of_sparse(self._by_target.take(items), items, k, allowed)

    @cached_property
    def _by_target(self) -> Sparse:
        return self.weights.transposed()


@stored("scorer/residual-knn")
@dataclass(frozen=True)
class ResidualKNNScorer(ItemKNNScorer):
    """`b_ui + sum_j w_ji (r_uj - b_uj)`; with `averaged`, the sum is divided by `sum_j w_ji`."""

    baseline: Baseline
    averaged: bool

    # Its score is not the plain product that these shortcuts above rest on.
    add_to = Scorer.add_to
    score_sparse = Scorer.score_sparse
    additive_form = Scorer.additive_form

    def score(self, batch: Batch) -> Floats:
        """See `Scorer.score`."""
        residuals, user_levels = self.baseline.residuals(batch.histories)
        scores = times_sparse(residuals, self.weights)
        if self.averaged:
            scores /= times_sparse(residuals.with_values(np.ones_like(residuals.values)), self.weights, empty=1)
        scores += user_levels[:, None]
        scores += self.baseline.item_biases
        return scores

    def score_candidates(self, batch: Batch, candidates: Ints) -> Floats:
        """See `Scorer.score_candidates`."""
        residuals, user_levels = self.baseline.residuals(batch.histories)
        product = weighted_means_at if self.averaged else times_sparse_at
        scores = product(residuals, self._by_target, candidates)
        scores += user_levels[:, None]
        scores += self.baseline.item_biases[candidates]
        return scores

    def predict(self, batch: Batch, rows: Ints, items: Ints) -> Floats:
        """See `Scorer.predict`."""
        if len(rows) * CELLS_PER_PAIR > batch.size * self.weights.width:
            return super().predict(batch, rows, items)
        residuals, user_levels = self.baseline.residuals(batch.histories)
        near = self._by_target.take(items)
        entries = find(residuals, rows[near.rows()], near.indices)
        rated = near.where(entries >= 0)
        sums = rated.row_sums(rated.values * residuals.values[entries[entries >= 0]])
        if self.averaged:
            sums /= np.maximum(rated.row_sums(rated.values), 1e-30)
        return np.asarray(user_levels[rows] + self.baseline.item_biases[items] + sums, np.float32)

    def contributions(self, query: Batch, items: Ints) -> Floats:
        """See `Scorer.contributions`."""
        residuals, _ = self.baseline.residuals(query.histories)
        weights = dense_block(self.weights, residuals.indices, items).T
        if self.averaged:
            weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-30)
        return self.baseline.spread(weights * residuals.values, query.histories)

    def remark(self, query: Batch, item: int) -> Remark | None:
        """See `Scorer.remark`."""
        return self.baseline.remark(item)
