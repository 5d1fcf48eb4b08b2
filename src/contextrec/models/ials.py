"""iALS: weighted matrix factorisation of implicit feedback (Hu, Koren and Volinsky 2008)."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from contextrec.core.progress import track
from contextrec.core.settings import setting
from contextrec.core.stored import stored
from contextrec.data.histories import Histories
from contextrec.data.query import Batch
from contextrec.data.training_data import TrainingData, strengths_of
from contextrec.kernels.als import rotate, solve_rows
from contextrec.kernels.blas import blas_threads
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.products import LINE, aligned
from contextrec.kernels.sparse import Sparse
from contextrec.models.base import Model
from contextrec.models.factors import FactorScorer

TRAINING_STEPS, EXACT_STEPS = 2, 200


def _confidences(strengths: Sparse, scale: float, emphasis: float) -> Sparse:
    return strengths.with_values(scale * strengths.values**emphasis)


def _step(diagonal: Floats, scale: float, emphasis: float, strengths: Sparse, fixed: Floats, rows: Floats) -> None:
    solve_rows(_confidences(strengths, scale, emphasis), fixed, diagonal, TRAINING_STEPS, rows)


@stored("scorer/ials")
@dataclass(frozen=True)
class IALSScorer(FactorScorer):
    diagonal: Floats
    """The items' Gram matrix plus the penalty. The factors are rotated so that it is diagonal."""
    scale: float
    emphasis: float

    def fold_in(self, histories: Histories) -> Floats:
        c = _confidences(histories.strengths, self.scale, self.emphasis)
        profiles = np.zeros((c.height, len(self.diagonal)), np.float32)
        solve_rows(c, self.items, self.diagonal, EXACT_STEPS, profiles)
        return profiles

    def contributions(self, query: Batch, items: Ints) -> Floats:
        # The profile is `system^-1 sum_j c_j y_j`, so item j of the history adds `c_j q_i' system^-1 y_j` to a score.
        _, rated, c, _ = _confidences(query.histories.strengths, self.scale, self.emphasis)
        y = self.items[rated]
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
    """

    factors: int = setting(64, "length of each vector", 1, 2048)
    epochs: int = setting(15, "alternations between users and items", 1, 10_000)
    regularization: float = setting(30.0, "ridge penalty", 1e-3)
    confidence: float = setting(2.0, "weight of an average pair, against 1 for any cell", high=1e4, above=True)
    emphasis: float = setting(2.0, "how much more strong pairs weigh", high=4)
    finds_similar = distributes = True

    def fit(self, data: TrainingData, seed: int) -> IALSScorer:
        mean = data.item_sums(strengths_of).sum() / data.item_sums(strengths_of, 0).sum()
        scale = self.confidence / max(float(mean), 1e-6) ** self.emphasis
        users, items = (aligned(len(ids), self.factors) for ids in (data.users, data.items))
        items[:, : self.factors] = 0.1 * np.random.default_rng(seed).standard_normal(
            (len(items), self.factors), np.float32
        )
        for _ in track(range(self.epochs), "iALS", self.epochs):
            for by_item, fixed, rows in ((False, items, users), (True, users, items)):
                diagonal = rotate(fixed, rows, self.factors) + self.regularization
                data.update(partial(_step, diagonal, scale, self.emphasis), by_item, fixed, rows)
        diagonal = rotate(items, users[:0], self.factors) + self.regularization
        return IALSScorer(items, None, diagonal, scale, self.emphasis).cached(data)

    def memory(self, data: TrainingData) -> float:
        return 8.0 * (self.factors + LINE) * (len(data.users) + len(data.items))
