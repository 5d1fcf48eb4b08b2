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

START_SPREAD = 0.01  # the standard deviation of the random first vectors
USUAL_RANGE = 4  # of ratings from 1 to 5
DIVERGED = 1e6


@stored("scorer/asysvd")
@dataclass(frozen=True)
class AsySVDScorer(FactorScorer):
    """A fitted `AsySVD`."""

    x: Floats
    """Items x factors: what each unit of a rating's residual adds to the profile."""
    y: Floats
    """Items x factors: what having rated the item adds."""
    baseline: Baseline

    def fold_in(self, histories: Histories) -> Floats:
        """Return `p_u` for each history."""
        residuals, _ = self.baseline.residuals(histories)
        rated = residuals.with_values(np.ones_like(residuals.values))
        norms = np.maximum(residuals.lengths(), 1).astype(np.float32) ** -0.5
        return np.asarray((times_dense(residuals, self.x) + times_dense(rated, self.y)) * norms[:, None])

    def score(self, batch: Batch) -> Floats:
        """See `Scorer.score`."""
        scores = super().score(batch)
        _, user_levels = self.baseline.residuals(batch.histories)
        scores += user_levels[:, None]
        scores += self.baseline.item_biases
        return scores

    def score_candidates(self, batch: Batch, candidates: Ints) -> Floats:
        """See `Scorer.score_candidates`."""
        _, user_levels = self.baseline.residuals(batch.histories)
        scores = super().score_candidates(batch, candidates)
        scores += user_levels[:, None]
        scores += self.baseline.item_biases[candidates]
        return scores

    def contributions(self, query: Batch, items: Ints) -> Floats:
        """See `Scorer.contributions`."""
        residuals, _ = self.baseline.residuals(query.histories)
        rated = residuals.indices
        terms = (residuals.values[:, None] * self.x[rated] + self.y[rated]) / max(len(rated), 1) ** 0.5
        return self.baseline.spread(dense_product(self.items[items], terms.T), query.histories)

    def remark(self, query: Batch, item: int) -> Remark | None:
        """See `Scorer.remark`."""
        return self.baseline.remark(item)


@stored("model/asysvd")
@dataclass(frozen=True)
class AsySVD(Model):
    """`b_ui + q_i . p_u`, where `p_u = n_u^-1/2 sum_j ((r_uj - b_uj) x_j + y_j)` over the user's ratings.

    Example:
        >>> import contextrec as cr
        >>> recommender = cr.fit(cr.datasets.demo(), cr.AsySVD(factors=8), rerank=None)
        >>> 1 <= recommender.predict([("42", "7")])[0].prediction <= 5
        True
    """

    factors: int = setting(200, "length of each item's three vectors", 1)
    epochs: int = setting(10, "passes over the ratings", 1, 10_000)
    learning_rate: float = setting(0.002, "size of a gradient step", high=1, above=True)
    regularization: float = setting(0.04, "weight decay")
    predicts = finds_similar = True

    def fit(self, data: Dataset, seed: int) -> AsySVDScorer:
        """Learn the vectors by stochastic gradient descent."""
        baseline, random = Baseline.of(data), np.random.default_rng(seed)
        residuals, _ = baseline.residuals(data.histories)
        # The rate suits a scale of 1 to 5, so train on that scale whatever the data's own.
        unit = (data.feedback.high - data.feedback.low) / USUAL_RANGE if data.feedback.rated else 1
        residuals = residuals.with_values(residuals.values / unit)
        q, x, y = START_SPREAD * random.standard_normal((3, len(data.items), self.factors), np.float32)
        for _ in track(range(self.epochs), "AsySVD", self.epochs):
            order = random.permutation(residuals.height)
            asymmetric.epoch(residuals, order, q, x, y, self.learning_rate, self.regularization)
        if not all(np.abs(vectors).max() < DIVERGED for vectors in (q, x, y)):
            text = "AsySVD diverged at learning_rate={rate:g}. Lower it."
            raise SettingError(text, "learning_rate", code="diverged", rate=self.learning_rate)
        return AsySVDScorer(items=q, users=None, x=x, y=y * np.float32(unit), baseline=baseline).cached(data)

    def memory(self, data: TrainingData) -> float:
        """See `Model.memory`."""
        return 4.0 * self.factors * (6 * len(data.items) + 3 * len(data.users))
