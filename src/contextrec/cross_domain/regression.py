"""How a target uses another domain's view of its users: a ridge regression from taste vectors to what they like here.

A private node sends the vectors. From a node that shares similarities, the target derives them.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from contextrec.core.stored import stored
from contextrec.data.vocabulary import Vocabulary
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.products import dense_product, times_dense
from contextrec.kernels.sparse import Sparse
from contextrec.kernels.svd import singular_vectors

PENALTY = 0.6
"""As a share of the features' mean sum of squares."""
RANK = 30
SMOOTHING = 0.5
"""The share of the coefficients that comes from their approximation of rank `RANK`."""
SATURATION = 6.0
"""The mean square of a vector's entries, in units of its noise, at which more length stops saying much more."""
DERIVED_DIMENSIONS = 12
DERIVED_SIZE = 3.0


class TasteVectors(NamedTuple):
    """Users x dimensions, with zeros for a user who has no vector, and how to get those of further users.

    Attributes:
        vectors: The table.
        dimensions: The names that the node gave its columns, if it sent them.
        projection: Peers x dimensions, if they were derived from similarities.
    """

    vectors: Floats
    dimensions: Vocabulary | None = None
    projection: Floats | None = None

    @classmethod
    def from_similarities(cls, peers: Sparse) -> "TasteVectors":
        """Return the kernel PCA of users x peers, scaled to about the size of a node's own vectors."""
        if not len(peers.indices):
            return cls(np.zeros((peers.height, 1), np.float32), projection=np.zeros((peers.width, 1), np.float32))
        projection = np.ascontiguousarray(singular_vectors(peers, DERIVED_DIMENSIONS, seed=0), np.float32)
        singular_values = np.linalg.norm(times_dense(peers, projection), axis=0)
        mean_square = singular_values.mean() / np.count_nonzero(peers.lengths())
        projection *= DERIVED_SIZE / np.sqrt(singular_values * mean_square)
        return cls(times_dense(peers, projection), projection=projection)


@stored("domains/taste-regression")
@dataclass(frozen=True)
class TasteRegression:
    """Predicts how much more often than on average users of some taste like each item.

    Attributes:
        center: The mean of the features.
        coefficients: Dimensions x items.
        dimensions: As in the `TasteVectors` that it was fitted to.
        projection: Likewise.
    """

    center: Floats
    coefficients: Floats
    dimensions: Vocabulary | None
    projection: Floats | None

    @classmethod
    def fit(cls, tastes: TasteVectors, likes: Sparse) -> "TasteRegression":
        """Learn from the users who have both a vector and a liking.

        Args:
            tastes: One vector for each row of `likes`.
            likes: Users x items, of ones.
        """
        users = np.flatnonzero(tastes.vectors.any(axis=1) & (likes.lengths() > 0))
        features = _features(tastes.vectors[users])
        center = features.sum(axis=0) / np.float32(max(len(users), 1))
        features -= center
        gram = dense_product(features.T, features)
        penalty = max(PENALTY * np.trace(gram) / len(gram), 1.0)
        inverse = np.linalg.inv(gram + penalty * np.eye(len(gram))).astype(np.float32)
        covariances = times_dense(likes.take(users).transposed(), features)
        coefficients = dense_product(inverse, covariances.T)
        # Few users back each item's coefficients, so part of them comes from the items that resemble it.
        factors = singular_vectors(likes, RANK, seed=0)
        smooth = dense_product(dense_product(coefficients, factors), factors.T)
        coefficients += np.float32(SMOOTHING) * (smooth - coefficients)
        return cls(center, coefficients, tastes.dimensions, tastes.projection)

    def scores(self, vectors: Floats) -> Floats:
        """Return users x items, as shares of the users. NaN for a user with no vector."""
        scores = dense_product(_features(vectors) - self.center, self.coefficients)
        scores[~vectors.any(axis=1)] = np.nan
        return scores

    def pair_scores(self, vectors: Floats, rows: Ints, items: Ints) -> Floats:
        """Return the scores of some (row of `vectors`, item) pairs. 0 for a user with no vector."""
        features = np.where(vectors.any(axis=1, keepdims=True), _features(vectors) - self.center, np.float32(0))
        return np.asarray((features[rows] * self.coefficients.T[items]).sum(axis=1))


def _features(vectors: Floats) -> Floats:
    """Long vectors count by their direction, so that heavy users do not dominate. Short, noisy ones count less."""
    squares = (vectors**2).sum(axis=1, keepdims=True)
    return np.asarray(vectors / np.sqrt(squares + SATURATION * vectors.shape[1]), np.float32)
