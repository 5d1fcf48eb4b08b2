"""Items as tf-idf vectors, in which a term counts for more if the people who take one item with it take another."""

import zlib
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from contextrec.core.stored import stored
from contextrec.data.catalogue import Catalogue
from contextrec.data.histories import Histories, UserHistories
from contextrec.data.row_edits import padded_rows, with_rows
from contextrec.data.terms import at_unit_length, count_terms
from contextrec.kernels.jit import Flags, Floats, Ints
from contextrec.kernels.products import dense_block, times_sparse
from contextrec.kernels.proposals import only_largest
from contextrec.kernels.sparse import Sparse, count_pairs, stacked

CHARACTERS = 1000  # of each item's title and description
MOST_TERMS = 64  # that an item keeps
SAMPLED_USERS, SAMPLED_EVENTS = 25_000, 250_000
PRIOR_PAIRS = 0.5  # a term's lift is drawn towards 1, as if so many pairs had shown that
LIFT_POWER = 0.25
PRIOR_ITEMS = 0.5  # a term's appeal is drawn towards 1 likewise


@stored("text-index")
@dataclass(frozen=True, eq=False)
class TextIndex:
    """The vectors of the items of a fit."""

    hashes: Ints
    """The CRC-32 of each term, in ascending order. A term's column is its place here."""
    weights: Floats
    """Of each term."""
    vectors: Sparse
    """Items x terms, at unit length and with sorted rows."""
    appeals: Floats = field(default_factory=lambda: np.zeros(0, np.float32))
    """How popular the items with each term are, where 1 is usual. A term past its end has 1."""

    @classmethod
    def of(cls, catalogue: Catalogue, histories: UserHistories, users: int) -> "TextIndex":
        """Index a catalogue, and weigh its terms by a sample of the histories of so many users."""
        found = count_terms(catalogue, characters=CHARACTERS)
        hashes, columns = np.unique(_hashes(found.names), return_inverse=True)
        counts = _in_columns(found.counts, columns, len(hashes))
        if not len(hashes):
            return cls(hashes, np.zeros(0, np.float32), counts)
        sample = sampled_histories(histories, users, SAMPLED_USERS, SAMPLED_EVENTS).strengths
        rarity = np.log((1 + len(catalogue)) / np.maximum(counts.column_sums(), 1))
        weights = (rarity * _lifts(counts, sample) ** LIFT_POWER).astype(np.float32)
        vectors = _vectors(counts, weights[counts.indices])
        return cls(hashes, weights, vectors, _appeals(vectors, sample.column_sums()))

    @cached_property
    def holders(self) -> Sparse:
        """Terms x items: the transpose of `vectors`."""
        return self.vectors.transposed()


@stored("text-index/new-items")
@dataclass(frozen=True, eq=False)
class NewItemIndex:
    """What it takes to compare a history with the new items."""

    holders: Sparse
    """Terms x new items, with only the strongest holders of a common term."""
    near: float
    """The affinity from which a new item counts as near to a history."""


