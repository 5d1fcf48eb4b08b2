"""How near the items with no events are to a history, by their words and features."""

from functools import cached_property

import numpy as np

from contextrec.core.caching import cached_method
from contextrec.data.catalogue import Catalogue
from contextrec.data.histories import Histories
from contextrec.data.query import Batch
from contextrec.data.row_edits import padded_rows, with_rows
from contextrec.data.text_index import ItemVectors, sampled_histories
from contextrec.kernels.candidates import times_sparse_at
from contextrec.kernels.jit import Flags, Floats, Ints
from contextrec.kernels.proposals import only_largest
from contextrec.kernels.select import strongest
from contextrec.kernels.sparse import Sparse, count_pairs
from contextrec.pipeline.fitted import FittedModel

LEAST_COSINE = 0.05  # below it, two items are not called alike
MOST_HOLDERS = 500  # new items that one term leads to, which bounds the work however many there are
NEIGHBORS = 50
TIE_BREAK = 0.01  # the most that popularity changes a cosine by, as a share of it

NEAR_SHARE = 0.15  # of the users, for whom some new item counts as near
LEAST_NEAR = 0.3  # the affinity that is needed even if no user has it
SAMPLED_USERS, SAMPLED_EVENTS = 500, 10_000
_TINY = np.float32(1e-30)


class Affinity:
    """Compares items and histories with the new items.

    A new item's affinity to a history is the sum of its cosines with the items that the user showed an
    interest in, over the root of their number, times the appeal of its terms.

    Attributes:
        vectors: Those of all items.
        new_items: The items with no events at the fit, in ascending order.
        holders: See `NewItemIndex.holders`.
        neighbors: Gives the items that are most like one, the nearest first, and their cosines.
    """

    def __init__(
        self, fitted: FittedModel, vectors: ItemVectors, new_items: Ints, holders: Sparse, near: float | None = None
    ) -> None:
        """`near` is worked out when it is needed, unless it is given."""
        self.holders = holders
        self._near = near
        self._highest_of_users = np.zeros(len(fitted.users), np.float32)  # 0 until it is known
        self._fitted = fitted
        self.vectors = vectors
        self.new_items = new_items
        self.neighbors = cached_method(self._neighbors, size=2**14)

    @classmethod
    def at_fit(cls, fitted: FittedModel) -> "Affinity":
        """Return that of a model with no live updates."""
        vectors = ItemVectors(fitted.indexed_texts)
        new_items = fitted.pipeline.new_items.items
        index = fitted.new_item_index
        if index is not None:
            return cls(fitted, vectors, new_items, index.holders, index.near)
        return cls(fitted, vectors, new_items, only_largest(vectors.with_appeal(new_items).transposed(), MOST_HOLDERS))

    def with_reworded(self, catalogue: Catalogue, items: Ints) -> "Affinity":
        """Return the affinity after some items, in ascending order, were added or got other words or features."""
        vectors = self.vectors.with_reworded(catalogue, items)
        new_items = np.append(self.new_items, np.arange(len(self.vectors), len(vectors), dtype=np.int32))
        columns = np.searchsorted(new_items, items.astype(np.int32))
        is_new = columns < np.searchsorted(new_items, items.astype(np.int32), side="right")
        columns, gained = columns[is_new], vectors.with_appeal(items[is_new]).transposed()

        holders = self.holders
        if (columns < len(self.new_items)).any():
            holders = holders.where(~np.isin(holders.indices, columns, kind="table"))
        holders = padded_rows(holders, gained.height)
        terms = np.flatnonzero(gained.lengths())
        kept, gained = holders.take(terms), gained.take(terms)
        rows, entries = count_pairs(
            np.append(kept.rows(), gained.rows()),
            np.append(kept.indices, columns[gained.indices]),
            height=len(terms),
            width=len(new_items),
        )
        rows = rows.with_values(np.bincount(entries, np.append(kept.values, gained.values)))
        return Affinity(self._fitted, vectors, new_items, with_rows(holders, terms, only_largest(rows, MOST_HOLDERS)))

    def shows_interest(self, values: Floats) -> Flags:
        """Return which entries of histories do not speak against their item, such as a view with no rating."""
        return ~(values <= np.float32(self._fitted.feedback.disliked))

    def of(self, histories: Histories) -> Sparse:
        """Return histories x `new_items`, with rows that are not sorted."""
        return self._profiles(histories) @ self.holders

    def of_items(self, history: Histories, items: Ints) -> Floats:
        """Return the affinity of a few items, new or not, to one history."""
        places = np.arange(len(items), dtype=np.int32)[None]
        return np.asarray(times_sparse_at(self._profiles(history), self.vectors.with_appeal(items), places)[0])

    def _profiles(self, histories: Histories) -> Sparse:
        """Histories x terms. The product of a row with an item's vector is its affinity, but for its appeal."""
        interests = histories.strengths.with_values(self.shows_interest(histories.values))
        counts = np.maximum(interests.row_sums(interests.values), 1)
        return self.vectors.summed(interests).scaled(rows=counts**-0.5)

    def highest(self, batch: Batch) -> Floats:
        """Return each query's highest affinity. Most lists need no more, so that of a stored user is remembered."""
        if batch.stored is None:
            return self._highest(batch.histories)
        highest = self._highest_of_users[batch.stored]
        if not highest.all():
            highest = np.maximum(self._highest(batch.histories), _TINY)
            self._highest_of_users[batch.stored] = highest
        return highest

    def _highest(self, histories: Histories) -> Floats:
        affinities = self.of(histories)
        if affinities.height == 1:
            return np.asarray(affinities.values.max(initial=0, keepdims=True))
        maxima = np.maximum.reduceat(np.append(affinities.values, np.float32(0)), affinities.indptr[:-1])
        return np.where(affinities.lengths() > 0, maxima, 0)

    @cached_property
    def near(self) -> float:
        """The affinity that only a small share of the users have to their nearest new item.

        Cosines mean more in one catalogue than in another, so only this says how high an affinity is.
        """
        if self._near is not None:
            return self._near
        fitted = self._fitted
        highest = self._highest(sampled_histories(fitted.histories, len(fitted.users), SAMPLED_USERS, SAMPLED_EVENTS))
        return max(float(np.quantile(highest, 1 - NEAR_SHARE)), LEAST_NEAR)

    def likeness(self, items: Ints) -> Floats:
        """Return `items` x all items: the cosines, with 0 for an item and itself. Popularity breaks ties."""
        cosines = self.vectors.cosines(items)
        popularity = self._fitted.pipeline.novelty.popularity
        cosines[:, : len(popularity)] *= self._tie_breaks
        cosines[:, len(popularity) :] *= 1 - TIE_BREAK
        cosines[np.arange(len(items)), items] = 0
        return cosines

    @cached_property
    def _tie_breaks(self) -> Floats:
        """A factor for each item of the fit, from `1 - TIE_BREAK` for one that nobody has up to 1."""
        return np.asarray(1 - TIE_BREAK / np.sqrt(1 + self._fitted.pipeline.novelty.popularity), np.float32)

    def _neighbors(self, item: int) -> tuple[Ints, Floats]:
        best = strongest(self.likeness(np.array([item])), NEIGHBORS)
        best = best.where(best.values >= LEAST_COSINE)
        return best.indices.astype(np.int32), best.values
