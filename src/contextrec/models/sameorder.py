"""SameOrder: the items that share orders with those in the cart."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from contextrec.core.errors import DataError
from contextrec.core.settings import setting
from contextrec.core.stored import stored
from contextrec.data.dataset import DAY, Dataset
from contextrec.data.query import Batch
from contextrec.data.timeline import DECAY, Timeline
from contextrec.data.training_data import TrainingData
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.ridge import ridge_weights
from contextrec.kernels.sparse import Sparse, count_pairs
from contextrec.models.base import Model, Remark, Scorer
from contextrec.models.related import LinearScorer, RelatedItemsScorer, check_ordered, head_slots, in_slots, neighbors_in_window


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
    finds_similar = True
    scenarios = ("home", "cart")

    def fit(self, data: Dataset, seed: int) -> RelatedItemsScorer:
        """Count the pairs of items within each order."""
        check_has_orders(data, self.name())
        weights = neighbors_in_window(data, np.array([0]), np.ones(1), damping=0.5, k=self.neighbors)
        return RelatedItemsScorer(weights, "cart", data.feedback.rated)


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
    scenarios = ("home", "cart")

    def fit(self, data: Dataset, seed: int) -> LinearScorer:
        """Solve the regression. An order of n items weighs `n^-1/2`."""
        check_has_orders(data, self.name())
        orders, size = data.timeline.steps, min(self.max_items, len(data.items))
        slots = head_slots(orders.column_sums(), size)
        inputs = in_slots(orders.with_values(np.sqrt(orders.values)), slots, size)
        weights, _ = ridge_weights(inputs, np.full(size, self.regularization))
        return LinearScorer(weights, slots, "cart", data.feedback.rated)

    def memory(self, data: TrainingData) -> float:
        """See `Model.memory`."""
        return 8.0 * min(self.max_items, len(data.items)) ** 2


def check_has_orders(data: Dataset, model: str) -> None:
    """Refuse data that does not say which items were ordered together."""
    if data.order is None:
        text = "{model} needs orders. Name the column of their ids with {--column:order=NAME}."
        raise DataError(text, code="needs_orders", model=model)
