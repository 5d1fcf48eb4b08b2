"""What users have done, one row a user: the input of every model."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from contextrec.core.stored import stored
from contextrec.data.feedback import Feedback
from contextrec.kernels.jit import Flags, Floats, Ints
from contextrec.kernels.sparse import Sparse, stacked


@stored("histories")
class Histories(NamedTuple):
    """`strengths` is users x items. `values` holds the mean rating or summed count of each of its entries."""

    strengths: Sparse
    values: Floats

    @classmethod
    def pooled(
        cls, pairs: Sparse, pair: Ints, values: Floats, feedback: Feedback, *, rejected: Flags | None = None
    ) -> "Histories":
        """Pool events by user and item.

        Args:
            pairs: Users x items, with the number of events of each pair.
            pair: Each event's entry in `pairs`.
            values: Each event's value.
            feedback: Ratings are averaged, and counts add up.
            rejected: The pairs that count against their item whatever else happened.
        """
        size = len(pairs.indices)
        rated = ~np.isnan(values)
        pooled = np.bincount(pair, np.where(rated, values, 0), size).astype(np.float64)
        if feedback.rated:
            counts = pairs.values if rated.all() else np.bincount(pair, rated, size)
            pooled = np.divide(pooled, counts, out=np.full(size, np.nan), where=counts > 0)
        if rejected is not None:
            pooled[rejected] = np.fmin(pooled[rejected], feedback.low if feedback.rated else 0)
        values = pooled.astype(np.float32)
        return cls(pairs.with_values(feedback.strengths(values)), values)

    @classmethod
    def stacked(cls, parts: Sequence["Histories"]) -> "Histories":
        """Return the rows of all parts, one part after another."""
        return cls(stacked([part.strengths for part in parts]), np.concatenate([part.values for part in parts]))

    def ratings(self) -> Sparse:
        """Return the values as users x items, without the pairs that were seen but not rated."""
        return self.strengths.with_values(self.values).where(~np.isnan(self.values))

    def between(self, start: int, stop: int) -> "Histories":
        """Return the rows from `start` up to `stop`."""
        indptr = self.strengths.indptr
        return Histories(self.strengths.between(start, stop), self.values[indptr[start] : indptr[stop]])

    def take(self, rows: Ints) -> "Histories":
        """Return these rows. The index -1 gives an empty one."""
        indptr, entries = self.strengths.locate(rows)
        _, items, strengths, width = self.strengths
        return Histories(Sparse(indptr, items[entries], strengths[entries], width), self.values[entries])


class UserHistories(Protocol):
    """Where a fitted model finds its users' histories: in one `Histories`, or in parts on disk."""

    def between(self, start: int, stop: int) -> Histories:
        """Return the histories of the users from `start` up to `stop`."""

    def take(self, rows: Ints) -> Histories:
        """Return the histories of these users. The index -1 gives an empty one."""
