"""AsySVD: rating prediction with a user made only of the items that they rated (Koren 2008)."""

from dataclasses import dataclass

import numpy as np

from contextrec.core.errors import SettingError
from contextrec.core.progress import track
from contextrec.core.settings import setting
from contextrec.core.stored import stored
from contextrec.data.dataset import Dataset
from contextrec.data.histories import Histories
from contextrec.data.query import Batch
from contextrec.data.training_data import TrainingData
from contextrec.kernels import asymmetric
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.products import dense_product, times_dense
from contextrec.models.base import Model, Remark
from contextrec.models.baseline import Baseline
from contextrec.models.factors import FactorScorer

START_SPREAD = 0.01


@stored("scorer/asysvd")
@dataclass(frozen=True)
class AsySVDScorer(FactorScorer):
    x: Floats
    y: Floats
    baseline: Baseline

    def fold_in(self, histories: Histories) -> Floats:
        residuals, _ = self.baseline.residuals(histories)
        rated = residuals.with_values(np.ones_like(residuals.values))
        norms = np.maximum(residuals.lengths(), 1).astype(np.float32) ** -0.5
        return np.asarray((times_dense(residuals, self.x) + times_dense(rated, self.y)) * norms[:, None])

    def score(self, batch: Batch) -> Floats:
        scores = super().score(batch)
        scores += self.baseline.residuals(batch.histories)[1][:, None]
        scores += self.baseline.item_biases
        return scores

    def contributions(self, query: Batch, items: Ints) -> Floats:
        (_, rated, residuals, _), _ = self.baseline.residuals(query.histories)
        terms = (residuals[:, None] * self.x[rated] + self.y[rated]) / max(len(rated), 1) ** 0.5
        return self.baseline.spread(dense_product(self.items[items], terms.T), query.histories)

    def remark(self, query: Batch, item: int) -> Remark | None:
        return self.baseline.remark(item)


@stored("model/asysvd")
@dataclass(frozen=True)
class AsySVD(Model):
    """`b_ui + q_i . p_u`, where `p_u = n_u^-1/2 sum_j ((r_uj - b_uj) x_j + y_j)` over the user's ratings."""

    factors: int = setting(200, "length of each item's three vectors", 1)
    epochs: int = setting(10, "passes over the ratings", 1, 10_000)
    learning_rate: float = setting(0.002, "size of a gradient step", high=1, above=True)
    regularization: float = setting(0.04, "weight decay")
    predicts = finds_similar = True

    def fit(self, data: Dataset, seed: int) -> AsySVDScorer:
        baseline, random = Baseline.of(data), np.random.default_rng(seed)
        residuals, _ = baseline.residuals(data.histories)
        # The rate suits a scale of 1 to 5, so train on that scale whatever the data's own.
        unit = (data.feedback.high - data.feedback.low) / 4 if data.feedback.rated else 1
        residuals = residuals.with_values(residuals.values / unit)
        q, x, y = START_SPREAD * random.standard_normal((3, len(data.items), self.factors), np.float32)
        for _ in track(range(self.epochs), "AsySVD", self.epochs):
            order = random.permutation(residuals.height)
            asymmetric.epoch(residuals, order, q, x, y, self.learning_rate, self.regularization)
        if not all(np.abs(part).max() < 1e6 for part in (q, x, y)):
            raise SettingError(f"AsySVD diverged at learning_rate={self.learning_rate:g}. Lower it.", "learning_rate")
        return AsySVDScorer(q, None, x, y * np.float32(unit), baseline).cached(data)

    def memory(self, data: TrainingData) -> float:
        return 4.0 * self.factors * (6 * len(data.items) + 3 * len(data.users))
