"""Choosing candidates from sparse scores, and looking their scores up. Nothing here is as wide as the catalogue.

Most take the `slots` of `scratch.empty_slots`.
"""

import numpy as np

from contextrec.kernels.candidates import distinct_in_rows
from contextrec.kernels.jit import Floats, Ints, at, f32, kernel, subroutine
from contextrec.kernels.scratch import empty_slots
from contextrec.kernels.select import POSITIVE, index_of, select, workspace
from contextrec.kernels.sparse import Sparse, offsets

NO_BOOSTS = np.zeros(0, np.float32)


def union(proposals: Ints, width: int) -> Sparse:
    """Return queries x items with an entry for each distinct item of a row of `proposals`. -1 is no item."""
    items = distinct_in_rows(proposals)
    filled = items >= 0
    indices = items[filled].view(np.uint32)
    return Sparse(offsets(filled.sum(axis=1)), indices, np.ones(len(indices), np.float32), width)


def columns_of(matrix: Sparse, columns: Ints) -> Floats:
    """Return these distinct columns of a matrix, whose rows need not be sorted, as a dense block."""
    wanted = of_columns(np.zeros((matrix.height, len(columns)), np.float32), columns, matrix.width)
    entries = locate(matrix, wanted, empty_slots(matrix.width))
    return values_at(matrix.values, entries).reshape(matrix.height, len(columns))


def of_columns(values: Floats, columns: Ints, width: int) -> Sparse:
    """Return a dense block, whose columns stand for these `columns`, as a sparse matrix."""
    indptr = np.arange(len(values) + 1) * len(columns)
    return Sparse(indptr, np.tile(columns.astype(np.uint32), len(values)), values.ravel(), width)


def values_at(values: Floats, entries: Ints, missing: float = 0) -> Floats:
    """Return the values of the entries that `locate` found, and `missing` where it found none."""
    if not len(values):
        return np.full(len(entries), missing, np.float32)
    return np.where(entries >= 0, values[entries], np.float32(missing))


@kernel
def propose(scores: Sparse, barred: Sparse, boosts: Floats, slots: Ints, proposals: Ints) -> Floats:
    """Write each row's best items to `proposals`, in no order, and return each row's highest score.

    Args:
        scores: Queries x items.
        barred: Queries x items that may not be proposed. They do not count for the highest score either.
        boosts: A factor on each item's score, which decides only what is proposed. If it is empty, all are 1.
        slots: Scratch.
        proposals: Queries x k. Places that stay empty are left as they are.
    """
    k = proposals.shape[1]
    highest = np.zeros(len(proposals), np.float32)
    keys, maxima = workspace(k)
    for row in range(len(proposals)):
        items = scores.indices[scores.indptr[row] : scores.indptr[row + 1]]
        values = scores.values[scores.indptr[row] : scores.indptr[row + 1]].copy()
        mark(barred, row, slots)
        top = f32(0)
        for place in range(len(items)):
            value = values[place] if slots[items[place]] < 0 else f32(0)
            top = max(top, value)
            values[place] = value * boosts[items[place]] if len(boosts) else value
        unmark(barred, row, slots)
        highest[row] = top
        for rank in range(select(values, items, k, POSITIVE, keys, maxima) if k else 0):
            proposals[row, rank] = index_of(keys[rank])
    return highest


@kernel
def locate(matrix: Sparse, candidates: Sparse, slots: Ints) -> Ints:
    """Return each candidate's entry in the same row of `matrix`, or -1. Rows need not be sorted."""
    entries = np.full(len(candidates.indices), -1, np.int64)
    for row in range(len(candidates.indptr) - 1):
        mark(candidates, row, slots)
        for entry in range(at(matrix.indptr[row]), at(matrix.indptr[row + 1])):
            slot = slots[matrix.indices[entry]]
            if slot >= 0:
                entries[at(slot)] = entry
        unmark(candidates, row, slots)
    return entries


@kernel
def add_entries(total: Floats, factors: Floats, scores: Sparse) -> None:
    """Add each row of `scores`, times its factor, to the same row of the dense `total`. NaN counts as nothing."""
    for row in range(len(total)):
        for entry in range(at(scores.indptr[row]), at(scores.indptr[row + 1])):
            item, term = scores.indices[entry], factors[row] * scores.values[entry]
            total[row, item] = term if np.isnan(total[row, item]) else total[row, item] + term


@subroutine
def mark(matrix: Sparse, row: int, slots: Ints) -> None:
    """Set the slot of each column of a row to its entry."""
    for entry in range(at(matrix.indptr[row]), at(matrix.indptr[row + 1])):
        slots[matrix.indices[entry]] = entry


@subroutine
def unmark(matrix: Sparse, row: int, slots: Ints) -> None:
    """Empty the slots of the columns of a row."""
    for entry in range(at(matrix.indptr[row]), at(matrix.indptr[row + 1])):
        slots[matrix.indices[entry]] = -1
