"""MovieAvg: the same list for everyone, by mean rating."""

from dataclasses import dataclass

import numpy as np

from contextrec.data.dataset import Dataset
from contextrec.models.base import Model
from contextrec.models.baseline import grades
from contextrec.models.toppop import SameForAll


@dataclass(frozen=True)
class MovieAvg(Model):
    """The score of an item is its mean rating, not damped: a single 5 beats a thousand 4s."""

    predicts = True

    def fit(self, data: Dataset, seed: int) -> SameForAll:
        ratings = grades(data.histories, data.feedback.rated)
        counts = ratings.column_sums().astype(np.int64)
        means = np.where(counts > 0, ratings.column_sums(ratings.values) / np.maximum(counts, 1), np.nan)
        wording = "rated SCORE on average, in COUNT" if data.feedback.rated else "picked by COUNT"
        return SameForAll(means.astype(np.float32), counts, "rating" if data.feedback.rated else "user", wording)
