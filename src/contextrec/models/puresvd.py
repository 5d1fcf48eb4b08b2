"""PureSVD: a truncated SVD of the zero-filled ratings (Cremonesi, Koren and Turrin 2010)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from contextrec.core.settings import setting
from contextrec.core.stored import stored
from contextrec.data.dataset import Dataset
from contextrec.data.histories import Histories
from contextrec.data.query import Batch
from contextrec.data.training_data import TrainingData, strengths_of
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.products import dense_product, times_dense
from contextrec.kernels.similarity import lower_similarities
from contextrec.kernels.sparse import Sparse
from contextrec.kernels.svd import gram_vectors, krylov_size, singular_vectors
from contextrec.models.base import Model, SearchSpace
from contextrec.models.factors import FactorScorer
from contextrec.models.retrieval import AdditiveForm


@stored("scorer/puresvd")
@dataclass(frozen=True)
class PureSVDScorer(FactorScorer):
    """A fitted `PureSVD`."""

    def fold_in(self, histories: Histories) -> Floats:
        """Return `r_u Q` for each history."""
        return times_dense(histories.strengths, self.items)

    def additive_form(self) -> AdditiveForm:
        """See `Scorer.additive_form`."""
        return self.product_form()

    def contributions(self, query: Batch, items: Ints) -> Floats:
        """See `Scorer.contributions`."""
        history = query.histories.strengths
        return np.asarray(dense_product(self.items[items], self.items[history.indices].T) * history.values)


@stored("model/puresvd")
@dataclass(frozen=True)
class PureSVD(Model):
    """`r_u Q Q'`, where Q holds the leading right singular vectors. Missing is 0, and nothing is centred.

    Example:
        >>> import contextrec as cr
        >>> recommender = cr.fit(cr.datasets.demo(), cr.PureSVD(factors=8), rerank=None)
        >>> len(recommender.recommend("42", n=3))
        3
    """

    factors: int = setting(50, "singular vectors to keep", 1)
    finds_similar = distributes = True

    def fit(self, data: TrainingData, seed: int) -> PureSVDScorer:
        """Find the leading singular vectors."""
        return PureSVDScorer(leading_vectors(data, strengths_of, self.factors, seed), users=None).cached(data)

    @classmethod
    def search_space(cls, data: Dataset, memory: float) -> SearchSpace:
        """See `Model.search_space`."""
        seconds = 1e-7 * len(data.histories.values) + 1e-5 * len(data.items)
        return SearchSpace(cls(factors=16), {"factors": (2, 4, 8, 16, 32, 64)}, seconds)

    def memory(self, data: TrainingData) -> float:
        """See `Model.memory`."""
        items, rank = len(data.items), min(self.factors, len(data.items))
        solved_densely = items <= krylov_size(rank) + 32
        basis = items * 24 * items if solved_densely else items * 4 * krylov_size(rank)
        return basis + 4.0 * rank * (len(data.users) + 2 * items)


def leading_vectors(data: TrainingData, matrix: Callable[[Dataset], Sparse], rank: int, seed: int) -> Floats:
    """Return the leading right singular vectors of the parts' users x items `matrix`, stacked one below the other."""
    if isinstance(data, Dataset):
        return singular_vectors(matrix(data), rank, seed)

    def times(block: Floats) -> Floats:
        def of_part(part: Dataset) -> Floats:
            rows = matrix(part)
            return times_dense(rows.transposed(), times_dense(rows, block))

        return data.total(of_part)

    def lower() -> Floats:
        return data.total(lambda part: lower_similarities(matrix(part)))

    return gram_vectors(times, lower, len(data.items), rank, seed)
