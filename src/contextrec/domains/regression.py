"""How a target uses another domain's taste vectors: a ridge regression from them to what its own users like."""

from dataclasses import dataclass

import numpy as np

from contextrec.data.vocabulary import Vocabulary
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.products import dense_product, times_dense
from contextrec.kernels.sparse import Sparse
from contextrec.stored import stored

SATURATION = 6.0
"""The mean square of a vector's entries, in units of its noise, at which more length stops saying much more."""


@stored
@dataclass(frozen=True)
class TasteRegression:
    """Predicts how much more often than on average users of some taste like each item.

    Attributes:
        dimensions: The names that the node gave its vectors' entries.
        center: The mean of the features.
        coefficients: Dimensions x items.
    """

    dimensions: Vocabulary
    center: Floats
    coefficients: Floats

    @classmethod
    def fit(cls, dimensions: Vocabulary, vectors: Floats, likes: Sparse) -> "TasteRegression":
        """Learn from the users who have both a vector and a liking.

        Args:
            dimensions: The columns of `vectors`.
            vectors: Users x dimensions, with zeros for a user who has none.
            likes: The same users x items, of ones.
        """
        users = np.flatnonzero(vectors.any(axis=1) & (likes.lengths() > 0))
        features = _features(vectors[users])
        center = features.sum(axis=0) / np.float32(max(len(users), 1))
        features -= center
        gram = dense_product(features.T, features)
        # A penalty of the mean variance halves the coefficients, which few users back for most items.
        penalty = max(np.trace(gram) / len(gram), 1.0)
        inverse = np.linalg.inv(gram + penalty * np.eye(len(gram))).astype(np.float32)
        covariances = times_dense(likes.take(users).transposed(), features)
        return cls(dimensions, center, dense_product(inverse, covariances.T))

    def scores(self, vectors: Floats) -> Floats:
        """Users x items, as shares of the users. NaN for a user with no vector."""
        scores = dense_product(_features(vectors) - self.center, self.coefficients)
        scores[~vectors.any(axis=1)] = np.nan
        return scores

    def pair_scores(self, vectors: Floats, rows: Ints, items: Ints) -> Floats:
        """The scores of some (row of `vectors`, item) pairs. 0 for a user with no vector."""
        features = np.where(vectors.any(axis=1, keepdims=True), _features(vectors) - self.center, np.float32(0))
        return np.asarray((features[rows] * self.coefficients.T[items]).sum(axis=1))


def _features(vectors: Floats) -> Floats:
    """Long vectors count by their direction, so that heavy users do not dominate. Short, noisy ones count less."""
    squares = (vectors**2).sum(axis=1, keepdims=True)
    return np.asarray(vectors / np.sqrt(squares + SATURATION * vectors.shape[1]), np.float32)
