"""UserKNN: predictions and lists from the most similar users (Resnick et al. 1994; Breese et al. 1998)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from contextrec.core.errors import SettingError
from contextrec.core.settings import setting
from contextrec.core.stored import stored
from contextrec.data.dataset import Dataset
from contextrec.data.query import Batch
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.neighborhood import selective_sums
from contextrec.kernels.select import strongest
from contextrec.kernels.sparse import Sparse
from contextrec.models.base import Model, Remark, Scorer
from contextrec.models.item_selection import importance
from contextrec.models.user_neighborhood import (
    UserNeighborhood,
    UserSimilarity,
    pairs_by_block,
    row_means,
    weighted_mean,
)


@stored("model/userknn")
@dataclass(frozen=True)
class UserKNN(UserSimilarity, Model):
    """Predicts `v_i + sum_k w_ik (v_kj - v_k) / sum_k w_ik` from the item's most similar raters, if w is positive.

    A list ranks items by the weighted share of the user's nearest neighbours who like them.

    Example:
        >>> import contextrec as cr
        >>> data = cr.datasets.demo()
        >>> recommender = cr.fit(data, cr.UserKNN(neighbors=30), rerank=None)
        >>> len(recommender.recommend(data.users.ids[0], n=3))
        3
    """

    neighbors: int = setting(20, "most users behind a prediction or a list", low=1)
    selection: Literal["variance", "ipcc", "mutual-information", "genre", "random"] | None = setting(
        None, "for predictions: compare users only on the co-rated items that weigh most for the target"
    )
    selected: int = setting(10, "how many co-rated items `selection` keeps", low=1)
    predicts = True

    def fit(self, data: Dataset, seed: int) -> "UserKNNScorer":
        """Index the ratings. Neighbours are found for each query.

        Args:
            data: The training events.
            seed: The seed of `selection="random"`.

        Returns:
            The scorer.

        Raises:
            SettingError: The selection is by genre, and the items have no features.
        """
        if self.selection == "genre" and not data.catalogue.labels:
            text = "selection=genre needs item features. Name them with {--features}."
            raise SettingError(text, "selection", code="needs_features")
        neighborhood = UserNeighborhood(data.histories, data.feedback)
        neighborhood.by_item(self)  # so that the first query does not pay for it
        return UserKNNScorer(self, neighborhood, data.catalogue.features, seed)


@stored("scorer/userknn")
@dataclass(frozen=True)
class UserKNNScorer(Scorer):
    """A fitted `UserKNN`. Only item selection uses `features` and `seed`."""

    settings: UserKNN
    neighborhood: UserNeighborhood
    features: Sparse
    seed: int

    def score(self, batch: Batch) -> Floats:
        """Return the weighted share of each query's neighbours who like each item."""
        votes = []
        for start, stop in self.neighborhood.blocks(batch.size):
            weights = self.neighborhood.similar_to(batch.histories.between(start, stop), self.settings)
            votes.append(self.neighborhood.votes(strongest(weights, self.settings.neighbors)))
        return np.concatenate(votes)

    def remark(self, query: Batch, item: int) -> Remark | None:
        """Say what share of the neighbours like the item."""
        shares = query.once(id(self), lambda: self.score(query)[0])
        share = float(shares[item])
        if share > 0:
            return Remark(share, f"liked by {share:.0%} of the people whose taste is nearest to yours")
        return None

    def predict(self, batch: Batch, rows: Ints, items: Ints) -> Floats:
        """Predict each pair's rating from the item's most similar raters."""
        if self.settings.selection:
            return self._predict_with_selection(batch, rows, items)
        predictions = np.empty(len(rows), np.float32)
        for start, stop, pairs in pairs_by_block(self.neighborhood.blocks(batch.size), rows):
            histories = batch.histories.between(start, stop)
            weights = self.neighborhood.similar_to(histories, self.settings)
            predictions[pairs] = self.neighborhood.predict(
                histories, weights, rows[pairs] - np.int32(start), items[pairs], neighbors=self.settings.neighbors
            )
        return predictions

    def _predict_with_selection(self, batch: Batch, rows: Ints, items: Ints) -> Floats:
        """Similarities depend on the target item here, so the pairs are taken item by item."""
        neighborhood, settings = self.neighborhood, self.settings
        ratings = neighborhood.ratings_of(batch.histories)
        queries = settings.vectors(ratings)
        by_item = neighborhood.by_item(settings)
        measure = settings.measure
        order = np.argsort(items, kind="stable")
        item_starts = np.flatnonzero(np.diff(items[order])) + 1

        sums = np.empty((len(rows), 3), np.float32)
        for pairs in np.split(order, item_starts):
            item = int(items[pairs[0]])
            sums[pairs] = selective_sums(
                queries,
                by_item,
                neighborhood.raters,
                rows[pairs],
                item,
                importance=self._importance(item),
                kept=settings.selected,
                k=min(settings.neighbors, len(neighborhood)),
                measure=measure,
                lengths=neighborhood.sizes,
            )
        return np.asarray(row_means(ratings)[rows] + weighted_mean(sums))

    @cached_property
    def _importance(self) -> Callable[[int], Floats]:
        return importance(str(self.settings.selection), self.neighborhood.ratings, self.features, self.seed)
