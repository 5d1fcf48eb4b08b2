"""SameOrder: the items that share orders with those in the cart."""

from dataclasses import dataclass

import numpy as np

from contextrec.core.errors import DataError
from contextrec.core.settings import setting
from contextrec.core.stored import stored
from contextrec.data.dataset import Dataset
from contextrec.data.training_data import TrainingData
from contextrec.kernels.ridge import ridge_weights
from contextrec.models.base import Model
from contextrec.models.related import LinearScorer, RelatedItemsScorer, head_slots, in_slots, neighbors_in_window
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
    finds_similar = True
    scenarios = ("home", "cart")

    def fit(self, data: Dataset, seed: int) -> RelatedItemsScorer:
        """Count the pairs of items within each order."""
        check_has_orders(data, self.name())
        orders, timeline = data.timeline.steps, data.timeline
        if self.half_life is not None:
            recency = data.recency(self.half_life, timeline.events.column("time")[timeline.starts_step])
            orders = orders.scaled(rows=np.sqrt(recency + LEAST_RECENCY))  # each count multiplies two of these
        weights = neighbors_in_window(
            orders, timeline.step_user, np.array([0]), np.ones(1), damping=0.5, k=self.neighbors
        )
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
