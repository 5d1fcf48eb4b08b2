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
from contextrec.kernels.causes import sum_by_column
from contextrec.kernels.jit import Flags, Floats, Ints
from contextrec.kernels.products import times_dense, times_sparse
from contextrec.kernels.proposals import largest_in_rows, of_columns, rows_and_columns
from contextrec.kernels.sparse import Sparse
from contextrec.models.base import Scorer
from contextrec.models.neighbors import thinned
from contextrec.models.retrieval import AdditiveForm, SparseTerm
from contextrec.models.similar_items import Neighbors, best_of_sparse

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


def by_history_item(query: Batch, view: Sparse, related: Floats) -> Floats:
    """Return listed items x the items of one query's history: what each adds to a score that goes by a view of it.

    Args:
        query: A batch of one.
        view: Its `viewed` items.
        related: The entries of the view x the listed items: what each adds for a weight of 1.
    """
    history = query.histories.strengths.indices
    return sum_by_column(related, view.values, history.searchsorted(view.indices), len(history))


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
        # A second hop starts from these scores, and its first may be another scorer with the same weights.
        key = (id(self.weights.values), self.view)
        return batch.once(key, lambda: viewed(batch, self.view, rated=self.rated) @ self.weights)

    def additive_form(self) -> AdditiveForm:
        """See `Scorer.additive_form`."""
        return AdditiveForm(sparse=(SparseTerm(self.score_sparse),))

    def contributions(self, query: Batch, items: Ints) -> Floats:
        """See `Scorer.contributions`."""
        view = viewed(query, self.view, rated=self.rated)
        return by_history_item(query, view, rows_and_columns(self.weights, view.indices, items))

    def similar(self, items: Ints) -> Floats:
        """See `Scorer.similar`."""
        return self.weights.take(items).dense(np.nan)

    def most_similar(self, items: Ints, k: int, allowed: Flags | None) -> Neighbors:
        """See `Scorer.most_similar`."""
        return best_of_sparse(self.weights.take(items), items, k, allowed)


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
        return largest_in_rows(self.first.score_sparse(batch), FIRST_HOP) @ self.first.weights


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
        inputs = viewed(batch, self.view, rated=self.rated)
        if len(self.weights) < len(self.slots):
            inputs = in_slots(inputs, self.slots, len(self.weights))
        scores = of_columns(times_dense(inputs, self.weights), self._modelled, len(self.slots))
        has_inputs = inputs.lengths() > 0
        return scores if has_inputs.all() else scores.where(has_inputs.repeat(len(self._modelled)))

    def additive_form(self) -> AdditiveForm:
        """See `Scorer.additive_form`."""
        return AdditiveForm(sparse=(SparseTerm(self.score_sparse),))

    @cached_property
    def _modelled(self) -> Ints:
        return np.flatnonzero(self.slots >= 0).astype(np.uint32)

    def contributions(self, query: Batch, items: Ints) -> Floats:
        """See `Scorer.contributions`."""
        view = viewed(query, self.view, rated=self.rated)
        sources, targets = self.slots.take(view.indices)[:, None], self.slots.take(items)
        related = np.where((sources >= 0) & (targets >= 0), self.weights[sources, targets], np.float32(0))
        return by_history_item(query, view, related)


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
