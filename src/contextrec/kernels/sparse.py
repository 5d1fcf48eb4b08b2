"""A row-compressed matrix that kernels take as it is, and the ways to build and cut one."""

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from contextrec.kernels.jit import Flags, Floats, Ints, at, kernel
from contextrec.kernels.threads import WORTH_SHARING, run, spans, thread_count
from contextrec.stored import stored


@stored
class Sparse(NamedTuple):
    """Always int64 `indptr`, uint32 `indices` and float32 `values`, so that a kernel compiles once."""

    indptr: Ints
    indices: Ints
    values: Floats
    width: int

    @classmethod
    def of(cls, dense: Floats) -> "Sparse":
        filled = dense != 0
        columns = np.flatnonzero(filled) % dense.shape[1]
        return cls(
            offsets(filled.sum(axis=1)), columns.astype(np.uint32), dense[filled].astype(np.float32), dense.shape[1]
        )

    @property
    def height(self) -> int:
        return len(self.indptr) - 1

    def lengths(self) -> Ints:
        return np.diff(self.indptr)

    def rows(self) -> Ints:
        """The row of each entry."""
        return np.repeat(np.arange(self.height, dtype=np.uint32), self.lengths())

    def row(self, index: int) -> slice:
        return slice(self.indptr[index], self.indptr[index + 1])

    def row_sums(self, values: Floats | Flags) -> Floats:
        return _row_sums(self.indptr, values.astype(np.float32, copy=False))

    def column_sums(self, values: Floats | Flags | None = None) -> Floats:
        """Sums of one value for each entry; with no values, the number of entries."""
        values = np.ones(len(self.indices), np.float32) if values is None else values.astype(np.float32, copy=False)
        return _column_sums(self.indices, values, self.width)

    def with_values(self, values: Floats | Ints | Flags) -> "Sparse":
        return Sparse(self.indptr, self.indices, np.asarray(values, np.float32), self.width)

    def scaled(self, rows: Floats | None = None, columns: Floats | None = None) -> "Sparse":
        values = self.values
        if rows is not None:
            values = values * np.repeat(rows.astype(np.float32), self.lengths())
        if columns is not None:
            values = values * columns.astype(np.float32).take(self.indices)
        return self.with_values(values)

    def where(self, keep: Flags) -> "Sparse":
        if keep.all():
            return self
        return Sparse(offsets(keep)[self.indptr], self.indices[keep], self.values[keep], self.width)

    def locate(self, rows: Ints) -> tuple[Ints, Ints]:
        """The `indptr` of these rows as a matrix of their own, and the positions of their entries here.

        Row -1 is empty.
        """
        starts = self.indptr[rows]
        lengths = np.maximum(self.indptr[rows + 1] - starts, 0)
        indptr = offsets(lengths)
        return indptr, np.arange(indptr[-1]) + np.repeat(starts - indptr[:-1], lengths)

    def take(self, rows: Ints) -> "Sparse":
        indptr, entries = self.locate(rows)
        return Sparse(indptr, self.indices[entries], self.values[entries], self.width)

    def between(self, start: int, stop: int) -> "Sparse":
        first, last = self.indptr[start], self.indptr[stop]
        indptr = self.indptr[start : stop + 1] - first
        return Sparse(indptr, self.indices[first:last], self.values[first:last], self.width)

    def transposed(self) -> "Sparse":
        # Each part of the rows counts its entries in every column, and so knows where they go.
        large = len(self.indices) > max(WORTH_SHARING // 4, 4 * self.width)
        parts = spans(self.height, -(-self.height // min(thread_count(), 8))) if large else [(0, self.height)]
        starts = run(lambda span: _starts(self.indices[self.indptr[span[0]] : self.indptr[span[1]]], self.width), parts)
        result = Sparse(reduce(np.add, starts), np.empty_like(self.indices), np.empty_like(self.values), self.height)
        free = accumulate(map(np.diff, starts[:-1]), initial=result.indptr[:-1])
        run(lambda job: _scatter(*job[0], self, job[1].copy(), result), zip(parts, free, strict=True))
        return result

    def dense(self, empty: float = 0) -> Floats:
        result = np.full((self.height, self.width), empty, np.float32)
        result[self.rows(), self.indices] = self.values
        return result

    def __matmul__(self, other: "Sparse") -> "Sparse":
        """The product, with each row in no particular order."""
        return Sparse(*_multiply(self, other), other.width)


def offsets(lengths: Ints | Flags) -> Ints:
    result = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=result[1:])
    return result


def stacked(parts: Sequence[Sparse]) -> Sparse:
    """One below the other."""
    _, indices, values, widths = zip(*parts, strict=True)
    indptr = offsets(np.concatenate([part.lengths() for part in parts]))
    return Sparse(indptr, np.concatenate(indices), np.concatenate(values), widths[0])


def tally(rows: Ints, columns: Ints, height: int, width: int) -> tuple[Sparse, Ints]:
    """How often each (row, column) occurs, with sorted rows; and the entry that each input fell in."""
    rows, columns = (np.require(part, np.int32, ["C", "W"]) for part in (rows, columns))
    indptr, indices, counts, entry = _tally(rows, columns, int(height), int(width))
    return Sparse(indptr, indices, counts, int(width)), entry


@kernel
def first_at_least(matrix: Sparse, row: int, column: int) -> Any:
    """The first entry of a sorted row at or after `column`; the row's end if there is none."""
    low, high = matrix.indptr[row], matrix.indptr[row + 1]
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if matrix.indices[middle] < column else (low, middle)
    return low


@kernel
def find(matrix: Sparse, rows: Ints, columns: Ints) -> Ints:
    """The entry of each (row, column) pair, or -1. Rows must be sorted."""
    entries = np.empty(len(rows), np.int64)
    for pair in range(len(rows)):
        entry = first_at_least(matrix, rows[pair], columns[pair])
        there = entry < matrix.indptr[rows[pair] + 1] and matrix.indices[entry] == columns[pair]
        entries[pair] = entry if there else -1
    return entries


@kernel
def _starts(keys: Ints, size: int) -> Ints:
    starts = np.zeros(size + 1, np.int64)
    for key in keys:
        starts[at(key + 1)] += 1
    for key in range(size):
        starts[key + 1] += starts[key]
    return starts


@kernel
def _tally(rows: Ints, columns: Ints, height: int, width: int) -> tuple[Ints, Ints, Floats, Ints]:
    # Visiting the inputs column by column leaves every row sorted, with its repeats side by side.
    total = len(rows)
    free = _starts(columns, width)
    by_column = np.empty(total, np.uint32)
    for source in range(total):
        by_column[free[at(columns[source])]] = source
        free[at(columns[source])] += 1
    free = _starts(rows, height)
    order = np.empty(total, np.uint32)
    for visited in by_column:
        order[free[at(rows[visited])]] = visited
        free[at(rows[visited])] += 1

    indptr = np.zeros(height + 1, np.int64)
    indices: Ints = by_column  # its room is free again
    counts, entry = np.zeros(total, np.float32), np.empty(total, np.int32)
    size, position = 0, 0
    for row in range(height):
        previous: Any = -1
        while position < free[row]:
            column = columns[order[position]]
            size += column != previous
            indices[size - 1] = column
            previous = column
            counts[size - 1] += 1
            entry[order[position]] = size - 1
            position += 1
        indptr[row + 1] = size
    return indptr, indices[:size], counts[:size], entry


@kernel
def _scatter(start: int, stop: int, matrix: Sparse, free: Ints, transposed: Sparse) -> None:
    indptr, indices, values, _ = matrix
    for row in range(start, stop):
        for entry in range(at(indptr[row]), at(indptr[row + 1])):
            place = at(free[indices[entry]])
            transposed.indices[place], transposed.values[place] = row, values[entry]
            free[indices[entry]] += 1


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
def count_terms(left: Sparse, row: int, right: Sparse) -> int:
    """The multiplications in one row of `left @ right`."""
    terms = 0
    for entry in range(at(left.indptr[row]), at(left.indptr[row + 1])):
        terms += right.indptr[at(left.indices[entry] + 1)] - right.indptr[left.indices[entry]]
    return terms


@kernel
def _multiply(left: Sparse, right: Sparse) -> tuple[Ints, Ints, Floats]:
    most = 0
    for row in range(len(left.indptr) - 1):
        most += min(count_terms(left, row, right), right.width)
    indptr, indices = np.zeros(len(left.indptr), np.int64), np.empty(most, np.uint32)
    values, sums, size = np.empty(most, np.float32), np.zeros(right.width, np.float64), 0
    last_row = np.zeros(right.width, np.int64)
    for row in range(1, len(left.indptr)):
        for entry in range(at(left.indptr[row - 1]), at(left.indptr[row])):
            middle = left.indices[entry]
            for other in range(at(right.indptr[middle]), at(right.indptr[middle + 1])):
                column = right.indices[other]
                sums[column] += left.values[entry] * right.values[other]
                if last_row[column] != row:
                    last_row[column], indices[size] = row, column
                    size += 1
        for place in range(indptr[row - 1], size):
            values[place], sums[indices[place]] = sums[indices[place]], 0
        indptr[row] = size
    return indptr, indices[:size], values[:size]
