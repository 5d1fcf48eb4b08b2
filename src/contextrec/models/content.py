"""More of the kinds of item that the user already has. It is of use only as a part of a blend."""

from dataclasses import dataclass

import numpy as np

from contextrec.core.stored import stored
from contextrec.data.query import Batch
from contextrec.data.training_data import TrainingData
from contextrec.kernels.candidates import times_sparse_at
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.products import dense_block, dense_product, times_sparse
from contextrec.kernels.sparse import Sparse
from contextrec.models.base import Model, Scorer


@stored("scorer/content")
@dataclass(frozen=True)
class ContentScorer(Scorer):
    """A fitted `Content`."""

    profiles: Sparse
    """Items x labels, at unit length."""
    holders: Sparse
    """The transpose of `profiles`."""

    def score(self, batch: Batch) -> Floats:
        """See `Scorer.score`."""
        return times_sparse(batch.histories.strengths @ self.profiles, self.holders, empty=np.nan)

    def score_candidates(self, batch: Batch, candidates: Ints) -> Floats:
        """See `Scorer.score_candidates`."""
        return times_sparse_at(batch.histories.strengths @ self.profiles, self.profiles, candidates, empty=np.nan)

    def contributions(self, query: Batch, items: Ints) -> Floats:
        """See `Scorer.contributions`."""
        history = query.histories.strengths
        labels = np.unique(self.profiles.take(items).indices).astype(np.int32)
        of_items = dense_block(self.profiles, items.astype(np.uint32), labels)
        of_history = dense_block(self.profiles, history.indices, labels)
        return np.asarray(dense_product(of_items, of_history.T) * history.values)


@stored("model/content")
@dataclass(frozen=True)
class Content(Model):
    """`sum_j cosine(features_i, features_j) s_uj`, over the items j of the history."""

    named = False

    def fit(self, data: TrainingData, seed: int) -> ContentScorer:
        """Take the items' profiles from the catalogue."""
        return ContentScorer(data.catalogue.profiles, data.catalogue.profile_holders)
