"""NNCosNgbr: item neighbours by cosine, not normalised (Cremonesi, Koren and Turrin 2010)."""

from dataclasses import dataclass

import numpy as np

from contextrec.data.dataset import Dataset
from contextrec.kernels.similarity import Measure, nearest
from contextrec.models.base import Model
from contextrec.models.baseline import Baseline
from contextrec.models.neighbors import Neighbors, ResidualNeighbors, neighbor_memory
from contextrec.settings import setting


@dataclass(frozen=True)
class NNCosNgbr(Model):
    """`sum_j d_ij r_uj`, over the neighbours j of i that the user rated.

    d is the cosine of two zero-filled rating columns, times `n / (n + shrinkage)` for n common raters.
    """

    neighbors: int = setting(20, "neighbours that each target item keeps", 1)
    shrinkage: float = setting(100.0, "common raters at which a similarity counts half")
    residuals: bool = setting(False, "sum `r_uj - b_uj` and add `b_ui`, in place of raw ratings")
    finds_similar = True

    def fit(self, data: Dataset, seed: int) -> Neighbors:
        ratings = data.histories.strengths
        unit = ratings.scaled(columns=np.maximum(ratings.column_sums(ratings.values**2), 1e-12) ** -0.5)
        weights = nearest(unit, self.neighbors, Measure(shrinkage=self.shrinkage)).transposed()
        return ResidualNeighbors(weights, Baseline.of(data), False) if self.residuals else Neighbors(weights)

    def memory(self, data: Dataset) -> float:
        return neighbor_memory(data, self.neighbors)
