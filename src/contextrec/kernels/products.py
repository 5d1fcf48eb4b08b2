"""Products of a sparse matrix with a dense or a sparse one."""

from functools import cached_property

import numpy as np

from contextrec.kernels.blas import blas_threads
from contextrec.kernels.jit import Floats, Ints, at, f32, kernel
from contextrec.kernels.simd import or_zero, weighted_rows_1, weighted_rows_16, weighted_rows_64, weighted_rows_256
from contextrec.kernels.sparse import Sparse, count_terms, first_at_least, tally
from contextrec.kernels.threads import over_rows, run, spans

LINE = 16  # floats in a cache line
CACHED_CELLS = 2**22


def aligned(height: int, width: int) -> Floats:
    """Zeros in rows that each start a cache line, so `width` is rounded up to 16. Kernels read them a third faster."""
    width = -(-width // LINE) * LINE
    room = np.zeros(height * width + LINE, np.float32)
    start = -room.ctypes.data // 4 % LINE
    return room[start : start + height * width].reshape(height, width)


def times_dense(left: Sparse, right: Floats) -> Floats:
    """`left @ right`, for a C-ordered float32 `right`."""
    out = np.empty((len(left.indptr) - 1, right.shape[1]), np.float32)
    if right.shape[1] == LINE and len(left.indices) > 4 * len(right):  # each row is read often enough to repay a copy
        (copy := aligned(*right.shape))[:] = right
        right = copy
    over_rows(_times_dense, left.indptr, left, right, out, cost=right.shape[1] // 4 + 1)
    return out


@kernel
def _times_dense(start: int, stop: int, left: Sparse, right: Floats, out: Floats) -> None:
    indptr, indices, values, _ = left
    width = right.shape[1]
    # One row reads each value once, from memory, where long runs come fastest.
    size = 256 if width >= 256 and stop - start == 1 else 64 if width >= 64 else 16 if width >= 16 else 1
    # A strip of columns stays in cache for all rows. The last strip overlaps the one before it.
    for strip in range(0, width, size):
        column = min(strip, width - size)
        for row in range(start, stop):
            target, span = row * width + column, (indptr[row], indptr[row + 1])
            if size == 256:
                weighted_rows_256(out, target, right, column, indices, values, span)
            elif size == 64:
                weighted_rows_64(out, target, right, column, indices, values, span)
            elif size == 16:
                weighted_rows_16(out, target, right, column, indices, values, span)
            else:
                weighted_rows_1(out, target, right, column, indices, values, span)


def dense_product(left: Floats, right: Floats) -> Floats:
    """`left @ right` on the calling thread."""
    with blas_threads(1):
        return left @ right


class Columns:
    """Vectors as the columns of a table, for many products with them."""

    def __init__(self, vectors: Floats) -> None:
        self._vectors, self._count = vectors, len(vectors)

    @cached_property
    def _table(self) -> Floats:
        table = aligned(*self._vectors.shape[::-1])
        for start, stop in spans(self._count, 1024):  # a block at a time stays in the cache
            table[:, start:stop] = self._vectors[start:stop].T
        return table

    def times(self, rows: Floats) -> Floats:
        """`rows @ vectors.T`. For one row, waking BLAS costs more than the product."""
        if len(rows) != 1:
            return dense_product(rows, self._table[:, : self._count])
        if self._vectors.size <= CACHED_CELLS:
            return _row_product(rows, self._table, self._count)
        # From memory, two threads read faster than one, and one stream faster than one for each factor.
        parts = run(
            lambda span: self._vectors[slice(*span)] @ rows[0], spans(self._count, CACHED_CELLS // 8 // rows.size + 1)
        )
        return np.concatenate(parts)[None]


@kernel
def _row_product(left: Floats, right: Floats, count: int) -> Floats:
    size, out = left.shape[1], np.empty((1, right.shape[1]), np.float32)
    indptr, indices = np.zeros(2, np.int64), np.empty(size, np.uint32)
    indptr[1] = size
    for index in range(size):
        indices[index] = index
    _times_dense(indptr[0], indptr[0] + 1, Sparse(indptr, indices, left[0], size), right, out)
    return out[:, :count]


def times_sparse(left: Sparse, right: Sparse, empty: float = 0.0) -> Floats:
    """`left @ right`, with `empty` in each cell that gets no term. One whose terms add up to 0 may get it too."""
    out = np.empty((left.height, right.width), np.float32)
    over_rows(_times_sparse, left.indptr, left, right, np.float32(empty), out, cost=64)
    return out


@kernel
def _times_sparse(start: int, stop: int, left: Sparse, right: Sparse, empty: float, out: Floats) -> None:
    indptr, indices, values, width = right
    for row in range(start, stop):
        sums = out[row]
        if empty != empty and 4 * count_terms(left, row, right) < width:
            # A check in each term is then cheaper than a pass to find the zeros.
            for column in range(width):
                sums[column] = empty
            _add_sparse(row, row + 1, left, right, f32(1), out)
            continue
        for column in range(width):
            sums[column] = 0
        for entry in range(at(left.indptr[row]), at(left.indptr[row + 1])):
            middle, weight = left.indices[entry], left.values[entry]
            for other in range(at(indptr[middle]), at(indptr[middle + 1])):
                sums[indices[other]] += weight * values[other]
        if empty != 0:
            for column in range(width):
                sums[column] = empty if sums[column] == 0 else sums[column]


def add_sparse(total: Floats, weight: float, left: Sparse, right: Sparse) -> None:
    """`total += weight * left @ right`, where NaN counts as nothing, and stays if nothing is added to it."""
    over_rows(_add_sparse, left.indptr, left, right, np.float32(weight), total, cost=64)


@kernel
def _add_sparse(start: int, stop: int, left: Sparse, right: Sparse, weight: float, total: Floats) -> None:
    indptr, indices, values, _ = right
    for row in range(start, stop):
        sums = total[row]
        for entry in range(at(left.indptr[row]), at(left.indptr[row + 1])):
            middle, factor = left.indices[entry], weight * left.values[entry]
            for other in range(at(indptr[middle]), at(indptr[middle + 1] if left.values[entry] else 0)):
                old = sums[indices[other]]
                sums[indices[other]] = or_zero(old) + factor * values[other]


def summed_rows(matrix: Sparse, rows: Ints, groups: Ints, count: int) -> Sparse:
    """Each row added to the one that `groups` names for it, or to none for -1. `rows` is `matrix.rows()`."""
    if count * matrix.width > 2 * len(rows):
        members = np.flatnonzero(groups >= 0)
        return tally(groups[members], members, count, matrix.height)[0] @ matrix
    _add_rows(matrix, rows, groups, sums := np.zeros((count + 1, matrix.width)))
    return Sparse.of(sums[1:])


@kernel
def _add_rows(matrix: Sparse, rows: Ints, groups: Ints, sums: Floats) -> None:
    for entry in range(len(rows)):
        sums[at(groups[rows[entry]] + 1), matrix.indices[entry]] += matrix.values[entry]


@kernel
def pick(matrix: Sparse, rows: Ints, columns: Ints) -> Floats:
    """The dense block `matrix[rows][:, columns]`. Rows must be sorted."""
    out = np.zeros((len(rows), len(columns)), np.float32)
    for i in range(len(rows)):
        for j in range(len(columns)):
            entry = first_at_least(matrix, rows[i], columns[j])
            if entry < matrix.indptr[rows[i] + 1] and matrix.indices[entry] == columns[j]:
                out[i, j] = matrix.values[entry]
    return out


@kernel
def pick_mirrored(matrix: Floats, scale: Floats, slots: Ints, rows: Ints, columns: Ints) -> Floats:
    """The block `matrix[slots[rows]][:, slots[columns]]`, transposed, with 0 where a slot is -1.

    `matrix * scale` is symmetric, so the values are read along a few rows, and not from all over memory.
    """
    out = np.zeros((len(columns), len(rows)), np.float32)
    for j in range(len(columns)):
        column = slots[columns[j]]
        for i in range(len(rows)):
            row = slots[rows[i]]
            if row >= 0 and column >= 0:
                out[j, i] = matrix[column, row] * (scale[row] / scale[column])
    return out
