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

# A block of queries has dense tables of similarities to all users. These bound their size.
TABLE_CELLS = 2**21
MOST_FULL_TABLES = 8
LEAST_BLOCK = 16
MOST_BLOCK = 512


@stored("user-similarity")
@dataclass(frozen=True)
class UserSimilarity(Settings):
    """How two users are compared."""

    similarity: Literal["pearson", "cosine"] = setting("pearson", "Pearson centres on the means over co-rated items")
    corated: bool = setting(
        default=True, about="for cosine: take the norms over co-rated items, and not over zero-filled rows"
    )
    centered: bool = setting(default=False, about="for cosine: first take off each user's own mean")
    min_overlap: int = setting(6, "least items in common", low=1)
    shrinkage: float = setting(0.0, "items in common at which a similarity counts half")

    def similarity_settings(self) -> "UserSimilarity":
        """Return only the settings that compare users, without those that a model adds."""
        return UserSimilarity(**{name: getattr(self, name) for name in UserSimilarity.names()})

    @property
    def measure(self) -> Measure:
        """The settings as the similarity kernel takes them."""
        if self.similarity == "pearson":
            form = PEARSON
        elif self.corated:
            form = COSINE
        else:
            form = PRODUCT
        return Measure(form, self.shrinkage, self.min_overlap)

    @property
    def subtracts_means(self) -> bool:
        """Whether rows are centred first. Pearson ignores a shift, but rounds better without it."""
        return self.centered or self.similarity == "pearson"

    def vectors(self, ratings: Sparse) -> Sparse:
        """Return the rows of `ratings` in the form that the measure compares."""
        if self.subtracts_means:
            ratings = deviations(ratings)
        if self.measure.form == PRODUCT:
            squared_norms = ratings.row_sums(ratings.values**2)
            ratings = ratings.scaled(rows=np.maximum(squared_norms, 1e-12) ** -0.5)
        return ratings


def row_means(ratings: Sparse) -> Floats:
    """Return each row's mean, or NaN for an empty row."""
    lengths = ratings.lengths()
    means = ratings.row_sums(ratings.values) / np.maximum(lengths, 1)
    return np.where(lengths > 0, means, np.nan).astype(np.float32)


def deviations(ratings: Sparse) -> Sparse:
    """Return each rating less the mean of its row."""
    return ratings.with_values(ratings.values - np.repeat(row_means(ratings), ratings.lengths()))


def weighted_mean(sums: Floats, min_neighbors: int = 1) -> Floats:
    """Return the mean for each row of a result of `neighbor_sums`, or NaN if it has too few neighbours."""
    weighted_values, weights, counts = sums.T
    return np.where(counts >= min_neighbors, weighted_values / np.maximum(weights, 1e-30), np.float32(np.nan))


@stored("user-neighborhood")
@dataclass(frozen=True)
class UserNeighborhood:
    """The users among whom a query's neighbours are found."""

    histories: Histories
    feedback: Feedback

    def __len__(self) -> int:
        return self.histories.strengths.height

    @cached_property
    def ratings(self) -> Sparse:
        """Users x items."""
        return self.ratings_of(self.histories)

    def ratings_of(self, histories: Histories) -> Sparse:
        """Return queries x items, on the same scale as `ratings`."""
        return grades(histories, rated=self.feedback.rated)

    @cached_property
    def raters(self) -> Sparse:
        """Items x users: each rating less its user's mean."""
        return deviations(self.ratings).transposed()

    @cached_property
    def likes(self) -> Sparse:
        """Users x items: a 1 for each positive rating."""
        strengths, values = self.histories
        return strengths.with_values(np.ones_like(values)).where(self.feedback.is_positive(values))

    @property
    def users_with_likes(self) -> int:
        """The number of users who like anything."""
        return int(np.count_nonzero(self.likes.lengths()))

    @cached_property
    def sizes(self) -> Floats:
        """Each user's number of items."""
        return self.ratings.lengths().astype(np.float32)

    @cached_property
    def _by_item(self) -> dict[tuple[bool, bool], Sparse]:
        return {}

    def by_item(self, similarity: UserSimilarity) -> Sparse:
        """Return items x users, in the form that `similarity` compares. It is computed once for each form."""
        centered = similarity.subtracts_means
        normalized = similarity.measure.form == PRODUCT
        form = (centered, normalized)
        if form not in self._by_item:
            if centered and not normalized:
                self._by_item[form] = self.raters
            else:
                self._by_item[form] = similarity.vectors(self.ratings).transposed()
        return self._by_item[form]

    def similar_to(self, histories: Histories, similarity: UserSimilarity, *, skip_subsets: bool = True) -> Floats:
        """Compare queries with all users.

        Args:
            histories: The queries' histories.
            similarity: How to compare.
            skip_subsets: Whether to give 0 to whoever has nothing beyond the query's items, such as its own user.

        Returns:
            Queries x users.
        """
        if self.feedback.low == self.feedback.high:  # with one value only, nothing but overlap tells users apart
            similarity = UserSimilarity(
                "cosine", corated=False, min_overlap=similarity.min_overlap, shrinkage=similarity.shrinkage
            )
        queries = similarity.vectors(self.ratings_of(histories))
        sizes = self.sizes if skip_subsets else None
        return similarities(queries, self.by_item(similarity), similarity.measure, sizes)

    def predict(
        self, histories: Histories, weights: Floats, rows: Ints, items: Ints, *, neighbors: int, min_neighbors: int = 1
    ) -> Floats:
        """Predict `v_i + sum_k w_ik (v_kj - v_k) / sum_k w_ik` for some pairs of a query and an item.

        Args:
            histories: The queries' histories.
            weights: Queries x users.
            rows: Each pair's query.
            items: Each pair's item.
            neighbors: How many of the item's raters count: those with the largest weight.
            min_neighbors: The least raters that a prediction needs.

        Returns:
            Each pair's rating, or NaN.
        """
        sums = neighbor_sums(weights, self.raters, rows, items, min(neighbors, len(self)))
        own_means = row_means(self.ratings_of(histories))
        return np.asarray(own_means[rows] + weighted_mean(sums, min_neighbors))

    def votes(self, neighbors: Sparse) -> Floats:
        """Return queries x items: the weighted share of the neighbours who like each item, or NaN if none does."""
        total_weights = np.maximum(neighbors.row_sums(neighbors.values), 1e-30)
        return times_sparse(neighbors.scaled(rows=1 / total_weights), self.likes, np.nan)

    def blocks(self, queries: int, tables: int = 1) -> list[tuple[int, int]]:
        """Return spans of queries, each small enough to hold that many `tables` of similarities to all users."""
        cells = TABLE_CELLS * min(tables, MOST_FULL_TABLES)
        size = min(MOST_BLOCK, cells // (len(self) * tables))
        return spans(queries, max(size, LEAST_BLOCK // tables, 1))


def pairs_by_block(blocks: list[tuple[int, int]], rows: Ints) -> Iterator[tuple[int, int, Ints]]:
    """Yield the start, the stop and the places in `rows` of each block of queries that has any pairs."""
    order = np.argsort(rows, kind="stable")
    cuts = np.searchsorted(rows[order], blocks).reshape(-1, 2)
    for (start, stop), (first, last) in zip(blocks, cuts, strict=True):
        if first < last:
            yield start, stop, order[first:last]
