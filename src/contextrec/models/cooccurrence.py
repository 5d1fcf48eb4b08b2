"""Cooccurrence: the items that the same people chose, at any time."""

from dataclasses import dataclass

import numpy as np

from contextrec.core.settings import setting
from contextrec.core.stored import stored
from contextrec.data.dataset import Dataset
from contextrec.data.training_data import TrainingData
from contextrec.kernels.similarity import DOT
from contextrec.kernels.sparse import Sparse
from contextrec.models.base import Model
from contextrec.models.neighbors import LONGEST_HISTORY, neighbor_memory, thinned
from contextrec.models.related import RelatedItemsScorer


@stored("model/cooccurrence")
@dataclass(frozen=True)
class Cooccurrence(Model):
    """The sum over the history of the cosine between two items' users. A user with n items counts `n^-1/2`.

    Each item of the history keeps its own neighbours, so that a history of one item has as many as any.
    """

    neighbors: int = setting(200, "neighbours that each item keeps", 1)
    finds_similar = distributes = True
    named = False

    def fit(self, data: TrainingData, seed: int) -> RelatedItemsScorer:
        """Find each item's neighbours."""
        scale = (1 + data.item_sums(_chosen, 2)).astype(np.float32) ** -0.5
        weights = data.nearest(_chosen, self.neighbors, DOT, scale=scale).scaled(rows=scale)
        return RelatedItemsScorer(weights, "all", data.feedback.rated)

    def memory(self, data: TrainingData) -> float:
        """See `Model.memory`."""
        return neighbor_memory(data, self.neighbors)


def _chosen(part: Dataset) -> Sparse:
    strengths = part.histories.strengths
    chosen = strengths.where(strengths.values > 0)
    weights = (1.0 + chosen.lengths()) ** -0.25  # each count multiplies two of these
    return thinned(chosen.with_values(np.repeat(weights, chosen.lengths())), LONGEST_HISTORY)
