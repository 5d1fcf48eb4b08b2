"""Transitions: the items that people chose soon after the query's latest ones."""

from dataclasses import dataclass

import numpy as np

from contextrec.core.settings import setting
from contextrec.core.stored import stored
from contextrec.data.partitioned import Window
from contextrec.data.training_data import TrainingData
from contextrec.models.base import Model
from contextrec.models.neighbors import neighbor_memory
from contextrec.models.related import RelatedItemsScorer, check_ordered, neighbors_in_window, steps_of


@stored("model/transitions")
@dataclass(frozen=True)
class Transitions(Model):
    """`sum_j v_j c_ji / (n_j^1/2 n_i^damping)`, where v weighs the query's latest steps.

    c counts how often i came after j, and a pair that lies d steps apart counts 1/d. n is an item's popularity.

    Example:
        >>> import contextrec as cr
        >>> visits = {"session": [1, 1, 2, 2], "item": ["a", "b", "a", "b"], "position": [1, 2, 1, 2]}
        >>> cr.fit(cr.read(visits), "transitions", None).recommend(history=["a"], scenario="next")[0]["item"]
        'b'
    """

    window: int = setting(10, "how many steps later an item may come", 1, 1000)
    neighbors: int = setting(200, "following items that each item keeps", 1)
    damping: float = setting(0.3, "how strongly popular items are held back", high=2)
    backward: bool = setting(default=False, about="count what came before an item, and not what came after it")
    finds_similar = distributes = True
    scenarios = ("home", "next")

    def fit(self, data: TrainingData, seed: int) -> RelatedItemsScorer:
        """Count the pairs of steps within the window."""
        check_ordered(data, self.name())
        distances = np.arange(1, self.window + 1)
        window = Window(-distances if self.backward else distances, weights=(1 / distances).astype(np.float32))
        weights = neighbors_in_window(data, steps_of, window, damping=self.damping, k=self.neighbors)
        return RelatedItemsScorer(weights, "recent", data.feedback.rated)

    def memory(self, data: TrainingData) -> float:
        """See `Model.memory`."""
        return neighbor_memory(data, self.neighbors)
