"""CorNgbr: item neighbours by Pearson correlation (Koren 2008)."""

from dataclasses import dataclass

from contextrec.core.settings import setting
from contextrec.core.stored import stored
from contextrec.data.dataset import Dataset
from contextrec.data.training_data import TrainingData
from contextrec.kernels.similarity import COSINE, Measure
from contextrec.kernels.sparse import Sparse
from contextrec.models.base import Model
from contextrec.models.baseline import Baseline
from contextrec.models.neighbors import ResidualKNNScorer, neighbor_memory


@stored("model/corngbr")
@dataclass(frozen=True)
class CorNgbr(Model):
    """`b_ui + sum_j d_ij (r_uj - b_uj) / sum_j d_ij`, over the neighbours j of i that the user rated.

    d is the correlation of baseline residuals over the n common raters, times `n / (n + shrinkage)`.

    Example:
        >>> import contextrec as cr
        >>> recommender = cr.fit(cr.datasets.demo(), cr.CorNgbr(neighbors=50), rerank=None)
        >>> 1 <= recommender.predict([("42", "7")])[0].prediction <= 5
        True
    """

    neighbors: int = setting(200, "positive neighbours that each target item keeps", 1)
    shrinkage: float = setting(100.0, "common raters at which a similarity counts half")
    predicts = finds_similar = distributes = True

    def fit(self, data: TrainingData, seed: int) -> ResidualKNNScorer:
        """Find each item's neighbours."""
        baseline = Baseline.of(data)

        def residuals_of(part: Dataset) -> Sparse:
            residuals, _ = baseline.residuals(part.histories)
            return residuals

        by_target = data.nearest(residuals_of, self.neighbors, Measure(COSINE, self.shrinkage))
        return ResidualKNNScorer(by_target.transposed(), baseline, averaged=True)

    def memory(self, data: TrainingData) -> float:
        """See `Model.memory`."""
        return neighbor_memory(data, self.neighbors)
