"""A compressed sparse row (CSR) matrix that kernels take as it is, and the ways to build and cut one."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from contextrec.core.stored import stored
from contextrec.kernels.jit import Flags, Floats, Ints, at, f32, kernel, subroutine
from contextrec.kernels.scratch import untouched_sums
from contextrec.kernels.simd import prefetch
from contextrec.kernels.threads import WORTH_SHARING, parallel_map, spans, thread_count

COLUMNS_PER_PAIR = 32  # from which comparing the pairs is quicker than keeping a counter for every column
ROWS_AHEAD, PREFETCHED_ENTRIES, ENTRIES_A_LINE = 2, 256, 16
UNTOUCHED = np.float64(-0.0).view(np.int64)
MAX_TRANSPOSE_PARTS = 8  # each part needs a counter for every column


@stored("sparse")
class Sparse(NamedTuple):
    """A CSR matrix. Its types are always the same, so that a kernel compiles once.

    An entry is a position in `indices` and `values`. A row is sorted if its columns rise.

    Attributes:
        indptr: The first entry of each row, and then the number of entries, as int64.
        indices: The column of each entry, as uint32.
        values: The value of each entry, as float32.
        width: The number of columns.
    """

    indptr: Ints
    indices: Ints
    values: Floats
    width: int

    @classmethod
    def of(cls, dense: Floats) -> "Sparse":
        """Build a matrix with sorted rows from the non-zero cells of a dense one."""
        width = dense.shape[1]
        filled = dense != 0
        columns = np.flatnonzero(filled) % width
        return cls(
            indptr=offsets(filled.sum(axis=1)),
            indices=columns.astype(np.uint32),
            values=dense[filled].astype(np.float32),
            width=width,
        )

    @classmethod
    def empty(cls, height: int, width: int) -> "Sparse":
        """Return a matrix with no entries."""
        return cls(np.zeros(height + 1, np.int64), np.zeros(0, np.uint32), np.zeros(0, np.float32), width)

    @property
    def height(self) -> int:
        """The number of rows."""
        return len(self.indptr) - 1

    def lengths(self) -> Ints:
        """Return the number of entries in each row."""
        return np.asarray(self.indptr[1:] - self.indptr[:-1])

    def rows(self) -> Ints:
        """Return the row of each entry."""
        return np.arange(self.height, dtype=np.uint32).repeat(self.lengths())

    def row(self, index: int) -> slice:
        """Return the entries of one row, as a slice of `indices` and `values`."""
        return slice(self.indptr[index], self.indptr[index + 1])

    def row_sums(self, values: Floats | Flags) -> Floats:
        """Sum `values`, one for each entry, by row, in double precision."""
        return _row_sums(self.indptr, values.astype(np.float32, copy=False))

    def column_sums(self, values: Floats | Flags | None = None) -> Floats:
        """Sum `values`, one for each entry, by column, in double precision. Without values, count the entries."""
        if values is None:
            values = np.ones(len(self.indices), np.float32)
        return _column_sums(self.indices, values.astype(np.float32, copy=False), self.width)

    def with_values(self, values: Floats | Ints | Flags) -> "Sparse":
        """Return a matrix with the same entries and other values."""
        return Sparse(self.indptr, self.indices, np.asarray(values, np.float32), self.width)

    def scaled(self, rows: Floats | None = None, columns: Floats | None = None) -> "Sparse":
        """Return the matrix times a factor for each of its `rows`, for each of its `columns`, or both."""
        values = self.values
        if rows is not None:
            values = values * np.repeat(rows.astype(np.float32), self.lengths())
        if columns is not None:
            values = values * columns.astype(np.float32).take(self.indices)
        return self.with_values(values)

    def where(self, keep: Flags) -> "Sparse":
        """Return a matrix of the same shape, with only the entries for which `keep` is true."""
        if keep.all():
            return self
        kept_before = offsets(keep)
        return Sparse(kept_before[self.indptr], self.indices[keep], self.values[keep], self.width)

    def locate(self, rows: Ints) -> tuple[Ints, Ints]:
        """Find the entries of some rows.

        Args:
            rows: Row indices, in any order. -1 stands for an empty row.

        Returns:
            The `indptr` of these rows as a matrix of their own, and the positions of their entries in this one.
        """
        starts = self.indptr[rows]
        lengths = np.maximum(self.indptr[rows + 1] - starts, 0)  # row -1 wraps round, to a length of 0 or less
        indptr = offsets(lengths)
        shifts = np.repeat(starts - indptr[:-1], lengths)
        return indptr, np.arange(indptr[-1]) + shifts

    def take(self, rows: Ints) -> "Sparse":
        """Return a copy of some rows, in the order given. -1 gives an empty row."""
        indptr, entries = self.locate(rows)
        return Sparse(indptr, self.indices[entries], self.values[entries], self.width)

    def between(self, start: int, stop: int) -> "Sparse":
        """Return the rows from `start` up to `stop`, which share their entries with this matrix."""
        first = self.indptr[start]
        last = self.indptr[stop]
        indptr = self.indptr[start : stop + 1] - first
        return Sparse(indptr, self.indices[first:last], self.values[first:last], self.width)

    def transposed(self) -> "Sparse":
        """Return the transpose, with sorted rows."""
        # A counting sort. Each part of the rows counts its entries in every column, and so knows where they go.
        parts = [(0, self.height)]
        if len(self.indices) > max(WORTH_SHARING // 4, 4 * self.width):
            part_count = min(thread_count(), MAX_TRANSPOSE_PARTS)
            parts = spans(self.height, math.ceil(self.height / part_count))

        def count(span: tuple[int, int]) -> Ints:
            start, stop = span
            columns = self.indices[self.indptr[start] : self.indptr[stop]]
            return _bucket_starts(columns.view(np.int32), self.width)  # the type that it is compiled for already

        starts_by_part = parallel_map(count, parts)
        result = Sparse(
            indptr=reduce(np.add, starts_by_part),
            indices=np.empty_like(self.indices),
            values=np.empty_like(self.values),
            width=self.height,
        )
        # Within a column, each part writes after the one before it.
        cursors = [result.indptr[:-1].copy()]
        for starts in starts_by_part[:-1]:
            cursors.append(cursors[-1] + np.diff(starts))

        def scatter(part: int) -> None:
            start, stop = parts[part]
            _scatter(start, stop, self, cursors[part], result)

        parallel_map(scatter, range(len(parts)))
        return result

    def dense(self, empty: float = 0) -> Floats:
        """Return the dense float32 matrix, with `empty` in the cells that have no entry."""
        result = np.full((self.height, self.width), empty, np.float32)
        result[self.rows(), self.indices] = self.values
        return result

    def __matmul__(self, other: "Sparse") -> "Sparse":
        """Return the product, whose rows are not sorted."""
        indptr, indices, values = _multiply(self, other, untouched_sums(other.width))
        return Sparse(indptr, indices, values, other.width)


def offsets(lengths: Ints | Flags) -> Ints:
    """Return the running total of `lengths`, after a leading 0: the `indptr` of rows with these lengths."""
    result = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=result[1:])
    return result


def stacked(parts: Sequence[Sparse]) -> Sparse:
    """Put one or more matrices of the same width below one another."""
    indptrs, indices, values, widths = zip(*parts, strict=True)
    ends = np.concatenate([indptr[1:] for indptr in indptrs])
    starts = np.concatenate([indptr[:-1] for indptr in indptrs])
    return Sparse(offsets(ends - starts), np.concatenate(indices), np.concatenate(values), widths[0])


def weighted_sum(parts: Sequence[Sparse], weights: Sequence[float | Floats]) -> Sparse:
    """Add up one or more matrices of the same shape. The rows of the result are not sorted.

    Args:
        parts: The matrices, whose rows need not be sorted.
        weights: For each, a number, or one number for each of its rows.
    """
    height, count = parts[0].height, len(parts)
    if count == 1 and isinstance(weights[0], float):
        return parts[0] if weights[0] == 1 else parts[0].with_values(parts[0].values * np.float32(weights[0]))
    # Row r of the result mixes row r of each part, with the parts stacked.
    mixed_rows = np.arange(count * height, dtype=np.uint32).reshape(count, height).T
    factors = np.empty((height, count), np.float32)
    for part, weight in enumerate(weights):
        factors[:, part] = weight
    mixing = Sparse(np.arange(height + 1) * count, mixed_rows.ravel(), factors.ravel(), count * height)
    return mixing @ stacked(parts)


def count_pairs(rows: Ints, columns: Ints, height: int, width: int) -> tuple[Sparse, Ints]:
    """Count how often each (row, column) pair occurs.

    Args:
        rows: The row of each pair.
        columns: The column of each pair.
        height: The number of rows.
        width: The number of columns.

    Returns:
        The counts, with sorted rows; and the entry that each pair fell in.
    """
    # Numba compiles again for another type, layout or a read-only array.
    rows = np.require(rows, np.int32, requirements=["C", "W"])
    columns = np.require(columns, np.int32, requirements=["C", "W"])
    # A radix sort, by column and then by row, leaves every row sorted, with its repeats side by side.
    if len(columns) * COLUMNS_PER_PAIR < width:
        by_column = columns.argsort().astype(np.uint32)
    else:
        by_column = _by_column(columns, int(width))
    indptr, indices, counts, entries = _tally(rows, columns, by_column, int(height))
    return Sparse(indptr, indices, counts, int(width)), entries


@subroutine
def first_at_least(matrix: Sparse, row: int, column: int) -> Any:
    """Return the first entry of a sorted row at or after `column`, or the row's end if there is none."""
    low = matrix.indptr[row]
    high = matrix.indptr[row + 1]
    while low < high:
        middle = (low + high) >> 1
        if matrix.indices[middle] < column:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def find(matrix: Sparse, rows: Ints, columns: Ints) -> Ints:
    """Return the entry of each (row, column) pair, or -1. Each row of `matrix` must be sorted."""
    entries = np.empty(len(rows), np.int64)
    for pair in range(len(rows)):
        entry = first_at_least(matrix, rows[pair], columns[pair])
        present = entry < matrix.indptr[rows[pair] + 1] and matrix.indices[entry] == columns[pair]
        entries[pair] = entry if present else -1
    return entries


