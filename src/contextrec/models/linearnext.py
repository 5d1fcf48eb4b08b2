"""LinearNext: each step as a ridge regression on the steps before it."""

from dataclasses import dataclass

import numpy as np

from contextrec.core.settings import setting
from contextrec.core.stored import stored
from contextrec.data.dataset import Dataset
from contextrec.data.timeline import DECAY
from contextrec.data.training_data import TrainingData
from contextrec.kernels.inverse import times_in_bands, whole_inverse
from contextrec.kernels.jit import Floats
from contextrec.kernels.sequences import prefix_products
from contextrec.models.base import Model
from contextrec.models.related import LinearScorer, check_ordered, head_slots, in_slots, steps_of


@stored("model/linearnext")
@dataclass(frozen=True)
class LinearNext(Model):
    """`v B`, where v weighs the query's latest steps and `B = (S'S + regularization I)^-1 S'T`.

    Each row of T is a step of the training data, and the same row of S weighs the steps before it as v does.

    Example:
        >>> import contextrec as cr
        >>> visits = {"session": [1, 1, 2, 2], "item": ["a", "b", "a", "b"], "position": [1, 2, 1, 2]}
        >>> cr.fit(cr.read(visits), "linearnext", None).recommend(history=["a"], scenario="next")[0]["item"]
        'b'
    """

    regularization: float = setting(200.0, "ridge penalty", above=True)
    max_items: int = setting(4096, "model only this many of the most popular items", 1)
    distributes = True
    scenarios = ("home", "next")

    def fit(self, data: TrainingData, seed: int) -> LinearScorer:
        """Solve the regression."""
        check_ordered(data, self.name())
        size = min(self.max_items, len(data.items))
        slots = head_slots(data, size)

        def products(part: Dataset) -> Floats:
            steps = steps_of(part)
            return prefix_products(in_slots(steps.items, slots, size), steps.user, DECAY)

        gram, targets = np.require(data.total(products), requirements="W")
        weights = times_in_bands(whole_inverse(gram, ridge=self.regularization), targets)
        return LinearScorer(weights, slots, "recent", data.feedback.rated)

    def memory(self, data: TrainingData) -> float:
        """See `Model.memory`."""
        return 16.0 * min(self.max_items, len(data.items)) ** 2
