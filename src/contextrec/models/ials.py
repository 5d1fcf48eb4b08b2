"""iALS: weighted matrix factorisation of implicit feedback (Hu, Koren and Volinsky 2008)."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from contextrec.core.progress import track
from contextrec.core.settings import setting
from contextrec.core.stored import stored
from contextrec.data.dataset import Dataset
from contextrec.data.histories import Histories
from contextrec.data.query import Batch
from contextrec.data.training_data import TrainingData, strengths_of
from contextrec.kernels.als import rotate, solve_rows
from contextrec.kernels.blas import blas_threads
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.products import LINE, aligned
from contextrec.kernels.sparse import Sparse
from contextrec.models.base import Model, SearchSpace
from contextrec.models.factors import FactorScorer
from contextrec.models.retrieval import AdditiveForm

TRAINING_STEPS, EXACT_STEPS = 2, 200  # of conjugate gradients, for each row
START_SPREAD = 0.1  # the standard deviation of the random first vectors
LONG_HISTORY = 50  # items, from which a search starts at a higher penalty


def _confidences(strengths: Sparse, scale: float, emphasis: float) -> Sparse:
    return strengths.with_values(scale * strengths.values**emphasis)


def _step(strengths: Sparse, fixed: Floats, rows: Floats, *, diagonal: Floats, scale: float, emphasis: float) -> None:
    solve_rows(_confidences(strengths, scale, emphasis), fixed, diagonal, TRAINING_STEPS, rows)


@stored("scorer/ials")
@dataclass(frozen=True)
class IALSScorer(FactorScorer):
    """A fitted `IALS`."""

    diagonal: Floats
    """The items' Gram matrix plus the penalty. The factors are rotated so that it is diagonal."""
    scale: float
    emphasis: float

    def fold_in(self, histories: Histories) -> Floats:
        """Solve for each history's profile, with the items' factors fixed."""
        confidences = _confidences(histories.strengths, self.scale, self.emphasis)
        profiles = np.zeros((confidences.height, len(self.diagonal)), np.float32)
        solve_rows(confidences, self.items, self.diagonal, EXACT_STEPS, profiles)
        return profiles

    def additive_form(self) -> AdditiveForm:
        """See `Scorer.additive_form`."""
        return self.product_form()

    def contributions(self, query: Batch, items: Ints) -> Floats:
        """See `Scorer.contributions`."""
        # The profile is `system^-1 sum_j c_j y_j`, so item j of the history adds `c_j q_i' system^-1 y_j` to a score.
        confidences = _confidences(query.histories.strengths, self.scale, self.emphasis)
        c, y = confidences.values, self.items[confidences.indices]
        with blas_threads(1):  # on a busy machine, waiting for more threads costs far more than the solve
            system = np.diag(self.diagonal) + (y.T * c) @ y
            solved = np.linalg.solve(system, self.items[items].T)
            return np.asarray(solved.T @ y.T * c)


@stored("model/ials")
@dataclass(frozen=True)
class IALS(Model):
    """`p_u . q_i`, in the form of Rendle, Krichene, Zhang and Koren (2022).

    It minimises `sum_seen c_ui (1 - p_u . q_i)^2 + sum_all (p_u . q_i)^2 + regularization (|P|^2 + |Q|^2)`,
    where a pair of strength s has `c = confidence (s / mean s)^emphasis`.

    Example:
        >>> import contextrec as cr
        >>> recommender = cr.fit(cr.datasets.demo(), cr.IALS(factors=16, epochs=5), rerank=None)
        >>> len(recommender.recommend("42", n=3))
        3
    """

    factors: int = setting(64, "length of each vector", 1, 2048)
    epochs: int = setting(15, "alternations between users and items", 1, 10_000)
    regularization: float = setting(30.0, "ridge penalty", 1e-3)
    confidence: float = setting(2.0, "weight of an average pair, against 1 for any cell", high=1e4, above=True)
    emphasis: float = setting(2.0, "how much more strong pairs weigh", high=4)
    finds_similar = distributes = True

    def fit(self, data: TrainingData, seed: int) -> IALSScorer:
        """Solve for the users and for the items in turn."""
        mean = data.item_sums(strengths_of).sum() / data.item_sums(strengths_of, power=0).sum()
        scale = self.confidence / max(float(mean), 1e-6) ** self.emphasis
        users = aligned(len(data.users), self.factors)
        items = aligned(len(data.items), self.factors)
        random = np.random.default_rng(seed)
        items[:, : self.factors] = START_SPREAD * random.standard_normal((len(items), self.factors), np.float32)
        for _ in track(range(self.epochs), "iALS", self.epochs):
            for by_item, fixed, rows in ((False, items, users), (True, users, items)):
                diagonal = rotate(fixed, rows, self.factors) + self.regularization
                step = partial(_step, diagonal=diagonal, scale=scale, emphasis=self.emphasis)
                data.update(step, by_item=by_item, fixed=fixed, rows=rows)
        diagonal = rotate(items, users[:0], self.factors) + self.regularization
        return IALSScorer(items, users=None, diagonal=diagonal, scale=scale, emphasis=self.emphasis).cached(data)

    @classmethod
    def search_space(cls, data: Dataset, memory: float) -> SearchSpace:
        """See `Model.search_space`."""
        pairs, users, items = len(data.histories.values), len(data.users), len(data.items)
        start = cls(
            factors=64, epochs=10, regularization=25.0 if pairs > LONG_HISTORY * users else 12.0, confidence=2.0
        )
        grid = {
            "regularization": (0.5, 2.0, 6.0, 12.0, 25.0, 50.0, 100.0, 200.0, 400.0),
            "confidence": (0.5, 1.0, 2.0, 4.0, 10.0, 25.0),
            "factors": (16, 32, 64, 128),
        }
        return SearchSpace(start, grid, seconds=2e-7 * pairs + 5e-6 * (users + items))

    def memory(self, data: TrainingData) -> float:
        """See `Model.memory`."""
        return 8.0 * (self.factors + LINE) * (len(data.users) + len(data.items))