@subroutine
def count_terms(left: Sparse, row: int, right: Sparse) -> int:
    """Count the multiplications in one row of `left @ right`."""
    terms = 0
    for entry in range(at(left.indptr[row]), at(left.indptr[row + 1])):
        inner = left.indices[entry]
        terms += right.indptr[at(inner + 1)] - right.indptr[inner]
    return terms


@kernel
def _bucket_starts(keys: Ints, size: int) -> Ints:
    """Return where each of `size` keys would start in sorted order, and then the number of keys."""
    starts = np.zeros(size + 1, np.int64)
    for key in keys:
        starts[at(key + 1)] += 1
    for key in range(size):
        starts[key + 1] += starts[key]
    return starts


@kernel
def _by_column(columns: Ints, width: int) -> Ints:
    """The pairs in the order of their columns, by a counting sort."""
    cursors = _bucket_starts(columns, width)
    by_column = np.empty(len(columns), np.uint32)
    for pair in range(len(columns)):
        by_column[cursors[at(columns[pair])]] = pair
        cursors[at(columns[pair])] += 1
    return by_column


@kernel
def _tally(rows: Ints, columns: Ints, by_column: Ints, height: int) -> tuple[Ints, Ints, Floats, Ints]:
    total = len(rows)
    cursors = _bucket_starts(rows, height)
    order = np.empty(total, np.uint32)
    for pair_in_order in by_column:
        order[cursors[at(rows[pair_in_order])]] = pair_in_order
        cursors[at(rows[pair_in_order])] += 1
    row_ends = cursors

    indptr = np.zeros(height + 1, np.int64)
    indices: Ints = by_column  # its room is free again
    counts = np.zeros(total, np.float32)
    entries = np.empty(total, np.int32)
    size = 0
    position = 0
    for row in range(height):
        previous: Any = -1
        while position < row_ends[row]:
            column = columns[order[position]]
            size += column != previous  # a new column opens an entry; a branch would be mispredicted
            indices[size - 1] = column
            previous = column
            counts[size - 1] += 1
            entries[order[position]] = size - 1
            position += 1
        indptr[row + 1] = size
    return indptr, indices[:size], counts[:size], entries


