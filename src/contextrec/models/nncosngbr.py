"""NNCosNgbr: item neighbours by cosine, not normalised (Cremonesi, Koren and Turrin 2010)."""

from dataclasses import dataclass

import numpy as np

from contextrec.core.settings import setting
from contextrec.core.stored import stored
from contextrec.data.training_data import TrainingData, strengths_of
from contextrec.kernels.similarity import Measure
from contextrec.models.base import Model
from contextrec.models.baseline import Baseline
from contextrec.models.neighbors import ItemKNNScorer, ResidualKNNScorer, neighbor_memory


@stored("model/nncosngbr")
@dataclass(frozen=True)
class NNCosNgbr(Model):
    """`sum_j d_ij r_uj`, over the neighbours j of i that the user rated.

    d is the cosine of two zero-filled rating columns, times `n / (n + shrinkage)` for n common raters.
    """

    neighbors: int = setting(20, "neighbours that each target item keeps", 1)
    shrinkage: float = setting(100.0, "common raters at which a similarity counts half")
    residuals: bool = setting(False, "sum `r_uj - b_uj` and add `b_ui`, in place of raw ratings")
    finds_similar = distributes = True

    def fit(self, data: TrainingData, seed: int) -> ItemKNNScorer:
        scale = np.maximum(data.item_sums(strengths_of, 2), 1e-12) ** -0.5
        measure = Measure(shrinkage=self.shrinkage)
        weights = data.nearest(
            lambda part: strengths_of(part).scaled(columns=scale), self.neighbors, measure
        ).transposed()
        return ResidualKNNScorer(weights, Baseline.of(data), False) if self.residuals else ItemKNNScorer(weights)

    def memory(self, data: TrainingData) -> float:
        return neighbor_memory(data, self.neighbors)
