"""MovieAvg: the same list for everyone, by mean rating."""

from dataclasses import dataclass

import numpy as np

from contextrec.core.stored import stored
from contextrec.data.training_data import TrainingData
from contextrec.models.base import Model
from contextrec.models.baseline import grades_of
from contextrec.models.toppop import PopularityScorer


@stored("model/movieavg")
@dataclass(frozen=True)
class MovieAvg(Model):
    """The score of an item is its mean rating, not damped: a single 5 beats a thousand 4s.

    Example:
        >>> import contextrec as cr
        >>> recommender = cr.fit(cr.datasets.demo(), cr.MovieAvg(), rerank=None)
        >>> 1 <= recommender.predict([("42", "7")])[0].prediction <= 5
        True
    """

    predicts = distributes = True

    def fit(self, data: TrainingData, seed: int) -> PopularityScorer:
        """Average each item's ratings."""
        counts = data.item_sums(grades_of, power=0).astype(np.int64)
        means = np.where(counts > 0, data.item_sums(grades_of) / np.maximum(counts, 1), np.nan)
        scores = means.astype(np.float32)
        if data.feedback.rated:
            wording = "rated SCORE on average, in COUNT"
            return PopularityScorer(scores, counts, noun="rating", wording=wording, kind="well_rated")
        return PopularityScorer(scores, counts, noun="person", wording="picked by COUNT")
