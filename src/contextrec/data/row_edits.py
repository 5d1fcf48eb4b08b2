"""Replacing some rows of arrays in which each row's entries lie side by side."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from contextrec.kernels.jit import Ints
from contextrec.kernels.sparse import Sparse, offsets


def spliced(entries: NDArray[Any], starts: Ints, stops: Ints, new: NDArray[Any], lengths: Ints) -> NDArray[Any]:
    """Return a copy of an array with some of its stretches replaced.

    Args:
        entries: The array.
        starts: Where each stretch starts, in ascending order.
        stops: Where each ends.
        new: The entries of all replacements, one after the other.
        lengths: The number of entries of each replacement.
    """
    old_lengths = stops - starts
    removed_before = offsets(old_lengths)
    starts_when_removed = starts - removed_before[:-1]
    if removed_before[-1]:
        entries = np.delete(entries, np.arange(removed_before[-1]) + np.repeat(starts_when_removed, old_lengths))
    return np.insert(entries, np.repeat(starts_when_removed, lengths), new)


def with_lengths(indptr: Ints, rows: Ints, lengths: Ints) -> Ints:
    """Return where all rows start, once some of them have other lengths."""
    all_lengths = np.diff(indptr)
    all_lengths[rows] = lengths
    return offsets(all_lengths)


def padded_rows(matrix: Sparse, height: int) -> Sparse:
    """Return a matrix with empty rows after its own, up to `height`."""
    return matrix._replace(indptr=np.pad(matrix.indptr, (0, height - matrix.height), mode="edge"))


def with_rows(matrix: Sparse, rows: Ints, new: Sparse) -> Sparse:
    """Return a matrix as wide as `new`, with the rows of that in place of `rows`, which ascend."""
    starts, stops, lengths = matrix.indptr[rows], matrix.indptr[rows + 1], new.lengths()
    return Sparse(
        indptr=with_lengths(matrix.indptr, rows, lengths),
        indices=spliced(matrix.indices, starts, stops, new.indices, lengths),
        values=spliced(matrix.values, starts, stops, new.values, lengths),
        width=new.width,
    )
