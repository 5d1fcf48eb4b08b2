"""Adaptive item selection: how much each item says about a target item (Baltrunas and Ricci)."""

from collections.abc import Callable

import numpy as np

from contextrec.kernels.jit import Floats
from contextrec.kernels.neighborhood import mutual_information
from contextrec.kernels.products import times_sparse
from contextrec.kernels.similarity import PEARSON, Measure, similarities
from contextrec.kernels.sparse import Sparse
from contextrec.models.user_neighborhood import deviations

MOST_LEVELS = 10
"""For mutual information, a finer rating scale is cut into this many levels."""

Importance = Callable[[int], Floats]
"""A function from a target item to the weight of every item."""


def importance(kind: str, ratings: Sparse, features: Sparse, seed: int) -> Importance:
    """Prepare one way of weighing items.

    Args:
        kind: A value of `UserKNN.selection`.
        ratings: Users x items.
        features: Items x feature values, for `genre`.
        seed: For `random`.

    Returns:
        A function from a target item to the weight of every item.
    """
    match kind:
        case "variance":
            return _by_variance(ratings)
        case "ipcc":
            return _by_correlation(ratings)
        case "mutual-information":
            return _by_mutual_information(ratings)
        case "genre":
            return _by_shared_features(features)
    return lambda item: np.random.default_rng([seed, item]).random(ratings.width, np.float32)


def _by_variance(ratings: Sparse) -> Importance:
    by_item = ratings.transposed()
    variances = by_item.row_sums(deviations(by_item).values ** 2) / np.maximum(by_item.lengths(), 1)
    return lambda item: variances.astype(np.float32)


def _by_correlation(ratings: Sparse) -> Importance:
    by_item = deviations(ratings.transposed())
    by_user = by_item.transposed()
    return lambda item: similarities(by_item.between(item, item + 1), by_user, Measure(PEARSON))[0]


def _by_mutual_information(ratings: Sparse) -> Importance:
    values = np.unique(ratings.values)
    edges = values[1:]
    if len(values) > MOST_LEVELS:
        edges = np.linspace(values[0], values[-1], MOST_LEVELS + 1)[1:-1]
    by_user = ratings.with_values(np.searchsorted(edges, ratings.values, side="right"))
    by_item = by_user.transposed()
    return lambda item: mutual_information(by_item, by_user, item, len(edges) + 1)


def _by_shared_features(features: Sparse) -> Importance:
    holders = features.transposed()
    return lambda item: times_sparse(features.between(item, item + 1), holders)[0]
