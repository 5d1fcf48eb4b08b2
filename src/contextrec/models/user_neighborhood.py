"""The users of one domain as neighbours: who resembles whom, and what follows from their ratings."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from contextrec.core.settings import Settings, setting
from contextrec.core.stored import stored
from contextrec.data.feedback import Feedback
from contextrec.data.histories import Histories
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.neighborhood import neighbor_sums
from contextrec.kernels.products import times_sparse
from contextrec.kernels.similarity import COSINE, PEARSON, PRODUCT, Measure, similarities
from contextrec.kernels.sparse import Sparse
from contextrec.kernels.threads import spans
from contextrec.models.baseline import grades

BLOCK_CELLS, LEAST_BLOCK = 2**21, 16


@stored("user-similarity")
@dataclass(frozen=True)
class UserSimilarity(Settings):
    """How two users are compared."""

    similarity: Literal["pearson", "cosine"] = setting("pearson", "Pearson centres on the means over co-rated items")
    corated: bool = setting(True, "for cosine: take the norms over co-rated items, and not over zero-filled rows")
    centered: bool = setting(False, "for cosine: first take off each user's own mean")
    min_overlap: int = setting(6, "least items in common", 1)
    shrinkage: float = setting(0.0, "items in common at which a similarity counts half")

    @property
    def likeness(self) -> "UserSimilarity":
        return UserSimilarity(self.similarity, self.corated, self.centered, self.min_overlap, self.shrinkage)

    @property
    def measure(self) -> Measure:
        form = PEARSON if self.similarity == "pearson" else COSINE if self.corated else PRODUCT
        return Measure(form, self.shrinkage, self.min_overlap)

    def vectors(self, ratings: Sparse) -> Sparse:
        """Rows in the form that the measure compares. Pearson ignores a shift, but rounds better without it."""
        if self.centered or self.similarity == "pearson":
            ratings = deviations(ratings)
        if self.measure.form == PRODUCT:
            ratings = ratings.scaled(rows=np.maximum(ratings.row_sums(ratings.values**2), 1e-12) ** -0.5)
        return ratings


def means(ratings: Sparse) -> Floats:
    """NaN for an empty row."""
    lengths = ratings.lengths()
    return np.where(lengths > 0, ratings.row_sums(ratings.values) / np.maximum(lengths, 1), np.nan).astype(np.float32)


def deviations(ratings: Sparse) -> Sparse:
    return ratings.with_values(ratings.values - np.repeat(means(ratings), ratings.lengths()))


def weighted_mean(sums: Floats, least: int = 1) -> Floats:
    """From `neighbor_sums`; NaN with fewer than the `least` neighbours."""
    return np.where(sums[:, 2] >= least, sums[:, 0] / np.maximum(sums[:, 1], 1e-30), np.float32(np.nan))


@stored("user-neighborhood")
@dataclass(frozen=True)
class UserNeighborhood:
    histories: Histories
    feedback: Feedback

    def __len__(self) -> int:
        return self.histories.strengths.height

    @cached_property
    def ratings(self) -> Sparse:
        return self.ratings_of(self.histories)

    def ratings_of(self, histories: Histories) -> Sparse:
        return grades(histories, self.feedback.rated)

    @cached_property
    def raters(self) -> Sparse:
        """Items x users: each rating less its user's mean."""
        return deviations(self.ratings).transposed()

    @cached_property
    def likes(self) -> Sparse:
        strengths, values = self.histories
        return strengths.with_values(np.ones_like(values)).where(self.feedback.is_positive(values))

    @cached_property
    def sizes(self) -> Floats:
        return self.ratings.lengths().astype(np.float32)

    @cached_property
    def _by_item(self) -> dict[tuple[bool, bool], Sparse]:
        return {}

    def by_item(self, likeness: UserSimilarity) -> Sparse:
        """Items x users, in the form that `likeness` compares."""
        form = likeness.centered or likeness.similarity == "pearson", likeness.measure.form == PRODUCT
        if form not in self._by_item:
            self._by_item[form] = self.raters if form == (True, False) else likeness.vectors(self.ratings).transposed()
        return self._by_item[form]

    def similar_to(self, histories: Histories, likeness: UserSimilarity, useful: bool = True) -> Floats:
        """Queries x users. With `useful`, 0 for whoever has nothing beyond the query's items, such as its own user."""
        if self.feedback.low == self.feedback.high:  # with one value only, nothing but overlap tells users apart
            likeness = UserSimilarity("cosine", False, False, likeness.min_overlap, likeness.shrinkage)
        queries = likeness.vectors(self.ratings_of(histories))
        return similarities(queries, self.by_item(likeness), likeness.measure, self.sizes if useful else None)

    def predicted(
        self, histories: Histories, weights: Floats, rows: Ints, items: Ints, k: int, least: int = 1
    ) -> Floats:
        """`v_i + sum_k w_ik (v_kj - v_k) / sum_k w_ik`, over the k raters of the item with the largest weight."""
        sums = neighbor_sums(weights, self.raters, rows, items, min(k, len(self)))
        return np.asarray(means(self.ratings_of(histories))[rows] + weighted_mean(sums, least))

    def votes(self, neighbors: Sparse) -> Floats:
        """Queries x items: the weighted share of the neighbours who like each item; NaN where none does."""
        return times_sparse(
            neighbors.scaled(rows=1 / np.maximum(neighbors.row_sums(neighbors.values), 1e-30)), self.likes, np.nan
        )

    def blocks(self, queries: int, tables: int = 1) -> list[tuple[int, int]]:
        """Spans of queries whose `tables` of similarities to all users stay small."""
        return spans(
            queries, max(1, LEAST_BLOCK // tables, min(512, BLOCK_CELLS * min(tables, 8) // (len(self) * tables)))
        )


def pairs_by_block(blocks: list[tuple[int, int]], rows: Ints) -> Iterator[tuple[int, int, Ints]]:
    """Each block of queries that has pairs, with those pairs."""
    order = np.argsort(rows, kind="stable")
    for (start, stop), cuts in zip(blocks, np.searchsorted(rows[order], blocks).reshape(-1, 2), strict=True):
        if cuts[0] < cuts[1]:
            yield start, stop, order[slice(*cuts)]
