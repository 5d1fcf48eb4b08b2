"""Products of a sparse matrix with a dense or a sparse one."""

import math
from functools import cached_property

import numpy as np

from contextrec.kernels.blas import blas_threads
from contextrec.kernels.jit import Floats, Ints, at, f32, kernel, subroutine
from contextrec.kernels.simd import or_zero, weighted_rows_1, weighted_rows_16, weighted_rows_64, weighted_rows_256
from contextrec.kernels.sparse import Sparse, count_pairs, count_terms, first_at_least
from contextrec.kernels.threads import over_rows, parallel_map, spans

LINE = 16  # floats in a cache line
CACHED_CELLS = 2**22  # floats that stay in the processor's cache between calls
SMALL_PRODUCT = 2**16  # multiplications that BLAS does on one thread anyway, in less time than a limit takes to set


def aligned(height: int, width: int) -> Floats:
    """Allocate zeros in rows that each start a cache line. Kernels read them a third faster.

    Args:
        height: The number of rows.
        width: The least number of columns.

    Returns:
        A float32 matrix, whose width is rounded up to a multiple of 16.
    """
    width = math.ceil(width / LINE) * LINE
    buffer = np.zeros(height * width + LINE, np.float32)
    address_in_floats = buffer.ctypes.data // buffer.itemsize
    start = -address_in_floats % LINE
    return buffer[start : start + height * width].reshape(height, width)


