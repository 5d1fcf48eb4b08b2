"""What the models share that relate items to a part of the query: its last step, its latest steps or its cart."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from contextrec.core.errors import DataError
from contextrec.core.stored import stored
from contextrec.data.dataset import Dataset
from contextrec.data.partitioned import Steps, Window
from contextrec.data.query import Batch
from contextrec.data.timeline import View
from contextrec.data.training_data import TrainingData
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.products import times_dense, times_sparse
from contextrec.kernels.proposals import NO_BOOSTS, columns_of, locate, of_columns, propose, union
from contextrec.kernels.scratch import empty_slots
from contextrec.kernels.sparse import Sparse
from contextrec.models.base import Scorer
from contextrec.models.neighbors import thinned
from contextrec.models.retrieval import AdditiveForm, SparseTerm

FIRST_HOP = 20  # items from which a second hop starts
LARGEST_ORDER = 2000  # lines of one order that are paired with others


def viewed(batch: Batch, view: View, *, rated: bool) -> Sparse:
    """Return queries x items: the weight of each item in that part of the query. With no carts, `cart` is `recent`."""
    if view == "all":
        return batch.histories.strengths
    if view == "cart" and batch.carts is not None:
        return batch.carts
    timeline = batch.in_steps(rated=rated)
    return timeline.last if view == "last" else timeline.recent


def weights_of_history(query: Batch, view: View, *, rated: bool) -> Floats:
    """Return the weight that a view gives to each entry of one query's history."""
    history = query.histories.strengths.indices
    weights = viewed(query, view, rated=rated)
    entries = np.searchsorted(history, weights.indices)
    return np.bincount(entries, weights.values, minlength=len(history)).astype(np.float32)


def check_ordered(data: TrainingData, model: str) -> None:
    """Refuse data whose events have no order, for a model that learns from it."""
    if not data.is_ordered:
        text = (
            "{model} needs the order of events. "
            "Name a column with {--column:timestamp=NAME} or {--column:position=NAME}."
        )
        raise DataError(text, code="needs_order", model=model)


def steps_of(part: Dataset) -> Steps:
    """Return a part's steps, with a huge order thinned out."""
    return Steps(thinned(part.timeline.steps, LARGEST_ORDER), part.timeline.step_user)


def neighbors_in_window(
    data: TrainingData, steps: Callable[[Dataset], Steps], window: Window, *, damping: float, k: int
) -> Sparse:
    """Return items x items: for each item, the k others that lie most often within a window from it.

    Each count is divided by the root of the first item's popularity, and by the second's to the power `damping`.
    """
    # The 1 keeps a pair that was seen once from looking like a perfect match.
    popularity = (1 + data.item_sums(lambda part: steps(part).items, power=2)).astype(np.float32)
    counts = data.nearest_in_window(steps, window, k, scale=popularity ** -np.float32(damping))
    return counts.scaled(rows=popularity**-0.5)


@stored("scorer/related")
@dataclass(frozen=True)
class RelatedItemsScorer(Scorer):
    """`sum_j v_j w_ji`, where v is a view of the query. An item that is related to none of it has no score."""

    weights: Sparse
    view: View
    rated: bool

    def least_block(self) -> int:
        """A few, as the weights are sparse."""
        return 4

    def score(self, batch: Batch) -> Floats:
        """See `Scorer.score`."""
        return times_sparse(viewed(batch, self.view, rated=self.rated), self.weights, empty=np.nan)

    def score_sparse(self, batch: Batch) -> Sparse:
        """See `Scorer.score_sparse`."""
        return viewed(batch, self.view, rated=self.rated) @ self.weights

    def additive_form(self) -> AdditiveForm:
        """See `Scorer.additive_form`."""
        return AdditiveForm(sparse=(SparseTerm(self.score_sparse),))

    def contributions(self, query: Batch, items: Ints) -> Floats:
        """See `Scorer.contributions`."""
        history = query.histories.strengths.indices
        in_view = weights_of_history(query, self.view, rated=self.rated)
        contributions = np.zeros((len(items), len(history)), np.float32)
        counted = np.flatnonzero(in_view)
        contributions[:, counted] = columns_of(self.weights.take(history[counted]), items).T * in_view[counted]
        return contributions

    def similar(self, items: Ints) -> Floats:
        """See `Scorer.similar`."""
        return self.weights.take(items).dense(np.nan)


@stored("scorer/two-hops")
@dataclass(frozen=True)
class TwoHopScorer(Scorer):
    """The items that are related to the query's best related items. It reaches further where data is sparse."""

    first: RelatedItemsScorer

    def score(self, batch: Batch) -> Floats:
        """See `Scorer.score`."""
        return self.score_sparse(batch).dense(np.nan)

    def score_sparse(self, batch: Batch) -> Sparse:
        """See `Scorer.score_sparse`."""
        related = self.first.score_sparse(batch)
        slots = empty_slots(related.width)
        none_barred = Sparse.empty(batch.size, related.width)
        best = np.full((batch.size, FIRST_HOP), -1, np.int32)
        propose(related, none_barred, NO_BOOSTS, slots, best)
        starts = union(best, related.width)
        start_scores = related.values[locate(related, starts, slots)]
        return starts.with_values(start_scores) @ self.first.weights


@stored("scorer/linear")
@dataclass(frozen=True)
class LinearScorer(Scorer):
    """`v B`, where v is a view of the query and B is dense, over the most popular items."""

    weights: Floats
    """From an item of the view to a target item, both by slot."""
    slots: Ints
    """Each item's row and column in `weights`, or -1 if it was left out."""
    view: View
    rated: bool

    def score(self, batch: Batch) -> Floats:
        """See `Scorer.score`."""
        return self.score_sparse(batch).dense(np.nan)

    def score_sparse(self, batch: Batch) -> Sparse:
        """See `Scorer.score_sparse`."""
        inputs = in_slots(viewed(batch, self.view, rated=self.rated), self.slots, len(self.weights))
        scores = of_columns(times_dense(inputs, self.weights), self._modelled, len(self.slots))
        has_inputs = inputs.lengths() > 0
        return scores.where(np.repeat(has_inputs, len(self._modelled)))

    def additive_form(self) -> AdditiveForm:
        """See `Scorer.additive_form`."""
        return AdditiveForm(sparse=(SparseTerm(self.score_sparse),))

    @cached_property
    def _modelled(self) -> Ints:
        return np.flatnonzero(self.slots >= 0)

    def contributions(self, query: Batch, items: Ints) -> Floats:
        """See `Scorer.contributions`."""
        sources = self.slots[query.histories.strengths.indices]
        targets = self.slots[items, None]
        related = np.where((sources >= 0) & (targets >= 0), self.weights[sources, targets], np.float32(0))
        return related * weights_of_history(query, self.view, rated=self.rated)


def head_slots(data: TrainingData, size: int) -> Ints:
    """Return a slot for each of the `size` items with most steps, in the order of their indices, and -1 for others."""
    popularity = data.item_sums(lambda part: part.timeline.steps, power=0)
    head = np.sort(np.argsort(-popularity, kind="stable")[:size])
    slots = np.full(len(popularity), -1, np.int32)
    slots[head] = np.arange(len(head))
    return slots


def in_slots(matrix: Sparse, slots: Ints, size: int) -> Sparse:
    """Return the matrix with slots for columns, and without the items that have none."""
    kept = matrix.where(slots[matrix.indices] >= 0)
    return Sparse(kept.indptr, slots[kept.indices].astype(np.uint32), kept.values, size)
