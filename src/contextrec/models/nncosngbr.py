"""NNCosNgbr: item neighbours by cosine, not normalised (Cremonesi, Koren and Turrin 2010)."""

from dataclasses import dataclass

import numpy as np

from contextrec.core.settings import setting
from contextrec.core.stored import stored
from contextrec.data.dataset import Dataset
from contextrec.data.training_data import TrainingData, strengths_of
from contextrec.kernels.similarity import Measure
from contextrec.models.base import Model, SearchSpace
from contextrec.models.baseline import Baseline
from contextrec.models.neighbors import (
    ItemKNNScorer,
    ResidualKNNScorer,
    neighbor_memory,
    neighbor_seconds,
    usual_max_targets,
    with_strongest_targets,
)


@stored("model/nncosngbr")
@dataclass(frozen=True)
class NNCosNgbr(Model):
    """`sum_j d_ij r_uj`, over the neighbours j of i that the user rated.

    d is the cosine of two zero-filled rating columns, times `n / (n + shrinkage)` for n common raters.

    Example:
        >>> import contextrec as cr
        >>> recommender = cr.fit(cr.datasets.demo(), cr.NNCosNgbr(neighbors=50), rerank=None)
        >>> len(recommender.recommend("42", n=3))
        3
    """

    neighbors: int = setting(20, "neighbours that each target item keeps", 1)
    shrinkage: float = setting(100.0, "common raters at which a similarity counts half")
    residuals: bool = setting(default=False, about="sum `r_uj - b_uj` and add `b_ui`, in place of raw ratings")
    max_targets: int | None = setting(None, "targets that each history item keeps, which bounds the cost of a list", 1)
    finds_similar = distributes = True

    def fit(self, data: TrainingData, seed: int) -> ItemKNNScorer:
        """Find each item's neighbours."""
        scale = np.maximum(data.item_sums(strengths_of, power=2), 1e-12) ** -0.5
        measure = Measure(shrinkage=self.shrinkage)
        by_target = data.nearest(lambda part: strengths_of(part).scaled(columns=scale), self.neighbors, measure)
        weights = with_strongest_targets(by_target.transposed(), self.max_targets)
        if self.residuals:
            return ResidualKNNScorer(weights, Baseline.of(data), averaged=False)
        return ItemKNNScorer(weights)

    @classmethod
    def search_space(cls, data: Dataset, memory: float) -> SearchSpace:
        """See `Model.search_space`."""
        grid = {"neighbors": (10, 20, 60, 200, 600), "shrinkage": (0.0, 8.0, 30.0, 100.0, 400.0)}
        start = cls(neighbors=60, shrinkage=30.0, max_targets=usual_max_targets(data))
        return SearchSpace(start, grid, neighbor_seconds(data))

    def memory(self, data: TrainingData) -> float:
        """See `Model.memory`."""
        return neighbor_memory(data, self.neighbors)
