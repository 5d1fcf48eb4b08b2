"""RP3beta: a random walk from item to user to item (Paudel, Christoffel, Newell and Bernstein 2016)."""

from dataclasses import dataclass

import numpy as np

from contextrec.core.settings import setting
from contextrec.core.stored import stored
from contextrec.data.dataset import Dataset
from contextrec.data.training_data import TrainingData, strengths_of
from contextrec.kernels.similarity import DOT
from contextrec.kernels.sparse import Sparse
from contextrec.models.base import Model, SearchSpace
from contextrec.models.neighbors import (
    ItemKNNScorer,
    neighbor_memory,
    neighbor_seconds,
    usual_max_targets,
    with_strongest_targets,
)


@stored("model/rp3beta")
@dataclass(frozen=True)
class RP3beta(Model):
    """`sum_j w_ji s_uj`, where `w_ji = sum_v (P(v|j) P(i|v))^alpha / popularity_i^beta`.

    Each step's probability follows the strengths s, and popularity is their sum.

    Example:
        >>> import contextrec as cr
        >>> recommender = cr.fit(cr.datasets.demo(), cr.RP3beta(beta=0.5), rerank=None)
        >>> len(recommender.recommend("42", n=3))
        3
    """

    neighbors: int = setting(100, "neighbours that each target item keeps", 1)
    alpha: float = setting(0.7, "power of each step's probability", high=3, above=True)
    beta: float = setting(0.3, "how strongly popular targets are held back", high=3)
    max_targets: int | None = setting(None, "targets that each history item keeps, which bounds the cost of a list", 1)
    finds_similar = distributes = True

    def fit(self, data: TrainingData, seed: int) -> ItemKNNScorer:
        """Keep the likeliest walks to each item."""

        def steps(part: Dataset) -> Sparse:
            # With each user's share split between the two steps, the sum over users is symmetric.
            strengths = strengths_of(part)
            of_users = np.maximum(strengths.row_sums(strengths.values), 1e-6)
            return strengths.with_values(strengths.values**self.alpha).scaled(rows=of_users ** (-self.alpha / 2))

        of_items = np.maximum(data.item_sums(strengths_of), 1e-6)
        by_target = data.nearest(steps, self.neighbors, DOT, scale=of_items**-self.alpha)
        weights = by_target.scaled(rows=of_items**-self.beta).transposed()
        return ItemKNNScorer(with_strongest_targets(weights, self.max_targets))

    @classmethod
    def search_space(cls, data: Dataset, memory: float) -> SearchSpace:
        """See `Model.search_space`."""
        grid = {
            "beta": (0.0, 0.15, 0.3, 0.45, 0.6, 0.8),
            "alpha": (0.3, 0.5, 0.7, 1.0),
            "neighbors": (20, 60, 200, 600),
        }
        start = cls(neighbors=200, alpha=0.7, beta=0.3, max_targets=usual_max_targets(data))
        return SearchSpace(start, grid, neighbor_seconds(data))

    def memory(self, data: TrainingData) -> float:
        """See `Model.memory`."""
        return neighbor_memory(data, self.neighbors)