@kernel
def _scatter(start: int, stop: int, matrix: Sparse, cursors: Ints, transposed: Sparse) -> None:
    """Copy some rows into the transpose. `cursors` holds the next free entry for each column."""
    indptr, indices, values, _ = matrix
    for row in range(start, stop):
        for entry in range(at(indptr[row]), at(indptr[row + 1])):
            column = indices[entry]
            target = at(cursors[column])
            transposed.indices[target] = row
            transposed.values[target] = values[entry]
            cursors[column] += 1


@kernel
def _column_sums(indices: Ints, values: Floats, width: int) -> Floats:
    sums = np.zeros(width, np.float64)
    for entry in range(len(indices)):
        sums[indices[entry]] += values[entry]
    return sums


@kernel
def _row_sums(indptr: Ints, values: Floats) -> Floats:
    sums = np.zeros(len(indptr) - 1, np.float64)
    for row in range(len(sums)):
        total = 0.0
        for entry in range(at(indptr[row]), at(indptr[row + 1])):
            total += values[entry]
        sums[row] = total
    return sums


@kernel
def _multiply(left: Sparse, right: Sparse, sums: Floats) -> tuple[Ints, Ints, Floats]:
    """Multiply by Gustavson's algorithm, a row at a time. `sums` are the `untouched_sums` of the columns."""
    height = len(left.indptr) - 1
    capacity = 1  # a column is written before it is known to be new
    for row in range(height):
        capacity += min(count_terms(left, row, right), right.width)
    indptr = np.zeros(height + 1, np.int64)
    indices = np.empty(capacity, np.uint32)
    values = np.empty(capacity, np.float32)
    size = 0
    for row in range(height):
        for entry in range(at(left.indptr[row]), at(left.indptr[row + 1])):
            if entry + ROWS_AHEAD < len(left.indices):
                prefetch_row(right, left.indices[at(entry + ROWS_AHEAD)])
            inner, weight = left.indices[entry], left.values[entry]
            for other in range(at(right.indptr[inner]), at(right.indptr[inner + 1])):
                column = right.indices[other]
                total = sums[column]
                indices[at(size)] = column
                size += np.float64(total).view(np.int64) == UNTOUCHED  # a branch would be mispredicted
                sums[column] = total + (weight * right.values[other] + f32(0))  # the 0 turns -0.0 into 0.0
        for entry in range(at(indptr[row]), at(size)):
            values[entry] = sums[indices[entry]]
            sums[indices[entry]] = -0.0
        indptr[row + 1] = size
    return indptr, indices[:size], values[:size]


@subroutine
def prefetch_row(matrix: Sparse, row: int) -> None:
    """Start to bring the first entries of a row into the cache. The processor foresees the rest."""
    start = matrix.indptr[row]
    for entry in range(start, min(matrix.indptr[row + 1], start + PREFETCHED_ENTRIES), ENTRIES_A_LINE):
        prefetch(matrix.indices, entry)
        prefetch(matrix.values, entry)
