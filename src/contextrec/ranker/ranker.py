"""A fitted ranker: it retrieves each query's candidates, and scores them with its trees."""

from dataclasses import dataclass

import numpy as np

from contextrec.core.stored import stored
from contextrec.data.query import Batch
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.proposals import of_columns
from contextrec.kernels.sparse import Sparse
from contextrec.ranker.features import FeatureSet
from contextrec.ranker.forest import Forest

LARGEST_LOG_ODDS = 30.0  # keeps a score, and any factor on it, within float32


@stored("ranker")
@dataclass(frozen=True)
class Ranker:
    """Scores a hundred or two candidates a query, and has nothing to say of any other item.

    Attributes:
        features: The sources, fitted on all events.
        forest: The trees, trained on the features that sources gave for events which they had not seen.
    """

    features: FeatureSet
    forest: Forest

    def rank(self, batch: Batch, boosts: Floats | None = None) -> Sparse:
        """Return queries x items: each query's candidates with their scores, which are above 0.

        Args:
            batch: The queries.
            boosts: A factor on each item's chance to be a candidate.
        """
        candidates, features = self._described(batch, boosts)
        if batch.memos is not None:  # `attributions` will ask for each query's own part
            for row, memo in enumerate(batch.memos):
                own_candidates = candidates.between(row, row + 1)
                own_features = features[:, candidates.row(row)]
                memo[id(self)] = own_candidates, own_features
        return candidates.with_values(scores_of(self.forest.sums(features)))

    def attributions(self, query: Batch, items: Ints, boosts: Floats | None = None) -> Floats:
        """Return items x the trees' features: how much each raised one query's item above an average candidate.

        Args:
            query: A batch of one.
            items: The items to account for.
            boosts: Those with which the query was ranked.
        """
        # The features by which the query was ranked are usually still at hand. If not, all candidates are described
        # again, since a second opinion is measured against the best of them.
        remembered = None if query.memos is None else query.memos[0].get(id(self))
        candidates, features = remembered or self._described(query, boosts)
        if not set(items.tolist()).issubset(candidates.indices.tolist()):
            candidates = of_columns(np.ones((1, len(items)), np.float32), np.sort(items), candidates.width)
            features = self.features.describe(query, candidates=candidates).matrix(self.forest.feature_names)
        return self.forest.contributions(features.take(candidates.indices.searchsorted(items), axis=1))

    def _described(self, batch: Batch, boosts: Floats | None) -> tuple[Sparse, Floats]:
        """The candidates, and the trees' features x those."""

        def describe() -> tuple[Sparse, Floats]:
            described = self.features.describe(batch, boosts)
            return described.candidates, described.matrix(self.forest.feature_names)

        return batch.once(id(self), describe)


def scores_of(log_odds: Floats) -> Floats:
    """Return scores from the trees' sums: the roots of the odds.

    Those spread about as widely as a linear model's scores, so that a factor of novelty has a like effect on both.
    """
    return np.asarray(np.exp(log_odds.clip(-LARGEST_LOG_ODDS, LARGEST_LOG_ODDS) / 2))
