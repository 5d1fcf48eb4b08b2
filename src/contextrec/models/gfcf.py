"""GF-CF: a linear and an ideal low-pass filter on the graph of users and items (Shen et al. 2021)."""

from dataclasses import dataclass

import numpy as np

from contextrec.core.settings import setting
from contextrec.core.stored import stored
from contextrec.data.dataset import Dataset
from contextrec.data.histories import Histories
from contextrec.data.query import Batch
from contextrec.data.training_data import TrainingData, strengths_of
from contextrec.kernels.jit import Flags, Floats, Ints
from contextrec.kernels.products import dense_product, times_dense
from contextrec.kernels.similarity import DOT
from contextrec.kernels.sparse import Sparse
from contextrec.models.base import Model
from contextrec.models.factors import FactorScorer
from contextrec.models.neighbors import LONGEST_HISTORY, ItemKNNScorer, neighbor_memory, thinned
from contextrec.models.puresvd import PureSVD, leading_vectors
from contextrec.models.retrieval import AdditiveForm, SparseTerm
from contextrec.models.similar_items import Neighbors


@stored("scorer/gfcf")
@dataclass(frozen=True)
class GFCFScorer(FactorScorer):
    """A fitted `GFCF`. Its factors are `D^1/2 V`."""

    linear: ItemKNNScorer
    input_scale: Floats
    """`low_pass / D`, which turns the factors into those of the history's side."""

    def fold_in(self, histories: Histories) -> Floats:
        """Return `low_pass x D^-1/2 V` for each history."""
        return times_dense(histories.strengths.scaled(columns=self.input_scale), self.items)

    def score(self, batch: Batch) -> Floats:
        """See `Scorer.score`."""
        scores = super().score(batch)
        self.linear.add_to(scores, 1.0, batch)
        return scores

    def score_candidates(self, batch: Batch, candidates: Ints) -> Floats:
        """See `Scorer.score_candidates`."""
        linear = np.nan_to_num(self.linear.score_candidates(batch, candidates))
        return np.asarray(super().score_candidates(batch, candidates) + linear)

    def additive_form(self) -> AdditiveForm | None:
        """See `Scorer.additive_form`."""
        return self.product_form().plus(AdditiveForm(sparse=(SparseTerm(self.linear.score_sparse),)), 1.0)

    def contributions(self, query: Batch, items: Ints) -> Floats:
        """See `Scorer.contributions`."""
        history = query.histories.strengths.scaled(columns=self.input_scale)
        low_pass = dense_product(self.items[items], self.items[history.indices].T) * history.values
        return np.asarray(low_pass + self.linear.contributions(query, items))

    def similar(self, items: Ints) -> Floats:
        """Relate items by the linear filter, which is symmetric."""
        return self.linear.similar(items)

    def most_similar(self, items: Ints, k: int, allowed: Flags | None) -> Neighbors:
        """See `Scorer.most_similar`."""
        return self.linear.most_similar(items, k, allowed)


@stored("model/gfcf")
@dataclass(frozen=True)
class GFCF(Model):
    """`x R'R + low_pass x D^-1/2 V V' D^1/2`, where V holds the leading right singular vectors of R.

    R is the matrix of strengths, divided by the roots of each user's and each item's sum. D holds the items' sums.
    Of R'R, each item keeps only its strongest neighbours.

    Example:
        >>> import contextrec as cr
        >>> recommender = cr.fit(cr.datasets.demo(), cr.GFCF(factors=8), rerank=None)
        >>> len(recommender.recommend("42", n=3))
        3
    """

    factors: int = setting(128, "singular vectors to keep", 1)
    low_pass: float = setting(0.3, "weight of the projection on those vectors", high=100, above=True)
    neighbors: int = setting(500, "neighbours that each target item keeps", 1)
    finds_similar = distributes = True

    def fit(self, data: TrainingData, seed: int) -> GFCFScorer:
        """Find each item's neighbours, and the leading singular vectors."""
        degrees = np.maximum(data.item_sums(strengths_of), 1e-6).astype(np.float32)

        def normalized(part: Dataset) -> Sparse:
            strengths = strengths_of(part)
            of_users = np.maximum(strengths.row_sums(strengths.values), 1e-6)
            return strengths.scaled(rows=of_users**-0.5, columns=degrees**-0.5)

        by_target = data.nearest(lambda part: thinned(normalized(part), LONGEST_HISTORY), self.neighbors, DOT)
        vectors = leading_vectors(data, normalized, self.factors, seed)
        return GFCFScorer(
            items=vectors * np.sqrt(degrees)[:, None],
            users=None,
            linear=ItemKNNScorer(by_target.transposed()),
            input_scale=self.low_pass / degrees,
        )

    def memory(self, data: TrainingData) -> float:
        """See `Model.memory`."""
        return neighbor_memory(data, self.neighbors) + PureSVD(self.factors).memory(data)
