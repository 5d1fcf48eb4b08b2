"""A fitted ranker: it retrieves each query's candidates, and scores them with its trees."""

from dataclasses import dataclass

import numpy as np

from contextrec.core.stored import stored
from contextrec.data.query import Batch
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.proposals import of_columns
from contextrec.kernels.sparse import Sparse
from contextrec.ranker.features import Described, FeatureSet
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
        described = batch.once(id(self), lambda: self.features.describe(batch, boosts))
        return described.candidates.with_values(
            scores_of(self.forest.sums(described.matrix(self.forest.feature_names)))
        )

    def attributions(self, query: Batch, items: Ints, boosts: Floats | None = None) -> dict[str, Floats]:
        """Return, for each feature, how much it raised each of one query's items above an average candidate.

        Args:
            query: A batch of one.
            items: The items to account for.
            boosts: Those with which the query was ranked.
        """
        # A single request has kept the features by which it was ranked. Others need all candidates described again,
        # since a second opinion is measured against the best of them.
        described = query.once(id(self), lambda: self.features.describe(query, boosts))
        if not set(items.tolist()).issubset(described.candidates.indices.tolist()):
            described = self._described(query, items)
        places = described.candidates.indices.searchsorted(items)
        contributions = self.forest.contributions(described.matrix(self.forest.feature_names).take(places, axis=1))
        return dict(zip(self.forest.feature_names, contributions.T, strict=True))

    def _described(self, query: Batch, items: Ints) -> Described:
        width = query.histories.strengths.width
        asked = of_columns(np.ones((1, len(items)), np.float32), np.sort(items), width)
        return self.features.describe(query, candidates=asked)


def scores_of(log_odds: Floats) -> Floats:
    """Return scores from the trees' sums: the roots of the odds.

    Those spread about as widely as a linear model's scores, so that a factor of novelty has a like effect on both.
    """
    return np.asarray(np.exp(log_odds.clip(-LARGEST_LOG_ODDS, LARGEST_LOG_ODDS) / 2))
