"""SameOrder: the items that share orders with those in the cart."""

from dataclasses import dataclass

import numpy as np

from contextrec.core.errors import DataError
from contextrec.core.settings import setting
from contextrec.core.stored import stored
from contextrec.data.dataset import Dataset
from contextrec.data.partitioned import Steps, Window
from contextrec.data.training_data import TrainingData
from contextrec.kernels.ridge import from_gram, ridge_weights
from contextrec.kernels.similarity import lower_similarities
from contextrec.kernels.sparse import Sparse
from contextrec.models.base import Model
from contextrec.models.neighbors import neighbor_memory
from contextrec.models.related import (
    LinearScorer,
    RelatedItemsScorer,
    head_slots,
    in_slots,
    neighbors_in_window,
    steps_of,
)
from contextrec.models.toppop import LEAST_RECENCY


@stored("model/sameorder")
@dataclass(frozen=True)
class SameOrder(Model):
    """The sum over the cart of the cosine between two items' orders. An order of n items counts 1/n.

    With no cart, the query's latest steps stand in for one.

    Example:
        >>> import contextrec as cr
        >>> orders = {"order": [1, 1, 2, 2, 3], "item": ["tea", "milk", "tea", "milk", "jam"]}
        >>> cr.fit(cr.read(orders), "sameorder", None).recommend(cart=["tea"])[0]["item"]
        'milk'
    """

    neighbors: int = setting(200, "neighbours that each item keeps", 1)
    half_life: float | None = setting(None, "days after which an order counts half", above=True)
    finds_similar = distributes = True
    scenarios = ("home", "cart")

    def fit(self, data: TrainingData, seed: int) -> RelatedItemsScorer:
        """Count the pairs of items within each order."""
        check_has_orders(data, self.name())
        same_step = Window(distances=np.array([0]), weights=np.ones(1, np.float32))
        weights = neighbors_in_window(data, self._orders, same_step, damping=0.5, k=self.neighbors)
        return RelatedItemsScorer(weights, "cart", data.feedback.rated)

    def memory(self, data: TrainingData) -> float:
        """See `Model.memory`."""
        return neighbor_memory(data, self.neighbors)

    def _orders(self, part: Dataset) -> Steps:
        orders = steps_of(part)
        if self.half_life is None:
            return orders
        timeline = part.timeline
        recency = part.recency(self.half_life, timeline.events.column("time")[timeline.starts_step])
        roots = np.sqrt(recency + LEAST_RECENCY)  # each count multiplies two of these
        return orders._replace(items=orders.items.scaled(rows=roots))


@stored("model/orderease")
@dataclass(frozen=True)
class OrderEASE(Model):
    """EASE with orders in place of users: each item of an order as a ridge regression on its other items.

    Example:
        >>> import contextrec as cr
        >>> orders = {"order": [1, 1, 2, 2, 3], "item": ["tea", "milk", "tea", "milk", "jam"]}
        >>> cr.fit(cr.read(orders), "orderease", None).recommend(cart=["tea"])[0]["item"]
        'milk'
    """

    regularization: float = setting(30.0, "ridge penalty", above=True)
    max_items: int = setting(4096, "model only this many of the most popular items", 1)
    distributes = True
    scenarios = ("home", "cart")

    def fit(self, data: TrainingData, seed: int) -> LinearScorer:
        """Solve the regression. An order of n items weighs `n^-1/2`."""
        check_has_orders(data, self.name())
        size = min(self.max_items, len(data.items))
        slots = head_slots(data, size)

        def inputs(part: Dataset) -> Sparse:
            orders = steps_of(part).items
            return in_slots(orders.with_values(np.sqrt(orders.values)), slots, size)

        penalties = np.full(size, self.regularization)
        if isinstance(data, Dataset):
            weights, _ = ridge_weights(inputs(data), penalties)
        else:
            gram = data.total(lambda part: lower_similarities(inputs(part)))
            weights, _ = from_gram(gram, penalties)
        return LinearScorer(weights, slots, "cart", data.feedback.rated)

    def memory(self, data: TrainingData) -> float:
        """See `Model.memory`."""
        return 8.0 * min(self.max_items, len(data.items)) ** 2


def check_has_orders(data: TrainingData, model: str) -> None:
    """Refuse data that does not say which items were ordered together."""
    if not data.has_orders:
        text = "{model} needs orders. Name the column of their ids with {--column:order=NAME}."
        raise DataError(text, code="needs_orders", model=model)