def times_dense(left: Sparse, right: Floats) -> Floats:
    """Return `left @ right`, for a C-ordered float32 `right`."""
    out = np.empty((len(left.indptr) - 1, right.shape[1]), np.float32)
    if right.shape[1] == LINE and len(left.indices) > 4 * len(right):  # each row is read often enough to repay a copy
        copy = aligned(*right.shape)
        copy[:] = right
        right = copy
    over_rows(_times_dense, left.indptr, left, right, out, cost=right.shape[1] // 4 + 1)
    return out


@kernel
def _times_dense(start: int, stop: int, left: Sparse, right: Floats, out: Floats) -> None:
    indptr, indices, values, _ = left
    width = right.shape[1]
    if width >= 256 and stop - start == 1:
        strip_width = 256  # one row reads each value once, from memory, where long runs come fastest
    elif width >= 64:
        strip_width = 64
    elif width >= 16:
        strip_width = 16
    else:
        strip_width = 1
    # A strip of columns stays in cache for all rows. The last strip overlaps the one before it.
    for strip in range(0, width, strip_width):
        column = min(strip, width - strip_width)
        for row in range(start, stop):
            target = row * width + column
            span = (indptr[row], indptr[row + 1])
            if strip_width == 256:
                weighted_rows_256(out, target, right, column, indices, values, span)
            elif strip_width == 64:
                weighted_rows_64(out, target, right, column, indices, values, span)
            elif strip_width == 16:
                weighted_rows_16(out, target, right, column, indices, values, span)
            else:
                weighted_rows_1(out, target, right, column, indices, values, span)


def dense_product(left: Floats, right: Floats) -> Floats:
    """Return `left @ right`, computed on the calling thread."""
    if left.size * right.shape[1] < SMALL_PRODUCT:
        return left @ right
    with blas_threads(1):
        return left @ right


class FactorTable:
    """Vectors laid out as the columns of a table, for many products with them.

    Args:
        vectors: One float32 vector a row.
    """

    def __init__(self, vectors: Floats) -> None:
        self._vectors = vectors
        self._count = len(vectors)

    @cached_property
    def _table(self) -> Floats:
        table = aligned(height=self._vectors.shape[1], width=self._count)
        for start, stop in spans(self._count, 1024):  # a block at a time stays in the cache
            table[:, start:stop] = self._vectors[start:stop].T
        return table

    def times(self, rows: Floats) -> Floats:
        """Return `rows @ vectors.T`."""
        if len(rows) != 1:
            return dense_product(rows, self._table[:, : self._count])
        if self._vectors.size <= CACHED_CELLS:  # for one row, waking BLAS costs more than the product
            return _row_product(rows, self._table, self._count)
        # From memory, two threads read faster than one, and one stream faster than one for each factor.
        block_rows = CACHED_CELLS // 8 // rows.size + 1
        blocks = [self._vectors[start:stop] for start, stop in spans(self._count, block_rows)]
        parts = parallel_map(lambda block: block @ rows[0], blocks)
        return np.concatenate(parts)[None]


@kernel
def _row_product(left: Floats, right: Floats, count: int) -> Floats:
    """Return `count` columns of `left @ right` for one dense row, by taking it as a sparse row with every entry."""
    size = left.shape[1]
    indptr = np.zeros(2, np.int64)
    indptr[1] = size
    indices = np.empty(size, np.uint32)
    for index in range(size):
        indices[index] = index
    out = np.empty((1, right.shape[1]), np.float32)
    start = indptr[0]  # for a literal 0, Numba would compile `_times_dense` a second time
    _times_dense(start, start + 1, Sparse(indptr, indices, left[0], size), right, out)
    return out[:, :count]


def times_sparse(left: Sparse, right: Sparse, empty: float = 0.0) -> Floats:
    """Multiply two sparse matrices into a dense one.

    Args:
        left: The left factor.
        right: The right factor.
        empty: The value of a cell that gets no term. One whose terms add up to 0 may get it too.

    Returns:
        `left @ right`, in float32.
    """
    out = np.empty((left.height, right.width), np.float32)
    over_rows(_times_sparse, left.indptr, left, right, np.float32(empty), out, cost=64)
    return out


@kernel
def _times_sparse(start: int, stop: int, left: Sparse, right: Sparse, empty: float, out: Floats) -> None:
    indptr, indices, values, width = right
    for row in range(start, stop):
        sums = out[row]
        if np.isnan(empty) and 4 * count_terms(left, row, right) < width:
            # With so few terms, a check for NaN in each is cheaper than a pass to find the zeros.
            for column in range(width):
                sums[column] = empty
            _add_product_row(left, row, right, f32(1), sums)
            continue
        for column in range(width):
            sums[column] = 0
        for entry in range(at(left.indptr[row]), at(left.indptr[row + 1])):
            inner = left.indices[entry]
            weight = left.values[entry]
            for other in range(at(indptr[inner]), at(indptr[inner + 1])):
                sums[indices[other]] += weight * values[other]
        if empty != 0:
            for column in range(width):
                sums[column] = empty if sums[column] == 0 else sums[column]  # unlike an `if`, this vectorises


def add_sparse(total: Floats, weight: float, left: Sparse, right: Sparse) -> None:
    """Do `total += weight * left @ right`, where NaN in `total` counts as 0, and stays if nothing is added to it."""
    over_rows(_add_sparse, left.indptr, left, right, np.float32(weight), total, cost=64)


@kernel
def _add_sparse(start: int, stop: int, left: Sparse, right: Sparse, weight: float, total: Floats) -> None:
    for row in range(start, stop):
        _add_product_row(left, row, right, weight, total[row])


@subroutine
def _add_product_row(left: Sparse, row: int, right: Sparse, weight: float, sums: Floats) -> None:
    indptr, indices, values, _ = right
    for entry in range(at(left.indptr[row]), at(left.indptr[row + 1])):
        if left.values[entry] == 0:  # it must not turn NaN into 0
            continue
        inner = left.indices[entry]
        factor = weight * left.values[entry]
        for other in range(at(indptr[inner]), at(indptr[inner + 1])):
            column = indices[other]
            sums[column] = or_zero(sums[column]) + factor * values[other]


def summed_rows(matrix: Sparse, rows: Ints, groups: Ints, count: int) -> Sparse:
    """Add up the rows of a matrix by group.

    Args:
        matrix: The matrix.
        rows: `matrix.rows()`, which a caller can reuse.
        groups: The group of each row, or -1 for none.
        count: The number of groups.

    Returns:
        One row for each group.
    """
    if count * matrix.width > 2 * len(rows):  # a dense result would be mostly empty
        members = np.flatnonzero(groups >= 0)
        membership, _ = count_pairs(groups[members], members, height=count, width=matrix.height)
        return membership @ matrix
    sums = np.zeros((count + 1, matrix.width))  # row 0 takes the group -1, which saves a branch
    _add_rows(matrix, rows, groups, sums)
    return Sparse.of(sums[1:])


@kernel
def _add_rows(matrix: Sparse, rows: Ints, groups: Ints, sums: Floats) -> None:
    for entry in range(len(rows)):
        group = groups[rows[entry]]
        sums[at(group + 1), matrix.indices[entry]] += matrix.values[entry]


@kernel
def dense_block(matrix: Sparse, rows: Ints, columns: Ints) -> Floats:
    """Return the dense block `matrix[rows][:, columns]`. Each row of `matrix` must be sorted."""
    out = np.zeros((len(rows), len(columns)), np.float32)
    for i in range(len(rows)):
        for j in range(len(columns)):
            entry = first_at_least(matrix, rows[i], columns[j])
            if entry < matrix.indptr[rows[i] + 1] and matrix.indices[entry] == columns[j]:
                out[i, j] = matrix.values[entry]
    return out


@kernel
def pick_mirrored(matrix: Floats, scale: Floats, slots: Ints, rows: Ints, columns: Ints) -> Floats:
    """Read a block of a matrix from its mirror image: along a few rows, and not from all over memory.

    Args:
        matrix: A square matrix.
        scale: A factor for each column, such that `matrix * scale` is symmetric.
        slots: Each item's position in `matrix`, or -1.
        rows: The items of the block's rows.
        columns: The items of its columns, of which there are few.

    Returns:
        The transpose of `matrix[slots[rows]][:, slots[columns]]`, with 0 where a slot is -1.
    """
    out = np.zeros((len(columns), len(rows)), np.float32)
    for j in range(len(columns)):
        column = slots[columns[j]]
        for i in range(len(rows)):
            row = slots[rows[i]]
            if row >= 0 and column >= 0:
                out[j, i] = matrix[column, row] * (scale[row] / scale[column])
    return out
