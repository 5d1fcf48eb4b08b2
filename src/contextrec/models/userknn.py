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
from contextrec.models.user_neighborhood import UserNeighborhood, UserSimilarity, means, pairs_by_block, weighted_mean


@stored("model/userknn")
@dataclass(frozen=True)
class UserKNN(UserSimilarity, Model):
    """Predicts `v_i + sum_k w_ik (v_kj - v_k) / sum_k w_ik` from the item's most similar raters, if w is positive.

    A list ranks items by the weighted share of the user's nearest neighbours who like them.
    """

    neighbors: int = setting(20, "most users behind a prediction or a list", 1)
    selection: Literal["variance", "ipcc", "mutual-information", "genre", "random"] | None = setting(
        None, "for predictions: compare users only on the co-rated items that weigh most for the target"
    )
    selected: int = setting(10, "how many co-rated items `selection` keeps", 1)
    predicts = True

    def fit(self, data: Dataset, seed: int) -> "UserKNNScorer":
        if self.selection == "genre" and not data.catalogue.labels:
            raise SettingError("selection=genre needs item features. Name them with --features.", "selection")
        people = UserNeighborhood(data.histories, data.feedback)
        people.by_item(self)
        return UserKNNScorer(self, people, data.catalogue.features, seed)


@stored("scorer/userknn", keys={"people": "neighborhood"})
@dataclass(frozen=True)
class UserKNNScorer(Scorer):
    settings: UserKNN
    people: UserNeighborhood
    features: Sparse
    seed: int

    def score(self, batch: Batch) -> Floats:
        blocks = (batch.histories.between(*span) for span in self.people.blocks(batch.size))
        nearest = (strongest(self.people.similar_to(block, self.settings), self.settings.neighbors) for block in blocks)
        return np.concatenate([self.people.votes(neighbors) for neighbors in nearest])

    def remark(self, query: Batch, item: int) -> Remark | None:
        share = float(query.once(id(self), lambda: self.score(query)[0])[item])
        return (
            Remark(share, f"liked by {share:.0%} of the people whose taste is nearest to yours") if share > 0 else None
        )

    def predict(self, batch: Batch, rows: Ints, items: Ints) -> Floats:
        if self.settings.selection:
            return self._selectively(batch, rows, items)
        out = np.empty(len(rows), np.float32)
        for start, stop, pairs in pairs_by_block(self.people.blocks(batch.size), rows):
            block = batch.histories.between(start, stop)
            weights = self.people.similar_to(block, self.settings)
            out[pairs] = self.people.predicted(
                block, weights, rows[pairs] - np.int32(start), items[pairs], self.settings.neighbors
            )
        return out

    def _selectively(self, batch: Batch, rows: Ints, items: Ints) -> Floats:
        people, settings, sums = self.people, self.settings, np.empty((len(rows), 3), np.float32)
        ratings, order = people.ratings_of(batch.histories), np.argsort(items, kind="stable")
        queries, by_item = settings.vectors(ratings), people.by_item(settings)
        limits = settings.selected, min(settings.neighbors, len(people)), settings.measure, people.sizes
        for pairs in np.split(order, np.flatnonzero(np.diff(items[order])) + 1):
            item = int(items[pairs[0]])
            sums[pairs] = selective_sums(
                queries, by_item, people.raters, rows[pairs], item, self._importance(item), *limits
            )
        return np.asarray(means(ratings)[rows] + weighted_mean(sums))

    @cached_property
    def _importance(self) -> Callable[[int], Floats]:
        return importance(str(self.settings.selection), self.people.ratings, self.features, self.seed)