@dataclass(frozen=True, eq=False)
class ItemVectors:
    """The vectors of the items as they are now: those of the fit, and over them those that were worded since."""

    index: TextIndex
    reworded: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """The items that were added or changed since the fit, in ascending order."""
    later: Sparse | None = None
    """All items x all terms, with entries only for `reworded`."""
    later_terms: dict[int, int] = field(default_factory=dict)
    """The column of each term that the fit did not see, by its hash."""

    def __len__(self) -> int:
        return (self.later or self.index.vectors).height

    @property
    def has_terms(self) -> bool:
        """Whether anything is known of any item but its id."""
        return bool(len(self.index.hashes) or self.later_terms)

    def with_reworded(self, catalogue: Catalogue, items: Ints) -> "ItemVectors":
        """Return the vectors with those of some items, in ascending order, made anew. Terms keep their weights."""
        index, later_terms = self.index, self.later_terms.copy()
        found = count_terms(catalogue, items, characters=CHARACTERS)
        hashes = _hashes(found.names)
        columns = np.searchsorted(index.hashes, hashes)
        is_unseen = columns == np.searchsorted(index.hashes, hashes, side="right")
        for term in np.flatnonzero(is_unseen).tolist():
            columns[term] = later_terms.setdefault(int(hashes[term]), len(index.hashes) + len(later_terms))
        counts = _in_columns(found.counts, columns, len(index.hashes) + len(later_terms))

        weight_of_unseen = np.log1p(index.vectors.height)
        weights = np.full(len(counts.indices), weight_of_unseen, np.float32)
        is_seen = counts.indices < len(index.hashes)
        weights[is_seen] = index.weights[counts.indices[is_seen]]

        later = padded_rows(self.later or Sparse.empty(0, 0), len(catalogue))
        later = with_rows(later, items, _vectors(counts, weights))
        return replace(self, reworded=np.union1d(self.reworded, items), later=later, later_terms=later_terms)

    def of(self, items: Ints) -> Sparse:
        """Return `items` x terms."""
        items = items.astype(np.int64)
        if self.later is None:
            return self.index.vectors.take(items)
        is_later = self._are_reworded(items)
        both = stacked([self.later.take(items), self.index.vectors.take(np.where(is_later, -1, items))])
        return both.take(np.arange(len(items)) + np.where(is_later, 0, len(items)))

    def with_appeal(self, items: Ints) -> Sparse:
        """Return `items` x terms, with each row times the mean appeal of its terms: a guess at its popularity."""
        vectors = self.of(items)
        appeals = np.ones(len(vectors.indices), np.float32)
        has_appeal = vectors.indices < len(self.index.appeals)
        appeals[has_appeal] = self.index.appeals[vectors.indices[has_appeal]]
        return vectors.scaled(rows=vectors.row_sums(appeals * vectors.values**2))

    def summed(self, weights: Sparse) -> Sparse:
        """Return, for each row of weights on items, the weighted sum of their vectors. Its rows are not sorted."""
        if self.later is None:
            return weights @ self.index.vectors
        items, places = np.unique(weights.indices, return_inverse=True)
        return weights._replace(indices=places.astype(np.uint32), width=len(items)) @ self.of(items)

    def cosines(self, items: Ints) -> Floats:
        """Return `items` x all items."""
        vectors, holders = self.of(items), self.index.holders
        cosines = np.zeros((len(items), len(self)), np.float32)
        cosines[:, : holders.width] = times_sparse(vectors.where(vectors.indices < holders.height), holders)
        if self.later is not None:
            cosines[:, self.reworded] = times_sparse(vectors, self._later_holders)
        return cosines

    def cosines_with(self, item: int, others: Ints) -> Floats:
        """Return the cosine of one item with each of a few others."""
        is_reworded = self.later is not None and self._are_reworded(np.array(item))
        vectors = self.later if self.later is not None and is_reworded else self.index.vectors
        entries = vectors.row(item)
        terms, rows = vectors.indices[entries].astype(np.int32), others.astype(np.uint32)
        if self.later is None:
            block = dense_block(self.index.vectors, rows, terms)
        else:
            block = dense_block(self.later, rows, terms)
            as_fitted = ~self._are_reworded(others)
            block[as_fitted] = dense_block(self.index.vectors, rows[as_fitted], terms)
        return np.asarray(np.einsum("ij,j->i", block, vectors.values[entries]))

    def _are_reworded(self, items: Ints) -> Flags:
        return np.equal(self.reworded.take(self.reworded.searchsorted(items), mode="clip"), items)

    @cached_property
    def _later_holders(self) -> Sparse:
        return self.of(self.reworded).transposed()


def sampled_histories(histories: UserHistories, users: int, most_users: int, most_events: int) -> Histories:
    """Return the histories of some of so many users, evenly spaced, with about `most_events` entries at most."""
    rows = np.unique(np.linspace(0, users - 1, min(users, most_users)).astype(np.int64))
    trial = histories.take(rows[:: max(1, len(rows) // 200)]).strengths
    expected_events = len(trial.indices) * len(rows) / max(trial.height, 1)
    return histories.take(rows[:: int(expected_events // most_events) + 1])


def _hashes(terms: list[str]) -> Ints:
    return np.array([zlib.crc32(term.encode()) for term in terms], np.int64)


def _in_columns(counts: Sparse, columns: Ints, width: int) -> Sparse:
    """The counts with each term in its own column, and with sorted rows."""
    moved, entries = count_pairs(counts.rows(), columns[counts.indices], counts.height, width)
    return moved.with_values(np.bincount(entries, counts.values, minlength=len(moved.values)))


def _vectors(counts: Sparse, weights: Floats) -> Sparse:
    """`weights` has one for each entry."""
    weighted = counts.with_values((1 + np.log(counts.values)) * weights)
    return at_unit_length(only_largest(weighted, MOST_TERMS))


def _lifts(counts: Sparse, histories: Sparse) -> Floats:
    """How much more often than by chance two items of one history share each term."""
    has_term = counts.with_values(np.ones_like(counts.values))
    by_user = histories.with_values(np.ones_like(histories.values)) @ has_term
    observed = by_user.column_sums(by_user.values * (by_user.values - 1))

    lengths = histories.lengths().astype(np.float64)
    item_shares = (histories.column_sums() / max(lengths.sum(), 1))[counts.rows()]
    # Two draws by popularity have the term, and are not one item.
    chance = counts.column_sums(item_shares) ** 2 - counts.column_sums(item_shares**2)
    expected = (lengths * (lengths - 1)).sum() * np.maximum(chance, 0)
    return np.asarray((observed + PRIOR_PAIRS) / (expected + PRIOR_PAIRS))


def _appeals(vectors: Sparse, takers: Floats) -> Floats:
    """The mean log popularity of the items with each term, over that of all. Items that nobody took are left out."""
    is_taken = takers > 0
    popularity = np.log1p(takers)
    usual = popularity[is_taken].mean() if is_taken.any() else 1.0
    shares = vectors.with_values(vectors.values**2).scaled(rows=is_taken)
    totals = shares.column_sums(shares.scaled(rows=popularity / usual).values)
    return np.asarray((totals + PRIOR_ITEMS) / (shares.column_sums(shares.values) + PRIOR_ITEMS), np.float32)
