"""The rating that a user's and an item's biases alone would give: `b_ui = mu + b_u + b_i`."""

from dataclasses import dataclass

import numpy as np

from contextrec.core.stored import stored
from contextrec.data.dataset import Dataset
from contextrec.data.histories import Histories
from contextrec.data.training_data import TrainingData
from contextrec.kernels.jit import Floats
from contextrec.kernels.sparse import Sparse
from contextrec.models.base import Remark

ITEM_DAMPING, USER_DAMPING = 25, 10


def grades(histories: Histories, *, rated: bool) -> Sparse:
    """Return what rating models work on: the ratings, or for implicit feedback the strengths."""
    return histories.ratings() if rated else histories.strengths


def grades_of(part: Dataset) -> Sparse:
    """Return the `grades` of all the histories in a part of the data."""
    return grades(part.histories, rated=part.feedback.rated)


@stored("baseline")
@dataclass(frozen=True)
class Baseline:
    """The mean rating and each item's bias. A user's bias is worked out from the history."""

    mean: float
    item_biases: Floats
    rated: bool

    @classmethod
    def of(cls, data: TrainingData) -> "Baseline":
        """Fit the baseline."""
        return cls.from_sums(data.item_sums(grades_of), data.item_sums(grades_of, power=0), rated=data.feedback.rated)

    @classmethod
    def from_sums(cls, sums: Floats, counts: Floats, *, rated: bool) -> "Baseline":
        """Return the baseline from each item's sum and number of ratings."""
        mean = float(sums.sum() / max(counts.sum(), 1))
        return cls(mean, ((sums - mean * counts) / (ITEM_DAMPING + counts)).astype(np.float32), rated)

    def residuals(self, histories: Histories) -> tuple[Sparse, Floats]:
        """Return `r_uj - b_uj` for every rating, and each user's `mu + b_u`."""
        ratings = grades(histories, rated=self.rated)
        centred = ratings.values - self.mean - self.item_biases.take(ratings.indices)
        biases = (ratings.row_sums(centred) / (USER_DAMPING + ratings.lengths())).astype(np.float32)
        return ratings.with_values(centred - np.repeat(biases, ratings.lengths())), self.mean + biases

    def spread(self, parts: Floats, histories: Histories) -> Floats:
        """Lay the contributions of the rated items out over the whole history."""
        whole = np.zeros((len(parts), len(histories.values)), np.float32)
        whole[:, ~np.isnan(histories.values)] = parts
        return whole

    def remark(self, item: int) -> Remark | None:
        """Return the item's bias as a remark, if it raises a rating."""
        bias = float(self.item_biases[item])
        return Remark(bias, "rated above average") if bias > 0 and self.rated else None
