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


def importance(kind: str, ratings: Sparse, features: Sparse, seed: int) -> Callable[[int], Floats]:
    """A function from a target item to the weight of every item."""
    by_item, holders = ratings.transposed(), features.transposed()
    if kind == "variance":
        variances = by_item.row_sums(deviations(by_item).values ** 2) / np.maximum(by_item.lengths(), 1)
        return lambda item: variances.astype(np.float32)
    if kind == "ipcc":
        centred = deviations(by_item)
        by_user = centred.transposed()
        return lambda item: similarities(centred.between(item, item + 1), by_user, Measure(PEARSON))[0]
    if kind == "mutual-information":
        marks = np.unique(ratings.values)
        edges = marks[1:] if len(marks) <= MOST_LEVELS else np.linspace(marks[0], marks[-1], MOST_LEVELS + 1)[1:-1]
        levels = ratings.with_values(np.searchsorted(edges, ratings.values, side="right"))
        raters = levels.transposed()
        return lambda item: mutual_information(raters, levels, item, len(edges) + 1)
    if kind == "genre":
        return lambda item: times_sparse(features.between(item, item + 1), holders)[0]
    return lambda item: np.random.default_rng([seed, item]).random(ratings.width, np.float32)
